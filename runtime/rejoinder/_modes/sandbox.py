"""The process that runs one script. It belongs to no event loop, and ends when its script does."""

import asyncio
import json
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._concurrency.threads import is_under_gevent, off_loop

_PROGRAM = Path(__file__).with_name("sandbox_process.py")
_SECONDS_TO_STOP = 2


class Sandbox:
    def __init__(self) -> None:
        self._process: Any = None
        self._is_closed = False
        self._lock = threading.Lock()
        self._on_caller = is_under_gevent()  # it can have child processes only on the main thread

    async def exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        """Its answer comes once the script has ended, or can do no more without a result."""
        return await off_loop(lambda: self._exchange(message), on_caller=self._on_caller)

    def _exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            if self._is_closed:
                raise ChildProcessError("the sandbox is closed")
            # In a session of its own, Ctrl-C reaches it only through the run.
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", _PROGRAM],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,
            )
            self._write(json.dumps(message).encode())
        if not (line := self._process.stdout.readline()):
            raise ChildProcessError("the sandbox's process ended with no answer; see its standard error")
        return json.loads(line)  # type: ignore[no-any-return]

    def _write(self, line: bytes) -> None:
        self._process.stdin.write(line + b"\n")
        self._process.stdin.flush()

    async def close(self) -> None:
        await asyncio.shield(off_loop(self._close, on_caller=self._on_caller))

    def _close(self) -> None:
        with self._lock:
            self._is_closed = True
        if self._process:
            with suppress(OSError), self._process:
                # Closing the pipe would not be noticed while a forked process holds it too.
                self._write(b"")
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_SECONDS_TO_STOP)
                self._process.kill()
