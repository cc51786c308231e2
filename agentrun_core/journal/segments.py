"""The stored form of a journal: numbered, checksummed groups of JSON records.

One store can hold several logs, one for each document run.
"""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from typing import Final

from agentrun_core.document.values import JsonObject
from agentrun_core.errors import JournalError
from agentrun_core.journal.stores import JournalStore

FORMAT: Final = 1

_KEY = re.compile(r"(?P<log>[a-z0-9]+)-(?P<number>[0-9]{8})")
_RECORDS = ',"records":'

encode_record = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(frozen=True, slots=True)
class Segment:
    writer: str
    at: float
    records: list[JsonObject]


def key_of(log: str, number: int) -> str:
    return f"{log}-{number:08}"


def _checksum(key: str, writer: str, records: str) -> str:
    return hashlib.sha256(f"{key} {writer} {records}".encode()).hexdigest()


def encode_segment(key: str, writer: str, at: float, records: list[str]) -> str:
    body = f"[{','.join(records)}]"
    head = {"format": FORMAT, "writer": writer, "at": at, "sha256": _checksum(key, writer, body)}
    return f"{encode_record(head)[:-1]}{_RECORDS}{body}}}"


def decode_segment(store: JournalStore, key: str, text: str) -> Segment:
    try:
        segment = json.loads(text)
        if segment["format"] > FORMAT:
            raise JournalError(
                f"journal {store.name} has format {segment['format']}, and this release reads up "
                f"to format {FORMAT}; upgrade agentrun-prefect",
                code="journal_newer",
            )
        if segment["sha256"] == _checksum(key, segment["writer"], text.partition(_RECORDS)[2][:-1]):
            return Segment(segment["writer"], float(segment["at"]), segment["records"])
    except (ValueError, KeyError, TypeError):
        pass
    raise _damaged(store, f"segment {key} was changed or cut short")


def read_logs(store: JournalStore, prefix: str = "") -> dict[str, list[Segment]]:
    """The segments of each log whose keys start with the prefix, in order."""
    logs: dict[str, list[Segment]] = {}
    for key, text in sorted(read_texts(store, prefix).items()):
        if not (parts := _KEY.fullmatch(key)):
            raise _damaged(store, f"{key!r} is not the key of a segment")
        segments = logs.setdefault(parts["log"], [])
        if int(parts["number"]) != len(segments):
            raise _damaged(store, f"segment {key_of(parts['log'], len(segments))} is missing")
        segments.append(decode_segment(store, key, text))
    return logs


def read_texts(store: JournalStore, prefix: str) -> dict[str, str]:
    try:
        return dict(store.read(prefix))
    except JournalError:
        raise
    except Exception as error:
        raise unavailable(store, "read", error) from error


def unavailable(store: JournalStore, verb: str, cause: Exception) -> JournalError:
    summary = f"cannot {verb} journal {store.name} ({type(cause).__name__})"
    return JournalError(summary, detail=str(cause))


def _damaged(store: JournalStore, why: str) -> JournalError:
    return JournalError(f"journal {store.name} is damaged: {why}", code="journal_damaged")
