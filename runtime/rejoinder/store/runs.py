"""Starts, reads and resumes stored runs."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeAlias, cast

from typing_extensions import TypeVar

from rejoinder_compiler.api import compiled

from .._checkpoint.saving import save
from .._declare.agent import BaseAgent, Decisions
from .._engine.entries import Ended, Started, close
from .._engine.journal import Journal
from .._engine.results import outcome_of
from .._engine.run import Run
from .._engine.starting import new_run, resumed_run
from .._engine.stream import RunStream
from .._types.outcomes import Failure, Status
from . import owners
from .database import WAIT_SECONDS, Database
from .errors import RunConflict, RunNotFound
from .leases import Keeper, Lease
from .owners import Owner
from .rows import Rows

if TYPE_CHECKING:
    from .._declare.agent import AnyOutcome

Agent: TypeAlias = BaseAgent[Any, Any]
Input = TypeVar("Input", contravariant=True)
Outcome = TypeVar("Outcome", covariant=True, default="AnyOutcome[Any]")

DEFAULT_URL = "sqlite:///rejoinder-runs.db"

_ID = re.compile("[0-9a-f]{32}")
_ABANDONED = Failure(
    kind="abandoned",
    message="The run lost its worker. Calls that were under way may have taken effect, and are not repeated.",
)


# An agent and its class, by the methods that a build retypes, so that stored outcomes are exact too.
class _Runs(Protocol[Input, Outcome]):
    async def run(self, input: Input) -> Outcome: ...


class _Restores(Protocol[Outcome]):
    def restore(self, checkpoint: str) -> Outcome: ...


@dataclass(frozen=True)
class StoredRun(Generic[Outcome]):
    """A run as it was when it was read."""

    agent_class: _Restores[Outcome]
    run_id: str
    session_id: str
    status: Status | Literal["running"]
    _owner: str | None = field(repr=False)
    _kept_owner: str | None = field(repr=False)
    _revision: int = field(repr=False)
    _checkpoint: str = field(repr=False)

    @cached_property
    def outcome(self) -> Outcome:
        """Raises `RunConflict` while it runs, and `CheckpointError` if it no longer fits the agent."""
        if self.status == "running":
            raise RunConflict("The run is still running. Read it again later.")
        return self.agent_class.restore(self._checkpoint)

    @property
    def pause(self) -> Any:
        """The outcome, which must be a pause."""
        if self.status != "paused":
            raise RunConflict(f"The run is {self.status}, not paused. Another request may have resumed it.")
        return self.outcome

    @property
    def owner(self) -> Owner:
        """Raises `RunConflict` unless the run was started with `keep_owner`, or with no owner."""
        if self._owner is None:
            return None
        if self._kept_owner is None:
            raise RunConflict("The run must go on as its owner, whose id was not kept. Start a new run.")
        return owners.load(self._kept_owner)

    def belongs_to(self, owner: Owner) -> bool:
        return self._owner == owners.key(owner)


class RunStore:
    """`url` is `sqlite:///PATH` or `postgresql://...`. Nothing connects until the first use.

    A run whose worker has been silent for `lease_seconds` reads as failed, with kind `abandoned`.
    """

    def __init__(self, url: str = DEFAULT_URL, *, lease_seconds: float = 15) -> None:
        if not lease_seconds > 0:
            raise ValueError("lease_seconds must be more than 0")
        self._database = Database(url)
        self._rows = Rows(self._database.now, lease_seconds)
        self._keeper = Keeper(self._database, self._rows, lease_seconds)

    async def open(self) -> None:
        """Connect now, to find a fault at start-up or in a health check. Raises `StoreUnavailable`."""
        await self._database.run(partial(self._rows.read, run_id=""))

    async def get(self, agent_class: _Restores[Outcome], run_id: str) -> StoredRun[Outcome]:
        """A run of this agent, whoever owns it. Raises `RunNotFound`."""
        row = await self._database.run(partial(self._rows.read, run_id=run_id)) if _is_id(run_id) else None
        if row is None or row.agent != compiled(cast(type, agent_class)).ir.name:
            raise RunNotFound
        return StoredRun(
            agent_class,
            run_id,
            row.session_id,
            row.status,
            row.owner,
            row.kept_owner,
            row.revision,
            row.checkpoint,
        )

    async def run(
        self,
        agent: _Runs[Input, Outcome],
        input: Input,
        *,
        previous_run_id: str | None = None,
        owner: Owner = None,
        keep_owner: bool = False,
    ) -> Outcome:
        """`agent.run`, stored. An earlier run must have the same owner.

        The owner is stored as a hash. With `keep_owner` the id is stored too, for `StoredRun.owner`.
        """
        held = await self.start(
            cast(Agent, agent), input, previous_run_id=previous_run_id, owner=owner, keep_owner=keep_owner
        )
        return cast(Outcome, await held.finish())

    async def resume(self, agent: _Runs[Any, Outcome], run: StoredRun[Any], decisions: Decisions) -> Outcome:
        """`agent.resume`, stored. Of all who read this pause, one takes it; the rest get `RunConflict`."""
        held = await self.take(cast(Agent, agent), run, decisions)
        return cast(Outcome, await held.finish())

    async def start(
        self,
        agent: Agent,
        input: Any,
        *,
        previous_run_id: str | None = None,
        owner: Owner = None,
        keep_owner: bool = False,
        agent_class: type[Agent] | None = None,
    ) -> "HeldRun":
        """The first half of `run`. A test double is recorded as the `agent_class` that it stands in for."""
        agent_class = agent_class or type(agent)
        _check_stand_in(agent, agent_class)
        previous = None
        if previous_run_id is not None:
            earlier = await self.get(agent_class, previous_run_id)
            if not earlier.belongs_to(owner):
                raise RunNotFound
            if earlier.status in ("running", "paused"):
                raise RunConflict(f"The previous run is still {earlier.status}. It must end first.")
            previous = earlier.outcome
        run = new_run(agent, input, previous, agent_class)
        journal = run.journal
        insert = partial(
            self._rows.insert,
            run_id=journal.run_id,
            agent=journal.agent.ir.name,
            session_id=journal.session_id,
            owner=owners.key(owner),
            kept_owner=owners.dump(owner) if keep_owner else None,
            checkpoint=_if_abandoned(journal),
        )
        await self._database.run(insert)
        return HeldRun(self, run, 0)

    async def take(self, agent: Agent, run: StoredRun[Any], decisions: Decisions) -> "HeldRun":
        """The first half of `resume`. Decisions that do not fit raise `ResumeError`, and leave it paused."""
        resumed = resumed_run(agent, run.pause, decisions)
        take = partial(
            self._rows.take,
            run_id=run.run_id,
            revision=run._revision,
            checkpoint=_if_abandoned(resumed.journal),
        )
        if not await self._database.run(take):
            raise RunConflict("Another request took this pause. Read the run again.")
        return HeldRun(self, resumed, run._revision + 1)

    async def delete(
        self, run_id: str | None = None, *, session_id: str | None = None, owner: Owner = None
    ) -> int:
        """Delete the runs that match all that is given, and count them. One that is running stops."""
        given = {"run_id": run_id, "session_id": session_id, "owner": owners.key(owner)}
        columns = {name: value for name, value in given.items() if value is not None}
        if not columns:
            raise TypeError("delete needs a run_id, a session_id or an owner")
        if not all(_is_id(id) for id in (run_id, session_id) if id is not None):
            return 0
        return await self._database.run(partial(self._rows.delete, columns=columns))

    async def expire(self, older_than: timedelta) -> int:
        """Delete the runs that have not changed for this long, paused ones too, and count them."""
        return await self._database.run(partial(self._rows.expire, seconds=older_than.total_seconds()))

    def close(self) -> None:
        """Close the connections now. Otherwise they close with the store, or with the process."""
        self._database.close()


class HeldRun:
    """A run that is stored as `running`. Call `finish` or `stream` at once."""

    def __init__(self, store: RunStore, run: Run, revision: int) -> None:
        self.run_id = run.journal.run_id
        self._store = store
        self._run = run
        self._revision = revision
        self._has_begun = False
        self._is_lost = False

    @cached_property
    def outcome(self) -> Any:
        """What was stored, once `finish` has ended or the `async with` is left."""
        if self._run.journal.status is None:
            raise RuntimeError("the run has not ended")
        return outcome_of(self._run.journal)

    async def finish(self) -> "AnyOutcome[Any]":
        """Run until it completes, pauses or fails. If this task is cancelled, what was done is stored."""
        scope = asyncio.timeout(None)

        def stop() -> None:
            with suppress(RuntimeError):  # the run has ended
                scope.reschedule(0)

        async with self._leased(stop):
            with suppress(TimeoutError):
                async with scope:
                    await self._run.drive()
        return self.outcome  # type: ignore[no-any-return]

    @asynccontextmanager
    async def stream(self) -> AsyncIterator[RunStream[Any, Any]]:
        """`finish`, with events. Leaving early cancels the run, and stores what was done."""
        stream = RunStream[Any, Any](self._run)
        async with self._leased(stream.cancel), stream:
            yield stream

    @asynccontextmanager
    async def _leased(self, stop: Callable[[], None]) -> AsyncIterator[None]:
        if self._has_begun:
            raise RuntimeError("a held run goes on once")
        self._has_begun = True

        def lose() -> None:
            self._is_lost = True
            stop()

        lease = Lease(self.run_id, partial(asyncio.get_running_loop().call_soon_threadsafe, lose))
        self._store._keeper.hold(lease)
        try:
            yield
        finally:
            await self._save(lease)

    async def _save(self, lease: Lease) -> None:
        journal, keeper = self._run.journal, self._store._keeper
        if journal.status is None:  # cancelled before its first step
            close(journal, Ended("cancelled"))
        if self._is_lost and journal.status == "cancelled":
            close(journal, Ended("failed", failure=_ABANDONED))
        try:
            saved = {"status": journal.status, "checkpoint": save(journal)}
        except BaseException:
            keeper.drop(lease)
            raise
        write = partial(self._store._rows.finish, run_id=self.run_id, revision=self._revision, columns=saved)
        # The work is done, so the caller gets its outcome even while the database is down.
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                await asyncio.wrap_future(keeper.release(lease, write))


def _if_abandoned(journal: Journal) -> str:
    """The checkpoint that stands if this worker is never heard from again."""
    worst = journal.fork()
    for each in reversed(worst.tree()):
        if each.status is None:
            for call in each.unfinished.values():
                if call.phase == "approved":
                    each.add(Started(call.id, call.arguments))
            close(each, Ended("failed", failure=_ABANDONED))
    return save(worst)


def _check_stand_in(agent: Agent, declared: type[Agent]) -> None:
    if type(agent) is declared:
        return
    name = type(agent).__name__
    if not isinstance(agent, declared):
        raise TypeError(f"the agent must be a {declared.__name__}, not a {name}")
    if difference := compiled(type(agent)).difference_from(compiled(declared)):
        raise TypeError(f"a {name} cannot stand in for {declared.__name__}: {difference}")


def _is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))
