"""Reads runs, each with the conversation before it, and gives up those whose worker has died."""

import asyncio
import re
import threading
from collections import OrderedDict
from collections.abc import Sequence
from itertools import groupby

from sqlalchemy import Connection

from ..messages import Message
from .database import Database
from .errors import RunNotFound
from .journals import SavedRun
from .rows import Rows, RunRow

MOST_CACHED_CHARACTERS = 32_000_000

_ID = re.compile("[0-9a-f]{32}")


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


class Reader:
    def __init__(self, database: Database, rows: Rows) -> None:
        self._database = database
        self._rows = rows
        self.conversations = _Conversations()

    async def row(self, run_id: str) -> RunRow:
        """Raises `RunNotFound`."""
        row = await self._database.read(self._rows.read, run_id) if is_id(run_id) else None
        while row and row.lapsed:
            # It may be the database that was away. Its worker gets a moment in which the database is seen
            # to take writes. If that moment is stretched, by another outage perhaps, it gets a new one.
            moment = min(max((row.lease_seconds or 0) / 3, 0.5), 5)
            began = await self._database.write(self._rows.time)
            await asyncio.sleep(moment)
            await self._database.write(self._rows.give_up, run_id, lapsed_until=began + 2 * moment)
            row = await self._database.read(self._rows.read, run_id)
        if row is None:
            raise RunNotFound
        return row

    async def records(self, row: RunRow, start: int = 0) -> Sequence[str]:
        records = await self._database.read(self._rows.records, row, start) if row.length > start else []
        if len(records) < row.length - start:  # it was deleted just now
            raise RunNotFound
        return records

    async def run(self, row: RunRow, *, with_history: bool) -> SavedRun:
        if row.status == "running":
            return SavedRun(row, ())
        history: Sequence[Message] = ()
        size = 0
        records = await self.records(row)
        if with_history and (previous := row.previous_run_id):
            history, size = self.conversations.get(previous) or await self._database.read(
                self._conversation, previous
            )
            if not history:
                await self.row(row.run_id)  # the conversation may have been deleted just now
        return SavedRun(row, records, history, size)

    def _conversation(self, connection: Connection, run_id: str) -> tuple[Sequence[Message], int]:
        messages, size = [], 0
        for _, group in groupby(self._rows.conversation(connection, run_id), lambda row: row.run_id):
            rows = [*group]
            run = SavedRun(rows[0], [row.entries for row in rows if row.entries])
            messages += run.messages()
            size += run.size
        return messages, size


class _Conversations:
    """Those that were continued last, by their last run, so that the next turn need not read them again."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: OrderedDict[str, tuple[Sequence[Message], int]] = OrderedDict()
        self._size = 0

    def get(self, run_id: str) -> tuple[Sequence[Message], int] | None:
        return self._kept.get(run_id)

    def keep(self, run: SavedRun, messages: Sequence[Message]) -> None:
        with self._lock:
            for replaced in (run.row.previous_run_id, run.row.run_id):
                self._size -= self._kept.pop(replaced, ((), 0))[1]
            self._kept[run.row.run_id] = messages, run.size
            self._size += run.size
            while self._size > MOST_CACHED_CHARACTERS:
                self._size -= self._kept.popitem(last=False)[1][1]

    def clear(self) -> None:
        with self._lock:
            self._kept.clear()
            self._size = 0
