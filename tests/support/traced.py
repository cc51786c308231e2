"""The demo with a host that reports usage, its trace, and a run that is full of a secret."""

import dataclasses
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from agentrun_command import demo
from agentrun_core import Host, Tool, load_workflow
from agentrun_core.document.files import read_json
from agentrun_core.testing import scripted_host
from support.documents import agent, call, document

DEMO = Path(demo.__file__).parent
IMPORTABLE = {"PYTHONPATH": str(Path(__file__).parents[1])}

_ITEM = [
    "    item research",
    "      invoke_workflow research-one-question",
    "        execute_tool search",
    "        sift subquestion/screen",
    "        escalate subquestion/require-evidence",
    "        invoke_agent subquestion/write-finding",
]
DEMO_OUTLINE = [
    "invoke_workflow research",
    "  invoke_agent plan",
    "  map research",
    *_ITEM * 3,
    "  invoke_agent write-report",
]
DEMO_TOKENS = (5 * 100 + 3 * 30, 5 * 10 + 3 * 3)
"""In and out, for five agent steps and three judgments."""

_scripted = scripted_host(load_workflow(DEMO / "research.json"), read_json(DEMO / "script.json"))


async def _agent(request):
    request.report_usage(input_tokens=100, output_tokens=10, cost_usd=0.5, model="writer")
    return await _scripted.agent(request)


async def _judge(request):
    usage = {"input_tokens": 30, "output_tokens": 3}
    return {**await _scripted.judge(request), "usage": usage, "model": "judge"}


demo_host = dataclasses.replace(_scripted, agent=_agent, judge=_judge, providers={})

MARKER = "hunter2-marker"
SECRETIVE = document(
    call("fetch", args={"query": "{secret}"}),
    agent("think", instructions=f"Mind {MARKER}.", tools=["fetch"]),
    call("explode", args={"query": "{think.thought}"}),
)


def _fetch(query):
    return f"found {query}"


def _explode(query):
    raise ValueError(f"cannot use {query}")


async def _think(request):
    return {"thought": await request.tools["fetch"](query=request.state["secret"])}


secretive_host = Host(
    agent=_think, tools={"fetch": Tool(_fetch, "read"), "explode": Tool(_explode, "read")}
)


def python(source, env, cwd=None):
    """Runs a script in a process of its own, since a process's provider can be set only once."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)],
        env={**os.environ, **IMPORTABLE, **env},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done
