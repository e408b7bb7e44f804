"""Sends a run's events as they happen."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Protocol

from fastapi import Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from ..store import HeldRun

PING_SECONDS = 15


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


class RunEvents(Response):
    """Starlette's streaming response may not see a disconnect until it next writes, and by then a silent
    run could have called more tools. It also cancels in a way that would cut off storing the run.
    """

    media_type = EventStream.media_type

    def __init__(self, held: HeldRun, projection: Projection) -> None:
        self.held = held
        self.projection = projection
        self.status_code = 200
        self.background = None
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def write(texts: Iterable[str], *, more: bool = True) -> None:
            # Some clients split lines wherever Python or JavaScript does. JSON allows these escapes.
            text = "".join(texts).translate(_LINE_ENDS)
            if text or not more:
                await send({"type": "http.response.body", "body": text.encode(), "more_body": more})

        async def watch() -> None:
            with suppress(OSError):
                while True:
                    try:
                        async with asyncio.timeout(PING_SECONDS):
                            if (await receive())["type"] == "http.disconnect":
                                break
                    except TimeoutError:
                        await write([": ping\n\n"])
            stream.cancel()

        with suppress(OSError):  # how some servers report a disconnect
            async with self.held.stream() as stream:
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                watcher = asyncio.create_task(watch())
                try:
                    async for event in stream:
                        if event.kind != "thinking_delta":
                            await write(self.projection.event(event))
                finally:
                    watcher.cancel()
            # Only now is it stored, so a client can act on the outcome at once.
            await write(self.projection.outcome(self.held.outcome), more=False)
        if self.background:
            await self.background()


_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
