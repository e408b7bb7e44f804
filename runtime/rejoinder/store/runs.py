"""Starts, reads, resumes and recovers stored runs."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, Unpack, cast

from sqlalchemy import and_
from typing_extensions import TypeVar

from rejoinder_compiler.api import compiled

from .._checkpoint.format import VERSION
from .._checkpoint.saving import save
from .._declare.agent import BaseAgent, Decisions, RunOptions
from .._engine.run import Run
from .._engine.starting import new_run, recovered_run, resumed_run
from .._journal.entries import Ended
from .._journal.journal import Journal
from .._journal.outcomes import journal_of
from . import following, owners
from .backends import WAIT_SECONDS
from .database import Database
from .deleting import delete_runs
from .errors import RunConflict, RunNotFound, StoreUnavailable
from .held import HeldRun
from .journals import ABANDONED, Additions, end
from .owners import Owner
from .reader import Reader, is_id
from .rows import UNDER_WAY, Rows, RunRow
from .stored import Origin, Outcome, Restores, StoredRun
from .tables import runs
from .writer import Hold, Writer

Agent: TypeAlias = BaseAgent[Any, Any]
Input = TypeVar("Input", contravariant=True)

DEFAULT_URL = "sqlite:///rejoinder-runs.db"
CANCEL_SECONDS = 3
"""How long a worker gets to cancel its run, before the run is taken from it."""

_NO_ORIGIN = Origin()


class _Runs(Protocol[Input, Outcome]):
    """An agent, by the method that a build retypes."""

    async def run(self, input: Input) -> Outcome: ...


class Beginning(NamedTuple):
    """A run that is about to start or go on, with the write that makes it so."""

    run: Run
    agent_class: Any
    hold: Hold
    entries: list[bytes]
    before: RunRow | None = None


class RunStore:
    """`url` is `sqlite:///PATH` or `postgresql://...`. Nothing connects until the first use.

    A run whose worker has been silent for `lease_seconds` reads as failed, with kind `abandoned`.
    """

    _keeps_every_owner = False

    def __init__(self, url: str = DEFAULT_URL, *, lease_seconds: float = 15) -> None:
        if not lease_seconds > 0:
            raise ValueError("lease_seconds must be more than 0")
        self._lease_seconds = min(lease_seconds, 1e9)  # it is sent as JSON, which has no infinity
        self._database = Database(url)
        self._rows = Rows(self._database.backend)
        self._reader = Reader(self._database, self._rows)
        self._writer = Writer(self._database, self._rows, lease_seconds)

    async def open(self) -> None:
        """Connect now, to find a fault at start-up or in a health check. Raises `StoreUnavailable`."""
        await self._database.read(self._rows.read, "")

    async def get(
        self, agent_class: Restores[Outcome], run_id: str, *, with_history: bool = True
    ) -> StoredRun[Outcome]:
        """A run of this agent, whoever owns it. Raises `RunNotFound`.

        Without its history it is read faster, and its outcome's `messages` are its own alone.
        """
        row = await self._reader.row(run_id)
        if row.agent != compiled(cast(type, agent_class)).ir.name:
            raise RunNotFound
        return StoredRun.of(agent_class, await self._reader.run(row, with_history=with_history))

    async def run(
        self,
        agent: _Runs[Input, Outcome],
        input: Input,
        *,
        previous_run_id: str | None = None,
        owner: Owner = None,
        keep_owner: bool = False,
        **options: Unpack[RunOptions],
    ) -> Outcome:
        """`agent.run`, stored. An earlier run must have the same owner.

        The owner is stored as a hash. With `keep_owner` the id is stored too, for `StoredRun.owner`.
        """
        begun = await self.start(
            cast(Agent, agent),
            input,
            previous_run_id=previous_run_id,
            owner=owner,
            keep_owner=keep_owner,
            **options,
        )
        return cast(Outcome, await self._outcome_of(begun))

    async def resume(self, agent: _Runs[Any, Outcome], run: StoredRun[Any], decisions: Decisions) -> Outcome:
        """`agent.resume`, stored. Of all who read this pause, one takes it; the rest get `RunConflict`."""
        return cast(Outcome, await self._outcome_of(await self.take(cast(Agent, agent), run, decisions)))

    async def recover(self, agent: _Runs[Any, Outcome], run: StoredRun[Any]) -> Outcome:
        """Take an abandoned run on from its last step. One caller does; the rest get `RunConflict`."""
        if run._saved.row.status != "abandoned":
            raise RunConflict(f"The run is {run.status}. Only one that lost its worker can be recovered.")
        begun = await self._begin(await self._going_on(cast(Agent, agent), run, self._lease_seconds))
        return cast(Outcome, await self._outcome_of(begun))

    async def cancel(self, run: StoredRun[Outcome]) -> StoredRun[Outcome]:
        """End a run that is running, on any worker, or paused. Gives the run as it then is."""
        read = partial(self.get, run.agent_class, run.run_id)
        if run.status not in ("running", "paused", "cancelled"):
            raise RunConflict(f"The run is {run.status}, so there is nothing to cancel.")
        while (status := run._saved.row.status) in (*UNDER_WAY, "paused", "abandoned"):
            if status == "running":
                await self._database.write(self._rows.ask_to_cancel, run.run_id)
                with suppress(TimeoutError):
                    async with asyncio.timeout(CANCEL_SECONDS):
                        await self.wait(run.run_id)
                await self._database.write(self._rows.give_up, run.run_id)
            else:
                with suppress(RunConflict):  # it has just changed hands
                    await self._end(run, Ended("cancelled"))
            run = await read()
        return run

    async def wait(self, run_id: str) -> None:
        """Until the run, on whichever worker, pauses or ends."""
        async for _ in following.changes_of(self._reader, run_id):
            pass

    def follow(self, run: StoredRun[Any]) -> AsyncIterator[tuple[int | None, Any]]:
        """The run's events but for its deltas, each with its number, and last its outcome, with `None`."""
        return following.follow(self._reader, run)

    async def start(
        self,
        agent: Agent,
        input: Any,
        *,
        previous_run_id: str | None = None,
        owner: Owner = None,
        keep_owner: bool = False,
        agent_class: type[Agent] | None = None,
        origin: Origin = _NO_ORIGIN,
        **options: Unpack[RunOptions],
    ) -> HeldRun | StoredRun[Any]:
        """The first half of `run`. A test double is recorded as the `agent_class` that it stands in for.

        A store that hands its runs to other processes gives a `StoredRun`, which needs no second half.
        Raises `RunConflict` if a run has the origin's `request_key`.
        """
        agent_class = agent_class or type(agent)
        _check_stand_in(agent, agent_class)
        previous = None
        if previous_run_id is not None:
            earlier = await self.get(agent_class, previous_run_id)
            if not (earlier.belongs_to(owner) and earlier.origin.allows(origin.router)):
                raise RunNotFound
            previous = await self._to_continue(earlier)
        run = new_run(agent, input, previous, agent_class, **options)
        journal = run.journal
        brought = journal.history and not previous
        row = {
            "agent": journal.agent.ir.name,
            "session_id": journal.session_id,
            "owner": owners.key(owner),
            "kept_owner": owners.dump(owner) if keep_owner or self._keeps_every_owner else None,
            "previous_run_id": previous_run_id,
            # A history that no stored run has comes before the first entry.
            "checkpoint": save(Journal(journal.agent, journal.run_id, journal.session_id, journal.history))
            if brought
            else "",
            **vars(origin),
        }
        # Nobody else can have a new run, so its epoch need not be random.
        hold = Hold(journal.run_id, self._lease_seconds, epoch=0, new_row=row)
        try:
            return await self._begin(Beginning(run, agent_class, hold, Additions().encoded(journal)))
        except RunConflict:
            if previous_run_id:
                await self._reader.row(previous_run_id)  # it may have been deleted just now
            raise RunConflict("Another request has this idempotency key.") from None

    async def take(self, agent: Agent, run: StoredRun[Any], decisions: Decisions) -> HeldRun | StoredRun[Any]:
        """The first half of `resume`. Decisions that do not fit raise `ResumeError`, and leave it paused."""
        run = await self._with_history(run)
        paused = journal_of(run.pause)
        resumed = resumed_run(agent, run.pause, decisions)
        hold = _next_hold(run, self._lease_seconds)
        if run._saved.start().version != VERSION:
            hold.checkpoint = save(paused)  # the values of one run have one format
        entries = Additions(paused).encoded(resumed.journal)
        return await self._begin(Beginning(resumed, run.agent_class, hold, entries, run._saved.row))

    async def claim(self, agent: Agent, run_id: str, *, agent_class: type[Agent] | None = None) -> HeldRun:
        """Take a run that has not paused or ended, whoever has it. Otherwise raises `RunConflict`.

        It is for a scheduler that knows which workers are alive, so the run has no lease from here on.
        """
        agent_class = agent_class or type(agent)
        _check_stand_in(agent, agent_class)
        if is_id(run_id):
            await self._database.write(self._rows.requeue, run_id, compiled(agent_class).ir.name)
        run = await self.get(agent_class, run_id)
        if run._saved.row.status != "queued":
            raise RunConflict(f"The run is {run.status}, so it cannot be claimed.")
        return await self._hold(await self._going_on(agent, run, None))

    async def id_for_key(self, request_key: str) -> str | None:
        """The run whose origin has this key."""
        return await self._database.read(self._rows.id_for_key, request_key)

    async def paused(
        self, agent: str, router: str, after: tuple[float, str], limit: int, **equal: Any
    ) -> Sequence[RunRow]:
        """A page of one router's paused runs."""
        return await self._database.read(self._rows.paused, agent, router, after, limit, **equal)

    async def delete(
        self, run_id: str | None = None, *, session_id: str | None = None, owner: Owner = None
    ) -> int:
        """Delete the runs that match all that is given, and count them. One that is running stops."""
        given = {"run_id": run_id, "session_id": session_id, "owner": owners.key(owner)}
        matches = [runs.c[name] == value for name, value in given.items() if value is not None]
        if not matches:
            raise TypeError("delete needs a run_id, a session_id or an owner")
        if not all(is_id(id) for id in (run_id, session_id) if id is not None):
            return 0
        return await self._delete(*matches)

    async def expire(self, older_than: timedelta) -> int:
        """Delete the runs that have not changed for this long, paused ones too, and count them."""
        is_old = runs.c.updated_at < self._rows.now - older_than.total_seconds()
        return await self._delete(is_old, runs.c.status.not_in(UNDER_WAY) | self._rows.lapsed)

    def close(self) -> None:
        """Close the connections now. Otherwise they close with the store, or with the process."""
        self._writer.close()
        self._database.close()

    async def _delete(self, *matches: Any) -> int:
        self._reader.conversations.clear()
        return await delete_runs(self._database, self._rows, and_(*matches))

    async def _with_history(self, run: StoredRun[Any]) -> StoredRun[Any]:
        saved = run._saved
        if saved.history or not saved.row.previous_run_id:
            return run
        return replace(run, _saved=await self._reader.run(saved.row, with_history=True))

    async def _to_continue(self, run: StoredRun[Any]) -> Journal:
        if run.status in ("running", "paused"):
            raise RunConflict(f"The previous run is still {run.status}. It must end first.")
        if run._saved.row.status == "abandoned":
            # From here on it is another run's history, so it can no longer be recovered.
            with suppress(RunConflict):
                await self._end(run, Ended("failed", failure=ABANDONED))
            return await self._to_continue(await self.get(run.agent_class, run.run_id))
        journal = run._saved.journal(compiled(cast(type, run.agent_class)), only_to_continue=True)
        self._reader.conversations.keep(run._saved, journal.messages)
        return journal

    async def _end(self, run: StoredRun[Any], ended: Ended) -> None:
        journal = run._saved.journal(compiled(cast(type, run.agent_class)), only_to_continue=True)
        additions = Additions(journal)
        end(journal, ended)
        hold = _next_hold(run, None, str(journal.status))
        hold.outcome = run._json_once(ended)
        await self._write_first(hold, additions.encoded(journal), run._saved.row)

    async def _going_on(self, agent: Agent, run: StoredRun[Any], lease_seconds: float | None) -> Beginning:
        agent_class = cast(type[Agent], run.agent_class)
        _check_stand_in(agent, agent_class)
        run = await self._with_history(run)
        journal = run._saved.journal(compiled(agent_class))
        if journal.status is not None:
            raise RunConflict("The run was saved by a release that did not keep its steps. Start a new run.")
        additions = Additions(journal)
        recovered = recovered_run(agent, journal)
        hold = _next_hold(run, lease_seconds)
        return Beginning(recovered, agent_class, hold, additions.encoded(journal), run._saved.row)

    async def _begin(self, beginning: Beginning) -> HeldRun | StoredRun[Any]:
        """Decides where the run goes on: in this process, unless a subclass queues it for another."""
        return await self._hold(beginning)

    async def _hold(self, beginning: Beginning) -> HeldRun:
        run, agent_class, hold, entries, before = beginning
        await self._write_first(hold, entries, before)
        # With no lease nobody gives the run up in an outage, so it need not give up either.
        patience = max(4 * (hold.lease_seconds or math.inf), WAIT_SECONDS)
        return HeldRun(run, hold, self._writer, patience, partial(self.get, agent_class, hold.run_id))

    async def _write_first(self, hold: Hold, entries: list[bytes], before: RunRow | None) -> None:
        """Make the run this worker's. If this raises, the run is left as it was."""
        self._writer.save(hold, entries)
        try:
            await self._writer.tried(hold)
            if error := hold.error:
                raise StoreUnavailable(*error.args) from error.__cause__
        except BaseException:
            self._writer.withdraw(hold, *((before.status, before.length) if before else ("deleted", 0)))
            raise
        if hold.is_lost:
            raise RunConflict("Another request took this run. Read it again.")

    async def _outcome_of(self, run: HeldRun | StoredRun[Any]) -> Any:
        if isinstance(run, HeldRun):
            return await run.finish()
        while run.status == "running":
            await self.wait(run.run_id)
            run = await self.get(run.agent_class, run.run_id, with_history=False)
        return (await self._with_history(run)).outcome


def _next_hold(run: StoredRun[Any], lease_seconds: float | None, status: str = "running") -> Hold:
    """A new epoch, under which nothing is written if the run has changed since it was read."""
    row = run._saved.row
    return Hold(row.run_id, lease_seconds, seen=row.revision, length=row.length, status=status)


def _check_stand_in(agent: Agent, declared: type[Agent]) -> None:
    if type(agent) is declared:
        return
    name = type(agent).__name__
    if not isinstance(agent, declared):
        raise TypeError(f"the agent must be a {declared.__name__}, not a {name}")
    if difference := compiled(type(agent)).difference_from(compiled(declared)):
        raise TypeError(f"a {name} cannot stand in for {declared.__name__}: {difference}")
