"""Sends a request once, and reads its reply within limits."""

import asyncio
import base64
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiohttp
from pydantic_core import from_json

from .._types.errors import ToolError
from ..providers.errors import Fault
from ..providers.pool import current_pool
from .requests import Request

_MAX_ERROR_BYTES = 2**16
_MAX_ERROR_CHARACTERS = 2_000
_SHORTEST_SECRET = 6


@dataclass(frozen=True, slots=True)
class Reply:
    status: int
    media_type: str
    charset: str
    body: bytes


async def send(request: Request, *, timeout: float | None, max_bytes: int) -> Reply:
    """Follows no redirect, so the headers reach no other place."""
    pool = await current_pool()
    try:
        _, proxy, trust = pool.route(str(request.url.origin()))
    except Fault as fault:
        raise ValueError(fault.advice) from fault
    unknown = "" if request.method in ("GET", "HEAD") else " The request may have taken effect."
    try:
        async with (
            asyncio.timeout(timeout),
            pool.session.request(
                request.method,
                request.url,
                data=request.body,
                headers=request.headers,
                skip_auto_headers=("content-type",),
                allow_redirects=False,
                proxy=proxy,
                ssl=trust,
                timeout=aiohttp.ClientTimeout(),
            ) as response,
        ):
            failed, body = response.status >= 300, bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if failed and len(body) > _MAX_ERROR_BYTES:
                    break
                if not failed and len(body) > max_bytes:
                    size = f"a reply larger than the limit of {max_bytes:,} bytes"
                    raise ToolError(f"The request succeeded (HTTP {response.status}), but with {size}.")
            return Reply(response.status, response.content_type, response.charset or "utf-8", bytes(body))
    except TimeoutError as error:
        raise ToolError(f"The server did not answer in time.{unknown}") from error
    # aiohttp's own words hold the URL, in which there may be a key.
    except aiohttp.ClientConnectorError as error:
        raise ToolError(f"The server could not be reached ({type(error).__name__}).") from error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
        raise ToolError(f"The server's reply broke off ({type(error).__name__}).{unknown}") from error


def result_of(reply: Reply, uri: str, secrets: Iterable[str]) -> dict[str, Any] | None:
    """The reply as an MCP result, so that data which looks like one is not taken for it."""
    text = _text(reply)
    if 300 <= reply.status < 400:
        raise ToolError(f"HTTP {reply.status}: a redirect, which is not followed.")
    if reply.status >= 400:
        text = reply.body.decode(errors="replace") if text is None else text
        for secret in sorted(secrets, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) >= _SHORTEST_SECRET else text
        raise ToolError(f"HTTP {reply.status}: {text[:_MAX_ERROR_CHARACTERS]}".strip().removesuffix(":"))
    if text is None:
        blob = {"uri": uri, "mimeType": reply.media_type, "blob": base64.b64encode(reply.body).decode()}
        return {"content": [{"type": "resource", "resource": blob}], "isError": False}
    result: dict[str, Any] = {"content": [{"type": "text", "text": text}], "isError": False}
    if reply.media_type.endswith("json"):
        with suppress(ValueError):
            result["structuredContent"] = from_json(text)
    return result if text and result.get("structuredContent", text) is not None else None


def _text(reply: Reply) -> str | None:
    with suppress(UnicodeError, LookupError):
        text = reply.body.decode(reply.charset).removeprefix("\ufeff")
        return None if "\0" in text else text
    return None
