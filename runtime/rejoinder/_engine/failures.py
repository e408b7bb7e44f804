"""How an error becomes a run's failure."""

from .._concurrency.task_groups import find_error
from .._journal.journal import Journal
from .._telemetry.logs import log, log_error
from .._types.errors import Blocked
from .._types.outcomes import Failure, FailureKind
from ..messages import encodable
from ..model import ModelError


class RunFailed(Exception):
    """Ends the run in which it is raised."""

    def __init__(self, kind: FailureKind, message: str, cause: BaseException | None = None) -> None:
        self.failure = Failure(kind=kind, message=encodable(message))
        self.cause = cause


class NotSaved(RunFailed):
    """Ends the run, whatever the step would make of an error of its own."""


def failure_of(error: Exception, journal: Journal) -> RunFailed:
    """What the outcome may say of an error. The rest is logged."""
    name = journal.agent.ir.name
    error = find_error(error, RunFailed) or find_error(error, Blocked) or error
    if isinstance(error, RunFailed):
        return error
    if isinstance(error, Blocked):
        return RunFailed("blocked", str(error), error)
    if isinstance(error, ModelError):
        log.error("%s could not reach its model: %s", name, error)
        return RunFailed(error.kind, error.message, error)
    log_error(f"{name} failed, in run {journal.run_id}", error)
    return RunFailed("exception", "The run failed with an internal error, which was logged.", error)
