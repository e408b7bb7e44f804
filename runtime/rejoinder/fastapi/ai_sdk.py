"""A run as the AI SDK's UI message stream, and a request of `useChat` as an input or as decisions.

A run is one assistant message, which grows when the run is resumed.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypeAlias

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from .._types.outcomes import AgentPaused
from .._types.records import Decision, FailedCall, ToolRequest
from ..store import HeldRun, RunConflict, StoredRun
from .chat import (
    MESSAGES,
    Chat,
    Question,
    Speech,
    arguments_of,
    dumped,
    json_text,
    message_id,
    questions_of,
    run_of_message,
)
from .decisions import Pause, calls_for_approver, comparable, resolve
from .route import Location, invalid

Chunk: TypeAlias = dict[str, Any]

FRONT_END = "the AI SDK's `useChat`"
EXAMPLE = {"messages": [{"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hello."}]}]}


class _Sent(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class UIApproval(_Sent):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class UIPart(_Sent):
    """What is read of a message's part: the user's text, or the answer to a call."""

    type: str
    text: str = ""
    tool_call_id: str = ""
    state: str = ""
    provider_executed: bool | None = None
    input: Any = None
    output: Any = None
    error_text: str | None = None
    approval: UIApproval | None = None

    @property
    def has_ended(self) -> bool:
        return self.state.startswith("output-")

    @property
    def decision(self) -> Literal["approve", "deny", "resolve"] | None:
        """Each result that the server has sent, or taken, is marked `providerExecuted`."""
        if self.state == "approval-responded" and self.approval and self.approval.approved is not None:
            return "approve" if self.approval.approved else "deny"
        if self.provider_executed:
            return None
        return (
            "resolve"
            if self.state == "output-available"
            else "deny"
            if self.state == "output-error"
            else None
        )


class UIMessage(_Sent):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[UIPart]


class UIRequest(_Sent):
    """What `useChat` posts. The chat's id, and anything else, is ignored."""

    messages: list[UIMessage] = Field(min_length=1)
    message_id: str | None = Field(None, description="The message to go on with, if it is not the last.")


Body = UIRequest


async def answer(chat: Chat, body: Body) -> Response:
    named = (index for index, each in enumerate(body.messages) if each.id == body.message_id)
    index = next(named, len(body.messages) - 1)
    message, name = body.messages[index], chat.access.agent_name
    run_id = run_of_message(message.id) if message.role == "assistant" else None
    calls = {part.tool_call_id: part for part in message.parts if run_id and part.tool_call_id}
    decided = [
        ((*MESSAGES, index, "parts", place), part)
        for place, part in enumerate(message.parts)
        if calls.get(part.tool_call_id) is part and part.decision
    ]
    if run_id and decided:
        paused = await chat.caller.to_decide(run_id, lambda run: _is_owners_right(run, calls))
        run = await chat.resume(paused, _decisions_of(decided, paused.pause))
    elif run_id and not all(part.has_ended for part in calls.values()):  # someone else may have decided
        run = await chat.caller.reach(run_id)
    else:
        run = await chat.start(body.messages, lambda each: each.parts)
        run_id, calls = None, {}
    chunks = _Chunks(name, run, message.id if run_id else message_id(run.run_id), calls)
    response = chat.events(run, chunks)
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"
    return response


def _is_owners_right(run: StoredRun, calls: dict[str, UIPart]) -> bool:
    reserved = {call.id for call in calls_for_approver(run)}
    return not any(
        part.decision == "approve" or (part.decision == "resolve" and id in reserved)
        for id, part in calls.items()
    )


def _decisions_of(decided: Sequence[tuple[Location, UIPart]], paused: AgentPaused[Any]) -> Iterator[Decision]:
    pause = Pause(paused)
    for where, part in decided:
        pending, call = pause.find(part.tool_call_id, (*where, "toolCallId"))
        if part.state == "approval-responded" and (approval := part.approval):
            Question.parse(approval.id, (*where, "approval", "id")).check(paused, call)
            reason = approval.reason
        else:
            reason = part.error_text
        if part.decision == "deny":
            yield pending.deny(reason or "")
        elif (part.decision == "approve") != (pending.waiting_for == "approval"):
            raise invalid(
                (*where, "state"), "wrong_decision", f"This call waits for its {pending.waiting_for}"
            )
        elif part.decision == "resolve":
            yield resolve(pending, call, part.output, (*where, "output"))
        elif comparable(json_text(part.input)) == comparable(json_text(arguments_of(pending))):
            yield pending.approve()
        else:
            raise RunConflict(
                f"The input of {pending.tool_ref} is not the one that waits, so nothing was done."
            )


class _Chunks:
    """`shown` is the calls that the client says it has. It decides only what need not be sent again."""

    def __init__(self, agent: str, run: HeldRun | StoredRun, id: str, shown: dict[str, UIPart]) -> None:
        self._agent = agent
        self._speech = Speech(run, with_json=False)
        self._shown = shown
        self._announced = set(shown)
        self._start: Chunk | None = {
            "type": "start",
            "messageId": id,
            "messageMetadata": {"run_id": run.run_id, "status": "running"},
        }
        self._text_id = ""
        self._step: list[Chunk] | None = None
        """What the open step holds besides text."""

    def event(self, event: Any) -> Iterable[str]:
        return self._encode(self._project(event))

    def outcome(self, outcome: Any) -> Iterable[str]:
        yield from self._encode(self._end(outcome))
        yield "data: [DONE]\n\n"

    def _encode(self, chunks: Iterable[Chunk]) -> Iterator[str]:
        if self._start:
            chunks, self._start = [self._start, *chunks], None
        return (f"data: {json_text(chunk)}\n\n" for chunk in chunks)

    def _project(self, event: Any) -> Iterator[Chunk]:
        for change in self._speech.read(event):
            yield from self._text(change, event.text if change == "delta" else "")
        match event.kind:
            case "tool_call_start":
                yield from self._announce(event.call)
            case "tool_call_end" | "tool_call_failed":
                yield from self._result(event.call)
            case "state_changed":
                yield self._kept({"type": "data-state", "id": "state", "data": dumped(event, "state")})

    def _text(self, change: str, text: str) -> Iterator[Chunk]:
        match change:
            case "delta":
                yield {"type": "text-delta", "id": self._text_id, "delta": text}
            case "start":
                yield from self._finish_step()
                self._step, self._text_id = [], str(int(self._text_id or 0) + 1)
                yield from ({"type": "start-step"}, {"type": "text-start", "id": self._text_id})
            case "end":
                yield {"type": "text-end", "id": self._text_id}
            case "reject" if self._step is not None:  # only a whole step can be taken back
                yield from ({"type": "reset-step"}, *self._step)

    def _kept(self, chunk: Chunk) -> Chunk:
        if self._step is not None:
            self._step.append(chunk)
        return chunk

    def _finish_step(self) -> Iterator[Chunk]:
        if self._step is not None:
            yield {"type": "finish-step"}

    def _about(self, call: ToolRequest | FailedCall, type: str, **fields: Any) -> Chunk:
        return self._kept({"type": type, "toolCallId": call.call_id, **fields})

    def _input(self, call: ToolRequest, *, is_ours: bool = True) -> Chunk:
        """`useChat` asks the page for the result of a call that is not `providerExecuted`."""
        self._announced.add(call.call_id)
        name = call.tool_ref.removeprefix(f"{self._agent}.")
        input = arguments_of(call)
        return self._about(call, "tool-input-available", toolName=name, input=input, providerExecuted=is_ours)

    def _announce(self, call: ToolRequest) -> Iterator[Chunk]:
        if call.call_id not in self._announced:
            yield self._input(call)

    def _result(self, call: ToolRequest | FailedCall) -> Iterator[Chunk]:
        shown = self._shown.get(call.call_id)
        if shown and shown.has_ended and not shown.decision:
            return
        approval = shown.approval if shown and shown.state.startswith("approval-") else None
        is_denied = isinstance(call, FailedCall) and call.kind == "denied"
        if approval and approval.approved is None:  # it was decided elsewhere
            yield {"type": "tool-approval-response", "approvalId": approval.id, "approved": not is_denied}
        if isinstance(call, ToolRequest):
            yield from self._announce(call)
            yield self._about(
                call, "tool-output-available", output=dumped(call, "output"), providerExecuted=True
            )
        elif approval and is_denied:
            yield self._about(call, "tool-output-denied")
        elif call.call_id in self._announced:
            yield self._about(call, "tool-output-error", errorText=call.message, providerExecuted=True)
        else:  # its name and its arguments may fit none of the exported types
            fields = {"toolName": call.tool, "input": call.raw_kwargs, "errorText": call.message}
            yield self._about(call, "tool-input-error", **fields, dynamic=True, providerExecuted=True)

    def _questions(self, paused: AgentPaused[Any]) -> Iterator[Chunk]:
        for question, pending, _ in questions_of(paused):
            shown = self._shown.get(pending.call_id)
            if pending.waiting_for == "result":
                if not (shown and shown.state == "input-available"):
                    yield self._input(pending, is_ours=False)
            elif not (shown and shown.approval and shown.approval.id == question.id):
                yield self._input(pending)
                yield self._about(pending, "tool-approval-request", approvalId=question.id)

    def _end(self, outcome: Any) -> Iterator[Chunk]:
        if outcome.status == "paused":
            yield from self._questions(outcome)
        elif outcome.status == "completed":
            answer = dumped(outcome, "final_output")
            if text := self._speech.unsaid(answer):
                yield from (chunk for each in ("start", "delta", "end") for chunk in self._text(each, text))
            elif not isinstance(answer, str):
                yield {"type": "data-output", "id": "output", "data": answer}
        yield from self._finish_step()
        failure = {"failure": dumped(outcome, "failure")} if outcome.status == "failed" else {}
        yield {"type": "message-metadata", "messageMetadata": {"status": outcome.status, **failure}}
        if failure:
            yield {"type": "error", "errorText": outcome.failure.message}
        elif outcome.status == "cancelled":
            yield {"type": "abort"}
        else:
            yield {"type": "finish", "finishReason": "tool-calls" if outcome.status == "paused" else "stop"}
