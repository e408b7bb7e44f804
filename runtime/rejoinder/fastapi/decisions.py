"""Turns the decisions in a request into decisions on a pause."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import ValidationError

from .._journal.journal import Call
from .._journal.outcomes import journal_of
from .._types.outcomes import AgentPaused
from .._types.records import Decision, PendingCall
from ..store import RunConflict, StoredRun
from .bodies import ApproveDecision, SentDecision
from .route import Location, invalid, invalid_value


class Pause:
    def __init__(self, paused: AgentPaused[Any]) -> None:
        self._pending = {each.call_id: each for each in paused.pending}
        self._calls = {id: call for each in journal_of(paused).tree() for id, call in each.calls.items()}
        self._decided: set[str] = set()

    def decide_all(self, sent: Sequence[SentDecision]) -> list[Decision]:
        return [self._decide(each, ("body", "decisions", index)) for index, each in enumerate(sent)]

    def find(self, call_id: str, where: Location) -> tuple[PendingCall, Call]:
        """A waiting call that this request has not decided yet."""
        if call_id in self._decided:
            raise invalid(where, "duplicate_decision", "There are two decisions on this call")
        self._decided.add(call_id)
        if call_id in self._pending:
            return self._pending[call_id], self._calls[call_id]
        if call_id in self._calls and self._calls[call_id].asked:
            raise RunConflict("A call was decided before, so nothing was done. Read the run again.")
        raise invalid(where, "unknown_call", "No pending call has this id")

    def _decide(self, sent: SentDecision, where: Location) -> Decision:
        pending, call = self.find(sent.call_id, (*where, "call_id"))
        if sent.decision == "deny":
            return pending.deny(sent.reason or "")
        if sent.decision == "resolve" and pending.waiting_for == "result":
            return resolve(pending, call, sent.value, (*where, "value"))
        if sent.decision == "approve" and pending.waiting_for == "approval":
            _check_shown(sent, pending, call)
            return pending.approve()
        if sent.decision == "approve" and call.asked > 1:
            raise RunConflict("A call was approved before, and now waits for its result. Read the run again.")
        verb = "approve" if pending.waiting_for == "approval" else "resolve"
        message = f"This call waits for its {pending.waiting_for}: {verb} or deny it"
        raise invalid((*where, "decision"), "wrong_decision", message)


def owners_right(sent: Sequence[SentDecision]) -> Callable[[StoredRun], bool] | None:
    """Tells whether a run's owner may make these decisions. `None` if no owner may."""
    if any(each.decision == "approve" for each in sent):
        return None
    resolved = {each.call_id for each in sent if each.decision == "resolve"}
    return lambda run: not any(call.id in resolved for call in calls_for_approver(run))


def calls_for_approver(run: StoredRun) -> list[Call]:
    """The waiting calls that the run's owner may only deny."""
    waiting = (call for _, call in journal_of(run.pause).waiting())
    return [call for call in waiting if not (call.phase == "needs_result" and call.tool.owner_resolves)]


def resolve(pending: PendingCall, call: Call, value: Any, where: Location) -> Decision:
    # Resuming checks it too, but could not say which field is wrong.
    returns = call.tool.returns
    try:
        returns.dump_json(returns.check_json(value))
    except ValidationError as error:
        raise invalid_value(where, error) from None
    except ValueError:
        raise invalid(where, "value_error", "The value cannot be recorded as JSON") from None
    return replace(pending.resolve(value), value_is_json=True)


def _check_shown(sent: ApproveDecision, pending: PendingCall, call: Call) -> None:
    """A call keeps its id when it is asked about again, so a retried approval would fit unseen arguments."""
    if sent.shown is None:
        is_current = call.asked == 1
    else:
        is_current = comparable(json.dumps(sent.shown)) == comparable(pending.model_dump_json(by_alias=True))
    if not is_current:
        raise RunConflict(
            f"The arguments of {pending.tool_ref} have changed since they were shown, so nothing was done. "
            "Read the run again, and send its pending call as `shown` with the approval."
        )


def comparable(text: str) -> Any:
    # A JavaScript client rounds long integers.
    return json.loads(text, parse_int=float)
