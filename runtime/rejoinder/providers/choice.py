"""`tool_choice` for a model that cannot be forced: it is asked in words, and its reply is checked."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal, NamedTuple

from rejoinder_compiler.api import Offer
from rejoinder_compiler.emit.lowering import LoweredOffer

from ..messages import AssistantMessage
from ..model import ModelError, OnDelta
from .wire import Delta


class ToolChoice(NamedTuple):
    mode: Literal["none", "required"]
    name: str | None = None
    wire_name: str | None = None

    @property
    def words(self) -> str:
        if self.mode == "none":
            return "Answer without calling any tool."
        tool = f"the tool `{self.wire_name}`" if self.name else "one of your tools"
        return f"Before you answer, you must call {tool}."

    def is_met_by(self, reply: AssistantMessage) -> bool:
        if self.mode == "none":
            return not reply.calls
        return any(self.name in (None, call.name) for call in reply.calls)


def read_choice(setting: object, offer: Offer, lowered: LoweredOffer) -> ToolChoice | None:
    """`None` leaves it to the model."""
    if setting is None or setting == "auto":
        return None
    if setting == "none":
        return ToolChoice("none") if lowered.tools else None
    if setting == "required" and offer.tools:
        return ToolChoice("required")
    for tool in offer.tools:
        if tool.name == setting:
            return ToolChoice("required", tool.name, lowered.wire_name(tool.name))
    raise ModelError(
        "bad_request",
        f"`tool_choice` is {setting!r}, but no such tool is offered."
        ' Use "auto", "none", "required" or the name of a tool.',
    )


async def ask_and_check(
    ask: Callable[[OnDelta | None, str], Awaitable[AssistantMessage]],
    choice: ToolChoice,
    words: str,
    on_delta: OnDelta | None,
) -> AssistantMessage:
    """`ask` sends the request with some words after it. A reply that ignores the choice is never heard."""
    held: list[Delta] = []

    async def hold(kind: Literal["text", "thinking"], text: str) -> None:
        held.append((kind, text))

    listener = hold if on_delta is not None and choice.mode == "required" else on_delta
    for said in (words, f"{choice.words} Any other reply will be discarded."):
        held.clear()
        reply = await ask(listener, said)
        if choice.mode == "none" and reply.calls and reply.text:
            reply = replace(reply, calls=())
        if choice.is_met_by(reply) or reply.stop not in ("done", "draft"):
            if on_delta is not None:
                for kind, text in held:
                    await on_delta(kind, text)
            return reply
    raise ModelError("provider_error", "The model was asked twice to follow `tool_choice`, and did not.")
