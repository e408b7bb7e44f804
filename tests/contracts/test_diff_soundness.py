"""Where `diff` reports nothing for readers, data that is made for the new contract fits the old one."""

import copy
import json
import random

import jsonschema
from hypothesis import given, settings
from hypothesis import strategies as st

from contracts.making import agent, with_answer
from random_agents import kinds, make_tool
from rejoinder.contracts import diff, export
from rejoinder.testing import ScriptedModel, call

KEYS = ("a", "b", "c")
SCALARS = (None, True, False, -1, 0, 1, 2, 3, 4, 0.5, 2.5, "", "a", "b", "ab", "abc")


def random_keywords(rng, depth):
    def inner():
        return random_schema(rng, depth - 1)

    def some(options):
        return rng.sample(options, rng.randint(1, 3))

    def tagged():
        members = [
            {"type": "object", "properties": {"a": {"const": tag}, "b": inner()}, "required": ["a"]}
            for tag in some(["a", "b", "ab"])
        ]
        return {"oneOf": members, "discriminator": {"propertyName": "a"}}

    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    sizes = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
    flat = [
        lambda: {"type": some(["null", "boolean", "integer", "number", "string", "array", "object"])},
        lambda: {"type": rng.choice(["integer", "number", "string"])},
        lambda: {"enum": some(SCALARS)},
        lambda: {"const": rng.choice([*SCALARS, [1], {"a": 1}])},
        lambda: {rng.choice(bounds): rng.choice([0, 0.5, 1, 2, 3])},
        lambda: {rng.choice(sizes): rng.randint(0, 2)},
        lambda: {"multipleOf": rng.choice([0.5, 1, 2, 4])},
        lambda: {"pattern": rng.choice(["^a", "b$"])},
        lambda: {"required": some(KEYS)},
        lambda: {"uniqueItems": True},
        lambda: {"additionalProperties": False},
    ]
    nested = [
        lambda: {"type": "object", "properties": {key: inner() for key in some(KEYS)}},
        lambda: {"properties": {key: inner() for key in some(KEYS)}},
        lambda: {"type": "array", "items": rng.choice([inner(), {"$ref": "#/$defs/Answer"}])},
        lambda: {"prefixItems": [inner() for _ in some(KEYS)]},
        lambda: {rng.choice(["additionalProperties", "propertyNames", "not"]): inner()},
        lambda: {rng.choice(["anyOf", "anyOf", "oneOf", "allOf"]): [inner() for _ in some(KEYS)]},
        tagged,
    ]
    return rng.choice(nested if depth > 0 and rng.random() < 0.6 else flat)()


def random_schema(rng, depth):
    return random_keywords(rng, depth) | (random_keywords(rng, depth) if rng.random() < 0.5 else {})


def subschemas(schema):
    if isinstance(schema, dict):
        yield schema
        for keyword in ("items", "additionalProperties", "propertyNames", "not"):
            yield from subschemas(schema.get(keyword))
        lists = (schema.get(keyword, ()) for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"))
        for group in (*lists, schema.get("properties", {}).values()):
            for each in group:
                yield from subschemas(each)


def mutated(rng, schema):
    schema = copy.deepcopy(schema)
    node = rng.choice(list(subschemas(schema)))
    if node and rng.random() < 0.4:
        del node[rng.choice(list(node))]
    else:
        node.update(random_keywords(rng, 1))
    return schema


def random_value(rng, depth):
    roll = rng.random() if depth else 0
    if roll < 0.4:
        return rng.choice(SCALARS)
    if roll < 0.6:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randint(0, 3))}


def check_random_schemas(seed, rounds):
    rng = random.Random(seed)
    values = [*SCALARS, *(random_value(rng, 1 + index % 2) for index in range(300))]
    values = list({json.dumps(value): value for value in values}.values())
    passed = caught = 0
    for _ in range(rounds):
        first = random_schema(rng, 2)
        old, new = rng.sample([first, mutated(rng, first)], 2)
        contracts = [with_answer({"$ref": "#/$defs/Answer"}, {"Answer": each}) for each in (old, new)]
        before, after = (
            jsonschema.Draft202012Validator({"$ref": "#/$defs/Answer", "$defs": {"Answer": each}})
            for each in (old, new)
        )
        misfits = (value for value in values if after.is_valid(value) and not before.is_valid(value))
        if diff(*contracts).changes:
            caught += 1
        else:
            assert list(misfits) == [], (old, new)
            passed += old != new
    return passed, caught


def test_random_schemas():
    passed, caught = check_random_schemas(seed=1, rounds=300)
    assert passed > 60 and caught > 60


def test_no_schema_differs_from_itself():
    rng = random.Random(5)
    for _ in range(10):
        fields = {f"f{index}": random_schema(rng, 2) for index in range(400)}
        contract = with_answer({"properties": fields}, {"Answer": {}})
        assert diff(contract, json.dumps(contract, sort_keys=True)).changes == ()


def test_real_outcomes_of_random_types():
    passed = []

    @settings(max_examples=50)
    @given(st.data(), kinds(), kinds(), st.sampled_from(["widened", "narrowed", "replaced"]))
    def check(data, kind, other, change):
        old, new = {
            "narrowed": (kind.annotation | other.annotation, kind.annotation),
            "widened": (other.annotation, kind.annotation | other.annotation),
            "replaced": (other.annotation, kind.annotation),
        }[change]
        before = export(agent(find=make_tool({}, old, None)))
        after = agent(find=make_tool({}, new, data.draw(kind.values)))
        if not diff(before, after).changes:
            outcome = after(model=ScriptedModel([[call("find")], "done"])).run_sync("go")
            assert outcome.tool_responses
            jsonschema.Draft202012Validator(json.loads(before)).validate(
                json.loads(outcome.model_dump_json())
            )
            passed.append(change)

    check()
    assert len(passed) > 12
