"""Reads an outcome from a journal, into the agent's own models. The values were validated as they arrived."""

from collections.abc import Sequence
from typing import Any

from rejoinder_compiler.api import CompiledAgent, FrozenList
from rejoinder_compiler.values.api import MASK, snapshot

from .._types.frozen import fill
from .._types.outcomes import AgentOutcome, private_parts
from .._types.records import FailedCall
from .._types.usage import Step, Steps
from .journal import Call, Journal


class _PrivateParts:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.messages = journal.messages
        self.first_new = len(journal.history)
        self.exception = journal.exception

    def checkpoint(self) -> str:
        from .._checkpoint.saving import save  # its schemas are slow to build

        return save(self.journal)

    def records(self, tool: str) -> Sequence[Any]:
        calls = self.journal.calls.values()
        return [
            record_of(self.journal.agent, each)
            for each in calls
            if each.name == tool and each.phase == "done"
        ]

    def state(self) -> Any:
        return state_of(self.journal)

    def steps(self) -> Steps:
        journal = self.journal
        steps = [
            Step("model", call.model or "", call.turn, call.duration_ms)
            for call in journal.model_calls
            if call.turn is not None
        ]
        for call in journal.calls.values():
            duration_ms = (call.child or call).duration_ms
            steps.append(Step("agent" if call.child else "tool", call.name, call.turn, duration_ms, call.id))
        return Steps(sorted(steps, key=lambda step: step.turn))


def journal_of(outcome: "AgentOutcome[Any]", error: type[ValueError] = ValueError) -> Journal:
    parts = private_parts(outcome, error)
    assert isinstance(parts, _PrivateParts)
    return parts.journal


def outcome_of(journal: Journal, model: type[Any] | None = None, **tags: str) -> Any:
    agent = journal.agent
    models = agent.models
    records, failed, linked, unfinished = [], [], [], []
    for call in journal.calls.values():
        if call.private:
            continue
        if child := call.child:
            link = call.target and call.target.link
            assert link
            if child.status == "completed":
                linked.append(outcome_of(child, models.linked(link), link=link.name, call_id=call.id))
            else:
                values = {"link": link.name, "call_id": call.id, "outcome": outcome_of(child)}
                unfinished.append(fill(models.unfinished(link), values))
        elif call.phase == "done":
            records.append(record_of(agent, call))
        elif call.phase == "failed":
            failed.append(failed_call_of(agent, call))
    model_ids = [call.model for call in journal.model_calls if call.turn is not None]
    fields: dict[str, Any] = {
        "status": journal.status,
        "agent": agent.ir.name,
        "run_id": journal.run_id,
        "session_id": journal.session_id,
        "model": model_ids[-1] if model_ids else None,
        "duration_ms": journal.duration_ms,
        "usage": journal.usage(),
        "failed_calls": FrozenList(failed),
    }
    if journal.failure:
        fields["failure"] = journal.failure
    if agent.has_public_tools:
        fields["tool_responses"] = FrozenList(records)
    if agent.ir.links:
        fields["agent_responses"], fields["unfinished_agents"] = FrozenList(linked), FrozenList(unfinished)
    if agent.ir.states and agent.returned.has_public_state:
        fields["state"] = state_of(journal)
    private = _PrivateParts(journal)
    if journal.status == "completed":
        return fill(model or models.response, {**fields, "final_output": journal.output, **tags}, private)
    if journal.status == "paused":
        fields["pending"] = FrozenList(_pending_of(*waiting) for waiting in journal.waiting())
        return fill(models.paused, fields, private)
    return fill(models.failed if journal.failure else models.cancelled, fields, private)


def state_of(journal: Journal) -> Any:
    values = journal.whole_state()
    public = {each.name: values.pop(each.name) for each in journal.agent.ir.states if each.public}
    return fill(journal.agent.models.get("State"), public, values)


def record_of(agent: CompiledAgent, call: Call) -> Any:
    values = _call_fields(agent, call, call.arguments, duration_ms=call.duration_ms, output=call.output)
    return fill(agent.models.record(call.tool), values)


def request_of(agent: CompiledAgent, call: Call, arguments: dict[str, Any]) -> Any:
    return fill(agent.models.request(call.tool), _call_fields(agent, call, snapshot(arguments)))


def _pending_of(journal: Journal, call: Call) -> Any:
    # A copy, so that nothing done to what is shown can change what runs.
    values = _call_fields(
        journal.agent,
        call,
        snapshot(call.arguments),
        link_path=FrozenList(journal.link_path),
        waiting_for="approval" if call.phase == "needs_approval" else "result",
    )
    return fill(journal.agent.models.pending(call.tool), values, (journal.run_id, call.asked))


def _call_fields(agent: CompiledAgent, call: Call, arguments: dict[str, Any], **own: Any) -> dict[str, Any]:
    tool = call.tool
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
    if call.target and (call.target.arguments.is_sensitive or not call.sensitive):
        return call.target.arguments.masked(call.text)
    return MASK if call.sensitive or agent.hides_arguments else call.text
