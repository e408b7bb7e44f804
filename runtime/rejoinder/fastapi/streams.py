"""Sends a run's events as they happen."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from .._types.errors import CheckpointError
from ..store import HeldRun, RunNotFound, StoreUnavailable

PING_SECONDS = 15

log = logging.getLogger("rejoinder")


class EventStream(JSONResponse):
    """For OpenAPI alone. FastAPI's own class writes `itemSchema`, which version 3.1 does not have."""

    media_type = "text/event-stream"


class Projection(Protocol):
    def event(self, event: Any) -> Iterable[str]: ...
    def outcome(self, outcome: Any) -> Iterable[str]: ...


class TypedEvents:
    def event(self, event: Any) -> Iterable[str]:
        yield f"event: {event.kind}\ndata: {event.model_dump_json(by_alias=True)}\n\n"

    def outcome(self, outcome: Any) -> Iterable[str]:
        yield f"event: outcome\ndata: {outcome.model_dump_json(by_alias=True)}\n\n"


class _Events(Response):
    """Starlette's streaming response may not see a disconnect until it next writes, and by then a silent
    run could have called more tools. It also cancels in a way that would cut off storing the run.
    """

    media_type = EventStream.media_type

    def __init__(self, projection: Projection) -> None:
        self.projection = projection
        self.status_code = 200
        self.background = None
        self.is_connected = True
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        last = await self.send_events()
        await self.write(last, more=False)
        if self.background:
            await self.background()

    async def send_events(self) -> Iterable[str]:
        """Gives what ends the stream."""
        raise NotImplementedError

    def disconnected(self) -> None:
        raise NotImplementedError

    @asynccontextmanager
    async def watched(self) -> AsyncIterator[None]:
        await self._try_to_send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        watcher = asyncio.create_task(self._watch())
        try:
            yield
        finally:
            watcher.cancel()

    async def write(self, texts: Iterable[str], *, more: bool = True) -> None:
        # Some clients split lines wherever Python or JavaScript does. JSON allows these escapes.
        text = "".join(texts).translate(_LINE_ENDS)
        if text or not more:
            await self._try_to_send({"type": "http.response.body", "body": text.encode(), "more_body": more})

    async def _try_to_send(self, message: Message) -> None:
        try:
            if self.is_connected:
                await self._send(message)
        except OSError:  # how some servers report a disconnect
            self._disconnect()

    async def _watch(self) -> None:
        while self.is_connected:
            try:
                async with asyncio.timeout(PING_SECONDS):
                    if (await self._receive())["type"] == "http.disconnect":
                        self._disconnect()
            except TimeoutError:
                await self.write([": ping\n\n"])
            except OSError:
                self._disconnect()

    def _disconnect(self) -> None:
        if self.is_connected:
            self.is_connected = False
            self.disconnected()


class RunEvents(_Events):
    """Drives a run."""

    def __init__(self, held: HeldRun, projection: Projection) -> None:
        super().__init__(projection)
        self.held = held

    async def send_events(self) -> Iterable[str]:
        async with self.held.stream() as stream, self.watched():
            async for event in stream:
                if event.kind != "thinking_delta":
                    await self.write(self.projection.event(event))
        # Only now is it stored, so a client can act on the outcome at once.
        return self.projection.outcome(self.held.outcome)

    def disconnected(self) -> None:
        self.held.cancel_after_tools()


class FollowedEvents(_Events):
    """Reads a run from the store. If that fails, the stream just ends, and the client can ask again."""

    def __init__(
        self, events: AsyncIterator[tuple[int | None, Any]], projection: Projection, after: int
    ) -> None:
        super().__init__(projection)
        self.events = events
        self.after = after

    async def send_events(self) -> Iterable[str]:
        self._scope = asyncio.timeout(None)
        try:
            async with self._scope, self.watched():
                async for number, each in self.events:
                    if number is None:
                        return self.projection.outcome(each)
                    if number > self.after:
                        await self.write(f"id: {number}\n{text}" for text in self.projection.event(each))
        except (StoreUnavailable, CheckpointError) as error:
            log.error("a run cannot be followed any further: %s", error)
        except (TimeoutError, RunNotFound):
            pass
        return ()

    def disconnected(self) -> None:
        with suppress(RuntimeError):  # all was sent
            self._scope.reschedule(0)


_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
