"""A run as it was read from the store."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, cast

from pydantic import BaseModel
from typing_extensions import TypeVar

from rejoinder_compiler.api import compiled

from .._journal.entries import Ended
from .._journal.outcomes import outcome_of
from .._types.errors import CheckpointError
from .._types.outcomes import Failure, Status
from . import owners
from .errors import RunConflict
from .journals import ABANDONED, SavedRun, end
from .owners import Owner
from .rows import UNDER_WAY

if TYPE_CHECKING:
    from .._declare.agent import AnyOutcome

Outcome = TypeVar("Outcome", covariant=True, default="AnyOutcome[Any]")


class Restores(Protocol[Outcome]):
    """An agent's class, by the method that a build retypes, so that stored outcomes are exact too."""

    def restore(self, checkpoint: str) -> Outcome: ...


@dataclass(frozen=True)
class Origin:
    """Where a served run came from. The last three are hashes, but for ids in context variables."""

    router: str | None = None
    request_key: str | None = None
    request_body: str | None = None
    request_inputs: str | None = None

    def allows(self, router: str | None) -> bool:
        """`None` stands for the store itself, whose runs belong to any router, and which may use any run."""
        return None in (router, self.router) or router == self.router


class _AsItWas(BaseModel, extra="allow"):
    pass


class _FailedAsItWas(_AsItWas):
    failure: Failure


@dataclass(frozen=True)
class StoredRun(Generic[Outcome]):
    """A run as it was when it was read."""

    agent_class: Restores[Outcome]
    run_id: str
    session_id: str
    status: Status | Literal["running"]
    origin: Origin = field(repr=False)
    _saved: SavedRun = field(repr=False)
    _known_records: int | None = field(default=None, repr=False)
    """Those from before the resume that gave this. Following it leaves their events out."""

    @staticmethod
    def of(agent_class: Restores[Outcome], saved: SavedRun) -> "StoredRun[Outcome]":
        row = saved.row
        status: Any = (
            "running" if row.status in UNDER_WAY else "failed" if row.status == "abandoned" else row.status
        )
        origin = Origin(row.router, row.request_key, row.request_body, row.request_inputs)
        return StoredRun(agent_class, row.run_id, row.session_id, status, origin, saved)

    @cached_property
    def outcome(self) -> Outcome:
        """Raises `RunConflict` while it runs, and `CheckpointError` if it no longer fits the agent."""
        if self.status == "running":
            raise RunConflict("The run is still running. Read it again later.")
        journal = self._saved.journal(compiled(cast(type, self.agent_class)))
        if self._saved.row.status == "abandoned":
            end(journal, Ended("failed", failure=ABANDONED))
        if journal.status != self.status:
            raise CheckpointError(f"run {self.run_id} is damaged: its entries contradict its status")
        return cast(Outcome, outcome_of(journal))

    @property
    def public_outcome(self) -> Any:
        """The outcome or, if a finished run no longer fits the agent, its public fields as they were."""
        try:
            return self.outcome
        except CheckpointError:
            if self.status == "paused" or (text := self._saved.row.public_outcome) is None:
                raise
        return (_FailedAsItWas if self.status == "failed" else _AsItWas).model_validate(json.loads(text))

    def _json_once(self, ended: Ended) -> str | None:
        """Its public JSON once it has ended so. If it no longer fits, that is made from its pause's."""
        try:
            journal = self._saved.journal(compiled(cast(type, self.agent_class)))
        except CheckpointError:
            if self.status != "paused" or (text := self._saved.row.public_outcome) is None:
                return None
            fields = {name: value for name, value in json.loads(text).items() if name != "pending"}
            return json.dumps(fields | {"status": ended.status})
        end(journal, ended)
        return outcome_of(journal).model_dump_json(by_alias=True)  # type: ignore[no-any-return]

    @property
    def pause(self) -> Any:
        """The outcome, which must be a pause."""
        if self.status != "paused":
            raise RunConflict(f"The run is {self.status}, not paused. Another request may have resumed it.")
        return self.outcome

    @property
    def owner(self) -> Owner:
        """Raises `RunConflict` unless the run was started with `keep_owner`, or with no owner."""
        row = self._saved.row
        if row.owner is None:
            return None
        if row.kept_owner is None:
            raise RunConflict("The run must go on as its owner, whose id was not kept. Start a new run.")
        return owners.load(row.kept_owner)

    @property
    def path_params(self) -> dict[str, str]:
        """Of the router's prefix, such as a tenant, in the request that began the run."""
        return json.loads(self.origin.router)[1] if self.origin.router else {}

    def belongs_to(self, owner: Owner) -> bool:
        return bool(self._saved.row.owner == owners.key(owner))
