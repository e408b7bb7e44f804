"""Keeps what is streamed of a structured answer the same as the answer that is returned."""

import re
from typing import Literal

from pydantic_core import from_json

from rejoinder_compiler.emit.lowering import WRAPPER
from rejoinder_compiler.values.api import unfenced

from ..model import OnDelta

_JSON_STARTS = ("{", "[", "```")
_WRAPPER_START = f'{{"{WRAPPER}":'


def is_meant_as_json(text: str) -> bool:
    """Broken JSON counts: the loop tells the model what is wrong with it."""
    if (text := unfenced(text)).startswith(_JSON_STARTS):
        return True
    try:
        from_json(text)
    except ValueError:
        return False
    return True


class ProseGate:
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


class Unwrapper:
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
