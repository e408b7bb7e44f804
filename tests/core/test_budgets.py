"""Token and cost limits hold however many runs are under way, and whoever starts them."""

import asyncio

import pytest

from rejoinder import BaseAgent, tool
from rejoinder.messages import TokenUsage
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import calling, reply


class Slow:
    def __init__(self, tokens):
        self.usage, self.calls = TokenUsage(tokens, 0, cost_usd=tokens / 1000), []

    async def complete(self, request):
        self.calls.append(request)
        await asyncio.sleep(0.005)
        return reply(text="found", usage=self.usage)


class Scout(BaseAgent): ...


class Lead(BaseAgent):
    scout: Scout

    @tool
    async def awaited(self) -> str:
        return (await Scout(model=self.scout.model).run("go")).status

    @tool(parallel=True)
    def on_a_thread(self) -> str:
        return Scout(model=self.scout.model).run_sync("go").status

    @tool(parallel=True)
    async def blocking_the_loop(self) -> str:
        await asyncio.sleep(0.001)
        return self.on_a_thread()


def lead(calls, scouts, own_tokens=2000, **limit):
    usage = TokenUsage(own_tokens, 0, cost_usd=own_tokens / 1000)
    return Lead(model=ScriptedModel([calls, "done"], usage=usage), scout=Scout(model=scouts), **limit)


@pytest.mark.parametrize("limit", [{"token_limit": 20_000}, {"cost_limit": 20}], ids=str)
@pytest.mark.parametrize("way", [call("scout", prompt="go"), call("awaited"), call("on_a_thread")], ids=str)
def test_a_limit_is_passed_by_one_call_at_most(way, limit):
    scouts = Slow(2000)
    failed = lead([way] * 100, scouts, **limit).run_sync("go")
    assert (failed.failure.kind, len(scouts.calls)) == (*limit, 9)
    assert (failed.usage.total_tokens, failed.usage.cost_usd, failed.usage.model_calls) == (20_000, 20, 10)
    assert Lead.restore(failed.checkpoint()) == failed


@pytest.mark.parametrize("limit", [{"token_limit": 200_000}, {"cost_limit": 200}], ids=str)
def test_a_model_that_is_dearer_than_any_so_far_gets_16_calls_at_first(limit):
    scouts = Slow(50_000)
    lead([call("scout", prompt="go")] * 100, scouts, own_tokens=10, **limit).run_sync("go")
    assert 4 <= len(scouts.calls) <= 16


def test_links_run_at_once_while_the_limit_is_far():
    barrier = asyncio.Barrier(10)

    class Together:
        async def complete(self, request):
            await barrier.wait()
            return reply(text="found", usage=TokenUsage(5, 5))

    agent = lead([call("scout", prompt="go")] * 10, Together(), token_limit=100_000, timeout=30)
    assert len(agent.run_sync("go").agent_responses) == 10


def test_a_run_that_blocks_the_loop_does_not_wait_for_calls_on_it():
    calls = [call("scout", prompt="go"), call("blocking_the_loop")]
    response = lead(calls, Slow(10), own_tokens=10, token_limit=500).run_sync("go")
    assert (response.tool_responses[0].output, response.usage.total_tokens) == ("completed", 40)


async def test_a_run_that_outlives_the_one_that_started_it_stands_alone():
    go, tasks = asyncio.Event(), []

    async def later():
        await go.wait()
        return await Scout(model=Slow(1)).run("go")

    class Starter(BaseAgent):
        @tool
        async def start(self) -> None:
            tasks.append(asyncio.create_task(later()))

    response = await Starter(model=calling(call("start")), token_limit=30)("go")
    before = response.checkpoint()
    go.set()
    assert ((await tasks[0]).status, response.checkpoint()) == ("completed", before)


def test_attempts_that_were_paid_for_count_in_a_failed_run():
    error = ModelError("provider_error", "No reply.")
    error.billed = reply(usage=TokenUsage(7, 1))
    assert Scout(model=ScriptedModel([error])).run_sync("go").usage.total_tokens == 8
