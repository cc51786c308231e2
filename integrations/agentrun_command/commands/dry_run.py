from collections.abc import Iterator

from agentrun_command.arguments import File, OptionalFile
from agentrun_command.output import FAILURE, SUCCESS, say, say_json
from agentrun_core.document.files import read_json
from agentrun_core.document.sources import read_document
from agentrun_core.document.values import ABSENT
from agentrun_core.testing.dry_runs import DryRun, dry_run

_NOT_RUN = 3


def command(
    document: File, input: OptionalFile = None, /, *, strict: bool = False, json: bool = False
) -> int:
    """Run a document on made-up answers, down each branch. No model or tool is called.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    input
        A JSON file that holds an input. By default one is made from the input schema.
    strict
        Exit with 3 if the dry run could not be done.
    json
        Print the result as JSON.
    """
    result = dry_run(read_document(document), ABSENT if input is None else read_json(input))
    if json:
        say_json(result.to_json())
    else:
        say("\n".join(_lines(result)))
    if result.status == "not_run" and strict:
        return _NOT_RUN
    return FAILURE if result.status == "failed" else SUCCESS


def _lines(result: DryRun) -> Iterator[str]:
    yield from (f"error: {problem}" for problem in result.problems)
    yield from (f"warning: {warning}" for warning in result.warnings)
    yield from (f'never reached: "{place.label}" at {place.pointer}' for place in result.unreached)
    if result.status == "not_run":
        yield f"not run: {result.skipped}"
    elif result.runs:
        yield f"{result.status}, in {result.runs} {'run' if result.runs == 1 else 'runs'}"
    else:
        yield result.status
