"""Measures the research workflow's evidence decision alone, against labelled passages."""

import sys
import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import cyclopts
from pydantic import AfterValidator, BaseModel, Field, ValidationError

import agentrun_adapters as adapters
from agentrun_command.demo.research import research_one_question
from agentrun_core import FileError, Host, Slice, WorkflowError, run_workflow
from agentrun_core.document.files import read_json
from agentrun_core.host.loading import load_host

LABELS = Path(__file__).with_name("labels.json")
THRESHOLDS = (0.1, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


class Passage(BaseModel):
    question: str = Field(min_length=1)
    text: str = Field(min_length=1)
    relevant: bool
    kind: Annotated[str, AfterValidator(folded)] = "unsorted"


class Labels(BaseModel):
    note: str = ""
    passages: list[Passage] = Field(min_length=1)


Scored = list[tuple[Passage, float]]


def read_labels(path: Path) -> Labels:
    try:
        return Labels.model_validate(read_json(path))
    except ValidationError as error:
        fault = error.errors()[0]
        raise FileError(f"{path}, /{'/'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def score(passages: list[Passage], host: Host) -> Scored:
    """Runs only the `screen` step, once for each question. The judge never sees a label."""
    by_question = defaultdict(list)
    for passage in passages:
        by_question[passage.question].append(passage)
    scored: Scored = []
    for question, group in by_question.items():
        found = [{"id": f"p{n}", "text": passage.text} for n, passage in enumerate(group)]
        state: Any = {"question": question, "found": {"passages": found}}
        result = run_workflow(research_one_question, state, host, slice=Slice("screen"))
        if result.escalation:
            raise WorkflowError(result.escalation.summary, code=result.escalation.kind)
        for passage, sidecar in zip(group, result.state["evidence"]["answers"], strict=True):
            scored.append((passage, sidecar["answers"]["answers_question"]["noul"]))
    return scored


def print_report(scored: Scored) -> None:
    def share(part: int, whole: int) -> str:
        return f"{part / whole:.2f}" if whole else "-"

    relevant = sum(passage.relevant for passage, _ in scored)
    kinds = sorted({passage.kind for passage, _ in scored})
    print(
        f"{len(scored)} passages, {relevant} relevant. On the right: how many of a kind are kept."
    )
    print("threshold  kept  precision  recall", *kinds, sep="  ")
    for threshold in THRESHOLDS:
        kept = [passage for passage, probability in scored if probability >= threshold]
        right = sum(passage.relevant for passage in kept)
        precision, recall = share(right, len(kept)), share(right, relevant)
        counts = [f"{sum(p.kind == kind for p in kept):{len(kind)}}" for kind in kinds]
        print(f"{threshold:9.2f}  {len(kept):4}  {precision:>9}  {recall:>6}", *counts, sep="  ")


def main(
    labels: Path = LABELS,
    *,
    jev: bool = False,
    model: str | None = None,
    base_url: str | None = None,
    host: str | None = None,
) -> None:
    """Prints the precision and recall of a judge at each threshold.

    Args:
        labels: A JSON file like labels.json.
        jev: Judge with Jev.
        model: Judge with a chat model, PROVIDER:NAME.
        base_url: Where that model's OpenAI-compatible server is.
        host: Judge with your own host, MODULE:ATTR.
    """
    if jev + bool(model) + bool(host) != 1:
        sys.exit("choose one judge: --jev, --model PROVIDER:NAME or --host MODULE:ATTR")
    try:
        labelled = read_labels(labels)
        if model:
            judging = adapters.host_for_model(model, research_one_question, base_url=base_url)
        else:
            judging = load_host(host) if host else Host(judge=adapters.Jev(base_url=base_url))
        print_report(score(labelled.passages, judging))
    except WorkflowError as error:
        sys.exit(str(error))
    print(labelled.note)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cyclopts.run(main)
