"""Runs statements on threads. They belong to no event loop, so there is nothing to start or to stop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DataError, IntegrityError, ProgrammingError

from .backends import WAIT_SECONDS, backend_of
from .errors import StatementRefused, StoreUnavailable

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Database:
    """Whatever goes wrong is raised as `StoreUnavailable`."""

    def __init__(self, url: str) -> None:
        self.backend = backend_of(url)
        self._is_closed = False
        self._open()

    def _open(self) -> None:
        self._process = os.getpid()
        self._engine = self.backend.open()
        self._threads = ThreadPoolExecutor(self.backend.threads, "rejoinder-store")
        self._preparing = threading.Lock()
        self._is_prepared = False
        self._dispose = weakref.finalize(self, _dispose, self._engine, self._process)

    def reopen_if_forked(self) -> None:
        """A child has none of the threads, and the connections are its parent's."""
        if self._process != os.getpid():
            self._open()

    async def read(
        self,
        work: Callable[Concatenate[Connection, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        def read() -> Result:
            with self._prepared() as engine, engine.connect() as connection:
                return work(connection, *args, **kwargs)

        return await self._on_thread(read)

    async def write(
        self,
        work: Callable[Concatenate[Connection, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        def write() -> Result:
            with self.transaction() as connection:
                return work(connection, *args, **kwargs)

        return await self._on_thread(write)

    async def forget_deleted(self) -> None:
        def forget() -> None:
            with self._prepared() as engine:
                self.backend.forget_deleted(engine)

        await self._on_thread(forget)

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """On the caller's own thread."""
        with self._prepared() as engine, self.backend.transaction(engine) as connection:
            yield connection

    def close(self) -> None:
        self._threads.shutdown()
        self._is_closed = True
        self._dispose()

    async def _on_thread(self, function: Callable[[], Result]) -> Result:
        self.reopen_if_forked()
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                return await asyncio.wrap_future(self._threads.submit(function))
        except TimeoutError:
            raise too_slow() from None

    @contextmanager
    def _prepared(self) -> Iterator[Engine]:
        if self._is_closed:
            raise StatementRefused("the run store is closed")
        try:
            with self._preparing:
                if not self._is_prepared:
                    self.backend.prepare(self._engine)
                    self._is_prepared = True
            yield self._engine
        except StoreUnavailable:
            raise
        except Exception as error:
            is_refusal = isinstance(error, DataError | IntegrityError | ProgrammingError)
            message = f"the run store cannot be used: {getattr(error, 'orig', None) or error}"
            raise (StatementRefused if is_refusal else StoreUnavailable)(message) from error


def too_slow() -> StoreUnavailable:
    return StoreUnavailable(f"the run store did not answer in {WAIT_SECONDS} s")


def _dispose(engine: Engine, process: int) -> None:
    engine.dispose(close=process == os.getpid())
