"""The steps of a conversation: its input, its instructions, and the model's turn."""

from dataclasses import replace

from ...messages import AssistantMessage, ToolCall
from ...model import ModelRequest
from ..entries import Instructed, Prompted, Replied
from ..inputs import new_id, user_message
from ..run import Run, Step
from ..threads import is_async


class InputStep(Step):
    """Calls an input that was given as a function."""

    async def perform(self) -> Prompted:
        run = self.run
        assert run.make_input
        input = await run.call_user_code(self, run.make_input, run.context())
        return Prompted(*user_message(run.journal.agent, input))


class InstructionsStep(Step):
    """Calls an agent's own `build_instructions`, which may use its dependencies."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.turn = run.order.turn(is_sync=not is_async(run.agent.build_instructions))

    async def perform(self) -> Instructed:
        return Instructed(await self.run.call_user_code(self, self.run.agent.build_instructions) or "")


class ModelStep(Step):
    def __init__(self, run: Run, request: ModelRequest) -> None:
        self.run = run
        self.request = request

    def take_reply(self, reply: AssistantMessage) -> Replied:
        """A call that was sent twice under one id is one call. Every call gets an id that no other has."""
        taken, calls = self.run.call_ids, []
        seen: set[tuple[str, str, str]] = set()
        for call in reply.calls:
            if not (call.id and (call.id, call.name, call.arguments) in seen):
                seen.add((call.id, call.name, call.arguments))
                calls.append(_with_new_id(call) if not call.id or call.id in taken else call)
                taken.add(calls[-1].id)
        return Replied(reply if (*calls,) == reply.calls else replace(reply, calls=(*calls,)))


def _with_new_id(call: ToolCall) -> ToolCall:
    return replace(call, id=f"call_{new_id()[:24]}")
