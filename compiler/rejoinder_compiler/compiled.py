"""Everything that is derived from one agent class, each part built on first use."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from .emit.arguments import Arguments, link_arguments
from .emit.models import Models
from .frontend.agents import object_root, read_agent
from .frontend.hierarchy import Site
from .frontend.signatures import unwrap_member
from .ir.bases import Bases
from .ir.declared import Agent, Link, Tool
from .ir.offer import BUILT_IN_TOOLS, Offer, ToolSpec
from .ir.returned import Returned
from .values.parsing import Parser

if TYPE_CHECKING:
    from .emit.script_stubs import ScriptStubs


@dataclass(slots=True, eq=False, repr=False)
class CallTarget:
    """What a name in a model's call stands for: a tool or a link."""

    description: str
    arguments: Arguments
    tool: Tool | None = None
    link: Link | None = None


def compiled(cls: type[Any]) -> "CompiledAgent":
    return cls.__rejoinder__  # type: ignore[no-any-return]


def compile_class(cls: type[Any], bases: Bases, site: Site) -> None:
    """Check a new class. What refers to a name that is not defined yet is checked at first use."""
    cls.__rejoinder__ = agent = CompiledAgent(cls, bases, site)
    if read := read_agent(cls, bases, last_chance=False):
        agent.ir = read


class CompiledAgent:
    def __init__(self, cls: type[Any], bases: Bases, site: Site) -> None:
        self.cls = cls
        self.bases = bases
        self.site = site
        self._offers: dict[tuple[str, ...], Offer] = {}

    @cached_property
    def ir(self) -> Agent:
        agent = read_agent(self.cls, self.bases, last_chance=True)
        assert agent
        return agent

    @cached_property
    def returned(self) -> Returned:
        return Returned(self.ir, self.bases, lambda cls: compiled(cls).returned)

    @cached_property
    def models(self) -> Models:
        models = Models(self.returned, self, lambda cls: compiled(cls).models)
        return vars(self).setdefault("models", models)  # type: ignore[no-any-return]

    def target(self, link: Link) -> "CompiledAgent":
        return compiled(link.target)

    def describe(self, link: Link) -> str:
        return link.description or self.target(link).ir.description

    @cached_property
    def tree(self) -> tuple["CompiledAgent", ...]:
        """This agent and each one that it can reach, once."""
        return tuple(compiled(each.agent.cls) for each in self.returned.tree)

    @cached_property
    def call_targets(self) -> dict[str, CallTarget]:
        tools = {
            tool.name: CallTarget(tool.description, Arguments(tool.parameters), tool)
            for tool in self.ir.tools
        }
        return tools | {
            link.name: CallTarget(
                self.describe(link), link_arguments(self.target(link).ir.input, link.handoff), link=link
            )
            for link in self.ir.links
        }

    def find_tool(self, wanted: Any) -> Tool:
        """The tool with this name, or that this method declares or overrides."""
        function = getattr(wanted, "__func__", wanted)
        for tool in self.ir.tools:
            members = (unwrap_member(vars(owner).get(tool.method)) for owner in self.cls.__mro__)
            if tool.name == wanted if isinstance(wanted, str) else function in members:
                return tool
        names = ", ".join(tool.name for tool in self.ir.tools) or "none"
        raise ValueError(
            f"{self.ir.name} has no tool {getattr(wanted, '__qualname__', wanted)!r}; it has: {names}"
        )

    @cached_property
    def has_public_tools(self) -> bool:
        return bool(self.ir.public_tools)

    @cached_property
    def hides_arguments(self) -> bool:
        """Whether a call to a misspelt name could hold something that must not be shown."""
        return any(
            each.arguments.is_sensitive or (each.tool and each.tool.private)
            for each in self.call_targets.values()
        )

    @cached_property
    def conditional_tools(self) -> tuple[Tool, ...]:
        return tuple(tool for tool in self.ir.tools if tool.when)

    @cached_property
    def answering_calls(self) -> frozenset[str]:
        """The final tools and the handoffs."""
        final = [tool.name for tool in self.ir.tools if tool.final]
        return frozenset(final + [link.name for link in self.ir.links if link.handoff])

    @cached_property
    def private_calls(self) -> tuple[str, ...]:
        """The names of the calls that a handoff leaves out of the conversation."""
        built_in = (name for name in BUILT_IN_TOOLS if name not in self.call_targets)
        return (*(tool.name for tool in self.ir.tools if tool.private), *built_in)

    @cached_property
    def has_own_tool_mode(self) -> bool:
        """Whether `tool_mode` is a member of the user's, and so no option."""
        declared = [each.name for each in self.ir.fields] + [each.name for each in self.ir.states]
        return "tool_mode" in declared or not isinstance(getattr(self.cls, "tool_mode", ""), str)

    @cached_property
    def script_stubs(self) -> "ScriptStubs":
        from .emit.script_stubs import ScriptStubs  # only code mode needs the printer

        results = {tool.name: tool.returns for tool in self.ir.tools}
        results |= {link.name: self.target(link).ir.output for link in self.ir.links}
        return ScriptStubs(
            {
                spec.name: (spec.description, spec.parameters, results[spec.name].dumped_schema)
                for spec in self.offer().tools
                if spec.name not in self.answering_calls
            }
        )

    @cached_property
    def output_parser(self) -> Parser | None:
        return None if self.ir.output.annotation is str else Parser(self.ir.output.schema, closed=False)

    def offer(self, absent_links: tuple[str, ...] = ()) -> Offer:
        if absent_links not in self._offers:
            tools = tuple(
                ToolSpec(name, each.description, each.arguments.json_schema)
                for name, each in self.call_targets.items()
                if name not in absent_links and (each.tool or (each.link and each.link.offered))
            )
            schema = object_root(self.ir.output.json_schema) if self.output_parser else None
            self._offers[absent_links] = Offer(tools, schema, f"{self.ir.name}Output")
        return self._offers[absent_links]

    def difference_from(self, declared: "CompiledAgent") -> str | None:
        """Why runs of this subclass could not be recorded as `declared`, if they could not."""
        ours, theirs = self._contract, declared._contract
        if changed := [part for part in ours | theirs if ours.get(part) != theirs.get(part)]:
            return f"they differ in {', '.join(changed)}"
        for tool in self.ir.tools:
            # The declared class's options are the ones that apply.
            other = declared.call_targets[tool.name].tool
            assert other
            approval = tool.needs_approval and other.needs_approval not in (True, tool.needs_approval)
            approval = approval or (tool.external and tool.owner_resolves < other.owner_resolves)
            approval = approval or tool.when not in (None, other.when)
            if approval or tool.external > other.external or tool.private > other.private:
                return f"it guards tool `{tool.name}` more strictly"
        return None

    @cached_property
    def _contract(self) -> dict[str, Any]:
        agent = self.ir
        tools = {
            f"tool `{tool.name}`": (
                [(each.name, each.alias, each.required, each.type.json_schema) for each in tool.parameters],
                (
                    tool.method,
                    tool.context_parameters,
                    tool.positional,
                    tool.final,
                    tool.returns.dumped_schema,
                ),
            )
            for tool in agent.tools
        }
        links = {f"link `{each.name}`": (each.target, each.offered, each.handoff) for each in agent.links}
        states = {f"state `{each.name}`": (each.type.dumped_schema, each.public) for each in agent.states}
        kind = agent.is_workflow, any(hook.stream for hook in agent.hooks)
        output = getattr(self.cls, "output_schema", None) or agent.output.annotation
        return {
            "their output": output,
            "their input": agent.input.annotation,
            "their kind of run": kind,
            **tools,
            **links,
            **states,
        }
