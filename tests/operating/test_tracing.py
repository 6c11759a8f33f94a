"""Spans, as a collector receives them from real processes."""

import json
import sys
from collections import Counter

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.http.provider import reply
from tests.support.documents import definition, info, node
from tests.support.machine import until

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
CARD = "4242-4242-4242-4242"
APP = """\
import os, time
import melra
from opentelemetry import trace

@melra.read
async def price(card: str) -> int:
    with trace.get_tracer("shop").start_as_current_span("query"):
        return 1

@melra.mutation(check=lambda card: melra.Applied(None))
def charge(card: str) -> None:
    with trace.get_tracer("shop").start_as_current_span("request"):
        pass
    while not os.path.exists("charge.go"):
        time.sleep(0.005)

@melra.read(retries=0)
def ship(card: str) -> None:
    if not os.path.exists("ship.go"):
        raise ValueError(f"{card} is unknown")

@melra.workflow
def shipping(card: str) -> None:
    ship(card)

@melra.workflow
async def order(card: str) -> None:
    await price(card)
    charge(card)
    await (await melra.spawn(shipping, card)).result()

@melra.workflow
def asking() -> None:
    melra.ask("Go on?")
"""
# An application that sets up its own provider, after it has opened its engine.
EMBEDDED = """\
import asyncio, json, sys
import melra, shop
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling

class Printer(SpanProcessor):
    def on_end(self, span):
        print(json.dumps([span.name, span.context.trace_id, span.context.span_id,
                          span.parent and span.parent.span_id]))

async def main():
    async with melra.AsyncEngine() as engine:
        ratio = 0.25 if sys.argv[1] == "sampled" else 1
        provider = TracerProvider(sampling.ParentBasedTraceIdRatio(ratio))
        if sys.argv[1] == "broken":
            provider.sampler.should_sample = lambda *_: {}["a bug"]
        provider.add_span_processor(Printer())
        trace.set_tracer_provider(provider)
        if sys.argv[1] == "within":
            with trace.get_tracer("web").start_as_current_span("POST /ship"):
                await engine.run(shop.shipping, "card")
        else:
            for _ in range(60 if sys.argv[1] == "sampled" else 2):
                await engine.run(shop.shipping, "card")

asyncio.run(main())
"""


class Collector:
    def __init__(self, provider):
        self._provider = provider
        provider.on("POST /v1/traces", reply(200))

    @property
    def spans(self):
        requests = [ExportTraceServiceRequest.FromString(c.body) for c in self._provider.calls[:]]
        scopes = [s for r in requests for each in r.resource_spans for s in each.scope_spans]
        return [span for scope in scopes for span in scope.spans]

    def tree(self):
        names = {span.span_id: span.name for span in self.spans} | {bytes.fromhex(CALLER): "caller"}
        assert len(names) == len(self.spans) + 1, "a span was given twice"
        return Counter((names.get(span.parent_span_id), span.name) for span in self.spans)

    def named(self, name):
        return [span for span in self.spans if span.name == name]


@pytest.fixture(autouse=True)
def _shop(machine):
    (machine.work / "shop.py").write_text(APP)


@pytest.fixture
def collector(machine, provider):
    machine.env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": provider.url, "OTEL_BSP_SCHEDULE_DELAY": "5"}
    return Collector(provider)


def command(machine, *args, exit=0):
    """In a process of its own, since a provider is set for good."""
    return machine.melra(*args, exit=exit, input="")


def test_a_run_joins_its_callers_trace_across_a_queue_and_a_kill(machine, collector):
    machine.env["TRACEPARENT"] = f"00-{TRACE}-{CALLER}-01"
    command(machine, "workflow", "enqueue", "shop.py:order", "--id", "o", "--set", f"card={CARD}")
    machine.env["TRACEPARENT"] = f"00-{'1' * 32}-{'1' * 16}-01"  # No run is to join a worker's.
    worker = machine.worker_process("--app", "shop.py")
    until(lambda: collector.named("request") and collector.named("price"))
    worker.kill()
    machine.worker_process("--app", "shop.py")
    until(lambda: collector.named("order"))

    assert collector.tree() == {
        ("caller", "order"): 1,
        ("order", "price"): 1,
        ("price", "query"): 1,
        ("order", "charge"): 1,
        ("charge", "request"): 1,
        ("order", "shipping"): 1,
        ("shipping", "ship"): 1,
    }
    (order,), (charge,), (ship,) = map(collector.named, ("order", "charge", "ship"))
    assert order.start_time_unix_nano <= charge.start_time_unix_nano < ship.start_time_unix_nano
    assert ship.end_time_unix_nano <= order.end_time_unix_nano
    facts = {
        each.key: each.value.string_value or each.value.int_value for each in charge.attributes
    }
    assert facts.items() >= {"melra.run.id": "o", "melra.node.id": "charge#1"}.items()
    assert (facts["melra.attempt"], facts["error.type"]) == (1, "interrupted")
    assert ship.status.message == "ValueError: [redacted] is unknown"
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE}
    assert CARD not in str(collector.spans)


def test_each_retry_is_a_span_and_a_run_with_no_caller_begins_a_trace(machine, collector):
    command(machine, "workflow", "run", "shop.py:shipping", "--id", "s", "--set", "card=c", exit=2)
    machine.release("ship")
    command(machine, "workflow", "retry", "s", "--app", "shop.py")
    assert collector.tree() == {(None, "shipping"): 2, ("shipping", "ship"): 2}
    assert [span.status.code for span in collector.named("shipping")] == [2, 0]
    assert [span.parent_span_id for span in collector.named("shipping")] == [b"", b""]
    assert len({span.trace_id for span in collector.spans}) == 1


def test_definitions_lone_tasks_and_cancels_have_spans_unless_the_caller_is_unsampled(
    machine, collector
):
    flow = machine.save(definition(node("look", info()), name="looking"))
    machine.env["TRACEPARENT"] = f"00-{TRACE}-{CALLER}-00"
    command(machine, "workflow", "run", flow)
    assert collector.spans == []
    machine.env["TRACEPARENT"] = f"00-{TRACE}-{CALLER}-01"
    command(machine, "workflow", "run", flow)
    command(machine, "run", "--request", machine.save(info()))
    command(machine, "workflow", "run", "shop.py:asking", "--id", "a", exit=4)
    command(machine, "workflow", "abandon", "a", "--reason", "late")
    assert collector.tree().keys() == {
        ("caller", "looking"),
        ("looking", "look"),
        ("caller", "system.info"),
        ("caller", "asking"),
    }


def embedded(machine, how):
    machine.release("ship")
    (machine.work / "web.py").write_text(EMBEDDED)
    done = machine.call(how, program=[sys.executable, "web.py"])
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_an_applications_own_provider_and_current_span_are_used(machine):
    (step, run, request), _ = embedded(machine, "within")
    assert [step[0], run[0], request[0]] == ["ship", "shipping", "POST /ship"]
    assert (step[3], run[3]) == (run[2], request[2])


def test_a_sampler_keeps_or_drops_a_run_whole(machine):
    spans, _ = embedded(machine, "sampled")
    by_trace = Counter(trace_id for _, trace_id, *_ in spans)
    assert set(by_trace.values()) == {2}
    assert len(by_trace) < 45


def test_a_sampler_that_raises_stops_no_run_and_is_reported_once(machine):
    _, warnings = embedded(machine, "broken")
    assert warnings.count("spans or metrics are being lost: KeyError('a bug')") == 1
    assert machine.melra("workflow", "list", "--status", "verified_complete")["workflows"][1]
