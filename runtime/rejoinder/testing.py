"""A model for tests, which needs no network."""

import asyncio
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import SchemaSerializer, to_json

from rejoinder_compiler.api import compiled

from ._engine.state import given_state, starting_state
from ._engine.user_code import state_in_tests
from .messages import AssistantMessage, TokenUsage, ToolCall
from .model import ModelRequest

__all__ = ["ScriptedModel", "call", "with_state"]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A scripted call to a tool or a link."""
    return ToolCall("", tool, _json(arguments))


@contextmanager
def with_state(agent: object, **values: Any) -> Iterator[None]:
    """Give an agent state outside a run, so that a test can call its tools and hooks directly."""
    declared = compiled(type(agent))
    state = starting_state(declared, given_state(declared, None, values)).values
    token = state_in_tests.set(((agent, state), *state_in_tests.get()))
    try:
        yield
    finally:
        state_in_tests.reset(token)


@dataclass
class ScriptedModel:
    """Replies with the step that has the run's turn number, so concurrent and resumed runs can share it.

    A step is final text, a structured output, or a list of `call(...)`. An `AssistantMessage` is sent as it
    is, and an exception is raised. `requests` keeps the last 1,000 requests.
    """

    steps: Sequence[Any]
    name: str = "scripted"
    usage: TokenUsage = TokenUsage(input_tokens=10, output_tokens=5)  # noqa: RUF009

    def __post_init__(self) -> None:
        self.requests: deque[ModelRequest] = deque(maxlen=1000)

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        self.requests.append(replace(request, messages=tuple(request.messages)))
        if request.turn >= len(self.steps):
            raise IndexError(f"the script has {len(self.steps)} steps, and the run asked for one more")
        reply = self._reply(self.steps[request.turn], structured=request.offer.output_schema is not None)
        if request.on_delta:
            for kind, text in (("thinking", reply.thinking), ("text", reply.text)):
                for piece in re.findall(r".{1,15}\b\s*|.{1,15}", text, re.DOTALL):
                    await request.on_delta(kind, piece)  # type: ignore[arg-type]
                    await asyncio.sleep(0)
        return reply

    def _reply(self, step: Any, *, structured: bool) -> AssistantMessage:
        if isinstance(step, BaseException):
            raise step
        if isinstance(step, AssistantMessage):
            return step
        calls = [step] if isinstance(step, ToolCall) else step
        if isinstance(calls, list | tuple) and calls and all(isinstance(each, ToolCall) for each in calls):
            return AssistantMessage(calls=tuple(calls), usage=self.usage, model=self.name)
        is_text = type(step) is str or (isinstance(step, str) and not structured)
        return AssistantMessage(step if is_text else _json(step), usage=self.usage, model=self.name)


def _json(value: Any) -> str:
    plain = SchemaSerializer({"type": "any"}).to_python(value, by_alias=True)
    return to_json(plain, bytes_mode="base64").decode()
