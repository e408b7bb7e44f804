"""Hands a run's entries to the writer as they are recorded, and holds back each step until they are kept."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._engine.failures import NotSaved
from .._engine.run import Step
from .._engine.steps.calls import ToolStep
from .._journal.entries import Instructed, Prompted, Started
from .._journal.journal import Call, Entry, Journal
from .errors import StatementRefused
from .journals import ABANDONED, encode
from .writer import Hold, Writer

log = logging.getLogger("rejoinder")

_enclosing_calls: ContextVar[tuple[Call, ...]] = ContextVar("enclosing_calls", default=())
"""The calls that this task has started, or that started it. Those that are still running wait for it."""


class RunSaver:
    def __init__(self, writer: Writer, hold: Hold, top: Journal, patience: float) -> None:
        self._writer = writer
        self._hold = hold
        self._top = top
        self._patience = patience
        self._running: set[Call] = set()
        self._cancel: Callable[[], object] | None = None
        self._has_failed = False
        self.is_whole = True
        """False once an entry could not be written as JSON. Nothing after it is saved."""
        self.last: list[bytes] = []
        """The entry that ends the run here, which is saved with its status."""
        self.leaves_once_prompted = False
        """If so, its input is saved in the same write that queues it."""
        self.should_leave: Callable[[], bool] | None = None
        """Asked before each step. The run is left to another worker once no tool is running."""
        self.leaves_with: asyncio.Task[Any] | None = None
        """The run is left to another worker as soon as this task is cancelled."""
        self._has_left = False

    @property
    def has_left(self) -> bool:
        """If so, what the engine records as it stops is not saved: it is not the run's end."""
        return self._has_left or bool(self.leaves_with and self.leaves_with.cancelling())

    def append(self, journal: Journal, entry: Entry) -> None:
        if isinstance(entry, Started):  # once that is saved, the tool could not run elsewhere
            self._leave_if_asked(but_for=entry.call_id)
        if not self.is_whole or self.has_left:
            return
        try:
            encoded = encode(self._top, journal, entry)
        except Exception:
            log.exception("run %s has an entry that cannot be saved", self._top.run_id)
            self.is_whole = False
            return
        if self._top.status is not None:
            self.last.append(encoded)
        elif self.leaves_once_prompted and journal is self._top and isinstance(entry, Prompted):
            self.last.append(encoded)
            self._has_left = True
        elif isinstance(entry, Instructed):  # it is no step's result, so it need not cost a commit
            self._writer.save_later(self._hold, encoded)
        else:
            self._writer.save(self._hold, [encoded])
        if self._cancel:
            self._cancel_if_idle()

    async def flush(self, step: Step) -> None:
        hold = self._hold
        self._leave_if_asked()
        if isinstance(step, ToolStep) or hold.lease_seconds is None:
            await self._wait_until_saved()
        elif not hold.error:  # a model can be asked again, so it need not sit out an outage
            await self._writer.tried(hold)
        has_ended = self._top.status is not None  # a tool's thread may outlive the run
        if hold.is_lost or self.has_left or has_ended or not self.is_whole:
            raise NotSaved(ABANDONED.kind, ABANDONED.message)
        if self._has_failed:
            raise NotSaved("exception", "A tool's start could not be saved, so the run was stopped.")
        enclosing = tuple(call for call in _enclosing_calls.get() if call.phase == "running")
        if (hold.must_cancel or self._cancel) and self._running.isdisjoint(enclosing):
            await asyncio.Future()  # the run is about to be cancelled
        if isinstance(step, ToolStep):
            self._running.add(step.call)
            _enclosing_calls.set((*enclosing, step.call))

    def cancel_after_tools(self, cancel: Callable[[], object]) -> None:
        """Start no further step, and call this once no tool is running."""
        self._cancel = cancel
        self._cancel_if_idle()

    def _cancel_if_idle(self) -> None:
        if self._cancel and not any(call.phase == "running" for call in [*self._running]):
            self._cancel()

    def _leave_if_asked(self, but_for: str | None = None) -> None:
        if self.should_leave and self.should_leave():
            calls = [call for journal in self._top.tree() for call in [*journal.unfinished.values()]]
            if all(call.phase != "running" or call.id == but_for for call in calls):
                self._has_left = True
                if self._hold.on_stop:
                    self._hold.on_stop()

    async def _wait_until_saved(self) -> None:
        hold, wanted = self._hold, self._hold.changes
        deadline = time.monotonic() + self._patience
        while not (self._has_failed or hold.is_lost or hold.saved_changes >= wanted):
            await self._writer.tried(hold)
            if hold.saved_changes < wanted and (
                isinstance(hold.error, StatementRefused) or time.monotonic() > deadline
            ):
                log.error(
                    "run %s is stopped, since a tool's start cannot be saved: %s", hold.run_id, hold.error
                )
                self._has_failed = True
