from collections.abc import Iterator

from agentrun_command.arguments import File
from agentrun_command.output import UsageError, say, say_json
from agentrun_core.document.inspection import inspect_document, well_formed
from agentrun_core.document.mermaid import mermaid as flowchart
from agentrun_core.document.sources import read_document
from agentrun_core.document.values import JsonObject


def command(document: File, /, *, json: bool = False, mermaid: bool = False) -> None:
    """Show a document's nodes, and what it needs from a host.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    json
        Print the result as JSON.
    mermaid
        Print the control flow as a Mermaid flowchart.
    """
    if json and mermaid:
        raise UsageError("choose one of --json and --mermaid")
    value = read_document(document)
    if mermaid:
        say(flowchart(well_formed(value)[0]))
        return
    inspection = inspect_document(value)
    if json:
        say_json(inspection)
    else:
        say("\n".join(line.replace("\n", "\\n") for line in _lines(inspection)))


def _lines(inspection: JsonObject) -> Iterator[str]:
    yield f"{inspection['name']}  pin {inspection['sha256']}"
    output = inspection["outputSchema"]
    at = f" at {inspection['outputPath']}" if "outputPath" in inspection else ""
    yield f"{inspection.get('inputSchema', 'any input')} -> {output}{at}"
    yield ""
    yield from _tree(inspection["nodes"])
    yield ""
    needs = inspection["requires"]
    for title, key in (("adapters", "adapters"), ("tools", "tools"), ("SOP", "sopSections")):
        if needs[key]:
            yield f"needs {title}: {', '.join(needs[key])}"
    yield f"contains code: {'yes' if needs['executableCode'] else 'no'}"


def _tree(nodes: list[JsonObject]) -> Iterator[str]:
    last_child = {node.get("parent"): node["path"] for node in nodes}
    indents: dict[str, str] = {}
    for node in nodes:
        lead = ""
        indents[node["path"]] = ""
        if parent := node.get("parent"):
            is_last = last_child[parent] == node["path"]
            lead = indents[parent] + ("└─ " if is_last else "├─ ")
            indents[node["path"]] = indents[parent] + ("   " if is_last else "│  ")
        yield lead + _describe(node)


def _describe(node: JsonObject) -> str:
    plain = node["relation"].startswith(("root", "step ", "parallel "))
    text = "" if plain else f"[{node['relation']}] "
    text += node["kind"] if node["kind"] == "chain" else f"{node['kind']} {node['label']}"
    if "writes" in node:
        text += f" -> {node['writes']}"
    return text + (f": {node['outputSchema']}" if "outputSchema" in node else "")
