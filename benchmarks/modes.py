"""The bytes that one job sends to the model in each tool mode: 20 lookups of 2 kB, then a gated write.

    python benchmarks/modes.py

A loopback server speaks Chat Completions, and plays a model that wastes no turn: outside code mode it asks
for all 20 lookups in one reply. Each run pauses for the write, and a second process resumes it.
"""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from pydantic import BaseModel

from rejoinder import BaseAgent, tool
from rejoinder.providers import OpenAIChat

SCRIPT = """import asyncio
orders = await asyncio.gather(*[lookup_order(order_id=n) for n in range(20)])
await refund(order_id=max(orders, key=lambda order: order["days_late"])["id"])"""
DIRECT = [[("lookup_order", {"order_id": n}) for n in range(20)], [("refund", {"order_id": 17})]]
REPLIES: dict[str, list[Any]] = {
    "direct": DIRECT,
    "search": [[("search_tools", {"query": "order"})], *DIRECT],
    "code": [[("run_code", {"code": SCRIPT})]],
}


class Order(BaseModel):
    id: int
    days_late: int
    notes: str


class Support(BaseAgent):
    ran: list[str] = []

    @tool
    def lookup_order(self, order_id: int) -> Order:
        """Look up an order."""
        self.ran.append("lookup_order")
        return Order(id=order_id, days_late=order_id * 7 % 20, notes="Left at the depot. " * 104)

    @tool(needs_approval=True)
    def refund(self, order_id: int) -> str:
        """Refund an order."""
        self.ran.append("refund")
        return f"Order {order_id} is refunded."


class Model(BaseHTTPRequestHandler):
    sizes: list[int] = []

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        self.sizes.append(len(body))
        request = json.loads(body)
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        calls = [
            {
                "id": f"c{turn}_{n}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(sent)},
            }
            for n, (name, sent) in enumerate([*REPLIES[request["model"]], []][turn])
        ]
        message = {"role": "assistant"} | ({"tool_calls": calls} if calls else {"content": "Refunded."})
        reply = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: Any) -> None: ...


def support(mode: str, url: str) -> Support:
    return Support(model=OpenAIChat(mode, base_url=url), tool_mode=mode)


def resume(mode: str, url: str) -> None:
    agent, paused = support(mode, url), Support.restore(sys.stdin.read())
    assert paused.status == "paused"
    response = agent.resume_sync(paused, paused.pending[0].approve())
    assert response.status == "completed" and response.tool_responses[-1].order_id == 17
    print(len(response.tool_responses), len(agent.ran))


def main() -> None:
    print("| Mode | Requests | Bytes sent | Typed records | Tools run before the pause | And after |")
    print("|---|---:|---:|---:|---:|---:|")
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        for mode in REPLIES:
            Model.sizes.clear()
            agent = support(mode, url)
            paused = agent.run_sync("Of orders 0 to 19, refund the one that is latest.")
            records, after = subprocess.check_output(
                [sys.executable, __file__, mode, url], input=paused.checkpoint(), text=True
            ).split()
            cells = [mode, len(Model.sizes), f"{sum(Model.sizes):,}", records, len(agent.ran), after]
            print(f"| {' | '.join(map(str, cells))} |")
        server.shutdown()


if __name__ == "__main__":
    resume(*sys.argv[1:]) if sys.argv[1:] else main()
