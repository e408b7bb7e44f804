"""Server-sent events from bytes that may be split anywhere."""

from codecs import BOM_UTF8

_DATA = (b"data:", BOM_UTF8 + b"data:")
_OTHER_FIELDS = (b"event:", b":", b"id:", b"retry:")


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
