"""Each provider's documented rules for schemas. It shares nothing with the lowering that it checks."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator

ANNOTATIONS = {"title", "description"}
SHAPE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum", "$ref", "$defs"}
FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
OPENAI = {"const", "pattern", "format", "minItems", "maxItems", "multipleOf", "minimum", "maximum"}
OPENAI |= {"exclusiveMinimum", "exclusiveMaximum"}
ANTHROPIC = {"const", "pattern", "format", "minItems", "default"}
GEMINI = {"format", "minItems", "maxItems", "minimum", "maximum", "prefixItems"}


def children(schema):
    yield from schema.get("properties", {}).values()
    for keyword in ("anyOf", "oneOf", "allOf", "prefixItems"):
        yield from schema.get(keyword, ())
    for keyword in ("items", "additionalProperties"):
        if isinstance(schema.get(keyword), dict):
            yield schema[keyword]


def nodes(schema):
    yield schema
    for child in [*children(schema), *schema.get("$defs", {}).values()]:
        yield from nodes(child)


def kinds(schema):
    declared = schema.get("type", [])
    return {declared} if isinstance(declared, str) else set(declared)


def reaches(root, node, name, seen):
    if "$ref" not in node:
        return any(reaches(root, child, name, seen) for child in children(node))
    target = node["$ref"].removeprefix("#/$defs/")
    if target in seen:
        return False
    seen.add(target)
    return target == name or reaches(root, root["$defs"][target], name, seen)


def depth(schema):
    return bool(kinds(schema) & {"object", "array"}) + max(map(depth, children(schema)), default=0)


@cache
def check_well_formed(text):
    Draft202012Validator.check_schema(json.loads(text))


def check_any(schema):
    check_well_formed(json.dumps(schema))
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "not", "enum"}
    for node in nodes(schema):
        if "$ref" in node:
            assert node.keys() == {"$ref"}
            assert node["$ref"].removeprefix("#/$defs/") in schema["$defs"]
        assert "array" not in kinds(node) or "items" in node


def check_closed(schema, keywords, formats):
    for node in nodes(schema):
        assert node.keys() <= SHAPE | ANNOTATIONS | keywords
        assert node.keys() & {"type", "anyOf", "$ref"}
        assert node.get("format", "date") in formats
        assert not re.search(r"\(\?<?[=!]|\\[bB1-9]", node.get("pattern", ""))
        assert not any(isinstance(value, dict | list) for value in node.get("enum", ()))
        if "object" in kinds(node):
            assert node["additionalProperties"] is False
            assert set(node.get("required", ())) <= node["properties"].keys()


def check_openai(tools, output=None):
    """Each tool is its name, its schema and whether it is strict."""
    assert len({name for name, _, _ in tools}) == len(tools)
    for name, schema, strict in [*tools, *([output] if output else [])]:
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name)
        check_any(schema)
        if strict:
            check_closed(schema, OPENAI, FORMATS)
            assert depth(schema) <= 10
            assert sum(len(node.get("enum", ())) for node in nodes(schema)) <= 1000
            assert sum(len(node.get("properties", ())) for node in nodes(schema)) <= 5000
            for node in nodes(schema):
                assert set(node.get("required", ())) == set(node.get("properties", ()))


def check_anthropic(tools, output=None):
    assert len({name for name, _, _ in tools}) == len(tools)
    assert sum(strict for _, _, strict in tools) <= 20
    for name, schema, _ in tools:
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name)
        assert all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema["properties"])
        check_any(schema)
    optional = unions = 0
    for schema in [schema for _, schema, strict in [*tools, *([output] if output else [])] if strict]:
        check_any(schema)
        check_closed(schema, ANTHROPIC, FORMATS | {"uri"})
        assert not any(reaches(schema, node, name, set()) for name, node in schema.get("$defs", {}).items())
        for node in nodes(schema):
            assert node.get("minItems", 0) in (0, 1)
            assert "anyOf" not in node or node.keys() <= {"anyOf", "default"} | ANNOTATIONS
            optional += len(node.get("properties", {}).keys() - set(node.get("required", ())))
            unions += "anyOf" in node or len(kinds(node)) > 1
    assert optional <= 24
    assert unions <= 16


def check_gemini(tools, output=None):
    assert len({name for name, _, _ in tools}) == len(tools)
    for name, schema, _ in [*tools, *([output] if output else [])]:
        assert re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", name)
        check_any(schema)
        for node in nodes(schema):
            assert node.keys() <= SHAPE | ANNOTATIONS | GEMINI
            assert all(type(value) in (str, int, float) for value in node.get("enum", ()))
            assert set(node.get("required", ())) <= node.get("properties", {}).keys()
        for name, definition in schema.get("$defs", {}).items():
            required = [
                node["properties"][key] for node in nodes(definition) for key in node.get("required", ())
            ]
            assert not any(reaches(schema, child, name, set()) for child in required)
