"""Reads a run's events from the store, on any worker."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from typing import Any, cast

from rejoinder_compiler.api import compiled

from .._checkpoint.format import Checkpoint
from .._checkpoint.loading import restored
from .._journal.channel import Channel
from .._journal.entries import Began, Linked
from .._journal.journal import Journal
from .journals import SavedRun, decode
from .reader import Reader
from .rows import UNDER_WAY, RunRow
from .stored import StoredRun

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.25


async def changes_of(reader: Reader, run_id: str) -> AsyncIterator[RunRow]:
    """The run's row: now, whenever it has grown, and once it is no longer under way."""
    length, pause = -1, _FIRST_POLL_SECONDS
    while (row := await reader.row(run_id)).status in UNDER_WAY:
        if row.length > length:
            length, pause = row.length, _FIRST_POLL_SECONDS
            yield row
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_POLL_SECONDS)
    yield row


async def follow(reader: Reader, run: StoredRun[Any]) -> AsyncIterator[tuple[int | None, Any]]:
    agent, run_id = compiled(cast(type, run.agent_class)), run.run_id
    events, length = None, 0
    async for row in changes_of(reader, run_id):
        if events is None:
            start = SavedRun(row, ()).start()
            events = _Events(Journal(agent, run_id, row.session_id), start.version)
            for each in events.of(_in_order(start, run_id)):
                if run._known_records is None:
                    yield each
        for position, record in enumerate(await reader.records(row, length), length):
            for each in events.of(decode(run_id, [record])):
                if position >= (run._known_records or 0):
                    yield each
        length = row.length
    yield None, StoredRun.of(run.agent_class, await reader.run(row, with_history=False)).public_outcome


def _in_order(checkpoint: Checkpoint, run_id: str) -> Iterator[tuple[str, Any]]:
    for saved in checkpoint.journals.get(run_id, ()):
        yield run_id, saved
        if isinstance(linked := saved.get("linked"), Linked):
            yield from _in_order(checkpoint, linked.run_id)


class _Events:
    """Adds entries one at a time, since an event tells of the run as it was then."""

    def __init__(self, top: Journal, version: int) -> None:
        self._journals = {top.run_id: top}
        self._channel = Channel(top)
        self._version = version
        self._count = 0
        self._private: set[str] = set()
        self._misfits: set[object] = set()

    def of(self, entries: Iterator[tuple[str, Any]]) -> Iterator[tuple[int, Any]]:
        for run_id, saved in entries:
            (entry,) = saved.values()
            if journal := self._journals.get(run_id):
                self._add(journal, entry)
            while self._channel.unread:
                self._count += 1
                yield self._count, self._channel.unread.popleft()

    def _add(self, journal: Journal, saved: Any) -> None:
        if isinstance(saved, Linked):
            return self._link(journal, saved)
        # Once something no longer fits the agent, there are no more events about it.
        about = getattr(saved, "call_id", type(saved))
        if (entry := restored(journal, saved, self._version)) is None:
            self._misfits.add(about)
        changed_worker = isinstance(saved, Began) and journal.status is None and bool(journal.entries)
        journal.add(entry or saved)
        if entry and not (changed_worker or about in self._misfits or journal.run_id in self._private):
            self._channel.announce(journal, entry)

    def _link(self, journal: Journal, linked: Linked) -> None:
        call = journal.calls[linked.call_id]
        if call.target and call.target.link:
            journal.add(linked)
            assert call.child
            self._journals[linked.run_id] = call.child
            if call.private or journal.run_id in self._private:
                self._private.add(linked.run_id)
