"""DBOS's chain, with its spans."""

from functools import partial

from benchmarks.contenders import dbos
from benchmarks.contenders.spans import traced

WAYS = {"chain": {"spans": partial(traced, partial(dbos.launched, dbos.chain, enable_otlp=True))}}
