"""Names of generated fields and classes."""

import keyword
import re
from collections.abc import Iterable

# Frozen: read from pydantic at run time, this list would let an upgrade rename a field on the wire.
MODEL_ATTRIBUTES = frozenset(
    """
    Config construct copy dict from_orm json mro parse_file parse_obj parse_raw register
    schema schema_json update_forward_refs validate
    model_computed_fields model_config model_construct model_copy model_dump model_dump_json model_extra
    model_fields model_fields_set model_json_schema model_parametrized_name model_post_init model_rebuild
    model_validate model_validate_json model_validate_strings
    """.split()  # noqa: SIM905
)
RESERVED_FIELDS = MODEL_ATTRIBUTES | {
    *("tool", "tool_ref", "call_id", "call_depth", "raw_kwargs", "duration_ms", "output", "arguments"),
    *("link_path", "waiting_for", "approve", "deny", "resolve"),
}


def record_fields(parameters: Iterable[str]) -> dict[str, str]:
    """The record field for each parameter. One whose name is free keeps it."""
    parameters = list(parameters)
    fields = {name: name for name in parameters if name not in RESERVED_FIELDS and name[0] != "_"}
    taken = set(fields) | RESERVED_FIELDS
    for name in parameters:
        if name not in fields:
            bare = name.lstrip("_")
            field = (bare if bare.isidentifier() else f"arg{bare}") + "_" * (len(name) - len(bare))
            while field in taken or keyword.iskeyword(field):
                field += "_"
            fields[name] = field
            taken.add(field)
    return fields


def pascal_case(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", name))


def claim(name: str, taken: set[str]) -> str:
    """`name`, numbered if it is taken. Adds the result to `taken`."""
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}{number}"
    taken.add(free)
    return free
