"""Decorators that put an agent's own methods into its runs: `@hook.input`, `output`, `model` and `tool`."""

import sys
from collections.abc import Awaitable, Callable
from types import FunctionType
from typing import Any, Protocol, TypeAlias, TypeVar, overload

from rejoinder_compiler.api import HOOK_MARK, HookKind, HookOptions, unwrap_member

from ._declare.tools import copy_of, note_mark
from .messages import AssistantMessage
from .model import ModelRequest

__all__ = ["NextModel", "NextTool", "input", "model", "output", "tool"]

Method = TypeVar("Method", bound=Callable[..., Any])
AsyncMethod = TypeVar("AsyncMethod", bound=Callable[..., Awaitable[Any]])


class NextModel(Protocol):
    async def __call__(self, request: ModelRequest, /) -> AssistantMessage:
        """Send the request, through any hooks further in."""
        ...


NextTool: TypeAlias = Callable[[], Awaitable[Any]]
"""Runs the tool, through any hooks further in, and gives its output."""


def input(method: Method, /) -> Method:
    """See the input before anything is sent or stored. Return a replacement, or raise `Blocked`."""
    return _mark(method, "input")  # type: ignore[no-any-return]


@overload
def output(method: Method, /) -> Method: ...
@overload
def output(*, stream: bool = False) -> Callable[[Method], Method]: ...
def output(method: Any = None, /, *, stream: bool = False) -> Any:
    """See the validated answer. Return a replacement, or raise `Retry` or `Blocked`.

    Args:
        stream: Let text be streamed before this hook has seen it.
    """
    return _mark(method, "output", stream=stream)


@overload
def model(method: AsyncMethod, /) -> AsyncMethod: ...
@overload
def model(*, tree: bool = False) -> Callable[[AsyncMethod], AsyncMethod]: ...
def model(method: Any = None, /, *, tree: bool = False) -> Any:
    """Run around each model call.

    Args:
        tree: Around those of linked runs too.
    """
    return _mark(method, "model", tree=tree)


@overload
def tool(method: AsyncMethod, /) -> AsyncMethod: ...
@overload
def tool(*, tree: bool = False) -> Callable[[AsyncMethod], AsyncMethod]: ...
def tool(method: Any = None, /, *, tree: bool = False) -> Any:
    """Run around each tool call, after validation and approval.

    Args:
        tree: Around those of linked runs too.
    """
    return _mark(method, "tool", tree=tree)


def _mark(method: Any, kind: HookKind, *, tree: bool = False, stream: bool = False) -> Any:
    caller = sys._getframe(2)

    def mark(member: Any) -> Any:
        function = unwrap_member(member)
        if not callable(function):
            raise TypeError(f"@hook.{kind} takes a method, not {type(member).__name__}")
        is_own_method = note_mark(caller, function, f"hook.{kind}")
        if isinstance(function, FunctionType) and not is_own_method:  # it may serve as another hook too
            member = copy_of(member)
            function = unwrap_member(member)
        marks = vars(function).get(HOOK_MARK, ())
        setattr(function, HOOK_MARK, (*marks, HookOptions(kind, tree, stream)))
        return member

    return mark if method is None else mark(method)
