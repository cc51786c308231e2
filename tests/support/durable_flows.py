"""Flows that tests run in processes of their own: `python -m support.durable_flows FLOW RUN_ID`.

LEDGER is the URL that counts writes, RUN tells runs apart there, and FATAL is where to be killed.
"""

import asyncio
import json
import os
import sys
import time
from pathlib import Path

from prefect import flow, task
from prefect.client.orchestration import PrefectClient, get_client
from prefect.context import FlowRunContext
from prefect.flow_engine import run_flow
from prefect.runtime import flow_run
from prefect.task_runners import ProcessPoolTaskRunner

from agentrun_core import Host, Observer, load_workflow
from agentrun_prefect import arun_in_flow, run_in_flow, to_flow
from agentrun_prefect.approval import ask_in_ui
from agentrun_prefect.store import FlowRunStore
from support.crashing import INPUT, SWEEP, Tripwire, sweep_host
from support.documents import call, child, document, each, gate, is_true
from support.ledger import send

LEDGER, RUN = os.environ.get("LEDGER"), os.environ.get("RUN")
wire = Tripwire(os.environ.get("FATAL"))


@flow
def sweep():
    create = PrefectClient.create_artifact

    async def create_artifact(client, artifact):
        wire.cross("deliver")
        made = await create(client, artifact)
        wire.cross("delivered")
        return made

    PrefectClient.create_artifact = create_artifact
    FlowRunStore.insert = wire.around("commit", FlowRunStore.insert, "committed")
    output = run_in_flow(load_workflow(SWEEP), INPUT, sweep_host(LEDGER, RUN, wire)).output
    print(json.dumps({"output": output, "crossed": wire.crossed}))


class Watcher(Observer):
    flow_context = None
    """The flow's own. Steps run in a copy that never shows a suspend."""

    def enter(self, visit):
        self.context = visit.context

    def saw_stop(self):
        suspension = getattr(self.flow_context, "flow_run_suspension_request", None)
        return self.context.halted or (suspension and suspension.is_requested())


watcher = Watcher()


def write(name):
    """Holds the second item's first write until the run is told to stop, or RELEASE exists."""
    send(LEDGER, run=RUN, name=name)
    while name == "1a" and not (Path(os.environ["RELEASE"]).exists() or watcher.saw_stop()):
        time.sleep(0.02)
    return {"ok": True}


def items(*middle):
    first, second = (call(part, "write", args={"name": f"{{n}}{part}"}) for part in "ab")
    body = child("one", first, *middle, second, input={"n": "{item}"})
    return load_workflow(document(each("all", "xs", body, maxConcurrency=1), name="items"))


ITEMS = {"xs": [0, 1, 2]}
HOST = Host(tools={"write": write})


@flow
def plain():
    watcher.flow_context = FlowRunContext.get()
    return run_in_flow(items(), ITEMS, HOST, observers=[watcher])


@flow
async def busy():
    """Its loop is nearly always inside a callback, where an exception would be swallowed."""
    loop = asyncio.get_running_loop()

    def spin():
        loop.call_soon(spin)
        time.sleep(0.005)

    spin()
    return await arun_in_flow(items(), ITEMS, HOST, observers=[watcher])


@task
def one_write():
    workflow = load_workflow(document(call("write", args={"name": "same"})))
    return run_in_flow(workflow, {}, HOST).run_id


@flow(task_runner=ProcessPoolTaskRunner(max_workers=2), retries=1)
def pooled():
    here = one_write()
    runs = {here, *(future.result() for future in [one_write.submit(), one_write.submit()])}
    assert flow_run.run_count > 1, "the first attempt fails"
    print(len(runs))


gated = to_flow(
    items(gate("review", is_true("a.ok"), summary="See ![x](https://example.com/x)")),
    Host(tools={"write": write}, approve=ask_in_ui()),
)


if __name__ == "__main__":
    ran = run_flow(globals()[sys.argv[1]], get_client(sync_client=True).read_flow_run(sys.argv[2]))
    if asyncio.iscoroutine(ran):
        asyncio.run(ran)
