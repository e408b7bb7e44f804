"""What a model call cost, in US dollars. It is `None` where it is not known, and never too low."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

from ..messages import TokenUsage

# With no rate of its own, the price list would charge less for these than the provider does.
_RATES_NEEDED = {
    "web_searches": "web_searches_kcount",
    "storage_searches": "storage_searches_kcount",
    "cache_write_1h_tokens": "cache_write_1h_mtok",
    "output_image_tokens": "output_image_mtok",
}
# Local servers, and open weights at an unknown one. Only a list of the program's own could price them.
_UNLISTED_PROVIDERS = frozenset({"ollama", "vllm", "llamacpp", "unknown"})


def price(tokens: TokenUsage, model: str | None, provider: str | None) -> float | None:
    """The figure that `genai_prices.calc_price` gives, which spends most of its time checking the rates."""
    listed = _listing(tokens, model, provider)
    if listed is None:
        return tokens.cost_usd
    rates = vars(listed.model.get_prices(datetime.now(UTC)))
    input_tokens = tokens.input_tokens or 0
    # Cached tokens with no rate of their own are plain input.
    read = tokens.cached_tokens or 0 if rates.get("cache_read_mtok") is not None else 0
    written = tokens.cache_write_tokens or 0 if rates.get("cache_write_mtok") is not None else 0
    if read + written > input_tokens:
        return None
    millionths: Decimal | int = 0
    for name, count in (
        ("input_mtok", input_tokens - read - written),
        ("cache_read_mtok", read),
        ("cache_write_mtok", written),
        ("output_mtok", tokens.output_tokens),
        ("requests_kcount", 1000),
    ):
        if count and (rate := rates.get(name)):
            millionths += count * (rate if isinstance(rate, Decimal) else _tiered(rate, input_tokens))
    return float(millionths / 10**6)


def itemized_price(
    tokens: TokenUsage,
    model: str | None,
    provider: str | None,
    extras: Mapping[str, int | None],
    tier: Mapping[str, str],
) -> float | None:
    """With further counts, such as searches, and at a dearer tier. Both are named as in `genai-prices`."""
    listed = _listing(tokens, model, provider)
    if listed is None or not (library := _library()):
        return tokens.cost_usd
    extras = {name: count for name, count in extras.items() if count}
    usage = library.Usage(
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cached_tokens or 0,
        cache_write_tokens=tokens.cache_write_tokens or 0,
        **extras,
    )
    try:
        priced = listed.model.calc_price(usage, listed.provider, price_context=tier)
    except ValueError:  # counts that contradict each other
        return None
    rates = priced.model_price
    if any(getattr(rates, rate) is None for name, rate in _RATES_NEEDED.items() if name in extras):
        return None
    if tier and rates == listed.model.get_prices(datetime.now(UTC)):
        return None
    return float(priced.total_price)


def _tiered(rate: Any, input_tokens: int) -> Decimal:
    tiered: Decimal = next((tier.price for tier in rate.tiers[::-1] if input_tokens > tier.start), rate.base)
    return tiered


def _listing(tokens: TokenUsage, model: str | None, provider: str | None) -> Any:
    """The model's entry in the price list, if the call is to be priced from there."""
    if tokens.cost_usd is not None or not tokens.has_price or model is None:
        return None
    if provider in _UNLISTED_PROVIDERS and "genai_prices" not in sys.modules:
        return None
    if tokens.input_tokens is None or tokens.output_tokens is None or not (library := _library()):
        return None
    return _look_up(library, model, provider, library.data_snapshot.get_snapshot().timestamp)


@lru_cache(maxsize=256)
def _look_up(library: ModuleType, model: str, provider: str | None, list_date: datetime) -> Any:
    """The date is in the key because a program may update the list while it runs."""
    try:
        return library.calc_price(library.Usage(input_tokens=1), model, provider_id=provider)
    except (LookupError, ValueError):
        return None


@cache
def _library() -> ModuleType | None:
    try:
        import genai_prices
    except ImportError:  # It reads its own package metadata, which a frozen program lacks.
        return None
    return genai_prices
