"""Reads the fields that hold agents into the IR."""

from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from ..ir import declared as ir
from . import scopes
from .declarations import LinkOptions
from .hierarchy import Hierarchy, site_of
from .signatures import members_of, without_none


def read_link(agent: Hierarchy, name: str, unresolved: set[str]) -> ir.Link | None:
    """`None` for any other field. One whose type only a checker can see is added to `unresolved`."""
    problems, label, default = agent.problems, f"`{agent.name}.{name}`", agent.default(name)
    # A subclass that only gives it a default keeps its options: that must not offer it to the model.
    values = (vars(owner).get(name) for owner in agent.cls.__mro__)
    marked = next((each for each in values if isinstance(each, LinkOptions)), None)
    options = marked or LinkOptions(site_of(agent.annotated[name][0]).location, default)
    location, at = options.location, "" if marked else rf"^\s*{name}\s*:"
    try:
        hint = agent.field_hint(name)
    except (NameError, AttributeError) as error:
        problems.unresolved(error, f"field {label}", location, at)
        return None
    except (scopes.OnlyForCheckers, TypeError):
        unresolved.add(name)
        return None
    members = without_none(hint)
    if not any(_is_subclass(get_origin(member) or member, agent.bases.agent) for member in members):
        if marked and marked is default:
            message = f"{label} is marked with `link()`, but its type is no agent"
            problems.add("invalid-link", location, message, "annotate it with an agent's class")
        return None
    if len(members) > 1 or get_origin(members[0]) or members[0] is agent.bases.agent:
        message = f"link {label} names no one agent class, so its response has no one type"
        fix = "name one subclass of BaseAgent, without type arguments; for a union, declare a link for each"
        problems.add("ambiguous-link", location, message, fix, at=at)
        return None
    if options.handoff and not options.offered:
        message = f"link {label} is a handoff that no model is offered"
        problems.add("invalid-link", location, message, "drop `handoff` or `offered`")
    if marked and not (marked.default in (ir.REQUIRED, None) or isinstance(marked.default, members[0])):
        message, fix = f"the default of link {label} is no such agent", "give an instance of it, or `None`"
        problems.add("invalid-link", location, message, fix)
    notes = [each.description for each in (default, *get_args(hint)) if isinstance(each, FieldInfo)]
    return ir.Link(
        name=name,
        class_prefix=agent.class_prefix(name),
        target=members[0],
        optional=(options.default if default is options else default) is None
        or type(None) in members_of(hint),
        description=next(filter(None, (options.description, *notes)), ""),
        location=location,
        offered=options.offered,
        handoff=options.handoff,
    )


def _is_subclass(value: Any, base: type) -> bool:
    return isinstance(value, type) and base in value.__mro__
