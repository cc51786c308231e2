"""Journal segments kept as flow run inputs, so that any worker that reaches the API can resume."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from http import HTTPStatus
from typing import TypeVar
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client

T = TypeVar("T")

_FIRST_PAGE = 200
_RETRY_SECONDS = 1


class FlowRunStore:
    """The server holds each key once for each flow run, and deletes them with the run.

    `patience` is how many seconds a request goes on being tried while the API is down.
    """

    def __init__(
        self, flow_run_id: UUID | str, *, namespace: str = "agentrun-log", patience: float = 60
    ) -> None:
        self._id = UUID(str(flow_run_id))
        self.name = str(self._id)
        self._prefix = f"{namespace}-"
        self._patience = patience
        # Settings of its own get it a client of its own. The flow's closes when the flow ends,
        # and a write's late result can come after that.
        self.client: SyncPrefectClient = get_client(httpx_settings={}, sync_client=True).__enter__()
        weakref.finalize(self, self.client.__exit__, None, None, None)

    def insert(self, key: str, text: str) -> bool:
        create = partial(self.client.create_flow_run_input, self._id, self._prefix + key, text)
        try:
            self._patiently(create)
        except httpx.HTTPStatusError as error:
            if error.response.status_code != HTTPStatus.CONFLICT:
                raise
            return False
        return True

    def read(self, prefix: str) -> Mapping[str, str]:
        # The API has no offset, and its list of keys to exclude outgrows what a database takes.
        select = partial(self.client.filter_flow_run_input, self._id, self._prefix + prefix)
        limit = _FIRST_PAGE
        while len(rows := self._patiently(partial(select, limit, set()))) == limit:
            limit *= 8
        return {row.key.removeprefix(self._prefix): row.value for row in rows}

    def _patiently(self, request: Callable[[], T]) -> T:
        """Prefect's client retries neither a 500 nor a first connection that is refused."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return request()
            except (httpx.TransportError, httpx.HTTPStatusError) as error:
                final = isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error
                if final or time.monotonic() >= deadline:
                    raise
            time.sleep(_RETRY_SECONDS)
