"""The model's turn."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ...messages import AssistantMessage, ToolCall
from ...model import ModelError, ModelRequest
from ..entries import Replied
from ..inputs import new_call_id
from ..limits import RunFailed
from ..run import BoundHook, Run, Step
from ..transcript import sendable
from ..user_code import call_hook, nested


class ModelStep(Step):
    hook_kind = "model"

    def __init__(self, run: Run, request: ModelRequest) -> None:
        self.run = run
        self.request = request
        self.sent_offer = request.offer
        if "model" in run.hooks:
            self.turn = run.order.turn(is_sync=False)

    async def perform(self, hooks: Sequence[BoundHook]) -> Replied:
        run = self.run
        run.limits.check_turn()
        reply = await (self._through(hooks) if hooks else run.call_model(self.request))
        run.limits.count_calls(len(reply.calls))
        return Replied(self._with_own_ids(reply) if reply.calls else reply)

    async def _through(self, hooks: Sequence[BoundHook]) -> AssistantMessage:
        run, request = self.run, self.request
        self._errors: list[Exception] = []
        self._decoded: dict[str | None, str] = {}
        own = replace(request, messages=[*request.messages], settings=request.settings.copy())
        reply: AssistantMessage = await nested(hooks, self._call_hook, self._send)(own)
        run.check()
        if request.on_delta and reply.text and not (run.events and run.events.has_streamed(run.journal)):
            await request.on_delta("text", reply.text)
        # What was decoded from the model's words must not outlive an edit of them.
        calls = (self._unless_stale(call, call.arguments) for call in reply.calls)
        return self._unless_stale(replace(reply, calls=(*calls,)), reply.text)  # type: ignore[no-any-return]

    def _unless_stale(self, part: Any, text: str) -> Any:
        return part if self._decoded.get(part.decoded, text) == text else replace(part, decoded=None)

    async def _call_hook(self, bound: BoundHook, proceed: Any, request: ModelRequest) -> AssistantMessage:
        try:
            reply = await call_hook(bound, self, request, proceed)
            if not isinstance(reply, AssistantMessage):
                raise TypeError(f"`{bound.hook.method}` returned a {type(reply).__name__}, not a reply")
        except (RunFailed, ModelError):
            raise
        except Exception as error:
            if error in self._errors:
                raise
            bound.run.stop(error)
        return reply

    async def _send(self, request: ModelRequest) -> AssistantMessage:
        run = self.run
        run.check()
        if request.messages != self.request.messages:
            request = replace(request, messages=sendable(request.messages, self.request.messages))
        else:
            request = replace(request)  # two proceeds at once reserve their tokens apart
        self.sent_offer = request.offer
        send = partial(run.call_model, request)
        try:
            reply = await (self.turn.lend(send) if self.turn else send())
        except Exception as error:
            self._errors.append(error)
            raise
        said = [(reply.decoded, reply.text), *((call.decoded, call.arguments) for call in reply.calls)]
        self._decoded |= {decoded: text for decoded, text in said if decoded}
        return reply

    def _with_own_ids(self, reply: AssistantMessage) -> AssistantMessage:
        """A call that was sent twice under one id is one call. Every call gets an id that no other has."""
        taken = self.run.call_ids
        ids = {call.id for call in reply.calls}
        if len(ids) == len(reply.calls) and "" not in ids and taken.isdisjoint(ids):
            taken |= ids
            return reply
        calls: list[ToolCall] = []
        seen: set[tuple[str, str, str]] = set()
        for call in reply.calls:
            if not (call.id and (call.id, call.name, call.arguments) in seen):
                seen.add((call.id, call.name, call.arguments))
                calls.append(replace(call, id=new_call_id()) if not call.id or call.id in taken else call)
                taken.add(calls[-1].id)
        return replace(reply, calls=(*calls,))
