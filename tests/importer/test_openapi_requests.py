"""What an imported operation sends, and what it makes of the reply."""

import asyncio
import gzip
import json
import socket
from typing import Annotated

import pytest
import uvicorn
from aiohttp import web
from fastapi import FastAPI, Form, Header, HTTPException, Query
from pydantic import BaseModel

from importer.apis import NUMBER, TEXT, act, content, document, one, parameter, record, serving
from importer.importing import imported, offered, script

LIST, MAP = {"type": "array", "items": TEXT}, {"type": "object"}


class Item(BaseModel):
    id: int
    name: str
    note: str | None = None


@pytest.fixture
async def shop():
    app, items = FastAPI(), {1: Item(id=1, name="Kettle")}

    @app.get("/items/{id}", operation_id="read")
    def read(id: int) -> Item:
        if id not in items:
            raise HTTPException(404, "No such item")
        return items[id]

    @app.get("/items", operation_id="find")
    def find(
        names: Annotated[list[str], Query()], x_shelf: Annotated[str | None, Header()] = None
    ) -> list[Item]:
        return [each.model_copy(update={"note": x_shelf}) for each in items.values() if each.name in names]

    @app.put("/items/{id}", operation_id="save")
    def save(id: int, item: Item, loud: bool = False) -> Item:
        items[id] = item.model_copy(update={"name": item.name.upper()}) if loud else item
        return items[id]

    @app.post("/notes", operation_id="note")
    def note(text: Annotated[str, Form()]) -> str:
        return text

    @app.delete("/items/{id}", operation_id="remove", status_code=204)
    def remove(id: int) -> None:
        del items[id]

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        task = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", items
        server.should_exit = True
        await task


async def test_an_agent_drives_the_fastapi_app_that_it_was_imported_from(tmp_path, shop):
    url, items = shop
    module = await asyncio.to_thread(imported, tmp_path, f"{url}/openapi.json")
    model = script(
        ("read", {"id": 1}),
        ("read", {"id": 9}),
        ("find", {"names": ["Kettle", "Lid"], "x-shelf": "top"}),
        ("save", {"id": 2, "loud": True, "body_id": 7, "name": "Lid"}),
        ("note", {"text": "a&b=c é"}),
        ("remove", {"id": 1}),
    )
    agent = module.Tools(model=model, base_url=url)
    paused = await agent.run("go")
    assert [each.tool for each in paused.pending] == ["save", "note", "remove"]
    assert list(items) == [1]
    done = await agent.resume(paused, [each.approve() for each in paused.pending])
    assert {each.tool: each.output for each in done.tool_responses} == {
        "read": module.Item(id=1, name="Kettle"),
        "find": [module.Item(id=1, name="Kettle", note="top")],
        "save": module.Item(id=7, name="LID"),
        "note": "a&b=c é",
        "remove": None,
    }
    assert items == {2: Item(id=7, name="LID")}
    [failed] = done.failed_calls
    assert (failed.kind, failed.message) == ("tool_error", 'HTTP 404: {"detail":"No such item"}')
    assert module.Tools.restore(done.checkpoint()).tool_responses == done.tool_responses
    assert (await agent.read(id=2)).name == "LID"


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "sent"),
    [
        ("path", "simple", False, ["a,", "b"], "/a%2C,b"),
        ("path", "simple", False, {"r": 1, "g": 2}, "/r,1,g,2"),
        ("path", "simple", True, {"r": 1, "g": 2}, "/r=1,g=2"),
        ("path", "label", False, ["a", "b"], "/.a,b"),
        ("path", "label", True, ["a", "b"], "/.a.b"),
        ("path", "matrix", False, ["a", "b"], "/;c=a,b"),
        ("path", "matrix", True, {"r": 1, "g": 2}, "/;r=1;g=2"),
        ("query", "form", True, ["a", "b"], "/?c=a&c=b"),
        ("query", "form", True, {"r": True, "g": None}, "/?r=true"),
        ("query", "form", True, None, "/"),
        ("query", "form", False, ["a", "b"], "/?c=a,b"),
        ("query", "spaceDelimited", False, ["a", "b"], "/?c=a%20b"),
        ("query", "pipeDelimited", False, ["a", "b"], "/?c=a%7Cb"),
        ("query", "deepObject", True, {"r": {"g": [1]}}, "/?c%5Br%5D%5Bg%5D%5B0%5D=1"),
        ("query", "form", True, "a&b=c#+ %\r\n", "/?c=a%26b%3Dc%23%2B%20%25%0D%0A"),
        ("path", "simple", False, "a/b?c#d%2e é", "/a%2Fb%3Fc%23d%252e%20%C3%A9"),
        ("path", "simple", False, "//@other.invalid", "/%2F%2F%40other.invalid"),
        ("path", "simple", False, "{c}..", "/%7Bc%7D.."),
    ],
)
async def test_values_stay_data_in_each_style(tmp_path, place, style, explode, value, sent):
    route = "GET /{c}" if place == "path" else "GET /"
    module = imported(tmp_path, one(route, parameter(place, "c", {}, style=style, explode=explode)))
    _, [request] = await act(module, {"c": value}, base="/v1/")
    assert request.target == f"/v1{sent}"


@pytest.mark.parametrize("name", ["..", ".", "", "../admin", "a/../../b", "..\\admin", "..;/admin", "/"])
async def test_a_path_cannot_be_climbed(tmp_path, name):
    outcome, seen = await act(imported(tmp_path, one("GET /files/{name}")), {"name": name})
    assert not seen
    assert "name goes in the path" in outcome.failed_calls[0].message


@pytest.mark.parametrize("options", [(), ("--only", "act")])
async def test_a_slash_does_not_lead_to_another_operation(tmp_path, options):
    paths = {"/users/{id}": {"get": {"operationId": "act"}}, "/users/{id}/keys": {"get": {}}}
    module = imported(tmp_path, document(paths), *options)
    for id in ("1/keys", "/1//keys/"):
        outcome, seen = await act(module, {"id": id})
        assert not seen
        assert "another operation" in outcome.failed_calls[0].message
    assert (await act(module, {"id": "team/ann"}))[1][0].target == "/users/team%2Fann"


async def test_what_the_user_set_cannot_be_replaced(tmp_path):
    headers = [parameter("header", name) for name in ("x-tenant", "X_Tenant", "X-Trace")]
    cookies = [parameter("cookie", name) for name in ("session", "theme")]
    module = imported(tmp_path, one("GET /", *headers, *cookies, parameter("query", "filter", MAP)))
    arguments = dict.fromkeys(("x-tenant", "X_Tenant", "X-Trace", "session"), "model")
    arguments |= {"theme": "a; session=b", "filter": {"key": "model", "size": 2}}
    mine = {"X-Tenant": "mine", "Cookie": "session=mine"}
    _, [request] = await act(module, arguments, base="?key=mine", headers=mine)
    assert request.target == "/?key=mine&size=2"
    assert request.headers.getall("x-tenant") == ["mine"]
    assert "x_tenant" not in request.headers
    assert request.headers["x-trace"] == "model"
    assert request.headers["cookie"] == "session=mine; theme=a%3B%20session%3Db"


@pytest.mark.parametrize(
    "arguments",
    [{"X-Trace": "a\r\nX-Admin: 1"}, {"filter": {"limit": 999}}, {"filter": {"_method": "DELETE"}}],
)
async def test_an_argument_cannot_become_another(tmp_path, arguments):
    listed = parameter("header", "X-Trace"), parameter("query", "filter", MAP), parameter("query", "limit")
    outcome, seen = await act(imported(tmp_path, one("GET /", *listed)), arguments)
    assert (seen, outcome.failed_calls[0].kind) == ([], "tool_error")


def test_headers_that_steer_a_request_are_not_offered(tmp_path, capsys):
    names = ["Host", "Authorization", "X-HTTP-Method-Override", "Content-Length", "X-Key", "X-Trace"]
    source = one("GET /", *(parameter("header", name) for name in names))
    source["components"]["securitySchemes"] = {"key": {"type": "apiKey", "in": "header", "name": "x-key"}}
    assert list(offered(imported(tmp_path, source).Tools)["act"].parameters["properties"]) == ["X-Trace"]
    assert "the header parameter 'Host' is not the model's to set" in capsys.readouterr().out


async def test_one_name_in_the_path_the_query_and_the_body(tmp_path):
    body = content(record(id=NUMBER, gone=TEXT | {"nullable": True}, kept=TEXT))
    source = one("POST /{id}", parameter("query", "id"), parameter("path", "id"), requestBody=body)
    module = imported(tmp_path, source, "--no-approval")
    _, [request] = await act(module, {"id": "a", "query_id": "b", "body_id": 3, "gone": None})
    assert (request.target, json.loads(request.body)) == ("/a?id=b", {"id": 3, "gone": None})


FORM = "application/x-www-form-urlencoded"


@pytest.mark.parametrize(
    ("body", "arguments", "kind", "sent"),
    [
        (content(LIST), {"body": ["a"]}, "application/json", b'["a"]'),
        (content(record(a=TEXT), "application/merge-patch+json"), {}, "application/merge-patch+json", b"{}"),
        (content(record("a", a=TEXT)) | {"required": False}, {}, None, b""),
        (
            content({"oneOf": [record("a", a=TEXT), TEXT]}),
            {"body": {"a": "b"}},
            "application/json",
            b'{"a":"b"}',
        ),
        (content(TEXT, "text/plain"), {"body": "é"}, "text/plain; charset=utf-8", "é".encode()),
        (content(record(a=LIST, b=MAP), FORM), {"a": ["x", "&"], "b": {}}, FORM, b"a=x&a=%26&b=%7B%7D"),
        (
            content(record(b=MAP), FORM, encoding={"b": {"style": "deepObject"}}),
            {"b": {"c": 1}},
            FORM,
            b"b%5Bc%5D=1",
        ),
    ],
)
async def test_bodies(tmp_path, body, arguments, kind, sent):
    module = imported(tmp_path, one("POST /", requestBody=body), "--no-approval")
    _, [request] = await act(module, arguments)
    assert (request.headers.get("content-type"), request.body) == (kind, sent)


async def test_a_multipart_form_goes_without_its_optional_file(tmp_path, capsys):
    form = record(title=TEXT, scan=TEXT | {"format": "binary"})
    module = imported(
        tmp_path, one("POST /", requestBody=content(form, "multipart/form-data")), "--no-approval"
    )
    assert "the file 'scan' is left out" in capsys.readouterr().out
    _, [request] = await act(module, {"title": "100% é"})
    boundary = request.headers["content-type"].removeprefix("multipart/form-data; boundary=")
    assert request.body.decode().endswith(f'name="title"\r\n\r\n100% é\r\n--{boundary}--\r\n')


def as_json(value):
    return {"text": json.dumps(value), "content_type": "application/json"}


@pytest.mark.parametrize(
    ("responses", "reply", "output"),
    [
        ({"200": content(MAP)}, as_json({"isError": True, "content": []}), {"isError": True, "content": []}),
        ({"200": content(TEXT)}, as_json(""), ""),
        ({"200": content(NUMBER)}, {"text": "5"}, 5),
        ({"200": content(NUMBER | {"nullable": True})}, as_json(None), None),
        ({"2XX": content(NUMBER), "204": {}}, {"status": 204}, None),
        ({"default": content(NUMBER)}, as_json(0), 0),
    ],
)
async def test_typed_replies(tmp_path, responses, reply, output):
    outcome, _ = await act(imported(tmp_path, one(responses=responses)), reply=reply)
    assert outcome.tool_responses[0].output == output


async def test_replies_that_are_not_described(tmp_path):
    module = imported(tmp_path, one(responses={"200": {"description": "OK"}}))

    async def output(reply):
        return (await act(module, reply=reply))[0].tool_responses[0].output

    assert (await output(as_json([1]))).structured_content == [1]
    assert (await output({"body": b"\xe9", "content_type": "text/csv", "charset": "latin-1"})).text == "é"
    assert (await output({"body": b"\x89PNG", "content_type": "image/png"})).content[
        0
    ].resource.blob == "iVBORw=="
    assert (await output({"status": 200})).content == []


async def slow(request):
    await asyncio.sleep(30)


async def cut_off(request):
    response = web.StreamResponse(headers={"content-length": "100"})
    await response.prepare(request)
    request.transport.close()
    return response


@pytest.mark.parametrize(
    ("reply", "fields", "message"),
    [
        ({"status": 500, "text": "x" * 10**6}, {}, "HTTP 500: " + "x" * 2000),
        ({"status": 403}, {}, "HTTP 403"),
        (
            {"status": 401, "text": "bad s3cr3t!"},
            {"headers": {"Authorization": "Bearer s3cr3t"}},
            "HTTP 401: bad ***!",
        ),
        (
            slow,
            {"request_timeout": 0.05},
            "The server did not answer in time. The request may have taken effect.",
        ),
        (
            cut_off,
            {},
            "The server's reply broke off (ClientPayloadError). The request may have taken effect.",
        ),
        (
            {"body": gzip.compress(bytes(10**6)), "headers": {"content-encoding": "gzip"}},
            {"max_reply_bytes": 5000},
            "The request succeeded (HTTP 200), but with a reply larger than the limit of 5,000 bytes.",
        ),
    ],
    ids=["long", "empty", "echo", "slow", "cut off", "large"],
)
async def test_what_the_model_is_told_of_a_failure(tmp_path, reply, fields, message):
    outcome, seen = await act(imported(tmp_path, one("POST /"), "--no-approval"), reply=reply, **fields)
    assert [(each.kind, each.message) for each in outcome.failed_calls] == [("tool_error", message)]
    assert len(seen) == 1


async def test_a_redirect_is_not_followed(tmp_path):
    async with serving() as (elsewhere, reached):
        reply = {"status": 307, "headers": {"location": elsewhere}}
        outcome, _ = await act(imported(tmp_path, one()), reply=reply, headers={"X-Key": "secret"})
    assert not reached
    assert outcome.failed_calls[0].message.startswith("HTTP 307")


async def test_the_proxy_of_the_environment_is_used(tmp_path, monkeypatch):
    async with serving() as (proxy, proxied):
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", "")
        outcome, direct = await act(imported(tmp_path, one()))
    assert (len(proxied), direct, outcome.tool_responses[0].output.text) == (1, [], "ok")


def test_wrong_fields_are_refused_at_once(tmp_path):
    tools = imported(tmp_path, one()).Tools
    with pytest.raises(TypeError, match="needs `base_url=`"):
        tools()
    with pytest.raises(ValueError, match="must start with http"):
        tools(base_url="localhost:8000")
    with pytest.raises(ValueError, match="the header 'X-Key' must be one line of text"):
        tools(base_url="http://127.0.0.1", headers={"X-Key": "secret\n"})


async def test_a_subclass_overrides_an_operation_and_sets_the_fields(tmp_path):
    module = imported(tmp_path, one("GET /{id}"))
    async with serving() as (url, seen):

        class Mine(module.Tools):
            base_url = url

            async def act(self, *, id):
                return await super().act(id=id.upper())

        await Mine(model=script(("act", {"id": "a"})))("go")
    assert seen[0].target == "/A"
