"""Choosing where a command's runs happen. Prefect is imported only when it is chosen."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from agentrun_command.output import note
from agentrun_core.errors import RunCancelledError, WorkflowError
from agentrun_core.execution.result import Runner
from agentrun_core.execution.run import run_workflow

EngineName = Literal["prefect", "local"]

_SERVER_START_SECONDS = 300


@contextmanager
def runner_for(engine: EngineName) -> Iterator[Runner]:
    if engine == "local":
        yield run_workflow
        return
    with connected_to_prefect():
        from agentrun_prefect import run_as_flow

        yield run_as_flow


@contextmanager
def connected_to_prefect(*, or_temporary: bool = True) -> Iterator[None]:
    # The command shows its own progress and errors. The run's logs still reach the server.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from prefect import get_client, settings
    from prefect.exceptions import Abort
    from prefect.logging.handlers import APILogHandler

    url = settings.PREFECT_API_URL.value()
    if not url and not or_temporary:
        raise WorkflowError("set PREFECT_API_URL to your Prefect server", code="no_server")
    if not url:
        note("PREFECT_API_URL is not set, so Prefect's temporary server is starting. This can take")
        note("half a minute. `prefect server start` will show the run afterwards.")
    temporary: dict[Any, Any] = {
        settings.PREFECT_SERVER_EPHEMERAL_ENABLED: True,
        settings.PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: _SERVER_START_SECONDS,
    }
    with settings.temporary_settings({} if url else temporary):
        try:
            with get_client(sync_client=True) as client:
                client.api_version()
        except Exception as error:
            summary = f"cannot reach Prefect at {url or 'its temporary server'}"
            raise WorkflowError(summary, code="no_server", detail=str(error)) from None
        try:
            yield
        except Abort as stop:
            raise RunCancelledError("Prefect stopped the run", detail=str(stop)) from None
        finally:
            APILogHandler().flush()  # before a temporary server stops
