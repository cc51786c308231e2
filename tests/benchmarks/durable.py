"""Each of our runs makes a new journal file. The peers reuse a database that is already open."""

import uuid
from contextlib import AsyncExitStack
from functools import partial

from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from agentrun_core import arun_workflow
from benchmarks import shapes
from benchmarks.peers import with_dbos, with_langgraph
from benchmarks.timing import medians, one_loop, report_lead


def main(scratch):
    def ours(workflow, given):
        return arun_workflow(workflow, given, shapes.HOST, journal=scratch / f"{uuid.uuid4()}.db")

    stack = AsyncExitStack()
    with one_loop() as wait, with_dbos.runners(scratch / "dbos.db") as dbos:
        opening = AsyncSqliteSaver.from_conn_string(str(scratch / "langgraph.db"))
        langgraph = with_langgraph.runners(wait(lambda: stack.enter_async_context(opening)))
        try:
            for shape, case in shapes.all_shapes().items():
                contenders = {
                    "LangGraph": langgraph[shapes.peer_shape(shape)],
                    "DBOS": dbos[shapes.peer_shape(shape)],
                    "agentrun": partial(ours, *case),
                }
                report_lead(shape, medians(contenders, 3 if shape == "map" else 9, wait=wait), 4)
        finally:
            wait(stack.aclose)
