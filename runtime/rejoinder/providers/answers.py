"""Asks for a structured answer, and keeps what is streamed of it the same as what is returned."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Literal

from pydantic_core import from_json

from rejoinder_compiler.emit.lowering import WRAPPER, Lowered
from rejoinder_compiler.values.api import unfenced

from ..messages import AssistantMessage
from ..model import ModelRequest, OnDelta
from .wire import dumps

_JSON_STARTS = ("{", "[", "```")
_WRAPPER_START = f'{{"{WRAPPER}":'


def schema_in_words(output: Lowered) -> str:
    return (
        f"Give your final answer as JSON, and nothing else, in this schema: {dumps(output.schema).decode()}"
    )


async def ask_for_output(
    send: Callable[[OnDelta | None, bool], Awaitable[AssistantMessage]],
    request: ModelRequest,
    output: Lowered | None,
    needs_separate_answer_request: bool,
    on_delta: OnDelta | None,
) -> AssistantMessage:
    """`send` takes a listener, and whether to enforce the schema in place of offering the tools."""
    is_wrapped = output is not None and output.decoder.wrapper
    unwrapper = _Unwrapper(on_delta) if on_delta is not None and is_wrapped else None
    listener = unwrapper or on_delta
    if not needs_separate_answer_request or _is_correction(request):
        reply = await send(listener, needs_separate_answer_request)
    else:
        gate = None if listener is None else _ProseGate(listener)
        reply = await send(gate, False)
        if not reply.calls and reply.stop == "done" and not _is_meant_as_json(reply.text):
            return replace(reply, stop="draft")
        if gate:
            await gate.flush()
    if unwrapper:
        await unwrapper.flush()
    return reply


def _is_correction(request: ModelRequest) -> bool:
    """Whether this run's last reply was an answer, which the loop has sent back as prose or as invalid."""
    if request.turn == 0 or len(request.messages) < 2:
        return False
    answer, last = request.messages[-2:]
    return answer.role == "assistant" and last.role == "user"


def _is_meant_as_json(text: str) -> bool:
    """Broken JSON counts: the loop tells the model what is wrong with it."""
    if (text := unfenced(text)).startswith(_JSON_STARTS):
        return True
    try:
        from_json(text)
    except ValueError:
        return False
    return True


class _ProseGate:
    """Holds text back unless it starts like JSON, since a prose answer will be asked for again."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held: list[str] = []
        self._start = ""

    async def __call__(self, kind: Literal["text", "thinking"], text: str) -> None:
        if kind == "thinking":
            return await self._on_delta(kind, text)
        self._held.append(text)
        if len(self._start) < 3:
            self._start = (self._start + text).lstrip()[:3]
        if self._start.startswith(_JSON_STARTS):
            await self.flush()

    async def flush(self) -> None:
        if self._held:
            text = "".join(self._held)
            self._held.clear()
            await self._on_delta("text", text)


class _Unwrapper:
    """Takes off the object that lowering put around an answer."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held = ""
        self._wrapped: bool | None = None

    async def __call__(self, kind: Literal["text", "thinking"], text: str) -> None:
        if kind == "text" and self._wrapped is not False:
            text, self._held = self._held + text, ""
            if self._wrapped is None:
                start = re.sub(r"\s", "", text)
                if start.startswith(_WRAPPER_START):
                    self._wrapped, text = True, text.partition(":")[2]
                elif _WRAPPER_START.startswith(start) and len(text) < 100:
                    text, self._held = "", text
                else:
                    self._wrapped = False
            if self._wrapped and (end := text.rstrip()).endswith("}"):
                # It may be the wrapper's own brace.
                text, self._held = end[:-1], text[len(end) - 1 :]
        if text:
            await self._on_delta(kind, text)

    async def flush(self) -> None:
        if self._held and not self._wrapped:
            await self._on_delta("text", self._held)
