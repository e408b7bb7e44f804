from hypothesis import given, settings

from random_agents import random_agents
from scripts import assert_round_trips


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
