"""The rows of features.py that run in its own process. Each takes a size, and returns the work to time."""

import asyncio
from typing import Any

import tool_work
import workload
from model_server import Call, Script
from pydantic import BaseModel
from wide_runs import Bench, Line, Work, checked, make_order
from worker import expect

from rejoinder import BaseAgent, Workflow, state, tool
from rejoinder.store import RunStore


class Cart(BaseModel):
    lines: list[Line] = []
    notes: list[str] = []


class Basket(BaseAgent):
    cart: Cart = state()

    @tool
    async def read(self, text: str) -> str:
        """Leave the cart as it is."""
        return tool_work.result("read", text)

    @tool
    async def change(self, text: str) -> str:
        """Add a note to the cart."""
        self.cart.notes.append(text)
        return tool_work.result("change", text)


def with_state(bench: Bench, lines: int, tool_name: str, calls: int = 10) -> Work:
    notes = [f"note {number}" for number in range(calls)]
    turns = [[Call(tool_name, {"text": note}, tool_work.proof(tool_name, note))] for note in notes]
    agent, script = Basket(**bench.options()), Script(turns, workload.words(20))
    prompt, cart = bench.server.prompt_for(script), Cart(lines=make_order(lines).lines)

    async def run() -> None:
        kept = checked(await agent(prompt, state={"cart": cart}), script).state.cart
        expect("the cart", (len(kept.lines), kept.notes), (lines, notes if tool_name == "change" else []))

    return Work(lambda: bench.loop.run_until_complete(run()))


class Batch(BaseModel):
    steps: int
    at_once: bool
    pauses: bool = False


class Squares(Workflow[int, Batch]):
    @tool
    async def square(self, number: int) -> int:
        await asyncio.sleep(0)  # so that steps started at once do overlap
        return number * number

    @tool(needs_approval=True)
    async def report(self, total: int) -> int:
        return total

    async def flow(self, input: Batch) -> int:
        steps = map(self.square, range(input.steps))
        total = sum(await asyncio.gather(*steps) if input.at_once else [await step for step in steps])
        return await self.report(total) if input.pauses else total


def _totalled(bench: Bench, run: Any, steps: int) -> None:
    outcome = bench.loop.run_until_complete(run)
    expect("the total", outcome.output_or_raise(), sum(number * number for number in range(steps)))


def workflow(bench: Bench, steps: int, at_once: bool) -> Work:
    squares, batch = Squares(), Batch(steps=steps, at_once=at_once)
    return Work(lambda: _totalled(bench, squares.run(batch), steps))


def replay(bench: Bench, steps: int, at_once: bool) -> Work:
    """Resumes a workflow that paused after its steps, so `flow` goes through them all again."""
    squares, batch = Squares(), Batch(steps=steps, at_once=at_once, pauses=True)
    saved = bench.loop.run_until_complete(squares.run(batch)).checkpoint()
    return Work(
        lambda paused: _totalled(bench, squares.resume(paused, paused.pending[0].approve()), steps),
        lambda: Squares.restore(saved),
    )


def stored(bench: Bench, turns: int, store: RunStore) -> Work:
    agent, script = bench.support(), workload.long_run(turns)
    prompt = bench.server.prompt_for(script)
    return Work(lambda: checked(bench.loop.run_until_complete(store.run(agent, prompt)), script))


def read_back(bench: Bench, turns: int, store: RunStore) -> Work:
    agent, script = bench.support(), workload.long_run(turns)
    run_id = bench.loop.run_until_complete(store.run(agent, bench.server.prompt_for(script))).run_id

    async def read() -> None:
        checked((await store.get(type(agent), run_id)).outcome, script)

    return Work(lambda: bench.loop.run_until_complete(read()))


def followed(bench: Bench, turns: int, store: RunStore) -> Work:
    """A stored run, and one reader that follows it from its start."""
    agent, script = bench.support(), workload.long_run(turns)
    prompt = bench.server.prompt_for(script)

    async def run_and_follow() -> None:
        held = await store.start(agent, prompt)
        run = await store.get(type(agent), held.run_id)
        running = asyncio.create_task(held.finish())
        *events, outcome = [event async for _, event in store.follow(run)]
        await running
        expect("the calls that ended", sum(each.kind == "tool_call_end" for each in events), turns - 1)
        checked(outcome, script)

    return Work(lambda: bench.loop.run_until_complete(run_and_follow()))
