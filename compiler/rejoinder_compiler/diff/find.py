"""The changes between two contracts: first among their agents, tools and links, then in their shapes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..json_schema.keywords import Schema
from .changes import Change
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
    grown = renamed or any(change.severity == "notice" for change in changes)
    reading = Comparison(Judge(*shapes, "readers", grown=grown))
    changes += reading.changes(old.root, new.root, top.path)
    changes += compare(reading, old.manifest.event, new.manifest.event)
    changes += compare(Comparison(Judge(*shapes, "callers")), top.old.input, top.new.input)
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
