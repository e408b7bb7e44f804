"""Compares two schemas all the way down. Each pair is judged once, so cycles end and sharing is free."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..json_schema.keywords import Schema
from .changes import Change
from .judge import Demand, Finding, Judge, Pair
from .shapes import Shape
from .stored import ContractError

MAX_PAIRS = 1_000_000


@dataclass(eq=False, slots=True)
class _Check:
    pair: Pair
    findings: list[Finding] = field(default_factory=list)
    demands: list[tuple[Demand, list["_Check"]]] = field(default_factory=list)
    users: list[tuple["_Check", set["_Check"]]] = field(default_factory=list)
    """Each check that demands this one, and that demand's candidates that have not failed."""
    failed: bool = False
    reported: bool = False


class Comparison:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._checks: dict[tuple[int, int], _Check] = {}
        self._unjudged: list[_Check] = []
        self._told: set[tuple[str, str, str]] = set()

    def changes(self, old: Schema, new: Schema, path: str) -> Iterator[Change]:
        """A change to a type that is used in several places is named once, by the first path to it."""
        root = self._check(self._judge.oriented(old, new))
        while self._unjudged:
            self._expand(self._unjudged.pop())
        pending = [(root, path, path)]
        while pending:
            check, path, subject = pending.pop()
            if not check.failed or check.reported:
                continue
            check.reported = True
            subject = self._subject(check) or subject
            unmet = [(demand, each[0]) for demand, each in check.demands if all(one.failed for one in each)]
            for finding in [*check.findings, *(demand.otherwise for demand, _ in unmet)]:
                if (
                    finding
                    and (key := (finding.rule, finding.message, subject + finding.step)) not in self._told
                ):
                    self._told.add(key)
                    yield Change(finding.rule, self._judge.audience, path + finding.step, finding.message)
            pending += [
                (closest, _joined(path, demand.step), subject + demand.step)
                for demand, closest in reversed(unmet)
                if not demand.otherwise
            ]

    def _check(self, pair: Pair) -> _Check:
        if not isinstance(pair[0], Shape):
            pair = self._judge.sources.resolve(pair[0]), self._judge.targets.resolve(pair[1])
        key = id(pair[0]), id(pair[1])
        if key not in self._checks:
            if len(self._checks) >= MAX_PAIRS:
                raise ContractError(f"the contracts need more than the limit of {MAX_PAIRS:,} comparisons")
            self._checks[key] = _Check(pair)
            self._unjudged.append(self._checks[key])
        return self._checks[key]

    def _expand(self, check: _Check) -> None:
        """A pair is taken to fit until it is shown not to, which is what lets a recursive type fit itself."""
        pair = check.pair
        for part in self._judge.shapes(*pair) if isinstance(pair[0], Shape) else self._judge.unions(*pair):
            if isinstance(part, Finding):
                check.findings.append(part)
                _fail(check)
                continue
            candidates = [*map(self._check, part.candidates)]
            check.demands.append((part, candidates))
            hopes = {each for each in candidates if not each.failed}
            for each in hopes:
                each.users.append((check, hopes))
            if not hopes:
                _fail(check)

    def _subject(self, check: _Check) -> str | None:
        """The tool or agent that an object is about: a parameter is in three classes, but changes once."""
        source = check.pair[0]
        if isinstance(source, Shape) and source.type == "object":
            for mark, tag in (("raw_kwargs", "tool_ref"), ("session_id", "agent")):
                if mark in source.fields and (values := self._judge.sources.tags(source, tag)):
                    return str(json.loads(values[0]))
        return None


def _fail(check: _Check) -> None:
    pending = [check]
    while pending:
        if not (check := pending.pop()).failed:
            check.failed = True
            for user, hopes in check.users:
                hopes.discard(check)
                if not hopes:
                    pending.append(user)


def _joined(path: str, step: str) -> str:
    """The member of a union in a list reads `tool_responses[refund]`."""
    is_member = step.startswith("[") and not step[1:-1].isdigit() and step != "[]"
    return (path.removesuffix("[]") if is_member else path) + step
