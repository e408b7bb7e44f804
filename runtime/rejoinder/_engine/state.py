"""A conversation's state. The user's code changes a working copy, and the journal keeps each change."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import ValidationError

from rejoinder_compiler.api import CompiledAgent
from rejoinder_compiler.values.api import describe, snapshot

from .._journal.entries import StateSet
from .._journal.journal import Journal
from .failures import RunFailed


def given_state(
    agent: CompiledAgent, earlier: Journal | None, given: Mapping[str, Any] | None
) -> dict[str, Any]:
    """What the caller gives, validated, over what the conversation had."""
    declared = {each.name: each.type for each in agent.ir.states}
    if unknown := (given or {}).keys() - declared.keys():
        known = ", ".join(declared) or "none"
        raise TypeError(f"{agent.ir.name} has no state {', '.join(sorted(unknown))}; it has: {known}")
    values = {}
    for name, kind in declared.items():
        try:
            if given and name in given:
                values[name] = kind.check(given[name])
            elif earlier and name in earlier.state:
                kept = earlier.state[name]
                values[name] = snapshot(kept) if earlier.agent is agent else kind.check(kept)
        except ValidationError as error:
            raise ValueError(f"state `{name}` of {agent.ir.name} is invalid. {describe(error)}") from error
    return values


def starting_state(agent: CompiledAgent, given: Mapping[str, Any]) -> StateSet:
    values = {
        each.name: each.type.publish(
            given[each.name] if each.name in given else each.type.coerce(each.factory())
        )[0]
        for each in agent.ir.states
    }
    return StateSet(snapshot(values), is_start=True)


def working_copy(journal: Journal) -> dict[str, Any]:
    return snapshot(journal.whole_state()) if journal.agent.ir.states else {}


def changed_state(journal: Journal, working: dict[str, Any]) -> StateSet | None:
    changed = {}
    for each in journal.agent.ir.states:
        value, kept = working[each.name], journal.state.get(each.name, ...)
        try:
            if not _are_same(value, kept):
                checked = each.type.check(value)
                # Validation only judges it: a validator that changes its value would do so at every step.
                was_changed = each.type.has_validators and not _are_same(checked, value)
                changed[each.name] = each.type.publish(snapshot(value) if was_changed else checked)[0]
        except Exception as error:
            message = f"State `{each.name}` of {journal.agent.ir.name} no longer fits its type."
            raise RunFailed("exception", message, error) from error
    return StateSet(changed) if changed else None


def _are_same(one: Any, other: Any) -> bool:
    try:
        return type(one) is type(other) and bool(one == other)
    except (ValueError, TypeError):  # an array has no one answer
        return False
