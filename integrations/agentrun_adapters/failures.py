"""What a failed provider request means, and the only two cases in which it is sent again."""

from __future__ import annotations

import asyncio
import logging
import time
from dataclasses import dataclass

from agentrun_core.errors import ProviderCode, ProviderError

logger = logging.getLogger(__name__)

_ATTEMPTS = 3
_RECONNECT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 60
_LONGEST_MESSAGE = 600
_CODES: dict[int, ProviderCode] = {
    400: "invalid_request",
    401: "auth",
    403: "auth",
    408: "outcome_unknown",
    422: "invalid_request",
    429: "rate_limited",
}


@dataclass(frozen=True, slots=True)
class Failure:
    code: ProviderCode
    message: str
    resend_after: float | None = None
    """Set only where the request cannot have been paid for."""

    @classmethod
    def of_status(cls, status: int, message: str, retry_after: float | None) -> Failure:
        code = "outcome_unknown" if status >= 500 else _CODES.get(status, "http")
        return cls(code, message, retry_after if status == 429 else None)

    @classmethod
    def never_connected(cls, message: str, *, timed_out: bool) -> Failure:
        return cls("timeout" if timed_out else "connection", message, _RECONNECT_SECONDS)

    def error(self) -> ProviderError:
        return ProviderError(self.code, self.message[:_LONGEST_MESSAGE])


class Attempts:
    """The attempts at one request."""

    def __init__(self, label: str, seconds: float) -> None:
        self._label = label
        self._deadline = time.monotonic() + seconds
        self._made = 0

    async def wait_or_raise(self, failure: Failure, cause: Exception) -> None:
        """Returns when the request should be sent again."""
        self._made += 1
        wait, left = failure.resend_after, self._deadline - time.monotonic()
        if wait is None or self._made == _ATTEMPTS or wait > min(left, _LONGEST_WAIT_SECONDS):
            raise failure.error() from cause
        logger.warning(
            'The provider did not take the request of step "%s" (%s); sending it again in %g s',
            *(self._label, failure.code, wait),
        )
        await asyncio.sleep(wait)
