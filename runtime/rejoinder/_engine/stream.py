"""A run whose events are read as they happen."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Literal, Self

from typing_extensions import TypeVar

from .. import events
from .._types.frozen import fill
from ..model import OnDelta
from .loop import Run
from .results import outcome_of

Event = TypeVar("Event", covariant=True, default=Any)
Outcome = TypeVar("Outcome", covariant=True, default=Any)

MAX_UNREAD_EVENTS = 64


class Channel:
    """Carries the events of a whole tree to one reader. Models wait while the reader is behind."""

    def __init__(self) -> None:
        self.unread: deque[Any] = deque()
        self.has_room = asyncio.Event()
        self.reader: asyncio.Future[None] | None = None

    def put(self, event: Any) -> None:
        self.unread.append(event)
        if self.reader:
            self.wake_reader()

    def wake_reader(self) -> None:
        if self.reader and not self.reader.done():
            self.reader.set_result(None)
        self.reader = None

    async def wait_for_reader(self) -> None:
        self.has_room.clear()
        await self.has_room.wait()

    async def start_reply(self, run: Run) -> OnDelta:
        """Gives the reader its turn, so that a cancel comes before the next model call."""
        await (self.wait_for_reader() if len(self.unread) >= MAX_UNREAD_EVENTS else asyncio.sleep(0))
        run_id, link_path, unread = run.state.run_id, run.link_path, self.unread
        draft = _Draft(run) if run.state is run.top and run.state.agent.output_parser else None
        shows_text = not run.state.agent.ir.output.is_sensitive  # its text would be the secrets, unmasked

        async def on_delta(kind: Literal["text", "thinking"], text: str) -> None:
            event, tag = (
                (events.TextDelta, "text_delta")
                if kind == "text"
                else (events.ThinkingDelta, "thinking_delta")
            )
            if kind != "text" or shows_text:
                self.put(fill(event, {"kind": tag, "run_id": run_id, "link_path": link_path, "text": text}))
            if draft and kind == "text":
                draft.add(text)
            if len(unread) >= MAX_UNREAD_EVENTS:
                await self.wait_for_reader()

        return on_delta


class _Draft:
    """A structured answer as it arrives."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.pieces: list[str] = []
        self.length = self.parsed_length = 0

    def add(self, text: str) -> None:
        self.pieces.append(text)
        self.length += len(text)
        # Parsing at every piece would be quadratic. Waiting for a sixteenth more keeps it linear.
        if self.length - self.parsed_length > self.parsed_length // 16:
            self.parsed_length = self.length
            self.run.emit_partial("".join(self.pieces))


class RunStream(Generic[Event, Outcome]):
    """Enter it with `async with`, iterate it for events, then read `outcome`."""

    def __init__(self, run: Run, before_start: Callable[[], None] | None = None) -> None:
        self._run = run
        self._before_start = before_start
        self._channel = run.events = Channel()
        self._task: asyncio.Task[None] | None = None
        self._outcome: Outcome | None = None

    @property
    def run_id(self) -> str:
        return self._run.state.run_id

    @property
    def outcome(self) -> Outcome:
        """How the run ended. Ready once the events have run out, or the `async with` is left."""
        if self._outcome is None:
            if not (self._task and self._task.done()):
                raise RuntimeError("the run has not ended: read all its events, or leave the `async with`")
            state = self._run.state
            if self._task.cancelled() and state.status in (None, "paused"):  # before its first step
                state.stop("cancelled")
            self._outcome = outcome_of(state)
        return self._outcome

    def cancel(self) -> None:
        """Stop the run. Its outcome is `Cancelled`, with the work so far."""
        if self._task and not self._task.cancelling():
            self._task.cancel()

    async def __aenter__(self) -> Self:
        if self._task:
            raise RuntimeError("a stream runs once")
        if self._before_start:
            self._before_start()
        self._task = asyncio.create_task(self._run.drive())
        self._task.add_done_callback(lambda _: self._channel.wake_reader())
        return self

    async def __aexit__(self, *_: object) -> None:
        assert self._task
        self.cancel()
        interrupted = None
        while not self._task.done():
            try:
                await asyncio.wait([self._task])
            except asyncio.CancelledError as error:  # still wait: no task may outlive the run
                self._task.cancel()
                interrupted = error
        if interrupted:
            raise interrupted

    def __aiter__(self) -> Self:
        if not self._task:
            raise RuntimeError("enter the stream first: `async with agent.stream(...) as run`")
        return self

    async def __anext__(self) -> Event:
        channel = self._channel
        while not channel.unread:
            if not self._task or self._task.done():
                raise StopAsyncIteration
            channel.has_room.set()
            channel.reader = asyncio.get_running_loop().create_future()
            await channel.reader
        return channel.unread.popleft()  # type: ignore[no-any-return]
