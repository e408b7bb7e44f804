"""Where the user's own code meets task groups, limits, streams and logs."""

import asyncio
import threading
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretStr

from rejoinder import BaseAgent, Blocked, ToolError, ToolRequest, Workflow, hook, link, state, tool
from rejoinder.messages import AssistantMessage, ToolCall
from rejoinder.model import ModelError, ModelRequest
from rejoinder.testing import ScriptedModel, call


class Writer(BaseAgent): ...


async def fail_in_a_group(error):
    async def fail():
        raise error

    async with asyncio.TaskGroup() as group:
        group.create_task(fail())


def running(work, *, as_hook=False):
    class Worker(BaseAgent):
        @hook.input
        async def before(self, input: str) -> None:
            if as_hook:
                await work()

        @tool
        async def act(self) -> None:
            if not as_hook:
                await work()

    return Worker(model=ScriptedModel([[call("act")], "Done."]))


@pytest.mark.parametrize(("error", "kind"), [(KeyError(), "exception"), (ToolError("No."), "tool_error")])
async def test_a_task_group_that_fails_in_a_tool_fails_only_its_call(error, kind):
    response = await running(lambda: fail_in_a_group(error))("go")
    assert [each.kind for each in response.failed_calls] == [kind]
    assert not asyncio.current_task().cancelling()


@pytest.mark.parametrize("as_hook", [False, True])
async def test_code_may_catch_its_task_groups_errors(as_hook):
    async def work():
        for _ in range(2):
            with pytest.raises(ExceptionGroup):
                await fail_in_a_group(KeyError())

    assert not (await running(work, as_hook=as_hook)("go")).failed_calls


@pytest.mark.parametrize("as_hook", [False, True])
async def test_blocked_in_a_task_group_ends_the_run(as_hook):
    outcome = await running(lambda: fail_in_a_group(Blocked("No.")), as_hook=as_hook).run("go")
    assert (outcome.failure.kind, outcome.failure.message) == ("blocked", "No.")


async def test_a_run_can_be_cancelled_in_a_task_group():
    waiting = asyncio.Event()

    async def work():
        with pytest.raises(ExceptionGroup):
            await fail_in_a_group(KeyError())
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.Event().wait())
            waiting.set()

    task = asyncio.create_task(running(work).run("go"))
    await waiting.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError) as raised:
        await task
    assert raised.value.outcome.failed_calls[0].kind == "unknown"


def test_a_limit_keeps_its_kind_in_a_flows_task_group():
    class Twice(Workflow):
        writer: Writer

        async def flow(self, input: str) -> str:
            await self.writer("one")
            async with asyncio.TaskGroup() as group:
                group.create_task(self.writer("two"))
            return ""

    workflow = Twice(writer=Writer(model=ScriptedModel(["Text."])), token_limit=5)
    assert workflow.run_sync("go").failure.kind == "token_limit"


def test_a_tool_that_was_kept_in_a_table_still_needs_approval():
    class Router(Workflow):
        def __post_init__(self):
            self.handlers = {"pay": self.pay}

        @tool(needs_approval=True)
        async def pay(self) -> str:
            return "Paid."

        async def flow(self, input: str) -> str:
            return await self.handlers[input]()

    paused = Router().run_sync("pay")
    assert Router().resume_sync(paused, paused.pending[0].approve()).final_output == "Paid."


class Guarded(BaseAgent):
    seen: list[str]

    @hook.input
    def look(self, input: str) -> None:
        self.seen.append(input)


class Desk(BaseAgent):
    guarded: Guarded = link(handoff=True)

    @tool
    def look_up(self) -> int:
        return 1


class Lobby(BaseAgent):
    desk: Desk = link(handoff=True)


@pytest.mark.parametrize("first", ["", [call("look_up")]])
@pytest.mark.parametrize("is_second_handoff", [False, True])
def test_a_handoffs_guard_sees_the_users_words_whatever_followed_them(first, is_second_handoff):
    guarded = Guarded(model=ScriptedModel(["Hello."]), seen=[])
    agent = Desk(model=ScriptedModel([first, [call("guarded")]]), guarded=guarded)
    if is_second_handoff:
        agent = Lobby(model=ScriptedModel([[call("desk", prompt="A note.")]]), desk=agent)
    assert agent.run_sync("crypto").final_output == "Hello."
    assert guarded.seen == ["crypto"]
    assert guarded.model.requests[0].messages[0].role == "user"


class Count(BaseModel):
    n: int = Field(gt=0)


@pytest.mark.parametrize("where", ["input", "tool", "output"])
def test_what_a_hook_changes_in_place_is_validated(where):
    def spoil(here, count):
        if here == where:
            count.n = -1
        return count

    class Counter(BaseAgent[Count, Count]):
        @hook.input
        def before(self, input: Count) -> None:
            spoil("input", input)

        @hook.tool
        async def around(self, call: ToolRequest, proceed: hook.NextTool) -> Any:
            return spoil("tool", await proceed())

        @hook.output
        def after(self, output: Count) -> Count:
            return spoil("output", output)

        @tool
        def count(self) -> Count:
            return Count(n=1)

    outcome = Counter(model=ScriptedModel([[call("count")], Count(n=1)])).run_sync(Count(n=1))
    assert outcome.failed_calls[0].kind == "invalid_output" if where == "tool" else outcome.status == "failed"
    assert Counter.restore(outcome.checkpoint()) == outcome


def test_a_call_that_a_hook_cuts_off_may_have_taken_effect():
    class Impatient(BaseAgent):
        @hook.tool
        async def around(self, call: ToolRequest, proceed: hook.NextTool) -> Any:
            return await asyncio.wait_for(proceed(), 0.01)

        @tool
        async def charge(self) -> None:
            await asyncio.Event().wait()

    outcome = Impatient(model=ScriptedModel([[call("charge")], "Done."])).run_sync("go")
    assert outcome.failed_calls[0].kind == "unknown"


def test_a_tree_hook_has_its_agents_state_to_itself():
    class Lead(BaseAgent):
        desk: Desk
        calls: int = state()

        @hook.tool(tree=True)
        async def count(self, call: ToolRequest, proceed: hook.NextTool) -> Any:
            before, result = self.calls, await proceed()
            self.calls = before + 1
            return result

    desk = Desk(model=ScriptedModel([[call("look_up")], "Done."]), guarded=Guarded(seen=[]))
    model = ScriptedModel([[call("desk", prompt="go")] * 3, "Done."])
    assert Lead(model=model, desk=desk).run_sync("go").state.calls == 3


class Recursive(BaseAgent):
    again: "Recursive | None" = link(offered=False, default=None)

    @tool
    async def deeper(self) -> str:
        return (await self.again("go")).final_output


def test_links_that_code_nests_too_deep_fail_the_whole_tree():
    agent = Recursive(model=ScriptedModel([[call("deeper")], "Done."]), max_link_depth=2)
    agent.again = agent
    assert agent.run_sync("go").failure.kind == "link_depth"


async def test_a_link_that_code_streams_is_in_both_streams():
    inner = []

    class Editor(BaseAgent):
        writer: Writer = link(offered=False)

        @tool
        async def draft(self) -> None:
            async with self.writer.stream("go") as run:
                inner.extend([event async for event in run])

    agent = Editor(
        model=ScriptedModel([[call("draft")], "Done."]), writer=Writer(model=ScriptedModel(["Hi"]))
    )
    async with agent.stream("go") as run:
        assert [event async for event in run if event.link_path] == inner
    assert [event.kind for event in inner] == ["agent_start", "text_delta", "agent_end"]


def test_a_link_that_goes_on_from_another_run_reuses_no_call_id():
    desk = Desk(
        model=ScriptedModel([AssistantMessage(calls=(ToolCall("call_0", "look_up", "{}"),)), "Done."]),
        guarded=Guarded(seen=[]),
    )
    earlier = desk.run_sync("go")

    class Later(Workflow):
        desk: Desk

        async def flow(self, input: str) -> str:
            return (await self.desk(input, previous=earlier)).tool_responses[0].call_id

    assert Later(desk=desk).run_sync("go").final_output != "call_0"


class Login(BaseModel):
    token: SecretStr
    user: int


@pytest.mark.parametrize("name", ["returned", "assigned", "neither"])
def test_a_secret_in_a_value_that_does_not_fit_is_not_logged(name, caplog):
    misfit = {"token": "hunter2"}

    class Careless(BaseAgent[Login]):
        login: Login | None = state()

        @hook.output
        def replace(self, output: Login) -> Login:
            return misfit

        @tool
        def returned(self) -> Login:
            return misfit

        @tool
        def assigned(self) -> None:
            self.login = misfit

    model = ScriptedModel([[call(name)], {"token": "a", "user": 1}])
    assert Careless(model=model).run_sync("go").status == "failed"
    assert "$.user: Field required" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_models_error_passes_through_a_hooks_task_group():
    class Grouping(BaseAgent):
        @hook.model
        async def around(self, request: ModelRequest, proceed: hook.NextModel) -> AssistantMessage:
            async with asyncio.TaskGroup() as group:
                task = group.create_task(proceed(request))
            return task.result()

    model = ScriptedModel([ModelError("rate_limit", "Slow down.")])
    assert Grouping(model=model).run_sync("go").failure.kind == "rate_limit"


def test_a_tools_timeout_holds_for_a_sync_tool_of_the_link_that_it_runs():
    released = threading.Event()

    class Slow(BaseAgent):
        @tool
        def hang(self) -> None:
            released.wait(5)

    class Hurried(BaseAgent):
        slow: Slow = link(offered=False)

        @tool(timeout=0.05)
        async def ask(self) -> None:
            await self.slow("go")

    slow = Slow(model=ScriptedModel([[call("hang")], "Done."]))
    outcome = Hurried(model=ScriptedModel([[call("ask")], "Done."]), slow=slow).run_sync("go")
    released.set()
    assert [each.kind for each in outcome.failed_calls] == ["unknown"]
