"""A run under way. Every step goes through `Run.step`, and every entry through `Run.record`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, Protocol, TypeAlias

from rejoinder_compiler.api import Hook, HookKind, compiled

from .._concurrency.order import Order, Turn
from .._content.inputs import Opening
from .._journal.channel import Channel
from .._journal.entries import Began, Prompted, Stopped
from .._journal.journal import Entry, Journal
from .._telemetry.logs import log_error
from .._types.context import Context
from ..model import Model, ModelSettings
from .failures import NotSaved, RunFailed, failure_of
from .limits import Limits
from .models import inherited_settings, models_of
from .state import changed_state, starting_state, working_copy

if TYPE_CHECKING:
    from .._telemetry.tracing import RunTrace

Asker: TypeAlias = Callable[["Run"], Awaitable[Literal["completed", "paused"]]]
"""Asks a run for steps until it has an answer or must wait."""


class Saver(Protocol):
    """Keeps a tree's entries where they outlive the process."""

    def append(self, journal: Journal, entry: Entry) -> None:
        """Take an entry that was just added. A sync tool that runs an agent calls this from its thread."""

    async def flush(self, step: "Step") -> None:
        """Wait until all that was appended is kept, so that this step may be performed. Raises `NotSaved`."""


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
        self.stopped = RunFailed(failure.kind, failure.message) if failure else None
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
        failure = failure_of(error, self.journal)
        self._record_stop(failure)
        raise failure from failure.cause

    def _record_stop(self, failure: RunFailed) -> None:
        if not self.stopped:
            self.stopped = failure
            self.record(Stopped(failure.failure))

    def check(self) -> None:
        """Raise if this run, or one that it is linked from, has been stopped."""
        if self.stopped:
            raise self.stopped
        if self.journal.status is not None:
            raise RunFailed("exception", "The run that started this one has ended.")
        if self.parent:
            self.parent.check()

    @property
    def order(self) -> Order:
        if not self._order:
            shared = self.above.order if self.above and self.above.loop is self.loop else None
            self._order = Order(self.agent, self.journal.agent.ir, shared)
            for kind in self.hooks.values():
                for each in kind:  # a tree hook uses what its own agent holds
                    self._order.held |= each.run.order.held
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
