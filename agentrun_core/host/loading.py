"""Finding a host by name, for commands and for workers."""

from __future__ import annotations

import sys
from functools import reduce
from importlib import import_module
from pathlib import Path

from agentrun_core.errors import WorkflowError
from agentrun_core.host.host import Host


def load_host(reference: str) -> Host:
    """`MODULE:ATTR` or `FILE.py:ATTR`, where the attribute is a Host or makes one."""
    module, _, attribute = reference.rpartition(":")
    if not module or not attribute:
        raise _unusable(reference, "write it as MODULE:ATTR, such as my_project.hosts:host")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found: object = reduce(getattr, attribute.split("."), import_module(module))
        host = found() if callable(found) else found
    except Exception as error:
        raise _unusable(reference, f"{type(error).__name__}: {error}") from error
    if not isinstance(host, Host):
        raise _unusable(reference, f"it is a {type(host).__name__}, not a Host")
    return host


def _unusable(reference: str, why: str) -> WorkflowError:
    return WorkflowError(f'cannot load the host "{reference}"', code="host_invalid", detail=why)
