"""A run as AG-UI events, and an AG-UI request as an input or as decisions."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from fastapi import Response

from .._types.outcomes import AgentPaused
from .._types.records import Decision, FailedCall, ToolRequest
from ..store import HeldRun, StoredRun
from .chat import Chat, Question, Speech, arguments_of, dumped, json_text, message_id, questions_of
from .decisions import Pause, calls_for_approver, resolve
from .route import invalid

Body = core.RunAgentInput
FRONT_END = "an AG-UI front end"
EXAMPLE = {"threadId": "chat", "runId": "1", "messages": [{"id": "1", "role": "user", "content": "Hello."}]}

_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}

_encode = EventEncoder().encode


async def answer(chat: Chat, body: Body) -> Response:
    if not (entries := body.resume):
        started = await chat.start(body.messages, _parts_of)
        return chat.events(started, _Events(body, started))
    run = await chat.caller.to_decide(_question(entries[0], 0).run_id, _owners_right(entries))
    resumed = await chat.resume(run, _decisions_of(entries, run.pause))
    return chat.events(resumed, _Events(body, resumed, run.pause))


def _parts_of(message: core.UserMessage) -> Sequence[Any]:
    return [message.content] if isinstance(message.content, str) else message.content


def _owners_right(entries: Sequence[core.ResumeEntry]) -> Callable[[StoredRun], bool]:
    """Tells whether a run's owner may give these answers."""

    def may(run: StoredRun) -> bool:
        reserved = {call.id: call for call in calls_for_approver(run)}
        for index, entry in enumerate(entries):
            if (call := reserved.get(_question(entry, index).call_id)) and entry.status != "cancelled":
                says_no = isinstance(entry.payload, dict) and entry.payload.get("approved") is False
                if not (call.phase == "needs_approval" and says_no):
                    return False
        return True

    return may


def _decisions_of(entries: Sequence[core.ResumeEntry], paused: AgentPaused[Any]) -> Iterator[Decision]:
    pause = Pause(paused)
    for index, entry in enumerate(entries):
        where = ("body", "resume", index)
        question = _question(entry, index)
        pending, call = pause.find(question.call_id, (*where, "interruptId"))
        question.check(paused, call)
        payload = entry.payload
        if entry.status == "cancelled":
            yield pending.deny()
        elif pending.waiting_for == "result":
            yield resolve(pending, call, payload, (*where, "payload"))
        elif not (isinstance(payload, dict) and isinstance(payload.get("approved"), bool)):
            raise invalid((*where, "payload", "approved"), "bool_type", "Input should be true or false")
        elif payload.get("editedArgs") is not None:
            message = "Arguments cannot be edited: deny the call, and give a reason"
            raise invalid((*where, "payload", "editedArgs"), "extra_forbidden", message)
        else:
            yield pending.approve() if payload["approved"] else pending.deny(str(payload.get("reason") or ""))


def _question(entry: core.ResumeEntry, index: int) -> Question:
    return Question.parse(entry.interrupt_id, ("body", "resume", index, "interruptId"))


class _Events:
    """A linked run is a step."""

    def __init__(
        self, request: Body, run: HeldRun | StoredRun, resumed: AgentPaused[Any] | None = None
    ) -> None:
        self._their_ids: dict[str, Any] = {"thread_id": request.thread_id, "run_id": request.run_id}
        self._run_id = run.run_id
        self._speech = Speech(run, with_json=True)
        self._announced = {each.call_id for each in resumed.pending} if resumed else set()
        self._steps: dict[str, str] = {}
        self._text_id = ""

    def event(self, event: Any) -> Iterable[str]:
        return map(_encode, self._project(event))

    def outcome(self, outcome: Any) -> Iterable[str]:
        return map(_encode, self._end(outcome))

    def _project(self, event: Any) -> Iterator[core.BaseEvent]:
        for change in self._speech.read(event):
            yield self._text(change, event.text if change == "delta" else "")
        match event.kind:
            case "agent_start" if not event.link_path:
                yield core.RunStartedEvent(**self._their_ids)
            case "agent_start":
                yield core.StepStartedEvent(step_name=self._open_step(event))
            case "agent_end" if event.link_path:
                yield core.StepFinishedEvent(step_name=self._steps.pop(event.run_id))
            case "tool_call_start":
                yield from self._announce(event.call)
            case "tool_call_end":
                output = dumped(event.call, "output")
                yield from self._result(event.call, output if isinstance(output, str) else json_text(output))
            case "tool_call_failed":
                yield from self._result(event.call, event.call.message)
            case "state_changed":
                yield core.StateSnapshotEvent(snapshot=dumped(event, "state"))

    def _text(self, change: str, text: str) -> core.BaseEvent:
        match change:
            case "delta":
                return core.TextMessageContentEvent(message_id=self._text_id, delta=text)
            case "start":
                self._text_id = message_id(self._run_id)
                return core.TextMessageStartEvent(message_id=self._text_id, role="assistant")
            case "end":
                return core.TextMessageEndEvent(message_id=self._text_id)
        return core.CustomEvent(name="output_rejected", value={"messageId": self._text_id})

    def _say(self, text: str) -> Iterator[core.BaseEvent]:
        if text:
            yield from (self._text(change, text) for change in ("start", "delta", "end"))

    def _end(self, outcome: Any) -> Iterator[core.BaseEvent]:
        if outcome.status == "failed":
            if outcome.failure.kind == "blocked":
                # With no message after it, the blocked text would be part of every later input.
                yield from self._say(outcome.failure.message or "Blocked.")
            yield core.RunErrorEvent(message=outcome.failure.message, code=outcome.failure.kind)
            return
        ending: Any = core.RunFinishedCancelledOutcome()
        result = None
        if outcome.status == "completed":
            ending, result = core.RunFinishedSuccessOutcome(), dumped(outcome, "final_output")
            yield from self._say(self._speech.unsaid(result))
        elif outcome.status == "paused":
            for pending in outcome.pending:
                yield from self._announce(pending)
            ending = core.RunFinishedInterruptOutcome(interrupts=[*_interrupts(outcome)])
        yield core.RunFinishedEvent(**self._their_ids, result=result, outcome=ending)

    def _open_step(self, event: Any) -> str:
        """Steps that are open together need different names."""
        path = ".".join(event.link_path)
        names = itertools.chain([path], (f"{path} ({number})" for number in itertools.count(2)))
        taken = set(self._steps.values())
        return self._steps.setdefault(event.run_id, next(name for name in names if name not in taken))

    def _announce(self, call: ToolRequest | FailedCall) -> Iterator[core.BaseEvent]:
        if call.call_id not in self._announced:
            self._announced.add(call.call_id)
            text = call.raw_kwargs if isinstance(call, FailedCall) else json_text(arguments_of(call))
            yield core.ToolCallStartEvent(
                tool_call_id=call.call_id,
                tool_call_name=call.tool,
                parent_message_id=message_id(self._run_id),
            )
            yield core.ToolCallArgsEvent(tool_call_id=call.call_id, delta=text or "{}")
            yield core.ToolCallEndEvent(tool_call_id=call.call_id)

    def _result(self, call: ToolRequest | FailedCall, content: str) -> Iterator[core.BaseEvent]:
        yield from self._announce(call)
        yield core.ToolCallResultEvent(
            message_id=message_id(self._run_id), tool_call_id=call.call_id, content=content, role="tool"
        )


def _interrupts(paused: AgentPaused[Any]) -> Iterator[core.Interrupt]:
    for question, pending, call in questions_of(paused):
        tool, is_approval = call.tool, call.phase == "needs_approval"
        opening = f"Approve {tool.ref}" if is_approval else f"What is the result of {tool.ref}"
        yield core.Interrupt(
            id=question.id,
            reason="tool_call" if is_approval else "input_required",
            # The call may have been announced with other arguments, so the question has the present ones.
            message=f"{opening} with {json_text(arguments_of(pending))}?",
            tool_call_id=call.id,
            response_schema=_APPROVAL if is_approval else tool.returns.json_schema,
        )
