"""Parts thinking from the answer, for servers that leave it in the text."""

import re

from .wire import Delta

OPEN, CLOSE = "<think>", "</think>"
_JSON_STARTS = ("{", "[")
# In the middle of a sentence or in quotes, the tag is what the answer talks about.
_LONE_CLOSE = rf"""(?<![ "']){CLOSE}|{CLOSE}(?=\r?\n)"""


def split_at_lone_close(text: str) -> tuple[str, str]:
    """The thinking and the answer, for chat templates that put the opening `<think>` in the prompt."""
    close = re.search(_LONE_CLOSE, text) if CLOSE in text else None
    if close is None or text.lstrip().startswith(_JSON_STARTS):
        return "", text
    thought = text[: close.start()]
    if OPEN in thought or thought.count("`") % 2:
        return "", text
    return thought, text[close.end() :].lstrip()


class ThinkTags:
    """Parts a leading `<think>` block from the answer, piece by piece."""

    def __init__(self, may_start_in_thought: bool) -> None:
        self.may_start_in_thought = may_start_in_thought
        self._undecided: list[str] = []
        self._held = ""
        self._thinking = False
        self.in_answer = False
        self._closed = False

    def split(self, text: str, last: bool) -> list[Delta]:
        if self._undecided or self.may_start_in_thought:
            text = self._once_decided(text, last)
            if self._undecided:
                return []
        text, self._held = self._held + text, ""
        deltas: list[Delta] = []
        if not self._thinking and not self._closed:
            if text.lstrip().startswith(OPEN):
                self._thinking, text = True, text.partition(OPEN)[2]
            elif not last and len(text) < 20 and OPEN.startswith(text.lstrip()):
                self._held = text
                return []
        if self._thinking:
            thought, closed, text = text.partition(CLOSE)
            self._thinking, self._closed = not closed, bool(closed)
            if not (closed or last) and (cut := thought.rfind("<")) >= 0 and CLOSE.startswith(thought[cut:]):
                thought, self._held = thought[:cut], thought[cut:]
            deltas += [("thinking", thought)] if thought else []
        if text := text.lstrip() if self._closed else text:
            self.in_answer = True
            deltas.append(("text", text))
        return deltas

    def _once_decided(self, text: str, last: bool) -> str:
        """Holds text back until a tag, or the end, shows whether it is thinking. Then gives all of it."""
        self._undecided += [text] if text else []
        recent = "".join(self._undecided[-len(CLOSE) :])
        is_json = self._undecided[:1] and self._undecided[0].startswith(_JSON_STARTS)
        if self.may_start_in_thought and not (last or is_json or OPEN in recent or CLOSE in recent):
            return ""
        text = "".join(self._undecided)
        self._undecided, self.may_start_in_thought = [], False
        return OPEN + text if split_at_lone_close(text)[1] != text else text
