import os
import shutil
import subprocess
import sys
import time

import httpx
import pytest
from prefect.flow_runs import resume_flow_run, suspend_flow_run

from agentrun_core import Host, WorkflowError, load_workflow
from agentrun_prefect import PrefectOptions, StepOptions, get_result, run_as_flow, status, to_flow
from support.documents import call, child, document
from support.processes import agentrun, eventually
from support.shared import REPOSITORY
from support.workers import (
    background,
    deployment,
    final_state,
    new_pool,
    prefect,
    retry,
    trigger,
    worker,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("api")]

INPUT = {
    "type": "object",
    "properties": {"word": {"type": "string"}, "note": {"type": "string"}},
    "required": ["word"],
}
SENDING = document(call("send", args={"what": "{word}"}), schemas={"In": INPUT}, input="In")
FLOWS = """
    from hosts import HERE, host
    from agentrun_core import load_workflow
    from agentrun_prefect import child_workflow, to_flow

    workflow = load_workflow(HERE / "workflow.json")
"""


def deploy(project, pool, *more):
    done = agentrun(
        "deploy", "workflow.json", "--host", "hosts:host", "--pool", pool, *more, cwd=project.folder
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def python(project, script):
    subprocess.run([sys.executable, script], cwd=project.folder, check=True, timeout=300)


def output_of(api, name, **parameters):
    flow_run_id = trigger(api, name, **parameters)
    assert final_state(api, flow_run_id)["type"] == "COMPLETED", api.logs(flow_run_id)
    return get_result(flow_run_id).output


def test_deploy_trigger_and_refuse_an_edited_document(api, project, pool):
    pin = load_workflow(project.save(SENDING)).pin
    name = deploy(project, pool, "--cron", "0 0 29 2 *")

    assert deployment(api, name)["version"] == pin
    assert len(deployment(api, name)["schedules"]) == 1
    assert output_of(api, name, word="hello") == {"word": "hello", "send": "hello"}
    for bad in ({"word": 5}, {}):
        with pytest.raises(httpx.HTTPStatusError, match="409"):
            trigger(api, name, **bad)

    project.save({**SENDING, "edited": True})
    refused = final_state(api, trigger(api, name, word="again"))
    assert refused["type"] == "FAILED"
    assert "pin_mismatch" in refused["message"] and pin in refused["message"]
    assert project.sent() == ["hello"]


def test_deploy_names_a_missing_pool(project, pool):
    project.save(SENDING)
    done = agentrun(
        "deploy", "workflow.json", "--host", "hosts:host", "--pool", f"{pool}x", cwd=project.folder
    )
    assert done.returncode == 1
    assert f'did you mean "{pool}"' in done.stderr


def test_the_example_project_deploys_from_prefect_yaml(api, tmp_path, pool):
    folder = shutil.copytree(REPOSITORY / "examples/existing_deployment", tmp_path / "helpdesk")
    prefect(api, "deploy", "--name", "triage", "--pool", pool, cwd=folder)
    assert output_of(api, "triage-ticket/triage", ticket_id=1) == {"team": "billing"}


def test_from_source_deploy_keeps_options(api, project, pool):
    project.save(document(call("send", args={"what": "once"}), call("flaky")))
    project.write(
        "flows.py", FLOWS + "    patient = to_flow(workflow, host).with_options(retries=1)"
    )
    project.write(
        "register.py",
        f"""
        from flows import HERE, patient

        patient.from_source(str(HERE), "flows.py:patient").deploy("d", work_pool_name="{pool}")
        """,
    )
    python(project, "register.py")
    assert output_of(api, f"{project.name}/d") == {"send": "once", "flaky": None}
    assert project.sent() == ["once"]


def test_serve(api, project, tmp_path):
    project.save(SENDING)
    serving = """
    if __name__ == "__main__":
        to_flow(workflow, host).serve("d")
    """
    project.write("flows.py", FLOWS + serving)
    name = f"{project.name}/d"
    with background(api, [sys.executable, "flows.py"], tmp_path / "home", cwd=project.folder):
        eventually(lambda: httpx.get(f"{api.url}/deployments/name/{name}").is_success, timeout=300)
        assert output_of(api, name, word="served")["send"] == "served"


def test_deploy_finds_the_flows_own_entrypoint(api, project, pool):
    project.save(SENDING)
    deploying = f"""
    sender = to_flow(workflow, host)
    if __name__ == "__main__":
        here = {{"working_dir": str(HERE)}}
        sender.to_deployment("d", work_pool_name="{pool}", job_variables=here).apply()
    """
    project.write("flows.py", FLOWS + deploying)
    python(project, "flows.py")
    name = f"{project.name}/d"
    assert deployment(api, name)["entrypoint"] == "flows.py:sender"
    assert output_of(api, name, word="found")["send"] == "found"


def test_a_second_worker_finishes_what_a_killed_one_began(api, project, tmp_path):
    steps = [call("a", "send", args={"what": "a"}), call("b", "send", args={"what": "b"})]
    project.save(document(steps[0], call("wait", deadline_s=500), steps[1]))
    project.write("hold", "")
    own_pool = new_pool(api)
    flow_run_id = trigger(api, deploy(project, own_pool))

    with worker(api, own_pool, tmp_path / "first"):
        eventually((project.folder / "waiting").exists, timeout=300)
        eventually(lambda: status(flow_run_id)[0].finished)
    (project.folder / "hold").unlink()
    retry(api, flow_run_id)
    with worker(api, own_pool, tmp_path / "second"):
        assert final_state(api, flow_run_id)["type"] == "COMPLETED"

    assert get_result(flow_run_id).output == {"a": "a", "wait": None, "b": "b"}
    assert project.sent() == ["a", "b"]


def test_a_suspend_during_a_users_task_keeps_its_write(api, project, pool):
    first = call("a", "send_slowly", args={"what": "a"}, deadline_s=500)
    project.save(document(first, call("b", "send", args={"what": "b"})))
    project.write("hold", "")
    flow_run_id = trigger(api, deploy(project, pool))

    eventually((project.folder / "waiting").exists, timeout=300)
    suspend_flow_run(flow_run_id=flow_run_id)
    time.sleep(12)  # nothing shows when the run has heard; at worst it polls every 10 s
    (project.folder / "hold").unlink()
    eventually(lambda: status(flow_run_id)[0].state == "stopped")
    assert (project.sent(), status(flow_run_id)[0].unknown) == (["a"], [])

    eventually(lambda: "Finished in state Suspended" in api.logs(flow_run_id))
    resume_flow_run(flow_run_id)
    assert final_state(api, flow_run_id)["type"] == "COMPLETED"
    assert project.sent() == ["a", "b"]


def test_a_child_runs_as_a_deployment_once_across_a_parents_retry(api, project, pool):
    inner = child(
        "inner",
        call("send", args={"what": "{word}"}),
        call("flaky"),
        call("pid"),
        input={"word": "{word}"},
    )
    inner["workflow"]["name"] = project.name
    source = project.save(document(inner))
    project.write(
        "flows.py", FLOWS + "    inner = to_flow(child_workflow(workflow, 'inner'), host)"
    )
    prefect(api, "deploy", "flows.py:inner", "--name", "d", "--pool", pool, cwd=project.folder)
    options = PrefectOptions(labels={"inner": StepOptions(deployment=f"{project.name}/d")})

    parent = to_flow(
        load_workflow({**source, "name": "parent"}), Host(), options=options, retries=1
    )
    output = parent({"word": "far"}).output["inner"]

    assert output.pop("pid") != os.getpid()
    assert output == {"word": "far", "send": "far", "flaky": None}
    assert project.sent() == ["far"]
    assert api.post("/flow_runs/count", flows={"name": {"any_": [project.name]}}) == 1

    inner["workflow"]["edited"] = True
    with pytest.raises(WorkflowError, match="embeds pin"):
        run_as_flow(load_workflow(document(inner)), {"word": "x"}, Host(), options=options)
