"""Which calls take turns: a database session is not safe to share, and an update must follow its create."""

import asyncio
import datetime
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cached_property
from pathlib import PurePath
from re import Pattern
from typing import Any, TypeAlias, TypeVar
from uuid import UUID

from rejoinder_compiler.api import Agent

MAX_THREADS_IN_A_TREE = 256

Result = TypeVar("Result")
_Lock: TypeAlias = asyncio.Lock | asyncio.Semaphore

_OPTIONS_THAT_HOLD_OBJECTS = ("model", "model_settings")
_IMMUTABLE = (
    *(str, bytes, int, float, complex, type(None), Decimal, Fraction, UUID, Enum, PurePath, Pattern, range),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.tzinfo),
)


class Turn:
    """One call's hold on its run's queue, and then on what it shares with other runs."""

    def __init__(self, own: asyncio.Lock | None, shared: Sequence[_Lock]) -> None:
        self.own = own
        self._shared = shared
        self._held: list[_Lock] = []
        self._changing = asyncio.Lock()
        self._borrowers = 0
        self._is_over = False

    async def take(self) -> None:
        if self.own:
            await self.own.acquire()
        try:
            await self._take_shared()
        except BaseException:
            self.end()
            raise

    def end(self) -> None:
        self._is_over = True
        self._release_shared()
        if self.own:
            self.own.release()

    async def lend(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Let go while the call awaits a model, or an agent whose tools may need the same dependencies."""
        async with self._changing:
            self._borrowers += 1
            self._release_shared()
        try:
            return await work()
        finally:
            self._borrowers -= 1
            async with self._changing:
                try:
                    if not (self._borrowers or self._held or self._is_over):
                        await self._take_shared()
                finally:
                    if self._is_over:
                        self._release_shared()

    async def _take_shared(self) -> None:
        for lock in self._shared:
            await lock.acquire()
            self._held.append(lock)

    def _release_shared(self) -> None:
        while self._held:
            self._held.pop().release()


class Order:
    """One run's queue. `above` is that of a run in the same tree, whose dependencies it may share."""

    def __init__(self, agent: object, declared: Agent, above: "Order | None") -> None:
        self._above = above
        others = (*_OPTIONS_THAT_HOLD_OBJECTS, *[link.name for link in declared.links])
        self.held = {
            id(value) for name, value in vars(agent).items() if name not in others and _can_change(value)
        }
        if declared.states:
            self.held.add(id(self))

    @cached_property
    def _queue(self) -> asyncio.Lock:
        return asyncio.Lock()

    @cached_property
    def _locks(self) -> dict[int, asyncio.Lock]:
        return self._above._locks if self._above else defaultdict(asyncio.Lock)

    @cached_property
    def _threads(self) -> asyncio.Semaphore:
        return self._above._threads if self._above else asyncio.Semaphore(MAX_THREADS_IN_A_TREE)

    @cached_property
    def _dependencies(self) -> list[_Lock]:
        """Every call takes its locks in the same order, so no two can wait for each other."""
        return [self._locks[each] for each in sorted(self.held)]

    def is_at_rest(self, but_for: Turn | None) -> bool:
        return bool(but_for and but_for.own) or not self._queue.locked()

    def turn(self, *, is_sync: bool, parallel: bool = False) -> Turn | None:
        if parallel or not (is_sync or self.held):
            return Turn(None, [self._threads]) if is_sync else None
        return Turn(self._queue, [*self._dependencies, self._threads] if is_sync else self._dependencies)


def _can_change(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return any(map(_can_change, value))
    return not isinstance(value, _IMMUTABLE)
