import os

import pytest
from prefect_dask import DaskTaskRunner

from agentrun_core import Host, Tool, current_call, load_workflow, run_workflow
from agentrun_prefect import PrefectOptions, StepOptions, to_flow
from support.documents import agent, call, chain, document, each


@pytest.mark.slow
def test_a_map_on_a_dask_cluster_uses_several_processes(api, tmp_path):
    def square(n):
        import time

        (tmp_path / str(os.getpid())).touch()
        time.sleep(0.5)
        return [n * n, current_call().execution_path]

    async def describe(request):
        return {"of": request.state["n"]}

    body = chain(
        call("square", args={"n": "{item}"}, deadline_s=400),
        agent("describe", state={"n": "{square}"}),
    )
    workflow = load_workflow(document(each("all", "items", body, resultPath="describe")))
    host = Host(agent=describe, tools={"square": Tool(square, "read")})
    remote = StepOptions(task_runner=True)
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    given = {"items": list(range(8))}

    result = to_flow(
        workflow,
        host,
        options=PrefectOptions(labels={"square": remote, "describe": remote}),
        task_runner=DaskTaskRunner(cluster_kwargs=cluster),
    )(given)

    processes = {int(path.name) for path in tmp_path.iterdir()}
    assert len(processes) == 2 and os.getpid() not in processes
    assert result.output == run_workflow(workflow, given, host).output
    assert len(api.task_runs(result.flow_run_id, 16)) == 16
