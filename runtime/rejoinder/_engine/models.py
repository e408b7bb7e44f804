"""Which models a run calls, and with what settings."""

from collections.abc import Sequence
from typing import Any

from ..model import Model, ModelSettings

# Under these keys of `extra_body`, providers take what is said to one agent's model.
_PROMPT_KEYS = frozenset(
    {"system", "instructions", "systemInstruction", "system_instruction", "prompt", "cachedContent"}
    | {"messages", "input", "contents", "tool_choice", "toolConfig"}
)


def models_of(chooser: Any) -> Sequence[Model]:
    """Those that an agent or a request names, in the order in which to try them."""
    named = chooser.model
    if isinstance(named, list | tuple):
        return [*map(_resolve, named)]
    return () if named is None else (_resolve(named),)


def _resolve(model: str | Model) -> Model:
    if not isinstance(model, str):
        return model
    from ..providers import resolve

    return resolve(model)


def without_tool_choice(settings: ModelSettings) -> ModelSettings:
    settings = settings.copy()
    settings.pop("tool_choice", None)
    return settings


def inherited_settings(parents: ModelSettings, own: ModelSettings) -> ModelSettings:
    settings = without_tool_choice(parents)
    if extra := settings.get("extra_body"):
        settings["extra_body"] = {key: value for key, value in extra.items() if key not in _PROMPT_KEYS}
    settings.update(own)
    return settings
