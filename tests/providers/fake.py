"""A scripted provider on loopback, and small replies in each protocol."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from rejoinder.messages import UserMessage
from rejoinder.model import ModelRequest
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.ir.offer import Offer

CODECS = [OpenAIChat, OpenAIResponses, Anthropic, Gemini]


@dataclass
class Raw:
    body: bytes | list[bytes]
    """A list is written piece by piece."""
    status: int = 200
    content_type: str = "application/json"
    headers: dict = field(default_factory=dict)
    then: str = "end"
    """Or "drop" the connection, or "hang"."""


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict
    client_port: int


class FakeServer:
    """Gives its replies in order, and then the last one again. A reply may be an async function."""

    def __init__(self, ssl_context=None):
        self.seen = []
        self._replies = []
        self._ssl_context = ssl_context

    def script(self, *replies):
        self._replies = list(replies)
        self.seen.clear()

    @property
    def last(self):
        return self.seen[-1].body

    async def __aenter__(self):
        self._runner = web.ServerRunner(
            web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self._ssl_context, backlog=512).start()
        self.url = f"{'https' if self._ssl_context else 'http'}://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def _handle(self, request):
        headers = {name.lower(): value for name, value in request.headers.items()}
        body = json.loads(await request.content.read(), parse_constant=_refuse)
        self.seen.append(
            Seen(request.raw_path, headers, body, request.transport.get_extra_info("peername")[1])
        )
        reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        if callable(reply):
            reply = await reply()
        if not isinstance(reply, Raw):
            reply = Raw(json.dumps(reply).encode())
        headers = {"content-type": reply.content_type, **reply.headers}
        if isinstance(reply.body, bytes):
            return web.Response(body=reply.body, status=reply.status, headers=headers)
        response = web.StreamResponse(status=reply.status, headers=headers)
        await response.prepare(request)
        for piece in reply.body:
            await response.write(piece)
            # Lets the client read each piece by itself.
            for _ in range(3):
                await asyncio.sleep(0)
        if reply.then == "drop":
            request.transport.close()
        if reply.then != "end":
            await asyncio.Event().wait()
        return response


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def error(status, headers=None, **fields):
    return Raw(
        json.dumps({"error": fields}).encode(), status, headers={"retry-after": "0", **(headers or {})}
    )


def sse(*events, then="end"):
    texts = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return Raw(
        [f"data: {text}\n\n".encode(errors="surrogatepass") for text in texts],
        content_type="text/event-stream",
        then=then,
    )


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def chat(text=None, calls=(), finish="stop", **extra):
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
        for call_id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls, **extra}
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    return {"model": "m-1", "choices": [{"message": message, "finish_reason": finish}], "usage": usage}


def responses(*output, status="completed", **extra):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {"model": "m-1", "status": status, "error": None, "output": list(output), "usage": usage, **extra}


def output_message(text, **extra):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": content,
    } | extra


def anthropic(*content, stop="end_turn"):
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {"model": "m-1", "content": list(content), "stop_reason": stop, "usage": usage}


def gemini(*parts, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5}
    return {"modelVersion": "m-1", "candidates": [candidate], "usageMetadata": usage}


def says(codec, text):
    return {
        OpenAIChat: chat(text),
        OpenAIResponses: responses(output_message(text)),
        Anthropic: anthropic({"type": "text", "text": text}),
        Gemini: gemini({"text": text}),
    }[codec]


def calls(codec, name, arguments, call_id="c1"):
    return calls_many(codec, (call_id, name, arguments))


def calls_many(codec, *made):
    """A turn that thinks, under the signature "SIGNED", and then makes calls: id, name and arguments."""
    if codec is OpenAIChat:
        written = [(call_id, name, json.dumps(arguments)) for call_id, name, arguments in made]
        return chat(None, written, reasoning_content="SIGNED")
    if codec is OpenAIResponses:
        items = [
            {
                "type": "function_call",
                "id": f"fc_{n}",
                "call_id": call_id,
                "name": name,
                "arguments": json.dumps(args),
            }
            for n, (call_id, name, args) in enumerate(made, 1)
        ]
        return responses(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"}, *items
        )
    if codec is Anthropic:
        blocks = [
            {"type": "tool_use", "id": call_id, "name": name, "input": args} for call_id, name, args in made
        ]
        return anthropic(
            {"type": "thinking", "thinking": "", "signature": "SIGNED"}, *blocks, stop="tool_use"
        )
    first, *rest = (
        {"functionCall": ({"id": call_id} if call_id else {}) | {"name": name, "args": args}}
        for call_id, name, args in made
    )
    return gemini(first | {"thoughtSignature": "SIGNEDAA"}, *rest)


def streams(codec, *pieces):
    """The events of a streamed text reply. The last one ends it."""
    if codec is OpenAIChat:
        return [*(chunk(content=piece) for piece in pieces), chunk("stop")]
    if codec is OpenAIResponses:
        end = {"type": "response.completed", "response": says(codec, "".join(pieces))}
        return [*({"type": "response.output_text.delta", "delta": piece} for piece in pieces), end]
    if codec is Gemini:
        return [*(gemini({"text": piece}, finish=None) for piece in pieces), gemini()]
    return [
        {"type": "message_start", "message": anthropic(stop=None)},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
            for piece in pieces
        ),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}},
    ]


def streamed(codec, whole):
    """A whole reply as a stream, with its text and arguments in pieces."""

    def pieces(text):
        return [text[start : start + 3] for start in range(0, len(text), 3)]

    if codec is OpenAIChat:
        (choice,) = whole["choices"]
        message = choice["message"]
        events = [chunk(reasoning_content=message.get("reasoning_content"))]
        events += [chunk(content=piece) for piece in pieces(message["content"] or "")]
        for index, call in enumerate(message["tool_calls"]):
            function = call["function"]
            events.append(
                chunk(tool_calls=[call | {"index": index, "function": function | {"arguments": ""}}])
            )
            for piece in pieces(function["arguments"]):
                events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}]))
        return [*events, chunk(choice["finish_reason"]), whole | {"choices": []}, "[DONE]"]
    if codec is Gemini:
        (candidate,) = whole["candidates"]
        events = [gemini(part, finish=None) for part in candidate["content"]["parts"]]
        return [*events, whole | {"candidates": [{"finishReason": candidate["finishReason"]}]}]
    if codec is OpenAIResponses:
        events = []
        for item in whole["output"]:
            for part in item.get("content", ()):
                events += [{"type": "response.output_text.delta", "delta": p} for p in pieces(part["text"])]
            events.append({"type": "response.output_item.done", "item": item})
        return [*events, {"type": f"response.{whole['status']}", "response": whole}]
    events = [{"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(whole["content"]):
        start, deltas = block, []
        if block["type"] == "text":
            start, deltas = (
                block | {"text": ""},
                [{"type": "text_delta", "text": p} for p in pieces(block["text"])],
            )
        elif block["type"] == "tool_use":
            start, text = block | {"input": {}}, json.dumps(block["input"])
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(text)]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    end = {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    return [*events, end, {"type": "message_stop"}]


class Heard(list):
    async def __call__(self, kind, text):
        self.append((kind, text))

    def joined(self, kind="text"):
        return "".join(text for heard_kind, text in self if heard_kind == kind)


def named(codec, name, server, **options):
    """The maker's own server, at a loopback address."""
    return codec(name, base_url=server.url, server=codec.default_server, max_retries=0, **options)


def refusal(message):
    return error(400, type="invalid_request_error", message=message)


HELLO = UserMessage(("Hello",))


async def ask(model, *messages, offer=None, heard=None, instructions="", turn=0, scratch=None, **settings):
    scratch = {} if scratch is None else scratch
    request = ModelRequest(
        instructions, messages or [HELLO], offer or Offer(), settings, turn, heard, scratch
    )
    return await model.complete(request)
