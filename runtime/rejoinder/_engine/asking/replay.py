"""Runs code that asks for calls, such as a workflow's `flow`, so that it can pause and go on.

After a pause the code starts again. A call that it made before is found by its name and arguments, and gives
its recorded result. Results are handed over one at a time, in the order in which they first came, so the
code's branches interleave as they did, and ask for the same calls in the same order.
"""

import asyncio
import gc
import hashlib
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import Context, copy_context
from time import perf_counter
from typing import Any

from pydantic_core import to_json

from ..._content.inputs import new_call_id
from ..._journal.entries import Called, Dropped, closing_call, elapsed_ms
from ..._journal.journal import Call
from ..failures import RunFailed
from ..run import Run, Step, current_step
from ..user_code import CodeStep

SECONDS_UNTIL_STUCK = 1.0

# Each `gather` or task group that a result passes through takes up to three.
_LOOP_PASSES_TO_REACT = 9
_PASSING_TIME = (asyncio.sleep.__code__, asyncio.to_thread.__code__)


class Replay(CodeStep):
    def __init__(self, run: Run, asker: str) -> None:
        """`asker` tells this code's calls from others in the journal."""
        self.run = run
        self._asker = asker
        recorded = [call for call in run.journal.calls.values() if call.asker == asker]
        self._unclaimed = {call.id: call for call in recorded}
        self._alike: dict[tuple[str, str], deque[Call]] = defaultdict(deque)
        for call in recorded:
            self._alike[call.name, call.key].append(call)
        finished = (call for call in recorded if call.finished_at and call.dropped_after_ms is None)
        self._due = deque(call.id for call in sorted(finished, key=lambda call: call.finished_at))
        self._awaited: dict[str, asyncio.Future[Call]] = {}
        self._held: dict[str, tuple[Called | None, Callable[[Call], Step], Context]] = {}
        self._running: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._is_over = False

    async def call(self, name: str, key: str, text: str, make_step: Callable[[Call], Step]) -> Call:
        """For the code to await. It gives the finished call. `key` stands for its unmasked arguments."""
        if self._is_over:
            await asyncio.sleep(0)
            raise asyncio.CancelledError
        if alike := self._alike.get((name, key)):
            id, entry = self._unclaimed.pop(alike.popleft().id).id, None
        else:
            id = new_call_id()
            entry = Called(id, name, self._asker, key, text)
        if entry or id in self.run.journal.unfinished:
            self._held[id] = entry, make_step, copy_context()
        result: asyncio.Future[Call] = asyncio.get_running_loop().create_future()
        self._awaited[id] = result
        self._changed.set()
        self._start_held()
        started = perf_counter()
        try:
            return await result
        except asyncio.CancelledError:
            self._drop(id, elapsed_ms(started))
            raise

    def key(self, *data: Any) -> str:
        """A hash, since the arguments may be secret, or an input that a hook will block."""
        return hashlib.sha256(to_json([self.run.journal.run_id, *data])).hexdigest()[:32]

    def _start_held(self) -> None:
        """No step starts while a recorded one is unclaimed: the code may have taken another way."""
        while self._held and not self._unclaimed:
            id = next(iter(self._held))
            entry, make_step, context = self._held.pop(id)
            if entry:
                try:
                    self.run.limits.count_calls(1)
                except RunFailed as failure:
                    self.run.stop(failure)
                self.run.record(entry)
            call = self.run.journal.calls[id]
            if call.phase not in ("needs_approval", "needs_result"):
                context.run(current_step.set, None)
                self._running[id] = task = asyncio.create_task(self._take(call, make_step), context=context)
                task.add_done_callback(lambda _, call=call: self._note_end(call))  # type: ignore[misc]

    async def _take(self, call: Call, make_step: Callable[[Call], Step]) -> None:
        with suppress(RunFailed):
            try:
                await self.run.step(make_step(call))
            except Exception as error:
                self.run.stop(error)
        if call.finished_at and call.dropped_after_ms is None:
            self._due.append(call.id)

    def _note_end(self, call: Call) -> None:
        del self._running[call.id]
        self._changed.set()
        if call.dropped_after_ms is not None:
            self._close(call)

    def _drop(self, id: str, waited_ms: float) -> None:
        """The code stopped waiting, as at a timeout of its own. It will do so again when it is replayed."""
        self._awaited.pop(id, None)
        self._held.pop(id, None)
        self._changed.set()
        call = self.run.journal.calls.get(id)
        if call and call.dropped_after_ms is None and not self._is_over:
            self.run.record(Dropped(id, waited_ms))
            with suppress(ValueError):
                self._due.remove(id)
            if task := self._running.get(id):
                task.cancel()
            else:
                self._close(call)

    def _close(self, call: Call) -> None:
        if not call.finished_at:
            self.run.record(closing_call(call, self.run.add))

    async def play(self, code: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any] | None":
        """The code's finished task, or `None` if it has to wait for a decision."""
        context = copy_context()
        context.run(current_step.set, self)
        task = asyncio.create_task(code, context=context)
        task.add_done_callback(lambda _: self._changed.set())
        try:
            try:
                while not task.done():
                    if not await self._advance():
                        return None
            except RunFailed:
                await self._let_steps_finish()
                raise
            await self._let_steps_finish()
            if self._unclaimed and not task.cancelled() and not task.exception():
                raise self._diverged()
            return task
        finally:
            self._is_over = True
            if left := [
                *self._running.values(),
                *(self._branches() if self._awaited or not task.done() else ()),
            ]:
                for each in left:
                    each.cancel()
                await asyncio.gather(*left, return_exceptions=True)

    async def _let_steps_finish(self) -> None:
        self._is_over = True
        if self._running:
            await asyncio.wait(self._running.values())

    async def _let_code_react(self) -> None:
        """Wait until the code has asked for all that it will without another result."""
        for _ in range(_LOOP_PASSES_TO_REACT):
            await asyncio.sleep(0)

    async def _advance(self) -> bool:
        """Let the code react, then hand it one result or wait for a change. False if it can only pause."""
        self._changed.clear()
        await self._let_code_react()
        self.run.check()
        if self._changed.is_set():
            return True
        calls = self.run.journal.calls
        if self._due and (call := calls[self._due[0]]).id in self._awaited:
            first = next(iter(self._unclaimed.values()), None)
            if not first or first.asked_at > call.finished_at:
                self._awaited.pop(self._due.popleft()).set_result(call)
                return True
        awaited = [calls[id] for id in self._awaited if id in calls] if not self._running else []
        if self._running or not (self._unclaimed or any(not call.finished_at for call in awaited)):
            await self._changed.wait()
            return True
        if any(map(_is_passing_time, self._branches())):
            return await self._changes_within(0.02) or True
        dropped_ms = max((call.dropped_after_ms or 0 for call in awaited), default=0)
        if await self._changes_within(SECONDS_UNTIL_STUCK * bool(self._unclaimed) + dropped_ms / 500):
            return True
        if self._unclaimed:
            raise self._diverged()
        return False

    async def _changes_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        return self._changed.is_set()

    def _diverged(self) -> RunFailed:
        missed = next(iter(self._unclaimed.values()))
        name = "a private tool" if missed.private else f"`{missed.name}`"
        return RunFailed(
            "diverged",
            f"The code did not repeat its call of {name}, so nothing more was run. It has changed, or it"
            " depends on a clock, a random number or an effect, which belong in tools.",
        )

    def _branches(self) -> list["asyncio.Task[Any]"]:
        return [task for task in asyncio.all_tasks() if _context_of(task).get(current_step) is self]


def _context_of(task: "asyncio.Task[Any]") -> Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    return next((each for each in gc.get_referents(task) if isinstance(each, Context)), Context())


def _is_passing_time(task: "asyncio.Task[Any]") -> bool:
    """Whether it will go on by itself, with no call's result."""
    awaiting: Any = task.get_coro()
    while hasattr(awaiting, "cr_await") and awaiting.cr_code not in _PASSING_TIME:
        awaiting = awaiting.cr_await
    return hasattr(awaiting, "cr_await")
