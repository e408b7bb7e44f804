"""The `json-schema` export holds only what a strict validator compiles with no plug-in, such as ajv.

All else that a schema says, which `diff` needs, is kept as JSON in that schema's `$comment`.
"""

import re
from typing import Any

from pydantic_core import from_json, to_json

from ...json_schema.keywords import MEANINGFUL, NOTES, Schema

_STANDARD = (MEANINGFUL | NOTES | {"$schema", "$defs"}) - {"format", "additionalItems"}
# The patterns that JavaScript compiles in its Unicode mode, which refuses much that Python and Rust take.
_ESCAPE = r"\\(?:[nrtfv^$\\.*+?()\[\]{}|/]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})"
_SET = r"\[\^?(?:(?<!\\[dDsSwW])-(?!\\[dDsSwW])|-(?=\])|\\[-dDsSwW]|" + _ESCAPE + r"|[^-\\\]])++\]"
_ATOM = rf"{_ESCAPE}|\\[dDsSwW1-9]|{_SET}|[^\\\[\]{{}}(*+?]"
_PORTABLE = re.compile(rf"(?:\((?:\?(?:[:=!]|<[=!]))?|\\[bB]|(?:{_ATOM})(?:(?:[*+?]|\{{\d+,?\d*\}})\??)?)*+")


def to_standard(node: Schema) -> Schema:
    rest = {key: node.pop(key) for key in list(node) if key not in _STANDARD}
    if "discriminator" in rest:  # its mapping repeats what the members say
        rest["discriminator"] = {"propertyName": rest["discriminator"]["propertyName"]}
    if not _PORTABLE.fullmatch(node.get("pattern", "")):
        rest["pattern"] = node.pop("pattern")
    return node | {"$comment": to_json(rest, inf_nan_mode="null").decode()} if rest else node


def from_standard(node: Any) -> Any:
    try:
        return from_json(node["$comment"]) | node
    except (LookupError, TypeError, ValueError):  # it has no comment, or one in words
        return node
