"""Connections to MCP servers, through the official SDK, which loads only when one is opened."""

import os
import shlex
import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any, Protocol, cast

from pydantic_core import to_json

from .connection import Connection

if TYPE_CHECKING:
    from mcp import Client

_NO_SDK = 'MCP servers need the `mcp` extra of rejoinder; in its clone, run: pip install ".[mcp]"'


class Server(Protocol):
    """What imported tools need of an MCP client. The SDK's `Client` and `ClientSession` both fit."""

    async def call_tool(self, name: str, arguments: dict[str, Any], /) -> Any: ...


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def split_command(command: str) -> list[str]:
    """Splits as a shell would, but runs none. On Windows a backslash belongs to a path."""
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def cause_of(error: BaseException) -> str:
    """The SDK wraps what went wrong in groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or repr(error)


@asynccontextmanager
async def connect(
    source: str | Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    **options: Any,
) -> AsyncGenerator["Client"]:
    """Open a client for a streamable HTTP URL, or start a stdio command and stop it afterwards.

    A command inherits only `PATH`, `HOME` and the like; `env` adds to them.
    `options` go to the SDK's `Client`. Raises `ConnectionError` if no server answers.
    If the server dies or forgets the session, the next `call_tool` connects again.
    """
    try:
        from mcp import ConnectionClosedError, SessionNotFoundError
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(_NO_SDK) from error

    # Over HTTP a network error loses one call, and the session goes on.
    lost = SessionNotFoundError if isinstance(source, str) and is_url(source) else ConnectionClosedError
    connection = Connection(lambda: _open_client(source, env, headers, options), lost)
    try:
        await connection.open()
        yield cast("Client", connection)
    finally:
        await connection.close()


@asynccontextmanager
async def _open_client(
    source: str | Sequence[str],
    env: Mapping[str, str] | None,
    headers: Mapping[str, str] | None,
    options: dict[str, Any],
) -> AsyncGenerator["Client"]:
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    status = 0

    async def remember_status(response: httpx2.Response) -> None:
        nonlocal status
        status = response.status_code

    # The SDK's contexts are closed without the caller's exception, which they would wrap in groups.
    stack = AsyncExitStack()
    try:
        if isinstance(source, str) and is_url(source):
            # A tool's own timeout bounds a call, so reading has none.
            timeout = httpx2.Timeout(30, read=None)
            http = httpx2.AsyncClient(
                headers=headers, timeout=timeout, event_hooks={"response": [remember_status]}
            )
            await stack.enter_async_context(http)
            transport = streamable_http_client(source, http_client=http, keep_open_on_network_error=True)
            # Keys are often in the rest of a URL or a command, so errors leave it out.
            place, advice = f"at {httpx2.URL(source).netloc.decode()}", "check its URL and headers"
        else:
            command, *arguments = split_command(source) if isinstance(source, str) else source
            parameters = StdioServerParameters(command=command, args=arguments, env=dict(env or {}))
            # A notebook's `sys.stderr` has no file descriptor to hand to a process.
            transport = stdio_client(parameters, sys.__stderr__ or sys.stderr)
            place = repr(command)
            advice = "check that the command runs by itself, and is given the variables that it needs"
        # Results are checked against the imported types, which forgive a sloppy schema.
        options.setdefault("validate_tool_results", False)
        client = Client(transport, **options)
        try:
            await stack.enter_async_context(client)
        except Exception as error:
            # The SDK's own message leaves out the status.
            cause = f"it answered HTTP {status}" if status >= 400 else cause_of(error)
            raise ConnectionError(f"cannot connect to the MCP server {place}: {cause}; {advice}") from error
        yield client
    finally:
        await stack.aclose()


async def list_tools(source: str | Sequence[str], *, limit: int, **options: Any) -> list[Any]:
    """Every page of a server's tools, as it wrote them. Stops once there are more than `limit`."""
    tools: list[Any] = []

    # The SDK refuses a whole page for one sloppy schema and drops some tools, so it is not shown them.
    async def take_tools(message: Any, send: Any) -> Any:
        result = await send(message)
        if message.method != "tools/list":
            return result
        tools.extend(result["tools"])
        return {**result, "tools": []}

    async with connect(source, middleware=[take_tools], **options) as client:
        from mcp import MCPError

        cursors: set[str | None] = set()
        cursor = None
        while cursor not in cursors and len(tools) <= limit:
            cursors.add(cursor)
            try:
                cursor = (await client.list_tools(cursor=cursor)).next_cursor
            except MCPError:
                if cursor != "":
                    raise
    # An empty cursor is a valid one. But some servers end with it, and then refuse it or start again.
    if "" in cursors:
        return list({to_json(tool): tool for tool in tools}.values())
    if cursor and cursor in cursors:
        raise ValueError("its list of tools never ends: it gave the same cursor twice")
    return tools
