from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from agentrun_command.arguments import File
from agentrun_command.engines import EngineName, runner_for
from agentrun_command.output import FAILURE, SUCCESS, UsageError, note, say
from agentrun_core.document.json_text import stringify
from agentrun_core.document.sources import read_document
from agentrun_core.document.values import JsonObject
from agentrun_core.errors import FileError
from agentrun_core.execution.result import Runner
from agentrun_core.testing.cases import case_files, load_case, run_case

_VERDICTS = {True: "passed", False: "failed", None: "unchecked"}


def command(
    *cases: File, workflow: str | None = None, engine: EngineName = "local", json: bool = False
) -> int:
    """Run case files on their scripted answers. Exits with 1 if any fails.

    Parameters
    ----------
    cases
        Case files, or folders to search for them.
    workflow
        A document to run in place of the one that each case holds.
    engine
        Where to run them.
    json
        Print a line of JSON for each case.
    """
    files = list(_files(cases))
    replacement = {} if workflow is None else {"workflow": read_document(workflow)}
    tally: Counter[str] = Counter()
    with runner_for(engine) as runner:
        for file in files:
            row = _row(file, replacement, runner)
            tally[verdict := _VERDICTS[row["passed"]]] += 1
            if json:
                say(stringify(row))
                continue
            say(f"{verdict:<9} {file}")
            for line in row.get("differences", ()):
                say("    " + line.replace("\n", "\n    "))
            if row["passed"] is None:
                say(f"    it has no `expected`; observed: {stringify(row['observed'])}")
    (note if json else say)(", ".join(f"{count} {verdict}" for verdict, count in tally.items()))
    return FAILURE if tally["failed"] else SUCCESS


def _files(arguments: tuple[str, ...]) -> Iterator[str]:
    if not arguments:
        raise UsageError("name at least one case file, or a folder of them")
    for argument in arguments:
        if not Path(argument).is_dir():
            yield argument
        elif found := case_files(argument):
            yield from map(str, found)
        else:
            raise UsageError(f"{argument} holds no case files")


def _row(file: str, replacement: JsonObject, runner: Runner) -> JsonObject:
    try:
        result = run_case(replace(load_case(file), **replacement), runner)
    except FileError as error:
        return {"file": file, "passed": False, "observed": None, "differences": [str(error)]}
    row = {"file": file, "passed": result.passed, "observed": result.observed}
    return row | {"differences": result.differences} if result.differences else row
