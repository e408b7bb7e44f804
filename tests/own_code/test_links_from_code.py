import asyncio

import pytest
from pydantic import BaseModel

from rejoinder import BaseAgent, Blocked, RunInterrupted, hook, link, tool
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, calling, collect, reply


class Verdict(BaseModel):
    ok: bool


class Judge(BaseAgent[Verdict]):
    @hook.input
    def redact(self, input: str) -> str:
        if "crypto" in input:
            raise Blocked("No.")
        return input.replace("MARKER", "")

    @tool(needs_approval=lambda big: big)
    def look(self, big: bool = False) -> int:
        return 1


def judge(**arguments):
    return Judge(model=calling(call("look", **arguments), then=Verdict(ok=True)))


class Author(BaseAgent):
    judge: Judge = link(offered=False)
    spare: Judge | None = link(default=None)

    @tool
    async def check(self) -> bool:
        first = await self.judge("MARKER")
        return (await self.judge("again", previous=first)).final_output.ok

    @tool
    def check_sync(self) -> bool:
        return self.judge.run_sync("MARKER").output_or_raise().ok

    @tool(private=True)
    async def check_privately(self) -> bool:
        return await self.check()

    @tool
    async def approve_it(self) -> bool:
        paused = await self.judge.run("go")
        assert Judge.restore(paused.checkpoint()).pending == paused.pending
        return (await self.judge.resume(paused, paused.pending[0].approve())).final_output.ok

    @tool
    async def give_up(self) -> None:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(self.judge("go"), 0)


@pytest.mark.parametrize(("name", "runs"), [("check", 2), ("check_sync", 1), ("approve_it", 1)])
async def test_a_link_that_code_runs_is_in_the_tree(name, runs):
    author = Author(
        model=calling(call(name), call("judge", prompt="go")), judge=judge(big=name == "approve_it")
    )
    events, response = await collect(author.stream("go"))
    assert [each.output for each in response.tool_responses] == [True]
    assert [(each.link, len(each.tool_responses)) for each in response.agent_responses] == [
        ("judge", 1)
    ] * runs
    assert len(response.agent_responses[-1].messages) == 4 * runs
    assert (response.usage.model_calls, response.usage.tool_calls) == (2 + 2 * runs, 2 + runs)
    ends = [event.link_path for event in events if event.kind == "tool_call_end"]
    assert ends == [["judge"]] * runs + [[]]
    assert [each.kind for each in response.failed_calls] == ["unknown_tool"]
    assert "judge" not in author.model.requests[0].offer.names
    assert "MARKER" not in response.checkpoint()
    restored = Author.restore(response.checkpoint())
    assert (restored, restored.agent_responses[-1].messages) == (
        response,
        response.agent_responses[-1].messages,
    )
    assert_round_trips(response)


async def test_under_a_private_tool_it_shows_in_usage_alone():
    events, response = await collect(
        Author(model=calling(call("check_privately")), judge=judge()).stream("go")
    )
    assert (response.agent_responses, response.usage.model_calls) == ([], 6)
    assert {event.run_id for event in events} == {response.run_id}
    assert Author.restore(response.checkpoint()) == response


def test_a_pause_there_fails_the_call_and_does_not_pause_the_parent():
    response = Author(model=calling(call("check")), judge=judge(big=True)).run_sync("go")
    assert isinstance(response.failed_calls[0].exception, RunInterrupted)
    assert [each.kind for each in response.unfinished_agents[0].outcome.failed_calls] == ["not_run"]
    assert Author.restore(response.checkpoint()) == response


def test_code_may_give_up_on_a_link():
    response = Author(model=calling(call("give_up")), judge=judge()).run_sync("go")
    assert (len(response.tool_responses), response.agent_responses) == (1, [])
    assert Author.restore(response.checkpoint()) == response


class Billing(BaseAgent): ...


class Triage(BaseAgent[str | Verdict]):
    billing: Billing = link(handoff=True)
    judge: Judge | None = link(handoff=True, default=None)

    @tool(private=True)
    def peek(self) -> str:
        return "PRIVATE"

    @tool
    def find(self) -> str:
        return "order 7"

    @tool(final=True)
    def decide(self, ok: bool) -> Verdict:
        return Verdict(ok=ok)


def test_a_handoff_gets_the_conversation_and_gives_the_answer():
    billing = Billing(model=ScriptedModel(["Refunded."]))
    steps = [[call("peek"), call("find")], [call("billing"), call("billing", prompt="too")]]
    triage = Triage(model=ScriptedModel(steps), billing=billing)
    response = triage.run_sync("My kettle")
    [request] = billing.model.requests
    assert [message.role for message in request.messages] == ["user", "assistant", "tool"]
    assert (request.messages[2].content, "peek" in repr(request.messages)) == ("order 7", False)
    assert response.final_output == response.agent_responses[0].final_output == "Refunded."
    assert [each.kind for each in response.failed_calls] == ["not_run"]
    triage.model = ScriptedModel(["Welcome."])
    assert triage.run_sync("Thanks", Triage.restore(response.checkpoint())).final_output == "Welcome."
    assert triage.model.requests[0].messages[-2].text == "Refunded."


def test_a_handoff_can_pause_and_its_guards_see_the_users_words():
    triage = Triage(
        model=ScriptedModel([[call("judge")], "Sorry."]), billing=Billing(), judge=judge(big=True)
    )
    paused = Triage.restore(triage.run_sync("a MARKER").checkpoint())
    assert triage.resume_sync(paused, paused.pending[0].approve()).final_output == Verdict(ok=True)
    assert "MARKER" not in repr(triage.judge.model.requests)
    assert triage.run_sync("crypto").final_output == "Sorry."


async def test_a_final_tool():
    steps = [[call("decide", ok="maybe")], [call("find"), call("decide", ok=True), call("decide", ok=False)]]
    events, response = await collect(Triage(model=ScriptedModel(steps), billing=Billing()).stream("go"))
    assert (response.final_output, len(response.tool_responses)) == (Verdict(ok=True), 3)
    assert [event.output.ok for event in events if event.kind == "partial_output"] == [True]
    assert Triage.restore(response.checkpoint()) == response


def test_tool_choice_holds_for_the_first_call_of_one_agent():
    class Front(BaseAgent):
        billing: Billing

    model = ScriptedModel([reply(call("billing", prompt="go")), "done"])
    Front(model=model, billing=Billing(), model_settings={"tool_choice": "required"}).run_sync("go")
    assert [request.settings.get("tool_choice") for request in model.requests] == [
        "required",
        None,
        None,
        None,
    ]
