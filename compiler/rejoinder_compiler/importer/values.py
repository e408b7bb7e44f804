"""The types of single values, with a note wherever pydantic cannot check what the schema says."""

from pydantic_core import from_json

from ..json_schema.keywords import Schema, allows, json_type, pick, whole
from ..printing import tree
from ..printing.checks import runnable
from ..printing.from_schema import LIMITS_OF
from ..printing.tree import Type
from .dialects import Note

TYPED_FORMATS = {
    "date": tree.Named("date", "datetime"),
    "date-time": tree.Named("datetime", "datetime"),
    "time": tree.Named("time", "datetime"),
    "uuid": tree.Named("UUID", "uuid"),
}


def scalar(node: Schema, kind: str, note: Note) -> Type:
    limits = pick(node, *LIMITS_OF.get(kind, ()))
    if kind == "integer" and isinstance(limits.get("multipleOf"), float):
        note("a fractional `multipleOf` on an integer is ignored")
    if kind != "string":
        return tree.Scalar(kind, limits=limits)
    if node.get("format") in TYPED_FORMATS:
        return tree.Scalar(kind, node["format"], notes=limits)
    notes = pick(node, "format", "contentEncoding", "contentMediaType")
    if "pattern" in limits and runnable(limits["pattern"]) is None:
        note("its pattern cannot be run safely in Python, and is left to the server to check")
        notes["pattern"] = limits.pop("pattern")
    return tree.Scalar(kind, limits=limits, notes=notes)


def choices(node: Schema, note: Note) -> list[Type]:
    """The options of a union that holds the values of an `enum`."""
    values, types = [*map(whole, node["enum"])], node.get("type", ())
    if fitting := [value for value in values if allows(types, json_type(value))]:
        values = fitting
    elif types and values:
        note("no value of its `enum` has its type, so the type is ignored")
    literals = {repr(value): value for value in values if isinstance(value, str | int)}
    options: list[Type] = [tree.Choice(tuple(literals.values()))] if literals else []
    if others := [value for value in values if isinstance(value, float | list | dict)]:
        note("its `enum` holds values that `Literal` cannot, and is left to the server to check")
        kinds = dict.fromkeys(map(json_type, [*others, *literals.values()]))
        if "number" in kinds:
            kinds.pop("integer", None)
        listed = {kind: [value for value in values if allows([kind], json_type(value))] for kind in kinds}
        options = [tree.any_of_kind(kind).noting({"enum": each}) for kind, each in listed.items()]
    return [*options, tree.NULL] if None in values or "null" in types else options


def unquoted(text: str) -> bool | int | float | None:
    """The number or truth value that `text` spells, if any."""
    try:
        value = from_json(text.lower(), allow_inf_nan=False)
    except ValueError:
        return None
    return value if isinstance(value, int | float) else None
