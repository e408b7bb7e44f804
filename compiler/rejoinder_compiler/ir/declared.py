"""An agent as data. Every name that reaches an output is decided before it gets here.

Nothing changes it. It is not `frozen` only because such classes are slow to define and to make.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Final, Literal, NamedTuple, TypeAlias

from ..diagnostics import Location
from ..values.value_type import ValueType

REQUIRED: Final[Any] = type("Required", (), {"__repr__": lambda _: "REQUIRED"})()

HookKind: TypeAlias = Literal["input", "output", "model", "tool"]


@dataclass(slots=True, eq=False, repr=False)
class Parameter:
    name: str
    """In the method's signature."""
    alias: str
    """What the model sees."""
    field: str
    """On records, in Python and in JSON."""
    type: ValueType
    description: str = ""
    default: Any = REQUIRED
    default_factory: Callable[[], Any] | None = None
    excluded: bool = False

    @property
    def required(self) -> bool:
        return self.default is REQUIRED and self.default_factory is None

    def make_default(self) -> Any:
        return self.type.coerce(self.default_factory()) if self.default_factory else self.default


@dataclass(slots=True, eq=False, repr=False)
class Tool:
    method: str
    name: str
    """What the model sees, and the record's `tool` tag."""
    ref: str
    """The `tool_ref` tag: `Billing.refund`."""
    class_prefix: str
    """What its class names start with: `BillingRefund`."""
    description: str
    parameters: tuple[Parameter, ...]
    context_parameters: tuple[str, ...]
    positional: tuple[str, ...]
    """Positional-only parameters, in order."""
    returns: ValueType
    needs_approval: bool | Callable[..., Any]
    external: bool
    owner_resolves: bool
    """Whether the owner of a served run may supply an external result, with no approver."""
    private: bool
    timeout: float | None
    parallel: bool
    idempotent: bool
    final: bool
    when: Callable[..., Any] | None
    """Takes the agent, and perhaps a `Context`."""
    location: Location

    @property
    def can_pause(self) -> bool:
        return bool(self.needs_approval) or self.external


@dataclass(slots=True, eq=False, repr=False)
class Field:
    """A constructor argument: an option, a dependency or a link."""

    name: str
    default: Any = REQUIRED
    default_factory: Callable[[], Any] | None = None


@dataclass(slots=True, eq=False, repr=False)
class Link:
    name: str
    class_prefix: str
    target: type[Any]
    optional: bool
    description: str
    """From the field. Empty means that the target's own description is used."""
    location: Location
    offered: bool = True
    handoff: bool = False


class Hook(NamedTuple):
    method: str
    kind: HookKind
    tree: bool
    stream: bool
    context_parameter: str | None
    takes_text: bool
    """It is annotated `str`, so of an input with media it is given the text."""
    location: Location


class State(NamedTuple):
    name: str
    type: ValueType
    factory: Callable[[], Any]
    public: bool


@dataclass(slots=True, eq=False, repr=False)
class Agent:
    cls: type[Any]
    name: str
    description: str
    output: ValueType
    input: ValueType
    tools: tuple[Tool, ...]
    links: tuple[Link, ...]
    fields: tuple[Field, ...]
    unresolved_fields: frozenset[str]
    """Dependencies whose types only a type checker can see."""
    location: Location
    hooks: tuple[Hook, ...] = ()
    """In the order in which they are entered."""
    states: tuple[State, ...] = ()
    is_workflow: bool = False

    @property
    def public_tools(self) -> tuple[Tool, ...]:
        return tuple(tool for tool in self.tools if not tool.private)
