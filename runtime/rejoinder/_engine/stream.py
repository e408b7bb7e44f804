"""A run whose events are read as they happen."""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from .._journal.channel import Channel
from .._journal.entries import Ended, close
from .._journal.journal import Journal
from .driving import drive
from .run import Run
from .starting import outcome_of_run

Event = TypeVar("Event", covariant=True, default=Any)
Outcome = TypeVar("Outcome", covariant=True, default=Any)


class RunStream(Generic[Event, Outcome]):
    """Enter it with `async with`, iterate it for events, then read `outcome`."""

    def __init__(self, run: Run, before_start: Callable[[], None] | None = None) -> None:
        self._run = run
        self._before_start = before_start
        self._channel = run.events = Channel(run.journal, run.events)
        self._task: asyncio.Task[None] | None = None
        self._outcome: Outcome | None = None

    @property
    def run_id(self) -> str:
        return self._run.journal.run_id

    @property
    def outcome(self) -> Outcome:
        """How the run ended. Ready once the events have run out, or the `async with` is left."""
        if self._outcome is None:
            if not (self._task and self._task.done()):
                raise RuntimeError("the run has not ended: read all its events, or leave the `async with`")
            journal = self._run.journal
            if journal.status is None:  # cancelled before its first step
                close(journal, Ended("cancelled"), self._run.add if self._run.parent else Journal.add)
            self._outcome = outcome_of_run(self._run)
        return self._outcome

    def cancel(self) -> None:
        """Stop the run. Its outcome is `Cancelled`, with the work so far."""
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def __aenter__(self) -> Self:
        if self._task:
            raise RuntimeError("a stream runs once")
        if self._before_start:
            self._before_start()
        self._channel.loop = asyncio.get_running_loop()
        self._task = asyncio.create_task(drive(self._run))
        self._task.add_done_callback(lambda _: self._channel.wake_reader())
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task
        self.cancel()
        interrupted = None
        while not self._task.done():
            try:
                await asyncio.wait([self._task])
            except asyncio.CancelledError as error:  # still wait: no task may outlive the run
                self._task.cancel()
                interrupted = error
        if interrupted:
            raise interrupted
        if not self._task.cancelled():
            self._task.result()  # a final check may have raised

    def __aiter__(self) -> Self:
        if not self._task:
            raise RuntimeError("enter the stream first: `async with agent.stream(...) as run`")
        return self

    async def __anext__(self) -> Event:
        channel = self._channel
        while not channel.unread:
            if not self._task or self._task.done():
                raise StopAsyncIteration
            channel.has_room.set()
            channel.reader = asyncio.get_running_loop().create_future()
            if not channel.unread:  # another thread may have added one meanwhile
                await channel.reader
        return channel.unread.popleft()  # type: ignore[no-any-return]
