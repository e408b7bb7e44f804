"""All that can happen in a run, and what each thing changes.

These classes are also the stored format. Give a new field a default, and never change a default.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeAlias

from .._types.outcomes import Failure, Status
from .._types.records import CallFailureKind, WaitingFor
from .._types.usage import ModelCall
from ..messages import AssistantMessage, Media, Message, UserMessage, encodable
from .journal import Call, Entry, Journal

Add: TypeAlias = Callable[[Journal, Entry], None]

MAY_HAVE_RUN = "The call was cut off. It may or may not have taken effect."
NOT_RUN = "The run ended before this call ran."


@dataclass(slots=True, eq=False, repr=False)
class Began:
    """The run starts, or goes on after a pause."""

    def apply(self, journal: Journal) -> None:
        journal.status, journal.began_at = None, len(journal.entries)


@dataclass(slots=True, eq=False, repr=False)
class Prompted:
    message: UserMessage | None
    """`None` if the conversation goes on with no new message."""
    input: Any = None
    """The agent's `Input` model, if the message was made from one."""

    def apply(self, journal: Journal) -> None:
        journal.is_prompted, journal.prompt, journal.input = True, self.message, self.input
        if self.message:
            journal.messages.append(self.message)


@dataclass(slots=True, eq=False, repr=False)
class Instructed:
    instructions: str

    def apply(self, journal: Journal) -> None:
        journal.instructions = self.instructions


@dataclass(slots=True, eq=False, repr=False)
class StateSet:
    values: dict[str, Any]
    """Those that changed, by name."""
    is_start: bool = False

    def apply(self, journal: Journal) -> None:
        journal.state = journal.state | self.values


class ModelCalled(ModelCall):
    __slots__ = ()

    def apply(self, journal: Journal) -> None:
        journal.model_calls.append(self)


@dataclass(slots=True, eq=False, repr=False)
class Replied:
    """The model's turn. Its calls are open from here on."""

    message: AssistantMessage
    private: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    """Call ids. They are filled in when it is saved, so that a later change to the agent reveals nothing."""
    withheld: tuple[str, ...] = ()
    """The tools that a hook kept from this reply's searches and scripts."""

    def apply(self, journal: Journal) -> None:
        journal.messages.append(self.message)
        for sent in self.message.calls:
            flags = sent.id in self.private, sent.id in self.sensitive
            journal.unanswered.append(
                journal.open(sent.id, sent.name, sent.arguments, sent.decoded or sent.arguments, *flags)
            )
        journal.results_due, journal.withheld = len(journal.unanswered), self.withheld
        journal.turn += 1


@dataclass(slots=True, eq=False, repr=False)
class Called:
    """Code makes a call."""

    call_id: str
    name: str
    asker: str
    key: str = ""
    text: str = ""
    private: bool = False
    sensitive: bool = False

    def apply(self, journal: Journal) -> None:
        call = journal.open(self.call_id, self.name, self.text, self.text, self.private, self.sensitive)
        call.asker, call.key, call.asked_at = self.asker, self.key, len(journal.entries)
        journal.calls_from_code += self.asker == "code"
        if script := journal.calls.get(self.asker):
            call.turn, script.made = script.turn, [*script.made, call]


@dataclass(slots=True, eq=False, repr=False)
class Dropped:
    """The code that made a call stops waiting for it."""

    call_id: str
    after_ms: float

    def apply(self, journal: Journal) -> None:
        journal.calls[self.call_id].dropped_after_ms = self.after_ms


@dataclass(slots=True, eq=False, repr=False)
class SentBack:
    """The model is asked to answer again."""

    message: UserMessage
    is_retry: bool = True
    """Whether it counts towards `max_output_retries`."""

    def apply(self, journal: Journal) -> None:
        journal.messages.append(self.message)
        journal.output_retries += self.is_retry


@dataclass(slots=True, eq=False, repr=False)
class Waiting:
    call_id: str
    waiting_for: WaitingFor
    asked: int
    arguments: dict[str, Any]

    def apply(self, journal: Journal) -> None:
        call = journal.unfinished[self.call_id]
        call.phase = "needs_approval" if self.waiting_for == "approval" else "needs_result"
        call.asked, call.arguments = self.asked, self.arguments


@dataclass(slots=True, eq=False, repr=False)
class Approved:
    call_id: str

    def apply(self, journal: Journal) -> None:
        journal.unfinished[self.call_id].phase = "approved"


@dataclass(slots=True, eq=False, repr=False)
class Started:
    """A tool is about to run."""

    call_id: str
    arguments: dict[str, Any]

    def apply(self, journal: Journal) -> None:
        call = journal.unfinished[self.call_id]
        call.phase, call.arguments, call.started_at = "running", self.arguments, perf_counter()


@dataclass(slots=True, eq=False, repr=False)
class Succeeded:
    call_id: str
    result: str
    """What the model is told."""
    output: Any = None
    duration_ms: float = 0.0
    media: tuple[Media, ...] = ()
    """What the model is shown."""

    def apply(self, journal: Journal) -> None:
        journal.unfinished[self.call_id].media = self.media
        journal.finish(self.call_id, "done", self.result, self.duration_ms).output = self.output


@dataclass(slots=True, eq=False, repr=False)
class BuiltInSucceeded:
    """A search or a script, which has a result for the model and no record."""

    call_id: str
    result: str
    duration_ms: float = 0.0
    media: tuple[Media, ...] = ()

    def apply(self, journal: Journal) -> None:
        journal.unfinished[self.call_id].media = self.media
        journal.finish(self.call_id, "done", self.result, self.duration_ms)


@dataclass(slots=True, eq=False, repr=False)
class CallFailed:
    call_id: str
    kind: CallFailureKind
    message: str
    result: str | None = None
    """What the model is told, if that is not `message`."""
    duration_ms: float = 0.0
    exception: Any = None
    """Never saved."""

    def apply(self, journal: Journal) -> None:
        call = journal.finish(self.call_id, "failed", self.result or self.message, self.duration_ms)
        call.kind, call.message, call.exception = self.kind, self.message, self.exception


@dataclass(slots=True, eq=False, repr=False)
class Linked:
    """A linked run starts, with a journal of its own."""

    call_id: str
    run_id: str
    history: tuple[Message, ...] = ()

    def apply(self, journal: Journal) -> None:
        call = journal.unfinished[self.call_id]
        assert call.target and call.target.link
        agent, path = journal.agent.target(call.target.link), (*journal.link_path, call.name)
        call.phase, call.child = "linked", Journal(agent, self.run_id, journal.session_id, self.history, path)
        call.child.is_under_input_hook = journal.is_under_input_hook or not journal.is_prompted


@dataclass(slots=True, eq=False, repr=False)
class LinkEnded:
    call_id: str
    completed: bool
    result: str
    duration_ms: float

    def apply(self, journal: Journal) -> None:
        journal.finish(self.call_id, "done" if self.completed else "failed", self.result, self.duration_ms)


@dataclass(slots=True, eq=False, repr=False)
class Answered:
    text: str | None = None
    """The output as a parent's model is told it. `None` stands for the last reply, word for word."""
    output: Any = None
    is_said: bool = False
    """No model wrote it, so it is added to the transcript."""

    def apply(self, journal: Journal) -> None:
        if self.is_said:
            journal.messages.append(AssistantMessage(self.text or ""))
        if self.text is None:
            assert journal.messages[-1].role == "assistant"
            journal.answer = journal.output = journal.messages[-1].text
        else:
            journal.answer, journal.output = self.text, self.output


@dataclass(slots=True, eq=False, repr=False)
class Stopped:
    """The run will fail once the steps under way have finished, even if it is recovered before then."""

    failure: Failure

    def apply(self, journal: Journal) -> None:
        journal.stopped_by = self.failure


@dataclass(slots=True, eq=False, repr=False)
class Ended:
    status: Status
    duration_ms: float = 0.0
    """Since it last began."""
    failure: Failure | None = None
    exception: Any = None
    """Never saved."""

    def apply(self, journal: Journal) -> None:
        journal.status, journal.failure, journal.exception = self.status, self.failure, self.exception
        journal.duration_ms += self.duration_ms


def elapsed_ms(started_at: float | None) -> float:
    return 0.0 if started_at is None else (perf_counter() - started_at) * 1000


def failed(
    call: Call,
    kind: CallFailureKind,
    message: str,
    result: str | None = None,
    exception: BaseException | None = None,
) -> CallFailed:
    return CallFailed(call.id, kind, encodable(message), result, elapsed_ms(call.started_at), exception)


def link_ended(call: Call, child: Journal) -> LinkEnded:
    if child.status == "completed":
        return LinkEnded(call.id, True, child.answer or "", child.duration_ms)
    reason = child.failure.message if child.failure else "It was cancelled."
    result = f"The agent did not finish, and its tools may have taken effect. {reason}"
    return LinkEnded(call.id, False, result, child.duration_ms)


def effects_of(script: Call) -> str:
    """Tells the model what became of a script's calls, so that it does not repeat them."""
    lines = []
    for call in script.made:
        has_begun = call.child or (call.started_at and call.kind != "not_run")
        end = (
            "took effect" if call.phase == "done" else "may have taken effect" if has_begun else "did not run"
        )
        lines.append(f"\n- {call.name} {call.text[:100]}{'...' * (len(call.text) > 100)}: {end}")
    return f"Its calls:{''.join(lines)}" if lines else "It made no call."


def closing_call(call: Call, add: Add) -> Entry:
    """The result of a call that will go no further."""
    if call.child:
        if call.child.status in (None, "paused"):
            close(call.child, Ended("cancelled"), add)
        return link_ended(call, call.child)
    if call.made:
        return failed(call, "unknown", f"The run ended before the script did. {effects_of(call)}")
    return (
        failed(call, "unknown", MAY_HAVE_RUN) if call.phase == "running" else failed(call, "not_run", NOT_RUN)
    )


def closing(journal: Journal, ended: Ended, add: Add) -> Iterator[Entry]:
    """What ends a run. Every call gets its result, but for those that a resume can take on."""
    for call in [*journal.unfinished.values()]:
        if ended.status != "paused" or call.asker == "code":
            yield closing_call(call, add)
    yield ended


def close(journal: Journal, ended: Ended, add: Add = Journal.add) -> None:
    """End a run that nothing is driving."""
    for entry in closing(journal, ended, add):
        add(journal, entry)
