"""Writes a journal as a checkpoint."""

from dataclasses import replace
from typing import Any

from .._journal.entries import (
    Answered,
    Called,
    CallFailed,
    Ended,
    Linked,
    ModelCalled,
    Prompted,
    Replied,
    Started,
    StateSet,
    Succeeded,
    Waiting,
)
from .._journal.journal import Call, Entry, Journal
from .._types.errors import CheckpointError
from .format import ENTRY_NAMES, FORMAT, VERSION, Checkpoint


def save(top: Journal) -> str:
    if top.link_path and top.status == "paused":
        raise CheckpointError(
            "a linked run resumes through its parent: checkpoint the outcome of the top agent"
        )
    return Checkpoint.model_construct(
        format=FORMAT,
        version=VERSION,
        agent=top.agent.ir.name,
        session_id=top.session_id,
        run_id=top.run_id,
        history=[{message.role: message} for message in top.history],
        journals={each.run_id: [saved_entry(each, entry) for entry in each.entries] for each in top.tree()},
    ).model_dump_json(exclude_defaults=True)


def saved_entry(journal: Journal, entry: Entry) -> Any:
    return {ENTRY_NAMES[type(entry)]: _as_data(journal, entry)}


def _as_data(journal: Journal, entry: Entry) -> Entry:
    """The entry with the user's values as JSON data, and with nothing that lives only in this process."""
    agent = journal.agent
    match entry:
        case Prompted() if journal.is_under_input_hook and journal.link_path:
            return Prompted(None)
        case Linked() if (child := journal.calls[entry.call_id].child) and child.is_under_input_hook:
            return replace(entry, history=())
        case Prompted() if entry.input is not None:
            return replace(entry, input=agent.ir.input.save(entry.input))
        case StateSet():
            states = (each for each in agent.ir.states if each.name in entry.values)
            return replace(
                entry, values={each.name: each.type.save(entry.values[each.name]) for each in states}
            )
        case Called():
            call = journal.calls[entry.call_id]
            return replace(entry, private=call.private, sensitive=_is_sensitive(journal, call))
        case ModelCalled():
            # Kept, so that a later price list does not change what a run cost.
            return replace(entry, cost_usd=entry.cost(), is_priced=True)
        case Replied() if calls := [journal.calls[each.id] for each in entry.message.calls]:
            private = tuple(call.id for call in calls if call.private)
            sensitive = tuple(call.id for call in calls if _is_sensitive(journal, call))
            return replace(entry, private=private, sensitive=sensitive)
        case Waiting() | Started() if entry.arguments:
            parameters = journal.calls[entry.call_id].tool.parameters
            return replace(
                entry, arguments={p.name: p.type.save(entry.arguments[p.name]) for p in parameters}
            )
        case Succeeded():
            return replace(entry, output=journal.calls[entry.call_id].tool.returns.save(entry.output))
        case Answered() if entry.text is not None:
            return replace(entry, output=agent.ir.output.save(entry.output))
        case CallFailed() | Ended():
            return replace(entry, exception=None)
    return entry


def _is_sensitive(journal: Journal, call: Call) -> bool:
    return call.sensitive or (
        call.target.arguments.is_sensitive if call.target else journal.agent.hides_arguments
    )
