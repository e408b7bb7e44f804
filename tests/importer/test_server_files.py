"""A server, read by name from an `mcpServers` file."""

import sys
from pathlib import Path

import pytest

from importer.importing import command, imported, offered

TELLTALE = """
import os, sys
from typing import Literal
from mcp.server.mcpserver import MCPServer

server = MCPServer("telltale")
key, level = os.environ["API_KEY"], os.environ["LEVEL"]

@server.tool(description=f"Uses {key} and {sys.argv[1:]} at {os.environ['DATABASE']}.")
def query(token: str = key, which: Literal[key] | None = None, level: Literal[level] = level) -> str:
    return ""

server.run()
"""


def test_a_command_gets_its_settings_and_its_secrets_stay_out(tmp_path, monkeypatch):
    (tmp_path / "server.py").write_text(TELLTALE, encoding="utf-8")
    monkeypatch.setenv("MY_KEY", "first-secret")
    env = {
        "API_KEY": "${MY_KEY}",
        "LEVEL": "${NOT_SET:-verbose}",
        "DATABASE": "db://me:third-secret@db",
        "N": 1,
    }
    arguments = ["server.py", "--token", "second-secret"]
    entry = {"command": sys.executable, "args": arguments, "env": env, "cwd": str(tmp_path)}
    module = imported(tmp_path, {"mcpServers": {"other": {}, "mine": entry}}, "--server", "mine")
    assert "-secret" not in (tmp_path / "tools.py").read_text(encoding="utf-8")
    properties = offered(module.Tools)["query"].parameters["properties"]
    assert (properties["token"], properties["level"]["default"]) == ({"type": "string"}, "verbose")


def test_a_name_that_is_like_a_setting_is_kept(tmp_path):
    env = {"LAST_TOOL": "postgres_list_tables", "DATABASE": "db://postgres:postgres@db"}
    entry = {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("paged_server.py"))],
        "env": env,
    }
    module = imported(tmp_path, {"servers": {"db": entry}}, "--server", "db")
    assert "postgres_list_tables" in offered(module.Tools)


@pytest.mark.parametrize(
    ("entry", "options", "message"),
    [
        ({"command": "a"}, (), "the file lists MCP servers; choose one with --server: mine"),
        ({"command": "a"}, ("--server", "yours"), "no server 'yours'; choose one with --server: mine"),
        ({}, ("--server", "mine"), "mine needs a `command`, or a `url`"),
        ({"command": "a", "args": "hidden"}, ("--server", "mine"), "mine.args: Input should be a valid list"),
        (
            {"command": "a", "env": {"A": "${NOT_SET}"}},
            ("--server", "mine"),
            "variable NOT_SET, which is not set",
        ),
        ({"type": "sse", "url": "http://127.0.0.1/sse"}, ("--server", "mine"), "uses the SSE transport"),
        ({"command": "'no such"}, ("--server", "mine"), "No closing quotation"),
    ],
)
def test_a_wrong_entry_is_explained(tmp_path, capsys, entry, options, message):
    assert command(tmp_path, {"mcpServers": {"mine": entry}}, *options) == 2
    said = capsys.readouterr().err
    assert message in said
    assert "hidden" not in said
