"""The state that a run starts from: a new conversation, an earlier one, or a pause."""

import dataclasses
import os
import threading
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import ValidationError

from rejoinder_compiler.api import CompiledAgent
from rejoinder_compiler.values.api import describe, snapshot

from .._types.errors import ResumeError
from .._types.outcomes import AgentOutcome, state_of
from .._types.records import Decision
from ..messages import Media, UserMessage, encodable
from .calls import succeed
from .results import tool_of
from .state import Call, RunState

_taking_a_pause = threading.Lock()


@dataclasses.dataclass(frozen=True, slots=True)
class Validated:
    """An input that has passed its type's validators, which must not change it a second time."""

    value: Any


def new_id() -> str:
    return os.urandom(16).hex()


def user_message(agent: CompiledAgent, input: Any) -> tuple[Any, UserMessage]:
    """The `Input` model, if that is what was given, and the message for the model."""
    is_validated = isinstance(input, Validated)
    input = input.value if is_validated else input
    input = [input] if isinstance(input, str | Media) else input
    if isinstance(input, Sequence) and input and all(isinstance(part, str | Media) for part in input):
        return None, UserMessage(tuple(encodable(part) if isinstance(part, str) else part for part in input))
    declared = agent.ir.input
    if declared.annotation is str:
        raise TypeError(
            f"{agent.ir.name} takes text, or a list of text and Media, not {type(input).__name__}"
        )
    input = snapshot(input if is_validated else declared.check(input))
    return input, UserMessage((declared.dump_json(input),))


def start(agent: CompiledAgent, input: Any, previous: AgentOutcome[Any] | None) -> RunState:
    """A new run. An input that is a function is left for the loop to call."""
    state = RunState(agent, new_id(), new_id(), [])
    if previous is not None:
        earlier = state_of(previous, ResumeError)
        if earlier.status == "paused":
            raise ResumeError("`previous` is paused; go on with `agent.resume(paused, decisions)`")
        state.session_id, state.messages = earlier.session_id, [*earlier.messages]
        state.first_new = len(earlier.messages)
    if not callable(input):
        state.input, message = user_message(agent, input)
        state.messages.append(message)
    return state


def decide(
    agent: CompiledAgent, paused: AgentOutcome[Any], decisions: Decision | Iterable[Decision]
) -> RunState:
    """A copy of a paused run with the decisions applied. The pause itself is not taken yet."""
    before = state_of(paused, ResumeError)
    if before.status != "paused":
        raise ResumeError(
            f"this run is {before.status}, not paused; go on with `agent.run(input, previous=...)`"
        )
    if before.link_path:
        raise ResumeError("this is a linked run; resume the outcome of the top agent")
    if before.agent is not agent and (
        before.agent.cls not in agent.cls.__mro__ or agent.difference_from(before.agent)
    ):
        raise ResumeError(f"this run belongs to {before.agent.ir.name}, not {agent.ir.name}")
    state = before.fork()
    waiting = {call.id: (owner, call) for owner, call in state.waiting()}
    for decision in [decisions] if isinstance(decisions, Decision) else decisions:
        if not isinstance(decision, Decision):
            raise TypeError("make decisions with a pending call's approve(), deny(reason) or resolve(value)")
        owner, call = waiting.pop(decision.call_id, (None, None))
        if owner is None or call is None or decision.ticket != (owner.run_id, call.asked):
            raise ResumeError(
                f"the decision on call {decision.call_id} was used before, or is from another run"
            )
        _apply(decision, call)
    _wake(state)
    return state


def take_pause(paused: AgentOutcome[Any]) -> None:
    state = state_of(paused)
    with _taking_a_pause:
        if state.resumed:
            raise ResumeError("this pause was already resumed; use the outcome that `resume` gave")
        state.resumed = True


def _apply(decision: Decision, call: Call) -> None:
    tool = tool_of(call)
    if decision.kind == "deny":
        call.fail(
            "denied", f"The call was denied: {decision.value}" if decision.value else "The call was denied."
        )
    elif call.phase == "needs_approval":
        if decision.kind != "approve":
            raise ResumeError(f"call {call.id} to {tool.ref} waits for approval: approve or deny it")
        call.phase = "approved"
    elif decision.kind != "resolve":
        raise ResumeError(f"call {call.id} to {tool.ref} waits for a result: resolve or deny it")
    else:
        check = tool.returns.check_json if decision.value_is_json else tool.returns.check
        try:
            succeed(call, check(decision.value))
        except ValueError as error:
            reason = describe(error) if isinstance(error, ValidationError) else "It has no JSON form"
            raise ResumeError(f"the value for call {call.id} does not fit {tool.ref}. {reason}") from error


def _wake(state: RunState) -> bool:
    """Mark the linked runs that a decision reached, so that the loop enters only those."""
    reached = [
        _wake(call.child)
        if call.child and call.phase == "linked"
        else call.phase == "approved" or not call.reported
        for call in state.open_calls
        if call.phase not in ("needs_approval", "needs_result")
    ]
    if any(reached):
        state.status = None
    return any(reached)
