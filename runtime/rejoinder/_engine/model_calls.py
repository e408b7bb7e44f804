"""Calls a run's model, or its fallbacks, within its budgets, and records what each call used."""

from dataclasses import replace
from time import perf_counter

from .._journal.entries import ModelCalled, elapsed_ms
from .._telemetry.logs import log
from ..messages import AssistantMessage
from ..model import Model, ModelError, ModelRequest
from .failures import RunFailed
from .models import models_of
from .run import Run


async def call_model(run: Run, request: ModelRequest) -> AssistantMessage:
    models = models_of(request) if request.model else run.models
    for model in models[:-1]:
        try:
            return await _call(run, model, request)
        except ModelError as error:
            if error.kind == "filtered" or (run.events and run.events.has_streamed(run.journal)):
                raise
            log.warning("%s tries its next model: %s", run.journal.agent.ir.name, error)
    return await _call(run, models[-1], request)


async def _call(run: Run, model: Model, request: ModelRequest) -> AssistantMessage:
    budgets, billed, started = run.limits.budgets, None, None
    try:
        for budget in budgets:
            await budget.reserve(model, request, _may_wait(run))
        started = perf_counter()
        billed = await (run.trace.complete(model, request) if run.trace else model.complete(request))
        return billed
    except RunFailed as failure:
        run.stop(failure)
    except ModelError as error:
        billed = error.billed
        raise
    finally:
        if billed:
            _bill(run, model, billed, elapsed_ms(started))
        for budget in budgets:
            budget.release(request)


def _bill(run: Run, model: Model, reply: AssistantMessage, duration_ms: float) -> None:
    call = ModelCalled(reply.usage, reply.model, reply.provider, duration_ms, run.journal.turn)
    run.record(call)
    for budget in run.limits.budgets:
        budget.charge(call, model)
    outer = run.outer
    while outer:
        outer.record(replace(call, turn=None, tool_calls=len(reply.calls)))
        outer = outer.outer


def _may_wait(run: Run) -> bool:
    """Not if async code called `run_sync`: the calls to wait for are on the loop that it blocks."""
    step = run.started_by
    if step and not step.is_sync and step.run.loop is not run.loop:
        return False
    return not run.above or _may_wait(run.above)
