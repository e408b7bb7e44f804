import asyncio
import os
import subprocess
import sys
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from modes.shop import Shop, offered, scripted, told
from rejoinder import BaseAgent, Blocked, hook, link, state, tool
from rejoinder.messages import Media
from rejoinder.store import RunStore
from rejoinder.testing import ScriptedModel, call


async def play(*scripts, agent=Shop, **fields):
    shop = agent(model=scripted(*scripts), tool_mode="code", **fields)
    return shop, await shop.run("go")


def python(program, *arguments):
    return subprocess.check_output(
        [sys.executable, "-c", program, *arguments], cwd=Path(__file__).parents[1], text=True, timeout=120
    )


def children():
    if not Path("/proc/self/task").is_dir():
        pytest.skip("needs /proc")
    return {pid for file in Path("/proc/self/task").glob("*/children") for pid in file.read_bytes().split()}


async def test_each_call_is_a_typed_record_and_the_script_gets_public_json():
    shop, response = await play(
        'order = await lookup_order(7)\nprint("hi")\n[order, await log_in(password="hunter2")]'
    )
    order, session = response.tool_responses
    assert (order.order_id, order.output.total, order.call_depth) == (7, Decimal("9.50"), 0)
    assert session.output is True
    assert told(response).content == (
        'Printed:\nhi\n\nResult:\n[{"id":7,"total":"9.50","placed":"2026-01-02","from":"Oslo",'
        '"card":"**********"},true]'
    )
    assert offered(shop.model) == [["run_code"]] * 2
    stubs = shop.model.requests[0].offer.tools[0].description
    assert "async def lookup_order(order_id: int) -> Order:" in stubs
    restored = Shop.restore(response.checkpoint())
    assert restored.tool_responses == response.tool_responses
    for dump in (response.model_dump_json(), restored.model_dump_json()):
        assert "hunter2" not in dump and "run_code" not in dump


@pytest.mark.parametrize(
    "mistake",
    ['await lookup_order("7")', '(await lookup_order(7))["totl"]', "lookup_order(7)", "await nope()", "("],
)
async def test_a_mistake_goes_back_before_anything_runs(mistake):
    shop, response = await play(f"await lookup_order(1)\n{mistake}")
    assert (response.status, shop.log, response.failed_calls) == ("completed", [], [])
    assert told(response).is_error and "main.py:2" in told(response).content


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("while True: pass", "time limit"),
        ('"a" * 10**10', "memory limit"),
        ("open({file!r}).read()", "Permission denied"),
        ("import pathlib\npathlib.Path({file!r}).read_text()", "Permission denied"),
        ('import os\nos.environ["SHOP_KEY"]', "not supported"),
        ("import time\ntime.sleep(1000)", "not supported"),
        ("import time\ntime.time()", "not supported"),
        ("import socket", "socket"),
        ("def f(): return f()\nf()", "RecursionError"),
        ("a = []\nfor _ in range(100_000): a = [a]\na", "JSON"),
        ("import asyncio\nawait asyncio.gather(*[lookup_order(n) for n in range(1001)])", "1,000 calls"),
    ],
)
async def test_a_runaway_script_fails_and_the_run_goes_on(code, reason, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "kept-out")
    (file := tmp_path / "key").write_text("kept-out", encoding="utf-8")
    before = children()
    _, response = await play(code.format(file=str(file)))
    assert response.final_output == "done"
    assert told(response).is_error and reason in told(response).content
    assert "kept-out" not in told(response).content
    assert children() == before


@pytest.mark.parametrize(
    "code", ['"a" * 10**7', 'print("a" * 10**7)', "a: list = [1]\nfor _ in range(40): a = [a, a]\na"]
)
async def test_output_is_cut(code):
    _, response = await play(code)
    assert len(told(response).content) < 21_000 and "the limit is 20,000" in told(response).content


async def test_a_script_that_fails_halfway_says_what_took_effect():
    _, response = await play(
        "import asyncio\nawait lookup_order(1)\nawait asyncio.gather(refund(1), lookup_order(-1))"
    )
    assert response.status == "completed"
    assert "RuntimeError: lookup_order: No such order." in told(response).content
    assert told(response).content.endswith(
        '- lookup_order {"order_id":1}: took effect\n- refund {"order_id":1}: did not run\n'
        '- lookup_order {"order_id":-1}: may have taken effect'
    )
    assert [each.kind for each in response.failed_calls] == ["not_run", "tool_error"]


async def test_so_does_one_whose_run_is_cut_off():
    before = children()
    shop = Shop(model=scripted("await lookup_order(1)\nwhile True: pass"), tool_mode="code")
    async with shop.stream("go") as run:
        async for event in run:
            if event.kind == "tool_call_end":
                run.cancel()
    assert run.outcome.status == "cancelled"
    assert told(Shop.restore(run.outcome.checkpoint())).content.endswith('{"order_id":1}: took effect')
    assert children() == before


BRANCHES = """
import asyncio, random
order = []
async def branch(seconds: float, label: str):
    order.append(await wait(seconds, label))
    sum(range(200_000))
    await wait(0, f"{label}{len(order)}{random.random()}")
await asyncio.gather(branch(0.2, "slow"), branch(0, "fast"))
await refund(1, reason=",".join(order))
"""
RESUME = """
import sys
from modes.shop import *
paused = Shop.restore(sys.argv[1])
shop = Shop(model=scripted(""), tool_mode=sys.argv[2])
done = shop.resume_sync(paused, paused.pending[0].approve())
print(shop.log, len(done.tool_responses), done.tool_responses[-1].reason, told(done).content)
"""


@pytest.mark.parametrize("mode", ["code", "direct"])
async def test_a_script_pauses_and_goes_on_in_another_process(mode):
    before = children()
    _, paused = await play(BRANCHES)
    assert [each.reason for each in paused.pending] == ["fast,slow"]
    assert children() == before
    assert python(RESUME, paused.checkpoint(), mode) == "[('refund', 1)] 5 fast,slow refunded\n"


CRASH = """
import asyncio, os, sys
from modes.shop import *
from rejoinder.store import RunStore
async def main():
    shop = Shop(model=scripted(sys.argv[2]), tool_mode="code")
    store = RunStore(sys.argv[1], lease_seconds=0.3)
    held = await store.start(shop, "go")
    running = asyncio.create_task(held.finish())
    while len(shop.log) < 2:
        await asyncio.sleep(0.01)
    print(held.run_id, end="", flush=True)
    os._exit(0)
asyncio.run(main())
"""


async def test_a_script_is_recovered_after_a_crash_with_nothing_repeated(tmp_path):
    code = (
        'await lookup_order(1)\ntry: await wait(600, "a")\nexcept RuntimeError as error: print(error)\n'
        "await lookup_order(2)\nawait refund(2)"
    )
    run_id = python(CRASH, url := f"sqlite:///{tmp_path / 'runs.db'}", code)
    shop = Shop(model=scripted(code), tool_mode="code")
    with closing(RunStore(url)) as store:
        while (run := await store.get(Shop, run_id)).status == "running":
            await asyncio.sleep(0.1)
        paused = await store.recover(shop, run)
        response = await store.resume(shop, await store.get(Shop, run_id), paused.pending[0].approve())
        assert (await store.get(Shop, run_id)).outcome.tool_responses == response.tool_responses
    assert shop.log == [("lookup", 2), ("refund", 2)]
    assert "wait: The call was cut off" in told(response).content


async def test_decisions_come_one_at_a_time_and_a_denial_can_be_caught():
    shop, paused = await play(
        "import asyncio\nasync def pay(n: int):\n  try: return await refund(n)\n"
        "  except RuntimeError as error: return str(error)\nawait asyncio.gather(pay(1), pay(2))"
    )
    paused = await shop.resume(paused, paused.pending[1].deny("no"))
    response = await shop.resume(Shop.restore(paused.checkpoint()), paused.pending[0].approve())
    assert told(response).content == '["refunded","refund: The call was denied: no"]'
    assert shop.log == [("refund", 1)]


async def test_the_scripts_of_one_reply_run_in_order():
    scripts = ['await wait(0.3, "a")\nawait lookup_order(1)', "await lookup_order(2)"]
    shop = Shop(
        model=ScriptedModel([[call("run_code", code=each) for each in scripts], "."]), tool_mode="code"
    )
    await shop("go")
    assert shop.log == [("wait", "a"), ("lookup", 1), ("lookup", 2)]


class Desk(BaseAgent):
    shop: Shop
    judge: Shop = link(offered=False)
    expert: Shop = link(handoff=True)

    @tool(private=True)
    def pin(self) -> str:
        return "1234"

    @tool(final=True)
    def close(self) -> str:
        return "closed"


def desk(*steps, shop=("hello",)):
    links = {"judge": Shop(), "expert": Shop(model=ScriptedModel(["expert"]))}
    return Desk(model=ScriptedModel(steps), tool_mode="code", shop=Shop(model=ScriptedModel(shop)), **links)


async def test_a_link_is_a_function_and_can_pause_the_script():
    script = call("run_code", code='[await shop(prompt="hi"), await pin()]')
    agent = desk(script, call("close"), shop=[call("refund", order_id=3), "paid"])
    paused = Desk.restore((await agent.run("go")).checkpoint())
    response = await agent.resume(paused, paused.pending[0].approve())
    assert (response.final_output, response.agent_responses[0].final_output) == ("closed", "paid")
    assert response.messages[2].content == '["paid","1234"]'
    assert [each.tool for each in response.tool_responses] == ["close"]
    assert offered(agent.model)[0] == ["run_code", "close", "expert"]


@pytest.mark.parametrize("code", ['await judge(prompt="hi")', "await expert()", "await close()"])
async def test_what_is_not_a_function(code):
    response = await desk(call("run_code", code=code), "done")("go")
    assert "unresolved-reference" in told(response).content


async def test_a_handoff_does_not_pass_on_scripts():
    agent = desk(call("run_code", code="await pin()"), call("expert"))
    assert (await agent("go")).final_output == "expert"
    assert [each.role for each in agent.expert.model.requests[0].messages] == ["user"]


class Guarded(Shop):
    @hook.model
    async def no_logging_in(self, request, proceed):
        return await proceed(request.replace(tools=request.offer.names - {"log_in"}))

    @hook.tool
    async def not_13(self, call, proceed):
        if getattr(call, "order_id", 0) == 13:
            raise Blocked("Unlucky.")
        return await proceed()


async def test_a_tool_that_a_hook_withholds_is_out_of_reach_after_a_pause_too():
    shop, response = await play('await log_in("x")', agent=Guarded)
    assert "log_in" not in shop.model.requests[0].offer.tools[0].description
    assert "unresolved-reference" in told(response).content
    shop, paused = await play('await refund(1)\nawait log_in("x")  # type: ignore', agent=Guarded)
    paused = Guarded.restore(paused.checkpoint())
    response = await shop.resume(paused, paused.pending[0].approve())
    assert "NameError" in told(response).content
    assert [each.tool for each in response.tool_responses] == ["refund"]


async def test_a_tool_hook_can_end_the_run():
    shop, outcome = await play(
        "try: await lookup_order(13)\nexcept RuntimeError: await lookup_order(1)", agent=Guarded
    )
    assert (outcome.failure.kind, shop.log) == ("blocked", [])


class Cart(BaseAgent):
    items: list[str] = state()

    @tool
    def add(self, sku: str) -> None:
        self.items.append(sku)

    @tool(when=lambda self: bool(self.items))
    def checkout(self) -> int:
        return len(self.items)


async def test_when_is_asked_just_before_each_call():
    cart, response = await play("await checkout()", 'await add("a")\nawait checkout()', agent=Cart)
    assert [(each.tool, each.kind) for each in response.failed_calls] == [("checkout", "not_run")]
    assert told(response).content == "1"
    shown = ["def checkout" in each.offer.tools[0].description for each in cart.model.requests]
    assert shown == [False, False, True]


class Node(BaseModel):
    kind: Literal["leaf", "twig"]
    at: tuple[int, int]
    below: list["Node"] = []


class Odd(BaseAgent):
    @tool(name="sum")
    def total(self, tree: Node) -> Node:
        '''Says """ and \\ and goes on.'''
        return tree

    @tool(name="photo.take")
    def photo(self, n: int) -> Media:
        return Media.image(b"\xff\xfe\xfd picture" * n, "image/png")


async def test_awkward_names_and_types():
    _, response = await play(
        'f = sum_\nnode: Node = await f(Node(kind="twig", at=[1, 2],'
        ' below=[{"kind": "leaf", "at": [3, 4]}]))\n'
        'sum(node["below"][0]["at"])',
        agent=Odd,
    )
    assert told(response).content == "7"
    assert response.tool_responses[0].tree.below[0].at == (3, 4)


async def test_the_model_is_shown_the_media_that_a_script_gives_back():
    _, response = await play("await photo_take(1)\nawait photo_take(9000)", agent=Odd)
    result = told(Odd.restore(response.checkpoint()))
    assert result.media == (response.tool_responses[1].output,)
    assert "(attachment 1)" in result.content and len(result.content) < 200


FORK = """
import asyncio, os
from modes.shop import *
shop = Shop(model=scripted('(await lookup_order(4))["id"]'), tool_mode="code")
def both():
    print(told(shop.run_sync("go")).content, told(asyncio.run(shop.run("go"))).content, flush=True)
both()
if not (child := os.fork()):
    both()
    os._exit(0)
os.waitpid(child, 0)
both()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_scripts_run_on_any_loop_and_after_a_fork():
    assert python(FORK) == "4 4\n" * 3


GEVENT = """
from gevent import monkey, joinall, spawn
monkey.patch_all()
from modes.shop import *
shop = Shop(model=scripted('(await lookup_order(4))["id"]'), tool_mode="code")
print(*(told(each.value).content for each in joinall([spawn(shop.run_sync, text) for text in "ab"])))
"""


def test_scripts_run_under_gevent():
    assert python(GEVENT) == "4 4\n"


async def test_many_runs_at_once():
    shop = Shop(model=scripted('(await lookup_order(4))["id"]'), tool_mode="code")
    assert [told(each).content for each in await asyncio.gather(*map(shop, "abcd"))] == ["4"] * 4


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(ImportError, match=r"pip install 'rejoinder\[code\]'"):
        Shop(tool_mode="code")
