"""Reads a tree's entries as events, and carries them to one reader."""

import asyncio
from collections import deque
from typing import Any, Literal

from rejoinder_compiler.api import FrozenList

from .._concurrency.threads import running_loop
from .._types.frozen import fill
from ..events import AgentEnd, AgentStart, OutputRejected, TextDelta, ThinkingDelta, ToolCallFailed
from ..model import OnDelta
from .entries import Began, CallFailed, Ended, Started, StateSet, Succeeded
from .journal import Entry, Journal
from .outcomes import failed_call_of, record_of, request_of, state_of

MAX_UNREAD_EVENTS = 64


class Channel:
    """Models wait while the reader is behind."""

    def __init__(self, top: Journal, outer: "Channel | None" = None) -> None:
        """A link that code streams has a reader of its own, and is in the `outer` stream as well."""
        self.top = top
        self.outer = outer
        self.loop: asyncio.AbstractEventLoop | None = None
        """The reader's."""
        self.unread: deque[Any] = deque()
        self.has_room = asyncio.Event()
        self.reader: asyncio.Future[None] | None = None
        self._with_text: set[str] = set()

    def announce(self, journal: Journal, entry: Entry) -> None:
        if self.outer:
            self.outer.announce(journal, entry)
        agent, models = journal.agent, self.top.agent.models
        if isinstance(entry, Began):
            self._put(journal, AgentStart, "agent_start", agent=agent.ir.name)
        elif isinstance(entry, Ended):
            ending = {"status": journal.status, "duration_ms": journal.duration_ms, "usage": journal.usage()}
            self._put(journal, AgentEnd, "agent_end", agent=agent.ir.name, **ending)
        elif isinstance(entry, StateSet) and journal is self.top and not entry.is_start:
            if any(each.public and each.name in entry.values for each in agent.ir.states):
                self._put(journal, models.get("StateChanged"), "state_changed", state=state_of(journal))
        elif isinstance(entry, Started | Succeeded | CallFailed):
            call = journal.calls[entry.call_id]
            if call.private:
                return
            if isinstance(entry, Started):
                request = request_of(agent, call, call.arguments)
                self._put(journal, models.tool_call_start, "tool_call_start", call=request)
            elif isinstance(entry, Succeeded):
                self._put(journal, models.tool_call_end, "tool_call_end", call=record_of(agent, call))
            else:
                self._put(journal, ToolCallFailed, "tool_call_failed", call=failed_call_of(agent, call))

    def put_partial(self, journal: Journal, text: str) -> None:
        models = journal.agent.models
        if journal is self.top and models.partials and (output := models.partials.parse(text)) is not None:
            self._put(journal, models.partial_output, "partial_output", output=output)

    def put_answer(self, journal: Journal, text: str, *, as_text: bool = True) -> None:
        """An answer that was not streamed as it was written."""
        if self.outer:
            self.outer.put_answer(journal, text, as_text=as_text)
        if as_text:
            self._put(journal, TextDelta, "text_delta", text=text)
        self.put_partial(journal, text)

    def put_rejection(self, journal: Journal) -> None:
        if self.outer:
            self.outer.put_rejection(journal)
        self._put(journal, OutputRejected, "output_rejected")

    def has_streamed(self, journal: Journal) -> bool:
        """Whether the reader was given any text of the run's latest reply."""
        return journal.run_id in self._with_text

    def _put(self, journal: Journal, event: type[Any], kind: str, **fields: Any) -> None:
        values = {
            "kind": kind,
            "run_id": journal.run_id,
            "link_path": FrozenList(journal.link_path),
            **fields,
        }
        self.unread.append(fill(event, values))
        self.wake_reader()

    def wake_reader(self) -> None:
        if not (reader := self.reader):
            return
        if reader.get_loop() is not running_loop():  # a sync tool runs a link, on its own thread
            reader.get_loop().call_soon_threadsafe(self.wake_reader)
        elif not reader.done():
            self.reader = None
            reader.set_result(None)

    async def _wait_for_reader(self) -> None:
        if asyncio.get_running_loop() is self.loop:
            self.has_room.clear()
            await self.has_room.wait()

    async def start_reply(self, journal: Journal, holds_text: bool = False) -> OnDelta:
        """Gives the reader its turn, so that a cancel comes before the next model call."""
        await (self._wait_for_reader() if len(self.unread) >= MAX_UNREAD_EVENTS else asyncio.sleep(0))
        pass_on = await self.outer.start_reply(journal, holds_text) if self.outer else None
        run_id, link_path, unread = journal.run_id, FrozenList(journal.link_path), self.unread
        with_text = self._with_text
        with_text.discard(run_id)
        answer = _AnswerSoFar(self) if journal is self.top and journal.agent.output_parser else None
        shows_text = not journal.agent.ir.output.is_sensitive  # its text would be the secrets, unmasked

        async def on_delta(kind: Literal["text", "thinking"], text: str) -> None:
            if pass_on:
                await pass_on(kind, text)
            if kind == "text":
                if holds_text:
                    return
                with_text.add(run_id)
            event, tag = (TextDelta, "text_delta") if kind == "text" else (ThinkingDelta, "thinking_delta")
            if kind != "text" or shows_text:
                unread.append(
                    fill(event, {"kind": tag, "run_id": run_id, "link_path": link_path, "text": text})
                )
                if self.reader:
                    self.wake_reader()
            if answer and kind == "text":
                answer.add(text)
            if len(unread) >= MAX_UNREAD_EVENTS:
                await self._wait_for_reader()

        return on_delta


class _AnswerSoFar:
    """The top agent's structured answer as it arrives."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.pieces: list[str] = []
        self.length = self.parsed_length = 0

    def add(self, text: str) -> None:
        self.pieces.append(text)
        self.length += len(text)
        # Parsing at every piece would be quadratic. Waiting for a sixteenth more keeps it linear.
        if self.length - self.parsed_length > self.parsed_length // 16:
            self.parsed_length = self.length
            self.channel.put_partial(self.channel.top, "".join(self.pieces))
