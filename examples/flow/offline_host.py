"""A host for the two examples whose agents are plain functions, so they need no model.

agentrun run glossary.flow glossary.input.json --host offline_host:host
"""

from pathlib import Path
from typing import Any

from agentrun_core import AgentRequest, Host, Tool

DEFINITIONS = {
    "pin": "The SHA-256 that identifies a workflow document.",
    "journal": "The log of a run's results, from which the run can resume.",
}


def write_file(path: str, text: str) -> None:
    """Save text at a path in the workspace."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


def writer(request: AgentRequest) -> dict[str, Any]:
    return {"text": request.state["article"].partition(".")[0]}


def planner(request: AgentRequest) -> dict[str, Any]:
    terms = request.state["terms"]
    return {"entries": [{"term": term, "path": f"glossary/{term}.md"} for term in terms]}


async def author(request: AgentRequest) -> dict[str, Any]:
    entry = request.state["entry"]
    definition = DEFINITIONS.get(entry["term"], "")
    await request.tools["write_file"](path=entry["path"], text=definition)
    return {"path": entry["path"], "definition": definition}


def reporter(request: AgentRequest) -> dict[str, Any]:
    outcome = "passed" if request.state["passed"] else "failed"
    return {"text": f"Wrote {len(request.state['pages'])} pages, which {outcome} the check."}


host = Host(
    profiles={"writer": writer, "planner": planner, "author": author, "reporter": reporter},
    tools={"write_file": Tool(write_file, effect="idempotent", paths=["path"])},
)
