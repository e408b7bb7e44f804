"""Reads a `state()` field into the IR."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, get_origin

from ..diagnostics import Location
from ..ir import declared as ir
from ..ir.names import MODEL_ATTRIBUTES
from ..values.snapshots import snapshot
from .declarations import StateOptions
from .problems import Problems
from .signatures import members_of


def read_state(
    agent: str,
    name: str,
    options: StateOptions,
    hint: Callable[[], Any],
    local_names: Mapping[str, Any],
    location: Location,
    problems: Problems,
) -> ir.State | None:
    what, at = f"state `{agent}.{name}`", rf"^\s*{name}\s*:"
    declared = problems.value_type(hint, local_names, what, location, at, model_writes_it=False)
    if declared is None:
        return None
    if name in MODEL_ATTRIBUTES or (options.public and name.startswith("_")):
        problems.add("reserved-name", location, f"{what} cannot be a field of a model", "rename it", at=at)
    members = members_of(declared.annotation)
    first = type(None) if type(None) in members else members[0]
    factory = options.factory or get_origin(first) or first
    try:
        if options.default is not ir.REQUIRED:
            if options.factory:
                raise ValueError("it has both")
            factory = partial(snapshot, declared.coerce(options.default))
        if not options.factory:  # the user's own may have effects
            declared.publish(declared.check(factory()))
    except Exception:
        message = f"{what} has no starting value that fits its type"
        problems.add("invalid-default", location, message, "give it one `default=` or `factory=`", at=at)
    return ir.State(name, declared, factory, options.public)
