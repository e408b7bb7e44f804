import json
import os
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer
from openapi_spec_validator import validate
from pydantic import BaseModel, SecretStr, create_model

from rejoinder import BaseAgent, tool
from rejoinder.fastapi import agent_router
from rejoinder.providers import OpenAIChat
from rejoinder.testing import ScriptedModel
from serving.chats import make_app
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
    assert document["paths"]["/runs"]["post"]["requestBody"]["required"] is True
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
    ai_sdk = await client.post(
        "/ai-sdk", json={"messages": [messages[0] | {"parts": [{"type": "text", "text": "Hi"}]}]}
    )
    openapi = await client.get("/openapi.json")
    for response in (streamed, read, resumed, plain, done, ag_ui, ai_sdk, openapi):
        assert response.is_success
        assert "marker" not in f"{response.headers} {response.text}".lower()
    document = openapi.json()
    data = document["paths"]["/runs/stream"]["post"]["responses"]["200"]["content"]["text/event-stream"][
        "schema"
    ]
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


def test_operation_ids_are_short_and_unique(store):
    paths = make_app(store).openapi()["paths"]
    ids = [operation["operationId"] for path in paths.values() for operation in path.values()]
    assert len(ids) == len({*ids}) == 40
    assert {"audit_start_run", "tenant_resume_run", "judge_run_ai_sdk"} < {*ids}


class Price(BaseModel):
    amount: Decimal


class Order(BaseModel):
    price: Price


class Visit(BaseModel):
    when: datetime


class Login(BaseModel):
    password: SecretStr


class Till(BaseAgent[Verdict, Order]):
    @tool
    def sell(self, visit: Visit, login: Login) -> Order: ...


@pytest.mark.parametrize("router_first", [True, False])
@pytest.mark.parametrize("use", ["reads", "dumps"])
@pytest.mark.parametrize("separate", [True, False])
def test_the_apps_schemas_are_left_alone(store, router_first, use, separate):
    names = "Usage Failure TextDelta RunList ResumeBody FieldProblem Tool Context UserMessage UIMessage"
    models = [*(create_model(name, mine=int) for name in names.split()), Order, Visit, Login, Verdict]

    def document(*routers):
        app, own = FastAPI(separate_input_output_schemas=separate), APIRouter()
        for model in models:

            def endpoint(body): ...

            endpoint.__annotations__ = {"body" if use == "reads" else "return": model}
            own.add_api_route(f"/{model.__name__}", endpoint, methods=["POST"])
        for each in [*routers, own] if router_first else [own, *routers]:
            app.include_router(each)
        return app.openapi()

    before, after = document(), document(agent_router(Till(), store=store))
    validate(after)
    assert before["paths"].items() < after["paths"].items()
    schemas = after["components"]["schemas"]
    assert before["components"]["schemas"].items() < schemas.items()
    assert schemas["TillResponse"]["properties"]["final_output"]["$ref"].endswith("/Verdict")


async def test_the_examples_start_a_run(serve, ledger):
    client = serve(desk(ledger, steps=["Hello."]))
    document = client.app.openapi()
    fields = document["components"]["schemas"]["DeskRunBody"]["properties"]
    body = {name: each.get("examples", ["string"])[0] for name, each in fields.items()}
    assert (await client.post("/runs", json=body)).json()["final_output"] == "Hello."
    for path in ("/ag-ui", "/ai-sdk"):
        shown = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        assert '"delta":"Hello' in (await client.post(path, json=shown["start"]["value"])).text


READS_EVENTS = """
export function read(event: StreamEvent): string | undefined {
  if (!("kind" in event)) return event.status === "completed" ? event.final_output : event.run_id;
  if (event.kind === "text_delta") return event.text;
  if (event.kind === "tool_call_end" && event.call.tool_ref === "Billing.refund") {
    return event.call.output.amount.toFixed();
  }
}
"""
MISTAKES = {"event.text": "event.data", "amount.toFixed": "amount.trim", '"text_delta"': '"thinking_delta"'}
HEY_API = """
import { client } from "./client/client.gen.js";
import { streamRun } from "./client/index.js";

type Stream = Awaited<ReturnType<typeof streamRun>>["stream"];
type StreamEvent = Stream extends AsyncIterable<infer Each> ? Each : never;

export async function run(baseUrl: string) {
  client.setConfig({ baseUrl });
  const { stream } = await streamRun({ body: { input: "Refund me." } });
  for await (const event of stream) read(event);
}
"""
OPENAPI_TYPESCRIPT = """
import type { operations } from "./client.js";

type StreamEvent = operations["stream_run"]["responses"][200]["content"]["text/event-stream"];
"""


@pytest.mark.parametrize("generator", ["hey-api", "openapi-typescript"])
def test_a_generated_client_compiles_and_types_the_stream(generator, node_tools, store, ledger, tmp_path):
    app = make_app(store)
    app.include_router(agent_router(desk(ledger), store=store))
    (tmp_path / "api.json").write_text(json.dumps(app.openapi()), "utf-8")
    if generator == "hey-api":
        node_tools.add(("@hey-api/openapi-ts@0.99.0", "typescript@5.9.3"), tmp_path)
        command = ("node", "node_modules/@hey-api/openapi-ts/bin/run.js", "-i", "./api.json", "-o", "client")
    else:
        command = (generator, "api.json", "-o", "client.ts")
    generated = node_tools.run(*command, cwd=tmp_path)
    assert generated.returncode == 0, generated.stdout + generated.stderr
    right = (HEY_API if generator == "hey-api" else OPENAPI_TYPESCRIPT) + READS_EVENTS
    wrong = {f"wrong{index}.ts": right.replace(*each) for index, each in enumerate(MISTAKES.items())}
    assert node_tools.refused_by_tsc({"right.ts": right, **wrong}, tmp_path).keys() == wrong.keys()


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
    env = os.environ | {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("schemathesis_hooks.py"))}
    ran = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8", errors="replace"
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "Tested: 10" in ran.stdout
