"""Joins a protocol's codec to the transport, which makes it a model."""

import logging
from collections.abc import Awaitable, Callable
from functools import cache

from ..messages import AssistantMessage
from ..model import ModelError, ModelRequest, OnDelta
from .answers import ask_for_output
from .billing import Charge
from .choice import ask_and_check
from .codec import Codec
from .conversation import Conversation
from .errors import features_named_by

logger = logging.getLogger("rejoinder")


class HttpModel(Codec):
    async def complete(self, request: ModelRequest) -> AssistantMessage:
        conversation: Conversation | None = request.scratch.get(__name__)
        if conversation is None or not conversation.serves(self, request):
            refused = conversation.setup.refused if conversation and conversation.model is self else None
            conversation = request.scratch[__name__] = Conversation(self, request, refused or frozenset())
        charges: list[Charge] = []
        while True:
            try:
                return await _ask(conversation, request, charges)
            except ModelError as error:
                if plainer := _without_what_was_refused(conversation, request, error):
                    conversation = request.scratch[__name__] = plainer
                    continue
                error.billed = conversation.billed(charges) if charges else None
                raise


def _ask(
    conversation: Conversation, request: ModelRequest, charges: list[Charge]
) -> Awaitable[AssistantMessage]:
    output, choice = conversation.setup.lowered.output, conversation.choice
    if output is None and choice is None:
        return _send()(conversation, conversation.body(request.messages), "", request.on_delta, charges)

    def ask(on_delta: OnDelta | None, words: str) -> Awaitable[AssistantMessage]:
        def send(on_delta: OnDelta | None, answer_only: bool) -> Awaitable[AssistantMessage]:
            body = conversation.body(request.messages, answer_only, words)
            return _send()(conversation, body, words, on_delta, charges)

        return ask_for_output(send, request, output, conversation.needs_separate_answer_request, on_delta)

    if choice:
        return ask_and_check(ask, choice, conversation.words or "", request.on_delta)
    return ask(request.on_delta, "")


@cache
def _send() -> Callable[
    [Conversation, bytes, str, OnDelta | None, list[Charge]], Awaitable[AssistantMessage]
]:
    # aiohttp is slow to import, and defining an agent that names a model does not need it.
    from .transport import send

    return send


def _without_what_was_refused(
    conversation: Conversation, request: ModelRequest, error: ModelError
) -> Conversation | None:
    """The same conversation without a feature that the error names, if the request used it."""
    model, refused = conversation.model, conversation.setup.refused
    for feature in features_named_by(error):
        plainer = Conversation(model, request, refused | {feature})
        sent = (conversation.headers, conversation.body(request.messages))
        if feature not in refused and (plainer.headers, plainer.body(request.messages)) != sent:
            logger.warning("Asking %s again without %s: %s", model.name, feature, error.detail)
            if feature in ("strict_tools", "strict_output"):
                conversation.offer.too_large_for[model.name] = frozenset({feature})
            return plainer
    return None
