import asyncio
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from uuid import UUID

import pytest

from rejoinder import BaseAgent, Context, tool
from rejoinder.store import RunConflict, RunNotFound, StoreUnavailable
from rejoinder.testing import ScriptedModel, call
from serving.desk import Desk, desk
from serving.servers import approve, decide, execute, free_port, wait_until

SAMPLES = Path(__file__).parent / "samples"


async def test_of_all_who_read_a_pause_one_takes_it(open_store, store_url, ledger):
    agent, stores = desk(ledger, refunds=(5, 500)), [open_store(store_url) for _ in range(4)]
    paused, *_ = await asyncio.gather(*(each.run(agent, "Refund me.") for each in stores))
    run = await stores[0].get(Desk, paused.run_id)
    first, second = (each.approve() for each in run.pause.pending)
    results = await asyncio.gather(
        *(each.resume(agent, run, first) for each in stores), return_exceptions=True
    )
    assert sorted(type(each).__name__ for each in results) == ["DeskPaused", *["RunConflict"] * 3]
    # It is paused again, but not at the pause that was read.
    with pytest.raises(RunConflict):
        await stores[0].resume(agent, run, second)
    assert ledger.entries[4:] == ["refund 5"]


async def test_runs_are_deleted_and_expired(open_store, store_url, ledger):
    store, agent = open_store(store_url), desk(ledger, steps=["Hello."])
    first = await store.run(agent, "Hi", owner="ann")
    await store.run(agent, "More", previous_run_id=first.run_id, owner="ann")
    alone, _, _ = [await store.run(agent, "Hi", owner=owner) for owner in ("ann", 7, None)]
    assert await store.delete(alone.run_id, owner="bob") == await store.delete("\0") == 0
    assert await store.delete(alone.run_id) == await store.delete(owner=7) == 1
    assert await store.delete(session_id=first.session_id) == 2
    with pytest.raises(RunNotFound):
        await store.get(Desk, first.run_id)
    with pytest.raises(TypeError, match="needs"):
        await store.delete(owner=None)
    running = await store.start(agent, "Hi")
    assert await store.expire(timedelta(hours=1)) == 0
    await asyncio.sleep(0.01)
    assert await store.expire(timedelta(0)) == 1
    await running.finish()
    assert (await store.get(Desk, running.run_id)).status == "completed"


async def test_a_deleted_run_stops(open_store, ledger):
    store, agent = open_store("sqlite://", lease_seconds=0.2), desk(ledger)
    paused = await store.run(agent, "Refund me.")
    ledger.hold.touch()
    resume = asyncio.create_task(approve(store, agent, paused.run_id))
    await wait_until(lambda: "refund 5" in ledger.entries)
    await store.delete(paused.run_id)
    assert (await resume).failure.kind == "abandoned"
    with pytest.raises(RunNotFound):
        await store.get(Desk, paused.run_id)


async def test_a_blocked_event_loop_keeps_its_lease(open_store):
    store = open_store("sqlite://", lease_seconds=1)

    class Careless(BaseAgent):
        @tool
        async def block(self, context: Context) -> str:
            time.sleep(1.5)
            return (await store.get(Careless, context.run_id)).status

    done = await store.run(Careless(model=ScriptedModel([[call("block")], "Done."])), "Go")
    assert done.tool_responses[0].output == "running"


async def test_a_cancelled_task_and_a_stream_left_at_once_are_stored(store, ledger):
    agent = desk(ledger)
    paused = await store.run(agent, "Refund me.")
    ledger.hold.touch()
    resume = asyncio.create_task(approve(store, agent, paused.run_id))
    await wait_until(lambda: "refund 5" in ledger.entries)
    resume.cancel()
    await asyncio.wait([resume])
    held = await store.start(agent, "Never mind.")
    async with held.stream():
        pass
    assert resume.cancelled()
    assert [(await store.get(Desk, each.run_id)).status for each in (paused, held)] == ["cancelled"] * 2


async def test_an_outage_is_a_503_and_loses_no_finished_work(serve, open_store, postgres, ledger):
    client = serve(desk(ledger), store=open_store(postgres.new_database(), lease_seconds=2))
    paused = (await client.post("/runs", json={"input": "Refund me."})).json()
    ledger.hold.touch()
    resume = asyncio.create_task(client.post(**decide(paused)))
    await wait_until(lambda: "refund 5" in ledger.entries)
    postgres.stop()
    try:
        ledger.hold.unlink()
        done = await resume
        refused = await client.post("/runs", json={"input": "Again."})
    finally:
        postgres.start()
    assert (done.status_code, refused.status_code) == (200, 503)
    assert ledger.entries == ["mail ann", "refund 5"]

    async def is_saved():
        return (await client.get(f"/runs/{paused['run_id']}")).json() == done.json()

    await wait_until(is_saved)


async def test_a_store_that_cannot_be_used_shows_no_internals(serve, open_store, ledger, tmp_path, caplog):
    (tmp_path / "MARKER.db").write_text("This is no database. " * 100, "utf-8")
    unreachable = f"postgresql://MARKER:hunter22@127.0.0.1:{free_port()}/MARKER"
    for url in (f"sqlite:///{tmp_path / 'MARKER.db'}", unreachable):
        client = serve(desk(ledger), store=open_store(url))
        for response in (
            await client.post("/runs", json={"input": "Hi"}),
            await client.post("/runs/stream", json={"input": "Hi"}),
            await client.get(f"/runs/{'0' * 32}"),
        ):
            assert (response.status_code, "MARKER" in response.text) == (503, False)
    assert ledger.entries == []
    assert "not a database" in caplog.text and "hunter22" not in caplog.text


@pytest.mark.parametrize("url", ["runs.db", "mysql://me:hunter22@127.0.0.1/db", "sqlite://runs.db"])
def test_a_wrong_url_is_refused_and_not_quoted(open_store, url):
    with pytest.raises(ValueError, match="sqlite:///PATH") as caught:
        open_store(url)
    assert "hunter22" not in str(caught.value)


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX's")
async def test_sqlite_files_are_their_owners_alone_and_forget_deleted_runs(open_store, tmp_path, ledger):
    folder = tmp_path / "new folder"
    store = open_store(f"sqlite:///{folder / 'runs.db'}")
    done = await store.run(desk(ledger, steps=["Hello."]), "MARKER_INPUT", owner="MARKER_OWNER")
    assert [file.stat().st_mode & 0o777 for file in folder.iterdir()] == [0o600] * 3
    assert not any(b"MARKER_OWNER" in file.read_bytes() for file in folder.iterdir())
    await store.delete(done.run_id)
    store.close()
    assert not any(b"MARKER" in file.read_bytes() for file in folder.iterdir())


async def test_tables_from_a_later_release_are_left_alone(open_store, store_url):
    await open_store(store_url).open()
    execute(store_url, "update rejoinder_version set version = version + 1")
    with pytest.raises(StoreUnavailable, match=r"version 3.*upgrade"):
        await open_store(store_url).open()


async def test_a_run_that_no_longer_fits_its_agent_is_a_409(serve, ledger, caplog):
    paused = (await serve(desk(ledger)).post("/runs", json={"input": "Refund me."})).json()

    class Desk(BaseAgent):
        pass

    response = await serve(Desk(model=ScriptedModel([]))).post(**decide(paused))
    assert (response.status_code, "marker" in response.text.lower()) == (409, False)
    assert "no tool `mail`" in caplog.text


async def test_version_1_still_opens(open_store, store_url, ledger):
    """The samples are never rewritten: a new version adds its own."""
    execute(store_url, (SAMPLES / f"version_1.{store_url.partition(':')[0]}.sql").read_text("utf-8"))
    with closing(sqlite3.connect(":memory:")) as sample:
        sample.executescript((SAMPLES / "version_1.sqlite.sql").read_text("utf-8"))
        ids = dict(sample.execute("select status, run_id from rejoinder_runs where kept_owner is null"))
    store, agent = open_store(store_url), desk(ledger)
    assert (await store.get(Desk, ids["running"])).outcome.failure.kind == "abandoned"
    assert (await store.get(Desk, ids["paused"])).belongs_to("ann")
    assert (await approve(store, agent, ids["paused"])).final_output == "It is refunded."
    assert ledger.entries == ["refund 5"]
    more = await store.run(agent, "More", previous_run_id=ids["completed"], owner="ann")
    assert more.messages[0].parts == ("Refund me.",)
    kept = await store.get(Desk, "feb795c18d5659983e4b938ff8e4b1c4")
    assert kept.owner == ("acme", 7, UUID(int=7))


def test_the_store_needs_no_fastapi_and_lets_python_exit(tmp_path):
    script = """
import asyncio, sys
sys.modules["fastapi"] = sys.modules["starlette"] = None
from rejoinder import BaseAgent
from rejoinder.store import RunStore
from rejoinder.testing import ScriptedModel
class Chat(BaseAgent): pass
store = RunStore()
done = asyncio.run(store.run(Chat(model=ScriptedModel(["Hello."])), "Hi"))
print(asyncio.run(store.get(Chat, done.run_id)).outcome)
"""
    command = [sys.executable, "-W", "error", "-c", script]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=60)
    assert (ran.stdout.strip(), ran.stderr) == ("Hello.", "")
