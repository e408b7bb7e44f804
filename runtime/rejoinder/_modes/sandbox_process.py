"""A program that runs one script in pydantic-monty, and speaks lines of JSON with `sandbox.py`.

monty's client starts threads that do not survive a fork, and hangs without them. So it is kept out of the
user's process. This file is run by its path, and imports nothing of ours, so that it starts quickly.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import pydantic_monty as monty

# A small value can hold one list many times over, and so have no end as text.
_MAX_JSON_PIECES = 1_000_000
_SECONDS_TO_ANSWER = 20


class _Script:
    def __init__(self, job: dict[str, Any], results: "SimpleQueue[Any]") -> None:
        self.job = job
        self.results = results
        self.printed = ""
        self.calls: list[Any] = []
        """Those that were made since the script last waited."""
        self.calls_left: int = job["max_calls"]

    def run(self, session: monty.MontySession) -> dict[str, Any]:
        try:
            step = session.feed_start(self.job["code"], print_callback=self._print)
            while not isinstance(step, monty.MontyComplete):
                step = self._answer(step)
            output = step.output
            if isinstance(output, str):
                return {"result": output[: self.job["max_result_chars"]]}
            return {"result": _as_json(output, self.job["max_result_chars"])[0]}
        except monty.MontyTypingError as error:
            return {"refused": error.display()}
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            return {"error": error.display().replace("<python-input-0>", "main.py")}
        except (monty.MontyError, ValueError) as error:
            return {"error": str(error)}

    def _print(self, stream: str, text: str) -> None:
        self.printed += text[: self.job["max_printed_chars"] - len(self.printed)]

    def _answer(self, step: Any) -> Any:
        if isinstance(step, monty.FutureSnapshot):
            _send({"calls": self.calls})
            self.calls = []
            if (answer := self.results.get()) is None:
                raise ValueError("The script was stopped.")
            return step.resume({answer["id"]: answer["result"]})
        if isinstance(step, monty.NameLookupSnapshot):
            name = step.variable_name
            return step.resume(value=_named(name)) if name in self.job["functions"] else step.resume()
        if step.is_os_function:
            return step.resume_not_handled()
        name = step.function_name
        if name in self.job["classes"]:  # calling a `TypedDict` makes a dictionary
            return step.resume({"return_value": step.kwargs})
        if name not in self.job["functions"]:
            return step.resume({"exception": NameError(f"name {name!r} is not defined")})
        if not self.calls_left:
            raise ValueError(f"A script may make {self.job['max_calls']:,} calls, and this one made more.")
        self.calls_left -= 1
        parameters, args = self.job["functions"][name], step.args
        given = dict(zip(parameters, args, strict=False))
        if len(given) < len(args) or given.keys() & step.kwargs.keys():
            return step.resume({"exception": TypeError(f"{name}() was given too many arguments")})
        arguments = {parameters.get(key, key): value for key, value in (given | step.kwargs).items()}
        text, is_whole = _as_json(arguments, self.job["max_argument_chars"])
        if not is_whole:
            raise ValueError(f"The arguments of {name}() are too large.")
        self.calls.append([step.call_id, name, text])
        return step.resume({"future": ...})


def _named(name: str) -> Callable[[], None]:
    """For a function that the script uses as a value. monty reports its calls under this name."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _as_json(value: Any, most_chars: int) -> tuple[str, bool]:
    """As much of it as fits, and whether that is all."""
    encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain)
    pieces, size = [], 0
    try:
        for piece in encoder.iterencode(value):
            pieces.append(piece)
            size += len(piece)
            if size > most_chars or len(pieces) > _MAX_JSON_PIECES:
                return "".join(pieces)[:most_chars], False
    except (TypeError, RecursionError) as error:
        raise ValueError(f"A value cannot leave the script as JSON: {error}") from None
    return "".join(pieces), True


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)  # this process orders a set differently each time
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _send(message: dict[str, Any]) -> None:
    with suppress(BrokenPipeError):  # the run's process has died
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
        sys.stdout.buffer.flush()


def _listen(results: "SimpleQueue[Any]", worker: int) -> None:
    """An empty line stops the script wherever it is, and so does the death of the run's process."""
    while line := sys.stdin.buffer.readline().strip():
        results.put(json.loads(line))
    with suppress(OSError):
        os.kill(worker, signal.SIGTERM)
    results.put(None)


def main() -> None:
    if not (line := sys.stdin.buffer.readline().strip()):
        return
    job = json.loads(line)
    script = _Script(job, SimpleQueue())
    with (
        monty.Monty(
            min_processes=0,
            max_processes=1,
            request_timeout=_SECONDS_TO_ANSWER,
            # A busy machine should not fail a script. monty has this clock only on Linux.
            execution_clock="cpu" if sys.platform == "linux" else "wall",
        ) as pool,
        pool.checkout(
            limits={
                "max_feed_duration_secs": job["max_seconds"],
                "max_memory": job["max_memory"],
                "max_suspensions": 10 * job["max_calls"],
            },
            type_check=job["stubs"] is not None,
            type_check_stubs=job["stubs"],
            type_check_format="concise",
            # A replay must take the same way, so there is no clock, and random numbers repeat.
            os_policy={"datetime": "call_host", "sleep": "call_host", "random_start": {"seed": job["seed"]}},
        ) as session,
    ):
        threading.Thread(target=_listen, args=(script.results, session.worker_pid), daemon=True).start()
        ending = script.run(session)
        _send(ending | {"printed": script.printed, "unsent": [name for _, name, _ in script.calls]})


if __name__ == "__main__":
    main()
    os._exit(0)  # Python's own exit would wait for the thread that is reading
