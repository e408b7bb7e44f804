"""Fills an agent's compiled models from a run's state. The values were validated as they arrived."""

from collections.abc import Sequence
from typing import Any

from rejoinder_compiler.api import CompiledAgent, FrozenList, Tool
from rejoinder_compiler.values.api import MASK, snapshot

from .._types.frozen import fill, unpublished
from .._types.outcomes import AgentOutcome
from .._types.records import FailedCall, ToolResponse
from .state import Call, RunState


def outcome_of(state: RunState, model: type[Any] | None = None, **tags: str) -> Any:
    agent = state.agent
    models = agent.models
    records, failed, linked, unfinished = [], [], [], []
    for call in state.calls:
        if child := call.child:
            link = call.callee and call.callee.link
            assert link
            if child.status == "completed":
                linked.append(outcome_of(child, models.linked(link), link=link.name, call_id=call.id))
            else:
                values = {"link": link.name, "call_id": call.id, "outcome": outcome_of(child)}
                unfinished.append(fill(models.unfinished(link), values))
        elif call.phase == "done" and not call.private:
            records.append(record_of(agent, call))
        elif call.phase == "failed" and not call.private:
            failed.append(failed_call_of(agent, call))
    fields: dict[str, Any] = {
        "status": state.status,
        "agent": agent.ir.name,
        "run_id": state.run_id,
        "session_id": state.session_id,
        "model": state.spends[-1].model if state.spends else None,
        "duration_ms": state.duration_ms,
        "usage": state.usage(),
        "failed_calls": FrozenList(failed),
    }
    if state.failure:
        fields["failure"] = state.failure
    if agent.has_public_tools:
        fields["tool_responses"] = FrozenList(records)
    if agent.ir.links:
        fields["agent_responses"], fields["unfinished_agents"] = FrozenList(linked), FrozenList(unfinished)
    if state.status == "completed":
        return fill(model or models.response, {**fields, "final_output": state.output, **tags}, state)
    if state.status == "paused":
        fields["pending"] = FrozenList(_pending_of(*waiting) for waiting in state.waiting())
        return fill(models.paused, fields, state)
    return fill(models.failed if state.failure else models.cancelled, fields, state)


def tool_of(call: Call) -> Tool:
    tool = call.callee and call.callee.tool
    assert tool
    return tool


def record_of(agent: CompiledAgent, call: Call) -> Any:
    values = _call_fields(agent, call, call.arguments, duration_ms=call.duration_ms, output=call.output)
    return fill(agent.models.record(tool_of(call)), values)


def request_of(agent: CompiledAgent, call: Call) -> Any:
    return fill(agent.models.request(tool_of(call)), _call_fields(agent, call, snapshot(call.arguments)))


def _pending_of(state: RunState, call: Call) -> Any:
    # A copy, so that nothing done to what is shown can change what runs.
    values = _call_fields(
        state.agent,
        call,
        snapshot(call.arguments),
        link_path=FrozenList(state.link_path),
        waiting_for="approval" if call.phase == "needs_approval" else "result",
    )
    return fill(state.agent.models.pending(tool_of(call)), values, (state.run_id, call.asked))


def _call_fields(agent: CompiledAgent, call: Call, arguments: dict[str, Any], **own: Any) -> dict[str, Any]:
    tool = tool_of(call)
    values = {
        "tool": tool.name,
        "tool_ref": tool.ref,
        "call_id": call.id,
        "call_depth": call.turn,
        "raw_kwargs": _public_text(agent, call),
        **own,
    }
    for parameter in tool.parameters:
        values[parameter.field] = arguments[parameter.name]
    return values


def failed_call_of(agent: CompiledAgent, call: Call) -> FailedCall:
    values = {
        "tool": call.name,
        "call_id": call.id,
        "call_depth": call.turn,
        "raw_kwargs": _public_text(agent, call),
        "kind": call.kind,
        "message": call.message,
    }
    return fill(FailedCall, values, call.exception)


def _public_text(agent: CompiledAgent, call: Call) -> str:
    if call.callee and (call.callee.arguments.is_sensitive or not call.sensitive):
        return call.callee.arguments.masked(call.text)
    return MASK if call.sensitive or agent.hides_arguments else call.text


def records_of(outcome: AgentOutcome[Any], wanted: Any) -> Sequence[ToolResponse[Any]]:
    agent: CompiledAgent = type(outcome).__rejoinder_source__  # type: ignore[attr-defined]
    tool = agent.find_tool(wanted)
    state: RunState | None = unpublished(outcome)
    if tool.private and state:
        return [
            record_of(agent, call) for call in state.calls if call.name == tool.name and call.phase == "done"
        ]
    return [record for record in outcome.tool_responses if record.tool == tool.name]
