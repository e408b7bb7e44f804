"""Tokens, calls, time and cost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, PlainSerializer

from ..messages import TokenUsage
from .frozen import FrozenModel, fill
from .pricing import price

Figure = TypeVar("Figure", int, float)


@dataclass
class Spend:
    """One model call. Pricing is slow to import and to run, so it waits until someone asks."""

    tokens: TokenUsage
    model: str | None
    provider: str | None

    @property
    def total_tokens(self) -> int | None:
        return _total([self.tokens.input_tokens, self.tokens.output_tokens])

    @cached_property
    def cost_usd(self) -> float | None:
        return price(self.tokens, self.model, self.provider)


class _Bill:
    """Stands in `Usage.__dict__` for a cost that nobody has read yet."""

    def __init__(self, spends: Sequence[Spend]) -> None:
        self.spends = spends

    def __eq__(self, other: object) -> bool:
        return _priced(self) == _priced(other)

    def __hash__(self) -> int:
        return hash(_priced(self))

    def __repr__(self) -> str:
        return repr(_priced(self))


def _priced(cost: Any) -> float | None:
    return _total([spend.cost_usd for spend in cost.spends]) if isinstance(cost, _Bill) else cost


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
    cost_usd: Annotated[float | None, PlainSerializer(_priced)]

    def __iter__(self) -> Any:
        return ((name, getattr(self, name)) for name in self.__dict__)


Usage.cost_usd = property(lambda self: _priced(self.__dict__["cost_usd"]))  # type: ignore[assignment]


def add_up(spends: Sequence[Spend], tool_calls: int) -> Usage:
    tokens = [spend.tokens for spend in spends]
    input_tokens = _total([each.input_tokens for each in tokens])
    output_tokens = _total([each.output_tokens for each in tokens])
    values = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": _total([input_tokens, output_tokens]),
        "cached_tokens": _total([each.cached_tokens for each in tokens if each.cached_tokens is not None]),
        "cache_write_tokens": _total(
            [each.cache_write_tokens for each in tokens if each.cache_write_tokens is not None]
        ),
        "reasoning_tokens": _total(
            [each.reasoning_tokens for each in tokens if each.reasoning_tokens is not None]
        ),
        "model_calls": len(spends),
        "tool_calls": tool_calls,
        "cost_usd": _Bill(spends),
    }
    return fill(Usage, values)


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
