"""Schemas as they are found in the wild."""

import http.server
import threading

import pytest

from importer.importing import command, exactly, imported, offered, play, tool
from rejoinder.contracts import diff, export

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
NODE = {"type": "object", "properties": {"n": INTEGER, "next": {"$ref": "#/$defs/Node"}}, "required": ["n"]}
DEFINITIONS = {
    "Node": NODE,
    "Size": {"type": "integer", "maximum": 9},
    "a/b c": STRING,
    "Tree": {"anyOf": [STRING, {"type": "array", "items": {"$ref": "#/$defs/Tree"}}]},
}


def variant(kind, **properties):
    return {"properties": {"kind": {"const": kind}, **properties}, "required": ["kind", *properties]}


# A parameter's schema, values that it takes, values that it refuses, and words of the note if one is due.
CASES = {
    "look-ahead": ({**STRING, "pattern": "^(?!tmp)"}, ["src"], ["tmp/a"], ""),
    "look-ahead in items": ({"items": {**STRING, "pattern": "^(?!tmp)"}}, [["a"]], [["tmp"]], ""),
    "look-ahead in a model": (
        {"properties": {"p": {**STRING, "pattern": "(?<!x)y"}}},
        [{"p": "y"}],
        [{"p": "xy"}],
        "",
    ),
    "broken pattern": ({**STRING, "pattern": "("}, ["a"], [1], "pattern"),
    "explosive pattern": ({**STRING, "pattern": "^(?=a)(a+)+$"}, ["a" * 60 + "!"], [1], "pattern"),
    "ref to a property": ({"$ref": "#/properties/other"}, [3], ["x", 0], ""),
    "ref with siblings": ({"$ref": "#/$defs/Size", "minimum": 2}, [2, 9], [1, 10], ""),
    "escaped ref": ({"$ref": "#/$defs/a~1b%20c"}, ["x"], [1], ""),
    "ref to the root": ({"$ref": "#"}, [{"x": {"other": 1}}], [{"x": {"other": 0}}], ""),
    "recursive object": ({"$ref": "#/$defs/Node"}, [{"n": 1, "next": {"n": 2}}], [{"n": 1, "next": {}}], ""),
    "recursive list": ({"$ref": "#/$defs/Tree"}, ["a", [["a"], "b"]], [1], "contains itself"),
    "default of another type": ({**INTEGER, "default": "none"}, [1], ["none"], "default 'none'"),
    "number default as text": ({**INTEGER, "default": "20"}, [1], ["a"], "is read as 20"),
    "truth default as text": ({"type": "boolean", "default": "False"}, [True], ["a"], "is read as False"),
    "default out of bounds": ({**INTEGER, "minimum": 1, "default": 0}, [1], [0], "default 0"),
    "default outside its enum": ({"enum": ["a"], "default": "b"}, ["a"], ["b"], "default 'b'"),
    "python type word": ({"type": "List", "items": {"type": "float"}}, [[1, 2.5]], [["a"]], "read as"),
    "unknown type word": ({"type": "banana"}, [1, "a", None], [], "banana"),
    "bare type word": ("string", ["a"], [1], "bare word"),
    "true": (True, [{"a": [1]}], [], ""),
    "type list": ({"type": ["string", "number", "boolean"]}, ["1", 1, 1.5, True], [[]], ""),
    "limits by type": (
        {"type": ["string", "integer"], "minLength": 2, "minimum": 5},
        ["ab", 5],
        ["a", 4],
        "",
    ),
    "openapi null": ({**STRING, "nullable": True}, [None, "a"], [1], ""),
    "draft 4 bound": ({**INTEGER, "minimum": 0, "exclusiveMinimum": True}, [1], [0], ""),
    "bound as text": ({**INTEGER, "maximum": "5"}, [5], [6], ""),
    "fractional bound": ({**INTEGER, "minimum": 0.5}, [1], [0], ""),
    "draft 3 required": ({"properties": {"a": {**STRING, "required": True}}}, [{"a": ""}], [{}], ""),
    "mixed enum": ({"enum": ["a", 1, None]}, ["a", 1, None], ["b"], ""),
    "float enum": ({"type": "number", "enum": [0.5, 1]}, [0.5, 1], ["a"], "`enum`"),
    "enum of another type": ({**INTEGER, "enum": ["a"]}, ["a"], [1], "type is ignored"),
    "enum on an array": ({"type": "array", "items": STRING, "enum": ["a"]}, [["a"]], [["b"]], "its items"),
    "empty enum": ({**STRING, "enum": []}, ["a"], [1], "empty"),
    "tuple": ({"items": [STRING, INTEGER], "minItems": 2, "maxItems": 2}, [["a", 1]], [["a"], [1, "a"]], ""),
    "loose tuple": ({"prefixItems": [STRING, INTEGER]}, [["a"], ["a", 1]], [[[]]], "length may vary"),
    "unique items": ({"items": INTEGER, "uniqueItems": True}, [[3, 1, 2]], [["a"]], "uniqueItems"),
    "free-form object": ({"type": "object"}, [{}, {"a": {"b": None}}], [1], ""),
    "map": ({"additionalProperties": {**INTEGER, "minimum": 1}}, [{"a": 1}], [{"a": 0}], ""),
    "pattern map": (
        {"patternProperties": {"^x": INTEGER}, "additionalProperties": False},
        [{"x": 1}],
        [{"x": []}],
        "",
    ),
    "open object": (
        {"properties": {"a": STRING}, "additionalProperties": True},
        [{"b": None}],
        [{"a": 1}],
        "",
    ),
    "misspelt key": ({"properties": {"dry_run": {"type": "boolean"}}}, [{}], [{"dryrun": True}], ""),
    "empty properties from PHP": ({"type": "object", "properties": []}, [{"a": 1}], [1], ""),
    "undescribed requirement": (
        {"type": "object", "required": ["a"]},
        [{"a": 1, "b": 2}],
        [{}],
        "not described",
    ),
    "allOf": (
        {"allOf": [{"$ref": "#/$defs/Node"}, {"properties": {"n": {"minimum": 1}, "s": STRING}}]},
        [{"n": 1, "s": "a"}],
        [{"n": 0}, {"s": "a"}],
        "",
    ),
    "tagged union": (
        {"oneOf": [variant("a", v=STRING), variant("b", v={"type": "number"})]},
        [{"kind": "a", "v": "1"}, {"kind": "b", "v": 1}],
        [{"kind": "a", "v": 1}],
        "",
    ),
    "described choices": (
        {"oneOf": [{"const": "a", "description": "A"}, {"const": "b"}]},
        ["a", "b"],
        ["c"],
        "",
    ),
    "one of two required": (
        {"properties": {"a": STRING, "b": STRING}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": ""}, {"b": ""}],
        [{"a": 1}],
        "go together",
    ),
}


@pytest.mark.parametrize(("schema", "good", "bad", "note"), CASES.values(), ids=CASES)
async def test_schema(tmp_path, capsys, schema, good, bad, note):
    source = tool(x=schema, other={**INTEGER, "minimum": 1}, schema={"$defs": DEFINITIONS})
    tools = imported(tmp_path, [source]).Tools
    notes = [line for line in capsys.readouterr().out.splitlines() if line.startswith("note: t: arguments.x")]
    assert any(note in line for line in notes) if note else not notes
    response, seen = await play(tools, ("t", {}), *(("t", {"x": value}) for value in good + bad))
    assert exactly(seen) == exactly([("t", {}), *(("t", {"x": value}) for value in good)])
    assert len(response.failed_calls) == len(bad)
    assert (
        type(response).model_validate_json(response.model_dump_json()).tool_responses
        == response.tool_responses
    )


async def test_alternatives_at_the_top_pool_their_parameters(tmp_path):
    source = {"name": "t", "inputSchema": {"oneOf": [variant("a", a=STRING), variant("b", b=INTEGER)]}}
    tools = imported(tmp_path, [source], "--no-approval").Tools
    good = [("t", {"kind": "a", "a": "x"}), ("t", {"kind": "b", "b": 1})]
    _, seen = await play(tools, *good, ("t", {"kind": "c"}), ("t", {"a": "x"}))
    assert seen == good


def test_tools_share_a_named_model_only_if_it_is_the_same(tmp_path):
    def using(name, size):
        order = {"properties": {"size": {"$ref": "#/$defs/Size"}}}
        return tool(name, order={"$ref": "#/$defs/Order"}, schema={"$defs": {"Order": order, "Size": size}})

    module = imported(tmp_path, [using("a", INTEGER), using("b", INTEGER), using("c", STRING)])
    assert [name for name in vars(module) if name.startswith("Order")] == ["Order", "Order2"]
    assert (module.Order(size=1).size, module.Order2(size="big").size) == (1, "big")


HOSTILE = [
    '"""\nraise SystemExit\n"""',
    "'''; raise SystemExit; '''",
    "{{ 1 / 0 }} {% endfor %}",
    "ends in \\",
    'ends in "',
    'ends in \\"""',
    '""""',
    "\\N{BAD} \\x \r \x00 \x1b[2J \u2028 \u202e \x0c \U0001f600",
    "word" * 90 + " \n\n\t " + "two words " * 30,
]


@pytest.mark.parametrize("text", HOSTILE)
async def test_text_stays_text(tmp_path, capsys, text):
    member = {"enum": [text, "other"], "default": text, "description": text, "type": "string"}
    output = {"description": text, "properties": {text: member}}
    source = tool(text, output=output, **{text: member, "odd": {"type": text}}) | {"description": text}
    tools = imported(tmp_path, [source]).Tools
    spec = offered(tools)[text]
    assert (spec.description, spec.parameters["properties"][text]) == (text, member)
    response, seen = await play(tools, (text, {text: text}), result={text: text})
    assert (seen, response.tool_responses[0].output.model_dump()) == ([(text, {text: text})], {text: text})
    assert "\x1b" not in capsys.readouterr().out


async def test_references_to_other_documents_are_not_followed(tmp_path, capsys):
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)

    (tmp_path / "other.json").write_text('{"type": "integer"}', encoding="utf-8")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            refs = [
                f"http://127.0.0.1:{server.server_port}/a",
                (tmp_path / "other.json").as_uri(),
                "other.json",
            ]
            source = tool(**{f"p{number}": {"$ref": ref} for number, ref in enumerate(refs)})
            arguments = {"p0": "a", "p1": "b", "p2": "c"}
            _, seen = await play(imported(tmp_path, [source]).Tools, ("t", arguments))
        finally:
            server.shutdown()
    assert (requests, seen) == ([], [("t", arguments)])
    assert capsys.readouterr().out.count("not fetched") == 3


def nested(depth):
    return {"properties": {"x": nested(depth - 1)}} if depth else STRING


def doubling(keyword):
    levels = {f"L{n}": {keyword: [{"$ref": f"#/$defs/L{n + 1}"}] * 2} for n in range(30)}
    return {"$defs": {**levels, "L30": STRING}, "properties": {"x": {"$ref": "#/$defs/L0"}}}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (
            {"properties": {"x": {"$ref": "#/$defs/Gone"}}},
            "arguments.x: the reference '#/$defs/Gone' points to nothing",
        ),
        ({"properties": {"x": {"$ref": "#/properties/x"}}}, "leads only to itself"),
        ({"properties": {"x": 7}}, "arguments.x: a schema must be an object"),
        ({"properties": ["x"]}, "`properties` must be an object"),
        ({"type": "string"}, "must describe an object"),
        ({"city": STRING}, "'city' looks like a parameter"),
        ({"properties": {"x": False}, "required": ["x"]}, "no value fits"),
        ({"properties": {"x": {"description": "\ud800"}}}, "surrogate"),
        (nested(60), "deeper than the limit"),
        (doubling("anyOf"), "more than the limit"),
        (doubling("allOf"), "more than the limit"),
    ],
)
def test_a_schema_with_no_clear_meaning_is_refused(tmp_path, capsys, schema, cause):
    assert command(tmp_path, [tool("fine"), {"name": "broken", "inputSchema": schema}]) == 2
    error = capsys.readouterr().err
    assert "broken: " in error and cause in error and "fine" not in error


async def test_the_deepest_schema_that_imports_also_runs(tmp_path):
    schema, value = {"type": "string"}, "x"
    for level in range(20):
        if level < 19:
            schema, value = {"type": ["array", "null"], "items": schema}, [value]
        schema, value = {"properties": {"a": schema}}, {"a": value}
    assert command(tmp_path, [tool(a={"properties": {"a": schema}})]) == 2
    tools = imported(tmp_path, [tool(a=schema, output=schema)]).Tools
    response, seen = await play(tools, ("t", {"a": value}), result=value)
    assert seen == [("t", {"a": value})] and response.tool_responses[0].output.model_dump() == value
    assert diff(export(tools), tools).ok
