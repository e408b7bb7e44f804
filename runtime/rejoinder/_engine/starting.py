"""Makes a run that is ready to be driven, for an agent's own methods and for the run store."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rejoinder_compiler.api import compiled

from .._types.errors import ResumeError
from .._types.outcomes import AgentOutcome, AgentPaused
from .._types.records import Decision
from . import building, inputs
from .loop import Run

if TYPE_CHECKING:
    from .._declare.agent import BaseAgent


def new_run(
    agent: "BaseAgent[Any, Any]",
    input: Any,
    previous: AgentOutcome[Any] | None,
    recorded_as: type | None = None,
) -> Run:
    building.refuse_runs()
    if generic := vars(agent).get("__orig_class__"):
        raise TypeError(f"types are compiled for a class, not an instance: write `class Mine({generic})`")
    state = inputs.start(compiled(recorded_as or type(agent)), input, previous)
    return Run(agent, state, make_input=input if callable(input) else None)


def resumed_run(
    agent: "BaseAgent[Any, Any]", paused: AgentPaused[Any], decisions: Decision | Iterable[Decision]
) -> Run:
    """The caller still has to take the pause."""
    building.refuse_runs()
    state = inputs.decide(compiled(type(agent)), paused, decisions)
    for owner in state.tree():
        linked: Any = agent
        for name in owner.link_path if owner.status is None else ():
            if (linked := getattr(linked, name)) is None:
                raise ResumeError(f"the run is paused in link `{name}`, which this instance does not have")
    return Run(agent, state)
