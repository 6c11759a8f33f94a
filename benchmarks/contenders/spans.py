"""One provider of spans for every contender. It counts them, and sends them nowhere."""

from contextlib import contextmanager

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult


class _Counter(SpanExporter):
    count = 0

    def export(self, spans):
        self.count += len(spans)
        return SpanExportResult.SUCCESS


@contextmanager
def traced(way):
    provider, counter, steps = TracerProvider(), _Counter(), []
    provider.add_span_processor(BatchSpanProcessor(counter))
    trace.set_tracer_provider(provider)
    with way() as work:
        yield lambda size: steps.append(size) or work(size)
    provider.shutdown()
    if counter.count < sum(steps):
        raise SystemExit(f"{sum(steps)} steps gave only {counter.count} spans")
