import json
import subprocess
import sys

import jsonschema
import pytest
from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from openapi_spec_validator import validate

from rejoinder import BaseAgent
from rejoinder.fastapi import agent_router
from rejoinder.providers import OpenAIChat
from rejoinder.testing import ScriptedModel
from serving.desk import Billing, Desk, Verdict, customer, desk, manager
from serving.servers import decide, events_of

ASK = {"input": "Refund me."}


def test_an_app_with_several_agents_has_valid_openapi(store, ledger):
    class Plain(BaseAgent[Verdict, Verdict]):
        pass

    def bearer(credentials=Depends(HTTPBearer())):
        return credentials.credentials

    app = FastAPI()
    app.include_router(agent_router(desk(ledger), store=store, owner=customer, approver=manager))
    app.include_router(agent_router(Billing(ledger=ledger), store=store, owner=bearer), prefix="/billing")
    app.include_router(agent_router(Plain(), store=store), prefix="/plain")
    app.add_api_route("/own", lambda: None, response_model=Desk.Response)
    document = app.openapi()
    validate(document)
    responses = document["paths"]["/runs"]["post"]["responses"]
    schemas = [responses[code]["content"]["application/json"]["schema"] for code in ("200", "202", "502")]
    names = [each["$ref"] for schema in schemas for each in schema.get("anyOf", [schema])]
    assert names == [
        f"#/components/schemas/Desk{each}" for each in ("Response", "Paused", "Running", "Failed")
    ]
    assert document["paths"]["/billing/runs/{run_id}"]["get"]["security"] == [{"HTTPBearer": []}]
    assert "ThinkingDelta" not in json.dumps(document)


async def test_everything_sent_fits_the_schema_and_holds_no_marker(serve, ledger):
    client = serve(desk(ledger))
    streamed = await client.post("/runs/stream", json=ASK)
    paused = events_of(streamed)[-1][1]
    read = await client.get(f"/runs/{paused['run_id']}")
    request = decide(paused)
    resumed = await client.post(request["url"] + "/stream", json=request["json"])
    plain = await client.post("/runs", json=ASK)
    done = await client.post(**decide(plain.json()))
    messages = [{"id": "1", "role": "user", "content": "Hi"}]
    ag_ui = await client.post("/ag-ui", json={"threadId": "t", "runId": "r", "messages": messages})
    openapi = await client.get("/openapi.json")
    for response in (streamed, read, resumed, plain, done, ag_ui, openapi):
        assert response.is_success
        assert "marker" not in f"{response.headers} {response.text}".lower()
    document = openapi.json()
    data = document["components"]["schemas"]["DeskServerSentEvent"]["properties"]["data"]["contentSchema"]
    validator = jsonschema.Draft202012Validator({**data, "components": document["components"]})
    for _, each in events_of(streamed) + events_of(resumed):
        validator.validate(each)
    assert not validator.is_valid({**paused, "status": "completed"})


async def test_a_providers_key_and_words_stay_on_the_server(serve, ledger):
    from providers.fake import FakeServer, Raw

    async with FakeServer() as provider:
        provider.script(Raw(b'{"error": {"message": "MARKER_KEY is MARKER_WRONG"}}', status=401))
        agent = desk(ledger)
        agent.model = OpenAIChat("m", base_url=f"{provider.url}/MARKER_PATH", api_key="MARKER_KEY")
        client = serve(agent)
        plain, streamed = [await client.post(path, json=ASK) for path in ("/runs", "/runs/stream")]
    assert (plain.status_code, events_of(streamed)[-1][1]["failure"]["kind"]) == (502, "authentication")
    assert "MARKER" not in plain.text + streamed.text


async def test_a_plain_route_validates_with_response_model(client_of, ledger):
    app = FastAPI()

    @app.post("/ask", response_model=Desk.Response)
    async def ask():
        return await Desk(model=ScriptedModel(["Hello."]), ledger=ledger, billing=Billing(ledger=ledger))(
            "Hi"
        )

    assert (await client_of(app).post("/ask")).json()["final_output"] == "Hello."


async def test_schemathesis_finds_nothing(start_workers, tmp_path):
    pytest.importorskip("schemathesis")
    (worker,) = await start_workers(f"sqlite:///{tmp_path / 'runs.db'}")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{worker.url}/openapi.json",
        "--checks",
        checks,
    ]
    command += [
        "--phases",
        "fuzzing",
        "--max-examples",
        "15",
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
    ]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", errors="replace")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "Tested: 9" in ran.stdout
