"""A progress artifact for a long map."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from prefect.artifacts import acreate_progress_artifact, aupdate_progress_artifact

from agentrun_core.execution.fan_out import FanOut
from agentrun_core.execution.observers import Visit
from agentrun_prefect.layout import SHOWN_ITEMS
from agentrun_prefect.markdown import plain_markdown

_INTERVAL_SECONDS = 3
_LAST_UPDATE_SECONDS = 5


@asynccontextmanager
async def showing_progress(visit: Visit, fan: FanOut, *, enabled: bool) -> AsyncIterator[None]:
    if not enabled:
        yield
        return
    ended = asyncio.Event()
    reporter = asyncio.create_task(_report(visit, fan, ended))
    try:
        yield
    finally:
        ended.set()
        await asyncio.wait([reporter], timeout=_LAST_UPDATE_SECONDS)
        reporter.cancel()


async def _report(visit: Visit, fan: FanOut, ended: asyncio.Event) -> None:
    async def pause() -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), _INTERVAL_SECONDS)

    if fan.count <= SHOWN_ITEMS:
        await pause()
        if ended.is_set():
            return
    description = f"{plain_markdown(visit.label)}: {fan.count} items"
    try:
        artifact, shown = await acreate_progress_artifact(0.0, description=description), 0
        while shown != fan.finished or not ended.is_set():
            await pause()
            if shown != fan.finished:
                shown = fan.finished
                await aupdate_progress_artifact(artifact, 100 * shown / fan.count, description)
    except Exception as error:
        logging.getLogger("agentrun").warning("Could not show a map's progress: %r", error)
