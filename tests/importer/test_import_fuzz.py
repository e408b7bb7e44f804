"""Random schemas, well formed or not, give a module that works or a refusal, and nothing else."""

import json
import random

import pytest
from jsonschema import Draft202012Validator

from importer.importing import command, load, offered, play, tool

TEXTS = ["a", "b", "from", "a-b", "", "type", "1", "é", '"', "^(?!a)", "[", "date", "uuid", "None", "list"]
NUMBERS = [0, 1, -1, 3, 0.5, 2.0, 1e30, 2**70, 10**400, float("nan"), float("inf")]
TYPES = ["string", "integer", "number", "boolean", "array", "object", "null", "dict", "any"]
REFS = ["#", "#/properties/a", "#/properties/b", "#/$defs/a", "#/$defs/b", "#/$defs/b", "#x", "other.json"]


def some(rng, make):
    return [make() for _ in range(rng.randrange(4))]


def value(rng, depth=2):
    kind = rng.randrange(6 if depth else 4)
    if kind < 4:
        return rng.choice([[None, True, False], NUMBERS, TEXTS, TEXTS][kind])
    items = some(rng, lambda: value(rng, depth - 1))
    return items if kind == 4 else {rng.choice(TEXTS): item for item in items}


def schema(rng, depth=3):
    if rng.random() < 0.05:
        return rng.random() < 0.7

    def inner():
        return schema(rng, depth - 1) if depth else {"type": rng.choice(TYPES)}

    forms = {
        "$ref": lambda: rng.choice(REFS),
        "type": lambda: some(rng, lambda: rng.choice(TYPES)),
        "required": lambda: some(rng, lambda: rng.choice(TEXTS)),
        "enum": lambda: some(rng, lambda: value(rng)),
        "default const examples nullable uniqueItems not deprecated default": lambda: value(rng),
        "pattern format description": lambda: rng.choice(TEXTS),
        "minimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems": lambda: rng.choice(
            NUMBERS
        ),
        "anyOf oneOf allOf prefixItems": lambda: some(rng, inner),
        "properties properties patternProperties": lambda: {
            rng.choice(TEXTS): each for each in some(rng, inner)
        },
        "items additionalProperties": inner,
    }
    keywords = [(key, make) for keys, make in forms.items() for key in keys.split()]
    made = {"type": rng.choice(TYPES)} if rng.random() < 0.6 else {}
    for key, make in rng.sample(keywords, rng.randrange(6)):
        made[key] = value(rng) if rng.random() < 0.05 else make()
    return made


async def check(folder, seed):
    """Whether the tool was imported."""
    rng = random.Random(seed)
    definitions = {"$defs": {"a": schema(rng), "b": {"properties": {"a": schema(rng)}}}}
    output = {"properties": {"a": schema(rng), "b": schema(rng)}, **definitions} if seed % 2 else schema(rng)
    (folder / "tools.py").unlink(missing_ok=True)
    status = command(folder, [tool(a=schema(rng), b=schema(rng), schema=definitions, output=output)])
    assert status in (0, 2)
    if status == 0:
        tools = load(folder / "tools.py").Tools
        parameters = offered(tools)["t"].parameters
        json.dumps(parameters, allow_nan=False)
        Draft202012Validator.check_schema(parameters, format_checker=None)
        assert "ToolsTCall" in tools.Response.model_json_schema(mode="serialization")["$defs"]
        calls = [
            ("t", {rng.choice("ab"): rng.choice([0, 2.5, "a", None, [], {}, [1], {"a": "b"}])})
            for _ in "abcd"
        ]
        response, _ = await play(tools, *calls, result={})
        assert {failed.kind for failed in response.failed_calls} <= {"invalid_arguments", "tool_error"}
        assert (
            type(response).model_validate_json(response.model_dump_json()).tool_responses
            == response.tool_responses
        )
    return status == 0


@pytest.mark.parametrize("batch", range(4))
async def test_random_schemas(tmp_path, batch):
    imported = [await check(tmp_path, seed) for seed in range(batch * 50, batch * 50 + 50)]
    assert 10 < sum(imported) < 50
