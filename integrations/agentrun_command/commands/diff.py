from collections.abc import Iterator

from agentrun_command.arguments import File
from agentrun_command.output import say, say_json
from agentrun_core.document.comparison import Comparison, compare
from agentrun_core.document.differences import Difference
from agentrun_core.document.sources import read_document


def command(before: File, after: File, /, *, json: bool = False) -> None:
    """Show what changed between two documents, by node, and whether tools or code were added.

    Parameters
    ----------
    before
        A JSON or .flow file, or - for standard input.
    after
        The document to compare it with.
    json
        Print the result as JSON.
    """
    comparison = compare(read_document(before), read_document(after))
    if json:
        say_json(comparison.to_json())
    else:
        say("\n".join(line.replace("\n", "\\n") for line in _lines(comparison)))


def _lines(comparison: Comparison) -> Iterator[str]:
    before, after = comparison.pins
    if before == after:
        yield f"no change: both have pin {before}"
        return
    yield from (f"before  pin {before}", f"after   pin {after}", "")
    if comparison.document:
        yield "changed the document"
        yield from map(_field, comparison.document)
    for change, label, place, fields in comparison.nodes:
        yield f'{change:<7} {place.node.node} "{label}" at {place.pointer}'
        yield from map(_field, fields)
    if not (comparison.document or comparison.nodes):
        yield "only the chains that group the steps changed"
    yield ""
    yield f"tools added: {', '.join(comparison.tools_added) or 'none'}"
    if comparison.tools_removed:
        yield f"tools removed: {', '.join(comparison.tools_removed)}"
    yield f"code added or changed: {', '.join(comparison.code_added) or 'none'}"


def _field(difference: Difference) -> str:
    return f"    {difference.where}: {' -> '.join(difference.excerpts())}"
