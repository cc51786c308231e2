"""Where journal segments are kept."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol, runtime_checkable

from agentrun_core.document.files import FilePath
from agentrun_core.errors import JournalError

_APPLICATION_ID = 0x4147524E  # "AGRN"
_BUSY_SECONDS = 30


@runtime_checkable
class JournalStore(Protocol):
    """Insert-only texts by key. Keys hold lowercase letters, digits and dashes.

    The methods may block, and are called from threads. They raise when they give up.
    """

    @property
    def name(self) -> str:
        """How messages refer to the store: the RUN of `agentrun status RUN`."""
        ...

    def insert(self, key: str, text: str) -> bool:
        """Stores the text durably and returns True; or returns False if the key is taken."""
        ...

    def read(self, prefix: str) -> Mapping[str, str]:
        """Every text whose key starts with the prefix."""
        ...


class MemoryStore:
    """Lasts as long as the object does."""

    name = "(in memory)"

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._lock = threading.Lock()

    def insert(self, key: str, text: str) -> bool:
        with self._lock:
            if key in self._texts:
                return False
            self._texts[key] = text
            return True

    def read(self, prefix: str) -> Mapping[str, str]:
        with self._lock:
            return {key: text for key, text in self._texts.items() if key.startswith(prefix)}


class SqliteStore:
    """One file, synced on every insert. Several processes may share it."""

    def __init__(self, path: FilePath) -> None:
        self._path = Path(path).absolute()
        self.name = os.fspath(path)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def __del__(self) -> None:
        if connection := vars(self).get("_connection"):
            connection.close()

    def insert(self, key: str, text: str) -> bool:
        with self._connected() as database:
            statement = "INSERT OR IGNORE INTO segments VALUES (?, ?)"
            return database.execute(statement, (key, text)).rowcount == 1

    def read(self, prefix: str) -> Mapping[str, str]:
        if not self._path.exists() or not self._path.stat().st_size:
            return {}
        with self._connected() as database:
            query = "SELECT key, text FROM segments WHERE key >= ? AND key < ?"
            return dict(database.execute(query, (prefix, f"{prefix}~")))

    def close(self) -> None:
        """Releases the file. The store opens it again when it is next used."""
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                yield self._connection
            except sqlite3.DatabaseError as error:
                if isinstance(error, sqlite3.OperationalError):
                    raise
                raise self._not_a_journal(str(error)) from None

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(mode=0o600)  # it will hold the results of steps
        database = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(database)
        except BaseException:
            database.close()
            raise
        return database

    def _prepare(self, database: sqlite3.Connection) -> None:
        query = (
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        )
        application, tables = database.execute(query).fetchone()
        database.execute("PRAGMA synchronous = FULL")
        if application == _APPLICATION_ID:
            return
        if application or tables:
            raise self._not_a_journal("it is some other database")
        database.executescript(f"""
            BEGIN IMMEDIATE;
            CREATE TABLE IF NOT EXISTS segments (key TEXT PRIMARY KEY, text TEXT NOT NULL);
            PRAGMA application_id = {_APPLICATION_ID};
            COMMIT;
        """)
        try:
            database.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            # This switch never waits for a lock. Without it inserts are slower, and as safe.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise

    def _not_a_journal(self, why: str) -> JournalError:
        message = f"{self.name} is damaged, or is not a journal: {why}"
        return JournalError(message, code="journal_damaged")
