"""Takes a run from where it stands to its end or its next pause, under its timeout and in its span."""

import asyncio
import sys
from collections.abc import Callable
from functools import cache, partial
from time import perf_counter
from typing import Any

from .._journal.entries import Ended, closing, elapsed_ms
from .failures import RunFailed, failure_of
from .run import Run, current_step

final_checks: set[Callable[[Run], None]] = set()
"""Each is given every run that has been driven, and may raise. A strict `ScriptedModel` adds one."""


async def drive(run: Run) -> None:
    """Go on until the run completes, pauses or fails. Only a cancellation or a final check raises."""
    run.loop = asyncio.get_running_loop()
    if step := run.started_by:
        token = current_step.set(None)
        try:
            work = partial(step.run.step, run.entrance) if run.entrance else partial(take_steps, run)
            await (step.turn.lend(work) if step.turn and step.run.loop is run.loop else work())
        finally:
            current_step.reset(token)
    else:
        await take_steps(run)
    for check in final_checks:
        check(run)


async def take_steps(run: Run) -> None:
    journal, started = run.journal, perf_counter()
    if run.events:
        for entry in journal.entries[journal.began_at :]:  # it begins with its input, or with decisions
            run.events.announce(journal, entry)
    deadline = None if run.agent.timeout is None else asyncio.timeout(run.agent.timeout)
    ended = Ended("cancelled")
    # Only a program that has imported OpenTelemetry can have set a provider.
    if "opentelemetry.trace" in sys.modules and (tracer := _tracing().app_tracer()):
        run.trace = _tracing().RunTrace(tracer, journal, _hides_content(run), "output" in run.hooks)
    try:
        if deadline:
            async with deadline:
                status = await run.ask(run)
        else:
            status = await run.ask(run)
        run.check()
        ended.status = status
    except Exception as error:
        if deadline and deadline.expired():
            failure = RunFailed("timeout", f"The run passed its timeout of {run.agent.timeout:g} s.")
        else:
            failure = run.stopped or failure_of(error, journal)
        ended = Ended("failed", failure=failure.failure, exception=failure.cause)
    finally:
        ended.duration_ms = elapsed_ms(started)
        for entry in closing(journal, ended, run.add) if journal.status is None else ():
            run.record(entry)
        if run.trace:
            run.trace.end()


def _hides_content(run: Run) -> bool:
    """A run under a private tool is private, and one that a hook starts may be shown what it refuses."""
    is_hidden = run.skipped_hooks or (run.started_by and run.started_by.is_private)
    return bool(is_hidden or (run.above and _hides_content(run.above)))


@cache
def _tracing() -> Any:
    from .._telemetry import tracing

    return tracing
