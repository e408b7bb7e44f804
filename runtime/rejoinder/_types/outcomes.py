"""The bases of the four ways that a run can end. Each agent gets its own subclass of each.

Subscripts of generic models are quoted, here and in the engine: evaluating one builds a class.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, Protocol, TypeAlias, overload

from pydantic import ConfigDict, Field
from typing_extensions import TypeVar

from rejoinder_compiler.api import FrozenList

from ..messages import AssistantMessage, Media, Message, as_openai_dicts
from ..model import ModelFailureKind
from .errors import CheckpointError
from .frozen import FrozenModel, keep, unpublished
from .records import FailedCall, PendingCall, ToolResponse
from .usage import Steps, Usage

Output = TypeVar("Output", covariant=True, default=Any)
Result = TypeVar("Result")

Status: TypeAlias = Literal["completed", "paused", "failed", "cancelled"]
FailureKind: TypeAlias = Literal[
    "turn_limit",
    "link_depth",
    "token_limit",
    "cost_limit",
    "call_limit",
    "timeout",
    "invalid_output",
    "truncated",
    "refused",
    "abandoned",
    "blocked",
    "diverged",
    "exception",
    ModelFailureKind,
]

_OPTIONAL_LISTS = ("tool_responses", "agent_responses", "unfinished_agents", "pending")


class PrivateParts(Protocol):
    """What an outcome holds beside its fields."""

    messages: list[Message]
    first_new: int
    exception: BaseException | None

    def checkpoint(self) -> str: ...
    def records(self, tool: str) -> "Sequence[ToolResponse[Any]]": ...
    def state(self) -> "AgentState": ...
    def steps(self) -> Steps: ...


class Failure(FrozenModel):
    """Why a run failed. The message is safe to show."""

    kind: FailureKind
    message: str


class UnfinishedAgent(FrozenModel):
    """A linked run that paused, failed or was cancelled."""

    link: str
    call_id: str
    if TYPE_CHECKING:
        outcome: "AgentPaused | AgentFailed | AgentCancelled"


class AgentState(FrozenModel):
    """A conversation's state."""

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            # What is not public is not a field, so no dump can hold it.
            if name != "_unpublished" and name in (private := unpublished(self) or ()):
                return private[name]
            return super().__getattr__(name)


class AgentOutcome(FrozenModel, Generic[Output]):
    """What every outcome has. Its properties are private: in no dump, schema or HTTP body."""

    # A route declared with a public base must not lose the fields of the agent's own class.
    model_config = ConfigDict(polymorphic_serialization=True)

    status: Status
    agent: str
    run_id: str
    session_id: str = Field(description="Shared by the runs of one conversation.")
    model: str | None = Field(description="The id that the provider reported.")
    duration_ms: float
    usage: Usage
    failed_calls: Annotated[list[FailedCall], FrozenList]

    if TYPE_CHECKING:
        tool_responses: Sequence[ToolResponse[Any]]
        agent_responses: Sequence["LinkedResponse"]
        unfinished_agents: Sequence[UnfinishedAgent]
        state: Any
    else:

        def __getattr__(self, name: str) -> Any:
            # A list that an agent cannot have is not a field of its models.
            if name in _OPTIONAL_LISTS and (name != "pending" or self.status == "paused"):
                return FrozenList()
            if name == "state" and type(self).__rejoinder_source__.ir.states:
                return private_parts(self).state()
            return super().__getattr__(name)

    @overload
    def calls(self, tool: Callable[..., Awaitable[Result]]) -> "Sequence[ToolResponse[Result]]": ...
    @overload
    def calls(self, tool: Callable[..., Result]) -> "Sequence[ToolResponse[Result]]": ...
    @overload
    def calls(self, tool: str) -> "Sequence[ToolResponse[Any]]": ...
    def calls(self, tool: Any) -> "Sequence[ToolResponse[Any]]":
        """The successful calls of one tool, given its name or its method."""
        found = type(self).__rejoinder_source__.find_tool(tool)  # type: ignore[attr-defined]
        if found.private and unpublished(self):
            return private_parts(self).records(found.name)
        return [record for record in self.tool_responses if record.tool == found.name]

    def output_or_raise(self) -> Output:
        """The final output, or `RunInterrupted`."""
        self.raise_for_status()
        return self.__dict__["final_output"]  # type: ignore[no-any-return]

    def raise_for_status(self) -> None:
        """Raise `RunInterrupted` unless the run completed."""
        if isinstance(self, AgentPaused | AgentFailed | AgentCancelled):
            cause = self.exception if isinstance(self, AgentFailed) else None
            detail = getattr(cause, "detail", "")
            raise RunInterrupted(f"{self} ({detail})" if detail else str(self), self) from cause

    def checkpoint(self) -> str:
        """Versioned JSON for `Agent.restore`. It is sensitive: it holds the transcript and any secrets."""
        return private_parts(self, CheckpointError).checkpoint()

    @property
    def messages(self) -> list[Message]:
        """The whole conversation, earlier runs included."""
        return list(private_parts(self).messages)

    @property
    def new_messages(self) -> list[Message]:
        """The messages of this run."""
        parts = private_parts(self)
        return parts.messages[parts.first_new :]

    @property
    def openai_messages(self) -> list[dict[str, Any]]:
        """`messages` in the shape of Chat Completions messages."""
        return as_openai_dicts(self.messages)

    @property
    def last_response(self) -> AssistantMessage | None:
        """The model's last reply in this run."""
        return next(reversed(self._replies()), None)

    @property
    def thinking(self) -> str:
        return "\n\n".join(reply.thinking for reply in self._replies() if reply.thinking)

    @property
    def images(self) -> list[Media]:
        """Images that the model generated."""
        return [media for reply in self._replies() for media in reply.media if media.is_image]

    @property
    def files(self) -> list[Media]:
        """Other files that the model generated."""
        return [media for reply in self._replies() for media in reply.media if not media.is_image]

    @property
    def steps(self) -> Steps:
        return private_parts(self).steps()

    def _replies(self) -> list[AssistantMessage]:
        return [message for message in self.new_messages if message.role == "assistant"]

    def __getstate__(self) -> dict[Any, Any]:
        try:
            checkpoint = self.checkpoint()
        except CheckpointError:  # it came from JSON, or it is a paused link, which its parent saves
            checkpoint = None
        return super().__getstate__() | {"unpublished": None, "checkpoint": checkpoint}

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(state)
        if checkpoint := state["checkpoint"]:
            self._take_private_parts(type(self).__rejoinder_source__.cls.restore(checkpoint))  # type: ignore[attr-defined]

    def _take_private_parts(self, restored: "AgentOutcome[Any]") -> None:
        keep(self, unpublished(restored))
        links = {each.call_id: each.outcome for each in restored.unfinished_agents}
        for each in self.unfinished_agents:
            each.outcome._take_private_parts(links[each.call_id])

    def __rich__(self) -> Any:
        from .display import outcome_tree

        return outcome_tree(self)


class AgentResponse(AgentOutcome[Output]):
    """A completed run."""

    status: Literal["completed"]
    if TYPE_CHECKING:
        final_output: Output

    def __str__(self) -> str:
        return str(self.final_output)


if TYPE_CHECKING:

    class LinkedResponse(AgentResponse[Any]):
        """What is known of a linked run's response before a build."""

        link: str
        call_id: str


class AgentPaused(AgentOutcome[Output]):
    """A run that waits for decisions. Pass it to `resume`."""

    status: Literal["paused"]
    if TYPE_CHECKING:
        pending: Sequence[PendingCall]

    def __str__(self) -> str:
        return (
            f"{self.agent} is waiting for a decision on {', '.join(call.tool_ref for call in self.pending)}"
        )


class AgentFailed(AgentOutcome[Output]):
    """A run that failed, with the work that it had done."""

    status: Literal["failed"]
    failure: Failure

    @property
    def exception(self) -> BaseException | None:
        """The cause, with the provider's own words. It stays in the process that ran the agent."""
        return getattr(unpublished(self), "exception", None)

    def __str__(self) -> str:
        return f"{self.agent} failed [{self.failure.kind}]: {self.failure.message}"


class AgentCancelled(AgentOutcome[Output]):
    """A run that was cancelled, with the work that it had done."""

    status: Literal["cancelled"]

    def __str__(self) -> str:
        return f"{self.agent} was cancelled"


class RunInterrupted(Exception):
    """A run paused, failed or was cancelled. `outcome` holds all that happened."""

    def __init__(
        self, message: str, outcome: "AgentPaused[Any] | AgentFailed[Any] | AgentCancelled[Any]"
    ) -> None:
        super().__init__(message, outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return str(self.args[0])


class CallFailed(Exception):
    """Raised in a workflow's `flow` by a call that failed or was denied.

    `call` is the record of a tool's call. For a link it is `None`, and `outcome` is the linked run's.
    """

    def __init__(
        self, message: str, call: FailedCall | None, outcome: "AgentOutcome[Any] | None" = None
    ) -> None:
        super().__init__(message, call, outcome)
        self.call = call
        self.outcome = outcome

    def __str__(self) -> str:
        return str(self.args[0])


def private_parts(outcome: "AgentOutcome[Any]", error: type[ValueError] = ValueError) -> PrivateParts:
    if not isinstance(outcome, AgentOutcome):
        raise TypeError(
            f"expected an outcome, not a {type(outcome).__name__}; `Agent.restore(text)` opens a checkpoint"
        )
    parts: PrivateParts | None = unpublished(outcome)
    if parts is None:
        raise error(
            "this outcome was loaded from public JSON, which has no transcript; "
            f"keep `outcome.checkpoint()` and load it with `{outcome.agent}.restore(...)`"
        )
    return parts
