"""A run's entries as the store's records, and back. A record is the entries that were saved together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rejoinder_compiler.api import CompiledAgent, compiled
from rejoinder_compiler.values.api import describe

from .._checkpoint.format import CONFIG, FORMAT, VERSION, Checkpoint, SavedEntry
from .._checkpoint.loading import parse, replay
from .._checkpoint.saving import save, saved_entry
from .._content.transcript import without_calls
from .._declare.agent import BaseAgent
from .._journal.entries import Ended, Linked, close
from .._journal.journal import Entry, Journal
from .._types.errors import CheckpointError
from .._types.outcomes import Failure
from ..messages import Message
from .rows import RunRow

ABANDONED = Failure(
    kind="abandoned",
    message="The run lost its worker. Calls that were under way may have taken effect, and are not repeated.",
)

# Beside each entry: the id of its linked run, or "" for the top run, and what `_without_history` gave.
_RECORD = TypeAdapter[list[tuple[str, Any, Any]]](
    list[tuple[str, SavedEntry, list[str] | None]], config=CONFIG
)


def encode(top: Journal, journal: Journal, entry: Entry) -> bytes:
    private = None
    if isinstance(entry, Linked) and entry.history and journal.history:
        entry, private = _without_history(journal, entry)
    saved = ("" if journal is top else journal.run_id, saved_entry(journal, entry), private)
    return _RECORD.dump_json([saved], exclude_defaults=True)[1:-1]


def _without_history(journal: Journal, linked: Linked) -> tuple[Linked, list[str] | None]:
    """A handoff gets the conversation but for its private calls. Their names are enough to make it again."""
    private = [*journal.agent.private_calls]
    earlier = (*without_calls(journal.history, private),)
    if linked.history[: len(earlier)] != earlier:
        return linked, None
    return replace(linked, history=linked.history[len(earlier) :]), private


def record_of(entries: list[bytes]) -> str:
    return f"[{b','.join(entries).decode()}]"


def decode(run_id: str, records: Iterable[str], history: Sequence[Message] = ()) -> Iterator[tuple[str, Any]]:
    """Each entry as it was saved, with the id of its run."""
    histories = {"": history}
    for record in records:
        try:
            saved = _RECORD.validate_json(record)
        except ValidationError as error:
            raise CheckpointError(f"run {run_id} is damaged: {describe(error)}") from None
        for linked_id, entry, private in saved:
            if linked := entry.get("linked"):
                if private is not None:
                    linked.history = (*without_calls(histories.get(linked_id, ()), private), *linked.history)
                histories[linked.run_id] = linked.history
            yield linked_id or run_id, entry


class Additions:
    """Tells which entries a tree has gained, to save those that were added while nothing drove it."""

    def __init__(self, before: Journal | None = None) -> None:
        self._lengths = {each.run_id: len(each.entries) for each in before.tree()} if before else {}

    def encoded(self, top: Journal) -> list[bytes]:
        # A linked run ends before the run that called it, and begins after it.
        tree = top.tree() if top.status is None else top.tree()[::-1]
        return [
            encode(top, each, entry)
            for each in tree
            for entry in each.entries[self._lengths.get(each.run_id, 0) :]
        ]


def end(top: Journal, ended: Ended) -> None:
    """End a run that nothing drives any more. Linked runs that were under way end likewise."""
    for each in reversed(top.tree()):
        if each.status is None or (each is top and each.status == "paused"):
            close(each, ended)


@dataclass(frozen=True)
class SavedRun:
    """What the database held of one run, and the conversation before it if that was read."""

    row: RunRow
    records: Sequence[str]
    history: Sequence[Message] = ()
    size_of_history: int = 0

    @property
    def size(self) -> int:
        return self.size_of_history + len(self.row.checkpoint) + sum(map(len, self.records))

    def start(self) -> Checkpoint:
        """What comes before its records."""
        if self.row.checkpoint:
            return parse(self.row.checkpoint)
        ids = {"agent": self.row.agent, "session_id": self.row.session_id, "run_id": self.row.run_id}
        return Checkpoint.model_construct(format=FORMAT, version=VERSION, history=[], journals={}, **ids)

    def journal(self, agent: CompiledAgent, *, only_to_continue: bool = False) -> Journal:
        checkpoint = self.start()
        history: list[Any] = [
            *self.history,
            *(message for each in checkpoint.history for message in each.values()),
        ]
        checkpoint.history[:0] = [{message.role: message} for message in self.history]  # type: ignore[misc]
        for run_id, entry in decode(self.row.run_id, self.records, history):
            checkpoint.journals.setdefault(run_id, []).append(entry)
        return replay(agent, checkpoint, only_to_continue=only_to_continue)

    def messages(self) -> list[Message]:
        return self.journal(_any_agent(), only_to_continue=True).messages

    def transcript(self) -> str:
        """A checkpoint with nothing but its messages."""
        return save(Journal(_any_agent(), self.row.run_id, self.row.session_id, self.messages()))


@cache
def _any_agent() -> CompiledAgent:
    """A transcript does not depend on its agent, so it reads the same after any deploy."""

    class AnyAgent(BaseAgent[str, str]):
        pass

    return compiled(AnyAgent)
