"""A client that connects again after its server has died or has forgotten the session."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

logger = logging.getLogger("rejoinder")


class Connection:
    """Stands for the SDK's `Client`, whose other methods and attributes it passes on."""

    def __init__(
        self, open_client: Callable[[], AbstractAsyncContextManager[Any]], lost: type[Exception]
    ) -> None:
        self._open_client = open_client
        self.lost = lost
        """What a call raises when the connection is gone."""
        self._client: Any = None
        self._opening: asyncio.Future[Any] | None = None
        self._holders: dict[asyncio.Task[None], asyncio.Event] = {}
        """The tasks that keep clients open, and what tells each to close."""
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def call_tool(self, *arguments: Any, **options: Any) -> Any:
        """A call that meets a lost connection fails, since it may have run. The next gets a new one."""
        client = await self.open()
        try:
            return await client.call_tool(*arguments, **options)
        except self.lost:
            if self._opening and self._opening.done() and client is self._client:
                self._opening = None
            raise

    async def open(self) -> Any:
        if self._is_closed:
            raise RuntimeError(
                "the MCP connection was closed: call its tools inside `async with connect(...)`"
            )
        if self._opening is None:
            for release in self._holders.values():
                release.set()
            self._opening, release = asyncio.get_running_loop().create_future(), asyncio.Event()
            holder = asyncio.create_task(self._hold(self._opening, release))
            self._holders[holder] = release
            holder.add_done_callback(self._holders.pop)
        # Other calls may be waiting for it too.
        return await asyncio.shield(self._opening)

    async def close(self) -> None:
        self._is_closed = True
        for holder, release in self._holders.items():
            release.set()
            if self._opening and not self._opening.done():
                holder.cancel()
        if self._holders:
            await asyncio.wait(list(self._holders))

    async def _hold(self, opening: "asyncio.Future[Any]", release: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, and a call's task ends too soon."""
        try:
            async with self._open_client() as self._client:
                opening.set_result(self._client)
                await release.wait()
        except Exception as error:
            if not opening.done():
                opening.set_exception(error)
            else:
                logger.warning("An MCP connection ended with an error: %r", error)
        finally:
            opening.cancel()
            if self._opening is opening:
                self._opening = None
