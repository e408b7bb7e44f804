"""The bases of the classes that describe one tool call."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeAlias

from pydantic import Field
from typing_extensions import TypeVar

from .errors import ResumeError
from .frozen import FrozenModel, unpublished

Result = TypeVar("Result", covariant=True, default=Any)

WaitingFor: TypeAlias = Literal["approval", "result"]
CallFailureKind: TypeAlias = Literal[
    "unknown_tool",
    "invalid_arguments",
    "invalid_output",
    "tool_error",
    "exception",
    "denied",
    "truncated",
    "not_run",
    "unknown",
]


class ToolRequest(FrozenModel):
    """A call whose arguments passed validation. Each parameter of the tool is a field of its own."""

    tool: str
    tool_ref: str
    call_id: str = Field(description="Unique in the whole tree of a run.")
    call_depth: int = Field(description="The model turn that made the call, from 0.")
    raw_kwargs: str = Field(description="The arguments as the model wrote them, with secrets masked.")

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments under the method's own parameter names."""
        parameters = type(self).__rejoinder_source__.parameters  # type: ignore[attr-defined]
        return {parameter.name: getattr(self, parameter.field) for parameter in parameters}


class ToolResponse(ToolRequest, Generic[Result]):
    """A call that succeeded."""

    duration_ms: float
    output: Result


@dataclass(frozen=True, slots=True)
class Decision:
    """An answer to one pending call. Get it from that call's `approve`, `deny` or `resolve`."""

    call_id: str
    kind: Literal["approve", "deny", "resolve"]
    answers: tuple[str, int]
    """The run, and which asking this answers: it must not approve arguments that were shown later."""
    value: Any = field(default=None, repr=False)
    value_is_json: bool = False


class PendingCall(ToolRequest):
    """A call that waits for an approval, or for the application to supply its result."""

    link_path: list[str] = Field(description="The links from the top agent to the one that made the call.")
    waiting_for: WaitingFor

    def approve(self) -> Decision:
        return Decision(self.call_id, "approve", self._asking())

    def deny(self, reason: str = "") -> Decision:
        """The model is told the reason, and it is recorded in `failed_calls`."""
        return Decision(self.call_id, "deny", self._asking(), reason)

    def resolve(self, value: Any) -> Decision:
        """Supply an external tool's result. `resume` validates it against the return type."""
        return Decision(self.call_id, "resolve", self._asking(), value)

    def _asking(self) -> tuple[str, int]:
        asking: tuple[str, int] | None = unpublished(self)
        if asking is None:
            raise ResumeError(
                "this call was loaded from public JSON; decide on `Agent.restore(checkpoint).pending`"
            )
        return asking


class FailedCall(FrozenModel):
    """A call that did not succeed. Kind `unknown` means that it was cut off, and may have taken effect."""

    tool: str
    call_id: str
    call_depth: int
    raw_kwargs: str
    kind: CallFailureKind
    message: str

    @property
    def exception(self) -> BaseException | None:
        """What the tool raised. It stays in the process that ran it."""
        return unpublished(self)  # type: ignore[no-any-return]
