"""One model turn as each protocol sends it: whole, or as a stream's events."""

import json
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    calls: list[tuple[str, str, Json]]
    """The id, the tool and the arguments of each."""
    pieces: list[str]

    @property
    def text(self) -> str:
        return "".join(self.pieces)


_CHAT = {"id": "chatcmpl-1", "created": 1_790_000_000, "model": "gpt-4.1-mini"}
_CHAT_USAGE = {"prompt_tokens": 900, "completion_tokens": 40, "total_tokens": 940}
_USAGE = {"input_tokens": 900, "output_tokens": 40}


def chat(turn: Turn) -> Json:
    message: Json = {"role": "assistant", "content": turn.text or None}
    if turn.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for id, name, arguments in turn.calls
        ]
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}
    return _CHAT | {"object": "chat.completion", "choices": [choice], "usage": _CHAT_USAGE}


def chat_events(turn: Turn) -> list[Json | str]:
    head = _CHAT | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, finish_reason: str | None = None) -> Json:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    [choice] = chat(turn)["choices"]
    calls = choice["message"].get("tool_calls", [])
    return [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": piece}) for piece in turn.pieces),
        *(chunk({"tool_calls": [{"index": index, **call}]}) for index, call in enumerate(calls)),
        chunk({}, choice["finish_reason"]),
        head | {"choices": [], "usage": _CHAT_USAGE},
        "[DONE]",
    ]


def responses(turn: Turn) -> Json:
    output: list[Json] = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
        for id, name, arguments in turn.calls
    ]
    if turn.pieces:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    return {"id": "resp_1", "status": "completed", "model": "gpt-6.2-sol", "output": output, "usage": _USAGE}


def responses_events(turn: Turn) -> list[Json | str]:
    response = responses(turn)
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0}
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress", "output": []}},
        *(delta | {"delta": piece} for piece in turn.pieces),
        *(
            {"type": "response.output_item.done", "output_index": index, "item": item}
            for index, item in enumerate(response["output"])
        ),
        {"type": "response.completed", "response": response},
    ]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(turn: Turn) -> Json:
    uses = [{"type": "tool_use", "id": id, "name": name, "input": input} for id, name, input in turn.calls]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-6",
        "content": uses or [{"type": "text", "text": turn.text}],
        "stop_reason": "tool_use" if uses else "end_turn",
        "usage": _USAGE,
    }


def messages_events(turn: Turn) -> list[Json | str]:
    message = messages(turn)
    events: list[Json | str] = [
        {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    ]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in turn.pieces]
        else:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events += [
            {"type": "content_block_start", "index": index, "content_block": empty},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    ending = {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": _USAGE}
    return [*events, ending, {"type": "message_stop"}]


def gemini(turn: Turn, finish_reason: str | None = "STOP") -> Json:
    calls = [{"functionCall": {"id": id, "name": name, "args": args}} for id, name, args in turn.calls]
    candidate: Json = {"content": {"role": "model", "parts": calls or [{"text": turn.text}]}, "index": 0}
    if finish_reason:
        candidate["finishReason"] = finish_reason
    usage = {"promptTokenCount": 900, "candidatesTokenCount": 40, "totalTokenCount": 940}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.8-flash"}


def gemini_events(turn: Turn) -> list[Json | str]:
    early = [gemini(Turn([], [piece]), finish_reason=None) for piece in turn.pieces[:-1]]
    return [*early, gemini(Turn(turn.calls, turn.pieces[-1:]))]


BY_PATH_ENDING = {
    "/chat/completions": (chat, chat_events),
    "/responses": (responses, responses_events),
    "/messages": (messages, messages_events),
    ":generateContent": (gemini, gemini_events),
    ":streamGenerateContent?alt=sse": (gemini, gemini_events),
}
