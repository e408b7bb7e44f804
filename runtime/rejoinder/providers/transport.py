"""Sends a request and reads its reply, with timeouts, a size limit and retries."""

import asyncio
import io
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

import aiohttp

from ..messages import AssistantMessage
from ..model import OnDelta
from .conversation import Conversation
from .errors import Fault, from_error_reply, from_status
from .pool import current_pool
from .sse import EventSplitter
from .wire import MALFORMED, ErrorReply, Json, Reader, Reply, as_object, expect

logger = logging.getLogger("rejoinder")

_MAX_WAIT = 60.0
_CONNECT_TIMEOUT = 10.0
_MAX_ERROR_BYTES = 2**16
# aiohttp warns about a larger body unless it can write it in pieces.
_LARGE_BODY = 2**20
_NOT_A_STREAM = ("application/json", "text/html")


async def send(conversation: Conversation, body: bytes, on_delta: OnDelta | None) -> AssistantMessage:
    model = conversation.model
    retries = 0
    while True:
        attempt = _Attempt(conversation, on_delta)
        try:
            return await attempt.run(body)
        except Fault as raised:
            fault = raised
        if attempt.delivered and fault.kind != "reply_too_large":
            # Asking again would repeat what the listener already has.
            fault = Fault("stream_error", fault.detail, retry=False)
        error = fault.as_error(conversation.setup.endpoint, model.name, conversation.secrets())
        wait = _backoff(fault, retries) if fault.wait is None else fault.wait
        if not fault.retry or retries >= model.max_retries or not wait <= _MAX_WAIT:
            raise error
        logger.info("Retrying in %.1f s: %s", wait, error)
        retries += 1
        await asyncio.sleep(wait)


def _backoff(fault: Fault, retries: int) -> float:
    if fault.kind == "connection" and not retries:
        # Most often the server has only closed an idle connection.
        return 0.01
    return min(0.5 * 2.0 ** min(retries, 4), 8) * random.uniform(0.75, 1)


class _Attempt:
    def __init__(self, conversation: Conversation, on_delta: OnDelta | None) -> None:
        self.delivered = False
        self._conversation = conversation
        self._on_delta = on_delta
        self._reader: Reader = conversation.model.reader(conversation.setup)
        self._room = conversation.model.max_reply_bytes

    async def run(self, body: bytes) -> AssistantMessage:
        conversation = self._conversation
        pool = await current_pool()
        try:
            url, proxy, trust = pool.route(conversation.url)
            response = await pool.session.post(
                url,
                data=body if len(body) < _LARGE_BODY else io.BytesIO(body),
                headers=conversation.headers,
                allow_redirects=False,
                proxy=proxy,
                ssl=trust,
                timeout=_timeout(conversation.model.timeout),
            )
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _network_fault(error) from None
        try:
            if response.status >= 300:
                return await self._deliver(await self._read_error(response))
            content_type = response.headers.get("content-type", "")
            if "event-stream" in content_type or (
                self._conversation.setup.streamed and not content_type.startswith(_NOT_A_STREAM)
            ):
                return await self._read_stream(response)
            return await self._deliver(await self._read_whole(response))
        finally:
            # This keeps the connection only if the reply was read to its end.
            response.release()

    async def _next_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            chunk = await response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _network_fault(error) from None
        self._room -= len(chunk)
        if self._room < 0:
            raise Fault("reply_too_large", f"over {self._conversation.model.max_reply_bytes:,} bytes")
        return chunk

    async def _read_error(self, response: aiohttp.ClientResponse) -> AssistantMessage:
        body = b""
        while len(body) < _MAX_ERROR_BYTES and (chunk := await self._next_chunk(response)):
            body += chunk
        text = body.decode(errors="replace")
        return self._recover(as_object(text) or {}, from_status(response.status, response.headers, text))

    async def _read_whole(self, response: aiohttp.ClientResponse) -> AssistantMessage:
        chunks = []
        while not response.content.at_eof():
            chunks.append(await self._next_chunk(response))
        body = b"".join(chunks)
        return self._decode(lambda: self._reader.whole(_checked(self._reader.parse(body))), body)

    async def _read_stream(self, response: aiohttp.ClientResponse) -> AssistantMessage:
        splitter, reader, on_delta = EventSplitter(), self._reader, self._on_delta
        saw_done = False
        while True:
            # The server has a moment to end the body after its last event, so the connection can be reused.
            ended = saw_done or reader.ended
            chunk = await (self._last_chunk(response) if ended else self._next_chunk(response))
            for data in splitter.feed(chunk):
                if saw_done or data == b"[DONE]":
                    saw_done = True
                    continue
                try:
                    deltas = reader.feed(_checked(reader.parse(data)))
                except ErrorReply as error:
                    return self._recover(error.body, _in_stream(from_error_reply(error.body)))
                except MALFORMED as error:
                    raise _in_stream(_unreadable(error, data)) from None
                if on_delta is not None:
                    for kind, text in deltas:
                        self.delivered = True
                        await on_delta(kind, text)
            if not chunk:
                return self._decode(reader.finish, bytes(splitter.stray))

    async def _last_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        with suppress(TimeoutError, Fault):
            if not response.content.at_eof():
                async with asyncio.timeout(1):
                    await self._next_chunk(response)
        return b""

    def _decode(self, read: Callable[[], Reply | None], body: bytes) -> AssistantMessage:
        try:
            reply = read()
            if reply is None:
                raise _broken_off(body)
            return self._conversation.message(reply)
        except ErrorReply as error:
            raise from_error_reply(error.body) from None
        except MALFORMED as error:
            raise _unreadable(error, body) from None

    def _recover(self, error: Json, fault: Fault) -> AssistantMessage:
        try:
            if reply := self._reader.recover(error):
                return self._conversation.message(reply)
        except MALFORMED:
            pass
        raise fault

    async def _deliver(self, message: AssistantMessage) -> AssistantMessage:
        """A listener hears the reply even from a server that would not stream it."""
        if self._on_delta is not None:
            if message.thinking:
                await self._on_delta("thinking", message.thinking)
            if message.text:
                await self._on_delta("text", message.text)
        return message


def _checked(body: Json) -> Json:
    if expect(dict, body).get("error") or "error" in (body.get("type"), body.get("object")):
        raise ErrorReply(body)
    return body


def _in_stream(fault: Fault) -> Fault:
    if fault.kind in ("provider_error", "bad_request"):
        fault.kind = "stream_error"
    return fault


def _broken_off(stray: bytes) -> Fault:
    words = stray[:_MAX_ERROR_BYTES].decode(errors="replace")
    if error := as_object(words):
        return _in_stream(from_error_reply(error))
    return Fault("stream_error", f"the stream ended before the reply did {words}".strip())


def _unreadable(error: Exception, body: bytes) -> Fault:
    advice = "{server} sent something that is not a model's reply. Check the base URL and any proxy."
    words = body[:_MAX_ERROR_BYTES].decode(errors="replace")
    return Fault("provider_error", f"{type(error).__name__}: {error}: {words}", advice=advice)


def _network_fault(error: Exception) -> Fault:
    detail = f"{type(error).__name__}: {error}"
    if isinstance(error, aiohttp.ClientSSLError):
        advice = (
            "{server} could not be reached over TLS. For a private certificate authority, set SSL_CERT_FILE."
        )
        return Fault("connection", detail, advice=advice, retry=False)
    if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError):
        return Fault("model_timeout", detail)
    if isinstance(error, ValueError):
        advice = "The request could not be sent. Check the base URL, the key, the headers and any proxy."
        return Fault("bad_request", detail, advice=advice)
    return Fault("connection", detail)


@lru_cache(maxsize=64)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=None, connect=min(seconds, _CONNECT_TIMEOUT), sock_read=seconds)
