"""The changes between two contracts: first among their agents, tools and links, then in their shapes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..emit.contracts.document import digest
from ..json_schema.keywords import Schema
from .changes import UNJUDGED, Audience, Change
from .comparison import Comparison
from .judge import Judge
from .shapes import Shapes
from .stored import Manifest, Stored, StoredAgent
from .version_1 import as_version_1


@dataclass(frozen=True, slots=True)
class _Place:
    """The agents that the same links lead to, before and after."""

    path: str
    old: StoredAgent
    new: StoredAgent
    can_pause: bool
    """Whether the old one could, itself or through a link."""


def find_changes(old: Stored, new: Stored) -> list[Change]:
    if old.manifest.version == 1 < new.manifest.version:
        new = as_version_1(new, old)
    pausing = _pausing(old.manifest)
    places = list(_places(old.manifest, new.manifest, pausing))
    shapes = Shapes(old), Shapes(new)
    top = places[0]

    def compare(comparison: Comparison, before: str, after: str) -> Iterator[Change]:
        return comparison.changes(old.definitions[before], new.definitions[after], before)

    changes = [change for place in places for change in _members(place, pausing)]
    renamed = old.manifest.agents.keys() != new.manifest.agents.keys()
    grown = renamed or any(change.severity == "notice" and change.rule != "state-added" for change in changes)
    reading = Comparison(Judge(*shapes, "readers", grown=grown))
    changes += reading.changes(old.root, new.root, top.path)
    changes += compare(reading, old.manifest.event, new.manifest.event)
    changes += compare(Comparison(Judge(*shapes, "callers")), top.old.input, top.new.input)
    stored = Comparison(Judge(*shapes, "paused runs"))
    changes += _state_changes(top, "stored conversations", stored, old, new)
    if not top.can_pause:
        return changes

    if old.manifest.agent != new.manifest.agent:
        message = f"is now `{new.manifest.agent}`, which refuses checkpoints that have the old name"
        changes.append(Change("paused-agent-renamed", "paused runs", top.path, message))
    inputs = Comparison(Judge(*shapes, "paused runs"))
    waiting, earlier = (Comparison(Judge(*shapes, "paused runs", closed=True)) for _ in range(2))
    results, old_outputs, new_outputs = (
        Comparison(Judge(*shapes, "paused runs")),
        _outputs(old),
        _outputs(new),
    )
    for ref in sorted(old_outputs.keys() & new_outputs.keys()):
        changes += map(_as_earlier_call, results.changes(old_outputs[ref], new_outputs[ref], f"{ref}.output"))
    for place in places:
        if place is not top:  # a link's state lasts for one call, which only a paused run still needs
            changes += _state_changes(place, "paused runs", stored, old, new)
        if place.can_pause:
            changes += compare(inputs, place.old.input, place.new.input)
        for name, tool in place.old.tools.items():
            if (now := place.new.tools.get(name)) and tool.can_pause:
                changes += compare(waiting, tool.arguments, now.arguments)
            elif now:
                changes += map(_as_earlier_call, compare(earlier, tool.arguments, now.arguments))
    return changes


def _outputs(contract: Stored) -> dict[str, Schema]:
    """What each tool returns, by its `tool_ref`."""
    records = (each.get("properties", {}) for each in contract.definitions.values())
    return {
        str(fields["tool_ref"].get("const")): fields["output"]
        for fields in records
        if fields.keys() >= {"tool_ref", "raw_kwargs", "output"}
    }


def _state_changes(
    place: _Place, affects: Audience, comparison: Comparison, old: Stored, new: Stored
) -> Iterator[Change]:
    """A stored value that no longer fits its state's type keeps the conversation from going on."""
    names = {digest(name): name for name in place.old.public_state | place.new.public_state}
    for key, shape in sorted(place.old.state_digests.items()):
        name = names.get(key, "")
        path = f"{place.path}.state.{name or f'(private {key})'}"
        if (before := place.old.public_state.get(name)) and (after := place.new.public_state.get(name)):
            for change in comparison.changes(old.definitions[before], new.definitions[after], path):
                rule = change.rule if change.rule == UNJUDGED else "stored-state-changed"
                yield replace(change, rule=rule, affects=affects)
        elif place.new.state_digests.get(key, shape) != shape:
            message = "its type has changed, and is not published; check that it takes the stored values"
            yield Change("stored-private-state-changed", affects, path, message)


def _as_earlier_call(change: Change) -> Change:
    message = f"{change.message}, so a run that made this call before it paused may not be restored"
    return replace(change, rule="paused-earlier-call", message=message)


def _pausing(manifest: Manifest) -> set[str]:
    agents = manifest.agents
    parents: dict[str, list[str]] = {}
    for name, agent in agents.items():
        for target in agent.links.values():
            parents.setdefault(target, []).append(name)
    found = [name for name, agent in agents.items() if any(tool.can_pause for tool in agent.tools.values())]
    for name in found:
        found += parents.pop(name, ())
    return set(found)


def _places(old: Manifest, new: Manifest, pausing: set[str]) -> Iterator[_Place]:
    pending = [(old.agent, old.agent, new.agent)]
    seen = {(old.agent, new.agent)}
    for path, before, after in pending:
        place = _Place(path, old.agents[before], new.agents[after], before in pausing)
        yield place
        for link, target in sorted(place.old.links.items()):
            if link in place.new.links and (pair := (target, place.new.links[link])) not in seen:
                seen.add(pair)
                pending.append((f"{path}.agent_responses[{link}]", *pair))


def _members(place: _Place, pausing: set[str]) -> Iterator[Change]:
    old, new = place.old, place.new
    for name in sorted(old.tools | new.tools):
        path = f"{place.path}.tool_responses[{name}]"
        before, after = old.tools.get(name), new.tools.get(name)
        if not before:
            yield Change("tool-added", "readers", path, "the tool is new")
        elif not after:
            yield Change("tool-removed", "readers", path, "the tool was removed")
            if before.can_pause:
                yield Change("paused-tool-removed", "paused runs", path, "a call may be waiting on it")
        elif before.can_pause and not after.can_pause:
            message = "the tool no longer needs approval or an external result, yet a call may be waiting"
            yield Change("paused-wait-removed", "paused runs", path, message)
        elif after.can_pause and not before.can_pause:
            yield Change("wait-added", "readers", path, "a call to the tool can now pause the run")
    for name in sorted(old.links.keys() ^ new.links.keys()):
        path = f"{place.path}.agent_responses[{name}]"
        if name in new.links:
            yield Change("link-added", "readers", path, "the link is new")
            continue
        yield Change("link-removed", "readers", path, "the link was removed")
        if old.links[name] in pausing:
            yield Change("paused-link-removed", "paused runs", path, "a run may be waiting inside it")
    for name in sorted(old.links.keys() & new.links.keys()):
        before_use, after_use = _use_of(old, name), _use_of(new, name)
        # A link that a tool runs cannot keep a run waiting.
        if old.links[name] in pausing and before_use not in (after_use, "not offered"):
            message = f"was {before_use}, and is now {after_use}, yet a run may be waiting inside it"
            yield Change(
                "paused-link-changed", "paused runs", f"{place.path}.agent_responses[{name}]", message
            )
    for name in sorted(new.public_state.keys() - old.public_state.keys()):
        yield Change("state-added", "readers", f"{place.path}.state.{name}", "the public state is new")
    if place.can_pause and old.is_workflow != new.is_workflow:
        message = f"is {'now' if new.is_workflow else 'no longer'} a workflow, so a paused run cannot go on"
        yield Change("paused-workflow-changed", "paused runs", place.path, message)


def _use_of(agent: StoredAgent, link: str) -> str:
    if link in agent.handoffs:
        return "a handoff"
    return "not offered" if link in agent.not_offered and not agent.is_workflow else "an ordinary link"
