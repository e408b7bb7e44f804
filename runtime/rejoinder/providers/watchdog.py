"""Times out silent servers. One timer serves all of a loop's requests: aiohttp's own cost 4% of a run."""

import asyncio
import math
from collections.abc import Awaitable
from contextvars import Context
from typing import Any, TypeVar

Result = TypeVar("Result")


class Watchdog:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._rings_at = math.inf

    async def within(self, seconds: float, work: Awaitable[Result]) -> Result:
        """As under `asyncio.timeout`."""
        task = asyncio.current_task(self._loop)
        assert task
        cancels = task.cancelling()
        self._deadlines[task] = deadline = self._loop.time() + seconds
        if deadline < self._rings_at:
            self._set_timer(deadline)
        try:
            return await work
        except asyncio.CancelledError:
            if task not in self._deadlines and task.uncancel() <= cancels:
                raise TimeoutError(f"nothing came for {seconds:g} s") from None
            raise
        finally:
            self._deadlines.pop(task, None)

    def _set_timer(self, when: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._rings_at = when
        self._timer = self._loop.call_at(when, self._ring, context=Context()) if when < math.inf else None

    def _ring(self) -> None:
        now = max(self._loop.time(), self._rings_at)
        for task in [task for task, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[task]
            task.cancel()
        self._set_timer(min(self._deadlines.values(), default=math.inf))
