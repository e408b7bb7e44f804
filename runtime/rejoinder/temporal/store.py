"""The store of a process that hands its runs to Temporal, or works on them."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import Worker

from ..store import HeldRun, RunStore, StoredRun, StoreUnavailable
from ..store.errors import despite_outages
from ..store.runs import Agent, Beginning
from .activity import Advance, Build
from .workflow import SECONDS_TO_BE_QUEUED, RunWorkflow

WAIT_SECONDS = 10
SHUTDOWN_SECONDS = 30
BEATS_IN_A_TIMEOUT = 5


class TemporalStore(RunStore):
    """A `RunStore` that runs no agent in the calling process, but queues each run for a `worker`.

    Args:
        url: Where runs are kept. All processes need the same database.
        task_queue: Each worker on it must be able to build every agent whose runs go to it.
        address: Temporal's host and port.
        heartbeat_seconds: A worker that has been silent for this long loses its runs to the others.
        client_options: For temporalio's `Client.connect`, such as `namespace`, `tls` and `api_key`.
    """

    _keeps_every_owner = True  # the worker has no request from which to learn it

    def __init__(
        self,
        url: str,
        *,
        task_queue: str,
        address: str = "127.0.0.1:7233",
        heartbeat_seconds: float = 15,
        **client_options: Any,
    ) -> None:
        if not 1 <= heartbeat_seconds <= 86400:
            raise ValueError("heartbeat_seconds must be from 1 to 86400")
        super().__init__(url, lease_seconds=heartbeat_seconds)
        self._task_queue = task_queue
        self._heartbeat = timedelta(seconds=heartbeat_seconds)
        self._connect = partial(Client.connect, address, **client_options)
        self._client: Client | None = None

    async def open(self) -> None:
        await super().open()
        await self._connected()

    async def worker(
        self, agents: Mapping[type[Agent], Build], *, max_attempts: int = 20, **worker_options: Any
    ) -> Worker:
        """A temporalio `Worker`, to `run()` or to enter with `async with`.

        Args:
            agents: For each class, a function from a run to its agent, or to a context manager for it.
            max_attempts: A run is abandoned once it has lost its worker, or failed to be built, this often.
            worker_options: For `Worker`, such as `max_concurrent_activities`.
        """
        beat = self._heartbeat / BEATS_IN_A_TIMEOUT
        defaults: dict[str, Any] = {
            "graceful_shutdown_timeout": timedelta(seconds=SHUTDOWN_SECONDS),
            "max_heartbeat_throttle_interval": beat,
            "max_cached_workflows": 0,  # a cached workflow would wait for the worker that had it, though dead
            "max_concurrent_workflow_tasks": 5,  # a busy worker that took more would let them time out
        }
        advance = Advance(self, agents, max_attempts, beat.total_seconds())
        return Worker(
            await self._connected(),
            task_queue=self._task_queue,
            workflows=[RunWorkflow],
            activities=[advance.advance],
            **defaults | worker_options,
        )

    async def wait(self, run_id: str) -> None:
        await despite_outages(partial(super().wait, run_id))  # as the run itself does

    async def _begin(self, beginning: Beginning) -> HeldRun | StoredRun[Any]:
        """Temporal hears of the run first. So whenever this process dies, a queued run has its workflow."""
        hold, before, is_prompted = beginning.hold, beginning.before, beginning.run.journal.is_prompted
        began = time.monotonic()
        await self._wake(hold.run_id)
        if is_prompted:
            hold.status = "queued"
        held = await self._hold(beginning)
        if not is_prompted:
            await held.queue()
        if time.monotonic() - began > SECONDS_TO_BE_QUEUED / 2:  # the workflow may have stopped looking
            await self._wake(hold.run_id)
        read = partial(self.get, beginning.agent_class, hold.run_id, with_history=False)
        return replace(await despite_outages(read), _known_records=before.length if before else None)

    async def _wake(self, run_id: str) -> None:
        client = await self._connected()
        try:
            await client.start_workflow(
                RunWorkflow.run,
                args=[run_id, self._heartbeat.total_seconds()],
                id=f"rejoinder-{run_id}",
                task_queue=self._task_queue,
                start_signal="wake",
                task_timeout=min(self._heartbeat, timedelta(seconds=WAIT_SECONDS)),
                rpc_timeout=timedelta(seconds=WAIT_SECONDS),
            )
        except RPCError as error:
            raise StoreUnavailable(f"Temporal cannot be used: {error}") from error

    async def _connected(self) -> Client:
        if self._client is None:
            try:
                self._client = await asyncio.wait_for(self._connect(), WAIT_SECONDS)
            except (RuntimeError, TimeoutError) as error:
                raise StoreUnavailable(f"Temporal cannot be reached: {error!r}") from error
        return self._client
