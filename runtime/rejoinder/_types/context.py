"""What the user's code can learn about its run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .usage import Usage, add_up


@dataclass(frozen=True, slots=True, kw_only=True)
class Context:
    """Annotate a tool's parameter with this to have it injected. The model never sees it."""

    run_id: str = ""
    session_id: str = ""
    call_id: str = ""
    tool: str = ""
    """The name by which the model called it."""
    link_path: tuple[str, ...] = ()
    input: Any = field(default=None, repr=False)
    """The run's `Input` model, if it was given one."""
    arguments: dict[str, Any] = field(default_factory=dict[str, Any], repr=False)
    """The JSON object that the model sent for this call."""
    _count_usage: Callable[[], Usage] = field(default=lambda: add_up((), 0), repr=False)

    @property
    def usage(self) -> Usage:
        """Of this run and its linked runs, so far."""
        return self._count_usage()
