"""Takes one call, to a tool or a link, as far as it can go: to its result, or to a pause."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from pydantic_core import from_json

from rejoinder_compiler.api import WHOLE_CALL, signature
from rejoinder_compiler.values.api import Invalid, snapshot

from ..._types.context import Context
from ..._types.errors import ToolError
from ..._types.outcomes import Failure
from .. import values
from ..entries import (
    MAY_HAVE_RUN,
    NOT_RUN,
    Began,
    Ended,
    Linked,
    Prompted,
    Started,
    Waiting,
    close,
    failed,
    link_ended,
)
from ..inputs import Validated, new_id, user_message
from ..journal import Call, Entry
from ..results import request_of
from ..run import Run, Step, current_step, log
from ..threads import is_async, off_loop


class CallStep(Step):
    def __init__(self, run: Run, call: Call) -> None:
        self.run = run
        self.call = call

    def fail(self, error: BaseException) -> Entry:
        call = self.call
        if isinstance(error, Invalid):
            return values.refusal(call, error)
        if isinstance(error, ToolError):
            return failed(call, "tool_error", str(error)[: values.MAX_RESULT_CHARS], exception=error)
        name = self.run.journal.agent.ir.name
        log.error("%s.%s raised, in call %s", name, call.name, call.id, exc_info=error)
        return failed(call, "exception", "The tool failed with an internal error.", exception=error)


class LinkStep(CallStep):
    async def begin(self) -> Linked | None:
        call = self.call
        if call.child and call.child.messages:
            return None
        assert call.target and call.target.link
        input = Validated(call.target.arguments.as_input(values.parse(call)[0]))
        self._prompt = Prompted(*user_message(self.run.journal.agent.target(call.target.link), input))
        return None if call.child else Linked(call.id, new_id())

    async def perform(self) -> Entry | None:
        run, child = self.run, self.call.child
        assert child
        if child.status is None and not child.messages:
            for entry in (Began(), self._prompt):
                run.add(child, entry)
        if child.status is None:  # a resume leaves it paused unless a decision reached it
            try:
                linked = Run(getattr(run.agent, self.call.name), child, run.ask, parent=run)
            except Exception as error:
                log.exception("%s could not start", child.agent.ir.name)
                failure = Failure(kind="exception", message="The run could not start. The cause was logged.")
                close(child, Ended("failed", failure=failure, exception=error), run.add)
            else:
                await linked.drive()
        return None if child.status == "paused" else link_ended(self.call, child)


class ToolStep(CallStep):
    def __init__(self, run: Run, call: Call) -> None:
        self.run = run
        self.call = call
        self.tool = tool = call.tool
        self.method = getattr(run.agent, tool.method)
        self.is_sync = not is_async(self.method)
        self.turn = run.order.turn(is_sync=self.is_sync, parallel=tool.parallel)
        self.started_before = call.phase == "running"

    def skip(self) -> Entry | None:
        return None if self.started_before else failed(self.call, "not_run", NOT_RUN)

    async def begin(self) -> Entry:
        call, tool = self.call, self.tool
        self.arguments, self.text = values.arguments_of(call)
        if call.phase in ("approved", "running"):  # an idempotent tool may start again
            must_ask = bool(tool.needs_approval) and not values.are_as_shown(call, self.arguments)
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
            return bool(await run.call_user_code(self, predicate, **given))
        except Exception:
            log.exception(
                "needs_approval of %s raised, so call %s waits for approval", tool.ref, self.call.id
            )
            return True

    async def perform(self) -> Entry:
        tool, task = self.tool, asyncio.current_task()
        assert task
        cancels = task.cancelling()
        deadline = asyncio.timeout(tool.timeout) if tool.timeout else None
        token = current_step.set(self)
        try:
            if deadline:
                async with deadline:
                    return await self._call_tool()
            return await self._call_tool()
        except asyncio.CancelledError as error:
            if task.cancelling() > cancels:
                raise
            raise RuntimeError("the tool awaited something that was cancelled") from error
        except Exception:  # a tool may turn being cut off into any error
            if deadline and deadline.expired():
                return failed(self.call, "unknown", f"{MAY_HAVE_RUN} Its time limit is {tool.timeout} s.")
            if task.cancelling() > cancels:
                return failed(self.call, "unknown", MAY_HAVE_RUN)
            raise
        finally:
            current_step.reset(token)

    async def _call_tool(self) -> Entry:
        tool, arguments = self.tool, self.arguments
        for name in tool.context_parameters:
            arguments[name] = self.context()
        positional = [arguments.pop(name) for name in tool.positional]
        if self.is_sync:
            entry, output = await self._off_loop(partial(self._call_and_read, positional))
            if entry:
                return entry  # type: ignore[no-any-return]
            self.is_sync = False
        else:
            output = self.method(*positional, **arguments)
        output = await output if inspect.isawaitable(output) else output
        if values.is_lazy(output):
            return await self._off_loop(partial(values.result_of, self.call, output))  # type: ignore[no-any-return]
        return values.result_of(self.call, output)

    def _call_and_read(self, positional: list[Any]) -> tuple[Entry | None, Any]:
        """Reading a result can run a query, so it happens on the tool's own thread."""
        output = self.method(*positional, **self.arguments)
        return (None if inspect.isawaitable(output) else values.result_of(self.call, output)), output

    def _off_loop(self, function: Callable[[], Any]) -> "asyncio.Future[Any]":
        # The thread that called `run_sync` could not be freed at a timeout.
        return off_loop(
            function, on_caller=not (self.tool.parallel or self.tool.timeout or self.run.has_timeout)
        )

    def context(self) -> Context:
        return self.run.context(call_id=self.call.id, tool=self.call.name, arguments=from_json(self.text))
