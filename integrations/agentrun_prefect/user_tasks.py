"""A team's own `@task`s and `@flow`s as tools. Each call is one run, with their options."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State, StateDetails
from prefect.states import Completed

from agentrun_core.document.values import JsonObject
from agentrun_core.execution.observers import Visit
from agentrun_core.host.calling import call
from agentrun_core.host.tools import current_call
from agentrun_prefect.layout import Slot
from agentrun_prefect.task_runs import configured

if TYPE_CHECKING:
    from agentrun_prefect.engine import PrefectEngine


def caches_result(fn: object) -> bool:
    if not (isinstance(fn, Task) and fn.persist_result):
        return False
    return bool(fn.result_storage_key) or fn.cache_policy not in (None, NO_CACHE)


def prepared(task: Task[..., Any], slot: Slot | None) -> Task[..., Any]:
    task = configured(task, slot.options if slot else None)
    if current_call().effect == "write":
        task.cache_policy = NO_CACHE  # persistence that is on by default would merge equal calls
    return task


def upstream_of(engine: PrefectEngine) -> list[State[Any]]:
    """States that draw edges in `wait_for`, and carry no data."""
    return [Completed(data=True, state_details=StateDetails(task_run_id=id)) for id in engine.after]


async def call_user_task(
    engine: PrefectEngine,
    visit: Visit,
    slot: Slot | None,
    fn: Task[..., Any] | Flow[..., Any],
    arguments: JsonObject,
) -> Any:
    """The slot is None for a call that an agent makes, which nests under the agent's task run."""
    runnable: Any = prepared(fn, slot) if isinstance(fn, Task) else fn
    controls = {"wait_for": upstream_of(engine) if slot else None, "return_state": True}
    engine.task_runs.started += 1
    with engine.task_runs.without_spans():
        if fn.isasync:
            state = await runnable(**arguments, **controls)
        else:
            state = await call(runnable, **arguments, **controls)
    if slot and (task_run_id := state.state_details.task_run_id):
        engine.follow(visit, task_run_id)
    return await state.aresult()
