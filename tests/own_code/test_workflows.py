import asyncio
import itertools
import os
import subprocess
import sys
from collections import Counter
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, SecretStr

from rejoinder import BaseAgent, CallFailed, Context, ToolError, Workflow, hook, state, tool
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, collect


class Brief(BaseModel):
    topics: list[str]


class Writer(BaseAgent):
    @tool(needs_approval=True)
    def buy_photo(self) -> int:
        return 1


class Article(Workflow[list[str], Brief]):
    writer: Writer
    sent: list = []
    count: int = state(public=True)

    @tool(needs_approval=True)
    async def publish(self, text: str, context: Context, key: SecretStr = SecretStr("")) -> list[str]:
        self.sent.append((text, key.get_secret_value()))
        self.count += 1
        return [text]

    async def flow(self, input: Brief) -> list[str]:
        drafts = await asyncio.gather(*map(self.writer, input.topics))
        urls = await self.publish(drafts[0].final_output, key=SecretStr("MARKER"))
        urls.append("changed by flow")
        return urls


async def test_a_workflow_pauses_in_its_links_and_tools_and_gives_the_same_tree():
    article = Article(writer=Writer(model=calling(call("buy_photo"), then="draft")))
    events, outcome = await collect(article.stream(Brief(topics=["a", "b"])))
    waited = []
    while outcome.status == "paused":
        assert_round_trips(outcome) if len(waited) < 2 else None
        waited.append([each.tool_ref for each in outcome.pending])
        paused = Article.restore(outcome.checkpoint())
        more, outcome = await collect(article.stream_resume(paused, paused.pending[0].approve()))
        events += more
    assert waited == [["Writer.buy_photo"] * 2, ["Writer.buy_photo"], ["Article.publish"]]
    assert (outcome.final_output, article.sent) == (["draft", "changed by flow"], [("draft", "MARKER")])
    assert (outcome.tool_responses[0].output, outcome.state.count, outcome.model) == (["draft"], 1, None)
    assert (len(outcome.agent_responses), outcome.usage.model_calls) == (2, 4)
    assert sum(event.kind == "tool_call_end" for event in events) == 3
    assert not any("MARKER" in each.model_dump_json() for each in (*events, outcome))


class Steps(Workflow[Any]):
    code: Any
    effects: Any
    writer: Writer | None = None

    @tool(parallel=True)
    async def work(self, name: str = "", seconds: float = 0) -> str:
        await asyncio.sleep(seconds)
        self.effects.append(name)
        if name == "bad":
            raise ToolError("It broke.")
        return f"{name}{self.effects.count(name)}"

    @tool(needs_approval=True, parallel=True)
    async def gate(self, name: str = "") -> str:
        return await self.work(name)

    async def flow(self, input):
        return await self.code(self)


def finish(code, later=None, **fields):
    """Run it, and approve all that it asks. `later` is the code after the first pause."""
    steps = Steps(code=code, effects=[], timeout=30, **fields)
    outcome = steps.run_sync("go")
    steps.code = later or code
    while outcome.status == "paused":
        paused = Steps.restore(outcome.checkpoint())
        outcome = steps.resume_sync(paused, [each.approve() for each in paused.pending])
    assert Steps.restore(outcome.checkpoint()) == outcome
    return outcome, steps.effects


def test_results_come_back_in_the_order_in_which_they_first_finished():
    async def code(self):
        async def branch(seconds):
            await self.work(f"wait {seconds}", seconds)
            return await self.work("same")

        results = await asyncio.gather(branch(0.05), branch(0))
        return [*results, await self.gate()]

    assert finish(code)[0].final_output == ["same2", "same1", "1"]


def test_a_failed_call_raises_in_flow():
    async def code(self):
        caught = []
        for attempt in (self.work("bad"), self.work(name=[]), self.writer("go")):
            try:
                await attempt
            except CallFailed as error:
                caught.append(error.call.kind if error.call else error.outcome.failure.kind)
        await self.gate()
        return caught

    async def careless(self):
        await self.work("bad")

    writer = Writer(model=calling(), max_turns=0)
    assert finish(code, writer=writer)[0].final_output == ["tool_error", "invalid_arguments", "turn_limit"]
    assert finish(careless)[0].failure.message == "Steps.work failed [tool_error]: It broke."


async def test_a_pause_waits_for_every_branch_and_cannot_be_caught():
    async def code(self):
        async def stubborn():
            try:
                await self.gate()
            except BaseException:
                await self.work("caught")

        async def slow():
            await asyncio.sleep(0.05)
            await self.work("slow", 0.05)

        await asyncio.gather(stubborn(), slow())

    steps = Steps(code=code, effects=[])
    assert ((await steps.run("go")).status, steps.effects) == ("paused", ["slow"])
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def before(self):
    await self.work("a")
    await self.gate("pay")


async def other_arguments(self):
    await self.work("b")
    await self.gate("pay")


async def ends_early(self):
    await self.work("a")


@pytest.mark.parametrize("after", [other_arguments, ends_early])
def test_code_that_takes_another_way_runs_nothing(after):
    failed, effects = finish(before, after)
    assert (failed.failure.kind, effects) == ("diverged", ["a"])


def test_a_secret_that_differs_is_another_call():
    keys = itertools.count()

    class Login(Workflow):
        @tool(needs_approval=True)
        async def log_in(self, key: SecretStr) -> str: ...

        async def flow(self, input):
            return await self.log_in(SecretStr(str(next(keys))))

    paused = Login().run_sync("go")
    assert Login().resume_sync(paused, paused.pending[0].approve()).failure.kind == "diverged"


SCRIPT = """
import pathlib
from pydantic import BaseModel
from rejoinder import Workflow, tool

class Tags(BaseModel):
    names: set[str]

class Tagger(Workflow[int]):
    @tool(needs_approval=True)
    async def tag(self, tags: Tags, counts: dict[str, int]) -> int:
        return len(tags.names)

    async def flow(self, input):
        return await self.tag(Tags(names=set(input)), dict.fromkeys(set(input), 1))

saved = pathlib.Path("checkpoint")
if __name__ == "__main__":
    saved.write_text(Tagger().run_sync("abcdefgh").checkpoint())
else:
    paused = Tagger.restore(saved.read_text())
    print(Tagger().resume_sync(paused, paused.pending[0].approve()))
"""


def test_calls_match_in_a_process_that_loads_the_module_another_way(tmp_path):
    (tmp_path / "tagger.py").write_text(SCRIPT, encoding="utf-8")
    said = [
        subprocess.check_output(
            [sys.executable, *how], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for how, seed in ((["tagger.py"], "1"), (["-c", "import tagger"], "2"))
    ]
    assert said[1].strip() == b"8"


def test_flow_may_sleep_race_and_time_out():
    async def code(self):
        await asyncio.sleep(0.01)
        try:
            await asyncio.wait_for(self.work("never", 20), 0.05)
        except TimeoutError:
            racers = [
                asyncio.create_task(self.work(name, wait)) for name, wait in (("slow", 20), ("fast", 0))
            ]
            done, [loser] = await asyncio.wait(racers, return_when=asyncio.FIRST_COMPLETED)
            loser.cancel()
        return [done.pop().result(), await self.gate()]

    response, effects = finish(code)
    assert (response.final_output, effects) == (["fast1", "1"], ["fast", ""])
    assert [each.kind for each in response.failed_calls] == ["unknown"] * 2


def test_when_flow_ends_its_running_calls_finish():
    async def code(self):
        await asyncio.gather(self.work("slow", 0.05), self.work("bad"), self.gate())

    failed, effects = finish(code)
    assert (effects, [each.kind for each in failed.failed_calls]) == (
        ["bad", "slow"],
        ["tool_error", "not_run"],
    )


async def test_cancelling_leaves_no_task():
    async def code(self):
        await asyncio.gather(self.work("a"), self.work("b", 20), asyncio.sleep(20))

    async with Steps(code=code, effects=[]).stream("go") as run:
        async for event in run:
            if event.kind == "tool_call_end":
                run.cancel()
    assert (run.outcome.status, [each.kind for each in run.outcome.failed_calls]) == (
        "cancelled",
        ["unknown"],
    )
    assert asyncio.all_tasks() == {asyncio.current_task()}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (lambda self: Writer(model=calling())("go"), "only await its links"),
        (lambda self: self.writer.stream("go"), "only await its links"),
        (lambda self: self.writer.run_sync("go"), "only await its links"),
    ],
)
def test_what_could_not_be_replayed_is_refused(code, words):
    assert words in str(finish(code, writer=Writer(model=calling()))[0].exception)


def test_limits_hooks_and_types_hold():
    class Loop(Workflow[int]):
        writer: Writer
        count: int = state()

        @hook.output
        def double(self, output: int) -> int:
            return output * 2

        async def flow(self, input):
            while input == "forever":
                await self.writer("go")
            return self.count if input == "state" else input

    loop = Loop(model=ScriptedModel(["text"]), writer=Writer(), token_limit=100)
    assert (loop.run_sync("2").final_output, loop.run_sync("x").failure.kind) == (4, "invalid_output")
    assert loop.run_sync("forever").failure.kind == "token_limit"
    assert "use it in a tool" in str(loop.run_sync("state").exception)


def test_a_workflow_can_be_linked():
    class Editor(BaseAgent):
        article: Article

    article = Article(writer=Writer(model=ScriptedModel(["draft"])))
    editor = Editor(model=calling(call("article", topics=["a"])), article=article)
    paused = Editor.restore(editor.run_sync("go").checkpoint())
    assert editor.resume_sync(paused, paused.pending[0].approve()).agent_responses[0].state.count == 1


LEAVES = st.tuples(
    st.sampled_from(["work", "same", "same", "bad", "gate", "gate", "link"]), st.integers(0, 30)
)
PLANS = st.recursive(
    LEAVES, lambda inner: st.tuples(st.sampled_from(["each", "all"]), st.lists(inner, min_size=1, max_size=3))
)


class Planned(Workflow[Any]):
    """Each effect gives a ticket of its own. `held` notes which branch was given which."""

    plan: Any
    effects: Any
    held: Any
    stops: bool
    writer: Writer

    async def _effect(self, name, passes):
        for _ in range(passes):
            await asyncio.sleep(0)
        self.effects.append(name)
        if name == "bad":
            raise ToolError("no")
        return len(self.effects)

    @tool(parallel=True)
    async def work(self, name: str, passes: int) -> int:
        return await self._effect(name, passes)

    @tool(parallel=True, needs_approval=lambda self: self.stops)
    async def gate(self, name: str) -> int:
        return await self._effect(name, 0)

    async def flow(self, input):
        return await self.follow(self.plan, "")

    async def follow(self, plan, place):
        kind, inner = plan
        if kind in ("each", "all"):
            parts = (self.follow(each, f"{place}/{n}") for n, each in enumerate(inner))
            return await asyncio.gather(*parts) if kind == "all" else [await part for part in parts]
        if kind == "link":
            return (await self.writer("same")).final_output
        try:
            name, passes = (place, inner) if kind == "work" else (kind, 0)
            ticket = await (self.gate(name) if kind == "gate" else self.work(name, passes))
        except CallFailed as error:
            return error.call.kind
        assert self.held.setdefault(place, ticket) == ticket
        return place


@settings(max_examples=200)
@given(st.lists(PLANS, min_size=2, max_size=3), st.randoms(use_true_random=False))
def test_a_workflow_that_is_stopped_anywhere_ends_as_one_that_is_not(plans, random):
    def planned(stops):
        writer = Writer(model=calling(call("buy_photo")) if stops else ScriptedModel(["done"]))
        return Planned(plan=("all", plans), effects=[], held={}, stops=stops, writer=writer, timeout=30)

    straight, stopped = planned(False), planned(True)
    expected, outcome = straight.run_sync("go"), stopped.run_sync("go")
    while outcome.status == "paused":
        paused = Planned.restore(outcome.checkpoint())
        some = random.sample([*paused.pending], random.randint(0, len(paused.pending)))
        outcome = stopped.resume_sync(paused, [each.approve() for each in some or paused.pending[:1]])
    assert outcome.status == expected.status == "completed", outcome.exception
    assert (outcome.final_output, Counter(stopped.effects)) == (
        expected.final_output,
        Counter(straight.effects),
    )
    assert sorted(stopped.held.values()) == sorted(each.output for each in outcome.tool_responses)
    assert len(outcome.agent_responses) == len(expected.agent_responses)
