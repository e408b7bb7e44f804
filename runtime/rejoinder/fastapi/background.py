"""`Prefer: respond-async`: the answer is sent at once, and the run goes on."""

import asyncio
import logging
import re
import threading
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from fastapi import Response
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from ..store import HeldRun

SHUTDOWN_SECONDS = 30
PREFER_HEADER = {
    "name": "Prefer",
    "in": "header",
    "description": "With `respond-async`, the answer is 202 at once, and the run goes on in the background.",
    "schema": {"type": "string"},
}

_ANSWERED = "rejoinder.answered"

log = logging.getLogger("rejoinder")


def is_preferred(scope: Scope) -> bool:
    preferences = Headers(scope=scope).getlist("prefer")
    return bool(preferences) and "respond-async" in re.split(r"[\s,;]+", ",".join(preferences).lower())


class AnswerThenRun(Response):
    """The run is part of the response, so that dependencies which yield stay open until it ends."""

    def __init__(self, answer: Response, held: HeldRun) -> None:
        super().__init__(answer.body, answer.status_code)
        self.raw_headers = answer.raw_headers
        self._held = held

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(OSError):  # how some servers report a disconnect
            await send(
                {"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers}
            )
            await send({"type": "http.response.body", "body": self.body})
        scope[_ANSWERED].set_result(None)
        await self._held.finish()
        if self.background:
            await self.background()


class BackgroundRequests:
    """Handles each on a task of its own, which no timeout or disconnect in the layers above can cancel."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()
        self._has_lifespan = False

    async def until_answered(self, scope: Scope, handling: Coroutine[Any, Any, None]) -> None:
        answered = scope[_ANSWERED] = asyncio.get_running_loop().create_future()
        self._tasks.add(task := asyncio.create_task(handling))
        task.add_done_callback(self._tasks.discard)
        # A loop that was made for one request, as by a bare `TestClient`, would take the run with it.
        loop_goes_on = self._has_lifespan or threading.current_thread() is threading.main_thread()
        await asyncio.wait([task, answered] if loop_goes_on else [task], return_when=asyncio.FIRST_COMPLETED)
        if task.done():
            task.result()
        else:
            task.add_done_callback(_log_failure)

    @asynccontextmanager
    async def lifespan(self, _: object) -> AsyncIterator[None]:
        self._has_lifespan = True
        try:
            yield
        finally:
            self._has_lifespan = False
            if tasks := [each for each in self._tasks if each.get_loop() is asyncio.get_running_loop()]:
                await asyncio.wait(tasks, timeout=SHUTDOWN_SECONDS)


def _log_failure(task: "asyncio.Task[None]") -> None:
    if not task.cancelled() and (error := task.exception()):
        log.error("a request failed after its run went to the background", exc_info=error)
