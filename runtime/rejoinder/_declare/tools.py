"""The `@tool` decorator."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from types import FrameType, FunctionType
from typing import Any, Literal, TypeVar, overload

from rejoinder_compiler.api import MARKED_NAMES, TOOL_MARK, ToolOptions, enclosing_frames, unwrap_member

Method = TypeVar("Method", bound=Callable[..., Any])


@overload
def tool(description: Method, /) -> Method: ...
@overload
def tool(
    description: str | None = None,
    *,
    name: str | None = None,
    needs_approval: bool | Callable[..., Any] = False,
    external: bool | Literal["owner"] = False,
    private: bool = False,
    timeout: float | None = None,
    parallel: bool = False,
    idempotent: bool = False,
    final: bool = False,
    when: Callable[..., Any] | None = None,
) -> Callable[[Method], Method]: ...
def tool(
    description: Any = None,
    *,
    name: str | None = None,
    needs_approval: bool | Callable[..., Any] = False,
    external: bool | Literal["owner"] = False,
    private: bool = False,
    timeout: float | None = None,
    parallel: bool = False,
    idempotent: bool = False,
    final: bool = False,
    when: Callable[..., Any] | None = None,
) -> Any:
    """Offer a method to the model. It stays callable as ordinary Python.

    Args:
        description: What the model is told. The docstring is used otherwise.
        name: What the model calls it.
        needs_approval: Pause before running it: always, or when a predicate over its arguments is true.
        external: Pause in place of running it. The application supplies the result.
            With `"owner"`, the user who began a served run may supply it.
        private: Keep its calls out of every dump, schema and event.
        timeout: Seconds after which the call is cut off.
        parallel: Run it at once, though it is sync or its agent holds a dependency.
        idempotent: It is safe to run twice, so a call that a crash cut off is run again.
        final: Its result is the run's answer, with no further call of the model.
        when: Offer it only while this function of the agent is true.
    """
    is_bare = not (description is None or isinstance(description, str))

    caller = sys._getframe(1)

    def mark(member: Any) -> Any:
        function = unwrap_member(member)
        if not callable(function):
            raise TypeError(f"@tool takes a method or a description, not {type(member).__name__}")
        if isinstance(function, FunctionType) and TOOL_MARK in vars(function):
            # Marking it again would change the options, and so the approval, of the first tool too.
            member = copy_of(member)
            function = unwrap_member(member)
        note_mark(caller, function, "tool")
        text = None if is_bare else description
        frames = enclosing_frames(caller, getattr(function, "__qualname__", "."))
        setattr(
            function,
            TOOL_MARK,
            ToolOptions(
                text,
                name,
                needs_approval,
                external,
                private,
                timeout,
                parallel,
                idempotent,
                final,
                when,
                frames,
            ),
        )
        return member

    return mark(description) if is_bare else mark


def note_mark(caller: FrameType, function: Any, decorator: str) -> bool:
    """Whether it is defined in this class body. If so, the compiler can tell when a decorator hides it."""
    owner, _, method = getattr(function, "__qualname__", "").rpartition(".")
    if is_own := caller.f_code.co_qualname == owner:
        # `f_lineno` searches the whole class body, which is slow with thousands of tools.
        caller.f_locals.setdefault(MARKED_NAMES, {})[method, decorator] = caller.f_code, caller.f_lasti
    return is_own


def copy_of(member: Any) -> Any:
    function = unwrap_member(member)
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    update_wrapper(copy, function)
    return member.__class__(copy) if isinstance(member, staticmethod | classmethod) else copy
