"""An OpenTelemetry provider that records spans and exports none."""

import os

from opentelemetry.sdk.trace import SpanProcessor, TracerProvider


def tracer_provider(notice):
    class Noticer(SpanProcessor):
        def on_end(self, span):
            notice(span)

    os.environ.pop("OTEL_SDK_DISABLED", None)  # every contender starts with it set
    provider = TracerProvider()
    provider.add_span_processor(Noticer())
    return provider
