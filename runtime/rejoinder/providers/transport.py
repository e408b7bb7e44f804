"""Sends a request and reads its reply, with timeouts, a size limit and retries."""

import asyncio
import inspect
import io
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import lru_cache

import aiohttp

from ..messages import AssistantMessage
from ..model import ModelError, OnDelta
from .billing import Charge, of_failed_attempt
from .conversation import Conversation, secrets_in
from .errors import Fault, from_error_reply, from_status, request_id_in
from .pool import current_pool
from .sse import EventSplitter, SurrogateMender
from .wire import MALFORMED, ErrorReply, Json, Reader, Reply, as_object, with_fields

logger = logging.getLogger("rejoinder")

_MAX_WAIT = 60.0
_CONNECT_TIMEOUT = 10.0
_MAX_ERROR_BYTES = 2**16
# aiohttp warns about a larger body unless it can write it in pieces.
_LARGE_BODY = 2**20
_MAX_CONTINUATIONS = 32
_NOT_A_STREAM = ("application/json", "text/html")


async def send(
    conversation: Conversation, body: bytes, words: str, on_delta: OnDelta | None, charges: list[Charge]
) -> AssistantMessage:
    """`words` are those that were added to the request. `charges` gains what each attempt was billed."""
    model, headers = conversation.model, conversation.headers
    retries = continuations = 0
    earlier: Reply | None = None
    while True:
        if model.token:
            headers = conversation.headers | {"authorization": f"Bearer {await _token_from(model.token)}"}
        attempt = _Attempt(conversation, on_delta, earlier)
        try:
            rest = earlier and earlier.continuation
            reply = await attempt.run(with_fields(body, rest) if rest else body, headers)
            if not reply.continuation or reply.continuation == rest or continuations == _MAX_CONTINUATIONS:
                message = attempt.message(reply, charges, words)
                if on_delta is not None and not attempt.was_streamed:
                    await _deliver(message, on_delta)
                return message
            charges += attempt.paid_for()
            earlier, continuations = reply, continuations + 1
            continue
        except Fault as raised:
            fault = raised
        charges += attempt.paid_for()
        if attempt.delivered and fault.kind != "reply_too_large":
            # Asking again would repeat what the listener already has.
            fault = Fault("stream_error", fault.detail, retry=False)
        fault.request_id = attempt.request_id()
        endpoint = conversation.setup.endpoint
        error = fault.as_error(endpoint, model.name, secrets_in(headers), conversation.setting_names)
        wait = _backoff(fault, retries) if fault.wait is None else fault.wait
        if not fault.retry or retries >= model.max_retries or not wait <= _MAX_WAIT:
            raise error
        logger.info("Retrying in %.1f s: %s", wait, error)
        retries += 1
        await asyncio.sleep(wait)


async def _token_from(callback: Callable[[], str | Awaitable[str]]) -> str:
    try:
        # A credential's refresh blocks.
        token = callback() if inspect.iscoroutinefunction(callback) else await asyncio.to_thread(callback)
        token = await token if inspect.isawaitable(token) else token
    except Exception as error:
        detail = f"{type(error).__name__}: {error}"
        raise ModelError("authentication", "The `token` function failed. See the log.", detail) from error
    if not (isinstance(token, str) and token.strip()):
        raise ModelError("authentication", "The `token` function must return the token, as text.")
    return token.strip()


async def _deliver(message: AssistantMessage, on_delta: OnDelta) -> None:
    """A listener hears the reply even from a server that would not stream it."""
    if message.thinking:
        await on_delta("thinking", message.thinking)
    if message.text:
        await on_delta("text", message.text)


def _backoff(fault: Fault, retries: int) -> float:
    if fault.kind == "connection" and not retries:
        # Most often the server has only closed an idle connection.
        return 0.01
    return min(0.5 * 2.0 ** min(retries, 4), 8) * random.uniform(0.75, 1)


class _Attempt:
    def __init__(self, conversation: Conversation, on_delta: OnDelta | None, earlier: Reply | None) -> None:
        self.delivered = self.was_streamed = False
        self._conversation = conversation
        self._on_delta = on_delta
        self._reader: Reader = conversation.model.reader(conversation.setup)
        if earlier:
            self._reader.go_on_from(earlier)
        self._patience = conversation.model.timeout
        self._room = conversation.model.max_reply_bytes
        self._response: aiohttp.ClientResponse | None = None
        self._is_mid_body = False

    def message(self, reply: Reply, charges: list[Charge], words: str) -> AssistantMessage:
        try:
            own = self._reader.charges()
            message = self._conversation.message(reply, charges + own, words)
        except MALFORMED as error:
            raise _unreadable(error, b"") from None
        charges += own
        return message

    def paid_for(self) -> list[Charge]:
        try:
            return of_failed_attempt(self._reader.charges(), self._is_mid_body or self._reader.is_cut_off())
        except MALFORMED:
            return of_failed_attempt([], is_cut_off=True)

    def request_id(self) -> str | None:
        return request_id_in(self._response.headers) if self._response else None

    async def run(self, body: bytes, headers: dict[str, str]) -> Reply:
        conversation = self._conversation
        pool = await current_pool()
        self._watchdog = pool.watchdog
        try:
            url, proxy, trust = pool.route(conversation.url)
            sending = pool.session.post(
                url,
                data=body if len(body) < _LARGE_BODY else io.BytesIO(body),
                headers=headers,
                allow_redirects=False,
                proxy=proxy,
                ssl=trust,
                timeout=_timeout(self._patience),
            )
            response = self._response = await self._watchdog.within(self._patience, sending)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _network_fault(error) from None
        try:
            if response.status >= 300:
                return await self._read_error(response)
            content_type = response.headers.get("content-type", "")
            if "event-stream" in content_type or (
                self._conversation.setup.streamed and not content_type.startswith(_NOT_A_STREAM)
            ):
                return await self._read_stream(response)
            return await self._read_whole(response)
        finally:
            # This keeps the connection only if the reply was read to its end.
            response.release()

    async def _next_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        try:
            chunk = response.content.read_nowait() or await self._watchdog.within(
                self._patience, response.content.readany()
            )
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _network_fault(error) from None
        self._room -= len(chunk)
        if self._room < 0:
            raise Fault("reply_too_large", f"over {self._conversation.model.max_reply_bytes:,} bytes")
        return chunk

    async def _read_error(self, response: aiohttp.ClientResponse) -> Reply:
        body = b""
        while len(body) < _MAX_ERROR_BYTES and (chunk := await self._next_chunk(response)):
            body += chunk
        text = body.decode(errors="replace")
        return self._recover(as_object(text) or {}, from_status(response.status, response.headers, text))

    async def _read_whole(self, response: aiohttp.ClientResponse) -> Reply:
        chunks = []
        self._is_mid_body = True
        while not response.content.at_eof():
            chunks.append(await self._next_chunk(response))
        self._is_mid_body = False
        body = b"".join(chunks)
        return self._decode(lambda: self._reader.whole(self._parse(body, None)), body)

    async def _read_stream(self, response: aiohttp.ClientResponse) -> Reply:
        splitter, mender, reader, on_delta = EventSplitter(), SurrogateMender(), self._reader, self._on_delta
        self.was_streamed = True
        while True:
            # The server has a moment to end the body after its last event, so the connection can be reused.
            ended = reader.saw_done or reader.ended
            chunk = await (self._last_chunk(response) if ended else self._next_chunk(response))
            for data in splitter.feed(chunk):
                if reader.saw_done or data == b"[DONE]":
                    reader.saw_done = True
                    continue
                try:
                    deltas = reader.feed(self._parse(data, mender))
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

    def _parse(self, data: bytes, mender: SurrogateMender | None) -> Json:
        try:
            body: Json = self._reader.parse(data)
        except ValueError:
            body = self._reader.parse((mender or SurrogateMender()).mend(data))
        if body.get("error") or body.get("type") == "error" or body.get("object") == "error":
            self._reader.note_usage(body)
            raise ErrorReply(body)
        return body

    async def _last_chunk(self, response: aiohttp.ClientResponse) -> bytes:
        with suppress(TimeoutError, Fault):
            if not response.content.at_eof():
                async with asyncio.timeout(1):
                    await self._next_chunk(response)
        return b""

    def _decode(self, read: Callable[[], Reply | None], body: bytes) -> Reply:
        try:
            reply = read()
            if reply is None:
                raise _broken_off(body)
            return reply
        except ErrorReply as error:
            raise from_error_reply(error.body) from None
        except MALFORMED as error:
            raise _unreadable(error, body) from None

    def _recover(self, error: Json, fault: Fault) -> Reply:
        try:
            if reply := self._reader.recover(error):
                return reply
        except MALFORMED:
            pass
        raise fault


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
    """Connecting must fail before the watchdog does, to be told from a slow model."""
    return aiohttp.ClientTimeout(total=None, connect=min(seconds / 2, _CONNECT_TIMEOUT))
