"""How an OpenAPI document is read, as JSON and as YAML."""

import copy
import json
import random
import subprocess
import sys

import pytest
import yaml
from pydantic import ValidationError

from importer.apis import NUMBER, TEXT, content, document, one, parameter, record, ref
from importer.importing import command, imported, load, offered, tool
from rejoinder_compiler.compiled import compiled


def from_yaml(folder, text):
    (folder / "api.yaml").write_text(text, encoding="utf-8")
    return command(folder, str(folder / "api.yaml"))


async def result(module, value):
    class Fixed(module.Tools):
        async def call_tool(self, name, arguments):
            return value

    return await Fixed(base_url="http://127.0.0.1").act()


def test_names_approval_and_order(tmp_path):
    paths = {
        "/pets/{id}": {"get": {}, "head": {}, "delete": {"operationId": "pets/remove"}, "summary": "Pets"},
        "/a": {"put": {"operationId": "headers"}, "options": {"operationId": "headers"}},
        "/b": {"post": {"operationId": "operation"}, "patch": {"operationId": "base_url"}},
    }
    tools = compiled(imported(tmp_path, document(paths)).Tools).ir.tools
    assert [each.name for each in tools if each.parallel] == ["get_pets_by_id", "head_pets_by_id"]
    gated = ["pets/remove", "headers", "headers2", "operation", "base_url"]
    assert [each.name for each in tools if each.can_pause] == gated


def test_shared_parameters_and_bodies_are_followed(tmp_path):
    source = one("POST /{id}", {"$ref": "#/components/parameters/Id"}, requestBody={"$ref": "#/components/b"})
    source["paths"]["/{id}"]["parameters"] = [parameter("path", "id"), parameter("query", "page", NUMBER)]
    source["components"]["parameters"] = {"Id": parameter("path", "id", NUMBER, description="Its number.")}
    source["components"]["b"] = content({"allOf": [record("a", a=TEXT), record(b=TEXT)]})
    schema = offered(imported(tmp_path, source).Tools)["act"].parameters
    assert (set(schema["properties"]), schema["required"]) == ({"id", "page", "a", "b"}, ["id", "a"])
    assert schema["properties"]["id"] == {"type": "integer", "description": "Its number."}


def test_a_schema_has_one_model_for_each_direction(tmp_path):
    user = record("id", "password", id=NUMBER | {"readOnly": True}, password=TEXT | {"writeOnly": True})
    user["properties"]["boss"] = {"allOf": [ref("User")], "nullable": True}
    body = content(ref("User"))
    module = imported(
        tmp_path, one("PUT /", schemas={"User": user}, requestBody=body, responses={"200": body})
    )
    assert list(offered(module.Tools)["act"].parameters["properties"]) == ["password", "boss"]
    assert list(module.UserInput.model_fields) == ["password", "boss"]
    assert list(module.User.model_fields) == ["id", "boss"]
    assert module.User(id=1, boss={"id": 2, "boss": None}).boss.id == 2
    with pytest.raises(ValidationError):
        module.User(id=1, boss={})


async def test_a_discriminator_picks_the_class(tmp_path):
    tags = {"propertyName": "kind", "mapping": {"dog": "#/components/schemas/Dog"}}
    schemas = {
        "Pet": record("kind", kind=TEXT) | {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": tags},
        "Cat": {"allOf": [ref("Pet"), record(lives=NUMBER)]},
        "Dog": {"allOf": [ref("Pet"), record(bark=TEXT)]},
    }
    module = imported(tmp_path, one(schemas=schemas, responses={"200": content(ref("Pet"))}))
    assert type(await result(module, {"kind": "dog"})) is module.Dog
    assert type(await result(module, {"kind": "Cat"})) is module.Cat


@pytest.mark.parametrize(("size", "is_typed"), [(3, True), (200, False)])
async def test_only_a_large_cycle_is_cut(tmp_path, capsys, size, is_typed):
    schemas = {f"S{n}": record(next=ref(f"S{(n + 1) % size}"), tag=ref("Tag")) for n in range(size)}
    schemas["Tag"] = record(text=TEXT)
    module = imported(tmp_path, one(schemas=schemas, responses={"200": content(ref("S0"))}))
    first = await result(module, {"next": {"next": {}}, "tag": {"text": "a"}})
    assert first.tag.text == "a"
    assert first.next == (module.S1(next={}) if is_typed else {"next": {}})
    assert ("through too many schemas" in capsys.readouterr().out) != is_typed


def test_a_long_chain_of_schemas_is_cut(tmp_path, capsys):
    schemas = {f"S{n}": record(next=ref(f"S{n + 1}")) for n in range(99)} | {"S99": TEXT}
    assert imported(tmp_path, one(schemas=schemas, responses={"200": content(ref("S0"))})).S19
    assert "nested too deeply, so any object is accepted" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        ({"requestBody": content({}, "application/xml")}, "its body is application/xml"),
        (
            {"requestBody": content(record("f", f=TEXT | {"format": "binary"}), "multipart/form-data")},
            "it uploads a file, as 'f'",
        ),
        ({"parameters": [{"$ref": "other.yaml#/Id"}]}, "'other.yaml#/Id' is in another file"),
    ],
)
def test_what_is_skipped_is_said(tmp_path, capsys, operation, reason):
    source = document({"/a": {"get": {}, "post": operation}})
    assert list(offered(imported(tmp_path, source).Tools)) == ["get_a"]
    assert f"skipped: post_a: {reason}" in capsys.readouterr().out
    assert command(tmp_path, source, "--only", "post_a") == 2
    assert reason in capsys.readouterr().err


def test_a_tool_that_must_be_an_mcp_task_is_skipped(tmp_path, capsys):
    tools = [tool(need) | {"execution": {"taskSupport": need}} for need in ("required", "optional")]
    assert list(offered(imported(tmp_path, tools).Tools)) == ["optional"]
    assert "skipped: required: it can be called only as an MCP task" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"swagger": "2.0"}, "OpenAPI 2.0; convert it to 3.0 or 3.1"),
        (document(["/a"]), "`paths` must be an object"),
        (one("GET @other.invalid/a"), "act: its path must start with /"),
        (one("GET /", {"name": "a"}), "act: a parameter needs a `name`, and `in`"),
        (one("GET /", {"$ref": "#/nowhere"}), "act: the reference '#/nowhere' points to nothing"),
        (one(responses={"200": content(ref("Gone"))}), "points to nothing"),
    ],
)
def test_a_broken_document_is_explained(tmp_path, capsys, source, message):
    assert command(tmp_path, source) == 2
    assert message in capsys.readouterr().err


def places(node):
    for key in range(len(node)) if isinstance(node, list) else node if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def test_a_damaged_document_is_imported_or_refused(tmp_path):
    pet = record("kind", kind=TEXT, friend=ref("Pet"))
    either = {"oneOf": [ref("Pet")], "discriminator": {"propertyName": "kind", "mapping": {"a": "Pet"}}}
    form = content(ref("Pet"), "multipart/form-data", encoding={"kind": {"style": "form"}})
    listed = parameter("path", "id", style="label"), {"in": "query", "name": "q", **content(TEXT)}
    whole = one(
        "POST /{id}", *listed, schemas={"Pet": pet}, requestBody=form, responses={"200": content(either)}
    )
    rng, junk, statuses = (
        random.Random(0),
        [None, True, 1, "x", [], [[]], {}, {"$ref": "#"}, {"$ref": [1]}],
        set(),
    )
    for _ in range(300):
        source = json.loads(json.dumps(whole))
        node, key = rng.choice(list(places(source)))
        node[key] = copy.deepcopy(rng.choice(junk))
        statuses.add(status := command(tmp_path, source))
        assert status == 2 or offered(load(tmp_path / "tools.py").Tools)
    assert statuses == {0, 2}


def test_check_sees_a_parameter_move(tmp_path, capsys):
    assert command(tmp_path, one("GET /", parameter("query", "a"))) == 0
    assert command(tmp_path, one("GET /", parameter("query", "a")), "--check") == 0
    assert command(tmp_path, one("GET /", parameter("header", "a")), "--check") == 1
    assert "changed tool act" in capsys.readouterr().out


@pytest.mark.parametrize("count", [30, 31])
def test_the_modes_are_mentioned_for_many_tools(tmp_path, capsys, count):
    assert command(tmp_path, [tool(f"t{n}") for n in range(count)]) == 0
    assert ('tool_mode="search" or tool_mode="code"' in capsys.readouterr().out) == (count > 30)


def test_the_module_builds_and_type_checks(tmp_path):
    pet = content(ref("Pet"))
    source = one(
        "PUT /{id}", schemas={"Pet": record("name", name=TEXT)}, requestBody=pet, responses={"200": pet}
    )
    source["paths"]["/{id}/photo"] = {"put": {"requestBody": content({}, "image/png")}}
    assert command(tmp_path, source) == 0
    subprocess.run([sys.executable, "-m", "rejoinder", "build"], cwd=tmp_path, check=True)
    assert command(tmp_path, source, "--check") == 0
    use = 'from tools import Tools\nrun = Tools(base_url="", headers={"a": "b"}).run_sync("go")\n'
    (tmp_path / "use.py").write_text(
        use + "name: str = run.tool_responses[0].output.name\n", encoding="utf-8"
    )
    subprocess.run([sys.executable, "-m", "mypy", "--strict", "use.py"], cwd=tmp_path, check=True)


def test_yaml_and_json_give_the_same_module(tmp_path):
    source = one("POST /{id}", requestBody=content(record(a=NUMBER | {"default": 1})), responses={"204": {}})
    assert from_yaml(tmp_path, yaml.safe_dump(json.loads(json.dumps(source)), sort_keys=False)) == 0
    assert command(tmp_path, source, "--check") == 0


YAML = """
openapi: 3.1.0
x-query: &query {in: query, name: unused}
paths:
  /:
    get:
      operationId: act
      parameters:
        - <<: *query
          name: on
          schema: {enum: [on, no, 2024-01-01, 1:30, 007, 1_000, "5", !!str 6, 7, true]}
      responses:
        200:
          content: {application/json: {schema: {properties: {no: {type: integer}, 1: {}}}}}
"""


def test_yaml_guesses_no_types(tmp_path):
    assert from_yaml(tmp_path, YAML) == 0
    module = load(tmp_path / "tools.py")
    choices = offered(module.Tools)["act"].parameters["properties"]["on"]["enum"]
    assert choices == ["on", "no", "2024-01-01", "1:30", "007", "1_000", "5", "6", 7, True]
    assert list(module.ActResult.model_json_schema()["properties"]) == ["no", "1"]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases repeat more than the limit"),
        (f"a: &a {'x' * 10**6}\nb: [{'*a,' * 1000}]", "aliases repeat more than the limit"),
        ("a: &a [*a]", "the alias *a must come after"),
        ("[" * 201 + "1" + "]" * 201, "nested deeper than the limit"),
        ("a: 1\na: 2", "api.yaml:2: the key 'a' is there twice"),
        ("a: 1\n b: [", "api.yaml:2: not valid YAML"),
        ("a: 1\n---\nb: 2", "holds 2 YAML documents"),
        ("a: \0", "control character"),
    ],
    ids=["bomb", "long text", "circle", "deep", "twice", "broken", "two", "control"],
)
def test_bad_yaml_is_refused(tmp_path, capsys, text, message):
    assert from_yaml(tmp_path, text) == 2
    assert message in capsys.readouterr().err
