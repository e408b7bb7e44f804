import asyncio
import json
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, contextmanager
from datetime import timedelta
from uuid import uuid4

import pytest

pytest.importorskip("temporalio", reason="the `temporal` extra is absent")

from fastapi import FastAPI
from temporalio.client import Client

from rejoinder import BaseAgent, Blocked, hook, tool
from rejoinder.fastapi import agent_router
from rejoinder.store import RunStore, StoreUnavailable
from rejoinder.temporal import TemporalStore
from rejoinder.testing import ScriptedModel, call
from serving.desk import ANN, MANAGER, Desk, Ledger, customer, desk, manager
from serving.servers import decide, events_of, free_port, query, wait_until

ASK, LATER = {"input": "Refund me."}, {"prefer": "respond-async"}


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'runs.db'}"


@pytest.fixture
def open_store(temporal, url):
    """Each stands for a process of its own."""
    stores, task_queue = [], uuid4().hex

    def open_store(url=url, **options):
        stores.append(
            TemporalStore(url, **{"task_queue": task_queue, "address": temporal.address, **options})
        )
        return stores[-1]

    yield open_store
    for store in stores:
        store.close()


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture
def working(open_store):
    @asynccontextmanager
    async def working(agents, **options):
        async with await open_store().worker(agents, **options):
            yield

    return working


@pytest.fixture
def web_agent(tmp_path):
    """Any step that it took would fail the run."""
    return desk(Ledger(tmp_path / "absent"), steps=[AssertionError("the web process ran the agent")])


async def history_of(temporal, run_id):
    """Once its workflow has ended: the bytes of all that Temporal was told."""
    handle = (await Client.connect(temporal.address)).get_workflow_handle(f"rejoinder-{run_id}")
    await handle.result()
    return b"".join([event.SerializeToString() async for event in handle.fetch_history_events()])


async def test_a_run_starts_and_resumes_on_a_worker_for_its_owner_and_tenant(
    client_of, store, working, web_agent, ledger, temporal
):
    built = []

    def build(run):
        built.append((run.owner, run.path_params))
        return desk(ledger)

    app = FastAPI()
    app.include_router(
        agent_router(web_agent, store=store, owner=customer, approver=manager), prefix="/{shop}"
    )
    client = client_of(app)
    async with working({Desk: build}):
        paused = await client.post("/north/runs", json=ASK, headers=ANN)
        assert (paused.status_code, ledger.entries) == (202, ["mail ann"])
        decision = decide(paused.json())
        resume = {"url": f"/north{decision['url']}", "json": decision["json"], "headers": MANAGER}
        answers = await asyncio.gather(client.post(**resume), client.post(**resume))
        history = await history_of(temporal, paused.json()["run_id"])
    assert sorted(each.status_code for each in answers) == [200, 409]
    assert (built, ledger.entries) == ([("ann", {"shop": "north"})] * 2, ["mail ann", "refund 5"])
    assert paused.json()["run_id"].encode() in history
    assert [word for word in (b"Refund", b"MARKER", b'"ann"', b"north") if word in history] == []


async def test_streams_have_the_steps_of_a_run_in_the_web_process(
    serve, working, web_agent, ledger, tmp_path
):
    async def kinds(client):
        first = events_of(await client.post("/runs/stream", json=ASK))
        decision = decide(first[-1][1])
        second = events_of(await client.post(f"{decision['url']}/stream", json=decision["json"]))
        followed = events_of(await client.get(f"/runs/{first[-1][1]['run_id']}/stream"))
        assert second[-1][1]["final_output"] == "It is refunded."
        steps = [[name for name, _ in each] for each in (first, second, followed)]
        return [[name for name in each if name not in ("text_delta", "partial_output")] for each in steps]

    plain = RunStore("sqlite://")
    expected = await kinds(serve(desk(ledger), store=plain))
    plain.close()
    async with working({Desk: lambda run: desk(ledger)}):
        assert await kinds(serve(web_agent)) == expected


async def test_an_ag_ui_front_end_gets_the_answer_as_a_message(serve, working, web_agent, ledger):
    messages = [{"id": "1", "role": "user", "content": "Hi."}]
    body = {
        "threadId": "t",
        "runId": "r",
        "messages": messages,
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    async with working({Desk: lambda run: desk(ledger, steps=["Hello."])}):
        events = [event for _, event in events_of(await serve(web_agent).post("/ag-ui", json=body))]
    assert (events[0]["type"], events[2]["delta"], events[-1]["type"]) == (
        "RUN_STARTED",
        "Hello.",
        "RUN_FINISHED",
    )


async def test_a_run_waits_for_a_worker_and_can_be_cancelled_before_or_after(
    serve, open_store, working, web_agent, ledger
):
    client = serve(web_agent, store=open_store(heartbeat_seconds=5))
    early, late = [(await client.post("/runs", json=ASK, headers=LATER)).json()["run_id"] for _ in range(2)]
    assert (await client.get(f"/runs/{late}")).json()["status"] == "running"
    assert (await client.post(f"/runs/{early}/cancel")).json()["status"] == "cancelled"
    ledger.hold.touch()
    async with working({Desk: lambda run: desk(ledger)}):
        paused = events_of(await client.get(f"/runs/{late}/stream"))[-1][1]
        assert (await client.post(**decide(paused), headers=LATER)).status_code == 202
        await wait_until(lambda: "refund 5" in ledger.entries)
        assert (await client.post(f"/runs/{late}/cancel")).json()["status"] == "cancelled"
    assert ledger.entries == ["mail ann", "refund 5"]


@pytest.mark.parametrize("form", ["sync", "async", "context", "async context"])
async def test_the_agent_is_built_in_any_form_and_held_while_it_runs(form, store, working, web_agent, ledger):
    def note(word):
        ledger.add(
            f"{word} {'on' if threading.current_thread() is threading.main_thread() else 'off'} the loop"
        )

    def sync(run):
        note("open")
        return desk(ledger)

    async def not_sync(run):
        return sync(run)

    @contextmanager
    def context(run):
        yield sync(run)
        note("close")

    @asynccontextmanager
    async def async_context(run):
        with context(run) as agent:
            yield agent

    build = {"sync": sync, "async": not_sync, "context": context, "async context": async_context}[form]
    async with working({Desk: build}):
        assert (await store.run(web_agent, "Refund me.")).status == "paused"
    place = "on the loop" if "async" in form else "off the loop"
    assert ledger.entries == [f"open {place}", "mail ann", *[f"close {place}"] * ("context" in form)]


class Guarded(BaseAgent):
    log: Ledger

    @hook.input
    async def redact(self, input: str) -> str:
        self.log.add("hook")
        await asyncio.sleep(0.5)  # so that a worker looks at the run meanwhile
        if "forbidden" in input:
            raise Blocked("No.")
        return input.replace("MARKER", "[card]")


async def test_raw_input_reaches_neither_the_store_nor_temporal(serve, working, ledger, temporal, url):
    model = ScriptedModel(["Noted."])
    client = serve(Guarded(model=ScriptedModel([]), log=ledger))
    async with working({Guarded: lambda run: Guarded(model=model, log=ledger)}):
        done, blocked = [
            await client.post("/runs", json={"input": f"{w} MARKER"}) for w in ("Use", "forbidden")
        ]
        histories = [await history_of(temporal, each.json()["run_id"]) for each in (done, blocked)]
    assert (done.json()["final_output"], blocked.json()["failure"]["kind"]) == ("Noted.", "blocked")
    assert ([each.messages[0].parts for each in model.requests], ledger.entries) == (
        [("Use [card]",)],
        ["hook"] * 2,
    )
    stored = str([query(url, f"select * from rejoinder_{table}") for table in ("runs", "entries")])
    assert "[card]" in stored
    assert "MARKER" not in stored + str(histories)


async def test_nothing_changes_while_temporal_is_away(
    serve, store, open_store, working, web_agent, ledger, url
):
    async with working({Desk: lambda run: desk(ledger)}):
        paused = (await serve(web_agent).post("/runs", json=ASK)).json()
    away = open_store(address=f"127.0.0.1:{free_port()}")
    client = serve(web_agent, store=away)
    answers = [await client.post("/runs", json=ASK), await client.post(**decide(paused))]
    assert [each.status_code for each in answers] == [503, 503]
    assert query(url, "select status from rejoinder_runs") == [("paused",)]
    with pytest.raises(StoreUnavailable, match="Temporal cannot be reached"):
        await away.open()


DIES_ONCE_IT_HAS_STORED = """
import asyncio, os, pathlib, sys
from sqlalchemy import Engine, event
from rejoinder.temporal import TemporalStore
from serving.desk import Desk, Ledger, desk

async def main(url, address, task_queue, run_id=None):
    store = TemporalStore(url, address=address, task_queue=task_queue)
    agent = desk(Ledger(pathlib.Path("absent")))
    await store.open()
    run = run_id and await store.get(Desk, run_id)

    @event.listens_for(Engine, "commit")
    def die(connection):
        connection.connection.commit()
        os._exit(9)

    await (store.take(agent, run, run.pause.pending[0].approve()) if run else store.start(agent, "Go."))

asyncio.run(main(*sys.argv[1:]))
"""


async def test_a_run_goes_on_though_its_web_process_dies_as_it_is_stored(
    start_process, open_store, temporal, ledger, url
):
    async def status_after(*run_id):
        web = start_process("-c", DIES_ONCE_IT_HAS_STORED, url, temporal.address, task_queue, *run_id)
        assert await wait_until(web.process.poll) == 9, web.output()
        ((id,),) = query(url, "select run_id from rejoinder_runs")
        await store.wait(id)
        return id, (await store.get(Desk, id)).status

    store = open_store(task_queue=(task_queue := uuid4().hex))
    async with await store.worker({Desk: lambda run: desk(ledger)}):
        run_id, status = await status_after()
        assert (status, await status_after(run_id)) == ("paused", (run_id, "completed"))


class Steps(BaseAgent):
    ledger: Ledger

    @tool
    async def step(self, name: str) -> str:
        self.ledger.add(name)
        while self.ledger.hold.exists():
            await asyncio.sleep(0.02)
        return name


def steps(ledger):
    return Steps(
        model=ScriptedModel([[call("step", name="a"), call("step", name="b")], "Done."]), ledger=ledger
    )


@pytest.mark.parametrize("ends_in_time", [True, False])
async def test_a_worker_that_shuts_down_leaves_its_runs_to_the_next(ends_in_time, store, working, ledger):
    ledger.hold.touch()
    agents = {Steps: lambda run: steps(ledger)}
    async with working(agents, graceful_shutdown_timeout=timedelta(seconds=60 * ends_in_time)):
        run = await store.start(steps(ledger), "Go.")
        await wait_until(lambda: ledger.entries)
        if ends_in_time:
            asyncio.get_running_loop().call_later(2, ledger.hold.unlink)
    assert ((await store.get(Steps, run.run_id)).status, ledger.entries) == ("running", ["a"])
    ledger.hold.unlink(missing_ok=True)
    async with working(agents):
        await store.wait(run.run_id)
    done = (await store.get(Steps, run.run_id)).outcome
    assert (done.final_output, ledger.entries) == ("Done.", ["a", "b"])
    assert [each.kind for each in done.failed_calls] == ([] if ends_in_time else ["unknown"])


async def test_a_run_that_cannot_be_built_is_abandoned_and_can_be_recovered(
    store, working, ledger, temporal, caplog
):
    failures = [RuntimeError("MARKER")] * 4

    def build(run):
        if failures:
            raise failures.pop()
        return steps(ledger)

    async with working({Steps: build}, max_attempts=3):
        failed = await store.run(steps(ledger), "Go.")
        assert (failed.failure.kind, len(failures)) == ("abandoned", 1)
        assert "MARKER" in caplog.text
        assert b"MARKER" not in await history_of(temporal, failed.run_id)
        done = await store.recover(steps(ledger), await store.get(Steps, failed.run_id))
        assert (done.run_id, done.final_output, failures) == (failed.run_id, "Done.", [])
        later = await store.run(steps(ledger), "Again.", previous_run_id=done.run_id)
    assert len(later.messages) == 2 * len(done.messages)


async def test_a_waiting_request_and_its_run_sit_out_an_outage(serve, open_store, postgres, ledger):
    url = postgres.new_database()
    client = serve(steps(ledger), store=open_store(url))
    ledger.hold.touch()
    async with await open_store(url).worker({Steps: lambda run: steps(ledger)}):
        asking = asyncio.create_task(client.post("/runs", json=ASK))
        await wait_until(lambda: ledger.entries)
        await asyncio.to_thread(postgres.stop)
        try:
            ledger.hold.unlink()
            await asyncio.sleep(1)
            assert ledger.entries == ["a"]
        finally:
            await asyncio.to_thread(postgres.start)
        done = (await asking).json()
    assert (done["final_output"], done["failed_calls"], ledger.entries) == ("Done.", [], ["a", "b"])


def test_nothing_else_imports_temporal():
    code = (
        "import json, sys, rejoinder, rejoinder.fastapi, rejoinder.store; print(json.dumps([*sys.modules]))"
    )
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert "rejoinder.store" in loaded
    assert [name for name in loaded if "temporal" in name] == []
