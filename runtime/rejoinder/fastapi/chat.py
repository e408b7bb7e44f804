"""What the protocols of chat front ends share.

Such a client chooses its chat's id and sends the whole transcript. Neither can be trusted, so the
conversation is found through the run id that starts the id of every message and question sent from here.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastapi import Response
from pydantic_core import ValidationError, from_json, to_json

from .._content.inputs import new_id
from .._journal.journal import Call, Journal
from .._journal.outcomes import journal_of
from .._types.outcomes import AgentPaused
from .._types.records import Decision, PendingCall, ToolRequest
from ..store import HeldRun, RunConflict, StoredRun
from .access import Access
from .answers import Answers
from .bodies import Bodies
from .caller import Caller
from .route import Location, invalid, invalid_value
from .starting import start
from .streams import Projection

MESSAGES = ("body", "messages")

_OUR_MESSAGE = re.compile(r"run_([0-9a-f]{32})_[0-9a-f]+")
_OUR_QUESTION = re.compile(r"run_([0-9a-f]{32})_([0-9]{1,9})_(.*)", re.DOTALL)


def message_id(run_id: str) -> str:
    return f"run_{run_id}_{new_id()[:12]}"


def run_of_message(id: str) -> str | None:
    return ours[1] if (ours := _OUR_MESSAGE.fullmatch(id)) else None


class Question(NamedTuple):
    """One asking about a call. A call keeps its id when it is asked about again, with other arguments."""

    run_id: str
    asked: int
    call_id: str

    @property
    def id(self) -> str:
        return f"run_{self.run_id}_{self.asked}_{self.call_id}"

    @staticmethod
    def parse(id: str, where: Location) -> "Question":
        if ours := _OUR_QUESTION.fullmatch(id):
            return Question(ours[1], int(ours[2]), ours[3])
        raise invalid(where, "unknown_call", "Nothing was asked with this id")

    def check(self, paused: AgentPaused[Any], call: Call) -> None:
        if self != (paused.run_id, call.asked, call.id):
            raise RunConflict("A question was answered before, so nothing was done.")


def questions_of(paused: AgentPaused[Any]) -> Iterator[tuple[Question, PendingCall, Call]]:
    for pending, (_, call) in zip(paused.pending, journal_of(paused).waiting(), strict=True):
        yield Question(paused.run_id, call.asked, call.id), pending, call


@dataclass(frozen=True)
class Chat:
    """One request, which goes through the same checks as those to the other routes."""

    access: Access
    bodies: Bodies
    answers: Answers
    caller: Caller

    async def start(
        self, messages: Sequence[Any], parts_of: Callable[[Any], Iterable[Any]]
    ) -> HeldRun | StoredRun:
        """Runs the user's last messages, after the last run that sent one."""
        owner, agent = await self.caller.owner(), await self.caller.solver.solve(self.access.agent)
        new = [*itertools.takewhile(lambda each: each.role not in ("assistant", "tool"), messages[::-1])]
        parts = [part for each in reversed(new) if each.role == "user" for part in parts_of(each)]
        previous = next(filter(None, (run_of_message(each.id) for each in reversed(messages))), None)
        return await start(self.access, self.caller, self._start_body(parts, previous), agent, owner)

    def _start_body(self, parts: Sequence[Any], previous: str | None) -> Any:
        if not parts:
            raise invalid(MESSAGES, "missing", "The last message must be the user's")
        if not all(isinstance(part, str) or part.type == "text" for part in parts):
            raise invalid(MESSAGES, "string_type", "Only text can be sent")
        text = "\n\n".join(part if isinstance(part, str) else part.text for part in parts)
        takes_text = self.bodies.start.model_fields["input"].annotation is str
        try:
            return self.bodies.start(input=text if takes_text else from_json(text), previous_run_id=previous)
        except ValidationError as error:
            raise invalid_value(MESSAGES, error) from None
        except ValueError:
            raise invalid(MESSAGES, "json_invalid", "This agent takes its input as JSON") from None

    async def resume(self, run: StoredRun, decisions: Iterable[Decision]) -> HeldRun | StoredRun:
        decisions = [*decisions]
        return await self.access.runs.take(await self.caller.agent_for(run), run, decisions)

    def events(self, run: HeldRun | StoredRun, projection: Projection) -> Response:
        return self.answers.events(self.caller, run, projection)


class Speech:
    """Which text is for the user: the top agent's, and that of each agent that it hands over to."""

    def __init__(self, run: HeldRun | StoredRun, *, with_json: bool) -> None:
        """A structured answer is streamed as JSON, which is text for the user only `with_json`."""
        self._top = run.journal if isinstance(run, HeldRun) else None  # the store keeps no deltas
        self._with_json = with_json
        self._speakers: set[str] = set()
        self._open_path: list[str] | None = None
        self._has_answered = False

    def read(self, event: Any) -> Iterator[str]:
        """What an event does to the text: `end`, `start`, `delta` or `reject`."""
        kind, is_speaker = event.kind, event.run_id in self._speakers
        if kind == "partial_output" or (kind == "text_delta" and not (is_speaker and event.text)):
            return
        # A call that runs at the same time as a handoff does not break its text in two.
        path = self._open_path
        if path is not None and kind != "text_delta" and event.link_path[: len(path)] == path:
            self._open_path = None
            yield "end"
        if kind == "text_delta":
            if self._open_path is None:
                self._open_path, self._has_answered = event.link_path, True
                yield "start"
            yield "delta"
        elif kind == "agent_start" and (journal := self._answering(event.run_id)):
            self._has_answered = False
            if self._with_json or journal.agent.ir.output.annotation is str:
                self._speakers.add(event.run_id)
        elif is_speaker and kind == "output_rejected" and self._has_answered:
            self._has_answered = False
            yield "reject"
        elif is_speaker and kind == "agent_end" and event.status != "completed":
            self._has_answered = False

    def unsaid(self, answer: Any) -> str:
        """A text answer that was not streamed."""
        return answer if isinstance(answer, str) and not self._has_answered else ""

    def _answering(self, run_id: str) -> Journal | None:
        journals = [self._top] if self._top else []
        for journal in journals:
            if journal.run_id == run_id:
                return journal
            if handoffs := {link.name for link in journal.agent.ir.links if link.handoff}:
                # Code that runs such a link gets its answer back, as from any other.
                calls = (each for each in [*journal.calls.values()] if not each.asker)
                journals += [each.child for each in calls if each.child and each.name in handoffs]
        return None


def arguments_of(call: ToolRequest) -> dict[str, Any]:
    """What will run, defaults included, under the names that the model uses."""
    parameters = type(call).__rejoinder_source__.parameters  # type: ignore[attr-defined]
    values = call.model_dump(mode="json", by_alias=True, include={each.field for each in parameters})
    return {each.alias: values[each.field] for each in parameters if each.field in values}


def dumped(model: Any, field: str) -> Any:
    return model.model_dump(mode="json", by_alias=True, include={field})[field]


def json_text(value: Any) -> str:
    return to_json(value, inf_nan_mode="null").decode()
