"""What a stored run keeps when its worker or its database goes away, or it changes hands."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from rejoinder import BaseAgent, tool
from rejoinder.store import RunConflict, RunNotFound
from rejoinder.testing import ScriptedModel, call
from serving.crashing import Shop, shop
from serving.desk import Desk, Ledger, desk
from serving.servers import approve, execute, query, wait_until


def calls_of(outcome):
    """The ids of the tree's calls that succeeded, and the kinds of those that failed."""
    done = {each.call_id for each in (*outcome.tool_responses, *outcome.agent_responses)}
    failed = [(each.tool, each.kind) for each in outcome.failed_calls]
    for linked in (*outcome.agent_responses, *(each.outcome for each in outcome.unfinished_agents)):
        more = calls_of(linked)
        done, failed = done | more[0], failed + more[1]
    return done, failed


@pytest.mark.skipif(not hasattr(os, "fork"), reason="each crash is a forked process")
async def test_a_crash_at_any_write_loses_no_finished_step_and_repeats_no_tool(open_store, tmp_path):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    subprocess.run([sys.executable, "-m", "serving.crashing", tmp_path], env=env, check=True, timeout=120)

    async def recover(folder):
        url, agent = f"sqlite:///{folder / 'runs.db'}", shop(folder)
        store, before = open_store(url), agent.ledger.entries
        if not (found := query(url, "select run_id from rejoinder_runs")):
            assert before == []
            return "never began"
        [(run_id,)] = found

        async def has_stopped():
            return (run := await store.get(Shop, run_id)).status != "running" and run

        run = await wait_until(has_stopped)
        assert {line[5:] for line in before if line.startswith("told")} <= calls_of(run.outcome)[0]
        outcome = await store.recover(agent, run) if run.status == "failed" else run.outcome
        if outcome.status == "paused":
            outcome = await approve(store, agent, run_id)
        assert (outcome.run_id, outcome.final_output) == (run_id, "Done.")
        assert (await store.get(Shop, run_id)).outcome.model_dump() == outcome.model_dump()
        done, failed = calls_of(outcome)
        assert calls_of(run.outcome)[0] <= done
        assert set(failed) <= {("charge", "unknown"), ("refund", "unknown")}
        effects = Counter(line for line in agent.ledger.entries if line.startswith(("charge", "refund")))
        assert set(effects.values()) == {1} and len(effects) + len(failed) >= 5
        looks = [line for line in agent.ledger.entries if line.startswith("look")]
        assert len(set(looks)) == 3
        return "ran again" if len(looks) > 3 else "unknown" if failed else "whole"

    endings = await asyncio.gather(*map(recover, tmp_path.iterdir()))
    assert len(endings) > 12
    assert set(endings) == {"never began", "ran again", "unknown", "whole"}


class Steps(BaseAgent):
    ledger: Ledger

    @tool
    async def step(self, name: str) -> str:
        self.ledger.add(name)
        while name == "slow" and self.ledger.hold.exists():
            await asyncio.sleep(0.01)
        return name


def slow_then_next(ledger):
    ledger.hold.touch()
    steps = [[call("step", name="slow")], [call("step", name="next")], "Done."]
    return Steps(model=ScriptedModel(steps), ledger=ledger)


async def in_slow_tool(store, agent):
    held = await store.start(agent, "Go.")
    running = asyncio.create_task(held.finish())
    await wait_until(lambda: agent.ledger.entries)
    return held.run_id, running


async def test_a_worker_that_was_given_up_cannot_write_or_start_a_tool(open_store, store_url, ledger):
    store, agent = open_store(store_url), slow_then_next(ledger)
    run_id, late = await in_slow_tool(store, agent)
    execute(store_url, "update rejoinder_runs set status = 'abandoned', revision = -5")
    given_up = await store.get(Steps, run_id)
    ledger.hold.unlink()
    assert (await late).model_dump() == given_up.outcome.model_dump()
    assert (given_up.outcome.failure.kind, ledger.entries) == ("abandoned", ["slow"])

    stores = [open_store(store_url) for _ in range(3)]
    results = await asyncio.gather(
        *(each.recover(agent, given_up) for each in stores), return_exceptions=True
    )
    assert sorted(type(each).__name__ for each in results) == ["RunConflict", "RunConflict", "StepsResponse"]
    assert ledger.entries == ["slow", "next"]
    with pytest.raises(RunConflict, match="completed"):
        await store.recover(agent, await store.get(Steps, run_id))


async def test_an_abandoned_run_that_was_continued_cannot_be_recovered(open_store, store_url, ledger):
    store, agent = open_store(store_url), slow_then_next(ledger)
    run_id, late = await in_slow_tool(store, agent)
    execute(store_url, "update rejoinder_runs set status = 'abandoned', revision = -5")
    given_up = await store.get(Steps, run_id)
    more = await store.run(Steps(model=ScriptedModel(["So."]), ledger=ledger), "And?", previous_run_id=run_id)
    assert "may or may not" in more.messages[2].content
    assert (await open_store(store_url).get(Steps, more.run_id)).outcome.messages == more.messages
    with pytest.raises(RunConflict):
        await store.recover(agent, given_up)
    assert (await late).failure.kind == "abandoned"


async def test_a_queued_run_is_claimed_and_claimed_again_by_id(open_store, store_url, ledger):
    web, first, second = (open_store(store_url, lease_seconds=0.2) for _ in range(3))
    agent = slow_then_next(ledger)
    held = await web.start(agent, "Go.")
    await held.queue()
    await asyncio.sleep(0.3)
    assert ((await web.get(Steps, held.run_id)).status, ledger.entries) == ("running", [])
    replaced = await first.claim(agent, held.run_id)
    running = asyncio.create_task(replaced.finish())
    await wait_until(lambda: ledger.entries)
    done = await (await second.claim(agent, held.run_id)).finish()
    await running
    assert (done.final_output, calls_of(done)[1], replaced.is_lost) == ("Done.", [("step", "unknown")], True)
    assert ledger.entries == ["slow", "next"]
    kinds = [event.kind async for number, event in web.follow(await web.get(Steps, held.run_id)) if number]
    assert (kinds.count("agent_start"), kinds[-1]) == (1, "agent_end")
    with pytest.raises(RunConflict, match="completed"):
        await first.claim(agent, held.run_id)
    with pytest.raises(RunNotFound):
        await first.claim(desk(ledger), held.run_id)


async def test_a_resumed_run_can_be_queued(store, ledger):
    agent = desk(ledger)
    run = await store.get(Desk, (await store.run(agent, "Refund me.")).run_id)
    await (await store.take(agent, run, run.pause.pending[0].approve())).queue()
    assert ledger.entries == ["mail ann"]
    assert (await (await store.claim(agent, run.run_id)).finish()).final_output == "It is refunded."
    assert ledger.entries == ["mail ann", "refund 5"]


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("begin immediate")
        yield


async def test_a_run_sits_out_an_outage_longer_than_its_lease(open_store, postgres, ledger):
    url, agent = postgres.new_database(), slow_then_next(ledger)
    worker, reader = open_store(url, lease_seconds=1), open_store(url)
    run_id, running = await in_slow_tool(worker, agent)
    postgres.stop()
    try:
        ledger.hold.unlink()
        await asyncio.sleep(1.5)
        assert ledger.entries == ["slow"]
    finally:
        postgres.start()
    assert (await reader.get(Steps, run_id)).status != "failed"
    assert ((await running).status, ledger.entries) == ("completed", ["slow", "next"])


async def test_a_lock_on_the_file_is_explained_and_abandons_no_run(open_store, tmp_path, ledger, caplog):
    store, agent = open_store(f"sqlite:///{tmp_path / 'app.db'}", lease_seconds=0.5), slow_then_next(ledger)
    run_id, running = await in_slow_tool(store, agent)
    with locked(tmp_path / "app.db"):
        await wait_until(lambda: "session of your application" in caplog.text)
        reading = asyncio.create_task(store.get(Steps, run_id))
        await asyncio.sleep(0.7)
    assert (await reading).status == "running"
    ledger.hold.unlink()
    assert (await running).status == "completed"


async def test_a_tool_whose_start_is_refused_does_not_run_and_harms_no_other_run(
    open_store, tmp_path, ledger
):
    url = f"sqlite:///{tmp_path / 'runs.db'}"
    store = open_store(url, lease_seconds=1)
    await store.open()
    execute(
        url,
        """create trigger refuse before insert on rejoinder_entries when new.entries like '%"started"%doomed%'
        begin select raise(abort, 'no'); end""",
    )
    names = ["a", "doomed", "b"]
    agents = [
        Steps(model=ScriptedModel([[call("step", name=each)], "Done."]), ledger=ledger) for each in names
    ]
    outcomes = await asyncio.gather(*(store.run(each, "Go.") for each in agents))
    assert [each.status for each in outcomes] == ["completed", "failed", "completed"]
    assert (calls_of(outcomes[1])[1], sorted(ledger.entries)) == ([("step", "not_run")], ["a", "b"])
    execute(url, "drop trigger refuse")
    await store.wait(outcomes[1].run_id)
    assert (await store.get(Steps, outcomes[1].run_id)).outcome.model_dump() == outcomes[1].model_dump()


async def test_a_call_is_kept_while_its_sibling_still_runs(store):
    release = asyncio.Event()

    class Pair(BaseAgent):
        @tool
        async def work(self, waits: bool) -> bool:
            return not waits or await release.wait()

    script = ScriptedModel([[call("work", waits=True), call("work", waits=False)], "Done."])
    held = await store.start(Pair(model=script), "Go.")
    running = asyncio.create_task(held.finish())
    async with asyncio.timeout(30):
        async for number, event in store.follow(await store.get(Pair, held.run_id)):
            if number and event.kind == "tool_call_end":
                release.set()
    assert (await running).status == "completed"


async def test_a_resume_that_gives_up_waiting_leaves_the_pause(open_store, tmp_path, ledger):
    store, agent = open_store(f"sqlite:///{tmp_path / 'runs.db'}"), desk(ledger)
    run = await store.get(Desk, (await store.run(agent, "Refund me.")).run_id)
    decision = run.pause.pending[0].approve()
    with locked(tmp_path / "runs.db"), pytest.raises(TimeoutError):
        await asyncio.wait_for(store.resume(agent, run, decision), 0.1)
    assert (await store.resume(agent, run, decision)).status == "completed"
    assert ledger.entries == ["mail ann", "refund 5"]


async def test_a_resume_that_gives_up_as_it_is_written_leaves_the_pause(open_store, store_url, ledger):
    store, agent = open_store(store_url), desk(ledger)
    run = await store.get(Desk, (await store.run(agent, "Refund me.")).run_id)
    decision = run.pause.pending[0].approve()
    resuming = asyncio.create_task(store.resume(agent, run, decision))
    await asyncio.sleep(0)
    while query(store_url, "select status from rejoinder_runs") != [("running",)]:
        pass  # the loop is blocked, so the task cannot hear of it
    resuming.cancel()
    await asyncio.wait([resuming])
    await store.wait(run.run_id)
    assert (await store.get(Desk, run.run_id)).outcome.model_dump() == run.outcome.model_dump()
    assert (await store.resume(agent, run, decision)).status == "completed"


async def test_many_runs_behind_pgbouncer(open_store, pgbouncer_url, ledger):
    stores, agent = [open_store(pgbouncer_url) for _ in range(4)], desk(ledger)

    async def refund(store):
        return await approve(store, agent, (await store.run(agent, "Refund me.", owner="ann")).run_id)

    outcomes = await asyncio.gather(*(refund(each) for each in stores * 24))
    assert Counter(each.status for each in outcomes) == {"completed": 96}
    assert await stores[0].delete(owner="ann") == 96
