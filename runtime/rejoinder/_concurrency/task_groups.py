"""Lets the user's code use `asyncio.TaskGroup`, which wraps its errors, and may leave its task cancelling."""

import asyncio
import dis
import sys
import types
from collections.abc import Awaitable, Coroutine, Generator
from typing import Any, TypeVar

Error = TypeVar("Error", bound=BaseException)

_WAITS = dis.opmap["YIELD_VALUE"]


def find_error(error: BaseException | None, kind: type[Error]) -> Error | None:
    """The error itself, or the first of that kind in its group."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (find_error(each, kind) for each in error.exceptions)), None)
    return error if isinstance(error, kind) else None


def without_stray_cancels(work: Awaitable[Any], task: "asyncio.Task[Any]") -> Awaitable[Any]:
    """Await it in `task`, whose `cancelling()` then counts only requests from outside.

    Before Python 3.13, a group whose task fails while the group waits cancels its parent to wake it, and
    never takes that back. The run would take it for its caller's wish to stop.
    """
    # Code that never waits cannot be cancelled, and watching it would slow every quick tool.
    if sys.version_info < (3, 13) and type(work) is types.CoroutineType and _WAITS in work.cr_code.co_code:
        return _watched(work, task)
    return work


@types.coroutine
def _watched(steps: Coroutine[Any, Any, Any], task: "asyncio.Task[Any]") -> Generator[Any, Any, Any]:
    resume: Any = steps.send
    sent, cancels, thrown = None, task.cancelling(), []
    try:
        while True:
            try:
                waiting_for = resume(sent)
            except StopIteration as stop:
                return stop.value
            try:
                resume, sent = steps.send, (yield waiting_for)
            except BaseException as error:
                resume, sent = steps.throw, error
                if isinstance(error, asyncio.CancelledError):
                    thrown.append(error)
    finally:
        if thrown:
            # A traceback starts at the frame that last caught the error.
            for frame in {each.__traceback__.tb_frame for each in thrown if each.__traceback__}:
                if frame.f_globals is vars(asyncio.taskgroups) and task.cancelling() > cancels:
                    task.uncancel()
