"""Version 1 described some types loosely, and a more exact description is no change of the user's."""

import re
from dataclasses import replace
from functools import reduce
from operator import or_

from ..json_schema.keywords import MEANINGFUL, Schema, choices_of, pick
from ..json_schema.walk import rewrite
from .stored import Stored


def as_version_1(new: Stored, old: Stored) -> Stored:
    """`new`, as the release that wrote `old` would have described it."""
    definitions = {name: rewrite(each, _loosely) for name, each in new.definitions.items()}
    flags = {
        name: each for name, each in old.definitions.items() if _is_flag(each, definitions.get(name, {}))
    }
    return replace(new, definitions=definitions | flags)


def _loosely(node: Schema) -> Schema:
    if node.get("format") in ("date-time-local", "time-local"):  # it promised an offset either way
        node["format"] = node["format"].removesuffix("-local")
    keys = choices_of(node.get("propertyNames", {})) or ()
    if any(re.fullmatch(r"-?[\d.]+|true|false", str(key)) for key in keys):
        del node["propertyNames"]  # it listed only keys that are text in Python too
    if options := list({repr(option): option for option in node.get("anyOf", ())}.values()):
        node["anyOf"] = options
        if len(options) == 1 and options[0].keys() == {"type", "format"}:
            node |= node.pop("anyOf")[0]
    return node


def _is_flag(before: Schema, after: Schema) -> bool:
    """A flag was the list of its members, and is now the range of their combinations."""
    members = before.get("enum", ())
    if not members or not all(type(member) is int for member in members):
        return False
    combinations = {"type": ["integer"], "minimum": 0, "maximum": reduce(or_, members)}
    return pick(after, *MEANINGFUL) == combinations
