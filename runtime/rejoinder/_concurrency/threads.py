"""Where sync code meets the event loop: the user's sync functions, and `run_sync`."""

import asyncio
import contextvars
import inspect
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

Result = TypeVar("Result")

_caller: contextvars.ContextVar["_Caller | None"] = contextvars.ContextVar("caller", default=None)
_per_thread = threading.local()
_inherited_loops: list[asyncio.AbstractEventLoop] = []


def is_async(function: Callable[..., Any]) -> bool:
    """A plain wrapper around an `async def` counts, since it only hands the coroutine on."""
    if (code := getattr(function, "__code__", None)) and code.co_flags & inspect.CO_COROUTINE:
        return True  # the usual case, at a fifth of the cost
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(inspect.unwrap(function))


def off_loop(function: Callable[[], Result], *, on_caller: bool) -> "asyncio.Future[Result]":
    """Call it where no event loop is running: on a worker, or on the thread that called `run_sync`."""
    loop, caller = asyncio.get_running_loop(), _caller.get()
    job = partial(contextvars.copy_context().run, _without_stop_iteration, function)
    if caller and caller.loop is loop and caller.takes_jobs:
        if on_caller:
            return caller.submit(job)
        if _gevent():  # its threads cannot be shared between loops
            return loop.run_in_executor(None, job)
    return loop.run_in_executor(_workers(os.getpid()), job)


@cache
def _workers(process: int) -> ThreadPoolExecutor:
    """It grows as needed, so that no call queues behind another run's tool that hangs."""
    return ThreadPoolExecutor(sys.maxsize, "rejoinder")


def _without_stop_iteration(function: Callable[[], Result]) -> Result:
    try:
        return function()
    except StopIteration as error:  # a future refuses it, and would never finish
        raise RuntimeError("the function raised StopIteration") from error


def run_blocking(coroutine: Coroutine[Any, Any, Result]) -> Result:
    if gevent := _gevent():
        # Greenlets share a real thread, which can run only one loop.
        return _run_on(gevent.ThreadPoolExecutor(1), coroutine, takes_jobs=True)
    if running_loop():  # such as a notebook's, which cannot be entered again
        return _run_on(ThreadPoolExecutor(1, "rejoinder"), coroutine, takes_jobs=False)
    idle: list[_KeptLoop] = vars(_per_thread).setdefault(f"idle_in_{os.getpid()}", [])
    kept = idle.pop() if idle else _KeptLoop()  # a sync tool that runs an agent needs a second one
    try:
        return _Caller(kept.runner, None, takes_jobs=True).wait_for(coroutine)
    finally:
        idle.append(kept)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def is_under_gevent() -> bool:
    return bool(_gevent())


def _gevent() -> Any:
    """gevent's real threads, if it has replaced Python's."""
    if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("threading"):
        from gevent import threadpool  # type: ignore[import-untyped]

        return threadpool


def _run_on(thread: Executor, coroutine: Coroutine[Any, Any, Result], *, takes_jobs: bool) -> Result:
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    with thread:
        try:
            thread.submit(runner.get_loop).result()
            return _Caller(runner, thread, takes_jobs=takes_jobs).wait_for(coroutine)
        finally:
            thread.submit(runner.close).result()


class _Caller:
    """A thread that waits in `run_sync`. It runs the loop, and steps out of it for each sync function."""

    def __init__(self, runner: asyncio.Runner, thread: Executor | None, *, takes_jobs: bool) -> None:
        """With a `thread`, the loop runs there."""
        self.loop = runner.get_loop()
        self.takes_jobs = takes_jobs
        self._runner = runner
        self._thread = thread
        self._jobs: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._is_needed = asyncio.Event()

    def submit(self, job: Callable[[], Result]) -> "asyncio.Future[Result]":
        self._jobs.append((job, future := self.loop.create_future()))
        self._is_needed.set()
        return future

    def wait_for(self, coroutine: Coroutine[Any, Any, Result]) -> Result:
        context = contextvars.copy_context()
        context.run(_caller.set, self)
        task = self.loop.create_task(coroutine, context=context)
        task.add_done_callback(lambda _: self._is_needed.set())
        try:
            while not task.done():
                self._run_until(self._is_needed.wait())
                self._is_needed.clear()
                while self._jobs:
                    self._do(*self._jobs.popleft())
        finally:
            self.takes_jobs = False
            if not task.done():  # an interrupt must stop the run too
                self.loop.call_soon_threadsafe(task.cancel)
                self._run_until(asyncio.wait([task]))
        return task.result()

    def _run_until(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        if self._thread:
            self._thread.submit(self._runner.run, coroutine).result()
        else:
            self._runner.run(coroutine)

    def _do(self, job: Callable[[], Any], future: "asyncio.Future[Any]") -> None:
        if future.cancelled():
            return
        stop, relief = self.loop.create_future(), None
        if len(asyncio.all_tasks(self.loop)) > 1:  # they go on meanwhile, on another thread
            relief = (self._thread or _workers(os.getpid())).submit(self.loop.run_until_complete, stop)
        try:
            deliver = partial(future.set_result, job())
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            deliver = partial(future.set_exception, error)
        finally:
            if relief:
                self.loop.call_soon_threadsafe(stop.set_result, None)
                relief.result()
        if not future.cancelled():
            deliver()


class _KeptLoop:
    """One loop for all of a thread's calls, so that connections are reused."""

    def __init__(self) -> None:
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(self, _close, self.runner.get_loop(), os.getpid())


def _close(loop: asyncio.AbstractEventLoop, process: int) -> None:
    if process != os.getpid():
        # A forked child shares its parent's selector, and closing would unregister the parent's sockets.
        _inherited_loops.append(loop)
    elif not loop.is_running():
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.close()
