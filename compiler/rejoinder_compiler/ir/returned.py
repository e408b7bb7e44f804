"""What an agent returns. Live models, stubs and contracts are all made from this."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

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

    @cached_property
    def classes(self) -> dict[str, Class]:
        """Every class that this agent has of its own, by name."""
        found = []
        for tool in self.agent.tools:
            found += [self.call(tool, kind) for kind in _kinds_of(tool)]
        found += map(self.outcome, STATUSES)
        for link in self.agent.links:
            found += (self.linked(link), self.unfinished(link))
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
        return OneOf(tuple(map(self.outcome, STATUSES)), "status")

    @cached_property
    def events(self) -> OneOf:
        """An agent has only the events that its runs can give."""
        has_tools = any(each.agent.public_tools for each in self.tree)
        own = [self.tool_call_start, self.tool_call_end] if has_tools else []
        own += [self.partial_output] if self.partial_answer else []
        return OneOf((*self.bases.common_events, *own), "kind")

    def outcome(self, kind: str) -> Class:
        description = f"A {'waiting' if kind == 'Paused' else STATUSES[kind]} run of {self.agent.name}."
        return self._class(kind, partial(self._outcome_fields, kind), description)

    @cached_property
    def run_fields(self) -> tuple[Field, ...]:
        """What all four outcomes have."""
        agent = self.agent
        records = [self.call(tool, "Call") for tool in agent.public_tools]
        linked, unfinished = [*map(self.linked, agent.links)], [*map(self.unfinished, agent.links)]
        return (
            Field("agent", Tag((agent.name,))),
            _list("tool_responses", records, "tool", "Calls that succeeded, in call order."),
            _list("agent_responses", linked, "link", "Linked runs that completed, in call order."),
            _list("unfinished_agents", unfinished, "link", "Linked runs that did not complete."),
        )

    def _outcome_fields(self, kind: str) -> Iterator[Field]:
        yield Field("status", Tag((STATUSES[kind],)))
        yield from self.run_fields
        if kind == "Response":
            yield Field("final_output", self.agent.output, "The agent's answer.")
        elif kind == "Paused":
            calls = self._calls_in_tree("Pending")
            yield _list("pending", calls, "tool_ref", "Every waiting call, at any depth of links.")

    def call(self, tool: Tool, kind: str) -> Class:
        """A `Call` succeeded, a `Request` is about to run, and a `Pending` waits."""
        return self._class(kind, partial(_call_fields, tool, kind), tool.description, tool)

    def _calls_in_tree(self, kind: str) -> list[Class]:
        tools = ((each, tool) for each in self.tree for tool in each.agent.public_tools)
        return [owner.call(tool, kind) for owner, tool in tools if kind in _kinds_of(tool)]

    def linked(self, link: Link) -> Class:
        """The target's response, tagged with the link that it came through."""
        target = self._returned_by(link.target)
        fields = Field("link", Tag((link.name,))), Field("call_id", str)
        description = link.description or target.agent.description
        return self._class("Link", lambda: fields, description, link, target.outcome("Response"))

    def unfinished(self, link: Link) -> Class:
        _, *others = self._returned_by(link.target).outcomes.members
        fields = Field("link", Tag((link.name,))), Field("outcome", OneOf(tuple(others), "status"))
        return self._class("Unfinished", lambda: fields, "", link)

    @cached_property
    def tool_call_start(self) -> Class:
        return self._event("ToolCallStart", lambda: [self._call_field("Request")])

    @cached_property
    def tool_call_end(self) -> Class:
        return self._event("ToolCallEnd", lambda: [self._call_field("Call")])

    def _call_field(self, kind: str) -> Field:
        return Field("call", OneOf(tuple(self._calls_in_tree(kind)), "tool_ref"))

    @cached_property
    def partial_answer(self) -> "PartialAnswer | None":
        """`None` for an agent that answers in text."""
        agent = self.agent
        if agent.output.annotation is str:
            return None
        from .partials import PartialAnswer  # only a streamed run needs it

        taken = {agent.name + kind for kind in self.bases.of_agent}
        taken |= {tool.class_prefix + kind for tool in agent.tools for kind in _kinds_of(tool)}
        taken |= {link.class_prefix + kind for link in agent.links for kind in ("Link", "Unfinished")}
        return PartialAnswer(agent, taken)

    @cached_property
    def partial_output(self) -> Class:
        assert self.partial_answer
        fields = [Field("output", self.partial_answer.annotation)]
        return self._event("PartialOutput", lambda: fields)

    def _event(self, kind: str, fields: Callable[[], list[Field]]) -> Class:
        return self._class(kind, fields, self.bases.of_agent[kind].__doc__ or "")

    def _class(
        self,
        kind: str,
        fields: Callable[[], Iterable[Field]],
        description: str,
        source: Tool | Link | None = None,
        base: Class | None = None,
    ) -> Class:
        """The same object each time."""
        name = (source.class_prefix if source else self.agent.name) + kind
        usual_base = (self.bases.of_member if source else self.bases.of_agent)[kind]
        made = Class(name, kind, self.agent, base or usual_base, description, fields, source)
        return self._classes.setdefault(name, made)


def _kinds_of(tool: Tool) -> list[str]:
    return ["Call"] + ["Request"] * (not tool.private) + ["Pending"] * tool.can_pause


def _call_fields(tool: Tool, kind: str) -> Iterator[Field]:
    yield Field("tool", Tag((tool.name,)))
    yield Field("tool_ref", Tag((tool.ref,)))
    for each in tool.parameters:
        yield Field(each.field, each.type, each.description, excluded=each.excluded)
    if kind == "Call":
        yield Field("output", tool.returns, "What the tool returned.")
    elif kind == "Pending":
        yield Field(
            "waiting_for", Tag(("approval",) * bool(tool.needs_approval) + ("result",) * tool.external)
        )


def _list(name: str, members: list[Class], tag: str, description: str) -> Field:
    """A list that the agent cannot have stays out of its dumps."""
    return Field(name, OneOf(tuple(members), tag, is_list=True), description, stub_only=not members)
