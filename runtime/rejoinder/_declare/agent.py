"""`BaseAgent`: a subclass is compiled when it is defined, and its instances are run."""

import sys
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    TypeAlias,
    TypedDict,
    Unpack,
    dataclass_transform,
)

from typing_extensions import TypeVar

from rejoinder_compiler.api import (
    Bases,
    DeclarationError,
    Location,
    Offer,
    Site,
    compile_class,
    compiled,
    enclosing_frames,
)

from .. import events
from .._concurrency.threads import run_blocking
from .._engine import building
from .._engine.run import Run, current_step
from .._engine.starting import finish, new_run, resumed_run, run_agent, take_pause
from .._engine.stream import RunStream
from .._engine.user_code import CodeStep
from .._journal.outcomes import outcome_of
from .._types.context import Context
from .._types.outcomes import (
    AgentCancelled,
    AgentFailed,
    AgentOutcome,
    AgentPaused,
    AgentResponse,
    AgentState,
    CallFailed,
    UnfinishedAgent,
)
from .._types.records import Decision, PendingCall, ToolRequest, ToolResponse
from ..messages import Media, Message
from ..model import ModelChoice, ModelSettings
from .construction import construct
from .fields import link, state
from .tool_mode import tool_mode_of

Output = TypeVar("Output", default=str)
Input = TypeVar("Input", default=str)

Prompt: TypeAlias = Input | Sequence[str | Media] | Media
RunInput: TypeAlias = Prompt[Input] | Callable[[Context], Prompt[Input] | Awaitable[Prompt[Input]]] | None
Decisions: TypeAlias = Decision | Iterable[Decision]
if TYPE_CHECKING:
    AnyOutcome: TypeAlias = (
        AgentResponse[Output] | AgentPaused[Output] | AgentFailed[Output] | AgentCancelled[Output]
    )


class CommonOptions(TypedDict, total=False):
    history: Iterable[Message | Mapping[str, Any]] | None
    """The conversation so far, as `rejoinder.messages` objects or Chat Completions dictionaries."""


class RunOptions(CommonOptions, total=False):
    state: Any
    """Values for the agent's state, by name. A stub can narrow this only while it is `Any`."""


class _Compiled:
    """A class attribute that comes from the agent's own models."""

    def __init__(self, pick: Callable[[Any], Any], on_base: Any) -> None:
        self.pick = pick
        self.on_base = on_base

    def __get__(self, instance: object, owner: type) -> Any:
        return self.pick(compiled(owner).models) if "__rejoinder__" in vars(owner) else self.on_base


@dataclass_transform(kw_only_default=True, field_specifiers=(state, link))
class _Fields:
    """Type checkers see fields only on subclasses of the class that has the transform."""

    if TYPE_CHECKING:
        # Not declared as `TypeAlias`: pyright would not let a generated stub replace them.
        Response = AgentResponse[Any]
        Paused = AgentPaused[Any]
        Failed = AgentFailed[Any]
        Cancelled = AgentCancelled[Any]
        Outcome: ClassVar[Any]
        Event: ClassVar[Any]
    else:
        Response = _Compiled(lambda models: models.outcomes[0], AgentResponse)
        Paused = _Compiled(lambda models: models.outcomes[1], AgentPaused)
        Failed = _Compiled(lambda models: models.outcomes[2], AgentFailed)
        Cancelled = _Compiled(lambda models: models.outcomes[3], AgentCancelled)
        Outcome = _Compiled(lambda models: models.outcome_union, AgentOutcome)
        Event = _Compiled(lambda models: models.event_union, Any)


class BaseAgent(_Fields, Generic[Output, Input]):
    """Subclass it, with `@tool` methods and annotated fields. A field that holds an agent is a link."""

    model: ModelChoice | None = None
    """`"provider:name"` or a model object, or a list to try in turn. A link with none uses its parent's."""
    instructions: str = ""
    model_settings: ModelSettings | None = None
    max_turns: int = 25
    """Model calls in one run of this agent."""
    max_link_depth: int = 8
    max_output_retries: int = 2
    """How often an invalid structured answer is sent back."""
    timeout: float | None = None
    """Seconds for a run, or for each resumed part of one."""
    token_limit: int | None = None
    """No model call starts once this run and its linked runs have used this many tokens."""
    cost_limit: float | None = None
    """The same, in US dollars."""

    output_schema: ClassVar[dict[str, Any] | None] = None
    """A JSON Schema for a dictionary answer, in place of an output type."""

    if TYPE_CHECKING:
        # No attribute of this class, so that a member of the user's can have the name.
        tool_mode: Literal["direct", "search", "code"] | Any = "direct"
        """How the model is given the tools: all their schemas, a search, or functions for its scripts."""
    else:

        def __init__(self, /, **values: Any) -> None:
            construct(self, values)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__", "new_class"):
            frame = frame.f_back
        location = Location(frame.f_code.co_filename, frame.f_lineno)
        site = Site(location, enclosing_frames(frame, cls.__qualname__), frame.f_globals)
        try:
            compile_class(cls, _BASES, site)
        except DeclarationError as error:
            if not building.in_progress:
                raise
            building.problems.extend(error.diagnostics)

    def __rejoinder_mode__(self, run: Run, offer: Offer) -> Any:
        """For the engine, which does not import the modes."""
        name = tool_mode_of(self)
        # A script that was paused goes on, even if the mode has been changed since.
        if name == "direct" and not any(call.made for call in run.journal.unanswered):
            return None
        from .._modes.mode import ToolMode

        return ToolMode(name, run, offer)

    def build_instructions(self) -> str | Awaitable[str]:
        """Override it, sync or async, to compute the instructions for each run."""
        return self.instructions

    async def __call__(
        self,
        input: RunInput[Input],
        *,
        previous: "AgentOutcome[Any] | None" = None,
        **start: Unpack[RunOptions],
    ) -> "AgentResponse[Output]":
        """Run to completion, or raise `RunInterrupted`, whose `outcome` holds all that happened."""
        outcome = await self.run(input, previous=previous, **start)
        if outcome.status != "completed" and isinstance(current_step.get(), CodeStep):
            raise CallFailed(str(outcome), None, outcome)
        outcome.raise_for_status()
        return outcome  # type: ignore[return-value]

    async def run(
        self, input: RunInput[Input], previous: "AgentOutcome[Any] | None" = None, **start: Unpack[RunOptions]
    ) -> "AnyOutcome[Output]":
        """Run until it completes, pauses or fails. `previous` continues that outcome's conversation."""
        return await run_agent(self, input, previous, **start)  # type: ignore[no-any-return]

    def run_sync(
        self, input: RunInput[Input], previous: "AgentOutcome[Any] | None" = None, **start: Unpack[RunOptions]
    ) -> "AnyOutcome[Output]":
        """`run`, for code that is not async."""
        return run_blocking(self.run(input, previous, **start))

    async def resume(self, paused: "AgentPaused[Any]", decisions: Decisions) -> "AnyOutcome[Output]":
        """Go on from a pause, with decisions on all its pending calls or some. A pause resumes once."""
        run = resumed_run(self, paused, decisions)
        take_pause(paused)
        return await finish(run)  # type: ignore[no-any-return]

    def resume_sync(self, paused: "AgentPaused[Any]", decisions: Decisions) -> "AnyOutcome[Output]":
        """`resume`, for code that is not async."""
        return run_blocking(self.resume(paused, decisions))

    def stream(
        self, input: RunInput[Input], previous: "AgentOutcome[Any] | None" = None, **start: Unpack[RunOptions]
    ) -> "RunStream[events.AnyEvent, AnyOutcome[Output]]":
        """`run`, with events: `async with agent.stream(input) as run: async for event in run: ...`."""
        return RunStream(new_run(self, input, previous, **start, may_link=True))

    def stream_resume(
        self, paused: "AgentPaused[Any]", decisions: Decisions
    ) -> "RunStream[events.AnyEvent, AnyOutcome[Output]]":
        """`resume`, with events."""
        return RunStream(resumed_run(self, paused, decisions), partial(take_pause, paused))

    @classmethod
    def restore(cls, checkpoint: str | bytes) -> "AnyOutcome[Output]":
        """The outcome that `checkpoint()` saved, whole. Raises `CheckpointError`."""
        from .._checkpoint.loading import load

        return outcome_of(load(compiled(cls), checkpoint))  # type: ignore[no-any-return]


_BASES = Bases(
    agent=BaseAgent,
    context=Context,
    response=AgentResponse,
    paused=AgentPaused,
    failed=AgentFailed,
    cancelled=AgentCancelled,
    request=ToolRequest,
    record=ToolResponse,
    pending=PendingCall,
    unfinished=UnfinishedAgent,
    tool_call_start=events.ToolCallStart,
    tool_call_end=events.ToolCallEnd,
    partial_output=events.PartialOutput,
    state=AgentState,
    state_changed=events.StateChanged,
    output_rejected=events.OutputRejected,
    common_events=(
        events.AgentStart,
        events.TextDelta,
        events.ThinkingDelta,
        events.ToolCallFailed,
        events.AgentEnd,
    ),
)
