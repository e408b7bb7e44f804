"""A run that this worker has the right to drive."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._engine.driving import drive
from .._engine.run import Run
from .._engine.steps.conversation import InputStep
from .._engine.stream import RunStream
from .._journal.entries import Ended, close
from .._journal.outcomes import outcome_of
from .._types.errors import CheckpointError
from .errors import RunConflict, RunNotFound, StatementRefused, StoreUnavailable
from .journals import ABANDONED
from .saver import RunSaver
from .stored import StoredRun
from .writer import Hold, Writer

if TYPE_CHECKING:
    from .._declare.agent import AnyOutcome


class HeldRun:
    """A run that is stored as `running`. Call `finish`, `stream`, `advance` or `queue` at once."""

    def __init__(
        self,
        run: Run,
        hold: Hold,
        writer: Writer,
        patience: float,
        read: Callable[[], Awaitable[StoredRun[Any]]],
    ) -> None:
        self.run_id = run.journal.run_id
        self.session_id = run.journal.session_id
        self.journal = run.journal
        self._run = run
        self._hold = hold
        self._writer = writer
        self._read = read
        self._saver = run.saver = RunSaver(writer, hold, run.journal, patience)
        self._has_begun = False
        self._outcome: Any = None

    @property
    def outcome(self) -> Any:
        """What was stored, once `finish` has ended or the `async with` is left."""
        if self._outcome is None:
            raise RuntimeError("the run has not ended")
        return self._outcome

    @cached_property
    def outcome_json(self) -> str:
        return self.outcome.model_dump_json(by_alias=True)  # type: ignore[no-any-return]

    @property
    def is_lost(self) -> bool:
        """Whether it was taken from this worker: given up, claimed by another, or deleted."""
        return self._hold.is_lost

    async def finish(self) -> "AnyOutcome[Any]":
        """Run until it completes, pauses or fails. If this task is cancelled, what was done is stored."""
        await self._drive()
        return self.outcome  # type: ignore[no-any-return]

    async def _drive(self) -> None:
        scope = asyncio.timeout(None)

        def stop() -> None:
            with suppress(RuntimeError):  # the run has ended
                scope.reschedule(0)

        async with self._held(stop):
            with suppress(TimeoutError):
                async with scope:
                    await drive(self._run)

    @asynccontextmanager
    async def stream(self) -> AsyncIterator[RunStream[Any, Any]]:
        """`finish`, with events. Leaving early cancels the run, and stores what was done."""
        stream = RunStream[Any, Any](self._run)
        async with self._held(stream.cancel), stream:
            yield stream

    async def queue(self) -> None:
        """Leave it to whichever worker calls `RunStore.claim`. Until then it reads as `running`.

        Input hooks run here first, since an input that has not passed them is never stored.
        """
        if self._run.journal.is_prompted:
            self._begin()
            self._writer.save(self._hold, status="queued")
            await self._writer.tried(self._hold)
        else:
            await self._take_input()
        if self._hold.error:
            raise StoreUnavailable(*self._hold.error.args)

    async def _take_input(self) -> None:
        run, ask = self._run, self._run.ask

        async def only_input(asked: Run) -> Any:
            if asked is not run:  # a link that a hook runs
                return await ask(asked)
            await run.step(InputStep(run))
            return "paused"  # which is not saved, since the run has been left by now

        run.ask, self._saver.leaves_once_prompted = only_input, True
        await self._drive()

    async def advance(self, until: Callable[[], bool]) -> bool:
        """`finish` for a run that another worker can claim. Gives whether its pause or end is stored.

        It is queued again between two steps once `until` is true, or at once if this task is cancelled.
        """
        hold = self._hold
        self._saver.should_leave, self._saver.leaves_with = until, asyncio.current_task()
        await asyncio.create_task(self._drive())  # the run's own timeout cancels the task that drives it
        while not hold.is_lost and hold.saved_changes < hold.changes:
            if isinstance(hold.error, StatementRefused):
                raise StatementRefused(*hold.error.args)
            await self._writer.tried(hold)
        return not hold.is_lost and hold.status != "queued"

    def cancel_after_tools(self) -> None:
        """Let the tools that are running finish, start nothing else, and then cancel the run."""
        if self._hold.on_stop:  # it is being driven
            self._saver.cancel_after_tools(self._hold.on_stop)

    def _begin(self) -> None:
        if self._has_begun:
            raise RuntimeError("a held run goes on once")
        self._has_begun = True

    @asynccontextmanager
    async def _held(self, stop: Callable[[], None]) -> AsyncIterator[None]:
        self._begin()
        self._writer.keep_alive(self._hold, partial(asyncio.get_running_loop().call_soon_threadsafe, stop))
        try:
            yield
        finally:
            await self._save()

    async def _save(self) -> None:
        journal, hold, saver = self._run.journal, self._hold, self._saver
        if saver.has_left:
            self._writer.save(hold, saver.last, status="queued", on_stop=None)
            await self._writer.tried(hold)
            return
        if journal.status is None:  # cancelled before its first step
            close(journal, Ended("cancelled"), self._run.add)
        public = None
        try:
            self._outcome = outcome_of(journal)
            # A run with nothing but text has nothing that a deploy could make unreadable.
            if journal.calls or journal.state or journal.input or journal.output is not journal.answer:
                public = self.outcome_json
        finally:
            if saver.is_whole:
                self._writer.save(hold, saver.last, status=journal.status, outcome=public, on_stop=None)
            else:
                self._writer.save(hold, status="abandoned", on_stop=None)
        # The work is done, so the caller gets its outcome even while the database is down.
        await self._writer.tried(hold)
        if hold.is_lost or not saver.is_whole:
            vars(self).pop("outcome_json", None)
            self._outcome = await self._outcome_in_its_place()

    async def _outcome_in_its_place(self) -> Any:
        """What this worker did last was not stored, so its caller is told what everyone else reads."""
        with suppress(RunNotFound, RunConflict, StoreUnavailable, CheckpointError):
            return (await self._read()).outcome
        close(self._run.journal, Ended("failed", failure=ABANDONED))
        return outcome_of(self._run.journal)
