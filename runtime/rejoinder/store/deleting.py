"""Deletes runs. A conversation is stored once, so a run that later ones go on from leaves its messages."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, delete, select, update

from .._types.errors import CheckpointError
from .database import Database
from .journals import SavedRun
from .rows import Rows, new_epoch
from .tables import entries, runs

_AT_ONCE = 200


async def delete_runs(database: Database, rows: Rows, matches: ColumnElement[bool]) -> int:
    """In many small transactions, so that runs under way are not held up."""
    sessions = select(runs.c.session_id).where(matches).distinct()
    ids = await database.read(lambda connection: connection.scalars(sessions).all())
    count = 0
    for some in _batches(ids):
        count += await database.write(_delete_in_sessions, rows, matches, some)
    await database.forget_deleted()
    return count


def _delete_in_sessions(
    connection: Connection, rows: Rows, matches: ColumnElement[bool], session_ids: Sequence[str]
) -> int:
    among = runs.c.session_id.in_(session_ids)
    # Once they are locked, no run can start from them, and the next statement sees all that have.
    connection.execute(select(runs.c.run_id).where(among).order_by(runs.c.run_id).with_for_update()).all()
    columns = (runs.c.run_id, runs.c.previous_run_id, runs.c.status, matches.label("matches"))
    found = {row.run_id: row for row in connection.execute(select(*columns).where(among))}
    doomed = {row.run_id for row in found.values() if row.matches and row.status != "deleted"}
    needed = set()
    for row in found.values():
        run_id = None if row.matches or row.status == "deleted" else row.run_id
        while run_id and run_id not in needed:
            needed.add(run_id)
            run_id = found[run_id].previous_run_id
    for run_id in doomed & needed:
        _keep_only_messages(connection, rows, run_id)
    for some in _batches([*found.keys() - needed]):
        connection.execute(delete(runs).where(runs.c.run_id.in_(some)))
    for some in _batches([*found.keys() - needed | doomed]):
        connection.execute(delete(entries).where(entries.c.run_id.in_(some)))
    return len(doomed)


def _keep_only_messages(connection: Connection, rows: Rows, run_id: str) -> None:
    row = rows.read(connection, run_id)
    assert row
    transcript = ""
    with suppress(CheckpointError):  # a damaged run can still be deleted
        transcript = SavedRun(row, rows.records(connection, row)).transcript()
    private = ("kept_owner", "request_key", "request_body", "request_inputs", "public_outcome")
    connection.execute(
        update(runs)
        .where(runs.c.run_id == run_id)
        .values(
            status="deleted", revision=new_epoch(), length=0, checkpoint=transcript, **dict.fromkeys(private)
        )
    )


def _batches(ids: Sequence[str]) -> list[Sequence[str]]:
    return [ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE)]
