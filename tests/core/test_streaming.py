import asyncio
import contextvars
import multiprocessing
import os
import threading
from collections.abc import Iterable
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, TypeAdapter

from rejoinder import BaseAgent, tool
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, collect, reply, told

request_id = contextvars.ContextVar("request_id")


class Worker(BaseAgent):
    started: asyncio.Event = Field(default_factory=asyncio.Event)

    @tool
    async def echo(self, size: int) -> int:
        return size

    @tool
    async def crash(self) -> int:
        raise RuntimeError

    @tool
    async def hang(self, stubborn: bool = False) -> str:
        self.started.set()
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if not stubborn:
                raise
        return "swallowed the cancel"

    @tool(private=True)
    async def hidden(self) -> int:
        return 1

    @tool(needs_approval=True)
    async def gated(self) -> int:
        return 1


class Boss(BaseAgent):
    worker: Worker


def boss_of(*calls, **options):
    return Boss(model=calling(call("worker", prompt="go")), worker=Worker(model=calling(*calls)), **options)


async def test_events_of_a_tree():
    boss = boss_of(call("echo", size="3"), call("crash"), call("hidden"), call("gated"))
    events, paused = await collect(boss.stream("go"))
    more, response = await collect(boss.stream_resume(paused, paused.pending[0].approve()))
    worker = ["worker"]
    assert [(event.kind, event.link_path) for event in events + more] == [
        *[("agent_start", []), ("agent_start", worker)],
        *[("tool_call_start", worker), ("tool_call_end", worker)],
        *[("tool_call_start", worker), ("tool_call_failed", worker)],
        *[("agent_end", worker), ("agent_end", []), ("agent_start", []), ("agent_start", worker)],
        *[("tool_call_start", worker), ("tool_call_end", worker)],
        *[("text_delta", worker), ("agent_end", worker), ("text_delta", []), ("agent_end", [])],
    ]
    [linked] = response.agent_responses
    assert (events[2].call.size, events[3].call, events[3].run_id) == (
        3,
        linked.tool_responses[0],
        linked.run_id,
    )
    assert (events[-1].status, more[-1].usage) == ("paused", response.usage)
    adapter = TypeAdapter(Boss.Event)
    assert [adapter.validate_json(event.model_dump_json()) for event in events + more] == events + more


class Finding(BaseModel):
    id: UUID
    text: str = Field(min_length=30)
    children: list["Finding"] = []


async def test_partial_output():
    class Auditor(BaseAgent[Finding]): ...

    leaf = Finding(id=UUID(int=1), text="a few words " * 5)
    answer = Finding(id=UUID(int=2), text="some other words " * 5, children=[leaf] * 300)
    events, response = await collect(Auditor(model=ScriptedModel([answer])).stream("go"))
    partials = [event for event in events if event.kind == "partial_output"]
    first, last = partials[0].output, partials[-1].output
    assert (first.id, first.text, type(first).__name__) == (None, None, "AuditorPartialFinding")
    assert any(each.output.text and len(each.output.text) < 30 for each in partials)
    assert (last.id, len(last.children), last.children[-1].text) == (answer.id, 300, leaf.text)
    assert response.final_output == answer
    assert len(partials) < 150 < sum(event.kind == "text_delta" for event in events) / 10
    assert TypeAdapter(Auditor.Event).validate_json(partials[5].model_dump_json()) == partials[5]


async def test_a_slow_reader_holds_the_model_back():
    class Talker:
        sent = 0

        async def complete(self, request):
            for self.sent in range(1000):
                await request.on_delta("text", "x")
            return reply(text="x" * 1000)

    model = Talker()
    async with Worker(model=model).stream("go") as run:
        await anext(run)
        await asyncio.sleep(0.02)
        assert 0 < model.sent < 100
        assert sum([event.kind == "text_delta" async for event in run]) == 1000


async def test_cancel_keeps_finished_work_and_the_conversation_goes_on():
    boss = boss_of(call("echo", size=1), call("crash"), call("hang"), call("gated"))
    async with boss.stream("go") as run:
        await boss.worker.started.wait()
        run.cancel()
        events = [event async for event in run]
    assert asyncio.all_tasks() == {asyncio.current_task()}
    worker = run.outcome.unfinished_agents[0].outcome
    assert (type(run.outcome), type(worker)) == (Boss.Cancelled, Worker.Cancelled)
    assert [record.output for record in worker.tool_responses] == [1]
    assert [failed.kind for failed in worker.failed_calls] == ["exception", "unknown", "not_run"]
    assert [event.call for event in events if event.kind == "tool_call_failed"] == worker.failed_calls
    assert "may or may not" in told(worker)[2]
    assert_round_trips(run.outcome)
    boss.model = ScriptedModel(["again"])
    assert (await boss("next", previous=Boss.restore(run.outcome.checkpoint()))).final_output == "again"


@pytest.mark.parametrize("stubborn", [False, True])
@pytest.mark.parametrize("streamed", [False, True])
async def test_cancelling_the_task(streamed, stubborn):
    boss = boss_of(call("hang", stubborn=stubborn))
    task = asyncio.create_task(collect(boss.stream("go")) if streamed else boss.run("go"))
    await boss.worker.started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert len(boss.model.requests) == len(boss.worker.model.requests) == 1


async def test_a_tool_that_swallows_a_cancel_does_not_shield_the_others():
    class Crowd(Worker):
        hang = tool(parallel=True)(Worker.hang)

    crowd = Crowd(model=calling(call("hang", stubborn=True), call("hang")), timeout=0.05)
    failed = await asyncio.wait_for(crowd.run("go"), 30)
    assert (failed.failure.kind, [each.kind for each in failed.failed_calls]) == ("timeout", ["unknown"])


async def test_leaving_the_block_cancels():
    async with boss_of(call("hang")).stream("go") as run:
        with pytest.raises(RuntimeError, match="has not ended"):
            _ = run.outcome
    assert run.outcome.status == "cancelled"
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_run_timeout():
    failed = await boss_of(call("echo", size=1), call("hang"), timeout=0.2).run("go")
    worker = failed.unfinished_agents[0].outcome
    assert (failed.failure.kind, len(worker.tool_responses), worker.failed_calls[0].kind) == (
        "timeout",
        1,
        "unknown",
    )


async def test_tool_timeouts_and_stray_exceptions():
    release = threading.Event()

    class Slow(BaseAgent):
        @tool(timeout=0.02)
        def blocked(self) -> bool:
            return release.wait(60)

        @tool(timeout=60)
        async def own_timeout(self) -> int:
            raise TimeoutError

        @tool
        async def stray_cancel(self) -> int:
            raise asyncio.CancelledError

        @tool
        def stray_stop(self) -> int:
            return next(iter([]))

        @tool
        def stray_exit(self) -> int:
            raise SystemExit(2)

        @tool(timeout=0.02)
        def lazy(self) -> Iterable[bool]:
            yield release.wait(60)

    calls = map(call, ["blocked", "lazy", "own_timeout", "stray_cancel", "stray_stop", "stray_exit"])
    response = await Slow(model=calling(*calls))("go")
    release.set()
    assert [failed.kind for failed in response.failed_calls] == ["unknown"] * 2 + ["exception"] * 4


async def test_parallel_calls_overlap():
    threads, tasks = threading.Barrier(40, timeout=60), asyncio.Barrier(40)

    class Crowd(BaseAgent):
        @tool(parallel=True)
        def in_thread(self) -> int:
            return threads.wait()

        @tool
        async def on_loop(self) -> int:
            return await tasks.wait()

    response = await Crowd(model=calling(*[call("in_thread"), call("on_loop")] * 40))("go")
    assert len(response.tool_responses) == 80


class Tracer(BaseAgent):
    @tool
    def in_thread(self) -> int:
        return request_id.get()

    @tool
    async def on_loop(self) -> int:
        await asyncio.sleep(0)
        return request_id.get()

    @tool
    def nested(self) -> int:
        return trace()[0]


def trace():
    response = Tracer(model=calling(call("in_thread"), call("on_loop"))).run_sync("go")
    return [record.output for record in response.tool_responses]


async def test_concurrent_runs_on_one_agent_stay_apart():
    agent = Tracer(model=calling(call("in_thread"), call("on_loop"), call("nested")))

    async def one(number):
        request_id.set(number)
        response = await agent(str(number))
        return response.messages[0].parts[0], [record.output for record in response.tool_responses]

    assert await asyncio.gather(*map(one, range(50))) == [(str(n), [n] * 3) for n in range(50)]


async def test_run_sync_inside_a_running_loop():
    request_id.set(7)
    assert trace() == [7, 7]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
def test_run_sync_in_a_forked_worker():
    request_id.set(7)
    assert trace() == [7, 7]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(trace).get(60) == [7, 7]
    assert trace() == [7, 7]


async def test_nested_runs_do_not_queue_behind_the_tools_that_started_them():
    every_thread_is_taken = threading.Barrier(256, timeout=60)

    class Outer(BaseAgent):
        @tool(parallel=True)
        def nested(self) -> list[int]:
            every_thread_is_taken.wait()
            return trace()

    request_id.set(7)
    response = await Outer(model=calling(*[call("nested")] * 256), timeout=120)("go")
    assert [record.output for record in response.tool_responses] == [[7, 7]] * 256
