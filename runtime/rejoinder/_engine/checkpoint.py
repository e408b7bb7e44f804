"""Checkpoints: a run's whole state as versioned JSON.

The `Saved*` models and the message classes are the format. Every release must open what earlier ones
wrote, so change them only by adding fields that have defaults, or with a new version and a migration.
"""

import dataclasses
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Discriminator, Field, ValidationError
from pydantic_core import from_json

from rejoinder_compiler.api import CompiledAgent, Tool
from rejoinder_compiler.values.api import ValueType, describe

from .._types.errors import CheckpointError
from .._types.outcomes import Failure, Status
from .._types.records import CallFailureKind
from .._types.usage import Spend
from ..messages import Message, TokenUsage
from .state import Call, RunState

FORMAT = "rejoinder.checkpoint"
VERSION = 1


class _Saved(BaseModel):
    model_config = ConfigDict(
        extra="forbid", ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="strings"
    )


class SavedReply(_Saved):
    tokens: TokenUsage
    model: str | None
    provider: str | None
    cost_usd: float | None
    """Kept, so that a later price list does not change what a run cost."""
    duration_ms: float


class SavedCall(_Saved):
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
    child: "SavedRun | None"


class SavedRun(_Saved):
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
    replies: list[SavedReply]
    calls: list[SavedCall]


class Checkpoint(_Saved):
    format: str
    version: int
    agent: str
    run: SavedRun


def _shared_fields(saved: type[BaseModel], live: type, converted: set[str]) -> list[str]:
    return [
        each.name for each in dataclasses.fields(live) if each.name in saved.model_fields.keys() - converted
    ]


_RUN_FIELDS = _shared_fields(SavedRun, RunState, {"input", "output", "calls"})
_CALL_FIELDS = _shared_fields(SavedCall, Call, {"arguments", "output", "child", "sensitive"})


def save(state: RunState) -> str:
    if state.link_path and state.status == "paused":
        raise CheckpointError(
            "a linked run resumes through its parent: checkpoint the outcome of the top agent"
        )
    return Checkpoint(
        format=FORMAT, version=VERSION, agent=state.agent.ir.name, run=_save_run(state)
    ).model_dump_json()


def _save_run(state: RunState) -> SavedRun:
    ir = state.agent.ir
    replies = [
        SavedReply(
            tokens=spend.tokens,
            model=spend.model,
            provider=spend.provider,
            cost_usd=spend.cost_usd,
            duration_ms=ms,
        )
        for spend, ms in zip(state.spends, state.reply_ms, strict=True)
    ]
    return SavedRun(
        **{name: getattr(state, name) for name in _RUN_FIELDS},
        input=None if state.input is None else ir.input.save(state.input),
        output=ir.output.save(state.output) if state.status == "completed" else None,
        replies=replies,
        calls=[_save_call(state.agent, call) for call in state.calls],
    )


def _save_call(agent: CompiledAgent, call: Call) -> SavedCall:
    tool = call.callee.tool if call.callee and call.phase != "failed" else None
    return SavedCall(
        **{name: getattr(call, name) for name in _CALL_FIELDS},
        sensitive=call.sensitive
        or (call.callee.arguments.is_sensitive if call.callee else agent.hides_arguments),
        arguments={each.name: each.type.save(call.arguments[each.name]) for each in tool.parameters}
        if tool
        else {},
        output=tool.returns.save(call.output) if tool and call.phase == "done" else None,
        child=_save_run(call.child) if call.child else None,
    )


def load(agent: CompiledAgent, text: str | bytes) -> RunState:
    checkpoint = _parse(text)
    name = agent.ir.name
    if checkpoint.agent != name:
        raise CheckpointError(f"this is a checkpoint of {checkpoint.agent!r}, not of {name}")
    loader = _Loader()
    state = loader.run(agent, checkpoint.run, ())
    if loader.misfits:
        misfits = "".join(f"\n- {misfit}" for misfit in dict.fromkeys(loader.misfits))
        raise CheckpointError(f"the checkpoint no longer fits {name}:{misfits}")
    return state


def _parse(text: str | bytes) -> Checkpoint:
    if not isinstance(text, str | bytes):
        raise CheckpointError(
            f"a checkpoint is the text that `checkpoint()` gave, not a {type(text).__name__}"
        )
    try:
        text = (text.encode() if isinstance(text, str) else text).decode("utf-8-sig")
        header = from_json(text)
    except ValueError as error:
        raise CheckpointError(f"the checkpoint is damaged: it is not JSON ({error})") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise CheckpointError("this is not a checkpoint; make one with `outcome.checkpoint()`, not a dump")
    if header.get("version") != VERSION:
        found = header.get("version")
        raise CheckpointError(
            f"the checkpoint has format version {found!r}; this release reads {VERSION}, so upgrade rejoinder"
        )
    try:
        return Checkpoint.model_validate_json(text)
    except ValidationError as error:
        raise CheckpointError(f"the checkpoint is damaged: {describe(error)}") from None


def _is_consistent(run: SavedRun) -> bool:
    unsettled = [index for index, call in enumerate(run.calls) if call.phase not in ("done", "failed")]
    if run.status == "paused":
        calls_agree = bool(unsettled) and unsettled[0] >= run.answered
    else:
        calls_agree = not unsettled and run.answered == len(run.calls)
    replies = [message for message in run.messages[run.first_new :] if message.role == "assistant"]
    return (
        calls_agree
        and len(replies) <= len(run.replies)
        and [call.id for reply in replies for call in reply.calls] == [call.id for call in run.calls]
        and (run.status == "failed") == (run.failure is not None)
        and len({call.id for call in run.calls}) == len(run.calls)
        and all(
            call.phase == {"completed": "done", "paused": "linked"}.get(call.child.status, "failed")
            if call.child
            else call.phase != "linked" and (call.phase == "failed") == (call.kind is not None)
            for call in run.calls
        )
    )


class _Loader:
    """Gives saved data the types that the agent has now, and notes all that no longer fits them."""

    def __init__(self) -> None:
        self.misfits: list[str] = []

    def run(self, agent: CompiledAgent, saved: SavedRun, link_path: tuple[str, ...]) -> RunState:
        if not _is_consistent(saved):
            raise CheckpointError(
                f"the checkpoint is damaged: run {saved.run_id!r} contradicts its own status"
            )
        ir = agent.ir
        state = RunState(agent, **{name: getattr(saved, name) for name in _RUN_FIELDS}, link_path=link_path)
        for reply in saved.replies:
            spend = Spend(reply.tokens, reply.model, reply.provider)
            spend.cost_usd = reply.cost_usd
            state.spends.append(spend)
            state.reply_ms.append(reply.duration_ms)
        if saved.input is not None:
            state.input = self._value(ir.input, saved.input, f"the input of {ir.name}")
        if saved.status == "completed":
            state.output = self._value(ir.output, saved.output, f"the final output of {ir.name}")
        state.calls = [self._call(agent, call, link_path) for call in saved.calls]
        return state

    def _call(self, agent: CompiledAgent, saved: SavedCall, link_path: tuple[str, ...]) -> Call:
        call = Call(**{name: getattr(saved, name) for name in _CALL_FIELDS}, sensitive=saved.sensitive)
        call.reported = call.is_settled
        call.callee = callee = agent.callees.get(call.name)
        tool, link = (callee.tool, callee.link) if callee else (None, None)
        call.private = call.private or bool(tool and tool.private)
        if saved.child and link:
            call.child = self.run(agent.target(link), saved.child, (*link_path, link.name))
        elif saved.child or (call.phase != "failed" and not tool):
            self.misfits.append(
                f"{agent.ir.name} has no {'link' if saved.child else 'tool'} `{call.name}` any more"
            )
        elif tool and call.phase != "failed":
            self._fill(call, tool, saved)
        return call

    def _fill(self, call: Call, tool: Tool, saved: SavedCall) -> None:
        for name in saved.arguments.keys() - {parameter.name for parameter in tool.parameters}:
            self.misfits.append(f"{tool.ref} has no parameter `{name}` any more")
        for parameter in tool.parameters:
            name, where = parameter.name, f"parameter `{parameter.name}` of {tool.ref}"
            if name in saved.arguments:
                call.arguments[name] = self._value(parameter.type, saved.arguments[name], where)
            elif parameter.required:
                self.misfits.append(f"{where} is new and has no default")
            else:
                call.arguments[name] = parameter.make_default()
        if call.phase == "done":
            call.output = self._value(tool.returns, saved.output, f"the output of {tool.ref}")
        elif not tool.can_pause:
            self.misfits.append(
                f"a call waits on {tool.ref}, which no longer needs approval and is not external"
            )

    def _value(self, declared: ValueType, data: Any, where: str) -> Any:
        try:
            return declared.restore(data)
        except ValidationError as error:
            self.misfits.append(f"{where}: {describe(error)}")
