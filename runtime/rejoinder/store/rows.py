"""The statements that read and write runs.

Whoever takes a run gives it a new epoch, and every write names the epoch that it expects. So a worker that
was replaced can write nothing, and a write whose answer was lost can be made again.
"""

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from pydantic_core import to_json
from sqlalchemy import Connection, Double, bindparam, func, literal_column, select, text, tuple_, update

from .backends import PostgreSQL, SQLite
from .tables import entries, runs

RunRow: TypeAlias = Any
"""A row of `rejoinder_runs`, with its columns as attributes."""

UNDER_WAY = ("queued", "running")

_NEW_COLUMNS = (
    *("run_id", "agent", "session_id", "owner", "kept_owner", "previous_run_id", "router"),
    *("request_key", "request_body", "request_inputs", "checkpoint"),
)
_FOR_EVER = 1e10


def new_epoch() -> int:
    """Random, so that of two who take a run at once, each can tell later whether it was the one."""
    return int.from_bytes(os.urandom(4)) >> 2


class Rows:
    def __init__(self, backend: SQLite | PostgreSQL) -> None:
        self.now = now = literal_column(backend.now, Double)
        self.lapsed = (runs.c.status == "running") & (runs.c.lease_until < now)
        self._select = select(runs, self.lapsed.label("lapsed")).where(runs.c.status != "deleted")
        self._by_id = self._select.where(runs.c.run_id == bindparam("id"))
        self._records = (
            select(entries.c.entries)
            .where(entries.c.run_id == bindparam("id"))
            .where(entries.c.position >= bindparam("start"), entries.c.position < bindparam("end"))
            .order_by(entries.c.position)
        )
        # Many runs' rows go in as one JSON value, so that a batch of any size takes four statements.
        given = backend.rows_from_json
        run = {"run_id": "text", "epoch": "integer"}
        self._insert = text(f"""
            insert into rejoinder_runs
                ({", ".join(_NEW_COLUMNS)}, revision, status, updated_at, lease_until)
            select {", ".join(_NEW_COLUMNS)}, epoch, 'running', 0, 0
            from {given(dict.fromkeys(_NEW_COLUMNS, "text") | run)}
            where previous_run_id is null or exists (
                select 1 from rejoinder_runs as earlier
                where earlier.run_id = given.previous_run_id and earlier.status <> 'deleted'
                {backend.keep_from_deletion})
            on conflict do nothing""")
        changes = {"seen": "integer", "status": "text", "length": "integer", "lease": "double precision"}
        self._update = text(f"""
            update rejoinder_runs as run set
                revision = given.epoch, status = given.status, length = given.length,
                updated_at = {backend.now}, lease_seconds = given.lease,
                lease_until = {backend.now} + coalesce(given.lease, {_FOR_EVER}),
                checkpoint = coalesce(given.checkpoint, run.checkpoint), public_outcome = given.outcome,
                request_key = case when given.status <> 'deleted' then run.request_key end
            from {given(run | changes | {"checkpoint": "text", "outcome": "text"})}
            where run.run_id = given.run_id and run.revision in (given.seen, given.epoch)""")
        self._append = text(f"""
            insert into rejoinder_entries (run_id, position, entries)
            select given.run_id, given.place, given.entries
            from {given(run | {"place": "integer", "entries": "text"})} cross join rejoinder_runs as run
            where run.run_id = given.run_id and run.revision = given.epoch
            on conflict (run_id, position) do update set entries = excluded.entries""")
        self._stopped = text(f"""
            select given.epoch, given.run_id, run.run_id is null as is_lost from {given(run)}
            left join rejoinder_runs as run on run.run_id = given.run_id and run.revision = given.epoch
            where run.run_id is null or run.must_cancel""")

    def write(
        self, connection: Connection, new: list[Any], changes: list[Any], records: list[Any]
    ) -> dict[tuple[str, int], bool]:
        """Gives the runs that must stop, by id and epoch: true if lost, and false if only cancelled."""
        for statement, rows in ((self._insert, new), (self._update, changes), (self._append, records)):
            if rows:
                connection.execute(statement, {"rows": to_json(rows).decode()})
        written = to_json([{"run_id": each["run_id"], "epoch": each["epoch"]} for each in changes]).decode()
        stopped = connection.execute(self._stopped, {"rows": written})
        return {(run_id, epoch): is_lost for epoch, run_id, is_lost in stopped}

    def read(self, connection: Connection, run_id: str) -> RunRow | None:
        return connection.execute(self._by_id, {"id": run_id}).first()

    def id_for_key(self, connection: Connection, key: str) -> str | None:
        found: str | None = connection.scalar(select(runs.c.run_id).where(runs.c.request_key == key))
        return found

    def records(self, connection: Connection, row: RunRow, start: int = 0) -> Sequence[str]:
        """Those that the run had when its row was read."""
        return connection.scalars(self._records, {"id": row.run_id, "start": start, "end": row.length}).all()

    def conversation(self, connection: Connection, run_id: str) -> Sequence[RunRow]:
        """The records of a run and of all before it, oldest first, each with its run's id and checkpoint."""
        links = (runs.c.run_id, runs.c.previous_run_id)
        chain: Any = select(*links, literal_column("0").label("age")).where(runs.c.run_id == run_id)
        runs_so_far = chain.cte(recursive=True)
        earlier = select(*links, runs_so_far.c.age + 1).where(runs.c.run_id == runs_so_far.c.previous_run_id)
        found = runs_so_far.union_all(earlier)
        its_own = (entries.c.run_id == runs.c.run_id) & (entries.c.position < runs.c.length)
        return connection.execute(
            select(runs.c.run_id, runs.c.agent, runs.c.session_id, runs.c.checkpoint, entries.c.entries)
            .select_from(found.join(runs, runs.c.run_id == found.c.run_id).outerjoin(entries, its_own))
            .order_by(found.c.age.desc(), entries.c.position)
        ).all()

    def paused(
        self,
        connection: Connection,
        /,
        agent: str,
        router: str,
        after: tuple[float, str],
        limit: int,
        **equal: Any,
    ) -> Sequence[RunRow]:
        """In the order in which they paused. `tie` orders those of one moment, and gives no id away."""
        tie = func.substr(runs.c.run_id, 1, 8)
        return connection.execute(
            select(runs.c.run_id, runs.c.session_id, runs.c.owner, runs.c.request_inputs, runs.c.updated_at)
            .add_columns(tie.label("tie"))
            .filter_by(agent=agent, **equal)
            .where(text("status = 'paused'"), (runs.c.router == router) | runs.c.router.is_(None))
            .where(runs.c.updated_at >= after[0], tuple_(runs.c.updated_at, tie) > after)
            .order_by(runs.c.updated_at, tie)
            .limit(limit)
        ).all()

    def time(self, connection: Connection) -> float:
        return float(connection.execute(select(self.now)).scalar_one())

    def give_up(self, connection: Connection, run_id: str, *, lapsed_until: float | None = None) -> None:
        """Take a run from its worker. With a time: only before then, and if its lease has lapsed."""
        only = [] if lapsed_until is None else [self.lapsed, self.now < lapsed_until]
        given_up = update(runs).values(status="abandoned", revision=new_epoch(), updated_at=self.now)
        connection.execute(given_up.where(runs.c.run_id == run_id, runs.c.status.in_(UNDER_WAY), *only))

    def requeue(self, connection: Connection, run_id: str, agent: str) -> None:
        """Take a run from its worker, if it has one, for the next."""
        queued = update(runs).values(status="queued", revision=new_epoch(), updated_at=self.now)
        is_open = runs.c.status.in_((*UNDER_WAY, "abandoned"))
        connection.execute(queued.where(runs.c.run_id == run_id, runs.c.agent == agent, is_open))

    def ask_to_cancel(self, connection: Connection, run_id: str) -> None:
        connection.execute(update(runs).where(runs.c.run_id == run_id).values(must_cancel=True))
