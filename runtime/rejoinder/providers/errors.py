"""Sorts what went wrong into kinds, each with advice that is safe to show anyone."""

import re
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Literal, TypeAlias

from ..model import ModelError, ModelFailureKind
from .servers import Endpoint
from .wire import MALFORMED, Json, dumps

_ADVICE: dict[ModelFailureKind, str] = {
    "missing_key": "{server} needs a key, and got none. Pass `api_key`, or set {url_variable} and {key}.",
    "authentication": "{server} refused the key. Check {key_source}, and that it may use this model.",
    "unknown_model": "{server} does not know the model {model!r}. Check its name and the base URL.",
    "bad_request": "{server} refused the request. Its reason is in the log; check the model's settings.",
    "context_length": "The conversation is too long for {model!r}. Shorten it, or use a larger model.",
    "rate_limit": "{server} is limiting the rate of requests. Send fewer, or try again later.",
    "quota": "{server} says that the account's quota or credit is used up. Check its plan and billing.",
    "overloaded": "{server} is overloaded or unavailable. Try again later.",
    "connection": "{server} could not be reached. Check that it is running, the base URL and any proxy.",
    "model_timeout": "{server} did not answer in time. Try again, or raise the model's `timeout`.",
    "stream_error": "{server} broke off its reply part of the way through. Try again.",
    "reply_too_large": "{server} sent a reply larger than the model's `max_reply_bytes`, so it was refused.",
    "filtered": "{server} blocked the request with its content filter. Change the input.",
    "provider_error": "{server} failed to give a usable reply. Its words are in the log; try again.",
}
_TRANSIENT = frozenset(
    {"rate_limit", "overloaded", "connection", "model_timeout", "stream_error", "provider_error"}
)

# Providers disagree on statuses, so their words are read first.
_BY_WORDS: tuple[tuple[ModelFailureKind, str], ...] = (
    ("quota", r"insufficient_quota|billing_error|credit balance is too low|quotaId\W+\w*PerDay"),
    ("rate_limit", r"rate_limit_(error|exceeded)"),
    ("authentication", r"invalid_api_key|authentication_error|API_KEY_INVALID|API key not valid"),
    (
        "unknown_model",
        r"model_not_found|DeploymentNotFound|invalid_model|Model Not Exist|not a valid model ID",
    ),
    (
        "context_length",
        r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
        r"|exceeds the (context window|maximum number of tokens)",
    ),
    ("filtered", r'"code":\s*"(content_filter|content_policy_violation)"'),
    ("overloaded", r"overloaded_error|server_is_overloaded"),
)
_BY_STATUS: dict[int, ModelFailureKind] = {
    401: "authentication",
    402: "quota",
    403: "authentication",
    404: "unknown_model",
    407: "connection",
    408: "model_timeout",
    409: "provider_error",
    413: "context_length",
    429: "rate_limit",
    503: "overloaded",
    504: "model_timeout",
    529: "overloaded",
}
_MAX_DETAIL = 2000
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")

Feature: TypeAlias = Literal[
    "strict_tools",
    "strict_output",
    "earlier_thinking",
    "betas",
    "tool_choice",
    "cache",
    "encrypted_reasoning",
    "media_in_results",
    "deferred_tools",
]
"""What a request can do without. Limits are not all published, and a deployment's name tells nothing."""

_GRAMMAR_TOO_LARGE = r"grammar is too large|too complex for compilation"
_FEATURE_WORDS: tuple[tuple[Feature, str], ...] = (
    ("strict_tools", _GRAMMAR_TOO_LARGE),
    ("strict_output", _GRAMMAR_TOO_LARGE),
    ("earlier_thinking", r"bound to a different conversation|invalid `signature` in `thinking`"),
    ("deferred_tools", r"defer_loading|tool_reference|additional_tools"),
    ("betas", r"anthropic-beta|beta flag|block_binding|tool_removal"),
    ("tool_choice", r"tool[_ ]choice|allowed_tools|function_?calling_?config"),
    ("cache", r"cache_control|prompt_cache"),
    ("encrypted_reasoning", r"encrypted content is not supported"),
    ("media_in_results", r"image|multimodal|\bvision\b|\bpdf\b|content must be a string"),
)
_SETTING_WORDS = {
    "temperature": r"temperature",
    "top_p": r"top_?p\b",
    "max_output_tokens": r"max_?(output_?|completion_)?tokens",
    "stop": r"\bstop(_?sequences)?\b",
    "seed": r"seed\b",
    "parallel_tool_calls": r"parallel_tool",
    "reasoning_effort": r"reasoning|thinking|effort",
    "thinking_budget": r"thinking|budget",
}


class Fault(Exception):
    """One attempt failed."""

    def __init__(
        self,
        kind: ModelFailureKind,
        detail: str,
        *,
        advice: str | None = None,
        retry: bool | None = None,
        wait: float | None = None,
    ) -> None:
        self.kind: ModelFailureKind = kind
        self.detail = detail
        self.advice = advice
        self.retry = kind in _TRANSIENT if retry is None else retry
        self.wait = wait
        self.request_id: str | None = None

    def as_error(
        self, endpoint: Endpoint, model: str, secrets: list[str], settings: Collection[str]
    ) -> ModelError:
        server = endpoint.server
        kind = "missing_key" if self.kind == "authentication" and not secrets else self.kind
        advice = self.advice or (kind == "bad_request" and _advice_on(self.detail, settings))
        message = (advice or _ADVICE[kind]).format(
            server=server.label,
            model=model,
            key=server.key_variables[0],
            key_source=endpoint.key_variable or ("`api_key`" if endpoint.key else "`token`"),
            url_variable=server.url_variable,
        )
        detail = f"request id {self.request_id}: {self.detail}" if self.request_id else self.detail
        for secret in (*secrets, endpoint.query):
            # A placeholder key such as "x" is no secret, and masking it would garble the words.
            if len(secret) >= 6:
                detail = detail.replace(secret, "***")
        detail = re.sub(r"(?<=://)[^/\s@]{1,500}@", "***@", detail[: 2 * _MAX_DETAIL])[:_MAX_DETAIL]
        error = ModelError(kind, message, re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", detail))
        error.request_id = self.request_id
        return error


def advice_for(kind: ModelFailureKind, server: str, model: str) -> str:
    return _ADVICE[kind].format(server=server, model=model, key_source="the key")


def _advice_on(refusal: str, settings: Collection[str]) -> str | None:
    if "/v1/responses" in refusal:
        return (
            "{server} takes this request for {model!r} only over Responses."
            " Use `openai:`, `azure:` or `OpenAIResponses`."
        )
    named = [
        f"`{setting}`"
        for setting, words in _SETTING_WORDS.items()
        if setting in settings and re.search(words, refusal, re.IGNORECASE)
    ]
    if not named:
        return None
    return f"{{server}} refused {' or '.join(named)} for {{model!r}}. Its reason is in the log."


def features_named_by(error: ModelError) -> list[Feature]:
    """Only a request that was refused outright counts, as nothing of its reply has been heard."""
    is_refusal = error.kind in ("bad_request", "unknown_model", "provider_error")
    if not (is_refusal and re.match(r"(request id \S+ )?HTTP \d", error.detail)):
        return []
    return [feature for feature, words in _FEATURE_WORDS if re.search(words, error.detail, re.IGNORECASE)]


def request_id_in(headers: Mapping[str, str]) -> str | None:
    found = next(filter(None, map(headers.get, _REQUEST_ID_HEADERS)), "")
    return re.sub(r"[^!-~]", "", found)[:200] or None


def from_status(status: int, headers: Mapping[str, str], body: str) -> Fault:
    if 300 <= status < 400:
        advice = (
            "{server} answered with a redirect, which is never followed. Use the final URL as the base URL."
        )
        return Fault("connection", f"HTTP {status} to {headers.get('location')}", advice=advice, retry=False)
    kind = _kind(status, body)
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    return Fault(kind, f"HTTP {status}: {body}", retry=retry, wait=_asked_wait(headers, body))


def from_error_reply(body: Json) -> Fault:
    """An error that came with a 200."""
    error: Any = body.get("error")
    error = error if isinstance(error, dict) else body
    status = next((code for key in ("code", "status_code") if type(code := error.get(key)) is int), 500)
    text = dumps(error).decode()
    if error.get("type") == "invalid_request_error" and status == 500:
        status = 400
    return Fault(_kind(status, text), text, wait=_asked_wait({}, text))


def _kind(status: int, body: str) -> ModelFailureKind:
    for kind, words in _BY_WORDS:
        if re.search(words, body):
            return kind
    return _BY_STATUS.get(status, "bad_request" if 400 <= status < 500 else "provider_error")


def _asked_wait(headers: Mapping[str, str], body: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    with suppress(*MALFORMED):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(*MALFORMED):
        return float(headers["retry-after"])
    with suppress(*MALFORMED):
        if date := parsedate_tz(headers["retry-after"]):
            return mktime_tz(date) - time.time()
    in_body = re.search(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"', body)
    return float(in_body[1]) if in_body else None
