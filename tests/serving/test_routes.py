import asyncio
import itertools
import json
from collections.abc import AsyncIterator
from datetime import date
from typing import Annotated, get_args

import pytest
from fastapi import Depends, FastAPI, Response
from fastapi.testclient import TestClient
from pydantic import AfterValidator, BaseModel, ConfigDict, SecretStr
from typing_extensions import TypedDict

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router, streams
from rejoinder.model import ModelError, ModelFailureKind
from rejoinder.testing import ScriptedModel, call
from serving.desk import Desk, desk
from serving.servers import decide, events_of, wait_until

ASK = {"input": "Refund me."}


class Chat(BaseAgent):
    pass


def chat(*steps):
    return Chat(model=ScriptedModel(steps or ["Hello."]))


def problems(response):
    assert response.status_code == 422, response.text
    return [".".join(map(str, each["loc"])) for each in response.json()["detail"]]


async def test_a_run_pauses_is_read_and_completes(serve, ledger):
    client = serve(desk(ledger))
    started = await client.post("/runs", json=ASK)
    assert started.status_code == 202
    paused = Desk.Paused.model_validate_json(started.content)
    assert [(each.tool_ref, each.amount) for each in paused.pending] == [("Billing.refund", 5)]
    assert (await client.get(f"/runs/{paused.run_id}")).json() == started.json()
    done = await client.post(**decide(started.json()))
    assert done.status_code == 200
    assert Desk.Response.model_validate_json(done.content).agent_responses[0].final_output.refunded
    assert (await client.get(f"/runs/{paused.run_id}")).json() == done.json()
    assert (await client.post(**decide(started.json()))).status_code == 409
    assert ledger.entries == ["mail ann", "refund 5"]


async def test_a_conversation_goes_on_from_the_stored_transcript(serve):
    agent = chat()
    client = serve(agent)
    first = (await client.post("/runs", json={"input": "One \0 \N{SNOWMAN}"})).json()
    second = (await client.post("/runs", json={"input": "Two", "previous_run_id": first["run_id"]})).json()
    assert second["session_id"] == first["session_id"]
    one, hello, two = agent.model.requests[1].messages
    assert (one.parts, hello.text, two.parts) == (("One \0 \N{SNOWMAN}",), "Hello.", ("Two",))


async def test_a_run_that_has_not_ended_cannot_be_continued(serve, ledger):
    client = serve(desk(ledger))
    paused = (await client.post("/runs", json=ASK)).json()
    go_on = {**ASK, "previous_run_id": paused["run_id"]}
    assert (await client.post("/runs", json=go_on)).status_code == 409
    ledger.hold.touch()
    resume = asyncio.create_task(client.post(**decide(paused)))
    await wait_until(lambda: "refund 5" in ledger.entries)
    ids = {key: paused[key] for key in ("agent", "run_id", "session_id")}
    assert (await client.get(f"/runs/{paused['run_id']}")).json() == {"status": "running", **ids}
    assert (await client.post("/runs/stream", json=go_on)).status_code == 409
    ledger.hold.unlink()
    assert (await resume).status_code == 200


async def test_a_retried_partial_decision_changes_nothing(serve, ledger):
    client = serve(desk(ledger, refunds=(5, 500)))
    paused = (await client.post("/runs", json=ASK)).json()
    partly = await client.post(**decide(paused))
    assert (partly.status_code, [each["amount"] for each in partly.json()["pending"]]) == (202, [500])
    assert (await client.post(**decide(paused))).status_code == 409
    done = (await client.post(**decide(paused, "deny", 1, reason="Too much."))).json()
    assert "Too much." in done["agent_responses"][0]["failed_calls"][0]["message"]
    assert ledger.entries == ["mail ann", "refund 5"]


async def test_a_retried_approval_does_not_fit_changed_arguments(serve):
    paid, rate = [], {"now": 1}

    class Payer(BaseAgent):
        @tool(needs_approval=True)
        def pay(self, cents: Annotated[int, AfterValidator(lambda n: n * rate["now"])]) -> None:
            paid.append(cents)

    client = serve(Payer(model=ScriptedModel([[call("pay", cents=5)], "Paid."])))
    first = (await client.post("/runs", json=ASK)).json()
    rate["now"] = 100
    second = (await client.post(**decide(first))).json()
    assert second["pending"][0]["cents"] == 500
    assert (await client.post(**decide(first))).status_code == 409
    assert (await client.post(**decide(first, shown=first["pending"][0]))).status_code == 409
    assert paid == []
    assert (await client.post(**decide(second, shown=second["pending"][0]))).status_code == 200
    assert paid == [500]


async def test_bad_decisions_name_their_field_and_leave_the_run_paused(serve, ledger):
    client = serve(desk(ledger, steps=[[call("locate"), call("billing", prompt="Go")], "Done."]))
    paused = (await client.post("/runs", json=ASK)).json()
    locate, refund = (each["call_id"] for each in paused["pending"])
    good = {"call_id": refund, "decision": "approve"}
    for bad, field in [
        ({"call_id": "MARKER", "decision": "approve"}, "1.call_id"),
        (good, "1.call_id"),
        ({"call_id": locate, "decision": "approve"}, "1.decision"),
        ({"call_id": locate, "decision": "MARKER"}, "1"),
        ({"call_id": locate, "decision": "resolve"}, "1.resolve.value"),
        ({"call_id": locate, "decision": "resolve", "value": [1, "MARKER"]}, "1.value.1"),
        ({"call_id": locate, "decision": "resolve", "value": [1, "NaN"]}, "1.value.1"),
        ({"call_id": locate, "decision": "deny", "amount": "MARKER"}, "1.deny.amount"),
    ]:
        response = await client.post(decide(paused)["url"], json={"decisions": [good, bad]})
        assert problems(response) == [f"body.decisions.{field}"]
        assert "MARKER" not in response.text
    assert problems(await client.post(**decide(paused, "resolve", 1, value=1))) == [
        "body.decisions.0.decision"
    ]
    assert problems(await client.post(decide(paused)["url"], json={"decisions": []})) == ["body.decisions"]
    assert (await client.get(f"/runs/{paused['run_id']}")).json() == paused
    resolved = (await client.post(**decide(paused, "resolve", value=[1, 2]))).json()
    assert resolved["tool_responses"][0]["output"] == [1.0, 2.0]
    assert ledger.entries == []


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (b"", "body"),
        (b"[]", "body"),
        (b'{"input": "MARKER', "body"),
        (b'{"input": "MARKER\xff"}', "body"),
        (b'{"input": "MARKER\\ud800"}', "body"),
        (b'{"input": NaN}', "body"),
        pytest.param(b'{"input": ' + b"[" * 100_000, "body", id="deep"),
        pytest.param(b'{"input": ' + b"9" * 100_000 + b"}", "body", id="long number"),
        (b"{}", "body.input"),
        (b'{"input": {"password": "MARKER"}}', "body.input"),
        (b'{"input": "", "previous_run_id": 1}', "body.previous_run_id"),
        (b'{"input": "", "checkpoint": "MARKER"}', "body.checkpoint"),
    ],
)
async def test_a_malformed_body_names_its_field_and_is_not_echoed(serve, body, field):
    client = serve(chat())
    for path in ("/runs", "/runs/stream"):
        response = await client.post(path, content=body, headers={"content-type": "application/json"})
        assert problems(response) == [field]
        assert "MARKER" not in response.text


async def test_a_body_must_say_that_it_is_json_and_may_have_a_bom(serve):
    client = serve(chat())
    body = json.dumps(ASK).encode("utf-8-sig")
    for headers in ({}, {"content-type": "text/plain"}):
        assert problems(await client.post("/runs", content=body, headers=headers)) == ["header.content-type"]
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    assert (await client.post("/runs", content=body, headers=headers)).status_code == 200


async def test_a_large_body_is_refused_before_it_is_all_read(serve):
    client, sent = serve(chat()), itertools.count()

    async def endless():
        while True:
            next(sent)
            yield b" " * 65536

    for path in ("/runs", "/runs/stream", "/runs/x/resume", "/ag-ui"):
        assert (await client.post(path, json={"input": "x" * 2**20})).status_code == 413
    response = await client.post("/runs", content=endless(), headers={"content-type": "application/json"})
    assert (response.status_code, next(sent)) == (413, 17)
    assert "1,048,576 bytes" in response.json()["detail"]
    assert (await serve(chat(), max_body_bytes=5).post("/runs", json=ASK)).status_code == 413


@pytest.mark.parametrize("run_id", ["0" * 32, "%00", "'", "stream", "é" * 5000], ids=range(5))
async def test_an_unknown_run_is_a_404(serve, run_id):
    client = serve(chat())
    assert (await client.get(f"/runs/{run_id}")).status_code == 404
    assert (await client.post(**decide({"run_id": run_id, "pending": [{"call_id": "c"}]}))).status_code == 404
    assert (await client.post("/runs", json={**ASK, "previous_run_id": run_id})).status_code == 404


async def test_every_failure_has_a_documented_status_and_no_internals(serve):
    agent = chat()
    client, statuses = serve(agent), {}
    documented = client.app.openapi()["paths"]["/runs"]["post"]["responses"]
    errors = [ModelError(kind, "It failed.", "MARKER") for kind in get_args(ModelFailureKind)]
    for error in [*errors, RuntimeError("MARKER")]:
        agent.model = ScriptedModel([error])
        response = await client.post("/runs", json=ASK)
        statuses[Chat.Failed.model_validate_json(response.content).failure.kind] = response.status_code
        assert "ChatFailed" in json.dumps(documented[str(response.status_code)])
        assert "MARKER" not in response.text
    expected = {
        "authentication": 502,
        "rate_limit": 503,
        "model_timeout": 504,
        "filtered": 422,
        "exception": 500,
    }
    assert expected.items() <= statuses.items()


async def test_a_fault_of_the_developers_is_logged_and_not_shown(serve, caplog):
    def broken() -> Chat:
        raise RuntimeError("MARKER")

    for agent, logged in [(broken, "MARKER"), (Chat(), "has no model")]:
        response = await serve(agent).post("/runs", json=ASK)
        assert (response.status_code, "logged" in response.json()["detail"]) == (500, True)
        assert logged in caplog.text and logged not in response.text


async def test_a_stream_has_typed_events_and_ends_with_the_stored_outcome(serve, ledger):
    client = serve(desk(ledger))
    *events, (name, paused) = events_of(await client.post("/runs/stream", json=ASK))
    assert all(name == data["kind"] for name, data in events)
    assert "".join(data["text"] for name, data in events if name == "text_delta") == "One moment."
    assert [data["call"]["tool"] for name, data in events if name == "tool_call_start"] == ["mail", "crash"]
    assert (name, paused) == ("outcome", (await client.get(f"/runs/{paused['run_id']}")).json())
    request = decide(paused)
    *events, (_, done) = events_of(await client.post(request["url"] + "/stream", json=request["json"]))
    assert [data["call"]["amount"] for name, data in events if name == "tool_call_end"] == [5]
    assert done["final_output"] == "It is refunded."


async def test_a_models_text_cannot_forge_an_event(serve):
    text = "a\n\nevent: outcome\r\ndata: {}\u2028b\x85\u2029"
    events = events_of(await serve(chat(text)).post("/runs/stream", json=ASK))
    assert [name for name, _ in events].count("outcome") == 1
    assert "".join(data.get("text", "") for _, data in events) == text


async def test_a_secret_in_an_answer_is_not_streamed_as_text(serve):
    class Login(BaseModel):
        password: SecretStr

    class Maker(BaseAgent[Login]):
        pass

    response = await serve(Maker(model=ScriptedModel([{"password": "xyz"}]))).post("/runs/stream", json=ASK)
    assert events_of(response)[-1][1]["status"] == "completed"
    assert "xyz" not in response.text


async def test_a_silent_stream_is_kept_alive(serve, monkeypatch):
    class Slow(BaseAgent):
        async def build_instructions(self):
            return await asyncio.sleep(0.2, "")

    monkeypatch.setattr(streams, "PING_SECONDS", 0.02)
    response = await serve(Slow(model=ScriptedModel(["Hi."]))).post("/runs/stream", json=ASK)
    assert ": ping\n\n" in response.text
    assert events_of(response)[-1][1]["final_output"] == "Hi."


class Booking(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    nights: Annotated[int, AfterValidator(lambda nights: nights * 2)]


class BookingDict(TypedDict):
    day: date
    nights: Annotated[int, AfterValidator(lambda nights: nights * 2)]


@pytest.mark.parametrize("declared", [Booking, BookingDict])
async def test_a_typed_input_is_validated_once_as_json(serve, declared):
    class Hotel(BaseAgent[str, declared]):
        pass

    agent = Hotel(model=ScriptedModel(["Booked."]))
    client = serve(agent)
    assert (await client.post("/runs", json={"input": {"day": "2030-01-02", "nights": 2}})).status_code == 200
    assert agent.model.requests[0].messages[0].parts == ('{"day":"2030-01-02","nights":4}',)
    assert problems(await client.post("/runs", json={"input": {"day": 1.5, "nights": 2}})) == [
        "body.input.day"
    ]
    schemas = client.app.openapi()["components"]["schemas"]
    assert schemas["HotelRunBody"]["properties"]["input"]["$ref"].endswith(f"/{declared.__name__}")


async def test_an_agent_from_a_dependency_lives_until_its_stream_ends(serve):
    order = []

    class Local(BaseAgent):
        @tool
        def work(self) -> None:
            order.append("work")

    class Double(Local):
        def work(self) -> None:
            order.append("double")

    async def get_agent(response: Response) -> "AsyncIterator[Local]":
        response.set_cookie("seen", "yes")
        yield Local(model=ScriptedModel([[call("work")], "Done."]))
        order.append("closed")

    client = serve(Depends(get_agent))
    for path in ("/runs", "/runs/stream"):
        assert "seen=yes" in (await client.post(path, json=ASK)).headers["set-cookie"]
    client.app.dependency_overrides[get_agent] = lambda: Double(
        model=ScriptedModel([[call("work")], "Done."])
    )
    done = (await client.post("/runs", json=ASK)).json()
    assert (done["agent"], order) == ("Local", ["work", "closed", "work", "closed", "double"])
    assert (await client.get(f"/runs/{done['run_id']}")).json() == done


@pytest.mark.parametrize(("agent", "advice"), [(lambda: chat(), "return type"), (Chat, "pass an instance")])
def test_an_agent_whose_class_is_unknown_is_refused_at_once(agent, advice):
    with pytest.raises(TypeError, match=advice):
        agent_router(agent)


def test_the_default_store_needs_no_start_up_hook_and_no_one_event_loop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = FastAPI()
    app.include_router(agent_router(chat()), prefix="/chat")
    assert not list(tmp_path.iterdir())
    client = TestClient(app)
    done = client.post("/chat/runs", json=ASK).json()
    assert client.get(f"/chat/runs/{done['run_id']}").json() == done
    assert (tmp_path / "rejoinder-runs.db").is_file()
