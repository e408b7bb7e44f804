from .._types.errors import ResumeError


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
