"""The stub and the run-time module for the agents of one source file."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, get_origin

from rejoinder_templates import render

from ...compiled import CompiledAgent, compiled
from ...diagnostics import DeclarationError, Diagnostic, Location
from ...importer.layout import statement
from ...ir import declared as ir
from .catalogue import STATUSES, catalogue
from .classes import StubClass, argument
from .imports import Imports
from .naming import MARK
from .printing import Printer, Unimportable, address, subscript, union

_MEMBERS = """
    Response Paused Failed Cancelled run run_sync resume resume_sync stream stream_resume restore
    status agent tool_responses agent_responses unfinished_agents final_output pending calls output_or_raise
    tool tool_ref output waiting_for resolve link call_id outcome call
"""


def emit(
    mixins: Mapping[CompiledAgent, str], package: str, stub_of: Callable[[CompiledAgent], str | None]
) -> tuple[str, str]:
    """The module and the stub. Raises `DeclarationError`.

    Args:
        mixins: Each agent of the source file, and the name of the base class that binds it.
        package: The package that the files go into, or "".
        stub_of: The generated module that declares a linked agent's types. One that has none is a guest,
            and is declared here.
    """
    linked = {each: None for agent in mixins for each in agent.tree if each not in mixins}
    parents = [each for agent in mixins for each in _ancestors(agent) if each not in mixins]
    elsewhere = {agent: found for agent in (*linked, *parents) if (found := stub_of(agent))}
    guests = [agent for agent in linked if agent not in elsewhere]
    stub = _Stub(mixins, guests, elsewhere, package).render()
    code = render(
        "types_module.py.j2",
        mark=MARK,
        mixins=mixins.values(),
        agents=statement(_listed(agent.cls.__qualname__ for agent in mixins), 0, "_AGENTS = "),
        guests=guests and statement(_listed(_addresses(guests)), 0, "_LINKED = "),
    )
    return code, stub


def _listed(texts: Iterable[str]) -> ast.expr:
    return ast.List([ast.Constant(text) for text in texts])


def _addresses(agents: Iterable[CompiledAgent]) -> list[str]:
    classes = (agent.cls for agent in agents)
    return [f"{cls.__module__}:{cls.__qualname__}" for cls in classes if "<" not in cls.__qualname__]


class _Stub:
    def __init__(
        self,
        mixins: Mapping[CompiledAgent, str],
        guests: list[CompiledAgent],
        elsewhere: Mapping[CompiledAgent, str],
        package: str,
    ) -> None:
        self.mixins = mixins
        self.agents = [*guests, *mixins]
        self.elsewhere = elsewhere
        self.problems: dict[Diagnostic, None] = {}
        # jedi cannot match a literal to its overload. With `overload` renamed, it takes the last one.
        self.imports = Imports(package, [*_MEMBERS.split(), "overload", *self._declared_names()])
        self.partial_names: dict[Any, str] = {
            model: name for agent in self.agents for name, model in _partial_models(agent).items()
        }

    def _declared_names(self) -> Iterator[str]:
        owners: dict[str, CompiledAgent] = {}
        for agent in self.agents:
            for name in (*catalogue(agent), *([self.mixins[agent]] if agent in self.mixins else [])):
                if (owner := owners.setdefault(name, agent)) is not agent:
                    message = f"`{owner.ir.name}` and `{agent.ir.name}` both need a type called `{name}`"
                    fix = "rename one of the agents, or the tool or link that the name comes from"
                    self.problems[Diagnostic("type-name-clash", agent.ir.location, message, fix)] = None
                    break
                yield name
            yield from (f"_{agent.ir.name}Run", f"_{agent.ir.name}Stream")
            yield from (parameter.field for tool in agent.ir.tools for parameter in tool.parameters)
            yield from (name for model in _partial_models(agent).values() for name in model.model_fields)

    def render(self) -> str:
        classes = [each for agent in self.agents for each in self._classes(agent)]
        aliases = [each for agent in self.agents for each in self._aliases(agent)]
        classes += [each for agent, name in self.mixins.items() for each in self._mixin(agent, name)]
        if self.problems:
            raise DeclarationError(self.problems)
        imports = self.imports.sections()
        return render("types_stub.pyi.j2", mark=MARK, imports=imports, classes=classes, aliases=aliases)

    def _type(self, agent: CompiledAgent, hint: Any, what: str, location: Location) -> ast.expr:
        modules = [sys.modules.get(owner.__module__) for owner in agent.cls.__mro__]
        try:
            return Printer(self.imports, map(vars, filter(None, modules)), self.partial_names).print(hint)
        except Unimportable as error:
            message = f"the type of {what} uses `{error}`, which a stub cannot import"
            fix = "define it at the top level of a module, under its own name"
            self.problems[Diagnostic("unimportable-type", location, message, fix)] = None
            return ast.Name("...")

    def _output(self, agent: CompiledAgent) -> ast.expr:
        what = f"the output of `{agent.ir.name}`"
        return self._type(agent, agent.ir.output.annotation, what, agent.ir.location)

    def _base_output(self, agent: CompiledAgent) -> ast.expr:
        """An agent with an `output_schema` inherits methods that promise text."""
        return self._named("typing", "Any") if agent.cls.output_schema else self._output(agent)

    def _inherited(self, agent: CompiledAgent, pattern: str) -> list[ast.expr]:
        """Its parents' classes of this name. In the user's own file, checkers hold it to their signatures."""
        parents = [each for each in _ancestors(agent) if each in self.mixins or each in self.elsewhere]
        return [self._of(each, pattern.format(each.ir.name)) for each in parents if agent in self.mixins]

    def _base(self, cls: type, *arguments: ast.expr) -> ast.expr:
        name = self.imports.name(_public_module(cls), cls.__name__)
        return subscript(name, *arguments) if arguments else ast.Name(name)

    def _named(self, module: str, name: str) -> ast.expr:
        return ast.Name(self.imports.name(module, name))

    def _of(self, agent: CompiledAgent, name: str) -> ast.expr:
        """One of an agent's generated classes."""
        return self._named(self.elsewhere[agent], name) if agent in self.elsewhere else ast.Name(name)

    def _literal(self, *values: str) -> ast.expr:
        return subscript(self.imports.name("typing", "Literal"), *map(ast.Constant, values))

    def _list(self, members: list[ast.expr]) -> ast.expr:
        if not members:
            return self._named("rejoinder.generated", "NoItems")
        return subscript(self.imports.name("collections.abc", "Sequence"), union(members))

    def _in_tree(self, agent: CompiledAgent, suffix: str) -> list[ast.expr]:
        return [
            self._of(owner, tool.stem + suffix)
            for owner in agent.tree
            for tool in owner.ir.public_tools
            if tool.can_pause or suffix != "Pending"
        ]

    def _classes(self, agent: CompiledAgent) -> Iterator[StubClass]:
        for tool in agent.ir.tools:
            yield from self._calls(agent, tool)
        yield from self._outcomes(agent)
        for link in agent.ir.links:
            yield from self._links(agent, link)
        yield from self._events(agent)

    def _calls(self, agent: CompiledAgent, tool: ir.Tool) -> Iterator[StubClass]:
        label, bases = f"`{agent.ir.name}.{tool.method}`", agent.bases
        shared = StubClass("", [])
        shared.add("tool", self._literal(tool.name))
        shared.add("tool_ref", self._literal(tool.ref))
        for each in tool.parameters:
            what = f"parameter `{each.name}` of {label}"
            shared.add(
                each.field, self._type(agent, each.type.annotation, what, tool.location), each.description
            )

        def call(suffix: str, base: ast.expr) -> StubClass:
            return StubClass(tool.stem + suffix, [base], tool.description, [*shared.members])

        result = self._type(agent, tool.returns.annotation, f"the result of {label}", tool.location)
        record = call("Call", self._base(bases.record, result))
        record.add("output", result, "What the tool returned.")
        yield record
        if not tool.private:
            yield call("Request", self._base(bases.request))
        if tool.can_pause:
            pending = call("Pending", self._base(bases.pending))
            waits = ["approval"] * bool(tool.needs_approval) + ["result"] * tool.external
            pending.add("waiting_for", self._literal(*waits))
            value = result if tool.external else self._named("typing", "Never")
            doc = "Supply the tool's result." if tool.external else "Only an external tool takes a result."
            decision = self._named("rejoinder", "Decision")
            pending.define("def resolve", ["self", argument("value", value)], decision, doc)
            yield pending

    def _outcomes(self, agent: CompiledAgent) -> Iterator[StubClass]:
        name, output, links = agent.ir.name, self._output(agent), agent.ir.links
        run = StubClass(
            f"_{name}Run",
            [subscript(self.imports.name("rejoinder", "AgentOutcome"), self._base_output(agent))],
        )
        run.add("agent", self._literal(name))
        records = self._list([ast.Name(f"{tool.stem}Call") for tool in agent.ir.public_tools])
        run.add("tool_responses", records, "Calls that succeeded, in call order.")
        linked = self._list([ast.Name(f"{link.stem}Link") for link in links])
        run.add("agent_responses", linked, "Linked runs that completed, in call order.")
        unfinished = self._list([ast.Name(f"{link.stem}Unfinished") for link in links])
        run.add("unfinished_agents", unfinished, "Linked runs that did not complete.")
        run.define("def output_or_raise", ["self"], output)
        self._define_calls(agent, run)
        yield run
        if agent not in self.mixins:
            yield from (self._outcome(agent, suffix, name + suffix) for suffix in STATUSES)

    def _outcome(self, agent: CompiledAgent, suffix: str, name: str) -> StubClass:
        status, output = STATUSES[suffix], self._output(agent)
        base = getattr(agent.bases, suffix.lower())
        bases = self._inherited(agent, "{}" + suffix) or [self._base(base, self._base_output(agent))]
        outcome = StubClass(
            name, [ast.Name(f"_{agent.ir.name}Run"), *bases], f"A {status} run of {agent.ir.name}."
        )
        outcome.depth = int(agent in self.mixins)
        outcome.add("status", self._literal(status))
        if status == "completed":
            outcome.add("final_output", output, "The agent's answer.")
        elif status == "paused":
            pending = self._list(self._in_tree(agent, "Pending"))
            outcome.add("pending", pending, "Every waiting call, at any depth of links.")
        return outcome

    def _define_calls(self, agent: CompiledAgent, run: StubClass) -> None:
        """There is no overload for any `str`, so that a misspelt name is an error."""
        overloads: list[tuple[ast.expr, ast.expr]] = []
        result = self._named("rejoinder.generated", "Result")
        for returned in (subscript(self.imports.name("collections.abc", "Awaitable"), result), result):
            method = subscript(self.imports.name("collections.abc", "Callable"), ast.Name("..."), returned)
            overloads.append((method, self._base(agent.bases.record, result)))
        records = {tool.name: ast.Name(f"{tool.stem}Call") for tool in agent.ir.tools}
        overloads += ((self._literal(name), record) for name, record in records.items())
        if len(records) > 1:  # all that jedi sees
            overloads.append((self._literal(*records), union(records.values())))
        for tool, record in overloads:
            run.members.append(f"    @{self.imports.name('typing', 'overload')}")
            run.define("def calls", ["self", argument("tool", tool)], self._list([record]))

    def _links(self, agent: CompiledAgent, link: ir.Link) -> Iterator[StubClass]:
        target = agent.target(link)
        response, *others = (self._of(target, target.ir.name + suffix) for suffix in STATUSES)
        linked = StubClass(f"{link.stem}Link", [response], agent.describe(link))
        linked.add("link", self._literal(link.name))
        linked.add("call_id", self._named("builtins", "str"))
        yield linked
        unfinished = StubClass(f"{link.stem}Unfinished", [self._base(agent.bases.unfinished)])
        unfinished.add("link", self._literal(link.name))
        unfinished.add("outcome", union(others))
        yield unfinished

    def _events(self, agent: CompiledAgent) -> Iterator[StubClass]:
        name, bases = agent.ir.name, agent.bases
        for base, suffix in ((bases.tool_call_start, "Request"), (bases.tool_call_end, "Call")):
            if calls := self._in_tree(agent, suffix):
                yield self._event(name, base, "call", union(calls))
        if not (partials := agent.models.partials):
            return
        what, location = f"the output of `{name}`", agent.ir.location
        for model_name, model in partials.models.items():
            partial = StubClass(model_name, [self._named("pydantic", "BaseModel")], "An answer so far.")
            for key, info in model.model_fields.items():
                if key.isidentifier():  # a TypedDict's key need not be
                    partial.add(key, self._type(agent, info.annotation, what, location), info.description)
            yield partial
        output = self._type(agent, partials.annotation, what, location)
        yield self._event(name, bases.partial_output, "output", output)

    def _event(self, agent: str, base: type, key: str, payload: ast.expr) -> StubClass:
        event = StubClass(agent + base.__name__, [self._base(base, payload)], inspect.getdoc(base) or "")
        event.add(key, payload)
        return event

    def _unions(self, agent: CompiledAgent) -> tuple[ast.expr, ast.expr]:
        """Its outcomes and its events."""
        name, bases = agent.ir.name, agent.bases
        own = (
            name + each.__name__
            for each in (bases.tool_call_start, bases.tool_call_end, bases.partial_output)
        )
        events = [*map(self._base, bases.common_events), *(ast.Name(n) for n in own if n in catalogue(agent))]
        return union(ast.Name(name + suffix) for suffix in STATUSES), union(events)

    def _aliases(self, agent: CompiledAgent) -> Iterator[str]:
        aliases = {
            each: ast.Name(f"{self.mixins[agent]}.{each}") for each in STATUSES if agent in self.mixins
        }
        for suffix, value in (*aliases.items(), *zip(("Outcome", "Event"), self._unions(agent), strict=True)):
            yield statement(
                value, 0, f"{agent.ir.name}{suffix}: {self.imports.name('typing', 'TypeAlias')} = "
            )

    def _mixin(self, agent: CompiledAgent, mixin: str) -> Iterator[StubClass]:
        name, location = agent.ir.name, agent.ir.location
        bases = [self._type(agent, base, f"a base of `{name}`", location) for base in _agent_bases(agent)]
        types = StubClass(mixin, bases, f"Binds {name} to its types. It is empty at run time.")
        # Of all the ways to name a type in a class, checkers let a subclass replace only a class.
        for suffix in STATUSES:
            nested = self._outcome(agent, suffix, suffix)
            lines = [nested.header, nested.docstring, "", *nested.members, ""]
            types.members.append("\n".join(lines))
        outcome, event = ast.Name(f"{name}Outcome"), ast.Name(f"{name}Event")
        takes = self._type(agent, agent.ir.input.annotation, f"the input of `{name}`", location)
        input = argument("input", subscript(self.imports.name("rejoinder.generated", "RunInput"), takes))
        anything = self._named("typing", "Any")
        earlier = subscript(self.imports.name("rejoinder", "AgentOutcome"), anything)
        previous = f"{argument('previous', earlier)} | None = None"
        start = ["self", input, previous]
        resume = [
            "self",
            argument("paused", self._base(agent.bases.paused, anything)),
            argument("decisions", self._named("rejoinder.generated", "Decisions")),
        ]
        text = union(self._named("builtins", each) for each in ("str", "bytes"))
        runs = self._inherited(agent, "_{}Stream")
        runs = runs or [subscript(self.imports.name("rejoinder", "RunStream"), anything, anything)]
        stream = StubClass(f"_{name}Stream", runs)
        stream.members.append(f"    @{self.imports.name('builtins', 'property')}")
        stream.define("def outcome", ["self"], outcome)
        for opening in ("async def __aenter__", "def __aiter__"):  # jedi does not follow the inherited ones
            stream.define(opening, ["self"], self._named("typing", "Self"))
        stream.define("async def __anext__", ["self"], event)
        for opening, parameters, result in (
            ("async def __call__", ["self", input, "*", previous], ast.Name(f"{name}Response")),
            ("async def run", start, outcome),
            ("def run_sync", start, outcome),
            ("async def resume", resume, outcome),
            ("def resume_sync", resume, outcome),
            ("def stream", start, ast.Name(stream.name)),
            ("def stream_resume", resume, ast.Name(stream.name)),
            ("def restore", ["cls", argument("checkpoint", text)], outcome),
        ):
            if parameters[0] == "cls":
                types.members.append(f"    @{self.imports.name('builtins', 'classmethod')}")
            types.define(opening, parameters, result)
        yield from (stream, types)


def _ancestors(agent: CompiledAgent) -> list[CompiledAgent]:
    return [compiled(cls) for cls in agent.cls.__mro__[1:] if "__rejoinder__" in vars(cls)]


def _partial_models(agent: CompiledAgent) -> Mapping[str, Any]:
    return agent.models.partials.models if agent.models.partials else {}


def _public_module(cls: type) -> str:
    package = cls.__module__.partition(".")[0]
    if getattr(sys.modules[package], cls.__name__, None) is cls:
        return package
    return f"{package}.generated" if "._" in cls.__module__ else cls.__module__


def _agent_bases(agent: CompiledAgent) -> list[Any]:
    """The bases that are agents, as written. One that a function made gives way to its own bases."""

    def importable(cls: type) -> Iterator[Any]:
        for base in vars(cls).get("__orig_bases__", cls.__bases__):
            origin = get_origin(base) or base
            if isinstance(origin, type) and issubclass(origin, agent.bases.agent):
                try:
                    address(origin)
                    yield base
                except Unimportable:
                    yield from importable(origin)

    return list(dict.fromkeys(importable(agent.cls)))
