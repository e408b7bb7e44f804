"""Completions and hovers on a record two links down."""

import json
import subprocess
import sys
from pathlib import Path

import jedi
import pytest

from building.projects import copy_built

TEXT = """\
from desk.support import Support


async def main(agent: Support) -> None:
    response = await agent("hello")
    response.agent_responses[0].agent_responses[0].tool_responses[0].account
"""
LINE = 5
COLUMN = len(TEXT.splitlines()[LINE]) - len("account")


@pytest.fixture
def root(tmp_path):
    return copy_built("package", tmp_path) / "src"


@pytest.mark.parametrize("response", ['await agent("hello")', 'agent.run_sync("hello")'])
def test_jedi(root, response):
    text = TEXT.replace('await agent("hello")', response)
    script = jedi.Script(text, project=jedi.Project(root), environment=jedi.InterpreterEnvironment())
    assert {"account", "at_year", "output"} <= {each.name for each in script.complete(LINE + 1, COLUMN)}


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ('r = await agent("hello")\n    r.calls("lookup")[0].', "number"),
        ('async with agent.stream("hello") as run:\n     async for event in run:\n      event.', "text"),
    ],
)
def test_jedi_completes_calls_and_events(root, body, wanted):
    text = TEXT.partition("response")[0] + body
    script = jedi.Script(text, project=jedi.Project(root), environment=jedi.InterpreterEnvironment())
    assert wanted in {each.name for each in script.complete()}


def test_language_server(root):
    command = [Path(sys.executable).with_name("pyrefly"), "lsp"]
    text = TEXT.replace("tool_responses[0]", 'calls("balance")[0]').replace(
        "desk.support import", "desk.billing import Billing as"
    )
    text = text.replace("agent_responses[0].", "", 1)
    file = root / "editing.py"
    file.write_text(text, "utf-8")
    column = len(text.splitlines()[LINE]) - len("account")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    (root / "pyrefly.toml").write_text(f"python-interpreter-path = {json.dumps(sys.executable)}\n", "utf-8")
    with subprocess.Popen(command, cwd=root, **pipes) as server:

        def send(method, params, **more):
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()

        def ask(method, params):
            send(method, params, id=method)
            while True:
                headers = dict(
                    line.split(b": ") for line in iter(lambda: server.stdout.readline().strip(), b"")
                )
                message = json.loads(server.stdout.read(int(headers[b"Content-Length"])))
                if message.get("id") == method:
                    return message["result"]

        try:
            ask("initialize", {"processId": None, "rootUri": root.as_uri(), "capabilities": {}})
            send("initialized", {})
            document = {"uri": file.as_uri(), "languageId": "python", "version": 1, "text": text}
            send("textDocument/didOpen", {"textDocument": document})
            place = {
                "textDocument": {"uri": file.as_uri()},
                "position": {"line": LINE, "character": column + 1},
            }
            completions = ask("textDocument/completion", place)
            hover = ask("textDocument/hover", place)
        finally:
            server.kill()
    assert {"account", "at_year"} <= {item["label"] for item in completions["items"]}
    assert "The number on the statement." in hover["contents"]["value"]
