import json
from dataclasses import replace
from itertools import pairwise

import pytest
from pydantic import BaseModel

from rejoinder import BaseAgent, Compacting, hook, tool
from rejoinder.contracts import FORMATS, export
from rejoinder.messages import AssistantMessage, TokenUsage, as_openai_dicts
from rejoinder.model import ModelError
from rejoinder.testing import ScriptedModel, call
from scripts import assert_round_trips, collect

LIMIT = 1000


class Counting:
    """Counts a token for each three characters, which is more than the estimate. It fits `window` tokens."""

    def __init__(self, steps=("An answer of some length. " * 4,), window=10**9):
        self.script, self.window = ScriptedModel(steps), window
        self.turns, self.summaries, self.sizes = [], [], []

    async def complete(self, request):
        size = len(request.instructions + json.dumps(as_openai_dicts(request.messages))) // 3
        if size > self.window:
            raise ModelError("context_length", "Too long.")
        if request.instructions.startswith("Summarise"):
            assert not (request.offer.tools or request.offer.output_schema or request.on_delta)
            assert "tool_choice" not in request.settings
            self.summaries.append(request.messages[0].parts[0])
            return AssistantMessage(f"SUMMARY {len(self.summaries)}.", usage=TokenUsage(size, 3))
        self.turns.append(as_openai_dicts(request.messages))
        self.sizes.append(size)
        return replace(await self.script.complete(request), usage=TokenUsage(size, 30))

    def cache_misses(self):
        return sum(after[: len(before)] != before for before, after in pairwise(self.turns))


class Chat(Compacting, BaseAgent):
    compact_at = LIMIT

    @tool
    def read(self, page: int) -> str:
        return f"page {page}: " + "words " * 60


def history(turns):
    return [
        {"role": role, "content": f"{role} {n}. " * 9} for n in range(turns) for role in ("user", "assistant")
    ]


@pytest.mark.parametrize("through_checkpoints", [False, True])
def test_200_messages_stay_under_the_limit_and_lose_nothing(through_checkpoints):
    model, response = Counting(), None
    for n in range(100):
        response = Chat(model=model).run_sync(f"Question {n}.", response)
        response = Chat.restore(response.checkpoint()) if through_checkpoints else response
    assert len(response.messages) == 200
    assert LIMIT * 0.9 < max(model.sizes) < LIMIT * 1.05
    assert 5 <= len(model.summaries) == model.cache_misses() <= 9
    assert all(f"SUMMARY {n}." in record for n, record in enumerate(model.summaries[1:], 1))
    everything = "".join(model.summaries) + str(model.turns[-1])
    assert {everything.count(f"Question {n}.") for n in range(100)} == {1}
    assert all(one["role"] != other["role"] for one, other in pairwise(model.turns[-1]))


async def test_one_long_tool_loop_keeps_its_task_and_streams_no_summary():
    model = Counting([*([call("read", page=n)] for n in range(30)), "done"])
    chat = Chat(model=model, max_turns=31, model_settings={"tool_choice": "read"})
    events, response = await collect(chat.stream("Read the book."))
    assert (len(response.tool_responses), response.final_output) == (30, "done")
    assert max(model.sizes) < LIMIT * 1.1
    assert 4 <= len(model.summaries) == model.cache_misses() <= 8
    assert response.usage.model_calls == 31 + len(model.summaries)
    assert all("Read the book." in str(each[0]) and "left out" not in str(each) for each in model.turns)
    assert not any("SUMMARY" in each.model_dump_json() for each in (*events, response))


@pytest.mark.parametrize("window", [10**9, 3000])
def test_a_long_history_is_summarised_before_it_is_sent(window):
    model = Counting(window=window)
    chat = Chat(model=model, model_settings={"tool_choice": "none"})
    response = chat.run_sync("Next.", history=history(100))
    count = len(model.summaries)
    assert count == 1 if window > 3000 else count > 1
    assert all(f"user {n}." in "".join(model.summaries) + str(model.turns) for n in range(100))
    chat.run_sync("And next.", response).raise_for_status()
    assert (len(model.summaries), model.cache_misses()) == (count, 0)
    assert max(model.sizes) < LIMIT


def test_instructions_that_fill_the_limit_do_not_cause_a_summary_at_every_turn():
    model, response = Counting(), None
    for _ in range(40):
        response = Chat(model=model, instructions="rule " * LIMIT).run_sync("Go on.", response)
    assert 2 <= len(model.summaries) <= 6


@pytest.mark.parametrize("summary", [" ", AssistantMessage("The user", stop="truncated")])
def test_no_turn_is_dropped_for_a_summary_that_is_not_whole(summary):
    model = Counting()
    Chat(model=model, compact_model=ScriptedModel([summary])).run_sync("Next.", history=history(50))
    assert len(model.turns[0]) == 101


def test_a_summary_outlives_a_failure_of_the_call_after_it():
    summariser = ScriptedModel(["SUMMARY"])
    busy = Chat(model=ScriptedModel([ModelError("rate_limit", "Wait.")]), compact_model=summariser)
    failed = busy.run_sync("Next.", history=history(50))
    Chat(model=Counting(), compact_model=summariser).run_sync(None, failed).raise_for_status()
    assert len(summariser.requests) == 1


def test_a_summary_of_other_messages_is_not_used():
    class Forgetting:
        @hook.model
        async def forget(self, request, proceed):
            is_reset = request.messages[-1].parts == ("Start again.",)
            return await proceed(request.replace(messages=request.messages[-1:]) if is_reset else request)

    class Forgetful(Forgetting, Compacting, BaseAgent):
        pass

    model = Counting()
    chat = Forgetful(model=model, compact_at=LIMIT)
    chat.run_sync("Start again.", chat.run_sync("Next.", history=history(50)))
    assert (len(model.summaries), model.turns[-1]) == (1, [{"role": "user", "content": "Start again."}])


class Reply(BaseModel):
    text: str


def test_the_contract_is_that_of_the_agent_without_it():
    def declare(*mixins):
        class Typed(*mixins, BaseAgent[Reply]):
            pass

        return Typed

    plain, compacting = declare(), declare(Compacting)
    assert all(export(compacting, each) == export(plain, each) for each in FORMATS)
    model = Counting([Reply(text="hi")])
    response = compacting(model=model, compact_at=LIMIT).run_sync("Next.", history=history(50))
    assert (response.final_output, len(model.summaries)) == (Reply(text="hi"), 1)
    assert_round_trips(response)
