"""One attempt's hold on a log: ownership, and a writer that commits in groups."""

from __future__ import annotations

import asyncio
import math
import threading
import time
import uuid
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Final

from agentrun_core.document.values import JsonObject
from agentrun_core.errors import JournalError
from agentrun_core.journal import segments
from agentrun_core.journal.history import History
from agentrun_core.journal.stores import JournalStore

LINGER_SECONDS: Final = 0.05
"""How long a record may wait for others to share its commit."""
_LONGEST_LINGER: Final = 0.25
_SEGMENT_CHARACTERS: Final = 4 * 1024 * 1024
_WRITE_RESULTS = ("settled", "late")


class Journal:
    """Appends to one log. The newest attempt to take it over is its only owner."""

    def __init__(
        self,
        store: JournalStore,
        log: str = "run",
        *,
        before_write: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.store = store
        self.log = log
        self.before_write = before_write
        """Awaited before each claim. It forbids the write by raising."""
        self.identity: JsonObject = {}
        """What the first record should also say about which run this is."""
        self.owned = asyncio.Event()
        """Set once this attempt has taken the log over."""
        self.history = History()
        self.failure: JournalError | None = None
        """Set once this attempt may start nothing more."""
        self._writer = uuid.uuid4().hex
        self._next = 0
        self._changed = threading.Condition()
        self._pending: list[tuple[str, str]] = []
        self._waiters: list[Future[None]] = []
        self._due = math.inf
        self._linger = LINGER_SECONDS
        self._writing = False
        self._settling = 0

    def load(self) -> History:
        stored = segments.read_logs(self.store, f"{self.log}-").get(self.log, [])
        self.history, self._next = History.of(stored), len(stored)
        return self.history

    def take_over(self, opening: Callable[[History], list[JsonObject]]) -> None:
        """Commits the opening records right after every segment that `opening` was shown."""
        while True:
            records = opening(self.history)
            if self._insert([segments.encode_record(record) for record in records]):
                break
            self._catch_up()
        for record in records:
            self.history.apply(record, self._writer)

    def append(self, record: JsonObject, *, linger: float | None = None) -> None:
        """Queues a record. Any thread may call this, also after the run has ended."""
        text = segments.encode_record(record)
        with self._changed:
            self.history.apply(record, self._writer)
            self._pending.append((record["type"], text))
            self._settling += record["type"] == "settled"
            self._wake(time.monotonic() + (self._linger if linger is None else linger))

    async def flush(self) -> None:
        """Returns once everything queued is durable, and this attempt still owned the log."""
        await asyncio.wrap_future(self._committed())
        if self.failure:
            raise self.failure

    async def flush_outcomes(self) -> None:
        """Flushes if a crash now would leave a write unknown, though it has answered."""
        if self._settling:
            await self.flush()

    def _committed(self) -> Future[None]:
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        with self._changed:
            if self._writing:
                self._waiters.append(done)
                self._wake(0)
            else:
                done.set_result(None)
        return done

    async def refresh(self) -> None:
        """Confirms ownership, and picks up what a superseded attempt has since reported."""
        self.append({"type": "refresh"})  # taking a segment number reads whatever got there first
        await self.flush()

    def _wake(self, due: float) -> None:
        if not self._writing:
            self._writing, self._due = True, due
            # Not a daemon: what is queued when the program ends still gets written.
            threading.Thread(target=self._write, name="agentrun-journal", daemon=False).start()
        elif due < self._due:
            self._due = due
            self._changed.notify()

    def _write(self) -> None:
        while True:
            with self._changed:
                if not self._pending and not self._waiters:
                    self._writing = False
                    return
                while (wait := self._due - time.monotonic()) > 0:
                    self._changed.wait(wait)
                batch, waiters = self._pending, self._waiters
                self._pending, self._waiters, self._due = [], [], math.inf
            started = time.monotonic()
            try:
                self._commit(batch)
            except JournalError as error:
                self.failure = self.failure or error
            except Exception as error:  # the waiters must never be left waiting
                self.failure = self.failure or segments.unavailable(self.store, "write", error)
            # A store that is slow to commit is busy, so it gets fewer and larger commits.
            self._linger = min(
                max(LINGER_SECONDS, 5 * (time.monotonic() - started)), _LONGEST_LINGER
            )
            with self._changed:
                self._settling -= sum(type == "settled" for type, _ in batch)
            for waiter in waiters:
                waiter.set_result(None)

    def _commit(self, batch: list[tuple[str, str]]) -> None:
        while batch:
            if self.failure:
                # All that may follow a gap or a newer owner is what became of sent writes.
                batch = [entry for entry in batch if entry[0] in _WRITE_RESULTS]
            count = size = 0
            while count < len(batch) and size < _SEGMENT_CHARACTERS:
                size += len(batch[count][1])
                count += 1
            if not count or self._insert([text for _, text in batch[:count]]):
                batch = batch[count:]
            elif self._catch_up() and not self.failure:
                self.failure = self._superseded()

    def _insert(self, records: list[str]) -> bool:
        key = segments.key_of(self.log, self._next)
        text = segments.encode_segment(key, self._writer, time.time(), records)
        try:
            inserted = self.store.insert(key, text)
        except JournalError:
            raise
        except Exception as error:
            raise segments.unavailable(self.store, "write", error) from error
        # A client that resends a request can collide with its own first try.
        if inserted or segments.read_texts(self.store, key).get(key) == text:
            self._next += 1
            return True
        return False

    def _catch_up(self) -> bool:
        """Reads the segments that others added. Returns whether one of them took the log."""
        first, taken = self._next, False
        while texts := segments.read_texts(
            self.store, key := segments.key_of(self.log, self._next)
        ):
            segment = segments.decode_segment(self.store, key, texts[key])
            self._next += 1
            if segment.writer != self._writer:
                taken |= any(r["type"] in ("owner", "reconciled") for r in segment.records)
                with self._changed:
                    self.history.read(segment)
        if self._next == first:
            raise JournalError(f"journal {self.store.name} refused segment {key} but lacks it")
        return taken

    def _superseded(self) -> JournalError:
        return JournalError(
            f"another attempt took over this run in journal {self.store.name}, so this one "
            "stopped and sends nothing more",
            code="superseded",
        )
