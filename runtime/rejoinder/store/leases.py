"""Tells the database that this worker is alive. It is a thread, so a blocked event loop loses no run."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection

from .database import Database
from .errors import StoreUnavailable
from .rows import Rows

RENEWALS_IN_A_LEASE = 5

log = logging.getLogger("rejoinder")


@dataclass(eq=False, slots=True)
class Lease:
    run_id: str
    on_lost: Callable[[], object]
    """Called on the keeper's thread when the run was given up or deleted."""
    unsaved: Callable[[Connection], None] | None = None
    """The last write, once it has failed."""


class Keeper:
    def __init__(self, database: Database, rows: Rows, lease_seconds: float) -> None:
        self._database = database
        self._rows = rows
        self._interval = lease_seconds / RENEWALS_IN_A_LEASE
        self._leases: set[Lease] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def hold(self, lease: Lease) -> None:
        with self._lock:
            self._leases.add(lease)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._keep, name="rejoinder-leases", daemon=True)
                self._thread.start()

    def drop(self, lease: Lease) -> None:
        with self._lock:
            self._leases.discard(lease)

    def release(self, lease: Lease, write: Callable[[Connection], None]) -> Future[None]:
        """Make the last write, again if need be. The future, which never fails, is the first try."""
        tried: Future[None] = Future()
        tried.set_running_or_notify_cancel()  # so that no waiter can cancel it

        def written(future: Future[None]) -> None:
            if error := future.exception():
                log.error("run %s is not saved yet, and will be tried again: %s", lease.run_id, error)
                lease.unsaved = write
            else:
                self.drop(lease)
            tried.set_result(None)

        self._database.submit(write).add_done_callback(written)
        return tried

    def _keep(self) -> None:
        while True:
            time.sleep(self._interval)
            with self._lock:
                leases = [*self._leases]
                if not leases:
                    self._thread = None
                    return
            try:
                self._renew(leases)
            except StoreUnavailable as error:
                log.error("the leases of %d runs were not renewed: %s", len(leases), error)
            except RuntimeError:  # the store was closed, or Python is exiting
                return

    def _renew(self, leases: list[Lease]) -> None:
        renew = partial(self._rows.renew, run_ids=[lease.run_id for lease in leases])
        held = self._database.submit(renew, urgent=True).result()
        for lease in leases:
            if lease.unsaved:
                self._database.submit(lease.unsaved).result()
                self.drop(lease)
            elif lease.run_id not in held:
                with suppress(RuntimeError):  # its loop is closed
                    lease.on_lost()
