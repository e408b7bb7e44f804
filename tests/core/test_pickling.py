import copy
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from pydantic import BaseModel

from rejoinder import BaseAgent, RunInterrupted, state, tool
from rejoinder.messages import AssistantMessage, TokenUsage
from rejoinder.testing import ScriptedModel, call


class Verdict(BaseModel):
    refunded: bool


class Billing(BaseAgent):
    @tool(needs_approval=True)
    def refund(self, cents: int) -> int:
        return cents


class Support(BaseAgent[Verdict]):
    billing: Billing
    asked: int = state(public=True)
    notes: list[str] = state()

    @tool
    def note(self, text: str) -> None:
        self.asked += 1
        self.notes.append(text)

    @tool
    def crash(self) -> None:
        raise RuntimeError(threading.Lock())


def support():
    calls = [call("note", text="a"), call("crash"), call("billing", prompt="go")]
    billing = Billing(model=ScriptedModel([[call("refund", cents=5)], "refunded"]))
    return Support(model=ScriptedModel([calls, Verdict(refunded=True)]), billing=billing)


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


async def test_events_records_and_outcomes():
    agent = support()
    async with agent.stream("go") as first:
        events = [event async for event in first]
    async with agent.stream_resume(first.outcome, first.outcome.pending[0].approve()) as second:
        events += [event async for event in second]
    assert {"partial_output", "state_changed", "tool_call_failed"} <= {event.kind for event in events}
    done = second.outcome
    for each in (*events, first.outcome, done, *done.tool_responses, *done.agent_responses, done.state):
        loaded = reloaded(each)
        assert (type(loaded), loaded, loaded.model_dump()) == (type(each), each, each.model_dump())
    loaded = reloaded(done)
    assert (loaded.messages, loaded.state.notes) == (done.messages, ["a"])
    assert loaded.agent_responses[0].messages == done.agent_responses[0].messages
    assert loaded.failed_calls[0].exception is None
    assert copy.deepcopy(done).failed_calls[0].exception is done.failed_calls[0].exception is not None


async def test_an_interruption_keeps_its_paused_links():
    with pytest.raises(RunInterrupted) as caught:
        await support()("go")
    loaded = reloaded(caught.value)
    assert (str(loaded), loaded.outcome) == (str(caught.value), caught.value.outcome)
    ours, theirs = (each.outcome.unfinished_agents[0].outcome for each in (loaded, caught.value))
    assert ours.messages == theirs.messages


GO_ON = """
import pickle, sys
paused = pickle.load(sys.stdin.buffer)
from tests.core.test_pickling import support
done = support().resume_sync(paused, paused.pending[0].approve())
pickle.dump(done, sys.stdout.buffer)
"""


def test_another_process_resumes_and_this_one_continues():
    sent = pickle.dumps(support().run_sync("go"))
    answer = subprocess.check_output([sys.executable, "-c", GO_ON], input=sent, cwd=Path(__file__).parents[2])
    done = pickle.loads(answer)
    assert (type(done), done.agent_responses[0].calls("refund")[0].output) == (Support.Response, 5)
    agent = Support(model=ScriptedModel([Verdict(refunded=False)]), billing=Billing())
    later = agent.run_sync("more", previous=done)
    assert (later.session_id, later.state.notes) == (done.session_id, ["a"])
    assert later.messages[: len(done.messages)] == done.messages


class Priced:
    async def complete(self, request):
        return AssistantMessage(text="done", usage=TokenUsage(1000, 100), model="gpt-4o", provider="openai")


def test_the_cost_is_kept_with_or_without_private_parts():
    outcome = Billing(model=Priced()).run_sync("go")
    public = Billing.Response.model_validate_json(outcome.model_dump_json())
    for each in (outcome, public, outcome.model_copy(update={"agent": "Billing"})):
        assert reloaded(each).usage.cost_usd == outcome.usage.cost_usd > 0
