"""OpenTelemetry spans, by the GenAI conventions, for an app that has set a tracer provider."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from time import perf_counter
from typing import Any, Literal

from opentelemetry import context, trace

from .._journal.journal import Call, Journal
from .._types.pricing import price
from ..messages import AssistantMessage
from ..model import Model, ModelError, ModelRequest
from .span_content import Content

_CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_FINISH_REASONS = {"truncated": "length", "refused": "content_filter", "filtered": "content_filter"}


@cache
def _provider() -> trace.TracerProvider:
    """A proxy for whichever the app sets. It is quicker than asking, which reads the environment."""
    trace.get_tracer_provider()  # sets one that the environment names
    return trace.ProxyTracerProvider()


def app_tracer() -> trace.Tracer | None:
    tracer = _provider().get_tracer("rejoinder")
    return None if type(tracer) in (trace.ProxyTracer, trace.NoOpTracer) else tracer


class Span:
    """The current span, until it ends. It gets only the kind of an error, whose text may hold anything."""

    def __init__(
        self, tracer: trace.Tracer, operation: str, subject: str, attributes: dict[str, Any]
    ) -> None:
        kind = trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL
        attributes = _known({"gen_ai.operation.name": operation, **attributes})
        self._span = tracer.start_span(f"{operation} {subject}", kind=kind, attributes=attributes)
        self._token = context.attach(trace.set_span_in_context(self._span))
        self.is_recording = self._span.is_recording()

    def set(self, attributes: dict[str, Any]) -> None:
        self._span.set_attributes(_known(attributes))

    def end(self, error: str | None) -> None:
        if error:
            self._span.set_attribute("error.type", error)
            self._span.set_status(trace.StatusCode.ERROR)
        context.detach(self._token)
        self._span.end()


class RunTrace:
    """The span of a run, or of a resumed part of one, and those of its steps."""

    def __init__(
        self, tracer: trace.Tracer, journal: Journal, is_hidden: bool, has_output_hook: bool
    ) -> None:
        """A hidden run's spans have no content, even with the opt-in."""
        agent = journal.agent.ir
        self._tracer = tracer
        self._journal = journal
        self._names = {"gen_ai.agent.name": agent.name, "gen_ai.conversation.id": journal.session_id}
        self._span = self._start(
            "invoke_agent",
            agent.name,
            {
                "gen_ai.agent.description": agent.description or None,
                "gen_ai.output.type": "text" if agent.output.annotation is str else "json",
                "rejoinder.run_id": journal.run_id,
            },
        )
        self._content: Content | None = None
        opted_in = os.environ.get(_CONTENT_SWITCH, "").upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")
        if opted_in and self._span.is_recording and not is_hidden:
            self._content = Content(journal, has_output_hook)

    def _start(self, operation: str, subject: str, attributes: dict[str, Any]) -> Span:
        return Span(self._tracer, operation, subject, self._names | attributes)

    def end(self) -> None:
        journal = self._journal
        self._span.set({"rejoinder.status": journal.status})
        if self._content:
            self._span.set(self._content.of_run())
        self._span.end(journal.failure.kind if journal.failure else None)

    def start_tool(self, call: Call) -> Callable[[], None]:
        """Gives what ends the span, once the call has its result."""
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.description": None if call.private else call.tool.description or None,
        }
        return partial(self._end_tool, self._start("execute_tool", call.name, attributes), call)

    def _end_tool(self, span: Span, call: Call) -> None:
        if self._content:
            span.set(self._content.of_tool(call))
        span.end(None if call.phase == "done" else call.kind or "unknown")

    async def complete(self, model: Model, request: ModelRequest) -> AssistantMessage:
        """`model.complete`, in a span."""
        name, provider = getattr(model, "name", None), _provider_of(model)
        attributes = {
            "gen_ai.provider.name": provider or type(model).__name__,
            "gen_ai.request.model": name,
            **_asked_for(request),
        }
        span = self._start("chat", name or type(model).__name__, attributes)
        reply = billed = error = None
        try:
            reply = billed = await model.complete(_timing_first_chunk(request, span))
            span.set({"gen_ai.response.finish_reasons": [_finish_reason(reply)]})
            return reply
        except ModelError as raised:
            billed, error = raised.billed, str(raised.kind)
            raise
        except BaseException as raised:
            error = "cancelled" if isinstance(raised, asyncio.CancelledError) else type(raised).__name__
            raise
        finally:
            if billed and span.is_recording:
                span.set(_used_by(billed))
                if billed.provider and not provider:
                    span.set({"gen_ai.provider.name": _PROVIDERS.get(billed.provider, billed.provider)})
            if self._content:
                span.set(self._content.of_chat(request, reply))
            span.end(error)


def _provider_of(model: Model) -> str | None:
    """Known before the call for the built-in models, which have a server."""
    server = getattr(model, "server", None)
    if getattr(server, "vertex_publisher", None):
        return "gcp.vertex_ai"
    provider = getattr(server, "provider", "")
    return _PROVIDERS.get(provider, provider)


def _asked_for(request: ModelRequest) -> dict[str, Any]:
    return {
        "gen_ai.request.stream": True if request.on_delta else None,
        "gen_ai.request.max_tokens": request.settings.get("max_output_tokens"),
        "gen_ai.request.temperature": request.settings.get("temperature"),
        "gen_ai.request.top_p": request.settings.get("top_p"),
        "gen_ai.request.seed": request.settings.get("seed"),
        "gen_ai.output.type": None if request.offer.output_schema is None else "json",
    }


def _used_by(reply: AssistantMessage) -> dict[str, Any]:
    usage = reply.usage
    return {
        "gen_ai.response.model": reply.model,
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        "rejoinder.cost_usd": price(usage, reply.model, reply.provider),
    }


def _finish_reason(reply: AssistantMessage) -> str:
    return _FINISH_REASONS.get(reply.stop, "tool_call" if reply.calls else "stop")


def _timing_first_chunk(request: ModelRequest, span: Span) -> ModelRequest:
    if not (pass_on := request.on_delta):
        return request
    started, is_first = perf_counter(), True

    async def on_delta(kind: Literal["text", "thinking"], text: str) -> None:
        nonlocal is_first
        if is_first:
            is_first = False
            span.set({"gen_ai.response.time_to_first_chunk": perf_counter() - started})
        await pass_on(kind, text)

    return replace(request, on_delta=on_delta)


def _known(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}
