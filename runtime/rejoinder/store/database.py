"""Runs statements on threads. They belong to no event loop, so there is nothing to start or to stop."""

import asyncio
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Double, Engine, create_engine, event, literal_column, make_url
from sqlalchemy.exc import ArgumentError, OperationalError
from sqlalchemy.pool import StaticPool

from . import tables
from .errors import StoreUnavailable

Result = TypeVar("Result")

WAIT_SECONDS = 20
_SETUP_LOCK = int.from_bytes(b"rejoindr")


class _SQLite:
    # There is one writer anyway. Statements that wait together share a commit, and so one fsync.
    threads = 1
    batch = 256
    now = literal_column("((julianday('now') - 2440587.5) * 86400.0)", Double)

    def __init__(self, url: URL) -> None:
        self.file = None if url.database in (None, "", ":memory:") else Path(str(url.database)).absolute()
        self.url = URL.create("sqlite", database=str(self.file or ":memory:"))

    def engine(self) -> Engine:
        arguments = {"check_same_thread": False, "timeout": WAIT_SECONDS / 2}
        engine = create_engine(self.url, poolclass=StaticPool, connect_args=arguments, hide_parameters=True)
        # Otherwise a deleted transcript would stay in the file's free pages.
        event.listen(engine, "connect", lambda raw, _: raw.execute("pragma secure_delete = on").close())
        return engine

    def prepare(self, engine: Engine) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            # Closing an existing file would drop this process's locks on it. Journals copy its mode.
            with suppress(FileExistsError):
                os.close(os.open(self.file, os.O_CREAT | os.O_EXCL, 0o600))
            if self.file.stat().st_size == 0:
                self.file.chmod(0o600)
        with engine.begin() as connection:
            self._use_wal(connection)
            connection.exec_driver_sql("pragma synchronous = full")
            connection.exec_driver_sql("begin immediate")
            tables.prepare(connection)

    def _use_wal(self, connection: Connection) -> None:
        """When two workers ask at once, SQLite refuses one of them without waiting."""
        for attempts_left in reversed(range(20)):
            try:
                return connection.exec_driver_sql("pragma journal_mode = wal").close()
            except OperationalError as error:
                if not attempts_left or "locked" not in str(error.orig):
                    raise
                time.sleep(0.05)


class _PostgreSQL:
    threads = 8
    batch = 1
    now = literal_column("cast(extract(epoch from now()) as double precision)", Double)

    def __init__(self, url: URL) -> None:
        defaults = {"connect_timeout": "5", "tcp_user_timeout": f"{WAIT_SECONDS}000"}
        self.url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})

    def engine(self) -> Engine:
        try:
            # With no open transaction, a worker that freezes holds no lock.
            return create_engine(
                self.url,
                isolation_level="AUTOCOMMIT",
                pool_size=self.threads,
                pool_pre_ping=True,
                hide_parameters=True,
                connect_args={"client_encoding": "utf8"},
            )
        except ModuleNotFoundError as error:
            error.add_note("A PostgreSQL store needs the `postgres` extra of rejoinder.")
            raise

    def prepare(self, engine: Engine) -> None:
        with engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
            connection.exec_driver_sql(f"select pg_advisory_xact_lock({_SETUP_LOCK})")
            tables.prepare(connection)


def _backend_of(url: str) -> _SQLite | _PostgreSQL:
    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.get_backend_name() == "sqlite" and not parsed.host:
            return _SQLite(parsed)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            return _PostgreSQL(parsed)
    # The URL may hold a password, so it is not quoted.
    raise ValueError("the store's URL must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/DATABASE")


class Database:
    """Work may share a transaction with other work or have none, so each statement must stand alone."""

    def __init__(self, url: str) -> None:
        self._backend = _backend_of(url)
        self.now = self._backend.now
        self._open()

    def _open(self) -> None:
        self._process = os.getpid()
        self._engine = self._backend.engine()
        self._threads = ThreadPoolExecutor(self._backend.threads, "rejoinder-store")
        self._queue: deque[tuple[Callable[[Connection], Any], Future[Any]]] = deque()
        self._preparing = threading.Lock()
        self._is_prepared = False
        self._dispose = weakref.finalize(self, _dispose, self._engine, self._process)

    def submit(self, work: Callable[[Connection], Result], *, urgent: bool = False) -> Future[Result]:
        if self._process != os.getpid():  # forked: the threads are gone, and the connections not ours
            self._open()
        future: Future[Result] = Future()
        (self._queue.appendleft if urgent else self._queue.append)((work, future))
        self._threads.submit(self._drain)
        return future

    async def run(self, work: Callable[[Connection], Result]) -> Result:
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await asyncio.wrap_future(self.submit(work))
        except TimeoutError:
            raise StoreUnavailable(f"the run store did not answer in {WAIT_SECONDS} s") from None

    def close(self) -> None:
        self._threads.shutdown()
        self._dispose()

    def _drain(self) -> None:
        batch: list[tuple[Callable[[Connection], Any], Future[Any]]] = []
        with suppress(IndexError):
            while len(batch) < self._backend.batch:
                work, future = self._queue.popleft()
                if future.set_running_or_notify_cancel():
                    batch.append((work, future))
        if not batch:
            return
        try:
            with self._preparing:
                if not self._is_prepared:
                    self._backend.prepare(self._engine)
                    self._is_prepared = True
            with self._engine.begin() as connection:
                results = [work(connection) for work, _ in batch]
        except Exception as error:
            for _, future in batch:
                future.set_exception(_unavailable(error))
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)


def _unavailable(cause: Exception) -> StoreUnavailable:
    if isinstance(cause, StoreUnavailable):
        return StoreUnavailable(*cause.args)
    error = StoreUnavailable(f"the run store cannot be used: {getattr(cause, 'orig', None) or cause}")
    error.__cause__ = cause
    return error


def _dispose(engine: Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())
