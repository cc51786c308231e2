"""Emptying providers without waiting long for a collector."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Final

logger = logging.getLogger("agentrun")

PATIENCE_SECONDS: Final = 3


class Flusher:
    """The SDK ignores a flush's timeout, so the flush runs on a thread that can be left behind.

    The thread is started early, since Python 3.12 starts none once the process is exiting.
    """

    def __init__(self, what: str, flush: Callable[[], object]) -> None:
        self._what = what
        self._flush = flush
        self._start()
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._changed = threading.Condition()
        self._wanted = self._busy = self._warned = False
        self._deadline = 0.0
        threading.Thread(target=self._serve, name="agentrun-flush", daemon=True).start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._busy = self._wanted
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._wanted)
                self._wanted = False
                self._renew_patience()
            try:
                self._flush()
            except Exception as error:
                logger.warning("The %s could not be sent: %s", self._what, error)

    def _renew_patience(self) -> None:
        self._deadline, self._warned = time.monotonic() + PATIENCE_SECONDS, False

    def request(self) -> None:
        """Flushes that pile up behind a stuck one share its deadline, and so add no delay."""
        with self._changed:
            if not self._busy:
                self._renew_patience()
            self._wanted = self._busy = True
            self._changed.notify_all()

    def wait(self) -> None:
        with self._changed:
            sent = self._changed.wait_for(lambda: not self._busy, self._deadline - time.monotonic())
            if not (sent or self._warned):
                self._warned = True
                logger.warning(
                    "The collector has not taken the %s in %d s. Not waiting.",
                    self._what,
                    PATIENCE_SECONDS,
                )
