"""Calls the user's own functions, and tells them which run they are in."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

from rejoinder_compiler.api import Tool, signature

from .._concurrency.task_groups import find_error, without_stray_cancels
from .._concurrency.threads import is_async, off_loop
from .._telemetry.logs import log
from .._types.context import Context
from .._types.errors import Blocked
from .run import BoundHook, Run, Step, current_step

state_in_tests: ContextVar[tuple[tuple[object, dict[str, Any]], ...]] = ContextVar(
    "state_in_tests", default=()
)


class CodeStep(Step):
    """Stands for code that asks for steps, and so is run again after a pause."""


async def call_user_code(step: Step, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Sync or async. A sync one stays off the event loop."""
    token, was_sync = current_step.set(step), step.is_sync
    step.is_sync = not is_async(function)
    task = asyncio.current_task()
    assert task
    cancels = task.cancelling()
    try:
        call = partial(function, *args, **kwargs)
        result = await off_loop(call, on_caller=not step.run.has_timeout) if step.is_sync else call()
        step.is_sync = False
        result = await without_stray_cancels(result, task) if inspect.isawaitable(result) else result
        if task.cancelling() > cancels:  # it swallowed the cancellation
            raise asyncio.CancelledError
        return result
    except asyncio.CancelledError as error:
        if task.cancelling() > cancels:
            raise
        raise RuntimeError("the function awaited something that was cancelled") from error
    except Exception as error:
        if blocked := find_error(error, Blocked):
            step.run.stop(blocked)
        raise
    finally:
        step.is_sync = was_sync
        current_step.reset(token)


class _HookStep(Step):
    """A hook's code belongs to the agent that declared it, whichever run's step it is around."""

    def __init__(self, bound: BoundHook, around: Step) -> None:
        self.run = bound.run
        self.around = around
        self.turn = around.turn
        self.is_private = around.is_private or around.run.is_private
        self.skipped_hooks = around.run.skipped_hooks | {bound}

    def context(self) -> Context:
        return self.around.context() or self.around.run.context()


async def call_hook(bound: BoundHook, around: Step, *args: Any) -> Any:
    step, name = _HookStep(bound, around), bound.hook.context_parameter
    method = getattr(bound.run.agent, bound.hook.method)
    return await call_user_code(step, method, *args, **({name: step.context()} if name else {}))


def nested(
    hooks: Sequence[BoundHook], call: Callable[..., Awaitable[Any]], innermost: Callable[..., Awaitable[Any]]
) -> Callable[..., Awaitable[Any]]:
    """`innermost` inside the hooks. `call` is given a hook, and what that hook proceeds to."""
    for bound in reversed(hooks):
        innermost = partial(call, bound, innermost)
    return innermost


async def is_available(step: Step, tool: Tool) -> bool:
    """Ask a tool's `when`. One that raises says no."""
    assert tool.when
    agent = step.run.agent
    predicate, count = _resolved(agent.__class__, tool.when)
    try:
        arguments = (agent, step.context() or step.run.context())[:count]
        return bool(await call_user_code(step, predicate, *arguments))
    except Exception:
        step.run.check()
        log.exception("`when` of %s raised, so the tool is not available", tool.ref)
        return False


@lru_cache(maxsize=1024)
def _resolved(cls: type, predicate: Callable[..., Any]) -> tuple[Callable[..., Any], int]:
    """A subclass's override of a method, and how many arguments it takes."""
    name = getattr(predicate, "__name__", "")
    if any(vars(owner).get(name) is predicate for owner in cls.__mro__):
        predicate = getattr(cls, name)
    return predicate, sum(each.default is each.empty for each in signature(predicate).parameters.values())


def current_context() -> Context | None:
    """The context of the tool call or hook that this code runs under, if any."""
    step = current_step.get()
    return step.context() if step else None


def live_state(agent: object, name: str) -> dict[str, Any]:
    step = current_step.get()
    run: Run | None = step.run if step else None
    where = f"`{type(agent).__name__}.{name}` is state"
    if isinstance(step, CodeStep) and step.run.agent is agent:
        raise RuntimeError(f"{where}, and `flow` runs again after a pause: use it in a tool")
    while run:
        if run.agent is agent:
            return run.state
        run = run.above
    for owner, values in state_in_tests.get():
        if owner is agent:
            return values
    raise AttributeError(
        f"{where}, which only a run has: read `outcome.state.{name}`, or use `rejoinder.testing.with_state`"
    )
