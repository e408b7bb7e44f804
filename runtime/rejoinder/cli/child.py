"""A child process for a build's imports, which is ended if one of them does not finish.

A slow import works: it uses the processor, or is inside the import of a library. A server waits.
"""

import _thread
import contextlib
import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from time import monotonic, process_time, sleep
from typing import Any, TypeVar

from rejoinder_compiler.diagnostics import DeclarationError, Diagnostic, Location

from .import_errors import is_library

Result = TypeVar("Result")

# A fork need not import pydantic again, but only Linux's system libraries are safe in one.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
MAX_SECONDS = 120
MAX_WAITING_SECONDS = 6
_WORK_SECONDS = 0.15
"""Processor time that counts as work. An idle server uses less in `MAX_WAITING_SECONDS`."""
_REPORT_INTERVAL = 0.25
_GUARD = 'move what a build must not run under `if __name__ == "__main__":`'


@dataclass(frozen=True, slots=True)
class Step:
    """A job yields one before it imports more of the user's code. Each has the whole time limit."""

    location: Location


@dataclass(frozen=True, slots=True)
class _Activity:
    location: Location | None
    processor_seconds: float
    is_importing_library: bool


class _Finished:
    pass


def run_in_child(job: Callable[[], Iterable[Step | Result]], timeout: float | None) -> Iterator[Result]:
    """What `job` yields, but for its steps. Raises `DeclarationError` if it is stopped, or dies."""
    context: Any = multiprocessing.get_context(START_METHOD)
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(job, writer))
    process.start()
    writer.close()
    try:
        yield from _receive(reader, process, timeout)
    finally:
        _end_group(process.pid)
        process.kill()
        process.join()
        reader.close()


def _receive(reader: Connection, process: BaseProcess, timeout: float | None) -> Iterator[Any]:
    limit, waiting_limit = (timeout, math.inf) if timeout else (MAX_SECONDS, MAX_WAITING_SECONDS)
    location = Location("pyproject.toml", 1)
    started = monotonic()
    waiting: deque[tuple[float, float]] = deque()  # the clock and the processor time, since it last worked
    for message in _messages(reader, process):
        match message:
            case _Finished():
                return
            case Step():
                location, started = message.location, monotonic()
                waiting.clear()
            case _Activity(is_importing_library=True):
                location = message.location or location
                waiting.clear()
            case _Activity():
                location = message.location or location
                waiting.append((monotonic(), message.processor_seconds))
                while message.processor_seconds - waiting[0][1] > _WORK_SECONDS:
                    waiting.popleft()
                if monotonic() - waiting[0][0] > waiting_limit:
                    raise _timed_out(location, f"has only waited for {waiting_limit:g} s, as a server does")
            case None:
                pass
            case _:
                yield message
        if monotonic() - started > limit:
            raise _timed_out(location, f"has not finished in {limit:g} s")
    process.join(1)
    message = f"the process ended during this import, with exit code {process.exitcode}"
    raise DeclarationError([Diagnostic("import-failed", location, message, _GUARD)])


def _messages(reader: Connection, process: BaseProcess) -> Iterator[Any]:
    """Until the child has died. `None` while it is silent, as in a long call of an extension module."""
    with contextlib.suppress(EOFError):
        # The pipe alone would not tell: a process that the user's code started may hold it open.
        while process.is_alive() or reader.poll():
            yield reader.recv() if reader.poll(_REPORT_INTERVAL) else None


def _timed_out(location: Location, what: str) -> DeclarationError:
    fix = f"{_GUARD}; if it is only slow, give it more seconds with `import-timeout` in [tool.rejoinder]"
    return DeclarationError([Diagnostic("import-timeout", location, f"the import {what}", fix)])


def _end_group(leader: int) -> None:
    """Ends what the user's code started too, such as a server's workers."""
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _run(job: Callable[[], Iterable[Any]], writer: Connection) -> None:
    if sys.platform != "win32":
        os.setsid()
    gc.freeze()  # or a collection would copy every page that it shares with its parent
    # The user's code gets no input and no arguments, and must not print into the diff of `--check`.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    del sys.argv[1:]
    multiprocessing.set_start_method(None, force=True)  # it may choose its own, which is allowed once
    sending = threading.Lock()

    def send(message: Any) -> None:
        with sending:
            writer.send(message)

    # gevent cannot patch a process in the middle of an import if `threading` knows of a second thread.
    _thread.start_new_thread(_report_activity, (send, threading.get_ident()))
    for message in job():
        send(message)
    sys.stderr.flush()
    send(_Finished())


def _report_activity(send: Callable[[_Activity], None], thread: int) -> None:
    parent = multiprocessing.parent_process()
    with contextlib.suppress(OSError):
        while parent and parent.is_alive():
            sleep(_REPORT_INTERVAL)
            send(_activity(thread))
    _end_group(os.getpid())  # the build itself was killed
    os._exit(1)


def _activity(thread: int) -> _Activity:
    stack = traceback.walk_stack(sys._current_frames()[thread])
    top_levels = [
        Location(frame.f_code.co_filename, line)
        for frame, line in takewhile(lambda each: each[0].f_code is not _run.__code__, stack)
        if frame.f_code.co_name == "<module>"
    ]
    own = next((each for each in top_levels if not is_library(each.file)), None)
    return _Activity(own, process_time(), bool(top_levels) and top_levels[0] is not own)
