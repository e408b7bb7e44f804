"""Prints a type as TypeScript. It names no global, so a user's `Record` or `Date` hides nothing."""

import json
import re
from collections.abc import Iterable

from . import tree
from .tree import ANYTHING, NOTHING, Type

_WIDTH = 80


def declaration(name: str, type: Type) -> str:
    return f"{_comment(type)}export type {name} ={_after_sign(type)};"


def _after_sign(type: Type) -> str:
    """The type as it follows a `:` or a `=`. A long union gets a line for each member."""
    options = _options(type)
    flat = " | ".join(options)
    if len(options) == 1 or len(flat) <= _WIDTH:
        return f" {flat}"
    return _indent("".join(f"\n| {option}" for option in options))


def _options(type: Type) -> list[str]:
    """The members of the union that a type is."""
    match type:
        case tree.Named(name):
            return [name]
        case tree.Scalar(kind):
            return ["number" if kind == "integer" else kind]
        case tree.Choice(values):
            return [*map(json.dumps, values)]
        case tree.Array():
            return [_array(type)]
        case tree.Map(values, keys) if not isinstance(keys, tree.Scalar):
            return [f"{{ [key in {' | '.join(_options(keys))}]?:{_after_sign(values)} }}"]
        case tree.Map(values) | tree.Object((), values):
            return [f"{{ [key: string]:{_after_sign(values or ANYTHING)} }}"]
        case tree.Object(fields, others):
            # An index signature must also admit the named fields.
            rest = [] if others in (None, NOTHING) else ["[key: string]: unknown;"]
            return [_block("{", [*map(_field, fields), *rest], "}")]
        case tree.Intersection(parts):
            return [" & ".join(map(_grouped, parts))]
        case tree.Union(members):
            options = list(dict.fromkeys(option for member in members for option in _options(member)))
            if any(option.startswith('"') for option in options):
                # A plain `string` would swallow the listed texts, and an editor could not offer them.
                return ["(string & {})" if option == "string" else option for option in options]
            return options or ["never"]
    return ["unknown"]


def _grouped(type: Type) -> str:
    options = _options(type)
    flat = " | ".join(options)
    if len(options) == 1 and not isinstance(type, tree.Intersection):
        return flat
    if len(options) == 1 or len(flat) <= _WIDTH:
        return f"({flat})"
    return _block("(", (f"| {option}" for option in options), ")")


def _array(array: tree.Array) -> str:
    rest = [] if array.item == NOTHING else [_grouped(array.item) + "[]"]
    if rest and not array.positions:
        return rest[0]
    required = array.limits.get("minItems", 0)
    items = [_grouped(item) + "?" * (index >= required) for index, item in enumerate(array.positions)]
    return f"[{', '.join([*items, *(f'...{each}' for each in rest)])}]"


def _field(field: tree.Field) -> str:
    key = field.name if re.fullmatch(r"[A-Za-z_$][A-Za-z0-9_$]*", field.name) else json.dumps(field.name)
    return f"{_comment(field.type)}{key}{'' if field.required else '?'}:{_after_sign(field.type)};"


def _comment(type: Type) -> str:
    notes = type.notes
    lines = [_as_text(line) for line in notes.get("description", "").strip().splitlines()]
    if formats := [each.notes["format"] for each in (type, *tree.options_of(type)) if "format" in each.notes]:
        lines.append(f"@format {_as_text(' '.join(' | '.join(dict.fromkeys(formats)).split()))}")
    if "default" in notes:
        lines.append(f"@default {_as_text(json.dumps(notes['default']))}")
    if notes.get("deprecated"):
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
