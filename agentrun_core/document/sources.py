"""Files that hold a document, or source that compiles to one."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import PurePath
from typing import Any

from agentrun_core.document.files import FilePath, read_json


def read_document(path: FilePath) -> Any:
    """The JSON in a file, valid or not; or the JSON that a source file compiles to."""
    compile_source = compiler_for(path)
    return compile_source(path).to_dict() if compile_source else read_json(path)


def compiler_for(path: FilePath) -> Callable[[FilePath], Any] | None:
    """The function that makes a `Workflow` of this file, unless it is JSON.

    Packages register a format by its suffix, so that the core need not import them.
    """
    suffix = PurePath(path).suffix.lower().removeprefix(".")
    if suffix in ("json", ""):
        return None
    from importlib.metadata import entry_points

    found = entry_points(group="agentrun.source_formats", name=suffix)
    return next((entry.load() for entry in found), None)
