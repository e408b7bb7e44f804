"""A conversation's messages in a protocol's JSON, each encoded once."""

from collections.abc import Sequence
from operator import is_

from ..messages import Message
from .codec import Codec, Setup
from .wire import dumps


class EncodedHistory:
    def __init__(self, codec: Codec, setup: Setup) -> None:
        self._codec = codec
        self._setup = setup
        self._messages: list[Message] = []
        self._ends = [(0, 0)]
        """Where each earlier request ended, in messages and in bytes."""
        self.data = bytearray()
        """The items of the list, each after a comma."""

    def update(self, messages: Sequence[Message]) -> None:
        """Keeps the start that is made of the same objects as before, and encodes the rest."""
        known = self._messages
        if len(messages) < len(known) or not all(map(is_, known, messages)):
            self._keep([*map(is_, known, messages), False].index(False))
        if new := messages[len(known) :]:
            if items := self._codec.encode(new, self._setup):
                self.data += b"," + dumps(items)[1:-1]
            known += new
            self._ends.append((len(known), len(self.data)))

    def _keep(self, count: int) -> None:
        # One item may hold several messages, so only the end of a request is a safe place to cut.
        while self._ends[-1][0] > count:
            self._ends.pop()
        count, size = self._ends[-1]
        del self._messages[count:], self.data[size:]
