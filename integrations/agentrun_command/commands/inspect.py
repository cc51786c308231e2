from collections.abc import Iterator

from agentrun_command.arguments import File
from agentrun_command.output import say, say_json
from agentrun_core.document.inspection import inspect_document
from agentrun_core.document.sources import read_document
from agentrun_core.document.values import JsonObject


def command(document: File, /, *, json: bool = False) -> None:
    """Show a document's nodes, and what it needs from a host.

    Parameters
    ----------
    document
        A JSON or .flow file, or - for standard input.
    json
        Print the result as JSON.
    """
    inspection = inspect_document(read_document(document))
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
