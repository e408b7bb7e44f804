"""Reads `state()` fields into the IR."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, get_origin

from ..ir import declared as ir
from ..ir.names import MODEL_ATTRIBUTES
from ..values.snapshots import snapshot
from ..values.value_type import ValueType
from .declarations import StateOptions
from .hierarchy import Hierarchy, site_of
from .signatures import members_of


def read_states(agent: Hierarchy) -> Iterator[ir.State]:
    for name, (owner, _) in agent.annotated.items():
        options, what = agent.default(name), f"state `{agent.name}.{name}`"
        if not isinstance(options, StateOptions):
            owners = [each for each in agent.owners if name in vars(each)]
            if any(isinstance(vars(each)[name], StateOptions) for each in owners):
                message = f"a plain value replaces {what}, so all conversations would share it"
                fix = f"write `{name} = state(default=...)`"
                at = rf"^\s*(def\s+)?{name}\s*[:=(]"
                agent.problems.add("hidden-state", site_of(owners[-1]).location, message, fix, at=at)
            continue
        location = options.location
        if hasattr(agent.bases.agent, name):
            agent.report_shadowing("state", name, location, "rename it")
        elif name in MODEL_ATTRIBUTES or (options.public and name.startswith("_")):
            message = f"{what} cannot be a field of a pydantic model"
            agent.problems.add("reserved-name", location, message, "rename it")
        hint, names = partial(agent.field_hint, name), agent.names_in(owner)
        if declared := agent.problems.value_type(hint, names, what, location, model_writes_it=False):
            try:
                yield ir.State(name, declared, _factory(declared, options), options.public)
            except Exception:
                message = f"{what} has no one starting value that fits its type"
                fix = "give it either `default=`, or a `factory=` that takes no arguments"
                agent.problems.add("invalid-default", location, message, fix)


def _factory(declared: ValueType, options: StateOptions) -> Callable[[], Any]:
    """What makes its starting value. Raises if that would fail."""
    if options.factory is not None:  # the user's own may have effects, so it is not tried
        if options.default is not ir.REQUIRED or not callable(options.factory):
            raise TypeError
        return options.factory
    members = members_of(declared.annotation)
    first = type(None) if type(None) in members else members[0]
    factory: Callable[[], Any] = get_origin(first) or first
    if options.default is not ir.REQUIRED:
        factory = partial(snapshot, declared.coerce(options.default))
    declared.publish(declared.check(factory()))
    return factory
