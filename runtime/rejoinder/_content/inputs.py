"""Turns a run's input into its first message."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rejoinder_compiler.api import CompiledAgent
from rejoinder_compiler.values.api import snapshot

from ..messages import Media, UserMessage, encodable


@dataclasses.dataclass(slots=True, eq=False, repr=False)
class Validated:
    """An input that has passed its type's validators, which must not change it a second time."""

    value: Any


class Opening(NamedTuple):
    """What a run starts from. Its input hooks have not seen it yet."""

    message: UserMessage | None
    input: Any = None
    make: Callable[..., Any] | None = None
    """An input that was given as a function."""
    state: Mapping[str, Any] = {}


def new_call_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def new_id() -> str:
    return os.urandom(16).hex()


def user_message(agent: CompiledAgent, input: Any) -> tuple[UserMessage, Any]:
    """The message for the model, and the `Input` model if that is what was given."""
    is_validated = isinstance(input, Validated)
    input = input.value if is_validated else input
    declared = agent.ir.input
    takes_text = not agent.ir.is_workflow or declared.annotation in (str, Any)  # only a model can read text
    if takes_text and isinstance(input, str):
        return UserMessage((encodable(input),)), None
    input = [input] if isinstance(input, Media) else input
    if (
        takes_text
        and isinstance(input, Sequence)
        and input
        and all(isinstance(part, str | Media) for part in input)
    ):
        return UserMessage(tuple(encodable(part) if isinstance(part, str) else part for part in input)), None
    if declared.annotation is str:
        raise TypeError(
            f"{agent.ir.name} takes text, or a list of text and Media, not {type(input).__name__}"
        )
    input = snapshot(input if is_validated else declared.check(input))
    return UserMessage((declared.dump_json(input),)), input
