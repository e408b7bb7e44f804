"""Keeps runs in SQLite or PostgreSQL, so that any process can read, continue or resume them."""

from .errors import RunConflict, RunNotFound, StoreUnavailable

try:
    from .runs import DEFAULT_URL, HeldRun, Owner, RunStore, StoredRun
except ModuleNotFoundError as error:
    error.add_note("The run store needs the `fastapi` or the `postgres` extra of rejoinder.")
    raise

__all__ = [
    "DEFAULT_URL",
    "HeldRun",
    "Owner",
    "RunConflict",
    "RunNotFound",
    "RunStore",
    "StoreUnavailable",
    "StoredRun",
]
