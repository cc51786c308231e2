"""Where a run's artifact is copied to."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Protocol, runtime_checkable

from agentrun_core.document.files import FilePath


@runtime_checkable
class ArtifactStorage(Protocol):
    def put(self, name: str, source: Path) -> str:
        """Stores a file under a relative name and returns its URL.

        After a crash the same name can come again, and must not make a second copy.
        """
        ...


class FolderStorage:
    def __init__(self, folder: FilePath) -> None:
        self._folder = Path(folder).expanduser()

    def put(self, name: str, source: Path) -> str:
        target = (self._folder / name).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name[:100]}.partial")
        shutil.copyfile(source, partial)
        with partial.open("rb") as copy:
            os.fsync(copy.fileno())  # the receipt is durable, so the file must be
        partial.replace(target)
        return target.as_uri()
