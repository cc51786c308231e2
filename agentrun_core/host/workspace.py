"""The folder that a run's files live in, and the paths that may be written there."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from agentrun_core.document.files import FilePath
from agentrun_core.errors import EffectFailure, ToolRefusedError

_NOT_IN_PATHS = re.compile("[\0\ud800-\udfff]")


def agentrun_home() -> Path:
    return Path(os.environ.get("AGENTRUN_HOME") or "~/.agentrun").expanduser()


class Workspace:
    def __init__(self, chosen: FilePath | None, run_id: str) -> None:
        self._chosen = chosen
        self._run_id = run_id

    @cached_property
    def folder(self) -> Path:
        default = agentrun_home() / "workspaces" / self._run_id
        folder = (default if self._chosen is None else Path(self._chosen).expanduser()).resolve()
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            message = f"cannot make the workspace {folder}: {error.strerror}"
            raise EffectFailure(message, code="workspace_unavailable", changed=False) from None
        return folder

    def writable(self, path: object, grants: Sequence[Sequence[str]]) -> Path:
        """The resolved path, if each list of patterns has one that matches it."""
        resolved = resolve_inside(self.folder, path)
        parts = resolved.relative_to(self.folder).parts
        for patterns in grants:
            if not any(_matches(parts, pattern) for pattern in patterns):
                allowed = ", ".join(patterns) or "none"
                raise ToolRefusedError(f"{path!r} may not be written; granted paths: {allowed}")
        return resolved


def resolve_inside(folder: Path, path: object) -> Path:
    """Resolves links, and refuses a path that leads out of the folder."""
    if not isinstance(path, str) or _NOT_IN_PATHS.search(path):
        raise ToolRefusedError(f"{path!r} is not a path", code="effect_path_escape")
    resolved = Path(os.path.realpath(folder / path))
    # At a link that loops, realpath gives up and leaves the links after it unresolved.
    if not resolved.is_relative_to(folder) or os.path.realpath(resolved) != str(resolved):
        raise ToolRefusedError(f"{path!r} is outside the workspace", code="effect_path_escape")
    return resolved


def _matches(parts: Sequence[str], pattern: str) -> bool:
    """`*` stays within one segment, and `**` spans any number. `a/**` and `a/` are what is in a."""
    segments = Path(pattern + "**" if pattern.endswith("/") else pattern).parts
    if segments[-1:] == ("**",):
        segments += ("*",)
    reached = {0}
    for segment in segments:
        if segment == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(parts) and fnmatchcase(parts[i], segment)}
        if not reached:
            return False
    return bool(parts) and len(parts) in reached
