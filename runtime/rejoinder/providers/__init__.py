"""Models that are reached over HTTP, and the strings that name them."""

from functools import lru_cache
from typing import Any

from ..model import Model
from .anthropic import Anthropic
from .base import HttpModel
from .gemini import Gemini
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .servers import SERVERS, server_name_for

__all__ = ["Anthropic", "Gemini", "Model", "OpenAIChat", "OpenAIResponses", "resolve"]

_CODECS: dict[str, type[HttpModel]] = {
    "chat": OpenAIChat,
    "responses": OpenAIResponses,
    "anthropic": Anthropic,
    "gemini": Gemini,
}


def resolve(name: str, **options: Any) -> HttpModel:
    """The model that a string such as "anthropic:claude-opus-5-6" names. `options` go to its class."""
    return _model_named(name, **options) if options else _shared_model(name)


def _model_named(name: str, **options: Any) -> HttpModel:
    prefix, _, model = name.strip().partition(":")
    if prefix not in SERVERS or not (model := model.strip()):
        raise ValueError(
            f"{name!r} is not a model string: write PROVIDER:NAME with one of {', '.join(SERVERS)}"
        )
    server = server_name_for(prefix, model)
    codec = _CODECS[SERVERS[server].protocol]
    # OPENAI_BASE_URL and ANTHROPIC_BASE_URL often point to other servers, so those are not named.
    return codec(model, server=None if server == codec.default_server else server, **options)


_shared_model = lru_cache(maxsize=256)(_model_named)
