"""The rows of wide.py that run in its own process. Each takes a size, and returns the work to time."""

import asyncio
import itertools
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from functools import partial
from types import ModuleType
from typing import Any
from uuid import UUID

import tool_work
import workload
from model_server import Call, ModelServer, Script
from pydantic import BaseModel, Field
from worker import MODEL_NAME, expect
from workload import TEN_TOOLS

from rejoinder import BaseAgent, tool
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses

PROTOCOLS = {
    "chat": partial(OpenAIChat, MODEL_NAME),
    "responses": partial(OpenAIResponses, "gpt-6.2-sol"),
    "messages": partial(Anthropic, "claude-sonnet-5-6"),
    "gemini": partial(Gemini, "gemini-3.8-flash"),
}
_numbers = itertools.count(100)


@dataclass
class Work:
    timed: Callable[..., object]
    prepare: Callable[[], Any] | None = None
    """Makes a new argument for each go, off the clock."""


@dataclass
class Bench:
    server: ModelServer
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.new_event_loop)

    def options(self, protocol: str = "chat") -> dict[str, Any]:
        model = PROTOCOLS[protocol](base_url=self.server.url, api_key="none")
        return {"model": model, "max_turns": 1000, "max_link_depth": 100}

    def support(self, tools: list[workload.Tool] = TEN_TOOLS, protocol: str = "chat") -> Any:
        return load(workload.as_agent_class(tools)).Support(**self.options(protocol))

    def player(self, script: Script) -> Callable[[Any], Any]:
        """A function that runs an agent on the script, and returns its checked response."""
        prompt = self.server.prompt_for(script)
        return lambda agent: checked(self.loop.run_until_complete(agent(prompt)), script)

    def play(self, agent: Any, script: Script) -> Work:
        return Work(partial(self.player(script), agent))


def load(source: Any) -> Any:
    module = ModuleType(f"agents_{next(_numbers)}")
    sys.modules[module.__name__] = module
    exec(source, vars(module))
    return module


def checked(response: Any, script: Script) -> Any:
    expect("the answer", response.final_output, script.answer)
    finished = len(response.tool_responses) + len(response.agent_responses)
    expect("the number of finished calls", finished, sum(map(len, script.turns)))
    return response


def turns(bench: Bench, count: int, protocol: str = "chat") -> Work:
    return bench.play(bench.support(protocol=protocol), workload.long_run(count))


def streamed(bench: Bench, deltas: int, protocol: str) -> Work:
    agent, script = (
        bench.support(protocol=protocol),
        replace(workload.short_run(), pieces=workload.words(deltas)),
    )
    prompt = bench.server.prompt_for(script)

    async def stream() -> None:
        async with agent.stream(prompt) as run:
            pieces = [event.text async for event in run if event.kind == "text_delta"]
        expect("the deltas", pieces, script.pieces)
        checked(run.outcome, script)

    return Work(lambda: bench.loop.run_until_complete(stream()))


def run_sync(bench: Bench, count: int) -> Work:
    agent, script = bench.support(), workload.long_run(count)
    prompt = bench.server.prompt_for(script)
    return Work(lambda: checked(agent.run_sync(prompt), script))


def concurrent(bench: Bench, count: int) -> Work:
    agent, script = bench.support(), workload.short_run(latency=0.05)
    prompt = bench.server.prompt_for(script)

    async def run_all() -> None:
        for response in await asyncio.gather(*(agent(prompt) for _ in range(count))):
            checked(response, script)

    return Work(lambda: bench.loop.run_until_complete(run_all()))


def _calls_at_once(count: int) -> Script:
    calls = [TEN_TOOLS[index % 9].call(f"A-{index}") for index in range(count)]
    return Script([calls], workload.words(20))


def parallel_calls(bench: Bench, count: int, keyword: str) -> Work:
    agent = load(workload.as_agent_class(TEN_TOOLS, keyword)).Support(**bench.options())
    return bench.play(agent, _calls_at_once(count))


def shared_agent(bench: Bench, count: int) -> Work:
    tools = workload.make_tools(count, seed=3)
    return bench.play(bench.support(tools), workload.short_run(tools))


def agent_for_each_request(bench: Bench, count: int) -> Work:
    tools = workload.make_tools(count, seed=3)
    support, play = type(bench.support(tools)), bench.player(workload.short_run(tools))
    return Work(lambda: play(support(**bench.options())))


def first_run(bench: Bench, count: int) -> Work:
    def prepare() -> tuple[Any, Callable[[Any], Any]]:
        tools = workload.make_tools(count, seed=next(_numbers))
        code = compile(workload.as_agent_class(tools), "<agents>", "exec")
        return code, bench.player(workload.short_run(tools))

    def define_and_run(prepared: tuple[Any, Callable[[Any], Any]]) -> Any:
        code, play = prepared
        return play(load(code).Support(**bench.options()))

    return Work(define_and_run, prepare)


def first_dump(bench: Bench, count: int) -> Work:
    work = first_run(bench, count)
    return Work(lambda response: response.model_dump_json(), lambda: work.timed(work.prepare()))


class Product(BaseModel):
    id: UUID
    name: str = Field(max_length=80)
    price: Decimal


class Line(BaseModel):
    product: Product
    quantity: int = Field(gt=0)
    deliver_by: date | None = None


class Order(BaseModel):
    reference: str
    lines: list[Line]


class Shop(BaseAgent):
    @tool
    async def place_order(self, order: Order) -> Order:
        """Place an order."""
        return order.model_copy(update={"reference": tool_work.result("place_order", len(order.lines))})


class Drafter(BaseAgent[Order]):
    """Drafts orders."""


def make_order(lines: int) -> Order:
    products = [Product(id=UUID(int=n), name=f"Desk lamp {n}", price=Decimal("19.90")) for n in range(lines)]
    return Order(
        reference="A-1000",
        lines=[Line(product=each, quantity=2, deliver_by=date(2030, 1, 1)) for each in products],
    )


def nested_arguments(bench: Bench, lines: int) -> Work:
    arguments = {"order": make_order(lines).model_dump(mode="json")}
    call = Call("place_order", arguments, tool_work.proof("place_order", lines))
    return bench.play(Shop(**bench.options()), Script([[call]], workload.words(20)))


def partial_output(bench: Bench, lines: int) -> Work:
    agent, order = Drafter(**bench.options()), make_order(lines)
    text = order.model_dump_json()
    prompt = bench.server.prompt_for(Script([], [text[at : at + 4] for at in range(0, len(text), 4)]))

    async def stream() -> None:
        async with agent.stream(prompt) as run:
            drafts = sum([event.kind == "partial_output" async for event in run])
        expect("the answer", run.outcome.output_or_raise(), order)
        expect("whether drafts came", drafts > 1, True)

    return Work(lambda: bench.loop.run_until_complete(stream()))


def _agent_source(name: str, links: dict[str, str]) -> str:
    source = workload.as_agent_class(workload.make_tools(3, seed=next(_numbers)))
    fields = "".join(f"    {link}: {target}\n" for link, target in links.items())
    return source.replace(
        "class Support(BaseAgent):\n", f'class {name}(BaseAgent):\n    """Helps."""\n{fields}'
    )


def _delegation(bench: Bench, link: str, script: Script) -> Call:
    return Call(link, {"prompt": bench.server.prompt_for(script)}, script.answer)


def _deep_tree(bench: Bench, depth: int) -> tuple[str, Script]:
    source, script, instance = _agent_source("Level0", {}), Script([], ["Level 0 is done."]), "Level0("
    for level in range(1, depth + 1):
        source += _agent_source(f"Level{level}", {"helper": f"Level{level - 1}"})
        script = Script([[_delegation(bench, "helper", script)]], [f"Level {level} is done."])
        instance = f"Level{level}(helper={instance}**options), "
    return f"{source}\nmake = lambda **options: {instance}**options)", script


def _wide_tree(bench: Bench, width: int) -> tuple[str, Script]:
    links = {f"desk_{number}": f"Desk{number}" for number in range(width)}
    source = "".join(_agent_source(name, {}) for name in links.values()) + _agent_source("Front", links)
    calls = [_delegation(bench, link, Script([], [f"{name} is done."])) for link, name in links.items()]
    desks = "".join(f"{link}={name}(), " for link, name in links.items())
    return f"{source}\nmake = lambda **options: Front({desks}**options)", Script([calls], workload.words(20))


_TREES = {"deep": _deep_tree, "wide": _wide_tree}


def links(bench: Bench, size: int, shape: str) -> Work:
    source, script = _TREES[shape](bench, size)
    return bench.play(load(source).make(**bench.options()), script)


def new_links(bench: Bench, size: int, shape: str) -> Work:
    def prepare() -> Callable[[], Any]:
        source, script = _TREES[shape](bench, size)
        code, play = compile(source, "<agents>", "exec"), bench.player(script)
        return lambda: play(load(code).make(**bench.options()))

    return Work(lambda define_and_run: define_and_run().model_dump_json(), prepare)


def dump(bench: Bench, count: int) -> Work:
    """Of a new response each time, because its first dump prices it."""
    return Work(lambda response: response.model_dump_json(), turns(bench, count).timed)


def validate(bench: Bench, count: int) -> Work:
    response = bench.player(_calls_at_once(count))(bench.support())
    text, load_text = response.model_dump_json(), type(response).model_validate_json
    expect("the loaded response", json.loads(load_text(text).model_dump_json()), json.loads(text))
    return Work(partial(load_text, text))


def checkpoint(bench: Bench, count: int) -> Work:
    return Work(lambda response: response.checkpoint(), turns(bench, count).timed)


def restore(bench: Bench, count: int) -> Work:
    agent, script = bench.support(), workload.long_run(count)
    text = bench.player(script)(agent).checkpoint()
    return Work(lambda: checked(agent.restore(text), script))
