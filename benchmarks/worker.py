"""One contender's process. It takes a job from each line of its input, and prints the CPU seconds it took.

It imports nothing that a contender would not, because its start is timed.
"""

import asyncio
import gc
import importlib
import json
import sys
import time

import tool_work

MODEL_NAME = "gpt-4.1-mini"
"""The newer, reasoning models refuse tools over Chat Completions, the protocol that all contenders share."""


class Worker:
    def __init__(self, contender_module: str, url: str, tools_package: str) -> None:
        self.contender = importlib.import_module(contender_module).Contender(url, MODEL_NAME)
        self.tools_package = tools_package
        self.agent = self.define("ten")
        self.noticed: list[object] = []

    def define(self, module: str) -> object:
        return self.contender.define(importlib.import_module(f"{self.tools_package}.{module}"))

    async def play(
        self, agent: object, prompt: str, answer: str, calls: int, at_once: int = 1, dump: bool = False
    ) -> None:
        """Only Rejoinder is asked to dump: it is compared with the others' plain runs."""
        run = getattr(self.contender, "run_and_dump" if dump else "run", self.contender.run)
        calls_before = tool_work.calls
        if at_once == 1:
            answers = [await run(agent, prompt)]
        else:
            answers = await asyncio.gather(*(run(agent, prompt) for _ in range(at_once)))
        expect("the answers", answers, [answer] * at_once)
        expect("the number of tool calls", tool_work.calls - calls_before, calls * at_once)

    async def first_answer(self, play: dict) -> float:
        await self.play(self.agent, **play)
        return time.process_time()

    async def runs(self, play: dict, seconds: float, at_once: int = 1) -> float:
        return await cpu_of_one(lambda: self.play(self.agent, **play, at_once=at_once), seconds) / at_once

    async def turn_on(self, feature: str) -> float:
        """From now on the agent has `hooks` or `tracing`. Tracing stays on for the whole process."""
        tools = importlib.import_module(f"{self.tools_package}.ten")
        self.agent = getattr(self.contender, f"with_{feature}")(tools, self.noticed.append)
        return time.process_time()

    async def noticed_runs(self, play: dict, seconds: float, fewest: int) -> float:
        """Each run must give at least `fewest` hook calls or spans."""

        async def run() -> None:
            self.noticed.clear()
            await self.play(self.agent, **play)
            expect("the number of hook calls or spans", min(len(self.noticed), fewest), fewest)

        return await cpu_of_one(run, seconds)

    async def deltas(self, prompt: str, pieces: list[str], seconds: float) -> float:
        async def stream() -> None:
            expect("the deltas", await self.contender.stream(self.agent, prompt), pieces)

        return await cpu_of_one(stream, seconds) / len(pieces)

    async def definition(self, play: dict, check: dict) -> float:
        """Once in a process, so that no cache has seen these tools."""
        gc.collect()
        start = time.process_time()
        agent = self.define("hundred")
        await self.play(agent, **play)
        took = time.process_time() - start
        await self.play(agent, **check)
        return took


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise AssertionError(f"{what} should be {wanted!r:.200}, not {found!r:.200}")


async def cpu_of_one(work, seconds: float) -> float:
    """The mean over at least `seconds` of CPU, after one go that opens connections and fills caches."""
    await work()
    count, start = 0, time.process_time()
    while not count or time.process_time() - start < seconds:
        await work()
        count += 1
    return (time.process_time() - start) / count


async def profiled(work, title: str) -> float:
    import cProfile
    import pstats

    with cProfile.Profile() as profile:
        result = await work
    print(f"\n## {title}", file=sys.stderr)
    stats = pstats.Stats(profile, stream=sys.stderr).strip_dirs()
    stats.sort_stats("tottime").print_stats(25)
    stats.sort_stats("cumulative").print_stats(45)
    return result


async def main(contender_module: str, url: str, tools_package: str) -> None:
    worker = Worker(contender_module, url, tools_package)
    for line in sys.stdin:
        method, arguments, profile_title = json.loads(line)
        work = getattr(worker, method)(**arguments)
        print(await (profiled(work, profile_title) if profile_title else work), flush=True)
    await worker.contender.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
