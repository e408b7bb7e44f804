"""A worker's part: it builds a run's agent, claims the run, and drives it until it pauses or ends."""

import asyncio
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from functools import partial
from typing import Any, TypeAlias

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from rejoinder_compiler.api import compiled

from .._concurrency.threads import off_loop
from ..store import RunConflict, RunNotFound, RunStore, StoredRun
from ..store.errors import despite_outages
from ..store.runs import Agent
from .workflow import ADVANCE, Progress

Build: TypeAlias = Callable[
    [StoredRun[Any]],
    Agent | Awaitable[Agent] | AbstractContextManager[Agent] | AbstractAsyncContextManager[Agent],
]

log = logging.getLogger("rejoinder")


class Advance:
    def __init__(
        self, store: RunStore, agents: Mapping[type[Agent], Build], max_attempts: int, beat_seconds: float
    ) -> None:
        self._store = store
        self._agents = {compiled(each).ir.name: (each, build) for each, build in agents.items()}
        if len(self._agents) < len(agents):
            raise ValueError("two of the agents have one name, so their runs cannot be told apart")
        self._max_attempts = max_attempts
        self._beat_seconds = beat_seconds

    @activity.defn(name=ADVANCE)
    async def advance(self, run_id: str) -> Progress:
        beating = asyncio.create_task(self._beat())
        try:
            return await despite_outages(partial(self._advance, run_id))
        except Exception:
            log.exception("run %s could not go on, in attempt %d", run_id, activity.info().attempt)
        finally:
            beating.cancel()
        # Temporal would keep the error's own words, which may hold the user's data.
        raise ApplicationError("The run could not go on. The worker's log has the cause.")

    async def _beat(self) -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(self._beat_seconds)

    async def _advance(self, run_id: str) -> Progress:
        try:
            row = await self._store._reader.row(run_id)
        except RunNotFound:
            return "not_queued"
        if row.status not in ("queued", "running"):
            return "not_queued" if row.status in ("paused", "abandoned") else "done"
        if row.status == "running" and row.lease_seconds is not None:  # its input hooks are at work
            return "under_way"
        if activity.info().attempt > self._max_attempts:
            log.error("run %s is abandoned after %d attempts", run_id, self._max_attempts)
            await self._store._database.write(self._store._rows.give_up, run_id)
            return "done"
        if row.agent not in self._agents:
            raise LookupError(f"this worker was given no function that builds {row.agent}")
        agent_class, build = self._agents[row.agent]
        async with _built(build, await self._store.get(agent_class, run_id, with_history=False)) as agent:
            if not await _is_latest_attempt():  # it would take the run from the attempt that replaced it
                return "under_way"
            try:
                held = await self._store.claim(agent, run_id, agent_class=agent_class)
            except (RunConflict, RunNotFound):  # it was cancelled or deleted just now
                return "under_way"
            return "done" if await held.advance(until=activity.is_worker_shutdown) else "under_way"


async def _is_latest_attempt() -> bool:
    """Unlike `activity.heartbeat`, this waits for Temporal's answer."""
    try:
        await activity.client().get_async_activity_handle(task_token=activity.info().task_token).heartbeat()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True


@asynccontextmanager
async def _built(build: Build, run: StoredRun[Any]) -> AsyncIterator[Agent]:
    """Sync code stays off the event loop, which has to send the heartbeats."""

    def on_thread(function: Callable[..., Any], *args: Any) -> Awaitable[Any]:
        return off_loop(partial(function, *args), on_caller=False)

    async with AsyncExitStack() as stack:
        made = await on_thread(build, run)
        if inspect.isawaitable(made):
            made = await made
        if isinstance(made, AbstractAsyncContextManager):
            made = await stack.enter_async_context(made)
        elif isinstance(manager := made, AbstractContextManager):
            made = await on_thread(manager.__enter__)
            stack.push_async_exit(partial(on_thread, manager.__exit__))
        yield made
