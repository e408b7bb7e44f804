import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, TypeAdapter

from rejoinder import BaseAgent, Blocked, Context, Media, Retry, ToolError, ToolRequest, hook, tool
from rejoinder.messages import AssistantMessage, ToolCall
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, collect, reply, told


class Order(BaseModel):
    id: int
    note: str = ""


def text_of(events):
    return "".join(event.text for event in events if event.kind == "text_delta")


class Desk(BaseAgent):
    @hook.input
    def redact(self, input: str) -> str:
        return input.replace("4111", "####")

    @hook.input
    async def on_topic(self, input: str, context: Context) -> None:
        if "crypto" in input:
            raise Blocked(f"Not in run {context.run_id}.")


async def test_input_is_replaced_or_blocked_before_anything_holds_it():
    model, image = ScriptedModel(["ok"]), Media.image(b"1", "image/png")
    response = await Desk(model=model)(["card 4111", image])
    assert [*model.requests[0].messages[0].parts] == ["card ####", image]
    blocked = await Desk(model=model).run(lambda _: ["about", image, "crypto"], response)
    assert (blocked.failure.kind, blocked.failure.message) == ("blocked", f"Not in run {blocked.run_id}.")
    assert (len(model.requests), blocked.new_messages) == (1, [])
    assert not any(word in blocked.checkpoint() for word in ("card 4111", "crypto"))
    assert (await Desk(model=model).run("next", Desk.restore(blocked.checkpoint()))).status == "completed"


def test_an_input_model_may_be_changed_in_place():
    class Intake(BaseAgent[str, Order]):
        @hook.input
        def redact(self, input: Order) -> None:
            input.note = ""

    given = Order(id=1, note="MARKER")
    assert "MARKER" not in Intake(model=ScriptedModel(["ok"])).run_sync(given).checkpoint()
    assert given.note == "MARKER"


def test_hooks_nest_with_a_base_class_outside_and_an_override_in_its_place():
    seen = []

    def noting(name):
        class Noting:
            pass

        for kind in ("input", "output"):
            setattr(Noting, f"{name}_{kind}", getattr(hook, kind)(lambda self, value: seen.append(name)))
        return Noting

    class Top(noting("left"), noting("right"), noting("gone"), BaseAgent):
        gone_input = gone_output = None

        @hook.input
        @hook.output
        def own(self, value):
            seen.append("own")

        def left_input(self, value):
            seen.append("override")

    Top(model=ScriptedModel(["ok"])).run_sync("go")
    assert seen == ["override", "right", "own", "own", "left", "right"]


class Checked(BaseAgent[Order]):
    @hook.output
    def is_real(self, output: Order) -> Any:
        if output.id == 0:
            raise Retry(f"No order has the note {output.note}.")
        return {"id": 2, "note": "replaced"} if output.id == 1 else "junk" if output.id < 0 else None


async def test_a_refused_answer_is_only_in_the_transcript():
    wrong = Order(id=0, note="MARKER")
    events, response = await collect(Checked(model=ScriptedModel([wrong, Order(id=1)])).stream("go"))
    assert response.final_output == Order(id=2, note="replaced")
    assert "No order has the note" in response.messages[2].parts[0]
    assert text_of(events) == response.final_output.model_dump_json()
    assert [event.output.note for event in events if event.kind == "partial_output"] == ["replaced"]
    events, failed = await collect(Checked(model=ScriptedModel([wrong] * 9)).stream("go"))
    assert (failed.failure.kind, failed.usage.model_calls) == ("invalid_output", 3)
    assert not any("MARKER" in each.model_dump_json() for each in (*events, failed))


def test_a_replacement_is_validated():
    assert Checked(model=ScriptedModel([Order(id=-1)])).run_sync("go").failure.kind == "exception"


async def test_a_streaming_output_hook_takes_an_answer_back():
    class Chat(BaseAgent):
        @hook.output(stream=True)
        def polite(self, output: str) -> None:
            if output == "No":
                raise Retry("Be polite.")

    events, _ = await collect(Chat(model=ScriptedModel(["No", "Sorry"])).stream("go"))
    assert [getattr(event, "text", event.kind) for event in events[1:-1]] == [
        "No",
        "output_rejected",
        "Sorry",
    ]
    assert TypeAdapter(Chat.Event).validate_json(events[2].model_dump_json()) == events[2]
    assert "output_rejected" not in str(TypeAdapter(Checked.Event).json_schema())


def around_model(function, **options):
    class Wrapped(BaseAgent):
        wrap = hook.model(function)

        @tool
        def ping(self) -> str:
            return "pong"

    return Wrapped(**options)


def test_a_cut_request_is_made_valid_and_the_transcript_stays_whole():
    async def last_two(self, request, proceed):
        del request.messages[: -1 if request.turn == 1 else -2]
        return await proceed(request)

    thought = reply(call("ping"), thinking="Hmm", native={"signed": 1})
    model = ScriptedModel([thought, thought, "done"])
    response = around_model(last_two, model=model).run_sync("go")
    sent = [[message.role for message in request.messages] for request in model.requests]
    assert sent == [["user"], ["user"], ["user", "assistant", "tool"]]
    assert (model.requests[2].messages[1].native, response.messages[3].native) == (None, {"signed": 1})
    assert len(response.messages) == 6


async def test_each_proceed_counts_and_is_the_same_turn():
    other = ScriptedModel(["aside"], name="other")

    async def twice(self, request, proceed):
        aside = await proceed(request.replace(model=other, tools=[], instructions="Aside", stream=False))
        answer = await proceed(request.replace(stream=False))
        return replace(answer, text=f"{aside.text}, {answer.text}")

    agent = around_model(twice, model=ScriptedModel([reply(text="main", native={"a": 1})]), max_turns=1)
    events, response = await collect(agent.stream("go"))
    assert (response.final_output, text_of(events), response.usage.model_calls) == ("aside, main",) * 2 + (2,)
    assert (other.requests[0].offer.tools, other.requests[0].instructions) == ((), "Aside")
    assert response.last_response.native is None
    agent.token_limit = 10
    assert (await agent.run("go")).failure.kind == "token_limit"


def test_a_hook_may_answer_for_the_model_but_not_past_max_turns():
    async def canned(self, request, proceed):
        return AssistantMessage(calls=(ToolCall("", "ping", "{}"),))

    failed = around_model(canned, model=ScriptedModel([]), max_turns=3).run_sync("go")
    assert (failed.failure.kind, len(failed.tool_responses), failed.usage.model_calls) == ("turn_limit", 3, 0)


def test_a_tool_that_a_hook_withheld_does_not_run():
    async def no_tools(self, request, proceed):
        return await proceed(request.replace(tools=[]))

    response = around_model(no_tools, model=calling(call("ping"))).run_sync("go")
    assert ([each.kind for each in response.failed_calls], response.tool_responses) == (["not_run"], [])


def test_an_edit_beats_what_was_decoded():
    class Editor(BaseAgent[Order]):
        @hook.model
        async def edit(self, request, proceed):
            return replace(await proceed(request), text='{"id": 2}')

    model = ScriptedModel([reply(text='{"id": 1, "note": null}', decoded='{"id": 1}')])
    assert Editor(model=model).run_sync("go").final_output.id == 2


async def test_a_hook_cannot_swallow_the_runs_timeout():
    async def stubborn(self, request, proceed):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(30)
        return reply(text="late")

    assert (await around_model(stubborn, model=calling(), timeout=0.01).run("go")).failure.kind == "timeout"


def test_a_models_error_passes_through_a_hook():
    async def plain(self, request, proceed):
        return await proceed(request)

    failed = around_model(plain, model=ScriptedModel([ModelError("rate_limit", "Wait.")])).run_sync("go")
    assert failed.failure.kind == "rate_limit"


def around_tool(function, *calls, **options):
    class Wrapped(BaseAgent):
        ran: list = []
        wrap = hook.tool(function)

        @tool(**options)
        def pay(self, sums: list[int]) -> Annotated[int, AfterValidator(lambda n: n * 2)]:
            self.ran.append([*sums])
            sums.clear()
            return 1

    agent = Wrapped(model=calling(*calls or [call("pay", sums=["5"])]))
    return agent.run_sync("go"), agent.ran


async def meddle(self, call: ToolRequest, proceed: hook.NextTool):
    call.sums.append(6)
    return await proceed()


async def cached(self, call, proceed):
    return "21"


async def twice(self, call, proceed):
    await proceed()
    return await proceed()


async def junk(self, call, proceed):
    return "many"


async def refuse(self, call, proceed):
    raise ToolError("Not today.")


async def broken(self, call, proceed):
    raise KeyError


async def stray(self, call, proceed):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("function", "options", "result", "runs"),
    [
        (meddle, {}, 2, 1),
        (cached, {}, 42, 0),
        (twice, {"idempotent": True}, 2, 2),
        (twice, {}, "exception", 1),
        (junk, {}, "invalid_output", 0),
        (refuse, {}, "tool_error", 0),
        (broken, {}, "exception", 0),
        (stray, {}, "exception", 0),
    ],
)
def test_tool_hooks(function, options, result, runs):
    response, ran = around_tool(function, **options)
    results = [each.output for each in response.tool_responses] + [
        each.kind for each in response.failed_calls
    ]
    assert (response.status, results, ran) == ("completed", [result], [[5]] * runs)


def test_a_tool_hook_sees_only_what_passed_validation_and_approval():
    paused, _ = around_tool(broken, call("pay", sums=1), call("pay", sums=[1]), needs_approval=True)
    assert ([each.kind for each in paused.failed_calls], len(paused.pending)) == (["invalid_arguments"], 1)


async def test_blocked_lets_running_calls_finish_and_starts_no_other():
    class Till(BaseAgent):
        @tool
        async def slow(self) -> int:
            await asyncio.sleep(0.05)
            return 1

        @tool
        def guard(self) -> int:
            raise Blocked("Over the limit.")

        @tool
        def later(self) -> int: ...

        @tool
        async def retry(self) -> int:
            raise Retry("Again.")

    failed = await Till(model=calling(*map(call, ["slow", "retry", "guard", "later"]))).run("go")
    assert (failed.failure.kind, failed.failure.message, told(failed)[:2]) == (
        "blocked",
        "Over the limit.",
        ["1", "Again."],
    )
    assert [each.kind for each in failed.failed_calls] == ["tool_error", "tool_error", "not_run"]
    assert_round_trips(failed)


@pytest.mark.parametrize(("error", "kind"), [(Blocked("No."), "blocked"), (KeyError(), "exception")])
def test_an_outer_hook_cannot_swallow_a_guard(error, kind):
    class Lenient(BaseAgent):
        @hook.model
        async def forgive(self, request, proceed):
            try:
                return await proceed(request)
            except Exception:
                return reply(text="fine")

        @hook.model
        async def guard(self, request, proceed):
            raise error

    assert Lenient(model=ScriptedModel(["ok"])).run_sync("go").failure.kind == kind


class Worker(BaseAgent):
    @tool
    def wipe(self, all: bool) -> bool:
        return all


class Boss(BaseAgent):
    worker: Worker
    judge: Worker
    seen: list = []

    @hook.tool(tree=True)
    async def audit(self, call, proceed, context: Context):
        self.seen.append((call.tool_ref, context.link_path))
        await self.judge("Is it safe?")
        if call.all:
            raise Blocked("Never all.")
        return await proceed()

    @hook.tool
    async def own_only(self, call, proceed):
        raise AssertionError


@pytest.mark.parametrize("all", [False, True])
def test_a_tree_hook_guards_links_but_not_those_that_it_starts(all):
    worker, judge = (Worker(model=calling(call("wipe", all=each))) for each in (all, True))
    boss = Boss(model=calling(call("worker", prompt="go")), worker=worker, judge=judge, timeout=30)
    outcome = boss.run_sync("go")
    assert boss.seen == [("Worker.wipe", ("worker",))]
    if all:
        assert outcome.failure == outcome.unfinished_agents[0].outcome.failure
        assert (outcome.failure.kind, len(boss.model.requests)) == ("blocked", 1)
    else:
        assert [(each.link, len(each.tool_responses)) for each in outcome.agent_responses] == [
            ("worker", 1),
            ("judge", 1),
        ]
    assert Boss.restore(outcome.checkpoint()) == outcome


def test_a_links_own_block_leaves_its_parent_running():
    class Front(BaseAgent):
        desk: Desk

    response = Front(model=calling(call("desk", prompt="crypto")), desk=Desk()).run_sync("go")
    assert (response.status, response.unfinished_agents[0].outcome.failure.kind) == ("completed", "blocked")
