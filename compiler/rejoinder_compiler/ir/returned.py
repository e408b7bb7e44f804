"""What an agent returns. Live models, stubs and contracts are all made from this."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from pydantic import BaseModel

from ..diagnostics import DeclarationError, Diagnostic
from .bases import Bases
from .classes import Class, Field, OneOf, Tag
from .declared import Agent, Link, Tool

if TYPE_CHECKING:
    from .partials import PartialAnswer

STATUSES = {"Response": "completed", "Paused": "paused", "Failed": "failed", "Cancelled": "cancelled"}
UNIONS = ("Outcome", "Event")


class Returned:
    def __init__(self, agent: Agent, bases: Bases, returned_by: Callable[[type], "Returned"]) -> None:
        self.agent = agent
        self.bases = bases
        self._returned_by = returned_by
        self._classes: dict[str, Class] = {}

    @cached_property
    def tree(self) -> tuple["Returned", ...]:
        """This agent's, and that of each agent that it can reach, once."""
        found, by_name = [self], {self.agent.name: self.agent}
        for link in (link for each in found for link in each.agent.links):
            target = self._returned_by(link.target)
            if (known := by_name.get(target.agent.name)) is None:
                by_name[target.agent.name] = target.agent
                found.append(target)
            elif known.cls is not link.target:
                message = (
                    f"`{self.agent.name}` reaches two agents called `{known.name}`, in "
                    f"`{known.cls.__module__}` and `{link.target.__module__}`"
                )
                fix = "rename one, or link a subclass of it: tags and schema names come from the class name"
                raise DeclarationError([Diagnostic("duplicate-agent", link.location, message, fix)])
        return tuple(found)

    def get(self, kind: str, source: Tool | Link | None = None) -> Class:
        """The class of this kind, of the agent itself or of one of its tools or links."""
        name = (source.class_prefix if source else self.agent.name) + kind
        if name not in self._classes:
            base: Class | type[BaseModel] = (self.bases.of_member if source else self.bases.of_agent)[kind]
            description = ""
            if isinstance(source, Tool):
                description = source.description
            elif source and kind == "Link":
                base = self._returned_by(source.target).get("Response")
                description = source.description or base.agent.description
            elif kind in STATUSES:
                description = (
                    f"A {'waiting' if kind == 'Paused' else STATUSES[kind]} run of {self.agent.name}."
                )
            elif not source:
                description = base.__doc__ or ""
            fields = partial(self._fields, kind, source)
            self._classes.setdefault(name, Class(name, kind, self.agent, base, description, fields, source))
        return self._classes[name]

    def _fields(self, kind: str, source: Tool | Link | None) -> Iterator[Field]:
        if isinstance(source, Tool):
            yield from (Field("tool", Tag((source.name,))), Field("tool_ref", Tag((source.ref,))))
            for each in source.parameters:
                yield Field(each.field, each.type, each.description, excluded=each.excluded)
        elif source:
            yield Field("link", Tag((source.name,)))
        elif kind in STATUSES:
            yield from (Field("status", Tag((STATUSES[kind],))), *self.run_fields)
        match kind, source:
            case "Call", Tool(returns=returns):
                yield Field("output", returns, "What the tool returned.")
            case "Pending", Tool(needs_approval=approval, external=external):
                yield Field("waiting_for", Tag(("approval",) * bool(approval) + ("result",) * external))
            case "Link", _:
                yield Field("call_id", str)
            case "Unfinished", Link(target=target):
                yield Field(
                    "outcome", OneOf(lambda: self._returned_by(target).outcomes.members[1:], "status")
                )
            case "Response", _:
                yield Field("final_output", self.agent.output, "The agent's answer.")
            case "Paused", _:
                tools = [tool for each in self.tree for tool in each.agent.public_tools if tool.can_pause]
                calls = OneOf(partial(self._calls_in_tree, "Pending"), "tool_ref", is_list=True)
                yield Field(
                    "pending", calls, "Every waiting call, at any depth of links.", stub_only=not tools
                )
            case "ToolCallStart", _:
                yield Field("call", OneOf(partial(self._calls_in_tree, "Request"), "tool_ref"))
            case "ToolCallEnd", _:
                yield Field("call", OneOf(partial(self._calls_in_tree, "Call"), "tool_ref"))
            case "PartialOutput", _ if self.partial_answer:
                yield Field("output", self.partial_answer.annotation)
            case "State", _:
                yield from (
                    Field(each.name, each.type, stub_only=not each.public) for each in self.agent.states
                )
            case "StateChanged", _:
                yield Field("state", self.get("State"))

    @cached_property
    def run_fields(self) -> tuple[Field, ...]:
        """What all four outcomes have."""

        def listed(name: str, kind: str, sources: Sequence[Tool | Link], tag: str, description: str) -> Field:
            members = OneOf(lambda: (self.get(kind, each) for each in sources), tag, is_list=True)
            return Field(name, members, description, stub_only=not sources)

        tools, links = self.agent.public_tools, self.agent.links
        state = []
        if self.agent.states:
            state = [
                Field("state", self.get("State"), "As the run left it.", stub_only=not self.has_public_state)
            ]
        return (
            Field("agent", Tag((self.agent.name,))),
            listed("tool_responses", "Call", tools, "tool", "Calls that succeeded, in call order."),
            listed("agent_responses", "Link", links, "link", "Linked runs that completed, in call order."),
            listed("unfinished_agents", "Unfinished", links, "link", "Linked runs that did not complete."),
            *state,
        )

    @cached_property
    def has_public_state(self) -> bool:
        return any(each.public for each in self.agent.states)

    def _calls_in_tree(self, kind: str) -> list[Class]:
        tools = ((each, tool) for each in self.tree for tool in each.agent.public_tools)
        return [owner.get(kind, tool) for owner, tool in tools if kind in _kinds_of(tool)]

    @cached_property
    def classes(self) -> dict[str, Class]:
        """Every class that this agent has of its own, by name."""
        found = [self.get(kind, tool) for tool in self.agent.tools for kind in _kinds_of(tool)]
        found += [self.get("State")] if self.agent.states else ()
        found += map(self.get, STATUSES)
        found += (self.get(kind, link) for link in self.agent.links for kind in _kinds_of(link))
        found += self.partial_answer.classes if self.partial_answer else ()
        found += (each for each in self.events.members if isinstance(each, Class))
        return {each.name: each for each in found}

    @cached_property
    def unions(self) -> dict[str, OneOf]:
        return {
            self.agent.name + suffix: union
            for suffix, union in zip(UNIONS, (self.outcomes, self.events), strict=True)
        }

    @cached_property
    def outcomes(self) -> OneOf:
        return OneOf(lambda: map(self.get, STATUSES), "status")

    @cached_property
    def events(self) -> OneOf:
        """An agent has only the events that its runs can give."""
        kinds = ["ToolCallStart", "ToolCallEnd"] if any(each.agent.public_tools for each in self.tree) else []
        kinds += ["PartialOutput"] if self.partial_answer else []
        kinds += ["StateChanged"] if self.has_public_state else []
        common = self.bases.common_events
        if any(hook.stream for each in self.tree for hook in each.agent.hooks):
            common += (self.bases.output_rejected,)
        return OneOf(lambda: (*common, *map(self.get, kinds)), "kind")

    @cached_property
    def partial_answer(self) -> "PartialAnswer | None":
        """`None` for an agent that answers in text."""
        agent = self.agent
        if agent.output.annotation is str:
            return None
        from .partials import PartialAnswer  # only a streamed run needs it

        sources: tuple[Tool | Link, ...] = (*agent.tools, *agent.links)
        taken = {agent.name + kind for kind in self.bases.of_agent}
        taken |= {each.class_prefix + kind for each in sources for kind in _kinds_of(each)}
        return PartialAnswer(agent, taken)


def _kinds_of(source: Tool | Link) -> list[str]:
    """A `Call` succeeded, a `Request` is about to run, and a `Pending` waits."""
    if isinstance(source, Link):
        return ["Link", "Unfinished"]
    return ["Call"] + ["Request"] * (not source.private) + ["Pending"] * source.can_pause
