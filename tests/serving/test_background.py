"""Repeats, background runs, and following, cancelling and listing from another worker."""

import asyncio
from collections.abc import AsyncIterator

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel, SecretStr, create_model

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router
from rejoinder.testing import ScriptedModel, call
from serving.desk import ANN, BOB, MANAGER, customer, desk, manager
from serving.servers import decide, events_of, execute, query, wait_until

ASK = {"input": "Refund me."}
LATER = {"prefer": "wait=1, Respond-Async"}
KEY = {"idempotency-key": "MARKER_KEY"}


@pytest.fixture
def workers(serve, open_store, store_url, ledger):
    options = {"owner": customer, "approver": manager}
    return [serve(desk(ledger), store=open_store(store_url), **options) for _ in range(2)]


async def refunding(client, ledger):
    """The path of a background run that is in the middle of its refund."""
    paused = (await client.post("/runs", json=ASK, headers=ANN)).json()
    ledger.hold.touch()
    accepted = await client.post(**decide(paused), headers=MANAGER | LATER)
    assert (accepted.status_code, accepted.json()["status"]) == (202, "running")
    await wait_until(lambda: "refund 5" in ledger.entries)
    return f"/runs/{paused['run_id']}"


async def test_repeats_at_once_on_two_workers_get_one_run(workers, store_url, ledger):
    answers = await asyncio.gather(*(each.post("/runs", json=ASK, headers=ANN | KEY) for each in workers * 5))
    assert {(each.status_code, each.text) for each in answers} == {(202, answers[0].text)}
    streamed = await workers[1].post("/runs/stream", json=ASK | {"previous_run_id": None}, headers=ANN | KEY)
    assert (events_of(streamed)[-1][1], ledger.entries) == (answers[0].json(), ["mail ann"])
    assert "MARKER_KEY" not in repr(query(store_url, "select * from rejoinder_runs"))
    for body, key in [({"input": "Other."}, KEY), (ASK, {"idempotency-key": "k" * 256})]:
        refused = await workers[0].post("/runs", json=body, headers=ANN | key)
        assert (refused.status_code, refused.json()["detail"][0]["loc"]) == (422, ["header", *KEY])
    bobs = await workers[0].post("/runs", json=ASK, headers=BOB | KEY)
    assert bobs.json()["run_id"] != answers[0].json()["run_id"]


async def test_another_worker_follows_a_run_from_any_event(workers, ledger):
    url = await refunding(workers[0], ledger) + "/stream"
    assert (await workers[1].get(url, headers=BOB)).status_code == 404
    following = asyncio.create_task(workers[1].get(url, headers=ANN))
    await asyncio.sleep(0.1)
    assert not following.done()
    ledger.hold.unlink()
    live = await following
    *events, (name, done) = events_of(live)
    assert (name, done["final_output"], "MARKER" in live.text) == ("outcome", "It is refunded.", False)
    assert [(name, data["call"]["tool"]) for name, data in events if "call" in data] == [
        *(("tool_call_start", "mail"), ("tool_call_end", "mail")),
        *(("tool_call_start", "crash"), ("tool_call_failed", "crash")),
        *(("tool_call_start", "refund"), ("tool_call_end", "refund")),
    ]
    assert [data["status"] for name, data in events if name == "agent_end"] == [
        *("paused", "paused", "completed", "completed")
    ]
    rest = await workers[0].get(url, headers=ANN | {"last-event-id": "3"})
    assert rest.text.startswith("id: 4\n") and live.text.endswith(rest.text)


@pytest.mark.parametrize("who", [ANN, MANAGER])
async def test_another_worker_cancels_a_running_run(workers, ledger, who):
    url = await refunding(workers[0], ledger)
    assert (await workers[1].post(f"{url}/cancel", headers=BOB)).status_code == 404
    cancelled = (await workers[1].post(f"{url}/cancel", headers=who)).json()
    (cut_off,) = cancelled["unfinished_agents"][0]["outcome"]["failed_calls"]
    assert (cancelled["status"], cut_off["kind"]) == ("cancelled", "unknown")
    assert (await workers[0].post(f"{url}/cancel", headers=ANN)).json() == cancelled


async def test_the_request_that_waits_for_a_cancelled_run_hears_of_it(serve, ledger):
    client = serve(desk(ledger))
    paused = (await client.post("/runs", json=ASK)).json()
    ledger.hold.touch()
    waiting = asyncio.create_task(client.post(**decide(paused)))
    await wait_until(lambda: "refund 5" in ledger.entries)
    cancelled = await client.post(f"/runs/{paused['run_id']}/cancel")
    assert ((await waiting).status_code, (await waiting).json()) == (409, cancelled.json())


async def test_a_run_is_cancelled_though_its_worker_is_silent(serve, store, ledger):
    held = await store.start(desk(ledger), "Refund me.")
    assert (await serve(desk(ledger)).post(f"/runs/{held.run_id}/cancel")).json()["status"] == "cancelled"
    assert ((await held.finish()).status, ledger.entries) == ("cancelled", [])


async def test_a_paused_run_is_cancelled_and_a_finished_one_is_not(serve, ledger):
    client = serve(desk(ledger))
    first, second = [(await client.post("/runs", json=ASK)).json() for _ in range(2)]
    cancelled = (await client.post(f"/runs/{first['run_id']}/cancel")).json()
    assert cancelled["unfinished_agents"][0]["outcome"]["failed_calls"][0]["kind"] == "not_run"
    assert [(await client.post(**decide(each))).status_code for each in (first, second)] == [409, 200]
    assert (await client.post(f"/runs/{second['run_id']}/cancel")).status_code == 409


async def pages(client, headers):
    ids, params = [], {"status": "paused", "limit": 2}
    while True:
        page = (await client.get("/runs", params=params, headers=headers)).json()
        ids += [each["run_id"] for each in page["runs"]]
        if not page["next"]:
            return ids
        params["cursor"] = page["next"]


async def test_paused_runs_are_listed_to_those_who_may_see_them(
    workers, serve, open_store, store_url, ledger
):
    client = workers[0]
    runs = [(await client.post("/runs", json=ASK, headers=who)).json() for who in (ANN, BOB) * 4]
    await client.post(**decide(runs.pop()), headers=MANAGER)
    ids = [each["run_id"] for each in runs]
    assert [await pages(client, who) for who in (ANN, BOB, MANAGER)] == [ids[::2], ids[1::2], ids]
    assert (await client.get("/runs")).status_code == 401
    assert (await client.get("/runs?cursor=x", headers=ANN)).status_code == 422

    store = open_store(store_url)
    picky = serve(desk(ledger), store=store, owner=customer, approver=lambda run_id: run_id in ids[:3])
    assert await pages(picky, BOB) == [*ids[:4], ids[5]]
    for owner in (None, lambda: None):
        anonymous = serve(desk(ledger), store=store, owner=owner, approver=manager)
        assert ((await anonymous.get("/runs")).status_code, await pages(anonymous, MANAGER)) == (403, ids)
    execute(store_url, "update rejoinder_runs set updated_at = 1.5")
    assert await pages(client, MANAGER) == sorted(ids)


class Worker(BaseAgent):
    log: list

    @tool
    async def work(self) -> None:
        await asyncio.sleep(0.2)
        self.log.append("work")


@pytest.mark.parametrize("has_lifespan", [True, False])
def test_a_background_run_keeps_its_dependencies_and_is_waited_for(store, has_lifespan):
    log = []

    async def get_agent() -> AsyncIterator[Worker]:
        yield Worker(model=ScriptedModel([[call("work")], "Done."]), log=log)
        log.append("closed")

    app = FastAPI()
    app.include_router(agent_router(get_agent, store=store))
    client = TestClient(app)
    if has_lifespan:
        with client:
            accepted = client.post("/runs", json=ASK, headers=LATER)
    else:
        accepted = client.post("/runs", json=ASK, headers=LATER)
    assert (accepted.status_code, accepted.headers["preference-applied"]) == (202, "respond-async")
    assert log == ["work", "closed"]
    assert client.get(f"/runs/{accepted.json()['run_id']}").json()["final_output"] == "Done."


def release(**fields):
    order = create_model("Order", __base__=BaseModel, **fields)

    class Orders(BaseAgent):
        @tool
        def find(self) -> order:
            return order(code="MARKER")

    return Orders(model=ScriptedModel([[call("find")], "Found."]))


@pytest.mark.parametrize("fields", [{"code": str}, {"code": str, "currency": str}, {"code": int}])
async def test_a_finished_run_is_read_and_continued_after_a_deploy(serve, fields):
    done = (await serve(release(code=SecretStr)).post("/runs", json=ASK, headers=KEY)).json()
    client, url = serve(release(**fields)), f"/runs/{done['run_id']}"
    followed = await client.get(f"{url}/stream")
    assert (await client.get(url)).json() == events_of(followed)[-1][1] == done
    assert (await client.post("/runs", json=ASK, headers=KEY)).json() == done
    assert "MARKER" not in followed.text
    assert (await client.post("/runs", json=ASK | {"previous_run_id": done["run_id"]})).status_code == 200
