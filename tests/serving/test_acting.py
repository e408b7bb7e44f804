"""Whose run it is, what its owner may decide, and for whom its tools act."""

from contextvars import ContextVar
from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Cookie, Depends, FastAPI, Header, Request, Response
from fastapi.security import HTTPBearer

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router
from rejoinder.testing import ScriptedModel, call
from serving.desk import ANN, BOB, MANAGER, customer, desk, manager
from serving.servers import decide, events_of

ASK = {"input": "Pay."}


class Wallet(BaseAgent):
    holder: str
    paid: list

    @tool(needs_approval=True)
    async def pay(self) -> None:
        self.paid.append(self.holder)

    @tool(external="owner")
    async def ask(self) -> bool: ...

    @tool(external=True)
    async def check_credit(self) -> bool: ...


def wallets(source, paid, tool="pay"):
    def get_wallet(holder=Depends(source)) -> Wallet:
        return Wallet(model=ScriptedModel([[call(tool)], "Done."]), holder=holder, paid=paid)

    return get_wallet


def signed_in(name):
    return {"x-user": name, "authorization": f"Bearer {name}", "cookie": f"sid={name}"}


def from_header(x_user: str = Header()):
    return x_user


def from_cookie(sid: str = Cookie()):
    return sid


def from_token(token=Depends(HTTPBearer())):
    return token.credentials


def from_request(request: Request):
    return request.headers.get("x-user")


def from_requests_cookie(request: Request):
    return request.cookies["sid"]


def from_middleware(request: Request):
    return request.state.current_user


@pytest.mark.parametrize("has_owner", [True, False])
@pytest.mark.parametrize(
    "user", [from_header, from_cookie, from_token, from_request, from_requests_cookie, from_middleware]
)
async def test_a_tool_never_acts_as_the_approver(serve, user, has_owner):
    paid = []
    owner = (lambda name=Depends(user): name) if has_owner else None
    client = serve(wallets(user, paid), owner=owner, approver=lambda _=Depends(user): True)

    @client.app.middleware("http")
    async def sign_in(request, call_next):
        request.state.current_user = request.headers["x-user"]
        return await call_next(request)

    paused = (await client.post("/runs", json=ASK, headers=signed_in("ann"))).json()
    refused = await client.post(**decide(paused), headers=signed_in("maria"))
    assert (refused.status_code, "owner" in refused.text, paid) == (409, True, [])
    await client.post(**decide(paused), headers=signed_in("ann"))
    assert paid == ["ann"]


def tenant_header(x_tenant: str = Header(), x_request_id: str = Header("")):
    return x_tenant


def tenant_query(tenant: str):
    return tenant


def tenant_of_request(request: Request):
    return request.app.title and request.headers["x-tenant"]


@pytest.mark.parametrize("who", [ANN, BOB])
@pytest.mark.parametrize("tenant", [tenant_header, tenant_query, tenant_of_request])
async def test_a_tool_never_acts_in_another_tenant(serve, tenant, who):
    paid = []
    client = serve(wallets(tenant, paid), owner=customer)

    def within(name, user, request_id):
        return {"params": {"tenant": name}, "headers": user | {"x-tenant": name, "x-request-id": request_id}}

    paused = (await client.post("/runs", json=ASK, **within("acme", ANN, "1"))).json()
    answers = [await client.post(**decide(paused), **within(name, who, "2")) for name in ("globex", "acme")]
    assert ([each.status_code for each in answers], paid) == ([409, 200], ["acme"])


async def test_an_owner_goes_on_with_a_renewed_token(serve):
    paid = []
    client = serve(wallets(from_token, paid), owner=lambda token=Depends(from_token): token[:3])
    paused = (await client.post("/runs", json=ASK, headers=signed_in("ann1"))).json()
    await client.post(**decide(paused), headers=signed_in("ann2"))
    assert paid == ["ann2"]


async def test_a_run_belongs_to_its_router_and_tenant(client_of, store, ledger):
    def mounted(prefix, **options):
        app = FastAPI()
        app.include_router(agent_router(desk(ledger, steps=["Hi."]), store=store, **options), prefix=prefix)
        return client_of(app)

    async def reaches(client, prefix, run_id):
        read = await client.get(f"{prefix}/runs/{run_id}")
        continued = await client.post(f"{prefix}/runs", json=ASK | {"previous_run_id": run_id})
        assert read.status_code == continued.status_code in (200, 404)
        return read.is_success

    by_path = (await mounted("/a").post("/a/runs", json=ASK)).json()["run_id"]
    by_name = (await mounted("/{tenant}", name="desk").post("/acme/runs", json=ASK)).json()["run_id"]
    by_store = (await store.run(desk(ledger, steps=["Hi."]), "Hi")).run_id
    assert await reaches(mounted("/a"), "/a", by_path) and await reaches(mounted("/b"), "/b", by_store)
    assert not await reaches(mounted("/b"), "/b", by_path)
    assert await reaches(mounted("/b", name="/a"), "/b", by_path)
    moved = mounted("/v2/{tenant}", name="desk")
    assert await reaches(moved, "/v2/acme", by_name) and not await reaches(moved, "/v2/globex", by_name)
    proxied = mounted("/a")
    proxied.app.root_path = "/api"
    assert await reaches(proxied, "/api/a", by_path)
    (outer := FastAPI()).mount("/inner", mounted("/a").app)
    assert not await reaches(client_of(outer), "/inner/a", by_path)


@pytest.mark.parametrize(
    ("tool", "decision", "status"),
    [
        ("pay", "deny", 200),
        ("pay", "approve", 403),
        ("ask", "resolve", 200),
        ("check_credit", "resolve", 403),
        ("check_credit", "deny", 200),
    ],
)
async def test_what_an_owner_may_decide(serve, tool, decision, status):
    client = serve(wallets(customer, [], tool), owner=customer, approver=manager)
    paused = (await client.post("/runs", json=ASK, headers=ANN)).json()
    request = decide(paused, decision, **({"value": True} if decision == "resolve" else {}))
    assert [(await client.post(**request, headers=who)).status_code for who in (BOB, ANN)] == [403, status]

    body = {"threadId": "t", "runId": "r", "messages": [{"id": "1", "role": "user", "content": "Pay."}]}
    (interrupt,) = events_of(await client.post("/ag-ui", json=body, headers=ANN))[-1][1]["outcome"][
        "interrupts"
    ]
    answer = {
        "interruptId": interrupt["id"],
        "status": "cancelled" if (tool, decision) == ("check_credit", "deny") else "resolved",
        "payload": True if decision == "resolve" else {"approved": decision == "approve"},
    }
    answers = [
        await client.post("/ag-ui", json=body | {"resume": [answer]}, headers=who) for who in (BOB, ANN)
    ]
    assert [each.status_code for each in answers] == [403, status]


@pytest.mark.parametrize(("who", "decision"), [(MANAGER, "approve"), (MANAGER, "deny"), (ANN, "deny")])
@pytest.mark.parametrize("suffix", ["", "/stream"])
async def test_a_resume_solves_each_dependency_once_with_its_cookies_and_tasks(serve, who, decision, suffix):
    log = []

    def session(request: Request, response: Response, tasks: BackgroundTasks):
        log.append("open")
        response.set_cookie("seen", "yes")
        tasks.add_task(log.append, "task")
        yield
        log.append("close")

    def owner(_=Depends(session), name=Depends(customer)):
        return name

    def approver(is_manager: Annotated[bool, Depends(manager)], _=Depends(session)):
        return is_manager

    def holder(name=Depends(owner), _=Depends(session)):
        log.append(name)
        return name

    client = serve(wallets(holder, []), owner=owner, approver=approver)
    request = decide((await client.post("/runs", json=ASK, headers=ANN)).json(), decision)
    log.clear()
    answer = await client.post(request["url"] + suffix, json=request["json"], headers=who)
    assert (answer.cookies["seen"], log) == ("yes", ["open", "ann", "task", "close"])


@pytest.mark.parametrize("tenant", [tenant_header, tenant_query, tenant_of_request])
async def test_a_tenant_outside_the_path_keeps_runs_and_keys_apart(serve, tenant):
    client = serve(wallets(tenant, []), owner=customer)
    acme, globex = (
        {"params": {"tenant": name}, "headers": ANN | {"x-tenant": name, "idempotency-key": "1"}}
        for name in ("acme", "globex")
    )
    ours, theirs = [
        (await client.post("/runs", json=ASK, **each)).json()["run_id"] for each in (acme, globex)
    ]
    assert [each["run_id"] for each in (await client.get("/runs", **globex)).json()["runs"]] == [theirs]
    for method, suffix in (("GET", ""), ("GET", "/stream"), ("POST", "/cancel")):
        answers = [await client.request(method, f"/runs/{ours}{suffix}", **each) for each in (globex, acme)]
        assert [each.status_code for each in answers] == [404, 200]
    for each, status in ((globex, 404), (acme, 202)):
        del each["headers"]["idempotency-key"]
        assert (
            await client.post("/runs", json=ASK | {"previous_run_id": ours}, **each)
        ).status_code == status


@pytest.mark.parametrize("user", [from_header, from_cookie, from_token, from_request])
async def test_with_no_owner_a_key_does_not_give_away_anothers_run(serve, user):
    client = serve(wallets(user, []))
    first, other, again = [
        await client.post("/runs", json=ASK, headers=signed_in(name) | {"idempotency-key": "1"})
        for name in ("ann", "bob", "ann")
    ]
    assert (other.status_code, again.json()["run_id"]) == (422, first.json()["run_id"])


@pytest.mark.parametrize("suffix", ["", "/stream"])
@pytest.mark.parametrize(
    ("name", "kind", "status", "expected"),
    [("current_user", str, 200, ["ann"]), ("current_user", list, 409, []), ("tenant_id", str, 409, [])],
)
async def test_a_tool_never_acts_as_the_approver_in_a_context_variable(
    client_of, store, name, kind, status, expected, suffix
):
    variable, paid, logged = ContextVar(name), [], []

    class Till(BaseAgent):
        @tool(needs_approval=True)
        def pay(self) -> None:
            paid.append(variable.get())

    async def sign_in(x_user: str = Header()):
        token = variable.set(kind(x_user))
        try:
            yield
        finally:
            logged.append(variable.get())
            variable.reset(token)

    app, agent = FastAPI(dependencies=[Depends(sign_in)]), Till(model=ScriptedModel([[call("pay")], "Done."]))
    app.include_router(agent_router(agent, store=store, owner=customer, approver=lambda: True))
    client = client_of(app)
    request = decide((await client.post("/runs", json=ASK, headers=ANN)).json())
    answer = await client.post(request["url"] + suffix, json=request["json"], headers=BOB)
    assert (answer.status_code, paid, logged) == (status, expected, [kind("ann"), kind("bob")])
