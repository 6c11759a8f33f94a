"""MELRA's chain, with each way of seeing what it does."""

import logging
from contextlib import closing, contextmanager
from functools import partial

import melra
from benchmarks.contenders import ours

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)


@melra.mutation
def say(number: int) -> int:
    log.info("step %d has something to say, in a line of an ordinary length", number)
    return number + 1


ours.STEPS["saying"] = say


def with_spans():
    from benchmarks.contenders.spans import traced

    return traced(partial(ours.one_run, ours.chain, "mutations"))


@contextmanager
def with_metrics():
    from melra.api.metrics import Metrics

    with ours.open_engine() as engine, closing(Metrics()) as metrics:
        metrics.watch(engine._embedding.runtime)
        yield lambda size: engine.run(ours.chain, "mutations", size).result


WAYS = {
    "chain": {
        "nothing": partial(ours.one_run, ours.chain, "mutations"),
        "a line": partial(ours.one_run, ours.chain, "saying"),
        "spans": with_spans,
        "metrics": with_metrics,
    }
}
