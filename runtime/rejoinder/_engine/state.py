"""Everything that a run knows. The loop changes it; outcomes and checkpoints are read from it.

Invariants, whenever the loop is not inside a step:
- `calls[answered:]` are the open calls: those of the last reply, whose results are not in `messages` yet.
- Only a paused run has open calls, and at least one of them waits, itself or through its child.
- A state that an outcome holds never changes again. Resuming works on a `fork`.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from rejoinder_compiler.api import Callee, CompiledAgent

from .._types.outcomes import Failure, FailureKind, Status
from .._types.records import CallFailureKind
from .._types.usage import Spend, Step, Steps, Usage, add_up
from ..messages import Message, ToolResult, encodable

Phase = Literal["new", "needs_approval", "needs_result", "approved", "running", "linked", "done", "failed"]

MAY_HAVE_RUN = "The call was cut off. It may or may not have taken effect."


@dataclass(slots=True)
class Call:
    id: str
    name: str
    turn: int
    text: str
    """The arguments as the model wrote them."""
    decoded: str
    """The text that is validated: lowering undone, and repaired."""
    callee: Callee | None = None
    private: bool = False
    sensitive: bool = False
    """Restored from a checkpoint in which its text could hold a secret, whatever the agent says now."""
    phase: Phase = "new"
    asked: int = 0
    """How many times it has paused the run."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """By parameter name, defaults included. The tool gets a copy."""
    output: Any = None
    duration_ms: float = 0.0
    result: str = ""
    """What the model is told."""
    kind: CallFailureKind | None = None
    message: str = ""
    exception: BaseException | None = None
    child: "RunState | None" = None
    reported: bool = False
    """Whether its result has been announced, or the moment for that has passed."""

    def fail(self, kind: CallFailureKind, message: str, for_model: str | None = None) -> None:
        message = encodable(message)
        self.phase, self.kind, self.message, self.result = "failed", kind, message, for_model or message

    def take_child_result(self) -> None:
        child = self.child
        assert child
        self.duration_ms = child.duration_ms
        if child.status == "completed":
            self.phase, self.result = "done", child.answer
        elif child.status != "paused":
            reason = child.failure.message if child.failure else "It was cancelled."
            self.phase = "failed"
            self.result = f"The agent did not finish, and its tools may have taken effect. {reason}"

    @property
    def is_settled(self) -> bool:
        return self.phase in ("done", "failed")


@dataclass(slots=True)
class RunState:
    agent: CompiledAgent
    run_id: str
    session_id: str
    messages: list[Message]
    first_new: int = 0
    link_path: tuple[str, ...] = ()
    input: Any = None
    instructions: str | None = None
    status: Status | None = None
    calls: list[Call] = field(default_factory=list)
    answered: int = 0
    spends: list[Spend] = field(default_factory=list)
    """One for each reply, so its length is the turn number."""
    reply_ms: list[float] = field(default_factory=list)
    output_retries: int = 0
    duration_ms: float = 0.0
    output: Any = None
    answer: str = ""
    """The output as a parent's model is told it."""
    failure: Failure | None = None
    exception: BaseException | None = None
    resumed: bool = False

    @property
    def open_calls(self) -> list[Call]:
        return self.calls[self.answered :]

    def answer_calls(self) -> None:
        for call in self.open_calls:
            self.messages.append(ToolResult(call.id, call.name, call.result, call.phase == "failed"))
        self.answered = len(self.calls)

    def fail(self, kind: FailureKind, message: str) -> None:
        self.failure = Failure(kind=kind, message=message)
        self.stop("failed")

    def stop(self, status: Literal["failed", "cancelled"]) -> None:
        """End the run. Every open call gets its one result, so that the conversation can go on."""
        self.status = status
        for call in self.open_calls:
            if call.child:
                if call.child.status in (None, "paused"):
                    call.child.stop("cancelled")
                call.take_child_result()
            elif call.phase == "running":
                call.fail("unknown", MAY_HAVE_RUN)
            elif not call.is_settled:
                call.fail("not_run", "The run ended before this call ran.")
        self.answer_calls()

    def fork(self) -> "RunState":
        """A copy that can go on. Settled calls never change, so they are shared."""
        fork = copy.copy(self)
        fork.resumed = False
        fork.messages, fork.spends, fork.reply_ms = [*self.messages], [*self.spends], [*self.reply_ms]
        fork.calls = [call if call.is_settled else copy.copy(call) for call in self.calls]
        for call in fork.open_calls:
            if call.child and not call.is_settled:
                call.child = call.child.fork()
        return fork

    def tree(self) -> list["RunState"]:
        """This run and every linked run below it."""
        states = [self]
        for state in states:
            states.extend(call.child for call in state.calls if call.child)
        return states

    def waiting(self) -> Iterator[tuple["RunState", Call]]:
        for call in self.open_calls:
            if call.child:
                yield from call.child.waiting()
            elif call.phase in ("needs_approval", "needs_result"):
                yield self, call

    def usage(self) -> Usage:
        tree = self.tree()
        return add_up(
            [spend for state in tree for spend in state.spends], sum(len(state.calls) for state in tree)
        )

    def steps(self) -> Steps:
        replies = zip(self.spends, self.reply_ms, strict=True)
        steps = [Step("model", spend.model or "", turn, ms) for turn, (spend, ms) in enumerate(replies)]
        steps += (
            Step("agent" if c.child else "tool", c.name, c.turn, c.duration_ms, c.id) for c in self.calls
        )
        return Steps(sorted(steps, key=lambda step: step.turn))
