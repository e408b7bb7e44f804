import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from .._types.errors import ResumeError

Result = TypeVar("Result")

log = logging.getLogger("rejoinder")


class RunNotFound(LookupError):
    """There is no such run, or it belongs to another agent or owner."""

    def __init__(self, message: str = "There is no such run. It may have been deleted, or expired.") -> None:
        super().__init__(message)


class RunConflict(ResumeError):
    """The run is not in the state that the request needs. Nothing ran."""


class StoreUnavailable(RuntimeError):
    """The database cannot be used. The message has the driver's words, so do not show it to clients."""


class StatementRefused(StoreUnavailable):
    """The database answers, but would refuse this again, so there is no use in waiting."""


async def despite_outages(work: Callable[[], Awaitable[Result]]) -> Result:
    """Do it again for as long as the database is away."""
    pause = 0.1
    while True:
        try:
            return await work()
        except StatementRefused:
            raise
        except StoreUnavailable as error:
            log.warning("trying again in %g s, since %s", pause, error)
        await asyncio.sleep(pause)
        pause = min(2 * pause, 5)
