"""A run as AG-UI events, and an AG-UI request as an input or as decisions.

An AG-UI client chooses its thread's id and sends the whole transcript. Neither can be trusted, so the
conversation is found through the run id that starts the id of every message and interrupt sent from here.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ag_ui import core
from ag_ui.encoder import EventEncoder
from pydantic_core import ValidationError, from_json, to_json

from .._engine.inputs import new_id
from .._engine.journal import Call
from .._engine.results import journal_of
from .._types.outcomes import AgentPaused
from .._types.records import Decision, FailedCall, PendingCall, ToolRequest
from ..store import RunConflict, StoredRun
from .bodies import Bodies
from .decisions import Pause, calls_for_approver, resolve
from .route import invalid, invalid_value

_OUR_MESSAGE = re.compile(r"run_([0-9a-f]{32})_[0-9a-f]+")
_OUR_INTERRUPT = re.compile(r"run_([0-9a-f]{32})_([0-9]{1,9})_(.*)", re.DOTALL)
_APPROVAL = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}

_encode = EventEncoder().encode


def start_of(request: core.RunAgentInput, bodies: Bodies) -> Any:
    """The body of `POST /runs` that says the same: the last user messages, after the last run."""
    new = [*itertools.takewhile(lambda each: each.role not in ("assistant", "tool"), request.messages[::-1])]
    parts: list[Any] = []
    for message in reversed(new):
        if message.role == "user":
            parts += [message.content] if isinstance(message.content, str) else message.content
    if not parts:
        raise invalid(("body", "messages"), "missing", "The last message must be the user's")
    if not all(isinstance(part, str) or part.type == "text" for part in parts):
        raise invalid(("body", "messages"), "string_type", "Only text can be sent")
    text = "\n\n".join(part if isinstance(part, str) else part.text for part in parts)
    runs = (ours[1] for each in reversed(request.messages) if (ours := _OUR_MESSAGE.fullmatch(each.id)))
    previous = next(runs, None)
    takes_text = bodies.start.model_fields["input"].annotation is str
    try:
        return bodies.start(input=text if takes_text else from_json(text), previous_run_id=previous)
    except ValidationError as error:
        raise invalid_value(("body", "messages"), error) from None
    except ValueError:
        raise invalid(("body", "messages"), "json_invalid", "This agent takes its input as JSON") from None


def interrupted_run(entries: Sequence[core.ResumeEntry]) -> str:
    return _parse_id(entries[0], 0)[0]


def owners_right(entries: Sequence[core.ResumeEntry]) -> Callable[[StoredRun], bool]:
    """Tells whether a run's owner may give these answers."""

    def may(run: StoredRun) -> bool:
        reserved = {call.id: call for call in calls_for_approver(run)}
        for index, entry in enumerate(entries):
            if (call := reserved.get(_parse_id(entry, index)[2])) and entry.status != "cancelled":
                says_no = isinstance(entry.payload, dict) and entry.payload.get("approved") is False
                if not (call.phase == "needs_approval" and says_no):
                    return False
        return True

    return may


def decisions_of(entries: Sequence[core.ResumeEntry], paused: AgentPaused[Any]) -> Iterator[Decision]:
    pause = Pause(paused)
    for index, entry in enumerate(entries):
        where = ("body", "resume", index)
        run_id, asked, call_id = _parse_id(entry, index)
        pending, call = pause.find(call_id, (*where, "interruptId"))
        if (run_id, asked) != (paused.run_id, call.asked):
            raise RunConflict("An interrupt was answered before, so nothing was done.")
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


def _parse_id(entry: core.ResumeEntry, index: int) -> tuple[str, int, str]:
    if ours := _OUR_INTERRUPT.fullmatch(entry.interrupt_id):
        return ours[1], int(ours[2]), ours[3]
    raise invalid(("body", "resume", index, "interruptId"), "unknown_call", "No interrupt has this id")


class AgUiEvents:
    """A linked run is a step. Its calls are shown, and its text, which is for its parent, is not."""

    def __init__(
        self, request: core.RunAgentInput, run_id: str, resumed: AgentPaused[Any] | None = None
    ) -> None:
        self._their_ids: dict[str, Any] = {"thread_id": request.thread_id, "run_id": request.run_id}
        self._prefix = f"run_{run_id}_"
        self._announced = {each.call_id for each in resumed.pending} if resumed else set()
        self._steps: dict[str, str] = {}
        self._open_text: str | None = None

    def event(self, event: Any) -> Iterable[str]:
        return map(_encode, self._project(event))

    def outcome(self, outcome: Any) -> Iterable[str]:
        return map(_encode, self._end(outcome))

    def _project(self, event: Any) -> Iterator[core.BaseEvent]:
        if event.kind == "text_delta" and event.text and not event.link_path:
            if not self._open_text:
                self._open_text = self._message_id()
                yield core.TextMessageStartEvent(message_id=self._open_text, role="assistant")
            yield core.TextMessageContentEvent(message_id=self._open_text, delta=event.text)
        if event.kind in ("text_delta", "partial_output"):
            return
        if self._open_text:
            yield core.TextMessageEndEvent(message_id=self._open_text)
            self._open_text = None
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
                output = event.call.model_dump(mode="json", by_alias=True, include={"output"})["output"]
                yield from self._result(event.call, output if isinstance(output, str) else _json(output))
            case "tool_call_failed":
                yield from self._result(event.call, event.call.message)

    def _end(self, outcome: Any) -> Iterator[core.BaseEvent]:
        if outcome.status == "failed":
            yield core.RunErrorEvent(message=outcome.failure.message, code=outcome.failure.kind)
            return
        ending: Any = core.RunFinishedCancelledOutcome()
        result = None
        if outcome.status == "completed":
            ending = core.RunFinishedSuccessOutcome()
            result = outcome.model_dump(mode="json", by_alias=True, include={"final_output"})["final_output"]
        elif outcome.status == "paused":
            for pending in outcome.pending:
                yield from self._announce(pending)
            waiting = zip(outcome.pending, journal_of(outcome).waiting(), strict=True)
            interrupts = [self._interrupt(pending, call) for pending, (_, call) in waiting]
            ending = core.RunFinishedInterruptOutcome(interrupts=interrupts)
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
            yield core.ToolCallStartEvent(
                tool_call_id=call.call_id, tool_call_name=call.tool, parent_message_id=self._message_id()
            )
            yield core.ToolCallArgsEvent(tool_call_id=call.call_id, delta=_arguments(call))
            yield core.ToolCallEndEvent(tool_call_id=call.call_id)

    def _result(self, call: ToolRequest | FailedCall, content: str) -> Iterator[core.BaseEvent]:
        yield from self._announce(call)
        yield core.ToolCallResultEvent(
            message_id=self._message_id(), tool_call_id=call.call_id, content=content, role="tool"
        )

    def _interrupt(self, pending: PendingCall, call: Call) -> core.Interrupt:
        tool = call.tool
        is_approval = call.phase == "needs_approval"
        question = f"Approve {tool.ref}" if is_approval else f"What is the result of {tool.ref}"
        return core.Interrupt(
            id=f"{self._prefix}{call.asked}_{call.id}",
            reason="tool_call" if is_approval else "input_required",
            # The call may have been announced with other arguments, so the question has the present ones.
            message=f"{question} with {_arguments(pending)}?",
            tool_call_id=call.id,
            response_schema=_APPROVAL if is_approval else tool.returns.json_schema,
        )

    def _message_id(self) -> str:
        return self._prefix + new_id()[:12]


def _arguments(call: ToolRequest | FailedCall) -> str:
    """What will run, defaults included, under the names that the model uses."""
    if isinstance(call, FailedCall):
        return call.raw_kwargs or "{}"
    parameters = type(call).__rejoinder_source__.parameters  # type: ignore[attr-defined]
    dumped = call.model_dump(mode="json", by_alias=True, include={each.field for each in parameters})
    return _json({each.alias: dumped[each.field] for each in parameters if each.field in dumped})


def _json(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()
