"""Makes a run that is ready to be driven: from an input, or from a pause and the decisions on it."""

import asyncio
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from rejoinder_compiler.api import CompiledAgent, Link, compiled

from .._content import values
from .._content.inputs import Opening, new_call_id, new_id, user_message
from .._content.transcript import GO_ON
from .._journal.entries import MAY_HAVE_RUN, Add, Approved, Began, Called, CallFailed, Linked, failed
from .._journal.journal import Call, Entry, Journal
from .._journal.outcomes import journal_of, outcome_of
from .._types.errors import ResumeError
from .._types.outcomes import AgentOutcome
from .._types.records import Decision
from ..messages import Message
from . import building
from .asking.loop import converse
from .driving import drive
from .run import Run, Step, current_step
from .state import given_state
from .steps.conversation import InputStep
from .steps.link import LinkStep
from .user_code import CodeStep

_taking_a_pause = threading.Lock()


async def _ask(run: Run) -> Literal["completed", "paused"]:
    run.limits.check_depth()
    if not run.journal.is_prompted:
        await run.step(InputStep(run))
    if not run.journal.agent.ir.is_workflow:
        return await converse(run)
    from .asking.flow import run_flow

    return await run_flow(run)


async def run_agent(agent: Any, input: Any, previous: Any, *, history: Any = None, state: Any = None) -> Any:
    """An agent's `run`."""
    step: Any = current_step.get()
    if (
        isinstance(step, CodeStep)
        and (link := _link_to(step.run, agent))
        and step.run.loop is asyncio.get_running_loop()
    ):
        target = step.run.journal.agent.target(link)
        return await step.call_link(link, *_read_start(target, input, previous, history, state)[:2])  # type: ignore[attr-defined]
    return await finish(new_run(agent, input, previous, history=history, state=state, may_link=True))


async def finish(run: Run) -> Any:
    try:
        await drive(run)
    except asyncio.CancelledError as error:
        error.outcome = outcome_of_run(run)  # type: ignore[attr-defined]
        raise
    return outcome_of_run(run)


def outcome_of_run(run: Run) -> Any:
    journal = run.journal
    if run.entrance and journal.status == "paused":
        # The parent ends this journal, unless the code resumes it first. The code may keep its own pause.
        journal = journal.fork(link_path=())
    return outcome_of(journal)


def new_run(
    agent: Any,
    input: Any,
    previous: "AgentOutcome[Any] | Journal | None",
    recorded_as: type | None = None,
    *,
    history: Any = None,
    state: Mapping[str, Any] | None = None,
    may_link: bool = False,
) -> Run:
    """With `may_link`, a link of the agent whose code is running joins that run's tree."""
    step = _calling_step()
    if generic := vars(agent).get("__orig_class__"):
        raise TypeError(f"types are compiled for a class, not an instance: write `class Mine({generic})`")
    if not (step and may_link and (link := _link_to(step.run, agent))):
        declared = compiled(recorded_as or type(agent))
        opening, messages, session_id = _read_start(declared, input, previous, history, state)
        return Run(
            agent,
            Journal(declared, new_id(), session_id or new_id(), messages),
            _ask,
            opening,
            started_by=step,
        )
    parent, id = step.run, new_call_id()
    opening, messages, _ = _read_start(parent.journal.agent.target(link), input, previous, history, state)
    parent.limits.count_calls(1)
    parent.record(Called(id, link.name, "code", private=step.is_private))
    parent.record(Linked(id, new_id(), (*messages,)))
    return _linked_run(agent, step, parent.journal.calls[id], opening)


def _linked_run(agent: Any, step: Step, call: Call, opening: Opening | None = None) -> Run:
    assert call.child
    run = Run(agent, call.child, _ask, opening, parent=step.run, started_by=step)
    run.entrance = entrance = LinkStep(step.run, call)
    entrance.linked = run
    return run


def _calling_step() -> Step | None:
    """The step whose code is starting a run, if any."""
    building.refuse_runs()
    step = current_step.get()
    if isinstance(step, CodeStep):
        raise TypeError("`flow` runs again after a pause, so it can only await its links: do this in a tool")
    return step if step and step.run.journal.status is None else None


def _link_to(run: Run, agent: Any) -> Link | None:
    links = [link for link in run.journal.agent.ir.links if getattr(run.agent, link.name) is agent]
    return min(links, key=lambda link: link.offered, default=None)


def _read_start(
    agent: CompiledAgent, input: Any, previous: Any, history: Any, state: Mapping[str, Any] | None
) -> tuple[Opening, Sequence[Message], str | None]:
    """What the run opens with, the conversation before it, and that conversation's id."""
    earlier: Journal | None = None
    messages: Sequence[Message] = ()
    if previous is not None:
        earlier = previous if isinstance(previous, Journal) else journal_of(previous, ResumeError)
        if earlier.status == "paused":
            raise ResumeError("`previous` is paused; go on with `agent.resume(paused, decisions)`")
        messages = earlier.messages
    if history is not None:
        from .._content.history import read_history

        if earlier:
            raise TypeError("give `previous` or `history`, not both")
        messages = read_history(history)
    values = given_state(agent, earlier, state) if state or agent.ir.states else {}
    if callable(input):
        opening = Opening(None, None, input, values)
    elif input is not None or not (earlier or history):
        opening = Opening(*user_message(agent, input), None, values)
    else:
        opening = _going_on(agent, earlier, messages)._replace(state=values)
    return opening, messages, earlier.session_id if earlier else None


def _going_on(agent: CompiledAgent, earlier: Journal | None, messages: Sequence[Message]) -> Opening:
    if agent.ir.is_workflow:
        raise ResumeError("a workflow cannot go on with no input: its `flow` would repeat its effects")
    was_cut_short = earlier and earlier.status != "completed"
    if (
        not messages
        or (earlier and not earlier.is_prompted)
        or (messages[-1].role == "assistant" and not was_cut_short)
    ):
        raise ResumeError("the conversation has nothing left to answer, so give an input")
    input = earlier.input if earlier and earlier.agent is agent else None
    return Opening(GO_ON if messages[-1].role == "assistant" else None, input)


def resumed_run(agent: Any, paused: "AgentOutcome[Any]", decisions: Decision | Iterable[Decision]) -> Run:
    """Works on a copy, so a refusal changes nothing. The caller still has to take the pause."""
    step = _calling_step()
    before = _pause_of(compiled(type(agent)), paused)
    open_calls = step.run.journal.unfinished.values() if step and not before.is_resumed else ()
    link_call = next((each for each in open_calls if each.child and each.child.run_id == before.run_id), None)
    journal = before.fork(link_call.child.link_path if link_call and link_call.child else ())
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
    if step and link_call:  # the code that ran a link decides for it
        _begin_again(agent, journal, decided, step.run.add)
        link_call.child = journal
        return _linked_run(agent, step, link_call)
    _begin_again(agent, journal, decided, Journal.add)
    return Run(agent, journal, _ask, started_by=step)


def recovered_run(agent: Any, journal: Journal) -> Run:
    """Take on a run whose worker died. The caller saves the entries that this adds."""
    building.refuse_runs()
    if not journal.is_prompted:
        raise ResumeError("the run lost its worker before it had an input; start it again")
    for each in journal.tree():
        if each.status is None:
            each.add(Began())
            for call in [*each.unfinished.values()]:
                if call.phase == "running" and not call.tool.idempotent:
                    each.add(CallFailed(call.id, "unknown", MAY_HAVE_RUN))
    return Run(agent, journal, _ask)


def take_pause(paused: "AgentOutcome[Any]") -> None:
    journal = journal_of(paused)
    with _taking_a_pause:
        if journal.is_resumed:
            raise ResumeError("this pause was already resumed; use the outcome that `resume` gave")
        journal.is_resumed = True


def _pause_of(agent: CompiledAgent, paused: "AgentOutcome[Any]") -> Journal:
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


def _begin_again(agent: Any, journal: Journal, decided: dict[str, Entry], add: Add) -> None:
    """Add each decision to its run. A linked run that none reaches stays paused."""
    add(journal, Began())
    for call in [*journal.unfinished.values()]:
        if call.id in decided:
            add(journal, decided[call.id])
        elif call.child and any(each.id in decided for _, each in call.child.waiting()):
            if (linked := getattr(agent, call.name)) is None:
                raise ResumeError(
                    f"the run is paused in link `{call.name}`, which this instance does not have"
                )
            _begin_again(linked, call.child, decided, add)
