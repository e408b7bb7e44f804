"""What a ten-turn tool loop is billed for its input, by a loopback server that simulates Anthropic's cache.

    python benchmarks/caching.py [--peers pydantic-ai agno]

The rules are the documented ones: a prefix runs through tools, system and messages; it is written at a
breakpoint, of which there may be four; a breakpoint looks back 20 blocks for one that was written before; and
a prefix below the minimum is not cached. Nothing expires, and a token is four characters of JSON.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from typing import Any

from environments import CONTENDERS, VARIABLES

MODEL = "claude-sonnet-5-6"
TURNS = 10
INSTRUCTIONS = "Follow the shop's policy on all returns. " * 975
PAGE = "A line of the order book. " * 150
MAX_BREAKPOINTS, LOOK_BACK, MINIMUM_TOKENS = 4, 20, 1024
# As multiples of the input price. Reads cost half as much on the newest models, so this understates the gain.
READ_PRICE, WRITE_PRICES = 0.1, {"5m": 1.25, "1h": 2.0}

Json = dict[str, Any]


@dataclass
class Account:
    requests: int = 0
    plain: int = 0
    written: int = 0
    read: int = 0
    billed: float = 0
    """In tokens at the plain input price."""
    cached: set[bytes] = field(default_factory=set)

    def charge(self, request: Json) -> Json:
        """The request's `usage`. Raises `ValueError` where Anthropic would answer 400."""
        blocks = list(_blocks(request))
        marks = {index: mark for index, (_, mark) in enumerate(blocks) if mark}
        if len(marks) + ("cache_control" in request) > MAX_BREAKPOINTS:
            raise ValueError(f"A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided.")
        if "cache_control" in request:
            marks[len(blocks) - 1] = request["cache_control"]
        ends = list(accumulate(len(text) // 4 for text, _ in blocks))
        keys = list(accumulate((text for text, _ in blocks), _extended, initial=b""))[1:]
        marks = {index: mark for index, mark in marks.items() if ends[index] >= MINIMUM_TOKENS}
        looked_at = (at for index in marks for at in range(max(0, index - LOOK_BACK + 1), index + 1))
        read = covered = max((ends[at] for at in looked_at if keys[at] in self.cached), default=0)
        for index, mark in sorted(marks.items()):
            self.cached.add(keys[index])
            self.billed += max(0, ends[index] - covered) * WRITE_PRICES[mark.get("ttl", "5m")]
            covered = max(covered, ends[index])
        plain, written = ends[-1] - covered, covered - read
        self.requests += 1
        self.plain, self.written, self.read = self.plain + plain, self.written + written, self.read + read
        self.billed += plain + read * READ_PRICE
        return {
            "input_tokens": plain,
            "cache_creation_input_tokens": written,
            "cache_read_input_tokens": read,
        }


def _blocks(request: Json) -> Iterator[tuple[str, Json | None]]:
    """The text and the mark of each block, in the cache's order."""
    # A change to these loses the cached messages.
    settings = [request.get(name) for name in ("tool_choice", "thinking", "output_config")]
    parts = [
        ("tools", request.get("tools", [])),
        ("system", request.get("system", [])),
        ("settings", [{"": settings}]),
    ]
    for role, content in [
        *parts,
        *((message["role"], message["content"]) for message in request["messages"]),
    ]:
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            unmarked = {key: value for key, value in block.items() if key != "cache_control"}
            yield role + json.dumps(unmarked), block.get("cache_control")


def _extended(key: bytes, text: str) -> bytes:
    return hashlib.sha256(key + text.encode()).digest()


def _events(message: Json) -> list[Json]:
    [block] = message["content"]
    if block["type"] == "text":
        start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        start = block | {"input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    return [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": message["stop_reason"]},
            "usage": message["usage"],
        },
        {"type": "message_stop"},
    ]


@contextmanager
def simulated_claude(account: Account) -> Iterator[str]:
    """Calls `read_page` on every turn but the last."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                usage = account.charge(request) | {"output_tokens": 20}
            except ValueError as error:
                return self.send_error(400, str(error))
            turn = account.requests
            block = {
                "type": "tool_use",
                "id": f"toolu_{turn}",
                "name": "read_page",
                "input": {"number": turn},
            }
            message = {
                "id": f"msg_{turn}",
                "type": "message",
                "role": "assistant",
                "model": MODEL,
                "usage": usage,
            }
            if turn < TURNS:
                message |= {"content": [block], "stop_reason": "tool_use"}
            else:
                message |= {"content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"}
            events = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message))
            self.send_response(200)
            self.send_header(
                "content-type", "text/event-stream" if request.get("stream") else "application/json"
            )
            self.end_headers()
            self.wfile.write(("".join(events) if request.get("stream") else json.dumps(message)).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def read_page(number: int) -> str:
    """Read a page of the order book."""
    return f"Page {number}. {PAGE}"


def play(library: str) -> str:
    """Each library with its defaults, but for the one row that turns caching off."""
    prompt = "Read the order book."
    if library == "pydantic-ai":
        from pydantic_ai import Agent

        return (
            Agent(f"anthropic:{MODEL}", instructions=INSTRUCTIONS, tools=[read_page]).run_sync(prompt).output
        )
    if library == "agno":
        from agno.agent import Agent
        from agno.models.anthropic import Claude

        agent = Agent(model=Claude(id=MODEL), instructions=INSTRUCTIONS, tools=[read_page], telemetry=False)
        return agent.run(prompt).content
    from rejoinder import BaseAgent, tool

    class Clerk(BaseAgent):
        model = f"anthropic:{MODEL}"
        instructions = INSTRUCTIONS
        model_settings = {"prompt_cache": "off"} if library == "rejoinder, caching off" else {}

        @tool
        def read_page(self, number: int) -> str:
            """Read a page of the order book."""
            return read_page(number)

    return Clerk().run_sync(prompt).final_output


def measure(library: str, python: Any = sys.executable) -> Account:
    account = Account()
    with simulated_claude(account) as url:
        variables = VARIABLES | {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "none"}
        done = subprocess.run(
            [python, __file__, "--play", library], env=variables, capture_output=True, text=True
        )
    if done.stdout.split()[-1:] != ["Done."] or account.requests != TURNS:
        raise RuntimeError(f"{library} did not play {TURNS} turns:\n{done.stdout}{done.stderr}")
    return account


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peers", nargs="*", choices=["pydantic-ai", "agno"], default=["pydantic-ai", "agno"]
    )
    parser.add_argument("--play", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.play:
        return print(play(arguments.play))
    accounts = {library: measure(library) for library in ("rejoinder", "rejoinder, caching off")}
    for name in arguments.peers:
        peer = CONTENDERS[name]
        peer = replace(peer, name=f"{name}-anthropic", requirements=(peer.distribution, "anthropic"))
        peer.install()
        accounts[f"{name} {peer.version}"] = measure(name, peer.python)
    print("| Library | Plain tokens | Written | Read | Billed as | Ratio |\n" + "|---" * 6 + "|")
    for name, each in accounts.items():
        counts = " | ".join(f"{count:,.0f}" for count in (each.plain, each.written, each.read, each.billed))
        print(f"| {name} | {counts} | {each.billed / accounts['rejoinder'].billed:.1f}x |")


if __name__ == "__main__":
    main()
