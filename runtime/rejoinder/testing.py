"""A model for tests, which needs no network."""

import asyncio
import inspect
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from pydantic_core import SchemaSerializer, to_json

from rejoinder_compiler.api import compiled

from ._engine.driving import final_checks
from ._engine.run import Run
from ._engine.state import given_state, starting_state
from ._engine.steps.calls import NOT_AVAILABLE
from ._engine.user_code import state_in_tests
from ._journal.journal import Journal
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
    is, and an exception is raised. A function is given the request, and returns one of those. `requests`
    keeps the last 1,000 requests.

    With `strict`, the outermost run raises `AssertionError` if a step goes unused, the script runs out, or
    one of its calls is refused.
    """

    steps: Sequence[Any]
    name: str = "scripted"
    usage: TokenUsage = TokenUsage(input_tokens=10, output_tokens=5)  # noqa: RUF009
    strict: bool = False

    def __post_init__(self) -> None:
        self.requests: deque[ModelRequest] = deque(maxlen=1000)
        self._turns_asked: set[int] = set()
        if self.strict:
            final_checks.add(_check_scripts)

    async def complete(self, request: ModelRequest) -> AssistantMessage:
        self.requests.append(replace(request, messages=tuple(request.messages)))
        self._turns_asked.add(request.turn)
        if request.turn >= len(self.steps):
            raise IndexError(f"the script has {len(self.steps)} steps, and the run asked for one more")
        step = self.steps[request.turn]
        step = step(request) if inspect.isroutine(step) else step
        reply = self._reply(step, structured=request.offer.output_schema is not None)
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


_Use: TypeAlias = tuple[ScriptedModel, str, Journal | None]
"""A strict model, its agent's name, and a run of that agent, or `None` if it never ran."""

_uses_below: WeakKeyDictionary[Run, list[_Use]] = WeakKeyDictionary()
"""By the agents that a run's own code ran. An error raised there would only fail a tool's call."""


def _check_scripts(run: Run) -> None:
    if run.parent:  # a link is checked with its tree
        return
    top = run
    while top.above:
        top = top.above
    uses = [*_uses_below.pop(run, ()), *_uses_in(run.agent, run.journal, None, set())]
    if top is not run:
        _uses_below.setdefault(top, []).extend(uses)
    elif faults := [*_faults_of(run, uses)]:
        raise AssertionError("\n".join(faults)) from run.journal.exception


def _faults_of(run: Run, uses: list[_Use]) -> Iterator[str]:
    scripts: dict[int, tuple[ScriptedModel, str, list[Journal]]] = {}
    for model, name, journal in uses:
        scripts.setdefault(id(model), (model, name, []))[2].extend([journal] if journal else [])
    was_resumed = run.journal.began_at > 0  # so an earlier step may have been asked of another object
    for model, name, journals in scripts.values():
        for journal in journals:
            yield from _faults_in_calls(journal)
            if journal.turn >= len(model.steps) and isinstance(journal.exception, IndexError):
                yield f"{journal.agent.ir.name}: {journal.exception}"
        reached = max((_steps_reached(model, journal) for journal in journals), default=0)
        for turn, step in enumerate(model.steps if run.journal.status != "paused" else ()):
            if turn >= reached or not (was_resumed or turn in model._turns_asked):
                yield f"{name}: step {turn} was not used: {step!r}"


def _uses_in(agent: Any, journal: Journal | None, inherited: Any, seen: set[int]) -> Iterator[_Use]:
    if agent is None or (id(agent) in seen and not journal):
        return
    seen.add(id(agent))
    declared, chosen = compiled(type(agent)).ir, agent.model or inherited
    for model in chosen if isinstance(chosen, list | tuple) else [chosen]:
        if isinstance(model, ScriptedModel) and model.strict:
            yield model, declared.name, journal
    calls = [*journal.calls.values()] if journal else []
    for link in declared.links:
        runs = [each.child for each in calls if each.name == link.name]
        for linked in runs or [None]:
            yield from _uses_in(getattr(agent, link.name), linked, chosen, seen)


def _faults_in_calls(journal: Journal) -> Iterator[str]:
    for each in journal.calls.values():
        is_refused = each.kind in ("unknown_tool", "invalid_arguments") or each.message == NOT_AVAILABLE
        if is_refused and not each.asker:
            yield f"{journal.agent.ir.name}: step {each.turn} called `{each.name}`. {each.result}"


def _steps_reached(model: ScriptedModel, journal: Journal) -> int:
    """A step that raised, or whose reply a hook refused, was used though its turn did not end."""
    turn = journal.turn
    step = model.steps[turn] if turn < len(model.steps) else None
    has_raised = journal.failure and (isinstance(step, BaseException) or inspect.isroutine(step))
    return turn + bool(has_raised or any(each.turn == turn for each in journal.model_calls))


def _json(value: Any) -> str:
    plain = SchemaSerializer({"type": "any"}).to_python(value, by_alias=True)
    return to_json(plain, bytes_mode="base64").decode()
