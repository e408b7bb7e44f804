"""Adds up all that one model call was billed for: every attempt, step, search and image."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .._types.pricing import itemized_price
from ..messages import TokenUsage


@dataclass(slots=True, eq=False, repr=False)
class Charge:
    """What one attempt, or one step of it, was billed."""

    tokens: TokenUsage
    model: str | None = None
    extras: Mapping[str, int | None] | None = None
    """Counts that have prices of their own, under their names in `genai-prices`."""
    tier: Mapping[str, str] | None = None
    """What makes all of it dearer, such as a priority tier."""


def of_failed_attempt(charges: Sequence[Charge], is_cut_off: bool) -> list[Charge]:
    """What was reported counts. An attempt that was cut off used more than that, so it has no price."""
    paid = []
    for charge in charges or [Charge(TokenUsage())]:
        tokens = charge.tokens
        if is_cut_off or tokens.input_tokens or tokens.output_tokens:
            tokens = replace(
                tokens,
                input_tokens=tokens.input_tokens or 0,
                output_tokens=tokens.output_tokens or 0,
                has_price=tokens.has_price and not is_cut_off,
            )
            paid.append(replace(charge, tokens=tokens))
    return paid


def total(charges: Sequence[Charge], model: str, provider: str | None) -> TokenUsage:
    """The usual single charge is priced only if someone asks. A sum no longer shows what it is made of."""
    if len(charges) == 1:
        [only] = charges
        if not (only.tier or (only.extras and any(only.extras.values()))):
            return only.tokens
    tokens = [charge.tokens for charge in charges]
    costs = [
        itemized_price(each.tokens, each.model or model, provider, each.extras or {}, each.tier or {})
        for each in charges
    ]
    inputs, outputs = [each.input_tokens for each in tokens], [each.output_tokens for each in tokens]
    return TokenUsage(
        None if None in inputs else _reported(inputs),
        None if None in outputs else _reported(outputs),
        _reported(each.cached_tokens for each in tokens),
        _reported(each.cache_write_tokens for each in tokens),
        _reported(each.reasoning_tokens for each in tokens),
        None if None in costs else sum(filter(None, costs), 0.0),
        has_price=None not in costs,
    )


def _reported(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
