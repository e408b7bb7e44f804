import asyncio
import json
import tempfile

from hypothesis import given, settings

from random_agents import SECRET, random_agents, samples
from rejoinder import BaseAgent, tool
from rejoinder.store import RunStore
from rejoinder.testing import call
from scripts import assert_round_trips, calling, told


@settings(max_examples=120)
@given(random_agents(gated=True))
def test_any_signature_gives_exact_records_that_survive_dumps_and_checkpoints(case):
    agent, cls = case.agent, type(case.agent)
    outcome = agent.run_sync("go")
    if outcome.status == "paused":
        assert_round_trips(outcome)
        paused = cls.restore(outcome.checkpoint())
        assert paused == outcome
        outcome = agent.resume_sync(paused, [call.approve() for call in paused.pending])

    assert type(outcome) is cls.Response
    assert (outcome.failed_calls, outcome.unfinished_agents) == ([], [])
    assert [(call.tool, call.arguments, call.output) for call in outcome.tool_responses] == case.expected
    assert outcome.final_output == case.final_output
    assert_round_trips(outcome)
    assert cls.restore(outcome.checkpoint()) == outcome


@settings(max_examples=100)
@given(samples(), samples(returned=True), samples())
def test_a_value_is_the_same_wherever_it_is_read(argument, result, answer):
    got = []

    class Desk(BaseAgent[answer.annotation]):
        @tool(needs_approval=True)
        async def act(self, value: argument.annotation) -> result.annotation:
            got.append(value)
            return result.given

    async def through_the_store(url):
        agent = Desk(model=calling(call("act", value=argument.given), then=json.dumps(answer.given)))
        store = RunStore(url)
        try:
            paused = await store.run(agent, "go")
            stored = await store.get(Desk, paused.run_id)
            outcome = await store.resume(agent, stored, [stored.outcome.pending[0].approve()])
            return paused, stored.outcome, outcome, (await store.get(Desk, paused.run_id)).outcome
        finally:
            store.close()

    with tempfile.TemporaryDirectory() as folder:
        paused, stored_pause, outcome, stored = asyncio.run(through_the_store(f"sqlite:///{folder}/runs.db"))

    assert got == [argument.value]
    for each in (paused, stored_pause, Desk.restore(paused.checkpoint())):
        assert each.pending[0].value == argument.value
        assert each.model_dump_json() == paused.model_dump_json()
    for each in (outcome, stored, Desk.restore(outcome.checkpoint())):
        [record] = each.tool_responses
        assert (record.value, record.output, each.final_output) == (
            argument.value,
            result.value,
            answer.value,
        )
        assert type(record.output) is type(outcome.tool_responses[0].output)
        assert each.model_dump_json() == outcome.model_dump_json()
    [text], output = told(outcome), outcome.model_dump(mode="json")["tool_responses"][0]["output"]
    assert (text if type(record.output) is str else json.loads(text)) == output
    assert SECRET not in text + paused.model_dump_json() + outcome.model_dump_json()
