"""Random agent trees, taken through random decisions, restores and cancellations."""

import asyncio
import itertools
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from rejoinder import BaseAgent, Context, ResumeError, ToolError, tool
from rejoinder.messages import AssistantMessage, TokenUsage, ToolCall

TOOLS = ["plain", "broken", "gated", "outside", "invalid"]


class Node(BaseAgent):
    ran: Counter
    left: "Node | None" = None
    right: "Node | None" = None

    @tool
    async def plain(self, context: Context) -> str:
        self.ran[context.call_id] += 1
        await asyncio.sleep(0)
        return context.call_id

    @tool
    async def broken(self, context: Context) -> str:
        self.ran[context.call_id] += 1
        raise ToolError("no")

    @tool(needs_approval=True)
    async def gated(self, context: Context) -> str:
        return await self.plain(context)

    @tool(external=True)
    async def outside(self, context: Context) -> str:
        return await self.plain(context)

    @tool
    async def invalid(self, context: Context, size: int) -> str:
        return await self.plain(context)


class Planned:
    """Names each call after its place in the tree, so that two runs of one plan can be compared."""

    def __init__(self, turns):
        self.turns = turns

    async def complete(self, request):
        await asyncio.sleep(0)
        place = next(m.parts[0] for m in reversed(request.messages) if m.role == "user")
        names = self.turns[request.turn] if request.turn < len(self.turns) else []
        ids = (f"{place}/{request.turn}.{index}{name}" for index, name in enumerate(names))
        calls = tuple(
            ToolCall(id, name, "{}" if name in TOOLS else f'{{"prompt": "{id}"}}')
            for id, name in zip(ids, names, strict=True)
        )
        return AssistantMessage("" if calls else "done", calls, usage=TokenUsage(3, 2, cost_usd=1))


def plans(depth):
    names = st.sampled_from([*TOOLS, "gated", "left", "right"])
    children = st.none() | plans(depth - 1) if depth else st.none()
    turns = st.lists(st.lists(names, min_size=1, max_size=3), min_size=1, max_size=3)
    return st.tuples(turns, st.sampled_from([2, 25, 25]), children, children)


def build(plan, ran):
    turns, max_turns, left, right = plan
    links = {"left": left and build(left, ran), "right": right and build(right, ran)}
    return Node(model=Planned(turns), max_turns=max_turns, ran=ran, **links)


def tree(outcome):
    yield outcome
    for child in [*outcome.agent_responses, *(each.outcome for each in outcome.unfinished_agents)]:
        yield from tree(child)


def comparable(data):
    if isinstance(data, dict):
        return {k: comparable(v) for k, v in data.items() if k not in ("run_id", "session_id", "duration_ms")}
    return list(map(comparable, data)) if isinstance(data, list) else data


def decisions(paused, choices):
    for call, choice in zip(paused.pending, itertools.cycle(choices)):
        if choice == "deny":
            yield call.deny("no")
        elif choice == "accept":
            yield call.approve() if call.waiting_for == "approval" else call.resolve("supplied")


async def drain(stream, cancel_after=None):
    async with stream as run:
        events = []
        async for event in run:
            events.append(event)
            if len(events) == cancel_after:
                run.cancel()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    starts, ends = (
        Counter(e.run_id for e in events if e.kind == kind) for kind in ("agent_start", "agent_end")
    )
    assert starts == ends
    return run.outcome


CHOICES = st.lists(st.sampled_from(["accept", "accept", "deny", "skip"]), min_size=1, max_size=3)


class Lifecycle(RuleBasedStateMachine):
    """`outcome` comes from streamed runs. `twin` comes from plain ones, until a cancel parts them."""

    @initialize(plan=plans(2))
    def start(self, plan):
        self.ran, self.approved, self.prompts = Counter(), set(), map(str, itertools.count())
        self.agent, self.twin_agent = build(plan, self.ran), build(plan, Counter())
        self.outcome = asyncio.run(drain(self.agent.stream("first")))
        self.twin = self.twin_agent.run_sync("first")

    def decide(self, choices):
        made = list(decisions(self.outcome, choices))
        self.approved |= {each.call_id for each in made if each.kind == "approve"}
        return made

    @precondition(lambda self: self.outcome.status == "paused")
    @rule(choices=CHOICES)
    def resume(self, choices):
        paused, made = self.outcome, self.decide(choices)
        self.outcome = asyncio.run(drain(self.agent.stream_resume(paused, made)))
        assert self.outcome.run_id == paused.run_id
        with pytest.raises(ResumeError):
            self.agent.resume_sync(paused, made)
        if self.twin:
            self.twin = self.twin_agent.resume_sync(self.twin, decisions(self.twin, choices))

    @rule(choices=CHOICES, after=st.integers(1, 12))
    def cancel(self, choices, after):
        if self.outcome.status == "paused":
            stream = self.agent.stream_resume(self.outcome, self.decide(choices))
        else:
            stream = self.agent.stream(next(self.prompts), self.outcome)
        self.outcome, self.twin = asyncio.run(drain(stream, after)), None

    @precondition(lambda self: self.outcome.status != "paused")
    @rule()
    def converse(self):
        prompt = next(self.prompts)
        self.outcome = asyncio.run(drain(self.agent.stream(prompt, self.outcome)))
        self.twin = self.twin and self.twin_agent.run_sync(prompt, self.twin)

    @rule()
    def restore(self):
        restored = Node.restore(self.outcome.checkpoint())
        assert (restored, restored.messages) == (self.outcome, self.outcome.messages)
        self.outcome = restored

    @invariant()
    def no_tool_runs_twice_or_unapproved(self):
        assert set(self.ran.values()) <= {1}
        assert {id for id in self.ran if id.endswith("gated")} <= self.approved
        assert not any(id.endswith(("outside", "invalid")) for id in self.ran)

    @invariant()
    def every_call_has_one_result(self):
        for outcome in tree(self.outcome):
            asked = [call.id for m in outcome.new_messages if m.role == "assistant" for call in m.calls]
            lists = [outcome.tool_responses, outcome.failed_calls, outcome.agent_responses]
            results = [each.call_id for each in itertools.chain(*lists, outcome.unfinished_agents)]
            if outcome.status == "paused":
                own = [each.call_id for each in outcome.pending if each.call_id in asked]
                assert outcome.pending
                results += own
            else:
                assert [m.call_id for m in outcome.new_messages if m.role == "tool"] == asked
            assert sorted(results) == sorted(asked)
            for failed in outcome.failed_calls:
                assert (failed.call_id in self.ran) == (failed.kind in ("tool_error", "unknown"))

    @invariant()
    def usage_adds_up(self):
        for outcome in tree(self.outcome):
            replies = [m for each in tree(outcome) for m in each.new_messages if m.role == "assistant"]
            usage = outcome.usage
            assert (usage.model_calls, usage.tool_calls) == (len(replies), sum(len(m.calls) for m in replies))
            assert (usage.total_tokens or 0, usage.cost_usd or 0) == (5 * len(replies), len(replies))

    @invariant()
    def a_streamed_run_ends_as_a_plain_one(self):
        if self.twin:
            assert comparable(self.outcome.model_dump()) == comparable(self.twin.model_dump())


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=80, stateful_step_count=10)
