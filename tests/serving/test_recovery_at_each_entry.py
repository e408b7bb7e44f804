"""A worker may die between any two entries. Each test cuts a finished run at every such place."""

import asyncio
import json
from contextlib import suppress
from typing import Any

import pytest

from rejoinder import BaseAgent, Blocked, CallFailed, Workflow, hook, link, state, tool
from rejoinder.testing import ScriptedModel, call
from serving.servers import approve, execute, query


class Tools:
    @tool(parallel=True)
    async def do(self, name: str, seconds: float = 0) -> str:
        self.effects.append(name)
        await asyncio.sleep(seconds)
        return name

    @tool(needs_approval=True)
    async def gate(self, name: str) -> str:
        self.effects.append(name)
        return name

    @tool(idempotent=True, parallel=True)
    async def look(self) -> str:
        return "seen"

    @tool(parallel=True)
    async def refuse(self) -> str:
        raise Blocked("No.")


class Clerk(Tools, BaseAgent):
    effects: Any
    visits: int = state(default=0)

    @hook.input
    async def count(self, input: str) -> None:
        self.visits += 1


def clerk(effects, name, *more):
    return Clerk(
        effects=effects, model=ScriptedModel([[call("do", name=name), call("look")], *more, "Served."])
    )


class Branches(Tools, Workflow[str]):
    effects: Any
    clerk: Clerk

    async def _branch(self, name, seconds):
        for each in (1, 2):
            with suppress(CallFailed):
                await self.do(f"{name}{each}", seconds)

    async def flow(self, input: str) -> str:
        await asyncio.gather(self._branch("a", 0.01), self._branch("b", 0), self.clerk("Go."), self.look())
        with suppress(CallFailed):
            await self.gate("last")
        return "Done."


class Impatient(Tools, Workflow[str]):
    effects: Any

    async def flow(self, input: str) -> str:
        with suppress(TimeoutError, CallFailed):
            await asyncio.wait_for(self.do("slow", 60), 0.1)
        with suppress(CallFailed):
            await self.gate("last")
        return "Done."


class Front(Tools, BaseAgent):
    effects: Any
    branches: Branches | None = link(default=None)
    successor: Clerk | None = link(default=None, handoff=True)
    helper: Clerk | None = link(default=None, offered=False)

    @tool
    async def ask(self) -> str:
        return (await self.helper("Go.")).final_output


def front(effects, *steps, **links):
    return Front(effects=effects, model=ScriptedModel([*steps, "Done."]), **links)


def branches(effects):
    return Branches(effects=effects, clerk=clerk(effects, "c", call("gate", name="d")))


AGENTS = {
    "linked workflow": lambda effects: front(
        effects, call("branches", prompt="Go."), branches=branches(effects)
    ),
    "workflow": branches,
    "timeout in a workflow": lambda effects: Impatient(effects=effects),
    "handoff": lambda effects: front(effects, call("successor", prompt="Go."), successor=clerk(effects, "c")),
    "link from a tool": lambda effects: front(effects, call("ask"), helper=clerk(effects, "c")),
}


async def finish(store, agent, outcome):
    while outcome.status == "paused":
        outcome = await approve(store, agent, outcome.run_id)
    return outcome


def places_to_cut(records):
    """A start, a resume and the top run's end are each saved whole, with the status."""
    entries = []
    for record in map(json.loads, records):
        for saved in record:
            entries.append(saved)
            run_id, entry, _ = saved
            is_top_end = (run_id, *entry) == ("", "ended")
            if not is_top_end and (record[0][:2] != ["", {"began": {}}] or saved is record[-1]):
                yield [*entries]


@pytest.fixture
def recoveries(open_store, tmp_path):
    """For each place: the entries that were saved, and the outcome and effects of recovering from them."""

    async def recoveries(make_agent):
        store = open_store(url := f"sqlite:///{tmp_path / 'runs.db'}")
        agent = make_agent(effects := [])
        run_id = (await finish(store, agent, await store.run(agent, "Go."))).run_id
        records = [each for (each,) in query(url, "select entries from rejoinder_entries order by position")]
        found = []
        for entries in places_to_cut(records):
            record = json.dumps(entries).replace("'", "''")
            execute(
                url,
                "delete from rejoinder_entries",
                f"insert into rejoinder_entries values ('{run_id}', 0, '{record}')",
                "update rejoinder_runs set status = 'abandoned', length = 1",
            )
            effects.clear()
            await finish(store, agent, await store.recover(agent, await store.get(type(agent), run_id)))
            *_, (_, outcome) = [each async for each in store.follow(await store.get(type(agent), run_id))]
            found.append(([entry for _, entry, _ in entries], outcome, [*effects]))
        assert len(found) > 5
        return found

    return recoveries


@pytest.mark.parametrize(
    ("name", "answer", "expected"),
    [
        ("linked workflow", "Done.", "a1 a2 b1 b2 c d last"),
        ("workflow", "Done.", "a1 a2 b1 b2 c d last"),
        ("timeout in a workflow", "Done.", "last slow"),
        ("handoff", "Served.", "c"),
    ],
)
async def test_a_recovered_run_ends_as_it_would_have_with_each_effect_once(
    recoveries, name, answer, expected
):
    for saved, outcome, effects in await recoveries(AGENTS[name]):
        started = [entry["started"]["arguments"].get("name") for entry in saved if "started" in entry]
        assert sorted([*filter(None, started), *effects]) == expected.split(), saved
        assert outcome.final_output == answer


async def test_a_link_is_cut_off_with_the_tool_that_runs_it(recoveries):
    for saved, outcome, effects in await recoveries(AGENTS["link from a tool"]):
        assert (outcome.final_output, effects) == (
            "Done.",
            [] if any("started" in e for e in saved) else ["c"],
        )


async def test_a_run_that_was_blocked_stays_blocked(recoveries):
    steps = [call("do", name="slow", seconds=0.05), call("refuse")], call("do", name="never")
    found = await recoveries(lambda effects: front(effects, *steps))
    after_the_block = [(outcome, effects) for saved, outcome, effects in found if "No." in str(saved)]
    assert len(after_the_block) > 1
    for outcome, effects in after_the_block:
        assert (outcome.status, effects) == ("failed", [])
        assert (outcome.failure.kind, outcome.failure.message) == ("blocked", "No.")
