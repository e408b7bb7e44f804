"""Tokens, calls, time and cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, ModelWrapValidatorHandler, computed_field, model_validator
from pydantic_core import SchemaValidator

from ..messages import TokenUsage
from .frozen import FrozenModel, fill, keep, unpublished
from .pricing import price

Figure = TypeVar("Figure", int, float)

_COST = SchemaValidator({"type": "nullable", "schema": {"type": "float"}})


@dataclass(slots=True, eq=False, repr=False)
class ModelCall:
    tokens: TokenUsage
    model: str | None
    provider: str | None
    duration_ms: float
    turn: int | None
    """`None` for a call of an agent that this run's own code ran."""
    tool_calls: int = 0
    """How many calls that agent's model made, since they are not this run's."""
    cost_usd: float | None = None
    is_priced: bool = False

    @property
    def total_tokens(self) -> int | None:
        return _total([self.tokens.input_tokens, self.tokens.output_tokens])

    def cost(self) -> float | None:
        """Pricing is slow to import, so it waits until someone asks."""
        if not self.is_priced:
            self.cost_usd, self.is_priced = price(self.tokens, self.model, self.provider), True
        return self.cost_usd


class Usage(FrozenModel):
    """What a run and its linked runs used. A figure that was not reported, or has no price, is null."""

    input_tokens: int | None = Field(description="Includes cached tokens.")
    output_tokens: int | None = Field(description="Includes reasoning tokens.")
    total_tokens: int | None
    cached_tokens: int | None
    cache_write_tokens: int | None
    reasoning_tokens: int | None
    model_calls: int
    tool_calls: int = Field(description="Every call that a model made, to a tool or a link.")

    @computed_field(json_schema_extra=lambda schema: schema.pop("readOnly"))  # type: ignore[prop-decorator,arg-type]
    @property
    def cost_usd(self) -> float | None:
        return _total([call.cost() for call in unpublished(self) or ()])

    @model_validator(mode="wrap")
    @classmethod
    def _load_cost(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        usage = validate(data)
        if isinstance(data, dict):
            cost = _COST.validate_python(data.get("cost_usd"))
            keep(usage, [ModelCall(TokenUsage(), None, None, 0, None, cost_usd=cost, is_priced=True)])
        return usage

    def __iter__(self) -> Any:
        return ((name, getattr(self, name)) for name in (*type(self).model_fields, "cost_usd"))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Usage) and (*self,) == (*other,)

    def __hash__(self) -> int:
        return hash((*self,))


def add_up(calls: Sequence[ModelCall], tool_calls: int) -> Usage:
    """Input and output are unknown if any call lacks them. Finer counts are of the calls that have them."""
    input = output = 0 if calls else None
    cached = written = reasoning = None
    for call in calls:
        tokens = call.tokens
        input = None if input is None or tokens.input_tokens is None else input + tokens.input_tokens
        output = None if output is None or tokens.output_tokens is None else output + tokens.output_tokens
        if tokens.cached_tokens is not None:
            cached = (cached or 0) + tokens.cached_tokens
        if tokens.cache_write_tokens is not None:
            written = (written or 0) + tokens.cache_write_tokens
        if tokens.reasoning_tokens is not None:
            reasoning = (reasoning or 0) + tokens.reasoning_tokens
        tool_calls += call.tool_calls
    values = {
        "input_tokens": input,
        "output_tokens": output,
        "total_tokens": None if input is None or output is None else input + output,
        "cached_tokens": cached,
        "cache_write_tokens": written,
        "reasoning_tokens": reasoning,
        "model_calls": len(calls),
        "tool_calls": tool_calls,
    }
    return fill(Usage, values, calls)


def _total(figures: list[Figure | None]) -> Figure | None:
    """A sum with a part missing would be too low, so it is unknown."""
    return None if not figures or None in figures else sum(figures)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class Step:
    kind: Literal["model", "tool", "agent"]
    name: str
    turn: int
    duration_ms: float
    call_id: str | None = None


class Steps(list[Step]):
    """A run's own steps, in order. Parallel calls overlap, so totals can exceed the run's duration."""

    @property
    def model_ms(self) -> float:
        return _duration(step for step in self if step.kind == "model")

    @property
    def tool_ms(self) -> float:
        return _duration(step for step in self if step.kind == "tool")

    @property
    def agent_ms(self) -> float:
        return _duration(step for step in self if step.kind == "agent")

    @property
    def total_ms(self) -> float:
        return _duration(self)


def _duration(steps: Iterable[Step]) -> float:
    return sum(step.duration_ms for step in steps)
