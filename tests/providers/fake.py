"""A scripted provider on loopback, and small replies in each protocol."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from rejoinder.messages import UserMessage
from rejoinder.model import ModelRequest
from rejoinder.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses
from rejoinder_compiler.offer import Offer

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
    """A turn that thinks, under the signature "SIGNED", and then makes one call."""
    text = json.dumps(arguments)
    return {
        OpenAIChat: chat(None, [(call_id, name, text)], reasoning_content="SIGNED"),
        OpenAIResponses: responses(
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SIGNED"},
            {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": text},
        ),
        Anthropic: anthropic(
            {"type": "thinking", "thinking": "", "signature": "SIGNED"},
            {"type": "tool_use", "id": call_id, "name": name, "input": arguments},
            stop="tool_use",
        ),
        Gemini: gemini(
            {"functionCall": {"id": call_id, "name": name, "args": arguments}, "thoughtSignature": "SIGNEDAA"}
        ),
    }[codec]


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


class Heard(list):
    async def __call__(self, kind, text):
        self.append((kind, text))

    def joined(self, kind="text"):
        return "".join(text for heard_kind, text in self if heard_kind == kind)


HELLO = UserMessage(("Hello",))


async def ask(model, *messages, offer=None, heard=None, instructions="", turn=0, scratch=None, **settings):
    scratch = {} if scratch is None else scratch
    request = ModelRequest(
        instructions, messages or [HELLO], offer or Offer(), settings, turn, heard, scratch
    )
    return await model.complete(request)
