"""Every statement on the table of runs.

A row is written by the worker that holds it, or by a compare-and-set: on `revision` to take a pause,
and on `lease_until` to give a run up. Nothing makes a run `running` again but taking a pause.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Double, Row, bindparam, delete, insert, select, update

from .tables import runs

_MOST_PARAMETERS = 500


class Rows:
    def __init__(self, now: ColumnElement[float], lease_seconds: float) -> None:
        lease = now + bindparam("lease", lease_seconds, Double)
        this = runs.c.run_id == bindparam("id")
        this_revision = this & (runs.c.revision == bindparam("seen"))
        running = runs.c.status == "running"
        lapsed = running & (runs.c.lease_until < now)
        among = runs.c.run_id.in_(bindparam("ids", expanding=True))
        held = {"status": "running", "updated_at": now, "lease_until": lease}
        self._insert = insert(runs).values(revision=0, **held)
        self._select = select(runs, lapsed.label("lapsed")).where(this)
        self._give_up = update(runs).where(this, lapsed).values(status="failed", updated_at=now)
        self._take = (
            update(runs)
            .where(this_revision, runs.c.status == "paused")
            .values(revision=runs.c.revision + 1, **held)
        )
        self._finish = update(runs).where(this_revision).values(updated_at=now)
        self._renew = update(runs).where(among, running).values(lease_until=lease)
        self._still_running = select(runs.c.run_id).where(among, running)
        self._expire = delete(runs).where(runs.c.updated_at < now - bindparam("age"), ~running | lapsed)

    def insert(self, connection: Connection, **columns: str | None) -> None:
        connection.execute(self._insert, columns)

    def read(self, connection: Connection, run_id: str) -> Row[Any] | None:
        row = connection.execute(self._select, {"id": run_id}).first()
        if row and row.lapsed:
            # Written down, so that a worker that wakes up cannot make it `running` again.
            connection.execute(self._give_up, {"id": run_id})
            row = connection.execute(self._select, {"id": run_id}).first()
        return row

    def take(self, connection: Connection, run_id: str, revision: int, checkpoint: str) -> bool:
        values = {"id": run_id, "seen": revision, "checkpoint": checkpoint}
        return connection.execute(self._take, values).rowcount == 1

    def finish(self, connection: Connection, run_id: str, revision: int, columns: dict[str, Any]) -> None:
        """It also replaces a run that was given up: what really happened beats `unknown`."""
        connection.execute(self._finish, {"id": run_id, "seen": revision, **columns})

    def renew(self, connection: Connection, run_ids: Sequence[str]) -> set[str]:
        """The runs that are still held."""
        held: set[str] = set()
        for start in range(0, len(run_ids), _MOST_PARAMETERS):
            some = {"ids": run_ids[start : start + _MOST_PARAMETERS]}
            connection.execute(self._renew, some)
            held.update(connection.scalars(self._still_running, some))
        return held

    def delete(self, connection: Connection, columns: dict[str, str]) -> int:
        return connection.execute(delete(runs).filter_by(**columns)).rowcount

    def expire(self, connection: Connection, seconds: float) -> int:
        return connection.execute(self._expire, {"age": seconds}).rowcount
