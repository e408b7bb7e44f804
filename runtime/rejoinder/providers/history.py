"""A conversation's messages in a protocol's JSON, each encoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import is_

from ..messages import Message, UserMessage
from .codec import Codec, Setup
from .wire import Json, dumps

_AFTER_LAST_BLOCKS_FIELDS = b"}]}"


@dataclass(slots=True, eq=False, repr=False)
class _Turn:
    """A reply, and all that follows it up to the next. It is where one request ended."""

    messages_end: int
    bytes_end: int
    withheld: Sequence[str]
    can_be_marked: bool


class EncodedHistory:
    """Words and tool changes that were added to a request are kept in its reply, and sent again in the same
    place. So each request starts with the one before it, also in another process."""

    def __init__(self, codec: Codec, setup: Setup) -> None:
        self._codec = codec
        self._setup = setup
        self._messages: list[Message] = []
        self._turns = [_Turn(0, 0, (), False)]
        is_marked = setup.cache_control and not setup.is_one_off
        self._mark = b',"cache_control":' + dumps(setup.cache_control) if is_marked else b""
        self._data = bytearray()
        """The items of the list, each after a comma."""

    def after(self, head: bytes, messages: Sequence[Message], words: str) -> bytes:
        """The whole request. `head` ends in its open list of messages."""
        self._update(messages)
        setup, additions = self._setup, b""
        if (words or setup.sends_tool_changes) and not (messages and messages[-1].role == "assistant"):
            additions = self._additions(words, setup.withheld)
        start = 1 if head.endswith(b"[") else 0
        if not self._data:
            return b"".join((head, additions[start:], b"]}"))
        items = memoryview(self._data)
        if not self._mark:
            return b"".join((head, items[start:], additions, b"]}"))
        pieces: list[bytes | memoryview] = [head]
        # A breakpoint looks back only 20 blocks, so the end of the request before is marked as well.
        for turn in self._turns[-2:]:
            if turn.can_be_marked:
                end = turn.bytes_end - len(_AFTER_LAST_BLOCKS_FIELDS)
                pieces += (items[start:end], self._mark)
                start = end
        return b"".join((*pieces, items[start:], additions, b"]}"))

    def _update(self, messages: Sequence[Message]) -> None:
        """Keeps the start that is made of the same objects as before, and encodes the rest."""
        known = self._messages
        if len(messages) < len(known) or not all(map(is_, known, messages)):
            self._keep([*map(is_, known, messages), False].index(False))
        start = len(known)
        for index in range(start + 1, len(messages)):
            if messages[index].role == "assistant" and messages[index - 1].role != "assistant":
                self._add(messages[start:index])
                start = index
        if start < len(messages):
            self._add(messages[start:])

    def _keep(self, count: int) -> None:
        # One item may hold several messages, so the last turn that is whole could still grow.
        while len(self._turns) > 1 and self._turns[-1].messages_end >= count:
            self._turns.pop()
        del self._messages[self._turns[-1].messages_end :], self._data[self._turns[-1].bytes_end :]

    def _add(self, turn: Sequence[Message]) -> None:
        first, known, withheld = turn[0], self._messages, self._turns[-1].withheld
        if first.role == "assistant" and first.native and known and known[-1].role != "assistant":
            native = self._setup.own_native(first)
            if native and self._setup.sends_tool_changes:
                offered = {tool.wire_name for tool in self._setup.lowered.tools}
                withheld = [name for name in native.get("withheld", ()) if name in offered]
            self._data += self._additions(native.get("words", ""), withheld)
        items = self._codec.encode(turn, self._setup)
        if items:
            self._data += b"," + dumps(items)[1:-1]
        known += turn
        can_be_marked = bool(self._mark and items) and _ends_in_block(items[-1])
        self._turns.append(_Turn(len(known), len(self._data), withheld, can_be_marked))

    def _additions(self, words: str, withheld: Sequence[str]) -> bytes:
        items = self._codec.encode([UserMessage((words,))], self._setup) if words else []
        if self._turns[-1].withheld or withheld:
            items += self._codec.tool_changes(self._turns[-1].withheld, withheld)
        return b"," + dumps(items)[1:-1] if items else b""


def _ends_in_block(item: Json) -> bool:
    """Whether a message's JSON ends with a block that takes a mark. The model's own may be thinking."""
    key, blocks = next(reversed(item.items()))
    return item["role"] != "assistant" and key == "content" and isinstance(blocks, list) and bool(blocks)
