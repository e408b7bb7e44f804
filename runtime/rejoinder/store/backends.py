"""Where SQLite and PostgreSQL differ."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, QueuePool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, OperationalError

from . import tables
from .errors import StoreUnavailable

WAIT_SECONDS = 20

_SETUP_LOCK = int.from_bytes(b"rejoindr")

log = logging.getLogger("rejoinder")


class SQLite:
    threads = 2
    now = "((julianday('now') - 2440587.5) * 86400.0)"
    keep_from_deletion = ""  # there is one writer at a time

    def __init__(self, url: str) -> None:
        path = make_url(url).database
        self._file = None if path in (None, "", ":memory:") else Path(str(path)).absolute()

    def open(self) -> Engine:
        self._writing = threading.Lock()  # SQLite's own wait polls, so a busy thread could starve another
        engine = create_engine(
            URL.create("sqlite", database=str(self._file or ":memory:")),
            poolclass=QueuePool,
            pool_size=self.threads + 1 if self._file else 1,
            max_overflow=0,
            connect_args={"check_same_thread": False, "timeout": 1},
            hide_parameters=True,
        )
        event.listen(engine, "connect", self._configure)
        return engine

    @staticmethod
    def _configure(raw: sqlite3.Connection, _: object) -> None:
        # Without the first, a deleted transcript would stay in the file's free pages.
        raw.executescript("pragma secure_delete = on; pragma synchronous = full").close()

    def rows_from_json(self, columns: dict[str, str]) -> str:
        values = ", ".join(f"json_extract(value, '$.{name}') as {name}" for name in columns)
        return f"(select {values} from json_each(:rows)) as given"

    def prepare(self, engine: Engine) -> None:
        if self._file:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            # Closing an existing file would drop this process's locks on it. Journals copy its mode.
            with suppress(FileExistsError):
                os.close(os.open(self._file, os.O_CREAT | os.O_EXCL, 0o600))
            if self._file.stat().st_size == 0:
                self._file.chmod(0o600)
        with self._once_unlocked(engine, "pragma journal_mode = wal"):
            pass
        with self.transaction(engine) as connection:
            tables.prepare(connection)

    @contextmanager
    def transaction(self, engine: Engine) -> Iterator[Connection]:
        with self._writing, self._once_unlocked(engine, "begin immediate") as connection:
            yield connection
            connection.commit()

    @contextmanager
    def _once_unlocked(self, engine: Engine, statement: str) -> Iterator[Connection]:
        """A connection that has run a statement which needs the file to itself."""
        began, has_warned = time.monotonic(), False
        while True:
            connection = None
            try:
                connection = engine.connect()
                connection.exec_driver_sql(statement).close()
                break
            except OperationalError as error:
                if connection:
                    connection.close()
                if "locked" not in str(error.orig):
                    raise
            why = (
                f"{self._file} is locked by another connection's open transaction. If that is a session of "
                "your application, commit it first, or give the run store a file of its own"
            )
            if (waited := time.monotonic() - began) > WAIT_SECONDS / 2:
                raise StoreUnavailable(f"the run store cannot be used: {why}")
            if waited > 0.9 and not has_warned:
                has_warned = True
                log.warning("the run store is waiting: %s", why)
            time.sleep(0.02)  # SQLite refuses some statements without waiting
        with connection:
            yield connection

    def forget_deleted(self, engine: Engine) -> None:
        """The write-ahead log keeps earlier copies of pages until it is emptied."""
        deadline = time.monotonic() + WAIT_SECONDS / 2
        while time.monotonic() < deadline:
            with self._writing, engine.connect() as connection:
                if not connection.exec_driver_sql("pragma wal_checkpoint(truncate)").one().busy:
                    return
            time.sleep(0.05)
        raise StoreUnavailable(
            "the runs are deleted, but another connection's open transaction keeps a copy in "
            f"{self._file}-wal: delete again once it has ended"
        )


class PostgreSQL:
    threads = 8
    now = "cast(extract(epoch from statement_timestamp()) as double precision)"
    keep_from_deletion = "for key share"

    def __init__(self, url: str) -> None:
        given = make_url(url)
        defaults = {"connect_timeout": "5", "tcp_user_timeout": f"{WAIT_SECONDS}000"}
        self._url = given.set(drivername="postgresql+psycopg", query={**defaults, **given.query})

    def open(self) -> Engine:
        try:
            return create_engine(
                self._url,
                isolation_level="AUTOCOMMIT",
                pool_size=self.threads + 1,
                pool_pre_ping=True,
                hide_parameters=True,
                # Behind a pooler, the next statement may reach a session that has not prepared it.
                connect_args={"client_encoding": "utf8", "prepare_threshold": None},
            )
        except ModuleNotFoundError as error:
            error.add_note("A PostgreSQL store needs the `postgres` extra of rejoinder.")
            raise

    def rows_from_json(self, columns: dict[str, str]) -> str:
        declared = ", ".join(f"{name} {type}" for name, type in columns.items())
        return f"json_to_recordset(cast(:rows as json)) as given({declared})"

    def prepare(self, engine: Engine) -> None:
        with self.transaction(engine) as connection:
            connection.exec_driver_sql(f"select pg_advisory_xact_lock({_SETUP_LOCK})")
            tables.prepare(connection)

    @contextmanager
    def transaction(self, engine: Engine) -> Iterator[Connection]:
        with engine.connect() as connection:
            # The time limit frees the rows of a worker that freezes in the middle.
            connection.exec_driver_sql(
                "begin isolation level read committed; set local idle_in_transaction_session_timeout = '5s'"
            )
            yield connection
            connection.commit()

    def forget_deleted(self, engine: Engine) -> None:
        """That is for the server's own vacuum."""


def backend_of(url: str) -> SQLite | PostgreSQL:
    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.get_backend_name() == "sqlite" and not parsed.host:
            return SQLite(url)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            return PostgreSQL(url)
    # The URL may hold a password, so it is not quoted.
    raise ValueError("the store's URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE")
