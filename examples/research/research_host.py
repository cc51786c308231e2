"""A host that runs the research workflow on a real model and judge, over a folder of notes.

RESEARCH_MODEL is a pydantic-ai model name, and RESEARCH_NOTES a folder of Markdown files.
With TYPESAFE_API_KEY set the judge is Jev, and otherwise it is the same model.
"""

import os
import re
from pathlib import Path

import agentrun_adapters as adapters
from agentrun_core import Host, Limits, Tool
from agentrun_core.document.files import read_text

NOTES = Path(os.environ.get("RESEARCH_NOTES") or Path(__file__).with_name("notes"))


def words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.casefold()))


def search(query: str) -> dict[str, list[dict[str, str]]]:
    """Finds the paragraphs of the team's notes that share the most words with the query."""
    passages = [
        {"id": f"{file.stem}-{number}", "text": " ".join(paragraph.split())}
        for file in sorted(NOTES.glob("*.md"))
        for number, paragraph in enumerate(re.split(r"\n\s*\n", read_text(file).strip()), 1)
    ]
    wanted = words(query)
    passages.sort(key=lambda passage: -len(wanted & words(passage["text"])))
    return {"passages": passages[:6]}


def host() -> Host:
    model = os.environ["RESEARCH_MODEL"]
    return Host(
        agent=adapters.ModelAgent(model),
        judge=adapters.Jev() if os.environ.get("TYPESAFE_API_KEY") else adapters.ModelJudge(model),
        tools={"search": Tool(search, effect="read")},
        limits=Limits(concurrency=3, tokens=200_000, seconds=600),
    )
