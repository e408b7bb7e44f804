"""An agent's tools and output schema as one server is sent them, made once for all its runs."""

from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

from rejoinder_compiler.api import Offer
from rejoinder_compiler.emit.lowering import LoweredOffer, Profile, lower

from .answers import schema_in_words
from .codec import Codec
from .errors import Feature
from .servers import Server
from .wire import dumps


class EncodedOffer:
    def __init__(
        self, model: Codec, offer: Offer, server: Server, refused: frozenset[Feature] = frozenset()
    ) -> None:
        is_strict = model.strict and "strict_output" not in refused
        lowered = lower(offer, server.profile if is_strict else _relaxed(server.profile))
        if is_strict and "strict_tools" in refused:
            relaxed = lower(offer, _relaxed(server.profile))
            lowered = LoweredOffer(relaxed.profile, relaxed.tools, lowered.output)
        self.lowered = lowered
        output = lowered.output
        self.tools = dumps(model.tools(lowered))[1:-1] if offer.tools else b""
        self.native_output = output if output and (output.strict or server.profile.relaxed_output) else None
        self.output_prompt = schema_in_words(output) if output else ""
        self.too_large_for: dict[str, frozenset[Feature]] = {}
        """What each model that could not enforce this offer does without, so that it is asked only once."""


_encoded: WeakKeyDictionary[Offer, dict[object, EncodedOffer]] = WeakKeyDictionary()


def encoded_offer(model: Codec, offer: Offer, server: Server, refused: frozenset[Feature]) -> EncodedOffer:
    by_server = _encoded.get(offer) or _encoded.setdefault(offer, {})
    key = (type(model), server, model.strict, "strict_tools" in refused, "strict_output" in refused)
    encoded = by_server.get(key) or by_server.setdefault(key, EncodedOffer(model, offer, server, refused))
    if (more := encoded.too_large_for.get(model.name)) and not more <= refused:
        return encoded_offer(model, offer, server, refused | more)
    return encoded


@cache
def _relaxed(profile: Profile) -> Profile:
    return replace(profile, strict=None)
