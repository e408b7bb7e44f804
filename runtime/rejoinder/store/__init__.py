"""Keeps runs in SQLite or PostgreSQL, so that any process can read, continue or resume them."""

from .errors import RunConflict, RunNotFound, StoreUnavailable
from .owners import Owner

try:
    from .held import HeldRun
    from .runs import DEFAULT_URL, RunStore
    from .stored import StoredRun
except ModuleNotFoundError as error:
    error.add_note("The run store needs an extra: install rejoinder again, with `[fastapi]` or `[postgres]`.")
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
