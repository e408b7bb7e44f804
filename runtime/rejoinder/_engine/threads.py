"""Where sync code meets the event loop: sync tools, and `run_sync`."""

import asyncio
import contextvars
import os
import threading
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")

MAX_TOOL_THREADS = 256

_tool_depth = contextvars.ContextVar("tool_depth", default=0)
_per_thread = threading.local()
_inherited_loops: list[asyncio.AbstractEventLoop] = []


@cache
def _pool(depth: int) -> ThreadPoolExecutor:
    """asyncio's own pool is too small for slow tools. A tool's nested run must not queue behind that tool."""
    return ThreadPoolExecutor(MAX_TOOL_THREADS, "rejoinder-tool")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_thread(function: Callable[[], Result]) -> "asyncio.Future[Result]":
    depth = _tool_depth.get()

    def call() -> Result:
        _tool_depth.set(depth + 1)
        try:
            return function()
        except StopIteration as error:  # a future refuses it, and would never finish
            raise RuntimeError("the tool raised StopIteration") from error

    return asyncio.get_running_loop().run_in_executor(_pool(depth), contextvars.copy_context().run, call)


class _ThreadLoop:
    """One loop for all of a thread's calls, so that connections are reused."""

    def __init__(self) -> None:
        self.process = os.getpid()
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(self, _close, self.runner.get_loop(), self.process)


def _close(loop: asyncio.AbstractEventLoop, process: int) -> None:
    if process != os.getpid():
        # A forked child shares its parent's selector, and closing would unregister the parent's sockets.
        _inherited_loops.append(loop)
    elif not loop.is_running():
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    result: Future[Result] = Future()
    task: Future[asyncio.Task[Any] | None] = Future()

    async def run() -> None:
        task.set_result(asyncio.current_task())
        # Not returned: on some Pythons `asyncio.Runner` takes the repr of a task's result, at great cost.
        result.set_result(await coroutine)

    context = contextvars.copy_context()
    if asyncio._get_running_loop():
        # A running loop, such as a notebook's, cannot be entered again.
        with ThreadPoolExecutor(1, "rejoinder-run") as thread:
            try:
                thread.submit(context.run, asyncio.run, run()).result()
            finally:  # an interrupt must stop the run too
                if (running := task.result()) and not running.done():
                    running.get_loop().call_soon_threadsafe(running.cancel)
    else:
        own = getattr(_per_thread, "loop", None)
        if own is None or own.process != os.getpid():
            own = _per_thread.loop = _ThreadLoop()
        own.runner.run(run(), context=context)
    return result.result()
