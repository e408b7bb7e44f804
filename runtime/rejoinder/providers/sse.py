"""Server-sent events from bytes that may be split anywhere."""

import re
from codecs import BOM_UTF8

_DATA = (b"data:", BOM_UTF8 + b"data:")
_OTHER_FIELDS = (b"event:", b":", b"id:", b"retry:")
_ESCAPE = rb"(?i)\\\\|(\\ud[89ab]\w\w)?(\\ud[c-f]\w\w)|(\\ud[89ab]\w\w)"


class SurrogateMender:
    """Servers that count in UTF-16 may end one event, and start the next, with half of a character."""

    def __init__(self) -> None:
        self._first_half = b""

    def mend(self, data: bytes) -> bytes:
        return re.sub(_ESCAPE, self._mended, data)

    def _mended(self, escape: re.Match[bytes]) -> bytes:
        paired, second_half, first_half = escape.groups()
        if paired or not (first_half or second_half):
            return escape[0]
        if first_half and escape.string.startswith(b'"', escape.end()):
            self._first_half = first_half
            return b""
        held, self._first_half = self._first_half, b""
        return held + second_half if held and second_half else rb"\ufffd"


class EventSplitter:
    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self.stray = bytearray()
        """The lines that belong to no event. Gemini writes an error in mid-stream that way."""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that `chunk` completes. An empty chunk ends the stream."""
        *lines, rest = (chunk or b"\n\n").split(b"\n")
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if rest:
            self._line.append(rest)
        events = []
        data = self._data
        for line in lines:
            if line.startswith(_DATA):
                data.append(line.partition(b":")[2])
            elif data and (not line or line == b"\r"):
                if event := b"\n".join(data).strip():
                    events.append(event)
                data.clear()
            elif not line.startswith(_OTHER_FIELDS):
                self.stray += line
        return events
