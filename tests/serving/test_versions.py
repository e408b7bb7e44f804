"""Stores that earlier releases wrote. The samples are never rewritten: a new version adds its own."""

import asyncio
from pathlib import Path
from uuid import UUID

import pytest

from rejoinder.store import RunConflict, RunNotFound
from serving.desk import Desk, desk
from serving.servers import approve, execute, query


def load_sample(url, version):
    """The ids of its runs, by status."""
    sample = Path(__file__).parent / "samples" / f"version_{version}.{url.partition(':')[0]}.sql"
    execute(url, sample.read_text("utf-8"))
    return dict(query(url, "select status, run_id from rejoinder_runs order by run_id desc"))


async def test_version_1_migrates_once_under_many_workers(open_store, store_url, ledger):
    ids = load_sample(store_url, 1)
    saved = "select run_id, owner, status, updated_at, checkpoint from rejoinder_runs order by run_id"
    before = query(store_url, saved)
    stores = [open_store(store_url) for _ in range(6)]
    await asyncio.gather(*(each.open() for each in stores))
    assert (query(store_url, saved), query(store_url, "select * from rejoinder_version")) == (before, [(2,)])

    store, agent = stores[0], desk(ledger)
    done = await approve(store, agent, ids["paused"])
    read = await stores[1].get(Desk, done.run_id)
    assert read.outcome.model_dump() == done.model_dump()
    ended = [
        each.call.tool async for _, each in store.follow(read) if getattr(each, "kind", "") == "tool_call_end"
    ]
    assert ended == ["mail", "refund"]
    with pytest.raises(RunConflict, match="did not keep its steps"):
        await store.recover(agent, await store.get(Desk, ids["running"]))
    for status in ("completed", "running"):
        more = await store.run(desk(ledger, steps=["Bye."]), "Bye", previous_run_id=ids[status], owner="ann")
        await store.delete(ids[status])
        assert (await stores[1].get(Desk, more.run_id)).outcome.messages == more.messages
    other = await store.get(Desk, "feb795c18d5659983e4b938ff8e4b1c4")
    assert (await store.cancel(other)).outcome.status == "cancelled"


async def test_a_migration_that_fails_changes_nothing(open_store, store_url):
    load_sample(store_url, 1)
    execute(store_url, "create table rejoinder_entries (mine integer)")
    with pytest.raises(RuntimeError, match="already exists"):
        await open_store(store_url).open()
    execute(store_url, "drop table rejoinder_entries")
    await open_store(store_url).open()


async def test_version_2_still_opens(open_store, store_url, ledger):
    ids = load_sample(store_url, 2)
    store, agent = open_store(store_url), desk(ledger)
    with pytest.raises(RunNotFound):
        await store.get(Desk, ids["deleted"])
    completed = (await store.get(Desk, ids["completed"])).outcome
    assert completed.agent_responses[0].tool_responses[0].output.token.get_secret_value() == "MARKER_SECRET"
    done = await approve(store, agent, ids["paused"])
    said = [each.parts[0] for each in done.messages if each.role == "user"]
    assert (said, ledger.entries) == (["Hi", "Refund me.", "Again."], ["refund 5"])
    queued = await store.get(Desk, ids["queued"])
    assert (queued.owner, await store.id_for_key("a" * 64)) == (("acme", 7, UUID(int=7)), queued.run_id)
    assert (await (await store.claim(agent, queued.run_id)).finish()).status == "paused"

    execute(store_url, "update rejoinder_runs set lease_until = 0")
    recovered = await store.recover(agent, await store.get(Desk, ids["running"]))
    assert [each.kind for each in recovered.agent_responses[0].failed_calls] == ["unknown"]
