"""Each tool's own copy of its arguments."""

from __future__ import annotations

from typing import Any

from agentrun_core.document.values import JsonObject, clone, without_collection

_REMEMBERED = 64


class Copies:
    """Values in state never change, so one that many calls are handed is not walked for each."""

    def __init__(self) -> None:
        self._recent: dict[int, Any] = {}
        """By id: a value that was seen once, or its mould. Either keeps the id from reuse."""

    def of(self, arguments: JsonObject) -> JsonObject:
        return {
            name: self._copy(value) if type(value) is dict or type(value) is list else value
            for name, value in arguments.items()
        }

    def _copy(self, value: Any) -> Any:
        recent = self._recent
        known = recent.pop(id(value), None)
        if known is None:
            if len(recent) == _REMEMBERED:
                del recent[next(iter(recent))]
            recent[id(value)] = value
            return clone(value)
        mould = recent[id(value)] = _Mould(value) if known is value else known
        return without_collection(_Mould.cast, mould)


class _Mould:
    """A value as a flat list of its containers, which is three times as quick to copy."""

    def __init__(self, value: Any) -> None:
        self._containers = [value]
        self._holders: list[int] = []
        self._keys: list[str | int] = []
        for holder, container in enumerate(self._containers):
            for key, member in (
                container.items() if type(container) is dict else enumerate(container)
            ):
                if type(member) is dict or type(member) is list:
                    self._containers.append(member)
                    self._holders.append(holder)
                    self._keys.append(key)

    def cast(self) -> Any:
        copies = [container.copy() for container in self._containers]
        for holder, key, inner in zip(self._holders, self._keys, copies[1:], strict=True):
            copies[holder][key] = inner
        return copies[0]
