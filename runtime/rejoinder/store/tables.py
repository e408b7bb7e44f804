"""The store's tables. Every release must open what earlier ones wrote: change them only with a migration."""

from sqlalchemy import Column, Connection, Double, Index, Integer, MetaData, Table, Text, insert, select

from .errors import StoreUnavailable

VERSION = 1

_metadata = MetaData()

versions = Table("rejoinder_version", _metadata, Column("version", Integer, nullable=False))

runs = Table(
    "rejoinder_runs",
    _metadata,
    Column("run_id", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("session_id", Text, nullable=False),
    # A hash, since an identity may be a key.
    Column("owner", Text),
    # An outcome's status, or `running`.
    Column("status", Text, nullable=False),
    # How often a pause was taken.
    Column("revision", Integer, nullable=False),
    # Seconds since 1970, on the database's clock, which all workers share.
    Column("updated_at", Double, nullable=False),
    Column("lease_until", Double, nullable=False),
    # While the run is `running`, this is what it becomes if its worker dies.
    Column("checkpoint", Text, nullable=False),
    # The owner's id itself, only for a run whose agent is made from it.
    Column("kept_owner", Text),
    Index("rejoinder_runs_updated_at", "updated_at"),
)


def prepare(connection: Connection) -> None:
    """Create the tables, or check the version of those that exist. The caller keeps other workers out."""
    versions.create(connection, checkfirst=True)
    found = connection.scalar(select(versions.c.version))
    if found is None:
        runs.create(connection)
        connection.execute(insert(versions).values(version=VERSION))
    elif found != VERSION:
        raise StoreUnavailable(
            f"the run store's tables have version {found}; this release reads {VERSION}, so upgrade rejoinder"
        )
