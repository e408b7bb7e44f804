"""The providers' models, and the strings that name them."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..model import Model
from .base import HttpModel
from .servers import SERVERS, server_name_for

__all__ = ["Anthropic", "Gemini", "Model", "OpenAIChat", "OpenAIResponses", "resolve"]

_PREFIXES = (*SERVERS, "pydantic-ai")
_PROTOCOLS = {
    "OpenAIChat": "chat",
    "OpenAIResponses": "responses",
    "Anthropic": "anthropic",
    "Gemini": "gemini",
}

if TYPE_CHECKING:
    from .anthropic import Anthropic
    from .gemini import Gemini
    from .openai_chat import OpenAIChat
    from .openai_responses import OpenAIResponses
else:

    def __getattr__(name: str) -> Any:
        if name not in _PROTOCOLS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return _codec_for(_PROTOCOLS[name])

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def _codec_for(protocol: str) -> type[HttpModel]:
    """A program imports only the codecs that it uses. Plain imports let a bundler find them all."""
    if protocol == "chat":
        from .openai_chat import OpenAIChat

        return OpenAIChat
    if protocol == "responses":
        from .openai_responses import OpenAIResponses

        return OpenAIResponses
    if protocol == "anthropic":
        from .anthropic import Anthropic

        return Anthropic
    from .gemini import Gemini

    return Gemini


def resolve(name: str, **options: Any) -> Model:
    """The model that a string such as "anthropic:claude-opus-5-6" names. `options` go to its class."""
    return _model_named(name, **options) if options else _shared_model(name)


def _model_named(name: str, **options: Any) -> Model:
    prefix, _, model = name.strip().partition(":")
    if prefix not in _PREFIXES or not (model := model.strip()):
        raise ValueError(
            f"{name!r} is not a model string: write PROVIDER:NAME with one of {', '.join(_PREFIXES)}"
        )
    if prefix != "pydantic-ai":
        return http_model(prefix, model, **options)
    try:
        from .pydantic_ai import PydanticAI
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{name!r} needs the `pydantic-ai` extra of rejoinder;"
            ' in its clone, run: pip install ".[pydantic-ai]"'
        ) from error
    return PydanticAI(model, **options)


_shared_model = lru_cache(maxsize=256)(_model_named)


def http_model(prefix: str, name: str, **options: Any) -> HttpModel:
    server = server_name_for(prefix, name)
    codec = _codec_for(SERVERS[server].protocol)
    # OPENAI_BASE_URL and ANTHROPIC_BASE_URL often point to other servers, so those are not named.
    return codec(name, server=None if server == codec.default_server else server, **options)
