"""Turns a version 1 checkpoint, which held each run's last state, into the entries that add up to it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Discriminator, Field

from .._journal import entries
from .._journal.journal import Entry
from .._types.errors import CheckpointError
from .._types.outcomes import Failure, Status
from .._types.records import CallFailureKind, WaitingFor
from ..messages import Message, TokenUsage
from .format import CONFIG, ENTRY_NAMES, FORMAT, Checkpoint


class _Saved(BaseModel):
    model_config = CONFIG


class _Reply(_Saved):
    tokens: TokenUsage
    model: str | None
    provider: str | None
    cost_usd: float | None
    duration_ms: float


class _Call(_Saved):
    id: str
    name: str
    turn: int
    text: str
    decoded: str
    private: bool
    phase: Literal["needs_approval", "needs_result", "linked", "done", "failed"]
    asked: int
    duration_ms: float
    result: str
    kind: CallFailureKind | None
    message: str
    sensitive: bool
    arguments: dict[str, Any]
    output: Any
    child: "_Run | None"


class _Run(_Saved):
    run_id: str
    session_id: str
    status: Status
    instructions: str | None
    messages: list[Annotated[Message, Discriminator("role")]]
    first_new: int = Field(ge=0)
    answered: int = Field(ge=0)
    output_retries: int
    duration_ms: float
    answer: str
    failure: Failure | None
    input: Any
    output: Any
    replies: list[_Reply]
    calls: list[_Call]


class _Checkpoint(_Saved):
    format: str
    version: int
    agent: str
    run: _Run


def migrate(text: str) -> Checkpoint:
    saved = _Checkpoint.model_validate_json(text)
    top = saved.run
    runs = [top]
    for run in runs:
        runs += [call.child for call in run.calls if call.child]
    return Checkpoint.model_construct(
        format=FORMAT,
        version=saved.version,  # its values are still plain JSON
        agent=saved.agent,
        session_id=top.session_id,
        run_id=top.run_id,
        history=[{message.role: message} for message in top.messages[: top.first_new]],
        journals={run.run_id: [{ENTRY_NAMES[type(each)]: each} for each in _entries(run)] for run in runs},
    )


def _entries(run: _Run) -> Iterator[Entry]:
    messages = run.messages[run.first_new :]
    asked = [call.id for message in messages if message.role == "assistant" for call in message.calls]
    calls = {call.id: call for call in run.calls}
    is_waiting = any(call.phase not in ("done", "failed") for call in run.calls)
    if asked != [*calls] or is_waiting != (run.status == "paused"):
        raise CheckpointError(f"the checkpoint is damaged: run {run.run_id!r} contradicts its own status")
    yield entries.Began()
    if run.instructions is not None:
        yield entries.Instructed(run.instructions)
    for turn, reply in enumerate(run.replies):
        yield entries.ModelCalled(**dict(reply), turn=turn, is_priced=True)
    retries = 0
    for index, message in enumerate(messages):
        if message.role == "user" and index == 0:
            yield entries.Prompted(message, run.input)
        elif message.role == "user":
            retries += 1
            yield entries.SentBack(message, is_retry=retries <= run.output_retries)
        elif message.role == "assistant":
            made = [calls[each.id] for each in message.calls]
            private = tuple(call.id for call in made if call.private)
            yield entries.Replied(message, private, tuple(call.id for call in made if call.sensitive))
            for call in made:
                yield from _call_entries(call)
    if run.status == "completed":
        yield entries.Answered(run.answer, run.output)
    yield entries.Ended(run.status, run.duration_ms, run.failure)


def _call_entries(call: _Call) -> Iterator[Entry]:
    if call.child:
        yield entries.Linked(call.id, call.child.run_id)
        if call.phase != "linked":
            yield entries.LinkEnded(call.id, call.phase == "done", call.result, call.duration_ms)
        return
    if call.asked:
        waiting_for: WaitingFor = "result" if call.phase == "needs_result" else "approval"
        yield entries.Waiting(call.id, waiting_for, call.asked, call.arguments)
    if call.phase == "done":
        yield entries.Started(call.id, call.arguments)
        yield entries.Succeeded(call.id, call.result, call.output, call.duration_ms)
    elif call.kind:
        yield entries.CallFailed(call.id, call.kind, call.message, call.result, call.duration_ms)
