"""The model's turn."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from rejoinder_compiler.api import Offer

from ..._concurrency.task_groups import find_error
from ..._content.inputs import new_call_id
from ..._content.transcript import sendable
from ..._journal.entries import Replied
from ..._journal.journal import Call
from ...messages import AssistantMessage, ToolCall
from ...model import ModelError, ModelRequest
from ..failures import RunFailed
from ..model_calls import call_model
from ..run import BoundHook, Run, Step
from ..user_code import call_hook, nested


class Mode(Protocol):
    """A `tool_mode` other than direct. It applies inside the hooks, so they guard the agent's own tools."""

    def to_send(self, request: ModelRequest) -> ModelRequest: ...

    def replied(self, reply: AssistantMessage, shown: Offer, kept: Offer) -> Replied:
        """The hooks were `shown` one offer, and `kept` the other."""

    def step_for(self, call: Call) -> Step | None:
        """If the call is to one of the mode's own tools."""


class ModelStep(Step):
    hook_kind = "model"

    def __init__(self, run: Run, request: ModelRequest, mode: Mode | None) -> None:
        self.run = run
        self.mode = mode
        self.request = request
        self.sent_offer = request.offer
        if "model" in run.hooks:
            self.turn = run.order.turn(is_sync=False)

    async def perform(self, hooks: Sequence[BoundHook]) -> Replied:
        run = self.run
        run.limits.check_turn()
        reply = await (self._through(hooks) if hooks else self._call_model(self.request))
        run.limits.count_calls(len(reply.calls))
        reply = self._with_own_ids(reply) if reply.calls else reply
        return self.mode.replied(reply, self.request.offer, self.sent_offer) if self.mode else Replied(reply)

    def _call_model(self, request: ModelRequest) -> Awaitable[AssistantMessage]:
        return call_model(self.run, self.mode.to_send(request) if self.mode else request)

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
        except Exception as error:
            if known := find_error(error, RunFailed) or find_error(error, ModelError):
                raise known from known.__cause__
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
        send = partial(self._call_model, request)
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
