"""Writes for all of a process's runs, on one thread: what waits together is committed together.

Every write renews its run's lease and learns whether the run must stop, so a run with nothing to save gets an
empty one now and then. Since this is a thread, a blocked event loop loses no run.
"""

import asyncio
import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .backends import WAIT_SECONDS
from .database import Database, too_slow
from .errors import StatementRefused, StoreUnavailable
from .journals import record_of
from .rows import Rows, new_epoch

RENEWALS_IN_A_LEASE = 5
RETRY_SECONDS = 0.1
GATHER_SECONDS = 0.003
"""One commit for many runs costs little more than for one, so after a shared one the next waits for more."""

log = logging.getLogger("rejoinder")


@dataclass(eq=False, slots=True)
class Hold:
    """One worker's right to write one run, and what it has yet to write."""

    run_id: str
    lease_seconds: float | None
    """`None` where something else decides that the worker is dead."""
    seen: int = -1
    """The epoch that the run had before."""
    length: int = 0
    """How many of its records are in the database."""
    epoch: int = field(default_factory=new_epoch)
    status: str = "running"
    new_row: dict[str, Any] | None = None
    checkpoint: str | None = None
    outcome: str | None = None
    entries: list[bytes] = field(default_factory=list)
    records: list[str] = field(default_factory=list)
    """Entries that have been sent, or are about to be. They keep their positions if they are sent again."""

    changes: int = 0
    saved_changes: int = 0
    tried_at: float = 0.0
    error: StoreUnavailable | None = None
    """From the last try."""
    waiters: list[tuple[int, asyncio.Future[None]]] = field(default_factory=list)
    is_lost: bool = False
    must_cancel: bool = False
    on_stop: Callable[[], object] | None = None
    """Called on the writer's thread, once it is lost or must be cancelled."""


class Writer:
    def __init__(self, database: Database, rows: Rows, lease_seconds: float) -> None:
        self._database = database
        self._rows = rows
        self._interval = min(lease_seconds / RENEWALS_IN_A_LEASE, 1)  # a cancel is seen this soon
        self._is_closed = False
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Condition()
        self._due: set[Hold] = set()
        self._renewed: set[Hold] = set()
        self._thread: threading.Thread | None = None

    def save(self, hold: Hold, entries: Iterable[bytes] = (), **changes: Any) -> None:
        """Have entries and changes to the hold written, together and soon."""
        if self._process != os.getpid():
            self._database.reopen_if_forked()
            self._reset()
        with self._lock:
            hold.entries += entries
            for name, value in changes.items():
                setattr(hold, name, value)
            hold.changes += 1
            if not hold.is_lost:
                self._due.add(hold)
                self._wake()

    def save_later(self, hold: Hold, entry: bytes) -> None:
        with self._lock:
            hold.entries.append(entry)

    def keep_alive(self, hold: Hold, on_stop: Callable[[], object]) -> None:
        with self._lock:
            hold.on_stop = on_stop
            self._renewed.add(hold)
            self._wake()

    def withdraw(self, hold: Hold, status: str, length: int) -> None:
        """Leave the run as it was before this hold, whose first write may or may not have been made."""
        with self._lock:
            self._due.discard(hold)
            if hold.tried_at:
                undo = Hold(hold.run_id, None, seen=hold.epoch, epoch=hold.seen, length=length)
                self.save(undo, status=status)
            hold.is_lost = True
            self._renewed.discard(hold)

    async def tried(self, hold: Hold) -> None:
        """Wait until all that was saved is written, or a write has failed, or the run is lost."""
        with self._lock:
            if hold.is_lost or hold.saved_changes == hold.changes:
                return
            loop = asyncio.get_running_loop()
            hold.waiters.append((hold.changes, waiter := loop.create_future()))
        timer = loop.call_later(WAIT_SECONDS, _stop_waiting, hold, waiter)
        try:
            await waiter
        finally:
            timer.cancel()

    def close(self) -> None:
        with self._lock:
            self._is_closed, thread = True, self._thread
            self._lock.notify()
        if thread:
            thread.join()

    def _wake(self) -> None:
        if not self._thread:
            self._thread = threading.Thread(target=self._work, name="rejoinder-writer", daemon=True)
            self._thread.start()
        self._lock.notify()

    def _work(self) -> None:
        renewed_at = time.monotonic()
        while True:
            with self._lock:
                if not (self._due or self._is_closed):
                    self._lock.wait(self._interval / 2)
                if (now := time.monotonic()) - renewed_at >= self._interval / 2:
                    renewed_at = now
                    self._due |= {each for each in self._renewed if now - each.tried_at >= self._interval / 2}
                    if not (self._due or self._renewed):
                        self._thread = None
                        return
                is_last, is_due = self._is_closed, bool(self._due)
            if is_due and self._write() > 1:
                time.sleep(GATHER_SECONDS)
            with self._lock:
                if is_last and not any(each.waiters for each in self._due):
                    self._thread = None
                    return

    def _write(self, only: Hold | None = None) -> int:
        """Gives how many runs it was for."""
        writes: dict[Hold, int] = {}  # with how many changes each had
        try:
            with self._database.transaction() as connection:
                # Only now, so that all that came while the database was busy goes along.
                stopped = self._rows.write(connection, *self._take(only, writes))
        except StoreUnavailable as error:
            if isinstance(error, StatementRefused) and len(writes) > 1:
                for each in writes:  # so that one run's trouble is no other's
                    self._write(each)
            else:
                self._failed([*writes] or ([only] if only else None), error)
        else:
            self._written(writes, stopped)
        return len(writes)

    def _take(self, only: Hold | None, writes: dict[Hold, int]) -> tuple[list[Any], list[Any], list[Any]]:
        new, changes, records = [], [], []
        with self._lock:
            holds, now = [only] if only else [*self._due], time.monotonic()
            self._due.difference_update(holds)
            # A statement changes a row once, so a second hold on one run waits for the next.
            by_id = {hold.run_id: hold for hold in holds if not hold.is_lost}
            self._due.update(hold for hold in holds if by_id.get(hold.run_id, hold) is not hold)
            for hold in by_id.values():
                if hold.entries:
                    hold.records.append(record_of(hold.entries))
                    hold.entries = []
                hold.tried_at = now
                writes[hold] = hold.changes
                run = {"run_id": hold.run_id, "epoch": hold.epoch}
                if hold.new_row:
                    new.append(hold.new_row | run)
                changes.append(
                    {
                        **run,
                        "seen": hold.seen,
                        "status": hold.status,
                        "length": hold.length + len(hold.records),
                        "lease": hold.lease_seconds,
                        "checkpoint": hold.checkpoint,
                        "outcome": hold.outcome,
                    }
                )
                for place, record in enumerate(hold.records, hold.length):
                    records.append({**run, "place": place, "entries": record})
        return new, changes, records

    def _written(self, writes: dict[Hold, int], stopped: dict[tuple[str, int], bool]) -> None:
        waiters = []
        with self._lock:
            for hold, sent in writes.items():
                is_lost = stopped.get((hold.run_id, hold.epoch))
                hold.error = hold.new_row = hold.checkpoint = None
                if is_lost:
                    hold.is_lost = True
                else:
                    hold.length += len(hold.records)
                    hold.records, hold.saved_changes = [], sent
                    hold.must_cancel = is_lost is not None
                if hold.is_lost or (hold.status != "running" and hold.saved_changes == hold.changes):
                    self._renewed.discard(hold)
                if is_lost is not None and hold.on_stop:
                    with suppress(RuntimeError):  # its loop is closed
                        hold.on_stop()
                reached = hold.changes if hold.is_lost else hold.saved_changes
                waiters += [waiter for changes, waiter in hold.waiters if changes <= reached]
                hold.waiters = [each for each in hold.waiters if each[0] > reached]
        _wake_all(waiters)

    def _failed(self, holds: list[Hold] | None, error: StoreUnavailable) -> None:
        """`None` stands for all that are due: the database was not even reached."""
        waiters = []
        with self._lock:
            holds = [hold for hold in holds or self._due if not hold.is_lost]
            if news := sum(hold.error is None for hold in holds):
                log.error("%d runs are not saved yet, and will be tried again: %s", news, error)
            for hold in holds:
                hold.error = error
                waiters += [waiter for _, waiter in hold.waiters]
                hold.waiters = []
            if isinstance(error, StatementRefused):
                self._due.difference_update(holds)
                self._renewed.update(holds)
            else:
                self._due.update(holds)
        _wake_all(waiters)
        if not isinstance(error, StatementRefused):
            time.sleep(RETRY_SECONDS)


def _stop_waiting(hold: Hold, waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        hold.error = too_slow()
        waiter.set_result(None)


def _wake_all(waiters: list[asyncio.Future[None]]) -> None:
    def wake(waiters: list[asyncio.Future[None]]) -> None:
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    by_loop = defaultdict(list)
    for waiter in waiters:
        by_loop[waiter.get_loop()].append(waiter)
    for loop, its_own in by_loop.items():
        with suppress(RuntimeError):  # it is closed
            loop.call_soon_threadsafe(wake, its_own)
