"""A run's journal: its entries, in order, and what they add up to.

Only `Journal.add` changes a journal, so the same entries always give the same run. A journal that an
outcome holds is never added to: resuming works on a `fork`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from rejoinder_compiler.api import CallTarget, CompiledAgent, Tool

from .._types.outcomes import Failure, Status
from .._types.records import CallFailureKind
from .._types.usage import ModelCall, Usage, add_up
from ..messages import Media, Message, ToolResult

Phase = Literal["new", "needs_approval", "needs_result", "approved", "running", "linked", "done", "failed"]


class Entry(Protocol):
    def apply(self, journal: "Journal") -> None: ...


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """A call to a tool or a link, as far as it has come."""

    id: str
    name: str
    turn: int
    text: str
    """The arguments as the model wrote them."""
    decoded: str
    """The same, with the provider's schema lowering undone."""
    target: CallTarget | None
    private: bool
    sensitive: bool
    """Its text could hold a secret when it was saved, whatever the agent says now."""
    asker: str = ""
    """If no model made it: `flow`, a script's call id, or `code` for a link that a tool or a hook runs."""
    key: str = ""
    """By which replayed code finds it again."""
    given: dict[str, Any] | None = None
    """Arguments that code passed as Python values. They are not saved: the code passes them again."""
    asked_at: int = 0
    finished_at: int = 0
    """Indexes of entries."""
    dropped_after_ms: float | None = None
    phase: Phase = "new"
    asked: int = 0
    """How many times it has paused the run."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """By parameter name, defaults included. The tool gets a copy."""
    started_at: float | None = None
    duration_ms: float = 0.0
    output: Any = None
    result: str = ""
    """What the model is told."""
    media: tuple[Media, ...] = ()
    kind: CallFailureKind | None = None
    message: str = ""
    exception: BaseException | None = None
    child: "Journal | None" = None
    made: Sequence["Call"] = ()
    """By its script, if it is a call to `run_code`."""

    @property
    def tool(self) -> Tool:
        assert self.target and self.target.tool
        return self.target.tool


class Journal:
    def __init__(
        self,
        agent: CompiledAgent,
        run_id: str,
        session_id: str,
        history: Sequence[Message] = (),
        link_path: tuple[str, ...] = (),
    ) -> None:
        self.agent = agent
        self.run_id = run_id
        self.session_id = session_id
        self.history = history
        """The conversation before this run."""
        self.link_path = link_path
        self.entries: list[Entry] = []
        self.is_resumed = False
        self.is_under_input_hook = False
        """Its input may be what that hook goes on to block or replace, so it is not saved."""

        self.status: Status | None = None
        self.began_at = 0
        """The index of the entry with which the run began, or last resumed."""
        self.is_prompted = False
        self.prompt: Message | None = None
        self.input: Any = None
        self.state: dict[str, Any] = {}
        self.instructions: str | None = None
        self.messages = [*history]
        self.model_calls: list[ModelCall] = []
        self.turn = 0
        self.output_retries = 0
        self.calls: dict[str, Call] = {}
        self.calls_from_code = 0
        self.unfinished: dict[str, Call] = {}
        self.unanswered: list[Call] = []
        """The calls of the last reply, until all their results are in `messages`."""
        self.results_due = 0
        self.withheld: Sequence[str] = ()
        self.output: Any = None
        self.answer: str | None = None
        """The output as a parent's model is told it."""
        self.duration_ms = 0.0
        self.stopped_by: Failure | None = None
        self.failure: Failure | None = None
        self.exception: BaseException | None = None

    def add(self, entry: Entry) -> None:
        entry.apply(self)
        self.entries.append(entry)

    def open(self, id: str, name: str, text: str, decoded: str, private: bool, sensitive: bool) -> Call:
        """For entries: add a call."""
        target = self.agent.call_targets.get(name)
        private = private or bool(target and target.tool and target.tool.private)
        call = self.calls[id] = self.unfinished[id] = Call(
            id, name, self.turn, text, decoded, target, private, sensitive
        )
        return call

    def finish(self, call_id: str, phase: Literal["done", "failed"], result: str, duration_ms: float) -> Call:
        """For entries: give a call its one result. The model gets a reply's results together, in order."""
        call = self.unfinished.pop(call_id)
        call.phase, call.result, call.duration_ms = phase, result, duration_ms
        call.finished_at = len(self.entries)
        self.results_due -= not call.asker
        if not self.results_due:
            for each in self.unanswered:
                is_error = each.phase == "failed"
                self.messages.append(ToolResult(each.id, each.name, each.result, is_error, each.media))
            self.unanswered = []
        return call

    def fork(self, link_path: tuple[str, ...] = ()) -> "Journal":
        """A copy that can go on."""
        fork = Journal(self.agent, self.run_id, self.session_id, self.history, link_path)
        fork.is_under_input_hook = self.is_under_input_hook
        for entry in self.entries:
            fork.add(entry)
        for call in self.calls.values():
            if call.child:
                fork.calls[call.id].child = (
                    call.child.fork((*link_path, call.name)) if call.phase == "linked" else call.child
                )
        return fork

    def tree(self) -> list["Journal"]:
        """This run and every linked run below it."""
        journals = [self]
        for journal in journals:
            if journal.agent.ir.links:
                journals += [call.child for call in [*journal.calls.values()] if call.child]
        return journals

    def waiting(self) -> Iterator[tuple["Journal", Call]]:
        """The calls that wait for a decision, at any depth, each with the run that made it."""
        for call in self.unfinished.values():
            if call.child:
                yield from call.child.waiting()
            elif call.phase in ("needs_approval", "needs_result"):
                yield self, call

    def call_ids(self) -> set[str]:
        return call_ids_in([message for journal in self.tree() for message in journal.messages])

    def whole_state(self) -> dict[str, Any]:
        """With the starting value of any state that was declared after this run was saved."""
        states = self.agent.ir.states
        return {
            each.name: self.state[each.name] if each.name in self.state else each.factory() for each in states
        }

    def usage(self) -> Usage:
        model_calls, tool_calls = [], 0
        for journal in self.tree():
            model_calls += journal.model_calls
            tool_calls += len(journal.calls) - journal.calls_from_code
        return add_up(model_calls, tool_calls)


def call_ids_in(messages: Sequence[Message]) -> set[str]:
    return {call.id for message in messages if message.role == "assistant" for call in message.calls}
