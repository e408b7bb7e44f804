"""What changes in the process where `rejoinder build` imports a project's modules."""

from typing import Any

in_progress = False
"""While it is set no run starts, and a wrong class does not stop the import of its module."""

problems: list[Any] = []
"""The diagnostics of such classes."""


class RunRefused(BaseException):
    """A script runs an agent at its top level. Not an `Exception`, so that the script does not catch it."""


def refuse_runs() -> None:
    """A build must call no model and no tool."""
    if in_progress:
        raise RunRefused
