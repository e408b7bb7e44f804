"""Reads a Chat Completions reply, in all the ways that compatible servers write one."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..messages import Media, StopReason, TokenUsage
from .billing import Charge
from .errors import Fault
from .families import Family
from .think_tags import CLOSE, OPEN, ThinkTags, split_at_lone_close
from .wire import (
    Delta,
    ErrorReply,
    Json,
    Reader,
    Reply,
    as_object,
    count,
    dearer_tier,
    dumps,
    expect,
    text_or_none,
)

_STOPS: dict[str, StopReason] = {
    "length": "truncated",
    "model_length": "truncated",
    "max_tokens": "truncated",
    "content_filter": "filtered",
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")


@dataclass(slots=True, eq=False, repr=False)
class _Call:
    """A tool call, as far as it has arrived."""

    id: Any
    name: Any = None
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)
    named_again: bool = False


class ChatReader(Reader):
    """A whole message is read as a stream's only delta."""

    def __init__(self, think_tags: bool, family: Family) -> None:
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._reasoning_key: str | None = None
        self._calls: list[_Call] = []
        self._open_calls: dict[Any, _Call] = {}
        """By index and by id; the latest is also under `None`."""
        self._details: list[list[Json]] = []
        self._extra: Json = {}
        self._media: list[Media] = []
        self._refusal: list[str] = []
        self._tags = ThinkTags(family.starts_in_thought) if think_tags else None
        self._may_close_alone = think_tags and family.maker is None
        self._finish_reason: Any = None
        self._usage: Json = {}
        self._model: Any = None
        self._tier: Any = None
        self._has_searched = False
        self._pieces_counted = -1

    def whole(self, body: Json) -> Reply:
        self.note_usage(body)
        choice = body["choices"][0]
        message = choice["message"]
        if choice.get("error"):
            raise ErrorReply(choice)
        self._read(message, last=True)
        self._tags = None  # it holds nothing back
        for fragment in message.get("tool_calls") or ():
            self._calls.append(call := _Call(fragment.get("id")))
            _extend(call, fragment)
        self._finish_reason = choice.get("finish_reason")
        return self._reply()

    def feed(self, event: Json) -> Sequence[Delta]:
        self._model = event.get("model") or self._model
        if event.get("usage"):
            self.note_usage(event)
            self._pieces_counted = self._pieces()
        choices = event.get("choices")
        if not choices or (choice := choices[0]).get("index"):
            return ()
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        delta = choice.get("delta") or {}
        if len(delta) == 1 and self._tags is None and type(text := delta.get("content")) is str and text:
            self._text.append(text)
            return (("text", text),)
        for fragment in delta.get("tool_calls") or ():
            _extend(self._call_for(fragment), fragment)
        return self._read(delta, last=bool(self._finish_reason))

    def finish(self) -> Reply | None:
        # `[DONE]` alone proves nothing: a gateway also sends it after its upstream has broken off.
        ends_with_usage = self.saw_done and self._pieces_counted == self._pieces() > 0
        return self._reply() if self._finish_reason or ends_with_usage else None

    def note_usage(self, body: Json) -> None:
        self._usage, self._tier = body.get("usage") or self._usage, body.get("service_tier")
        self._model = body.get("model") or self._model

    def is_cut_off(self) -> bool:
        return bool(self._pieces()) and not (self._usage and self._finish_reason)

    def charges(self) -> list[Charge]:
        # The counts do not show what a search or an image cost.
        tokens = _usage(self._usage, has_price=not (self._media or self._has_searched))
        return [Charge(tokens, text_or_none(self._model), None, dearer_tier("service_tier", self._tier))]

    def _pieces(self) -> int:
        return len(self._text) + len(self._thinking) + sum(len(call.arguments) + 1 for call in self._calls)

    def recover(self, error: Json) -> Reply | None:
        """Groq reports invalid arguments as an error. Read as a call, they can be corrected."""
        if error["error"]["code"] != "tool_use_failed":
            return None
        written = as_object(error["error"]["failed_generation"])
        if not written or "name" not in written:
            raise Fault("provider_error", dumps(error).decode())
        self._calls = []
        reply = self._reply()
        reply.calls = [("", written["name"], written.get("arguments"))]
        return reply

    def _call_for(self, fragment: Json) -> _Call:
        """Some servers number every call 0, or not at all, so a new id starts a new call."""
        index, call_id = fragment.get("index"), fragment.get("id")
        call = self._open_calls.get(call_id or None if index is None else index)
        if call is None or _starts_another(call, fragment):
            name = call.name if call and call.named_again else None
            call = _Call(call_id, (fragment.get("function") or {}).get("name") or name)
            self._calls.append(call)
        elif (fragment.get("function") or {}).get("name") and call.arguments:
            call.named_again = True
        call.id = call.id or call_id
        self._open_calls |= dict.fromkeys((index, call.id, None), call)
        return call

    def _read(self, delta: Json, last: bool) -> list[Delta]:
        deltas: list[Delta] = []
        for key in ("reasoning_content", "reasoning"):
            if type(thinking := delta.get(key)) is str and (thinking or not self._reasoning_key):
                self._reasoning_key = key
                if thinking:
                    deltas.append(("thinking", thinking))
                    break
        content = delta.get("content")
        if deltas and self._tags:
            self._tags.may_start_in_thought = False
        if isinstance(content, list):
            deltas += self._blocks(content)
        elif self._tags:
            deltas += self._tags.split(expect(str, content or ""), last)
            if self._tags.in_answer:
                self._tags = None
        elif content:
            deltas.append(("text", expect(str, content)))
        for kind, text in deltas:
            (self._text if kind == "text" else self._thinking).append(text)
        if refusal := delta.get("refusal"):
            self._refusal.append(refusal)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for image in delta.get("images") or ():
            self._media.append(_image(image["image_url"]["url"]))
        if delta.get("annotations"):
            self._has_searched = True
        if extra := delta.get("extra_content"):
            self._extra["extra_content"] = extra
        return deltas

    def _blocks(self, content: list[Json]) -> list[Delta]:
        """Mistral's content is a list of blocks."""
        deltas: list[Delta] = []
        for block in content:
            if block.get("type") == "thinking":
                self._reasoning_key = "content"
                deltas += [("thinking", expect(str, part.get("text", ""))) for part in block["thinking"]]
            elif block.get("type") == "text":
                deltas.append(("text", expect(str, block["text"])))
        return [delta for delta in deltas if delta[1]]

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1][-1] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not same_block or "data" in detail or last.get("signature"):
            self._details.append([])
        self._details[-1].append(detail)

    def _reply(self) -> Reply:
        if self._finish_reason in _BROKEN_OFF:
            raise Fault("provider_error", f"finish_reason: {self._finish_reason}")
        if self._tags:
            self._read({}, last=True)
        text, thinking = "".join(self._text), "".join(self._thinking)
        if self._may_close_alone and text and not thinking:
            thinking, text = split_at_lone_close(text)
        extra = self._extra
        if self._reasoning_key == "content":
            extra["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
            extra["content"] += [{"type": "text", "text": text}] if text else []
        elif self._reasoning_key:
            extra[self._reasoning_key] = thinking
        elif thinking:
            # It came between tags, and some models lose the thread unless it goes back there.
            extra["content"] = f"{OPEN}{thinking}{CLOSE}\n\n{text}"
        if self._details:
            extra["reasoning_details"] = list(map(_whole_detail, self._details))
        calls, call_extras = [], []
        for call in self._calls:
            calls.append((call.id, call.name, "".join(call.arguments)))
            call_extras.append(call.extra)
        return Reply(
            text=text or "".join(self._refusal),
            thinking=thinking,
            calls=calls,
            stop="refused" if self._refusal else _STOPS.get(self._finish_reason, "done"),
            model=self._model,
            native={"message": extra, "calls": call_extras} if extra or any(call_extras) else None,
            media=self._media,
        )


def _extend(call: _Call, fragment: Json) -> None:
    function = fragment.get("function") or {}
    call.name = call.name or function.get("name")
    if (arguments := function.get("arguments")) not in (None, ""):
        call.arguments.append(arguments if isinstance(arguments, str) else dumps(arguments).decode())
    if extra := fragment.get("extra_content"):
        call.extra["extra_content"] = extra


def _starts_another(call: _Call, fragment: Json) -> bool:
    """Some servers repeat the name in every piece, so the same name counts only between two whole objects."""
    function = fragment.get("function") or {}
    call_id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments")
    if call_id and call_id != call.id and (call.id or (name and call.name)):
        return True
    if name and call.name and name != call.name:
        return True
    opens = isinstance(arguments, dict) or str(arguments).lstrip().startswith("{")
    closed = call.arguments and call.arguments[-1].rstrip()[-1:] in ("}", "")
    return (
        bool((name or call.named_again) and opens and closed)
        and as_object("".join(call.arguments)) is not None
    )


def _whole_detail(pieces: list[Json]) -> Json:
    detail = pieces[0] | {key: value for piece in pieces for key, value in piece.items() if value}
    for key in ("text", "summary"):
        if detail.get(key):
            detail[key] = "".join([piece.get(key) or "" for piece in pieces])
    return detail


def _image(url: str) -> Media:
    header, _, data = url.partition(";base64,")
    if not data:
        return Media.image(url, "image/png")
    return Media.image(base64.b64decode(data), header.removeprefix("data:"))


def _usage(usage: Json, has_price: bool) -> TokenUsage:
    prompt = usage.get("prompt_tokens_details") or {}
    input_tokens, output_tokens = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    reasoning = count((usage.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    if input_tokens is not None and output_tokens is not None:
        # Gemini's compatible endpoint counts thinking in the total alone.
        uncounted = (count(usage.get("total_tokens")) or 0) - input_tokens - output_tokens
        if uncounted > 0:
            output_tokens, reasoning = output_tokens + uncounted, reasoning or uncounted
    cached = prompt.get("cached_tokens", usage.get("num_cached_tokens", usage.get("cached_tokens")))
    cost = usage.get("cost")
    if cost is not None and usage.get("is_byok"):
        # With the user's own key, OpenRouter's figure is only its fee.
        cost += (usage.get("cost_details") or {}).get("upstream_inference_cost") or 0
    return TokenUsage(
        input_tokens,
        output_tokens,
        count(cached),
        count(prompt.get("cache_write_tokens")),
        reasoning,
        float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e9 else None,
        has_price,
    )
