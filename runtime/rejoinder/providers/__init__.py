"""Models that are reached over HTTP, and the strings that name them."""

from functools import lru_cache

from .anthropic import Anthropic
from .base import HttpModel
from .gemini import Gemini
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .servers import SERVERS

__all__ = ["Anthropic", "Gemini", "OpenAIChat", "OpenAIResponses", "resolve"]

_CODECS: dict[str, type[HttpModel]] = {
    "chat": OpenAIChat,
    "responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}


@lru_cache(maxsize=256)
def resolve(name: str) -> HttpModel:
    """The model that a string such as "anthropic:claude-opus-5" names. It holds no key."""
    prefix, _, model = name.strip().partition(":")
    if prefix not in SERVERS or not model.strip():
        raise ValueError(
            f"{name!r} is not a model string: write PROVIDER:NAME with one of {', '.join(SERVERS)}"
        )
    return _CODECS[SERVERS[prefix].protocol](model.strip(), server=prefix)
