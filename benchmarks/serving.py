"""The router beside a plain FastAPI route that calls the agent: python benchmarks/serving.py

One uvicorn worker serves both. A run calls one tool, so it asks the loopback model twice, 50 ms each.
"""

import argparse
import asyncio
import gc
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import uvicorn
from fastapi import FastAPI
from model_server import Call, Script, model_server
from pydantic import BaseModel

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router
from rejoinder.providers import OpenAIChat

SCRIPT = Script(
    [[Call("lookup", {"order_id": 7}, "kettle-7")]], ["It ", "has ", "shipped."], ["lookup"], 0.05
)


class Order(BaseModel):
    id: int
    item: str


class Support(BaseAgent):
    instructions = "Look the order up, and answer briefly."

    @tool
    async def lookup(self, order_id: int) -> Order:
        """Find an order."""
        return Order(id=order_id, item=f"kettle-{order_id}")


class Question(BaseModel):
    input: str


def serve(model_url: str, store: str) -> None:
    agent = Support(model=OpenAIChat("gpt-4.1-mini", base_url=model_url))
    app = FastAPI()

    @app.post("/plain", response_model=Support.Response)
    async def plain(question: Question) -> object:
        return await agent(question.input)

    @app.get("/meter")
    async def meter() -> dict[str, float]:
        cpu = time.process_time()
        gc.collect()
        figures = {"cpu": cpu, "blocks": sys.getallocatedblocks(), "rss_mb": float("nan")}
        with suppress(OSError):  # Linux alone has it
            status = Path("/proc/self/status").read_text("utf-8")
            figures["rss_mb"] = int(status.partition("VmRSS:")[2].split()[0]) / 1024
        return figures | {"cpu_after": time.process_time()}

    app.include_router(agent_router(agent, store=store))
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", backlog=4096, timeout_keep_alive=600)).run(
        [listener]
    )


async def measure(url: str, prompt: str, args: argparse.Namespace) -> int:
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as http:
        results: Counter[bool] = Counter()

        async def meter() -> dict[str, float]:
            async with http.get("/meter") as response:
                return await response.json()

        async def load(path: str, runs: int) -> None:
            tickets = iter(range(runs))

            async def client() -> None:
                for _ in tickets:
                    async with http.post(path, json={"input": prompt}) as response:
                        is_right = f'"final_output":"{SCRIPT.answer}"' in await response.text()
                        results[response.status == 200 and is_right] += 1

            await asyncio.gather(*(client() for _ in range(args.concurrency)))

        await load("/runs", args.concurrency)
        print(
            f"{args.concurrency:,} at once\n\n| Route | Requests a second | Of plain | Worker CPU a run, ms |"
        )
        print("|---|---|---|---|")
        seconds, cpu = Counter[str](), Counter[str]()
        for path in ("/plain", "/runs", "/runs/stream") * args.rounds:
            before, started = await meter(), time.perf_counter()
            await load(path, args.runs)
            seconds[path] += time.perf_counter() - started
            cpu[path] += (await meter())["cpu"] - before["cpu_after"]
        total = args.runs * args.rounds
        for path, spent in seconds.items():
            ratio = seconds["/plain"] / spent
            print(f"| `POST {path}` | {total / spent:.0f} | {ratio:.2f} | {cpu[path] / total * 1000:.2f} |")

        if args.memory_runs:
            print("\n| Further runs | Resident MB | Python's live blocks |\n|---|---|---|")
        for quarter in range(5 if args.memory_runs else 0):
            if quarter:
                await load("/runs", args.memory_runs // 4)
            now = await meter()
            print(f"| {args.memory_runs // 4 * quarter:,} | {now['rss_mb']:.0f} | {now['blocks']:,.0f} |")
        print(f"\n{results[False]} of {results.total():,} runs failed.")
        return 1 if results[False] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--concurrency", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3000, help="for each route, in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--memory-runs", type=int, default=20_000)
    parser.add_argument("--store", help="a URL; by default a temporary SQLite file")
    parser.add_argument("--serve", metavar="MODEL_URL", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        serve(args.serve, args.store)
        return 0
    with suppress(ImportError, ValueError):  # each run in flight has two sockets
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (4 * args.concurrency + 1024, most))
    with TemporaryDirectory() as folder, model_server() as model:
        store = args.store or f"sqlite:///{Path(folder, 'runs.db')}"
        command = [sys.executable, __file__, "--serve", model.url, "--store", store]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
            try:
                assert worker.stdout
                url = f"http://127.0.0.1:{int(worker.stdout.readline())}"
                return asyncio.run(measure(url, model.prompt_for(SCRIPT), args))
            finally:
                worker.kill()


if __name__ == "__main__":
    raise SystemExit(main())
