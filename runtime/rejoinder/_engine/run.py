"""A run under way. Every step goes through `Run.step`, and every entry through `Run.record`."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter
from typing import Any, Literal, Protocol, TypeAlias

from .._types.context import Context
from .._types.outcomes import Failure
from ..messages import AssistantMessage
from ..model import Model, ModelError, ModelRequest, ModelSettings
from .channel import Channel
from .entries import Ended, ModelCalled, closing, elapsed_ms
from .journal import Entry, Journal
from .limits import Limits, RunFailed
from .order import Order, Turn
from .threads import is_async, off_loop

Asker: TypeAlias = Callable[["Run"], Awaitable[Literal["completed", "paused"]]]
"""Asks a run for steps until it has an answer or must wait."""

log = logging.getLogger("rejoinder")

# Under these keys of `extra_body`, providers take what is said to one agent's model.
_PROMPT_KEYS = frozenset(
    {"system", "instructions", "systemInstruction", "system_instruction", "prompt", "cachedContent"}
    | {"messages", "input", "contents", "tool_choice", "toolConfig"}
)


class Saver(Protocol):
    """Keeps a tree's entries where they outlive the process."""

    def append(self, journal: Journal, entry: Entry) -> None:
        """Take an entry that was just added. A sync tool that runs an agent calls this from its thread."""

    async def flush(self, step: "Step") -> None:
        """Wait until all that was appended is kept, so that this step may be performed. Raises `NotSaved`."""


class NotSaved(RunFailed):
    """Ends the run, whatever the step would make of an error of its own."""


class Step:
    """One thing that a run does. Each method gives the entry that says what came of it, if any."""

    request: ModelRequest | None = None
    """Set if the step is a call to the model."""
    turn: Turn | None = None
    is_ready = True
    """Whether it is to be performed, once it has begun."""
    is_sync = False

    def __init__(self, run: "Run") -> None:
        self.run = run

    async def begin(self) -> Entry | None:
        return None

    async def perform(self) -> Entry | None:
        return None

    def take_reply(self, reply: AssistantMessage) -> Entry:
        raise NotImplementedError

    def fail(self, error: BaseException) -> Entry:
        """By default a step's error is its run's."""
        raise error

    def skip(self) -> Entry | None:
        """It began, but the run ends before it is performed."""
        return None

    def context(self) -> Context | None:
        return None


current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)
"""Set around the user's own code, so that an agent which it runs counts towards this run."""


class Run:
    def __init__(
        self,
        agent: Any,
        journal: Journal,
        ask: Asker,
        *,
        parent: "Run | None" = None,
        make_input: Callable[[Context], Any] | None = None,
    ) -> None:
        self.agent = agent
        self.journal = journal
        self.ask = ask
        self.parent = parent
        self.make_input = make_input
        self.model: Model = _resolve(agent.model) if agent.model or not parent else parent.model
        self.settings: ModelSettings = agent.model_settings or ModelSettings()
        self.events: Channel | None = None
        self.saver: Saver | None = None
        self.caller: Step | None = None
        """The step whose code started this tree of runs."""
        if parent:
            self.events, self.saver, self.caller = parent.events, parent.saver, parent.caller
            self.call_ids: set[str] = parent.call_ids
            if not agent.model:
                self.settings = _inherited(parent.settings, self.settings)
        else:
            self.call_ids = _call_ids(journal)
            if (caller := current_step.get()) and caller.run.journal.status is None:
                self.caller = caller
        budgets = self.caller.run.limits.budgets if self.caller else ()
        self.limits: Limits = Limits(agent, journal, parent.limits if parent else None, budgets)
        self.has_timeout: bool = agent.timeout is not None or bool(parent and parent.has_timeout)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def step(self, step: Step) -> None:
        """Take one step: wait for its turn, save what came before, do it within the limits, and record it."""
        if step.turn:
            await step.turn.take()
        try:
            self.record(await step.begin())
            if not step.is_ready:
                return
            if self.saver:
                try:
                    await self.saver.flush(step)
                except BaseException:
                    self.record(step.skip())
                    raise
            if step.request:
                self.record(step.take_reply(await self._call_model(step.request)))
            else:
                self.record(await step.perform())
        except NotSaved:
            raise
        except (Exception, SystemExit) as error:  # argparse and click exit on bad input
            self.record(step.fail(error))
        finally:
            if step.turn:
                step.turn.end()

    def record(self, entry: Entry | None) -> None:
        if entry:
            self.add(self.journal, entry)
            if self.events:
                self.events.announce(self.journal, entry)

    def add(self, journal: Journal, entry: Entry) -> None:
        """Without an event, as for a linked run that is not being driven."""
        journal.add(entry)
        if self.saver:
            self.saver.append(journal, entry)

    async def _call_model(self, request: ModelRequest) -> AssistantMessage:
        limits, billed, started = self.limits, None, None
        limits.check_turn()
        try:
            for budget in limits.budgets:
                await budget.reserve(self.model, request, self._may_wait())
            started = perf_counter()
            billed = reply = await self.model.complete(request)
        except ModelError as error:
            billed = error.billed
            raise
        finally:
            if billed:
                self._bill(billed, elapsed_ms(started))
            for budget in limits.budgets:
                budget.release(request)
        limits.count_calls(reply)
        return reply

    def _bill(self, reply: AssistantMessage, duration_ms: float) -> None:
        call = ModelCalled(reply.usage, reply.model, reply.provider, duration_ms, self.journal.turn)
        self.record(call)
        for budget in self.limits.budgets:
            budget.charge(call, self.model)
        caller = self.caller
        while caller and caller.run.journal.status is None:
            caller.run.record(replace(call, turn=None, tool_calls=len(reply.calls)))
            caller = caller.run.caller

    def _may_wait(self) -> bool:
        """Not if async code called `run_sync`: the calls to wait for are on the loop that it blocks."""
        caller = self.caller
        return not caller or ((caller.is_sync or caller.run._loop is self._loop) and caller.run._may_wait())

    async def drive(self) -> None:
        """Go on until the run completes, pauses or fails. Only a cancellation is raised."""
        self._loop = asyncio.get_running_loop()
        if self.parent or not self.caller:
            return await self._drive()
        token = current_step.set(None)
        try:
            if self.caller.turn and self.caller.run._loop is self._loop:
                async with self.caller.turn.lent():
                    await self._drive()
            else:
                await self._drive()
        finally:
            current_step.reset(token)

    async def _drive(self) -> None:
        journal, started = self.journal, perf_counter()
        if self.events:
            for entry in journal.entries[journal.began_at :]:  # it begins with its input, or with decisions
                self.events.announce(journal, entry)
        deadline = None if self.agent.timeout is None else asyncio.timeout(self.agent.timeout)
        ended = Ended("cancelled")
        try:
            if deadline:
                async with deadline:
                    ended.status = await self.ask(self)
            else:
                ended.status = await self.ask(self)
        except Exception as error:
            ended = self._failure(error, has_timed_out=bool(deadline and deadline.expired()))
        finally:
            ended.duration_ms = elapsed_ms(started)
            for entry in closing(journal, ended, self.add):
                self.record(entry)

    def _failure(self, error: Exception, has_timed_out: bool) -> Ended:
        name = self.journal.agent.ir.name
        if isinstance(error, RunFailed):
            return Ended("failed", failure=error.failure)
        if isinstance(error, ModelError):
            log.error("%s could not reach its model: %s", name, error)
            return Ended("failed", failure=Failure(kind=error.kind, message=error.message), exception=error)
        if has_timed_out:
            message = f"The run passed its timeout of {self.agent.timeout:g} s."
            return Ended("failed", failure=Failure(kind="timeout", message=message))
        log.error("%s failed, in run %s", name, self.journal.run_id, exc_info=error)
        message = "The run failed with an internal error, which was logged."
        return Ended("failed", failure=Failure(kind="exception", message=message), exception=error)

    @cached_property
    def order(self) -> Order:
        above = self.parent or (self.caller and self.caller.run)
        shared = above.order if above and above._loop is self._loop else None
        return Order(self.agent, self.journal.agent.ir, shared)

    async def call_user_code(
        self, step: Step, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        """Call a function of the user's, sync or async, for this step. A sync one stays off the loop."""
        token, was_sync = current_step.set(step), step.is_sync
        step.is_sync = not is_async(function)
        try:
            call = partial(function, *args, **kwargs)
            result = await off_loop(call, on_caller=not self.has_timeout) if step.is_sync else call()
            step.is_sync = False
            return await result if inspect.isawaitable(result) else result
        finally:
            step.is_sync = was_sync
            current_step.reset(token)

    def context(self, **call: Any) -> Context:
        journal = self.journal
        return Context(
            run_id=journal.run_id,
            session_id=journal.session_id,
            link_path=journal.link_path,
            input=journal.input,
            _count_usage=journal.usage,
            **call,
        )


def current_context() -> Context | None:
    """The context of the tool call that this code runs under, if any."""
    step = current_step.get()
    return step.context() if step else None


def _resolve(model: "str | Model | None") -> Model:
    if model is None:
        raise ValueError('the agent has no model: pass `model="provider:name"`, or set `model` on its class')
    if not isinstance(model, str):
        return model
    from ..providers import resolve

    return resolve(model)


def _inherited(settings: ModelSettings, own: ModelSettings) -> ModelSettings:
    inherited = settings.copy()
    if extra := settings.get("extra_body"):
        inherited["extra_body"] = {key: value for key, value in extra.items() if key not in _PROMPT_KEYS}
    inherited.update(own)
    return inherited


def _call_ids(top: Journal) -> set[str]:
    messages = [message for journal in top.tree() for message in journal.messages]
    return {call.id for message in messages if message.role == "assistant" for call in message.calls}
