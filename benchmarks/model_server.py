"""A scripted model on loopback, in its own process, that speaks all four protocols.

The prompt names the script, and the last call id in a request gives the turn, so the server keeps no state
for a run and parses no request. It answers only if the tools were offered and their results came back.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import cache
from http.client import HTTPConnection
from typing import Any, NamedTuple

from replies import BY_PATH_ENDING, Json, Turn

_CALL_ID = "call_Zq"
_SCRIPT = re.compile(rb"script #(\d+)")
_STREAMED = re.compile(rb'"stream": ?true')
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


class Call(NamedTuple):
    tool: str
    arguments: Json
    proof: str
    """Text that only the tool's result holds."""


@dataclass
class Script:
    turns: Sequence[Sequence[Call]]
    pieces: Sequence[str]
    """The answer, as it is streamed."""
    offered: Sequence[str] = ()
    latency: float = 0

    @property
    def answer(self) -> str:
        return "".join(self.pieces)


@dataclass
class ModelServer:
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v1"

    def prompt_for(self, script: Script) -> str:
        """Teaches the server a script, and returns the prompt that plays it."""
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", "/scripts", json.dumps(asdict(script)))
        number = int(connection.getresponse().read())
        connection.close()
        return f"Please deal with this request, following script #{number}."


@contextmanager
def model_server() -> Iterator[ModelServer]:
    with subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout
        yield ModelServer(int(child.stdout.readline()))


_scripts: list[Script] = []


async def _answer(path: str, body: bytes) -> bytes:
    if path == "/scripts":
        _scripts.append(Script(**json.loads(body)))
        return _whole(len(_scripts) - 1)
    if not (named := _SCRIPT.search(body)):
        return _refusal("the prompt names no script")
    number = int(named[1])
    script = _scripts[number]
    last_id = body.rfind(_CALL_ID.encode())
    turn = 0 if last_id < 0 else int(body[last_id + len(_CALL_ID) :][:4]) + 1
    if turn == 0 and b'"call_' in body:
        return _refusal("a call came back under another id, so the run would never end")
    if missing := _first_missing(script, turn, body):
        return _refusal(f"turn {turn} of script {number} lacks {missing!r}")
    if script.latency:
        await asyncio.sleep(script.latency)
    return _reply(number, turn, path, path.endswith("sse") or bool(_STREAMED.search(body)))


def _first_missing(script: Script, turn: int, body: bytes) -> str | None:
    """The first request must offer every tool, each its newest results, and the last all of them."""
    if turn == 0:
        return next((name for name in script.offered if f'"{name}"'.encode() not in body), None)
    position = 0
    for calls in script.turns[0 if turn == len(script.turns) else turn - 1 : turn]:
        found = {proof: body.find(proof.encode(), position) for _, _, proof in calls}
        earliest = min(found, key=found.__getitem__)
        if (position := found[earliest]) < 0:
            return earliest
    return None


@cache
def _reply(script_number: int, turn_number: int, path: str, streamed: bool) -> bytes:
    script = _scripts[script_number]
    if turn_number < len(script.turns):
        calls = [
            (f"{_CALL_ID}{turn_number:04}s{script_number}n{index}", tool, arguments)
            for index, (tool, arguments, _) in enumerate(script.turns[turn_number])
        ]
        turn = Turn(calls, [])
    else:
        turn = Turn([], list(script.pieces))
    [(whole, events)] = [shapes for ending, shapes in BY_PATH_ENDING.items() if path.endswith(ending)]
    return _stream(events(turn)) if streamed else _whole(whole(turn))


def _whole(value: Any, status: bytes = b"200 OK") -> bytes:
    body = json.dumps(value).encode()
    head = b"HTTP/1.1 %b\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % (status, len(body)) + body


def _stream(events: list[Json | str]) -> bytes:
    """Each event is an HTTP chunk of its own, as from a real server, but all are sent at once."""
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    chunks = [*map(_event, events), b""]
    return head + b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)


def _event(event: Json | str) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()


def _refusal(reason: str) -> bytes:
    print(f"model server: {reason}", file=sys.stderr)
    return _whole({"error": {"message": reason, "type": "invalid_request_error"}}, b"400 Bad Request")


async def _converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = _LENGTH.search(head)
            body = await reader.readexactly(int(length[1]) if length else 0)
            writer.write(await _answer(head.split(b" ", 2)[1].decode(), body))
    writer.close()


async def _serve(listener: socket.socket) -> None:
    server = await asyncio.start_server(_converse, sock=listener, backlog=4096, limit=2**22)
    await server.serve_forever()


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=asyncio.run, args=[_serve(listener)], daemon=True).start()
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()  # so it ends with its parent, however that ends
