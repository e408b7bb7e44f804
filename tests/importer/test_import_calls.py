"""What reaches `call_tool`, and what its result becomes."""

import datetime as dt
from uuid import UUID

import pytest
from pydantic import BaseModel

from importer.importing import exactly, imported, offered, play, recording, script, tool
from rejoinder import BaseAgent, ToolError
from rejoinder import tool as agent_tool
from rejoinder.mcp import Content, ImageContent
from rejoinder.testing import ScriptedModel, call

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
OPTIONS = {"plain": STRING, "clearable": {"type": ["string", "null"]}, "limit": {**INTEGER, "default": 20}}
SEARCH = tool("search", **OPTIONS, nested={"type": "object", "properties": OPTIONS})
GIVEN = [{}, {"clearable": None}, {"limit": 20}, {"plain": "", "clearable": "x", "limit": 0}]
QUOTE = {"type": "object", "properties": {"last-price": {"type": "number"}}, "required": ["last-price"]}


@pytest.mark.parametrize("arguments", [*GIVEN, *({"nested": given} for given in GIVEN)], ids=exactly)
async def test_just_what_was_given_is_forwarded(tmp_path, arguments):
    tools = imported(tmp_path, [SEARCH]).Tools
    _, seen = await play(tools, ("search", arguments))
    agent, seen_from_python = recording(tools)
    await agent().search(**arguments)
    assert seen == seen_from_python == [("search", arguments)]


async def test_null_for_what_cannot_be_null_is_left_out(tmp_path):
    nulls = {"plain": None, "limit": None}
    response, seen = await play(imported(tmp_path, [SEARCH]).Tools, ("search", {**nulls, "nested": nulls}))
    assert seen == [("search", {"nested": {}})]
    assert (response.tool_responses[0].plain, response.tool_responses[0].limit) == (None, 20)


def test_the_model_is_told_what_the_source_said(tmp_path):
    properties = {
        "plain": {"type": "string", "description": "Two\nlines. ", "maxLength": 5, "format": "uri"},
        "page-size": {"type": "integer", "minimum": 1, "default": 20},
        "tags": {"type": "array", "items": {"type": "string", "minLength": 1}, "default": ["a"]},
        "state": {"type": "string", "enum": ["+1", "-1"], "examples": ["+1"]},
        "day": {"type": "string", "format": "date", "default": "2020-01-31"},
    }
    description = "Search.  " * 20 + "\n\nArgs:\n    plain: other text"
    source = tool(**properties, nested={"properties": properties}) | {"description": description}
    spec = offered(imported(tmp_path, [source]).Tools)["t"]
    assert spec.description == description
    assert {name: spec.parameters["properties"][name] for name in properties} == properties
    assert spec.parameters["properties"]["nested"]["properties"] == properties


@pytest.mark.parametrize("nest", [False, True])
async def test_values_are_typed_and_keep_their_spelling(tmp_path, nest):
    properties = {
        "date": {"type": "string", "format": "date"},
        "datetime": {"type": "string", "format": "date-time"},
        "from": {"type": "string", "format": "uuid"},
        "page-size": {"type": "number"},
        "Content-Type": {"type": "array", "items": {"type": "number"}},
    }
    arguments = {
        "date": "2024-02-29",
        "datetime": "2024-02-29T10:00:00.000+00:00",
        "from": "ABCDEF01-0000-4000-8000-000000000000",
        "page-size": 2**53 + 1,
        "Content-Type": [1, 2.0, 2.5],
    }
    if nest:
        properties, arguments = {"inner": {"properties": properties}}, {"inner": arguments}
    response, seen = await play(imported(tmp_path, [tool(**properties)]).Tools, ("t", arguments))
    assert exactly(seen) == exactly([("t", arguments)])
    record = response.tool_responses[0].inner if nest else response.tool_responses[0]
    assert (record.date, record.datetime) == (
        dt.date(2024, 2, 29),
        dt.datetime(2024, 2, 29, 10, tzinfo=dt.UTC),
    )
    assert (record.from_, record.Content_Type) == (UUID(int=0xABCDEF01000040008000 << 48), [1, 2, 2.5])
    assert (
        type(response).model_validate_json(response.model_dump_json()).tool_responses
        == response.tool_responses
    )


async def test_a_value_that_validation_repaired_is_forwarded_repaired(tmp_path):
    tools = imported(tmp_path, [tool(n=INTEGER, ids={"type": "array", "items": INTEGER})]).Tools
    _, seen = await play(tools, ("t", {"n": "5", "ids": "[1, 2]"}))
    assert seen == [("t", {"n": 5, "ids": [1, 2]})]


async def test_awkward_names_arrive_apart(tmp_path):
    names = ["self", "from", "_class", "class", "a-b", "a_b", "a.b", "1st", "", "$", "schema", "model_config"]
    names += [
        "output",
        "str",
        "list",
        "Field",
        "__x__",
        "名前",
        "\ufb01le",
        "file",
        "Config",
        "dt",
        "mro",
        "name",
    ]
    values = {name: [number] for number, name in enumerate(names)}
    properties = {name: {"type": "array", "items": INTEGER} for name in names}
    schema = {"properties": {**properties, "nested": {"properties": properties}}}
    tool_names = [*filter(None, names), "run", "stream", "call_tool", "server", "model", "tool", "Response"]
    tools = imported(tmp_path, [tool(name, schema=schema) for name in tool_names]).Tools
    calls = [(name, {**values, "nested": values}) for name in tool_names]
    response, seen = await play(tools, *calls)
    assert (response.failed_calls, seen) == ([], calls)
    assert list(offered(tools)) == [record.tool for record in response.tool_responses] == tool_names
    assert response.tool_responses[0].a_b == values["a_b"]
    assert (
        type(response).model_validate_json(response.model_dump_json()).tool_responses
        == response.tool_responses
    )


async def test_an_override_forwards_what_it_changed(tmp_path):
    recorder, seen = recording(imported(tmp_path, [SEARCH]).Tools)

    class Careful(recorder):
        async def search(self, *, plain: str, clearable: str | None = None, limit: int = 20) -> Content:
            return await super().search(plain=f"repo:ours {plain}", clearable=clearable, limit=limit)

    await Careful(model=script(("search", {"plain": "bug"})))("go")
    assert seen == [("search", {"plain": "repo:ours bug"})]


async def test_a_call_from_inside_another_tool_has_its_own_arguments(tmp_path):
    recorder, seen = recording(imported(tmp_path, [SEARCH]).Tools)

    class Wrapper(recorder):
        @agent_tool
        async def find(self, plain: str, clearable: str | None) -> str:
            return (await self.search(plain="inner")).text

    response = await Wrapper(model=script(("find", {"plain": "outer", "clearable": None})))("go")
    assert (seen, response.tool_responses[0].output) == ([("search", {"plain": "inner"})], "ok")


async def test_python_callers_use_python_names_and_values(tmp_path):
    span = {"properties": {"from": {"type": "string", "format": "date"}, "to": STRING}}
    module = imported(tmp_path, [tool("a.b", required=["the-span"], **{"the-span": span})])
    agent, seen = recording(module.Tools)
    await agent().a_b(the_span=module.ABTheSpan(from_=dt.date(2024, 1, 2), to=None))
    assert seen == [("a.b", {"the-span": {"from": "2024-01-02"}})]
    with pytest.raises(TypeError, match="the_span"):
        await agent().a_b()


async def test_it_works_as_a_link_and_as_a_base_with_an_output_type(tmp_path):
    recorder, seen = recording(imported(tmp_path, [SEARCH]).Tools)

    class Verdict(BaseModel):
        found: bool

    class Judge(recorder, BaseAgent[Verdict]):
        pass

    class Parent(BaseAgent):
        judge: Judge

    judge = Judge(model=ScriptedModel([[call("search", plain="x")], Verdict(found=True)]))
    response = await Parent(model=script(("judge", {"prompt": "look"})), judge=judge)("go")
    assert response.agent_responses[0].final_output == Verdict(found=True)
    assert seen == [("search", {"plain": "x"})]


async def test_an_approved_call_is_forwarded_as_given_after_a_checkpoint(tmp_path):
    source = tool("drop", n={"type": "number"}, **OPTIONS) | {"annotations": {}}
    agent, seen = recording(imported(tmp_path, [source]).Tools)
    model = script(("drop", {"n": 5, "clearable": None}))
    paused = agent.restore((await agent(model=model).run("go")).checkpoint())
    assert seen == []
    await agent(model=model).resume(paused, [paused.pending[0].approve()])
    assert exactly(seen) == exactly([("drop", {"n": 5, "clearable": None})])


@pytest.mark.parametrize(
    "result",
    [
        {"last-price": 2.5, "more": 1},
        '{"last-price": 2.5, "more": 1}',
        {"content": [], "structuredContent": {"last-price": 2.5, "more": 1}},
        {"content": [{"type": "text", "text": '{"last-price": 2.5, "more": 1}'}]},
    ],
)
async def test_an_output_schema_gives_a_typed_output(tmp_path, result):
    module = imported(tmp_path, [tool("quote", output=QUOTE)])
    response, _ = await play(module.Tools, ("quote", {}), result=result)
    output = response.tool_responses[0].output
    assert (type(output), output.last_price) == (module.QuoteResult, 2.5)
    assert output.model_dump() == {"last-price": 2.5, "more": 1}


async def test_a_result_of_the_wrong_type_fails_without_its_value(tmp_path):
    tools = imported(tmp_path, [tool("quote", output=QUOTE)]).Tools
    response, _ = await play(tools, ("quote", {}), result={"last-price": "hunter2"})
    message = response.failed_calls[0].message
    assert "did run" in message and "last-price" in message and "hunter2" not in message


async def test_without_an_output_schema_the_output_is_typed_content(tmp_path):
    image = {"type": "image", "data": "iVBO" * 1000, "mimeType": "image/png"}
    blocks = [
        {"type": "text", "text": 'a "b"'},
        image,
        {"type": "resource_link", "uri": "file:///a", "name": "a"},
        {"type": "resource", "resource": {"uri": "file:///b", "text": "inside"}},
    ]
    response, _ = await play(imported(tmp_path, [tool()]).Tools, ("t", {}), result={"content": blocks})
    output = response.tool_responses[0].output
    assert (output.text, type(output.content[1])) == ('a "b"', ImageContent)
    assert response.model_dump(mode="json")["tool_responses"][0]["output"] == {"content": blocks}
    told = next(message.content for message in response.messages if message.role == "tool")
    assert told.startswith('a "b"\n') and "inside" in told and "image/png" in told and "iVBO" not in told


@pytest.mark.parametrize(
    ("result", "text", "data"),
    [
        (None, "", None),
        ("hi", "hi", None),
        ([1], "[1]", [1]),
        ({"content": "x"}, '{"content":"x"}', {"content": "x"}),
    ],
)
async def test_another_back_end_may_return_plain_values(tmp_path, result, text, data):
    response, _ = await play(imported(tmp_path, [tool()]).Tools, ("t", {}), result=result)
    output = response.tool_responses[0].output
    assert (output.text, output.structured_content) == (text, data)


@pytest.mark.parametrize("output", [None, QUOTE])
async def test_an_error_result_is_a_failed_call(tmp_path, output):
    tools = imported(tmp_path, [tool(output=output)]).Tools
    error = {"content": [{"type": "text", "text": "no such repo"}], "isError": True}
    response, _ = await play(tools, ("t", {}), result=error)
    assert ([failed.message for failed in response.failed_calls], response.tool_responses) == (
        ["no such repo"],
        [],
    )
    with pytest.raises(ToolError, match="no such repo"):
        await recording(tools, error)[0]().t()


async def test_without_a_server_the_error_says_what_to_do(tmp_path):
    with pytest.raises(RuntimeError, match=r"pass `server=`.*override `call_tool`"):
        await imported(tmp_path, [tool()]).Tools().t()
