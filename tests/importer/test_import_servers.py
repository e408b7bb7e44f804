"""Live MCP servers, over stdio and over HTTP on loopback."""

import asyncio
import json
import shlex
import socket
import sys
from pathlib import Path

import httpx2
import pytest
import uvicorn
from mcp import SessionNotFoundError
from mcp.server.mcpserver import MCPServer
from pydantic import BaseModel

from importer.importing import command, imported, load, offered, script
from rejoinder.cli import main
from rejoinder.mcp import connect

TIME = shlex.join([sys.executable, "-m", "mcp_server_time", "--local-timezone", "UTC"])
PAGED = shlex.join([sys.executable, str(Path(__file__).with_name("paged_server.py"))])


async def test_the_reference_time_server_end_to_end(tmp_path):
    tools = (await asyncio.to_thread(imported, tmp_path, TIME)).Tools
    arguments = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    model = script(("convert_time", arguments), ("get_current_time", {"timezone": "Mars/Olympus"}))
    async with connect(TIME) as server:
        response = await tools(model=model, server=server)("When is noon in Tokyo?")
    (converted,), (failed,) = response.tool_responses, response.failed_calls
    assert converted.target_timezone == "Asia/Tokyo"
    assert "T21:00:00+09:00" in converted.output.model_dump_json()
    assert failed.tool == "get_current_time" and "Mars/Olympus" in failed.message


async def test_an_older_server_is_paged_through_and_called(tmp_path, monkeypatch):
    monkeypatch.setenv("LAST_TOOL", "from_env")
    tools = (await asyncio.to_thread(imported, tmp_path, PAGED, "--env", "LAST_TOOL", "--no-approval")).Tools
    assert list(offered(tools)) == ["echo", "refuse", "from_env"]
    async with connect(PAGED) as server:
        response = await tools(model=script(("echo", {"text": None}), ("refuse", {})), server=server)("go")
    assert json.loads(response.tool_responses[0].output.text) == {"text": None}
    assert response.failed_calls[0].message == "not like that"


@pytest.mark.parametrize("habit", ["empty-between", "empty-at-end", "empty-at-end refuse-empty"])
def test_an_empty_cursor_is_followed_once(tmp_path, capsys, habit):
    assert list(offered(imported(tmp_path, f"{PAGED} {habit}").Tools)) == ["echo", "refuse", "last"]
    assert "listed twice" not in capsys.readouterr().out


async def test_a_server_that_dies_is_started_again_and_the_lost_call_is_not_repeated(tmp_path):
    tools = (await asyncio.to_thread(imported, tmp_path, PAGED, "--no-approval")).Tools
    async with connect(PAGED, env={"DEATHS": str(tmp_path / "deaths")}) as server:
        for _ in range(2):
            lost = await tools(model=script(("echo", {"text": "die"})), server=server)("go")
            assert "may or may not have run" in lost.failed_calls[0].message
            agent = tools(model=script(("echo", {"text": "a"})), server=server)
            responses = await asyncio.gather(*(agent("go") for _ in range(3)))
            assert [each.tool_responses[0].output.text for each in responses] == ['{"text": "a"}'] * 3
        assert server.server_info.name == "paged"
    assert (tmp_path / "deaths").read_text(encoding="utf-8") == "xx"
    assert asyncio.all_tasks() == {asyncio.current_task()}
    with pytest.raises(RuntimeError, match="was closed"):
        await server.call_tool("echo", {})


async def test_an_exception_leaves_connect_as_itself():
    with pytest.raises(KeyError):
        async with connect(PAGED):
            raise KeyError


async def test_a_failure_to_connect_names_the_server_and_not_its_key():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        sources = {
            "no-such-server --key hush": "'no-such-server'",
            shlex.join([sys.executable, "-c", "'hush'"]): repr(sys.executable),
            f"http://me:hush@{host}/hush?key=hush": host,
        }
        for source, name in sources.items():
            with pytest.raises(ConnectionError) as raised:
                async with connect(source):
                    pass
            assert name in str(raised.value) and "hush" not in str(raised.value)


def test_a_command_needs_no_quotes_after_two_dashes(tmp_path):
    path = tmp_path / "clock.py"
    assert main(["import", "--class", "Clock", "-o", str(path), "--", *shlex.split(TIME)]) == 0
    assert "convert_time" in offered(load(path).Clock)


def test_a_script_given_without_its_interpreter_is_explained(tmp_path, capsys):
    (tmp_path / "server.py").write_text("import mcp", encoding="utf-8")
    assert command(tmp_path, str(tmp_path / "server.py")) == 2
    assert "give its whole command" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("source", "timeout", "message"),
    [
        (f"{PAGED} loop", "60", "never ends"),
        (f"{PAGED} stall", "1", "did not list its tools in 1 s"),
        (shlex.join([sys.executable, "-c", "pass"]), "60", "check that the command runs by itself"),
    ],
    ids=["endless", "silent", "exits"],
)
def test_a_broken_server_is_explained(tmp_path, capsys, source, timeout, message):
    assert command(tmp_path, source, "--timeout", timeout) == 2
    assert message in capsys.readouterr().err


class Quote(BaseModel):
    symbol: str
    price: float


SESSIONS = []


@pytest.fixture
async def url():
    server = MCPServer("quotes")

    @server.tool()
    def quote(symbol: str) -> Quote:
        return Quote(symbol=symbol, price=2.5)

    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer open") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401})
            await send({"type": "http.response.body"})
        else:
            SESSIONS.extend(
                value.decode() for name, value in scope.get("headers", ()) if name == b"mcp-session-id"
            )
            await app(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        http = uvicorn.Server(uvicorn.Config(guarded, log_config=None, ws="none"))
        serving = asyncio.create_task(http.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        http.should_exit = True
        await serving


async def test_a_forgotten_session_is_replaced(url):
    headers = {"Authorization": "Bearer open"}
    async with connect(url, headers=headers, mode="legacy") as server:
        await server.call_tool("quote", {"symbol": "A"})
        async with httpx2.AsyncClient(headers=headers | {"mcp-session-id": SESSIONS[-1]}) as http:
            assert (await http.delete(url)).is_success
        with pytest.raises(SessionNotFoundError):
            await server.call_tool("quote", {"symbol": "B"})
        assert (await server.call_tool("quote", {"symbol": "C"})).structured_content["symbol"] == "C"


async def test_streamable_http_with_a_header(tmp_path, capsys, url):
    assert await asyncio.to_thread(command, tmp_path, url) == 2
    assert "401" in capsys.readouterr().err
    options = ["--header", "Authorization: Bearer open", "--no-approval"]
    module = await asyncio.to_thread(imported, tmp_path, url, *options)
    assert b"Bearer" not in (tmp_path / "tools.py").read_bytes()
    async with connect(url, headers={"Authorization": "Bearer open"}) as server:
        response = await module.Tools(model=script(("quote", {"symbol": "A"})), server=server)("go")
    assert response.tool_responses[0].output == module.QuoteResult(symbol="A", price=2.5)


async def test_a_url_and_its_headers_from_a_file_of_servers(tmp_path, url):
    servers = {"mcpServers": {"quotes": {"url": url, "headers": {"Authorization": "Bearer open"}}}}
    module = await asyncio.to_thread(imported, tmp_path, servers, "--server", "quotes")
    assert list(offered(module.Tools)) == ["quote"]
    assert b"Bearer" not in (tmp_path / "tools.py").read_bytes()
