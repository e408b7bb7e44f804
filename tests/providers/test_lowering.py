import copy
import json
import random
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, Field, TypeAdapter, create_model

from providers import rules
from rejoinder.cli.errors import UsageError
from rejoinder.cli.show_provider import show_for_provider
from rejoinder_compiler.emit.lowering import lower, profiles
from rejoinder_compiler.ir.offer import Offer, ToolSpec

PROVIDERS = {
    "openai": (profiles.OPENAI, rules.check_openai),
    "unknown": (profiles.UNKNOWN_SERVER, rules.check_openai),
    "compatible": (profiles.COMPATIBLE, rules.check_openai),
    "anthropic": (profiles.ANTHROPIC, rules.check_anthropic),
    "gemini": (profiles.GEMINI, rules.check_gemini),
}
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


def checked(provider, *tools, output=None):
    profile, check = PROVIDERS[provider]
    offer = Offer(tools, output, "Page[Item]")
    before = copy.deepcopy((tools, output))
    lowered = lower(offer, profile)
    assert (tools, output) == before
    sent = [(item.wire_name, item.schema, item.strict) for item in [*lowered.tools, lowered.output] if item]
    check(sent[: len(tools)], *sent[len(tools) :])
    return lowered


def spec(name="t", /, **fields):
    return ToolSpec(name, "", create_model("Arguments", **fields).model_json_schema())


def raw(**schema):
    return ToolSpec("t", "", {"type": "object", **schema})


def decoded(lowered, value):
    text = json.dumps(value)
    return json.loads(lowered.decoder.decode(text) or text)


class Colour(Enum):
    """A colour."""

    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    lives: int | None = 1


class Home(BaseModel):
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    colour: Colour = Field(Colour.RED, description="Of the door.")


class Tree(BaseModel):
    size: int = 1
    children: list["Tree"]


@every_provider
def test_null_stands_for_a_default_at_every_depth(provider):
    (tool,) = checked(provider, spec(limit=(int, 20), cap=(int | None, 20), a=Home, b=Home)).tools
    home = {"pets": [{"kind": "cat", "lives": None}, {"kind": "dog", "lives": None}], "colour": None}
    meant = {"pets": [{"kind": "cat"}, {"kind": "dog", "lives": None}]}
    written = {"limit": None, "cap": None, "a": home, "b": home}
    assert decoded(tool, written) == {"cap": None, "a": meant, "b": meant}
    assert "20" in json.dumps(tool.schema["properties"]["limit"])
    if provider == "openai":
        assert tool.strict
        Draft202012Validator(tool.schema).validate(written)


@every_provider
def test_recursion(provider):
    lowered = checked(provider, spec(tree=Tree), output=Tree.model_json_schema())
    tree = {"size": None, "children": [{"size": 2, "children": [{"size": None, "children": []}]}]}
    meant = {"children": [{"size": 2, "children": [{"children": []}]}]}
    assert decoded(lowered.tools[0], {"tree": tree}) == {"tree": meant}
    assert decoded(lowered.output, tree) == meant
    assert lowered.tools[0].strict == (provider in ("openai", "unknown"))


@every_provider
@pytest.mark.parametrize(
    ("annotation", "value", "reason"),
    [
        (dict[str, int], {"a": 1}, "$.x allows arbitrary keys"),
        (dict[Colour, int], {"red": 1}, "$.x allows arbitrary keys"),
        (list[dict], [{"a": None}], "$.x[] allows arbitrary keys"),
        (tuple[int, str], [1, "a"], "$.x is a fixed tuple"),
        (Any, {"a": [None]}, "$.x accepts any value"),
        (list, [1, "a"], "$.x[] accepts any value"),
    ],
)
def test_one_tool_alone_is_relaxed_and_nothing_is_closed(provider, annotation, value, reason):
    loose, plain = checked(provider, spec("loose", x=annotation), spec("plain", x=int)).tools
    has_strict_mode = PROVIDERS[provider][0].strict is not None
    assert (loose.strict, plain.strict) == (False, has_strict_mode)
    assert loose.relaxed_because == (reason if has_strict_mode else None)
    Draft202012Validator(loose.schema).validate({"x": value})
    assert decoded(loose, {"x": value}) == {"x": value}


@every_provider
def test_left_out_stays_apart_from_null(provider):
    (tool,) = checked(provider, raw(properties={"due": {"type": ["string", "null"]}})).tools
    for value in ({}, {"due": None}):
        Draft202012Validator(tool.schema).validate(value)
        assert decoded(tool, value) == value


@every_provider
def test_a_rule_that_cannot_be_sent_is_described(provider):
    fields = {
        "qty": Annotated[int, Field(ge=17, description="How many.")],
        "code": Annotated[str, Field(max_length=23)],
        "tags": Annotated[set[str], Field(min_length=41)],
        "price": Decimal,
        "flag": Literal[True],
        "colour": Annotated[Colour, Field(description="Of the lid.")],
    }
    (tool,) = checked(provider, spec(**fields)).tools
    sent = {name: json.dumps(schema) for name, schema in tool.schema["properties"].items()}
    assert tool.relaxed_because is None
    for name, words in {
        "qty": "17",
        "code": "23",
        "tags": "41",
        "flag": "true",
        "colour": "Of the lid.",
    }.items():
        assert words in sent[name]
    assert "How many." in sent["qty"]
    assert "blue" in sent["colour"]


@every_provider
def test_keywords_as_parameter_names(provider):
    names = ["title", "type", "default", "properties", "$ref", "anyOf", "año", "required"]
    (tool,) = checked(
        provider, raw(properties={name: {"type": "string"} for name in names}, required=names)
    ).tools
    assert decoded(tool, dict.fromkeys(tool.schema["required"], "x")) == dict.fromkeys(names, "x")


@every_provider
@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"properties": {"a": {"type": "string"}, "b": {"$ref": "#/properties/a"}}}, {"a": "x", "b": "y"}),
        (
            {"properties": {"a": {"$ref": "#/definitions/a~1b"}}, "definitions": {"a/b": {"enum": [1]}}},
            {"a": 1},
        ),
        ({"properties": {"a": {"$ref": "file:///elsewhere.json"}}}, {"a": [1]}),
        ({"properties": {"a": {"$ref": "#"}}}, {"a": {"a": None}}),
        ({"properties": {"a": {"type": "string", "pattern": "^(?!tmp)"}}}, {"a": "x"}),
        ({"properties": {"a": {"type": "string", "nullable": True}}, "required": ["a"]}, {"a": None}),
        ({"properties": {"a": {"type": "integer", "default": "none"}}}, {"a": 1}),
        ({"properties": {"a": {"enum": ['5" disk', "x"]}}}, {"a": '5" disk'}),
        ({"properties": {"a": True}}, {"a": 1}),
        ({"properties": {"a": {"type": "array", "items": [{"type": "integer"}]}}}, {"a": [1]}),
        (
            {"properties": {"a": {"type": "string", "anyOf": [{"format": "date"}, {"const": "now"}]}}},
            {"a": "now"},
        ),
        (
            {"allOf": [{"properties": {"a": {"type": "integer"}}}, {"properties": {"b": {"const": 2}}}]},
            {"a": 1, "b": 2},
        ),
        (
            {"oneOf": [{"properties": {"a": {"type": "integer"}}}, {"properties": {"b": {"const": 2}}}]},
            {"b": 2},
        ),
        ({}, {}),
    ],
)
def test_schemas_from_elsewhere(provider, schema, value):
    (tool,) = checked(provider, raw(**schema)).tools
    if value == {"a": {"a": None}} and not (tool.strict and provider != "anthropic"):
        value = {"a": {}}
    Draft202012Validator(tool.schema).validate(value)
    assert value.keys() <= tool.schema["properties"].keys()


@every_provider
def test_names_are_legal_distinct_and_mapped_back(provider):
    names = ["files.read", "files_read", "files read", "x" * 200, "x" * 199, "9lives", "天気", "天空"]
    lowered = checked(provider, *(spec(name) for name in names))
    assert [lowered.tool_called(lowered.wire_name(name)).name for name in names] == names
    assert lowered.wire_name("files_read") == "files_read"


@every_provider
@pytest.mark.parametrize(
    ("annotation", "written", "meant"),
    [
        (list[Cat], [{"kind": "cat", "lives": None}], [{"kind": "cat"}]),
        (Cat | Dog, {"kind": "dog", "lives": None}, {"kind": "dog", "lives": None}),
        (int | None, None, None),
        (Colour, "red", "red"),
    ],
)
def test_an_answer_that_is_not_an_object_is_wrapped(provider, annotation, written, meant):
    output = checked(provider, output=TypeAdapter(annotation).json_schema()).output
    assert decoded(output, {"value": written}) == meant
    assert json.loads(output.decoder.decode(f"```json\n{json.dumps({'value': written})}\n```")) == meant


def test_limits_relax_only_what_goes_past_them():
    many = checked("anthropic", *(spec(f"t{index}", x=int) for index in range(25))).tools
    assert [tool.strict for tool in many] == [True] * 20 + [False] * 5
    assert many[-1].relaxed_because == "the request would have more than 20 strict tools"

    optional = {f"p{index}": (int, 0) for index in range(15)}
    tools = checked("anthropic", spec("a", **optional), spec("b", **optional), spec("c", x=(int, 0))).tools
    assert [tool.strict for tool in tools] == [True, False, True]

    nested = int
    for _ in range(11):
        nested = list[nested]
    choices = Literal[tuple(range(1001))]
    tools = checked("openai", spec("a", x=nested), spec("b", x=choices), spec("c", x=int)).tools
    assert [tool.strict for tool in tools] == [False, False, True]


@every_provider
def test_shared_models_do_not_multiply(provider):
    model = Cat
    for level in range(30):
        model = create_model(f"Level{level}", left=(model, Field(description="Left.")), right=model)
    (tool,) = lower(Offer((spec(x=model),)), PROVIDERS[provider][0]).tools
    assert len(json.dumps(tool.schema)) < 20_000


def test_decoding_changes_no_other_value():
    (tool,) = checked("openai", spec(a=int, b=float, c=str, note=(str, ""))).tools
    values = {"a": 10**40 + 1, "b": 0.1 + 0.2, "c": "null \u2028 \U0001f600"}
    assert decoded(tool, values | {"note": None}) == values


@pytest.mark.parametrize("text", ['{"x": nul', "null", '[null, {"x": null}]', '{"y": null}', ""])
def test_decoding_leaves_bad_arguments_for_validation(text):
    assert checked("openai", spec(x=(int, 1))).tools[0].decoder.decode(text) is None


@pytest.mark.parametrize("provider", ["unknown", "compatible"])
@pytest.mark.parametrize(
    ("annotation", "keyword", "sent"),
    [
        (Annotated[str, Field(pattern=r"^[a-z]+\.txt$")], "pattern", True),
        (Annotated[str, Field(pattern=r"^a\/b$")], "pattern", False),
        (Annotated[str, Field(pattern=r"^\d+$")], "pattern", False),
        (Annotated[str, Field(pattern="unanchored")], "pattern", False),
        (Annotated[list[int], Field(max_length=5)], "maxItems", True),
        (Annotated[list[int], Field(max_length=5000)], "maxItems", False),
    ],
)
def test_local_servers_get_only_rules_that_a_grammar_can_hold(provider, annotation, keyword, sent):
    (tool,) = checked(provider, spec(x=annotation)).tools
    assert (keyword in tool.schema["properties"]["x"]) == sent


SEED, ROUNDS = 5, 100
LEAVES = [
    {},
    {"type": "integer", "minimum": 1},
    {"type": ["string", "null"], "maxLength": 1},
    {"type": "string", "default": "x", "description": "Words."},
    {"enum": [1, "x", None]},
    {"const": True},
    {"type": "object"},
    {"required": ["a"]},
]


def random_schema(rng, depth, refs=()):
    """A reference comes only beneath a property or an item, so that validation always ends."""

    def inner(refs=refs):
        return random_schema(rng, depth - 1, refs)

    def below():
        return inner(("#", "#/$defs/A", "#/$defs/B"))

    shape = rng.choice(["leaf", "ref", *["object"] * 3, "array", "union", "other"][: None if depth else 2])
    if shape == "ref" and refs:
        return {"$ref": rng.choice(refs), **rng.choice([{}, {}, {"description": "Again."}, {"minItems": 1}])}
    if shape == "object":
        names = rng.sample("abc", rng.randint(0, 2))
        schema = {"type": "object", "properties": {name: below() for name in names}, "required": names[:1]}
        return schema | rng.choice(
            [{}, {}, {"additionalProperties": False}, {"additionalProperties": below()}]
        )
    if shape == "array":
        return {"type": "array", **rng.choice([{"items": below()}, {"prefixItems": [below()]}])}
    if shape == "union":
        return {rng.choice(["anyOf", "oneOf", "allOf"]): [inner() for _ in range(rng.randint(1, 2))]}
    if shape == "other":
        return inner() | rng.choice([{"not": inner()}, {"anyOf": [inner()]}, {"allOf": [inner()]}])
    return dict(rng.choice(LEAVES))


def random_value(rng, depth):
    shape = rng.randrange(4) if depth else 0
    if shape == 0:
        return rng.choice([None, True, 0, 1, "x", "xy"])
    if shape == 1:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 2))]
    return {name: random_value(rng, depth - 1) for name in rng.sample("abc", rng.randint(0, 2))}


@every_provider
def test_relaxing_a_random_schema_loses_no_valid_answer(provider):
    rng, compared = random.Random(SEED), 0
    for _ in range(ROUNDS):
        schema = random_schema(rng, 3) | {"$defs": {name: random_schema(rng, 2) for name in "AB"}}
        output = checked(provider, output=schema).output
        checked(provider, ToolSpec("t", "", schema | {"type": "object"}))
        for value in [random_value(rng, 3) for _ in range(10)]:
            written = {"value": value} if output.decoder.wrapper else value
            meant = decoded(output, written)
            if not output.strict and Draft202012Validator(schema).is_valid(value):
                compared += 1
                assert Draft202012Validator(output.schema).is_valid(written), (schema, value)
                assert meant == value, schema
    assert compared > 100


def specs(tools):
    return [ToolSpec(tool["name"], tool.get("description", ""), tool["inputSchema"]) for tool in tools]


@every_provider
def test_the_mcp_corpus_lowers(shared, provider):
    files = sorted((shared / "corpus" / "mcp").glob("*.json"))
    assert files
    for path in files:
        tools = json.loads(path.read_bytes())["tools"]
        lowered = checked(provider, *specs(tools))
        for tool, sent in zip(tools, lowered.tools, strict=True):
            assert len(sent.schema["properties"]) == len(tool["inputSchema"].get("properties", {}))
            if "outputSchema" in tool:
                checked(provider, output=tool["outputSchema"])


def as_written(value, schema):
    """What a model under the lowered schema writes for a value: null for what it must not leave out."""
    schema = next(iter(schema.get("anyOf", ())), schema)
    if isinstance(value, list):
        return [as_written(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    written = {key: as_written(child, properties.get(key, {})) for key, child in value.items()}
    return dict.fromkeys(schema.get("required", ())) | written


@every_provider
def test_every_expected_call_survives(shared, provider):
    cases = [json.loads(line) for line in (shared / "corpus" / "bfcl.jsonl").read_bytes().splitlines()]
    assert len(cases) > 900
    for case in cases:
        lowered = checked(provider, *specs(case["tools"]))
        for call in case["calls"]:
            tool = lowered.tool_called(lowered.wire_name(call["name"]))
            wire_keys = {source: wire for wire, source in tool.decoder.source_names.items()}
            written = as_written({wire_keys.get(k, k): v for k, v in call["arguments"].items()}, tool.schema)
            Draft202012Validator(tool.schema).validate(written)
            assert (tool.name, decoded(tool, written)) == (call["name"], call["arguments"])


def test_show_says_what_was_relaxed_and_why(capsys):
    tools = (spec("files.read", qty=Annotated[int, Field(ge=1)]), spec("tag\x1b[2J", labels=dict[str, int]))
    assert show_for_provider(Offer(tools, Tree.model_json_schema(), "Tree"), "anthropic") == 0
    shown = capsys.readouterr().out
    assert "Anthropic: 1 of 2 tools are strict." in shown
    assert "tool files.read, sent as files_read: strict\n  $.qty: `minimum` moved to the description" in shown
    assert "relaxed, because $.labels allows arbitrary keys" in shown
    assert "output Tree: relaxed, because $.children[] is recursive" in shown
    assert '"input_schema"' in shown
    assert "\x1b" not in shown
    with pytest.raises(UsageError, match="openai, openai-chat, anthropic"):
        show_for_provider(Offer(), "antropic")


@pytest.mark.parametrize("profile", [profiles.OPENAI, profiles.ANTHROPIC, profiles.GEMINI])
@pytest.mark.parametrize(("length", "keyword"), [(1000, "properties"), (60, "anyOf")])
def test_a_long_chain_of_shared_definitions(profile, length, keyword):
    definitions = {f"D{length}": {"type": "integer"}}
    for step in range(length):
        onward = {"$ref": f"#/$defs/D{step + 1}"}
        both = [onward] * 2 if keyword == "anyOf" else {"a": onward, "b": onward}
        definitions[f"D{step}"] = {keyword: both} | ({} if keyword == "anyOf" else {"type": "object"})
    source = {"type": "object", "properties": {"x": {"$ref": "#/$defs/D0"}}, "$defs": definitions}
    (lowered,) = lower(Offer((ToolSpec("t", "", source),)), profile).tools
    assert lowered.schema["$defs"].keys() == {f"D{step}" for step in range(1, length)}
    assert lowered.decoder.decode('{"x": null}') == "{}"
