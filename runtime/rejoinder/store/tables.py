"""The store's tables. Every release must open what earlier ones wrote: change them only with a migration."""

from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    insert,
    select,
    text,
    update,
)
from sqlalchemy.schema import CreateColumn

from .errors import StoreUnavailable

VERSION = 2

_metadata = MetaData()

versions = Table("rejoinder_version", _metadata, Column("version", Integer, nullable=False))

_ADDED_IN_2 = (
    # The run whose conversation this one goes on with.
    Column("previous_run_id", Text),
    # The router and tenant that began it. Without one, it belongs to any router of its agent.
    Column("router", Text),
    # How many rows of `rejoinder_entries` are the run's.
    Column("length", Integer, nullable=False, server_default=text("0")),
    Column("lease_seconds", Double),
    Column("must_cancel", Boolean),
    # Hashes of the request that began it: of its idempotency key, its body, and what made its agent.
    Column("request_key", Text),
    Column("request_body", Text),
    Column("request_inputs", Text),
    # The public JSON of a paused or finished run, for when its values no longer fit the agent's types.
    Column("public_outcome", Text),
)


def _only(rows: str) -> dict[str, Any]:
    return {"sqlite_where": text(rows), "postgresql_where": text(rows)}


runs = Table(
    "rejoinder_runs",
    _metadata,
    Column("run_id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    # A hash, since an identity may be a key.
    Column("owner", Text),
    # An outcome's status, or `queued`, `running`, `abandoned` or `deleted`.
    Column("status", Text, nullable=False),
    # The epoch. It changes whenever the run changes hands, and only who knows it can write.
    Column("revision", Integer, nullable=False),
    # Seconds since 1970, on the database's clock, which all workers share.
    Column("updated_at", Double, nullable=False),
    Column("lease_until", Double, nullable=False),
    # What comes before its entries, if anything: a run of version 1, or the transcript of a deleted run.
    Column("checkpoint", Text, nullable=False),
    # The owner's id itself, only for a run whose agent is made from it.
    Column("kept_owner", Text),
    *_ADDED_IN_2,
    Index("rejoinder_runs_updated_at", "updated_at"),
    Index("rejoinder_runs_session_id", "session_id"),
    Index("rejoinder_runs_request_key", "request_key", unique=True, **_only("request_key is not null")),
    Index("rejoinder_runs_paused", "agent", "updated_at", **_only("status = 'paused'")),
)

entries = Table(
    "rejoinder_entries",
    _metadata,
    Column("run_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    # The entries that were saved together, of the run and of its linked runs, as JSON.
    Column("entries", Text, nullable=False),
)


def prepare(connection: Connection) -> None:
    """Create the tables, or bring them up to date. The caller keeps other workers out."""
    versions.create(connection, checkfirst=True)
    found = connection.scalar(select(versions.c.version))
    if found is None:
        runs.create(connection)
        entries.create(connection)
        connection.execute(insert(versions).values(version=VERSION))
    elif found == 1:
        _migrate_version_1(connection)
    elif found != VERSION:
        raise StoreUnavailable(
            f"the run store's tables have version {found}; this release reads {VERSION}, so upgrade rejoinder"
        )


def _migrate_version_1(connection: Connection) -> None:
    """It only adds, so no run is rewritten, and a worker of version 1 can still save the runs that it has."""
    for column in _ADDED_IN_2:
        declared = CreateColumn(column).compile(connection)
        connection.exec_driver_sql(f"alter table {runs.name} add column {declared}")
    for index in runs.indexes:
        index.create(connection, checkfirst=True)
    entries.create(connection)
    connection.execute(update(versions).values(version=VERSION))
