"""Makes a run that is ready to be driven: from an input, or from a pause and the decisions on it."""

import threading
from collections.abc import Iterable
from typing import Any

from rejoinder_compiler.api import CompiledAgent, compiled

from .._types.errors import ResumeError
from .._types.outcomes import AgentOutcome
from .._types.records import Decision
from . import building, values
from .entries import MAY_HAVE_RUN, Approved, Began, CallFailed, Prompted, failed
from .inputs import new_id, user_message
from .journal import Call, Entry, Journal
from .loop import converse
from .results import journal_of
from .run import Run

_taking_a_pause = threading.Lock()


def new_run(
    agent: Any, input: Any, previous: AgentOutcome[Any] | Journal | None, recorded_as: type | None = None
) -> Run:
    building.refuse_runs()
    if generic := vars(agent).get("__orig_class__"):
        raise TypeError(f"types are compiled for a class, not an instance: write `class Mine({generic})`")
    declared = compiled(recorded_as or type(agent))
    if previous is None:
        journal = Journal(declared, new_id(), new_id())
    else:
        earlier = previous if isinstance(previous, Journal) else journal_of(previous, ResumeError)
        if earlier.status == "paused":
            raise ResumeError("`previous` is paused; go on with `agent.resume(paused, decisions)`")
        journal = Journal(declared, new_id(), earlier.session_id, earlier.messages)
    journal.add(Began())
    if callable(input):
        return Run(agent, journal, converse, make_input=input)
    journal.add(Prompted(*user_message(declared, input)))
    return Run(agent, journal, converse)


def resumed_run(agent: Any, paused: AgentOutcome[Any], decisions: Decision | Iterable[Decision]) -> Run:
    """Works on a copy, so a refusal changes nothing. The caller still has to take the pause."""
    building.refuse_runs()
    journal = _pause_of(compiled(type(agent)), paused).fork()
    waiting = {call.id: (owner, call) for owner, call in journal.waiting()}
    decided: dict[str, Entry] = {}
    for decision in [decisions] if isinstance(decisions, Decision) else decisions:
        if not isinstance(decision, Decision):
            raise TypeError("make decisions with a pending call's approve(), deny(reason) or resolve(value)")
        owner, call = waiting.pop(decision.call_id, (None, None))
        if owner is None or call is None or decision.answers != (owner.run_id, call.asked):
            raise ResumeError(
                f"the decision on call {decision.call_id} was used before, or is from another run"
            )
        decided[call.id] = _entry_for(decision, call)
    _begin_again(agent, journal, decided)
    return Run(agent, journal, converse)


def recovered_run(agent: Any, journal: Journal) -> Run:
    """Take on a run whose worker died. The caller saves the entries that this adds."""
    building.refuse_runs()
    if len(journal.messages) == len(journal.history):
        raise ResumeError("the run lost its worker before it had an input; start it again")
    for each in journal.tree():
        if each.status is None:
            each.add(Began())
            for call in [*each.unfinished.values()]:
                if call.phase == "running" and not call.tool.idempotent:
                    each.add(CallFailed(call.id, "unknown", MAY_HAVE_RUN))
    return Run(agent, journal, converse)


def take_pause(paused: AgentOutcome[Any]) -> None:
    journal = journal_of(paused)
    with _taking_a_pause:
        if journal.is_resumed:
            raise ResumeError("this pause was already resumed; use the outcome that `resume` gave")
        journal.is_resumed = True


def _pause_of(agent: CompiledAgent, paused: AgentOutcome[Any]) -> Journal:
    journal = journal_of(paused, ResumeError)
    if journal.status != "paused":
        raise ResumeError(
            f"this run is {journal.status}, not paused; go on with `agent.run(input, previous=...)`"
        )
    if journal.link_path:
        raise ResumeError("this is a linked run; resume the outcome of the top agent")
    if journal.agent is not agent and (
        journal.agent.cls not in agent.cls.__mro__ or agent.difference_from(journal.agent)
    ):
        raise ResumeError(f"this run belongs to {journal.agent.ir.name}, not {agent.ir.name}")
    return journal


def _entry_for(decision: Decision, call: Call) -> Entry:
    tool = call.tool
    if decision.kind == "deny":
        reason = decision.value
        return failed(call, "denied", f"The call was denied: {reason}" if reason else "The call was denied.")
    if call.phase == "needs_approval":
        if decision.kind != "approve":
            raise ResumeError(f"call {call.id} to {tool.ref} waits for approval: approve or deny it")
        return Approved(call.id)
    if decision.kind != "resolve":
        raise ResumeError(f"call {call.id} to {tool.ref} waits for a result: resolve or deny it")
    check = tool.returns.check_json if decision.value_is_json else tool.returns.check
    try:
        return values.success(call, check(decision.value))
    except ValueError as error:
        reason = values.reason_of(error)
        raise ResumeError(f"the value for call {call.id} does not fit {tool.ref}. {reason}") from error


def _begin_again(agent: Any, journal: Journal, decided: dict[str, Entry]) -> None:
    """Add each decision to its run. A linked run that none reaches stays paused."""
    journal.add(Began())
    for call in [*journal.unfinished.values()]:
        if call.id in decided:
            journal.add(decided[call.id])
        elif call.child and any(each.id in decided for _, each in call.child.waiting()):
            if (linked := getattr(agent, call.name)) is None:
                raise ResumeError(
                    f"the run is paused in link `{call.name}`, which this instance does not have"
                )
            _begin_again(linked, call.child, decided)
