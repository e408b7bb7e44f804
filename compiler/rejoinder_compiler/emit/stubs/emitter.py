"""The stub and the run-time module for the agents of one source file."""

import ast
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, TypeVar, get_origin

from rejoinder_templates import render

from ...compiled import CompiledAgent, compiled
from ...diagnostics import DeclarationError, Diagnostic, Location
from ...ir.classes import Class, Field, OneOf, Tag
from ...ir.declared import Tool
from ...ir.returned import STATUSES
from ...printing.imports import Imports, relative
from ...printing.layout import statement, subscript, union
from ...values.value_type import ValueType
from .classes import StubClass, argument
from .naming import MARK
from .printing import Printer, Unimportable, address

_METHODS = (
    "run run_sync resume resume_sync stream stream_resume restore calls output_or_raise resolve outcome"
)


def emit(
    mixins: Mapping[CompiledAgent, str], package: str, stub_of: Callable[[CompiledAgent], str | None]
) -> tuple[str, str]:
    """The module and the stub. Raises `DeclarationError`.

    Args:
        mixins: Each agent of the source file, and the name of the base class that binds it.
        package: The package that the files go into, or "".
        stub_of: The generated module that declares a linked agent's types. The types of one that has none
            are declared here.
    """
    linked = {each: None for agent in mixins for each in agent.tree if each not in mixins}
    parents = [each for agent in mixins for each in _ancestors(agent) if each not in mixins]
    elsewhere = {agent: found for agent in (*linked, *parents) if (found := stub_of(agent))}
    unbuilt = [agent for agent in linked if agent not in elsewhere]
    stub = _Stub(mixins, unbuilt, elsewhere, package).render()
    bases = _unusual_bases(mixins, elsewhere, package)
    code = render(
        "types_module.py.j2",
        mark=MARK,
        mixins=mixins.values(),
        agents=statement(_listed(agent.cls.__qualname__ for agent in mixins), 0, "_AGENTS = "),
        linked=unbuilt and statement(_listed(_addresses(unbuilt)), 0, "_LINKED = "),
        bases=bases,
    )
    return code, stub


def _listed(texts: Iterable[str]) -> ast.expr:
    return ast.List([ast.Constant(text) for text in texts])


def _addresses(agents: Iterable[CompiledAgent]) -> list[str]:
    classes = (agent.cls for agent in agents)
    return [f"{cls.__module__}:{cls.__qualname__}" for cls in classes if "<" not in cls.__qualname__]


def _unusual_bases(
    agents: Collection[CompiledAgent], elsewhere: Mapping[CompiledAgent, str], package: str
) -> dict[str, str]:
    """The bases that a name does not tell. `live_type` needs them before the agent is defined."""
    bases = {}
    for each in (each for agent in agents for each in agent.returned.classes.values()):
        if each.kind == "Partial":
            bases[each.name] = "pydantic:BaseModel"
        elif isinstance(each.base, Class):
            target = compiled(each.base.agent.cls)
            # One that links back cannot be compiled while this module is still being imported.
            if target in agents or set(target.tree).isdisjoint(agents):
                module = relative(elsewhere[target], package) if target in elsewhere else ""
                bases[each.name] = f"{module}:{each.base.name}"
    return bases


class _Stub:
    def __init__(
        self,
        mixins: Mapping[CompiledAgent, str],
        unbuilt: list[CompiledAgent],
        elsewhere: Mapping[CompiledAgent, str],
        package: str,
    ) -> None:
        self.mixins = mixins
        self.agents = [*unbuilt, *mixins]
        self.elsewhere = elsewhere
        self.problems: dict[Diagnostic, None] = {}
        # jedi cannot match a literal to its overload. With `overload` renamed, it takes the last one.
        self.imports = Imports(package, [*_METHODS.split(), *STATUSES, "overload", *self._declared_names()])
        self.partial_names: dict[Any, str] = {
            model: name for agent in self.agents for name, model in _partial_models(agent).items()
        }

    def _declared_names(self) -> Iterator[str]:
        owners: dict[str, CompiledAgent] = {}
        for agent in self.agents:
            classes, unions = agent.returned.classes, agent.returned.unions
            for name in (*classes, *unions, *([self.mixins[agent]] if agent in self.mixins else [])):
                if (owner := owners.setdefault(name, agent)) is not agent:
                    message = f"`{owner.ir.name}` and `{agent.ir.name}` both need a type called `{name}`"
                    fix = "rename one of the agents, or the tool or link that the name comes from"
                    self.problems[Diagnostic("type-name-clash", agent.ir.location, message, fix)] = None
                    break
                yield name
            yield from (f"_{agent.ir.name}{each}" for each in ("Run", "Stream", "GivenState"))
            yield from (field.name for each in classes.values() for field in each.fields)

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
        """An agent with an `output_schema` inherits methods that return text."""
        return self._named("typing", "Any") if agent.cls.output_schema else self._output(agent)

    def _inherited(self, agent: CompiledAgent, pattern: str) -> list[ast.expr]:
        """Its parents' classes of this name."""
        return [self._of(each, pattern.format(each.ir.name)) for each in self._built_ancestors(agent)]

    def _built_ancestors(self, agent: CompiledAgent) -> list[CompiledAgent]:
        """In the user's own file, checkers hold an agent to their signatures."""
        parents = _ancestors(agent) if agent in self.mixins else ()
        return [each for each in parents if each in self.mixins or each in self.elsewhere]

    def _base(self, cls: type, *arguments: ast.expr) -> ast.expr:
        name = self.imports.name(_public_module(cls), cls.__name__)
        return subscript(name, *arguments) if arguments else ast.Name(name)

    def _named(self, module: str, name: str) -> ast.expr:
        return ast.Name(self.imports.name(module, name))

    def _of(self, agent: CompiledAgent, name: str) -> ast.expr:
        """One of an agent's generated classes."""
        return self._named(self.elsewhere[agent], name) if agent in self.elsewhere else ast.Name(name)

    def _reference(self, described: Class | type) -> ast.expr:
        if isinstance(described, Class):
            return self._of(compiled(described.agent.cls), described.name)
        return self._base(described)

    def _literal(self, *values: str) -> ast.expr:
        return subscript(self.imports.name("typing", "Literal"), *map(ast.Constant, values))

    def _list(self, members: list[ast.expr]) -> ast.expr:
        if not members:
            return self._named("rejoinder.generated", "NoItems")
        return subscript(self.imports.name("collections.abc", "Sequence"), union(members))

    def _field_type(self, owner: Class, field: Field) -> ast.expr:
        agent, hint = compiled(owner.agent.cls), field.type
        match hint:
            case Tag(values):
                return self._literal(*values)
            case OneOf(members=members, is_list=is_list):
                references = [*map(self._reference, members)]
                return self._list(references) if is_list else union(references)
            case Class():
                return self._reference(hint)
            case ValueType():
                hint = hint.annotation
            case _ if agent.models.partials:
                hint = agent.models.partials.resolve(hint)
        if not isinstance(tool := owner.source, Tool):
            what = f"state `{field.name}`" if owner.kind == "State" else "the output"
            return self._type(agent, hint, f"{what} of `{agent.ir.name}`", agent.ir.location)
        parameters = {each.field: f"parameter `{each.name}`" for each in tool.parameters}
        what = f"{parameters.get(field.name, 'the result')} of `{agent.ir.name}.{tool.method}`"
        return self._type(agent, hint, what, tool.location)

    def _add_fields(self, stub: StubClass, owner: Class, fields: Iterable[Field]) -> StubClass:
        for field in fields:
            if field.name.isidentifier():  # a TypedDict's key need not be
                stub.add(field.name, self._field_type(owner, field), field.description)
        return stub

    def _classes(self, agent: CompiledAgent) -> Iterator[StubClass]:
        for each in agent.returned.classes.values():
            if each.kind == "Response":
                yield self._run(agent, each)
            if each.kind not in STATUSES:
                yield self._class(each)
            elif agent not in self.mixins:
                yield self._outcome(agent, each.kind, each.name)

    def _class(self, described: Class) -> StubClass:
        if isinstance(described.base, Class):
            base = self._reference(described.base)
        else:
            inherited = described.base.model_fields.items()
            generic = [name for name, info in inherited if isinstance(info.annotation, TypeVar)]
            arguments = (
                self._field_type(described, each) for each in described.fields if each.name in generic
            )
            base = self._base(described.base, *arguments)
        description = "An answer so far." if described.kind == "Partial" else described.description
        stub = self._add_fields(StubClass(described.name, [base], description), described, described.fields)
        if described.kind == "Pending" and isinstance(tool := described.source, Tool):
            result = self._field_type(described, Field("output", tool.returns))
            value = result if tool.external else self._named("typing", "Never")
            doc = "Supply the tool's result." if tool.external else "Only an external tool takes a result."
            decision = self._named("rejoinder", "Decision")
            stub.define("def resolve", ["self", argument("value", value)], decision, doc)
        return stub

    def _run(self, agent: CompiledAgent, response: Class) -> StubClass:
        """A base that has what the four outcomes share."""
        base = subscript(self.imports.name("rejoinder", "AgentOutcome"), self._base_output(agent))
        run = self._add_fields(StubClass(f"_{agent.ir.name}Run", [base]), response, agent.returned.run_fields)
        if not agent.ir.states:
            run.add("state", self._named("rejoinder.generated", "NoState"))
        run.define("def output_or_raise", ["self"], self._output(agent))
        self._define_calls(agent, run)
        return run

    def _outcome(self, agent: CompiledAgent, kind: str, name: str) -> StubClass:
        described = agent.returned.get(kind)
        base = agent.bases.of_agent[kind]
        bases = self._inherited(agent, "{}" + kind) or [self._base(base, self._base_output(agent))]
        bases = [ast.Name(f"_{agent.ir.name}Run"), *bases]
        outcome = StubClass(name, bases, described.description, depth=int(agent in self.mixins))
        own = (each for each in described.fields if each not in agent.returned.run_fields)
        return self._add_fields(outcome, described, own)

    def _define_calls(self, agent: CompiledAgent, run: StubClass) -> None:
        """There is no overload for any `str`, so that a misspelt name is an error."""
        overloads: list[tuple[ast.expr, ast.expr]] = []
        result = self._named("rejoinder.generated", "Result")
        for returned in (subscript(self.imports.name("collections.abc", "Awaitable"), result), result):
            method = subscript(self.imports.name("collections.abc", "Callable"), ast.Name("..."), returned)
            overloads.append((method, self._base(agent.bases.record, result)))
        records = {tool.name: ast.Name(agent.returned.get("Call", tool).name) for tool in agent.ir.tools}
        overloads += ((self._literal(name), record) for name, record in records.items())
        if len(records) > 1:  # all that jedi sees
            overloads.append((self._literal(*records), union(records.values())))
        for tool, record in overloads:
            run.members.append(f"    @{self.imports.name('typing', 'overload')}")
            run.define("def calls", ["self", argument("tool", tool)], self._list([record]))

    def _aliases(self, agent: CompiledAgent) -> Iterator[str]:
        aliases: dict[str, ast.expr] = {}
        if mixin := self.mixins.get(agent):
            aliases = {agent.ir.name + kind: ast.Name(f"{mixin}.{kind}") for kind in STATUSES}
        for name, described in agent.returned.unions.items():
            aliases[name] = union(map(self._reference, described.members))
        for name, value in aliases.items():
            yield statement(value, 0, f"{name}: {self.imports.name('typing', 'TypeAlias')} = ")

    def _given_state(self, agent: CompiledAgent) -> StubClass:
        """What `state=` takes."""
        optional, state = self.imports.name("typing", "NotRequired"), agent.returned.get("State")
        given = StubClass(f"_{agent.ir.name}GivenState", [self._named("typing", "TypedDict")])
        for field in state.fields:
            given.add(field.name, subscript(optional, self._field_type(state, field)))
        return given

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
        options = subscript(
            self.imports.name("typing", "Unpack"), self._named("rejoinder.generated", "CommonOptions")
        )
        states: list[ast.expr] = []
        if agent.ir.states:
            yield (given := self._given_state(agent))
            parents = (each for each in self._built_ancestors(agent) if each.ir.states)
            states = [
                ast.Name(given.name),
                *(self._of(each, f"_{each.ir.name}GivenState") for each in parents),
            ]
        state = f"{argument('state', union([*states, ast.Constant(None)]))} = None"
        keywords = [state, argument("**start", options)]
        start = ["self", input, previous, "*", *keywords]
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
            ("async def __call__", ["self", input, "*", previous, *keywords], ast.Name(f"{name}Response")),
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
