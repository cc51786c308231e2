"""Hashes that say whether two requests are the same work."""

from __future__ import annotations

import hashlib
import json
from typing import Any

from agentrun_core.document.values import JsonObject

_REMEMBERED_CHARACTERS = 64 * 1024 * 1024
_ENTRY_CHARACTERS = 200
_encode = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()


class Fingerprints:
    """Unlike the pin, these keep large integers exact.

    Values in state never change, so a large one that many steps pass on is hashed once.
    """

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, str]] = {}
        self._characters = 0

    def of(self, request: JsonObject) -> str:
        known = self._known
        keys = sorted(request)
        members = [(known.get(id(request[key])) or self._learn(request[key]))[1] for key in keys]
        return sha256(f"{_encode(keys)}{','.join(members)}")[:32]

    def _learn(self, value: Any) -> tuple[Any, str]:
        text = _encode(value)
        self._characters += len(text) + _ENTRY_CHARACTERS
        if self._characters > _REMEMBERED_CHARACTERS:
            self._known.clear()
            self._characters = 0
        # The entry holds the value, so that no other object can take its id.
        entry = self._known[id(value)] = (value, text if len(text) <= 64 else f"#{sha256(text)}")
        return entry
