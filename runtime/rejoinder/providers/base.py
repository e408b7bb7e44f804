"""Joins a protocol's codec to the transport, which makes it a model."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache

from ..messages import AssistantMessage
from ..model import ModelRequest, OnDelta
from .answers import ProseGate, Unwrapper, is_meant_as_json
from .codec import Codec
from .conversation import Conversation


class HttpModel(Codec):
    async def complete(self, request: ModelRequest) -> AssistantMessage:
        conversation: Conversation | None = request.scratch.get(__name__)
        if conversation is None or not conversation.serves(self, request):
            conversation = request.scratch[__name__] = Conversation(self, request)
        output = conversation.setup.lowered.output
        unwrapper = None
        if request.on_delta is not None and output and output.decoder.wrapper:
            unwrapper = Unwrapper(request.on_delta)
        ask = _ask_for_calls_or_answer if conversation.needs_separate_answer_request else _ask
        message = await ask(conversation, request, unwrapper or request.on_delta)
        if unwrapper:
            await unwrapper.flush()
        return message


async def _ask(
    conversation: Conversation, request: ModelRequest, on_delta: OnDelta | None, answer_only: bool = False
) -> AssistantMessage:
    return await _send()(conversation, conversation.body(request.messages, answer_only), on_delta)


@cache
def _send() -> Callable[[Conversation, bytes, OnDelta | None], Awaitable[AssistantMessage]]:
    # aiohttp is slow to import, and compiling an agent that names a model does not need it.
    from .transport import send

    return send


async def _ask_for_calls_or_answer(
    conversation: Conversation, request: ModelRequest, on_delta: OnDelta | None
) -> AssistantMessage:
    """Offers the tools with no schema, and enforces the schema once the model has stopped calling them."""
    if _is_correction(request):
        return await _ask(conversation, request, on_delta, answer_only=True)
    gate = None if on_delta is None else ProseGate(on_delta)
    reply = await _ask(conversation, request, gate)
    if not reply.calls and reply.stop == "done" and not is_meant_as_json(reply.text):
        return replace(reply, stop="draft")
    if gate:
        await gate.flush()
    return reply


def _is_correction(request: ModelRequest) -> bool:
    """Whether this run's last reply was an answer, which the loop has sent back as prose or as invalid."""
    if request.turn == 0 or len(request.messages) < 2:
        return False
    answer, last = request.messages[-2:]
    return answer.role == "assistant" and last.role == "user"
