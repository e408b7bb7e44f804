"""A contract as TypeScript types. They name no global, so a user's `Record` or `Date` hides nothing."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from rejoinder_templates import render

from ..lowering.references import DEFS
from .document import NOTICE, Contract
from .schemas import Schema, choices_of, name_in, types_of

_WIDTH = 80
_SCALARS = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"}


def emit(contract: Contract) -> str:
    declarations = [
        {"comment": _comment(schema), "name": name, "type": _after_sign(schema)}
        for name, schema in contract.definitions.items()
    ]
    return render("contract.ts.j2", notice=NOTICE, declarations=declarations)


def _after_sign(schema: Any) -> str:
    """The type as it follows a `:` or a `=`. A long union gets a line for each member."""
    options = _options(schema)
    flat = " | ".join(options)
    if len(options) == 1 or len(flat) <= _WIDTH:
        return f" {flat}"
    return _indent("".join(f"\n| {option}" for option in options))


def _options(schema: Any) -> list[str]:
    """The members of the union that a schema is."""
    if not isinstance(schema, dict):
        return ["unknown" if schema else "never"]
    parts = [part for part in _parts(schema) if "unknown" not in part]
    if len(parts) > 1:
        return [" & ".join(map(_grouped, parts))]
    return (list(dict.fromkeys(parts[0])) or ["never"]) if parts else ["unknown"]


def _parts(schema: Schema) -> Iterator[list[str]]:
    """The unions that a value must all belong to."""
    if schema.get("$ref", "").startswith(DEFS):
        yield [name_in(schema["$ref"])]
    yield from map(_options, schema.get("allOf", ()))
    for keyword in ("oneOf", "anyOf"):
        if keyword in schema:
            yield [option for member in schema[keyword] for option in _options(member)]
    if (choices := choices_of(schema)) is not None:
        yield [json.dumps(choice) for choice in choices]
    elif types := types_of(schema):
        yield [_SCALARS.get(kind) or (_array if kind == "array" else _object)(schema) for kind in types]


def _grouped(options: list[str]) -> str:
    flat = " | ".join(options)
    if len(options) == 1 and " & " not in flat:
        return flat
    if len(options) == 1 or len(flat) <= _WIDTH:
        return f"({flat})"
    return _block("(", (f"| {option}" for option in options), ")")


def _array(schema: Schema) -> str:
    positions = schema.get("prefixItems", ())
    rest = _grouped(_options(schema.get("items", True))) + "[]"
    if not positions:
        return "[]" if schema.get("maxItems") == 0 else rest
    items = [
        _grouped(_options(item)) + "?" * (index >= schema.get("minItems", 0))
        for index, item in enumerate(positions)
    ]
    is_closed = schema.get("items") is False or schema.get("maxItems") == len(positions)
    return f"[{', '.join(items if is_closed else [*items, f'...{rest}'])}]"


def _object(schema: Schema) -> str:
    required = schema.get("required", ())
    properties = schema.get("properties", {})
    properties = properties | {name: True for name in required if name not in properties}
    lines = [
        f"{_comment(field)}{_key(name)}{'' if name in required else '?'}:{_after_sign(field)};"
        for name, field in properties.items()
    ]
    patterns = list(schema.get("patternProperties", {}).values())
    rest = schema.get("additionalProperties", not patterns and not properties)
    if properties:
        # An index signature must also admit the named properties.
        return _block(
            "{", [*lines, "[key: string]: unknown;"] if patterns or rest is not False else lines, "}"
        )
    values = _after_sign({"anyOf": [*patterns, rest] if rest is not False else patterns})
    keys = schema.get("propertyNames")
    if isinstance(keys, dict) and keys.get("enum"):
        return f"{{ [key in {' | '.join(_options(keys))}]?:{values} }}"
    return f"{{ [key: string]:{values} }}"


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_$][A-Za-z0-9_$]*", name) else json.dumps(name)


def _comment(schema: Any) -> str:
    if not isinstance(schema, dict):
        return ""
    lines = [_as_text(line) for line in schema.get("description", "").strip().splitlines()]
    if "format" in schema:
        lines.append(f"@format {_as_text(' '.join(schema['format'].split()))}")
    if "default" in schema:
        lines.append(f"@default {_as_text(json.dumps(schema['default']))}")
    if schema.get("deprecated"):
        lines.append("@deprecated")
    if len(lines) > 1:
        return "/**\n" + "".join(f" * {line}".rstrip() + "\n" for line in lines) + " */\n"
    return f"/** {lines[0]} */\n" if lines else ""


def _as_text(line: str) -> str:
    """It can neither end the comment nor be read as a tag such as `@internal` or `@ts-ignore`."""
    line = "".join(each if each.isprintable() else " " for each in line)
    return re.sub(r"(?<!\w)@", r"\\@", line.replace("*/", "*\\/"))


def _block(opening: str, lines: Iterable[str], closing: str) -> str:
    return opening + _indent("".join(f"\n{line}" for line in lines)) + f"\n{closing}"


def _indent(text: str) -> str:
    return text.replace("\n", "\n  ")
