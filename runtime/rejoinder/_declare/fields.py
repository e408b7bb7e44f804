"""`state` and `link`, which mark an agent's fields."""

import sys
from collections.abc import Callable
from typing import Any, Literal

from rejoinder_compiler.api import REQUIRED, LinkOptions, Location, StateOptions

from .._engine.user_code import live_state


class _State(StateOptions):
    """Stays on the class, and gives each conversation its own value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, agent: object, owner: type) -> Any:
        return self if agent is None else live_state(agent, self._name)[self._name]

    def __set__(self, agent: object, value: Any) -> None:
        live_state(agent, self._name)[self._name] = value


def state(
    *,
    default: Any = REQUIRED,
    factory: Callable[[], Any] | None = None,
    public: bool = False,
    init: Literal[False] = False,
) -> Any:
    """A field that belongs to the conversation. It starts as its type, called with no arguments.

    Args:
        default: What it starts as, in place of that. Each conversation gets a copy.
        factory: Makes what it starts as.
        public: Put it in dumps, contracts and events.
        init: Tells type checkers that the constructor does not take it.
    """
    return _State(_line_of_caller(), default, factory, public)


def link(
    *, default: Any = REQUIRED, description: str = "", offered: bool = True, handoff: bool = False
) -> Any:
    """Options for a field that holds an agent.

    Args:
        default: `None` makes the link optional.
        description: What the model is told, in place of that agent's docstring.
        offered: With `False`, only this agent's own code can run it.
        handoff: It gets the conversation, and its answer is this run's.
    """
    return LinkOptions(_line_of_caller(), default, description, offered, handoff)


def _line_of_caller() -> Location:
    frame = sys._getframe(2)
    return Location(frame.f_code.co_filename, frame.f_lineno)
