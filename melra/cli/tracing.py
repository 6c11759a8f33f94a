"""OpenTelemetry under the command, set up from its standard variables."""

import os
from collections.abc import Callable

from melra.extras import is_installed

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
_TIMEOUTS = ("OTEL_EXPORTER_OTLP_TIMEOUT", "OTEL_EXPORTER_OTLP_TRACES_TIMEOUT")
_EXPORT_SECONDS = 2  # A command waits that long at its end, if the collector is down.


def exporting() -> Callable[[], None] | None:
    """What sets it up, if it is wanted. A cluster may set those variables for all that it runs."""
    is_wanted = any(map(os.environ.get, _ENDPOINTS)) and os.getenv("OTEL_TRACES_EXPORTER") != "none"
    return _export_unless_the_app_does if is_wanted and is_installed("otel") else None


def join_the_callers_trace() -> None:
    """A pipeline that is traced names its span in TRACEPARENT."""
    if "TRACEPARENT" in os.environ and is_installed("otel"):
        from opentelemetry import context
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        headers = {name: os.getenv(name.upper(), "") for name in ("traceparent", "tracestate")}
        context.attach(TraceContextTextMapPropagator().extract(headers))


def _export_unless_the_app_does() -> None:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        named = Resource.create({"service.name": "melra"}).merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=named)
        is_timed = any(map(os.environ.get, _TIMEOUTS))
        exporter = OTLPSpanExporter(timeout=None if is_timed else _EXPORT_SECONDS)
        provider.add_span_processor(BatchSpanProcessor(exporter))
        trace.set_tracer_provider(provider)
