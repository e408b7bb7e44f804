"""Takes a call to a tool as far as it can go: to its result, or to a pause."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from functools import partial
from types import CoroutineType
from typing import Any

from pydantic_core import from_json

from rejoinder_compiler.api import WHOLE_CALL, signature
from rejoinder_compiler.values.api import Invalid, snapshot

from ..._concurrency.task_groups import find_error, without_stray_cancels
from ..._concurrency.threads import is_async, off_loop
from ..._content import values
from ..._journal.entries import MAY_HAVE_RUN, NOT_RUN, CallFailed, Started, Succeeded, Waiting, failed
from ..._journal.journal import Call, Entry
from ..._journal.outcomes import request_of
from ..._telemetry.logs import log, log_error
from ..._types.context import Context
from ..._types.errors import Blocked, ToolError
from ..failures import RunFailed
from ..run import BoundHook, Run, Step, current_step
from ..user_code import call_hook, call_user_code, is_available, nested

NOT_AVAILABLE = "The tool is not available now, so it did not run."


class _NoResult(ToolError):
    """What `proceed` raises if the tool was cut off, or its result was refused."""

    def __init__(self, entry: CallFailed) -> None:
        super().__init__(entry.message)
        self.entry = entry


class CallStep(Step):
    times_run = 0
    was_cut_off = False
    """While it ran, as by a hook's own timeout."""

    def __init__(self, run: Run, call: Call) -> None:
        self.run = run
        self.call = call

    def fail(self, error: BaseException) -> Entry | None:
        call = self.call
        if isinstance(error, _NoResult):
            return error.entry
        if self.was_cut_off:
            return failed(call, "unknown", MAY_HAVE_RUN, exception=error)
        error = find_error(error, RunFailed) or find_error(error, ToolError) or error
        if isinstance(error, RunFailed):
            if self.times_run:
                return failed(call, "tool_error", error.failure.message, exception=error.cause)
            return self.skip()
        if isinstance(error, Invalid):
            return values.refusal(call, error)
        if isinstance(error, ToolError):
            return failed(call, "tool_error", str(error)[: values.MAX_RESULT_CHARS], exception=error)
        name = self.run.journal.agent.ir.name
        log_error(f"{name}.{call.name} raised, in call {call.id}", error)
        return failed(call, "exception", "The tool failed with an internal error.", exception=error)


class ToolStep(CallStep):
    hook_kind = "tool"

    def __init__(self, run: Run, call: Call) -> None:
        self.run = run
        self.call = call
        self.tool = tool = call.tool
        self.method = getattr(run.agent, tool.method)
        self.is_sync = not is_async(self.method)
        self.turn = run.order.turn(is_sync=self.is_sync, parallel=tool.parallel)
        self.is_private = call.private
        self.has_timeout = bool(tool.timeout)
        self.started_before = call.phase == "running"

    def skip(self) -> Entry | None:
        return None if self.started_before else failed(self.call, "not_run", NOT_RUN)

    async def begin(self) -> Entry:
        call, tool = self.call, self.tool
        self.arguments, self.text = values.arguments_of(call)
        if tool.when and not self.started_before and not await is_available(self, tool):
            self.is_ready = False
            return failed(call, "not_run", NOT_AVAILABLE)
        if call.phase in ("approved", "running"):  # an idempotent tool may start again
            must_ask = bool(tool.needs_approval) and not values.are_as_shown(call, self.arguments)
            if must_ask and call.sensitive:  # asking again could show what was masked before a deploy
                self.is_ready = False
                return failed(
                    call, "not_run", "The tool has changed since this call was made. Call it again."
                )
        else:
            must_ask = bool(tool.needs_approval) and await self._needs_approval()
        if must_ask or tool.external:
            self.is_ready = False
            return Waiting(call.id, "approval" if must_ask else "result", call.asked + 1, self.arguments)
        return Started(call.id, snapshot(self.arguments))

    async def _needs_approval(self) -> bool:
        run, tool, predicate = self.run, self.tool, self.tool.needs_approval
        if not callable(predicate):
            return True
        wanted = signature(predicate).parameters
        known = {
            name: request_of(run.journal.agent, self.call, self.arguments)
            for name in WHOLE_CALL
            if name in wanted
        }
        known |= {"self": run.agent, **snapshot(self.arguments)}
        known |= {name: self.context() for name in tool.context_parameters}
        takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        given = {name: known[name] for name in known if name in wanted or (takes_all and name != "self")}
        try:
            return bool(await call_user_code(self, predicate, **given))
        except Exception:
            run.check()
            log.exception(
                "needs_approval of %s raised, so call %s waits for approval", tool.ref, self.call.id
            )
            return True

    async def perform(self, hooks: Sequence[BoundHook]) -> Entry:
        if not hooks:
            return await self._run(self.arguments)
        self._outputs: list[tuple[Any, Any]] = []
        output = await nested(hooks, self._call_hook, self._proceed)()
        # The tool's own output has passed its validators, which must not change it again.
        is_own = any(output is given and output == copy for given, copy in self._outputs)
        return values.result_of(self.call, output, is_checked=is_own)

    async def _call_hook(self, bound: BoundHook, proceed: Any) -> Any:
        request = request_of(self.run.journal.agent, self.call, self.call.arguments)
        return await call_hook(bound, self, request, proceed)

    async def _proceed(self) -> Any:
        self.run.check()
        if self.times_run and not self.tool.idempotent:
            raise RuntimeError(f"a hook proceeded twice, but {self.tool.ref} is not `idempotent`")
        entry = await self._run(snapshot(self.arguments) if self.tool.idempotent else self.arguments)
        if isinstance(entry, CallFailed):
            raise _NoResult(entry)
        self._outputs.append((entry.output, snapshot(entry.output)))
        return entry.output

    async def _run(self, arguments: dict[str, Any]) -> Succeeded | CallFailed:
        tool, task = self.tool, asyncio.current_task()
        assert task
        self.times_run += 1
        cancels = task.cancelling()
        deadline = asyncio.timeout(tool.timeout) if tool.timeout else None
        token = current_step.set(self)
        try:
            if deadline:
                async with deadline:
                    return await self._call_tool(arguments, task)
            return await self._call_tool(arguments, task)
        except asyncio.CancelledError as error:
            if task.cancelling() > cancels:
                self.was_cut_off = True
                raise
            raise RuntimeError("the tool awaited something that was cancelled") from error
        except Exception as error:  # a tool may turn being cut off into any error
            if blocked := find_error(error, Blocked):
                self.run.stop(blocked)
            if deadline and deadline.expired():
                return failed(self.call, "unknown", f"{MAY_HAVE_RUN} Its time limit is {tool.timeout} s.")
            if task.cancelling() > cancels:
                return failed(self.call, "unknown", MAY_HAVE_RUN)
            raise
        finally:
            current_step.reset(token)

    async def _call_tool(
        self, arguments: dict[str, Any], task: "asyncio.Task[Any]"
    ) -> Succeeded | CallFailed:
        tool = self.tool
        for name in tool.context_parameters:
            arguments[name] = self.context()
        positional = [arguments.pop(name) for name in tool.positional]
        if self.is_sync:
            entry, output = await self._off_loop(partial(self._call_and_read, positional, arguments))
            if entry:
                return entry  # type: ignore[no-any-return]
            self.is_sync = False
        else:
            output = self.method(*positional, **arguments)
        if type(output) is CoroutineType or inspect.isawaitable(output):
            output = await without_stray_cancels(output, task)
        if values.is_lazy(output):
            return await self._off_loop(partial(values.result_of, self.call, output))  # type: ignore[no-any-return]
        return values.result_of(self.call, output)

    def _call_and_read(self, positional: list[Any], arguments: dict[str, Any]) -> tuple[Entry | None, Any]:
        """Reading a result can run a query, so it happens on the tool's own thread."""
        output = self.method(*positional, **arguments)
        return (None if inspect.isawaitable(output) else values.result_of(self.call, output)), output

    def _off_loop(self, function: Callable[[], Any]) -> "asyncio.Future[Any]":
        # The thread that called `run_sync` could not be freed at a timeout.
        return off_loop(
            function, on_caller=not (self.tool.parallel or self.tool.timeout or self.run.has_timeout)
        )

    def context(self) -> Context:
        return self.run.context(call_id=self.call.id, tool=self.call.name, arguments=from_json(self.text))
