"""What a model call cost."""

from functools import lru_cache

from ..messages import TokenUsage


def price(tokens: TokenUsage, model: str | None, provider: str | None) -> float | None:
    """In US dollars, or `None` if it is not known."""
    if tokens.cost_usd is not None or model is None or None in (tokens.input_tokens, tokens.output_tokens):
        return tokens.cost_usd
    if not _is_listed(model, provider):
        return None
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input_tokens,
        output_tokens=tokens.output_tokens,
        cache_read_tokens=tokens.cached_tokens or 0,  # a missing count is inferred, slowly
        cache_write_tokens=tokens.cache_write_tokens or 0,
    )
    try:
        return float(genai_prices.calc_price(usage, model, provider_id=provider).total_price)
    except ValueError:  # counts that contradict each other
        return None


@lru_cache(maxsize=256)
def _is_listed(model: str, provider: str | None) -> bool:
    """A search that finds nothing is the slowest, and a local model's would be repeated for every call."""
    import genai_prices

    try:
        genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_id=provider)
    except (LookupError, ValueError):
        return False
    return True
