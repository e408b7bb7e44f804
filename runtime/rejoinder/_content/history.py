"""Reads a conversation that was kept elsewhere, as messages or as Chat Completions dictionaries."""

import base64
import mimetypes
from collections.abc import Iterable, Mapping
from typing import Any

from ..messages import AssistantMessage, Media, Message, ToolCall, ToolResult, UserMessage, encodable
from .transcript import sendable


def read_history(history: Iterable[Message | Mapping[str, Any]]) -> list[Message]:
    messages: list[Message] = []
    names: dict[str, str] = {}
    for index, given in enumerate(history):
        try:
            message = _from_chat(given, names) if isinstance(given, Mapping) else given
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"history[{index}] is not a Chat Completions message: {reason}") from None
        if isinstance(message, AssistantMessage):
            names |= {call.id: call.name for call in message.calls}
        messages.append(message)
    return sendable(messages) if messages else []


def _from_chat(message: Mapping[str, Any], names: Mapping[str, str]) -> Message:
    role, content = message["role"], message.get("content") or ""
    parts = tuple(map(_part, [content] if isinstance(content, str) else content))
    text = "".join(part for part in parts if isinstance(part, str))
    if role == "user":
        return UserMessage(parts)
    if role == "tool":
        return ToolResult(message["tool_call_id"], names.get(message["tool_call_id"], ""), text)
    if role == "assistant":
        calls = message.get("tool_calls") or ()
        return AssistantMessage(
            text or message.get("refusal") or "",
            tuple(
                ToolCall(each["id"], each["function"]["name"], each["function"]["arguments"])
                for each in calls
            ),
        )
    raise ValueError(f"its role is {role!r}; put a system prompt in the agent's `instructions`")


def _part(part: Any) -> str | Media:
    if isinstance(part, str):
        return encodable(part)
    kind = part["type"]
    if kind in ("text", "refusal"):
        return encodable(part[kind])
    if kind == "image_url":
        return _media(part[kind]["url"], "image/jpeg")
    if kind == "file":
        return _media(part[kind]["file_data"], "application/pdf", part[kind].get("filename"))
    raise ValueError(f"it has a part of type {kind!r}")


def _media(url: str, usual_type: str, name: str | None = None) -> Media:
    if not url.startswith("data:"):
        return Media(media_type=mimetypes.guess_type(url)[0] or usual_type, url=url, name=name)
    header, _, data = url.removeprefix("data:").partition(",")
    return Media(media_type=header.partition(";")[0], data=base64.b64decode(data), name=name)
