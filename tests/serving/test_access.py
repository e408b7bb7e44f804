from collections.abc import AsyncIterator
from typing import Any
from uuid import UUID

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router
from rejoinder.testing import ScriptedModel, call
from serving.desk import ANN, BOB, MANAGER, Billing, customer, desk, manager
from serving.servers import decide, events_of

ASK = {"input": "Refund me."}


async def test_nobody_resumes_without_an_approver(serve, ledger):
    client = serve(desk(ledger), approver=None)
    paused = (await client.post("/runs", json=ASK)).json()
    request = decide(paused)
    for suffix in ("", "/stream"):
        assert (await client.post(request["url"] + suffix, json=request["json"])).status_code == 403
    assert (await client.get(f"/runs/{paused['run_id']}")).json() == paused


async def test_another_owners_run_looks_like_no_run(serve, ledger):
    client = serve(desk(ledger, steps=["Hello."]), owner=customer, approver=manager)
    run_id = (await client.post("/runs", json=ASK, headers=ANN)).json()["run_id"]
    missing = await client.get(f"/runs/{'0' * 32}", headers=BOB)
    for response in (
        await client.get(f"/runs/{run_id}", headers=BOB),
        await client.get(f"/runs/{run_id}", headers=BOB | MANAGER),
        await client.post("/runs", json={**ASK, "previous_run_id": run_id}, headers=BOB),
        await client.post("/runs/stream", json={**ASK, "previous_run_id": run_id}, headers=BOB),
    ):
        assert (response.status_code, response.json()) == (404, missing.json())
    assert (await client.get(f"/runs/{run_id}")).status_code == 401
    assert (await client.get(f"/runs/{run_id}", headers=ANN)).status_code == 200


def raises_http(x_role: str = Header("")):
    if x_role != "manager":
        raise HTTPException(403)
    return True


def raises_anything(x_role: str = Header("")):
    if x_role != "manager":
        raise PermissionError("MARKER")
    return True


def returns_none(x_role: str = Header("")):
    return {"manager": "a user"}.get(x_role)


def requires_a_header(x_role: str = Header()):
    return x_role == "manager"


@pytest.mark.parametrize("approver", [manager, raises_http, raises_anything, returns_none, requires_a_header])
async def test_a_manager_approves_a_customers_refund(serve, ledger, approver):
    client = serve(desk(ledger), owner=customer, approver=approver)
    paused = (await client.post("/runs", json=ASK, headers=ANN)).json()
    url = f"/runs/{paused['run_id']}"
    reads = [(await client.get(url, headers=who)).status_code for who in (ANN, MANAGER, BOB, {})]
    assert reads == [200, 200, 404, 401]
    refused = await client.post(**decide(paused), headers=ANN | {"x-role": "customer"})
    assert (refused.status_code, "MARKER" in refused.text) == (403, False)
    assert (await client.post(**decide(paused), headers=MANAGER)).status_code == 200
    assert [(await client.get(url, headers=who)).status_code for who in (ANN, BOB | MANAGER)] == [200, 404]
    assert ledger.entries == ["mail ann", "refund 5"]


async def test_an_approver_that_forgets_to_await_admits_nobody(serve, ledger):
    answer = manager("customer")
    client = serve(desk(ledger), approver=lambda: answer)
    paused = (await client.post("/runs", json=ASK)).json()
    assert (await client.post(**decide(paused))).status_code == 500
    assert ledger.entries == ["mail ann"]
    await answer


async def test_an_owner_that_is_no_id_is_refused_before_anything_runs(serve, ledger, caplog):
    assert (await serve(desk(ledger), owner=lambda: object()).post("/runs", json=ASK)).status_code == 500
    assert ledger.entries == []
    assert "an owner is an id" in caplog.text


async def test_the_apps_prefix_dependencies_and_overrides_apply(client_of, store, ledger):
    def tenant_user(tenant: str, user: str = Depends(customer)):
        return tenant, user

    def gate(x_gate: str = Header()):
        pass

    app = FastAPI()
    router = agent_router(desk(ledger), store=store, owner=tenant_user, approver=manager)
    app.include_router(router, prefix="/{tenant}", dependencies=[Depends(gate)])
    client, inside = client_of(app), {"x-gate": "open"}
    run_id = (await client.post("/a/runs", json=ASK, headers=ANN | inside)).json()["run_id"]
    assert (await client.get(f"/a/runs/{run_id}", headers=ANN | inside)).status_code == 200
    assert (await client.get(f"/b/runs/{run_id}", headers=ANN | inside)).status_code == 404
    assert (await client.get(f"/a/runs/{run_id}", headers=MANAGER)).status_code == 422
    app.dependency_overrides[customer] = lambda: "ann"
    assert (await client.get(f"/a/runs/{run_id}", headers=inside)).status_code == 200


async def test_routers_that_share_a_store_keep_their_runs_apart(serve, ledger):
    paused = (await serve(desk(ledger), owner=customer).post("/runs", json=ASK, headers=ANN)).json()
    url = f"/runs/{paused['run_id']}"
    other_agent = serve(Billing(model=ScriptedModel([]), ledger=ledger), owner=customer)
    assert (await other_agent.get(url, headers=ANN)).status_code == 404
    assert (await other_agent.post(**decide(paused))).status_code == 404
    assert (await serve(desk(ledger), approver=None).get(url)).status_code == 404


class Wallet(BaseAgent):
    holder: Any
    paid: list

    @tool(needs_approval=True)
    async def pay(self) -> None:
        self.paid.append(self.holder)


def wallets(owner, paid):
    def holder(id=Depends(owner)):
        return id

    async def get_wallet(holder=Depends(holder)) -> AsyncIterator[Wallet]:
        yield Wallet(model=ScriptedModel([[call("pay")], "Paid."]), holder=holder, paid=paid)
        paid.append("closed")

    return get_wallet


@pytest.mark.parametrize("suffix", ["", "/stream"])
@pytest.mark.parametrize("ann", ["ann", 7, ("acme", UUID(int=7)), None])
async def test_a_run_goes_on_as_its_owner_whoever_approves(serve, open_store, store_url, suffix, ann):
    def owner(name=Depends(customer)):
        return ann if name == "ann" else name

    paid = []
    starting, resuming = (
        serve(wallets(owner, paid), store=open_store(store_url), owner=owner, approver=manager)
        for _ in range(2)
    )
    for approver in (MANAGER, MANAGER | BOB):
        request = decide((await starting.post("/runs", json=ASK, headers=ANN)).json())
        assert (await resuming.post(**request, headers=ANN)).status_code == 403
        paid.clear()
        await resuming.post(request["url"] + suffix, json=request["json"], headers=approver)
        assert paid == [ann, "closed"]


async def test_ag_ui_goes_on_as_the_owner_too(serve):
    paid = []
    client = serve(wallets(customer, paid), owner=customer, approver=manager)
    body = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "Pay."}]}
    _, finished = events_of(await client.post("/ag-ui", json=body, headers=ANN))[-1]
    (interrupt,) = finished["outcome"]["interrupts"]
    answer = {"interruptId": interrupt["id"], "status": "resolved", "payload": {"approved": True}}
    await client.post("/ag-ui", json={**body, "resume": [answer]}, headers=MANAGER | BOB)
    assert paid == ["closed", "ann", "closed"]


async def test_a_run_whose_owner_was_not_kept_never_goes_on_as_the_approver(serve, store):
    paid = []
    wallet = Wallet(model=ScriptedModel([[call("pay")]]), holder="ann", paid=paid)
    paused = await store.run(wallet, "Pay.", owner="ann")
    client = serve(wallets(customer, paid), owner=customer, approver=manager)
    response = await client.post(**decide(paused.model_dump()), headers=MANAGER | BOB)
    assert (response.status_code, paid) == (409, [])


@pytest.mark.parametrize("argument", ["owner", "approver"])
def test_a_value_in_place_of_a_dependency_says_what_to_do(ledger, argument):
    with pytest.raises(TypeError, match=f"`{argument}`.*pass a function"):
        agent_router(desk(ledger), **{argument: True})


async def test_an_approver_that_returns_nothing_is_told_why_it_admits_nobody(serve, ledger, caplog):
    client = serve(desk(ledger), approver=lambda: None)
    paused = (await client.post("/runs", json=ASK)).json()
    assert (await client.post(**decide(paused))).status_code == 403
    assert "return True" in caplog.text


def test_a_return_type_that_cannot_be_found_says_what_to_do():
    def get_agent() -> "Missing": ...  # noqa: F821

    with pytest.raises(TypeError, match=r"`get_agent`.*'Missing'.*import or define it"):
        agent_router(get_agent)
