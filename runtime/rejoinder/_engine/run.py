"""A run under way. Every step goes through `Run.step`, and every entry through `Run.record`."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Protocol, TypeAlias

from rejoinder_compiler.api import Hook, HookKind, compiled

from .._types.context import Context
from .._types.errors import Blocked
from ..model import Model, ModelError, ModelSettings
from .channel import Channel
from .entries import Began, Ended, Prompted, Stopped, closing, elapsed_ms
from .inputs import Opening
from .journal import Entry, Journal
from .limits import Limits, RunFailed
from .logs import log, log_error
from .models import inherited_settings, models_of
from .order import Order, Turn
from .state import changed_state, starting_state, working_copy
from .task_groups import find_error

if TYPE_CHECKING:
    from .tracing import RunTrace

Asker: TypeAlias = Callable[["Run"], Awaitable[Literal["completed", "paused"]]]
"""Asks a run for steps until it has an answer or must wait."""

final_checks: set[Callable[["Run"], None]] = set()
"""Each is given every run that has been driven, and may raise. A strict `ScriptedModel` adds one."""


class Saver(Protocol):
    """Keeps a tree's entries where they outlive the process."""

    def append(self, journal: Journal, entry: Entry) -> None:
        """Take an entry that was just added. A sync tool that runs an agent calls this from its thread."""

    async def flush(self, step: "Step") -> None:
        """Wait until all that was appended is kept, so that this step may be performed. Raises `NotSaved`."""


class NotSaved(RunFailed):
    """Ends the run, whatever the step would make of an error of its own."""


class BoundHook(NamedTuple):
    run: "Run"
    """Of the agent that declared it."""
    hook: Hook


class Step:
    """One thing that a run does. Each method gives the entry that says what came of it, if any."""

    hook_kind: HookKind | None = None
    turn: Turn | None = None
    is_ready = True
    """Whether it is to be performed, once it has begun."""
    is_sync = False
    is_private = False
    has_timeout = False
    skipped_hooks: frozenset[BoundHook] = frozenset()
    """Those that do not apply to a link that this step's code runs."""

    def __init__(self, run: "Run") -> None:
        self.run = run

    async def begin(self) -> Entry | None:
        return None

    async def perform(self, hooks: Sequence[BoundHook]) -> Entry | None:
        return None

    def fail(self, error: BaseException) -> Entry | None:
        """By default a step's error is its run's."""
        raise error

    def skip(self) -> Entry | None:
        """It began, but the run ends before it is performed."""
        return None

    def context(self) -> Context | None:
        return None


current_step: ContextVar[Step | None] = ContextVar("current_step", default=None)
"""Set around the user's own code, so that it finds its state, and an agent that it runs joins this run."""


@cache
def _tracing() -> Any:
    from . import tracing

    return tracing


class Run:
    trace: "RunTrace | None" = None

    def __init__(
        self,
        agent: Any,
        journal: Journal,
        ask: Asker,
        opening: Opening | None = None,
        *,
        parent: "Run | None" = None,
        started_by: Step | None = None,
    ) -> None:
        """A linked run has a `parent`. A run that the user's code starts, linked or not, has `started_by`."""
        self.agent = agent
        self.journal = journal
        self.ask = ask
        self.opening = opening
        self.parent = parent
        self.started_by = started_by
        self.above: Run | None = started_by.run if started_by else parent
        self.outer: Run | None = parent.outer if parent else self.above
        """The run, outside this tree of links, that this one's usage counts towards too."""
        self.models: Sequence[Model] = parent.models if parent and not agent.model else models_of(agent)
        if not (self.models or journal.agent.ir.is_workflow):
            raise ValueError(
                'the agent has no model: pass `model="provider:name"`, or set `model` on its class'
            )
        self.settings: ModelSettings = agent.model_settings or ModelSettings()
        if parent and not agent.model:
            self.settings = inherited_settings(parent.settings, self.settings)
        self.events: Channel | None = parent.events if parent else None
        self.saver: Saver | None = parent.saver if parent else None
        self.call_ids: set[str] = parent.call_ids if parent else journal.call_ids()
        budgets = self.above.limits.budgets if self.above else ()
        self.limits: Limits = Limits(agent, journal, parent.limits if parent else None, budgets)
        self.has_timeout: bool = agent.timeout is not None or bool(parent and parent.has_timeout)
        if started_by and not started_by.is_sync:  # the code that awaits this run may have one
            self.has_timeout |= started_by.has_timeout or started_by.run.has_timeout
        self.is_private: bool = bool(parent and (parent.is_private or (started_by and started_by.is_private)))
        if self.is_private:
            self.events = None
        self.skipped_hooks: frozenset[BoundHook] = parent.skipped_hooks if parent else frozenset()
        if started_by:
            self.skipped_hooks |= started_by.skipped_hooks
        own_hooks = compiled(type(agent)).ir.hooks
        self.hooks = self._bind_hooks(own_hooks) if own_hooks or parent else {}
        self.entrance: Step | None = None
        """For a link that code runs: the parent's step, of which this run is the work."""
        self.loop: asyncio.AbstractEventLoop | None = None
        self._order: Order | None = None
        failure = journal.stopped_by
        self._stopped = RunFailed(failure.kind, failure.message) if failure else None
        if opening:
            self._open(opening)
        self.state = working_copy(journal)

    def _bind_hooks(self, own: Sequence[Hook]) -> dict[HookKind | None, list[BoundHook]]:
        """A test double is recorded as the class that it stands in for, but its own guards apply."""
        bound = [BoundHook(self, hook) for hook in own]
        if self.parent:
            above = [each for kind in self.parent.hooks.values() for each in kind if each.hook.tree]
            bound[:0] = [each for each in above if each not in self.skipped_hooks]
        hooks: dict[HookKind | None, list[BoundHook]] = {}
        for each in bound:
            hooks.setdefault(each.hook.kind, []).append(each)
        return hooks

    def _open(self, opening: Opening) -> None:
        journal = self.journal
        if not journal.entries:
            self.add(journal, Began())
        if journal.agent.ir.states and not journal.state:
            self.add(journal, starting_state(journal.agent, opening.state))
        if not (journal.is_prompted or opening.make or "input" in self.hooks):
            self.add(journal, Prompted(opening.message, opening.input))

    async def step(self, step: Step) -> None:
        """Take one step: wait for its turn, save what came before, do it inside its hooks, and record it."""
        if step.turn:
            await step.turn.take()
        result = end_span = None
        try:
            self.check()
            self.record(await step.begin())
            if step.is_ready:
                if self.saver:
                    try:
                        await self.saver.flush(step)
                    except BaseException:
                        self.record(step.skip())
                        raise
                if self.trace and step.hook_kind == "tool":
                    end_span = self.trace.start_tool(step.call)  # type: ignore[attr-defined]
                result = await step.perform(self.hooks.get(step.hook_kind, ()))
        except NotSaved:
            raise
        except (Exception, SystemExit) as error:  # argparse and click exit on bad input
            result = step.fail(error)
        finally:
            # While another step has the turn, its changes are half made.
            if self.state and self.order.is_at_rest(but_for=step.turn):
                self._record_state()
            if step.turn:
                step.turn.end()
            self.record(result)
            if end_span:
                end_span()

    def record(self, entry: Entry | None) -> None:
        # A thread that was given up, or a task that a tool left behind, may outlive the run.
        if entry and self.journal.status is None:
            self.journal.add(entry)
            if self.saver:
                self.saver.append(self.journal, entry)
            if self.events:
                self.events.announce(self.journal, entry)

    def add(self, journal: Journal, entry: Entry) -> None:
        """Without an event, as for a linked run that is not being driven."""
        journal.add(entry)
        if self.saver:
            self.saver.append(journal, entry)

    def _record_state(self) -> None:
        try:
            self.record(changed_state(self.journal, self.state))
        except RunFailed as failure:
            log_error(failure.failure.message, failure.cause)
            self._record_stop(failure)

    def stop(self, error: Exception) -> NoReturn:
        """Fail this run, even if the error is caught. Steps under way finish, and no other starts."""
        failure = error if isinstance(error, RunFailed) else self._failure(error)
        self._record_stop(failure)
        raise failure from failure.cause

    def _record_stop(self, failure: RunFailed) -> None:
        if not self._stopped:
            self._stopped = failure
            self.record(Stopped(failure.failure))

    def check(self) -> None:
        """Raise if this run, or one that it is linked from, has been stopped."""
        if self._stopped:
            raise self._stopped
        if self.journal.status is not None:
            raise RunFailed("exception", "The run that started this one has ended.")
        if self.parent:
            self.parent.check()

    async def drive(self) -> None:
        """Go on until the run completes, pauses or fails. Only a cancellation or a final check raises."""
        self.loop = asyncio.get_running_loop()
        if step := self.started_by:
            token = current_step.set(None)
            try:
                work = partial(step.run.step, self.entrance) if self.entrance else self.take_steps
                await (step.turn.lend(work) if step.turn and step.run.loop is self.loop else work())
            finally:
                current_step.reset(token)
        else:
            await self.take_steps()
        for check in final_checks:
            check(self)

    async def take_steps(self) -> None:
        journal, started = self.journal, perf_counter()
        if self.events:
            for entry in journal.entries[journal.began_at :]:  # it begins with its input, or with decisions
                self.events.announce(journal, entry)
        deadline = None if self.agent.timeout is None else asyncio.timeout(self.agent.timeout)
        ended = Ended("cancelled")
        # Only a program that has imported OpenTelemetry can have set a provider.
        if "opentelemetry.trace" in sys.modules and (tracer := _tracing().app_tracer()):
            self.trace = _tracing().RunTrace(tracer, journal, self._hides_content(), "output" in self.hooks)
        try:
            if deadline:
                async with deadline:
                    status = await self.ask(self)
            else:
                status = await self.ask(self)
            self.check()
            ended.status = status
        except Exception as error:
            if deadline and deadline.expired():
                failure = RunFailed("timeout", f"The run passed its timeout of {self.agent.timeout:g} s.")
            else:
                failure = self._stopped or self._failure(error)
            ended = Ended("failed", failure=failure.failure, exception=failure.cause)
        finally:
            ended.duration_ms = elapsed_ms(started)
            for entry in closing(journal, ended, self.add) if journal.status is None else ():
                self.record(entry)
            if self.trace:
                self.trace.end()

    def _hides_content(self) -> bool:
        """A run under a private tool is private, and one that a hook starts may be shown what it refuses."""
        is_hidden = self.skipped_hooks or (self.started_by and self.started_by.is_private)
        return bool(is_hidden or (self.above and self.above._hides_content()))

    def _failure(self, error: Exception) -> RunFailed:
        name = self.journal.agent.ir.name
        error = find_error(error, RunFailed) or find_error(error, Blocked) or error
        if isinstance(error, RunFailed):
            return error
        if isinstance(error, Blocked):
            return RunFailed("blocked", str(error), error)
        if isinstance(error, ModelError):
            log.error("%s could not reach its model: %s", name, error)
            return RunFailed(error.kind, error.message, error)
        log_error(f"{name} failed, in run {self.journal.run_id}", error)
        return RunFailed("exception", "The run failed with an internal error, which was logged.", error)

    @property
    def order(self) -> Order:
        if not self._order:
            shared = self.above.order if self.above and self.above.loop is self.loop else None
            hooked_by = {
                each.run.order for kind in self.hooks.values() for each in kind if each.run is not self
            }
            self._order = Order(self.agent, self.journal.agent.ir, shared, hooked_by)
        return self._order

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
