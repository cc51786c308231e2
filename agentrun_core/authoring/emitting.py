"""From what an author wrote to plain JSON, key for key."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from agentrun_core.admission.workflow import Workflow
from agentrun_core.authoring.conversion import FunctionError
from agentrun_core.authoring.functions import FunctionStep, bound_tool, call_node, step
from agentrun_core.authoring.schemas import SchemaTable, is_type
from agentrun_core.document.fields import Model
from agentrun_core.document.parsing import MAX_DOCUMENT_VALUES
from agentrun_core.document.schemas import SchemaError
from agentrun_core.document.values import MAX_DEPTH, JsonObject, escape_pointer
from agentrun_core.errors import Issue, WorkflowInvalidError
from agentrun_core.host.tools import Tool


class Emitter:
    """Writes one document, its children included, and gathers the tools that come with it.

    What it does not recognise it passes on unchanged, for validation to name.
    """

    def __init__(self, name: str) -> None:
        self.tools: dict[str, Tool] = {}
        self._name = name
        self._values = 0

    def document(self, raw: JsonObject, pointer: str) -> tuple[JsonObject, SchemaTable]:
        table = SchemaTable(raw["schemas"])
        for schema_id in raw["schemas"]:
            with self._refusing(f"{pointer}/schemas/{escape_pointer(schema_id)}"):
                table.declare(schema_id)
        document = {**raw, "schemas": table.entries}
        for end in ("input", "output"):
            if end in raw:
                document[end] = self._naming(raw[end], "schemaId", end, table, f"{pointer}/{end}")
        if "root" in raw:
            document["root"] = self._node(raw["root"], table, f"{pointer}/root")
        return document, table

    def _node(self, written: Any, table: SchemaTable, pointer: str) -> Any:
        self._count(pointer)
        if callable(written) and not isinstance(written, type):
            written = step(written)
        if isinstance(written, FunctionStep):
            with self._refusing(pointer):
                written = self._call(written)
        if (node := _keys_of(written)) is None:
            return written
        for key, value in node.items():
            node[key] = self._field(key, value, node, table, f"{pointer}/{escape_pointer(key)}")
        return node

    def _field(self, key: str, value: Any, node: JsonObject, table: SchemaTable, at: str) -> Any:
        label = node.get("label", "")
        if key in ("steps", "branches") and isinstance(value, list | tuple):
            return [self._node(member, table, f"{at}/{i}") for i, member in enumerate(value)]
        if key == "branches" and isinstance(value, Mapping):
            # A route's branch is not a node, but it has a `body` as some nodes do.
            return {
                name: self._node(branch, table, f"{at}/{escape_pointer(name)}")
                for name, branch in value.items()
            }
        if key in ("body", "steps"):
            return self._node(value, table, at)
        if key == "workflow":
            return self._child(value, at)
        if key == "verify":
            return self._naming(value, "out", f"{label}_checks", table, at)
        if key == "out":
            return self._schema_id(value, f"{label}_result", table, at)
        return self._plain(value, at)

    def _call(self, function: FunctionStep) -> JsonObject:
        node = call_node(function)
        self._bind(node["tool"], bound_tool(function))
        return node

    def _child(self, child: Any, pointer: str) -> Any:
        if isinstance(child, Workflow):
            with self._refusing(pointer):
                for name, tool in child.bindings.tools.items():
                    self._bind(name, tool)
            return self._plain(child.to_dict(), pointer)
        raw = _keys_of(child)
        if raw is None or not isinstance(raw.get("schemas"), Mapping):
            return child
        return self.document(raw, pointer)[0]

    def _bind(self, name: str, tool: Tool) -> None:
        if self.tools.setdefault(name, tool) != tool:
            raise FunctionError(
                f'two steps bind the tool "{name}" to different functions or effects; '
                'rename one with step(..., tool="...")'
            )

    def _naming(self, part: Any, key: str, name: str, table: SchemaTable, pointer: str) -> Any:
        """A part that names a schema under this key."""
        fields = _keys_of(part)
        if fields is None or key not in fields:
            return part
        fields[key] = self._schema_id(fields[key], name, table, pointer)
        return self._plain(fields, pointer)

    def _schema_id(self, value: Any, name: str, table: SchemaTable, pointer: str) -> Any:
        with self._refusing(pointer):
            return table.id_of(value, name) if is_type(value) else value

    def _plain(self, value: Any, pointer: str) -> Any:
        self._count(pointer)
        if isinstance(value, list | tuple):
            return [self._plain(member, f"{pointer}/{i}") for i, member in enumerate(value)]
        if (fields := _keys_of(value)) is None:
            return value
        return {k: self._plain(v, f"{pointer}/{escape_pointer(k)}") for k, v in fields.items()}

    def _count(self, pointer: str) -> None:
        """Stops a cycle, or a shared part that repeats without end, before it is written out."""
        self._values += 1
        if self._values > MAX_DOCUMENT_VALUES:
            self._refuse_size(f"holds more than {MAX_DOCUMENT_VALUES:,} values")
        if pointer.count("/") > MAX_DEPTH:
            self._refuse_size(f"contains itself, or nests deeper than {MAX_DEPTH} levels")

    def _refuse_size(self, fault: str) -> NoReturn:
        issue = Issue("", "DOCUMENT_INVALID", f"the document {fault}")
        raise WorkflowInvalidError(self._name, [issue])

    @contextmanager
    def _refusing(self, pointer: str) -> Iterator[None]:
        try:
            yield
        except (SchemaError, FunctionError) as error:
            code = "SCHEMA_INVALID" if isinstance(error, SchemaError) else "NODE_FIELD_INVALID"
            raise WorkflowInvalidError(self._name, [Issue(pointer, code, str(error))]) from None
        except RecursionError:
            issue = Issue(pointer, "SCHEMA_INVALID", "its models are nested too deeply to convert")
            raise WorkflowInvalidError(self._name, [issue]) from None


def _keys_of(part: Any) -> JsonObject | None:
    """A shallow copy of a mapping, or the keys that were written on a model."""
    if isinstance(part, Model):
        return part.written()
    return dict(part) if isinstance(part, Mapping) else None
