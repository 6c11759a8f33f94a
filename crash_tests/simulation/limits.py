"""The limits of steps and runs, as an author declares them and as the judge knows them."""

from typing import NamedTuple

import melra


class Terms(NamedTuple):
    concurrency: int | None = None
    rate: int | None = None
    per: float = 1
    is_keyed: bool = False


TERMS = {
    "one": Terms(concurrency=1),
    "two": Terms(concurrency=2),
    "keyed": Terms(concurrency=1, is_keyed=True),
    "rate": Terms(rate=2, per=0.7),
    "both": Terms(concurrency=2, rate=1, per=0.3, is_keyed=True),
}
MIXES = (*TERMS, "one_two", "one_keyed", "rate_one", "rate_two_keyed", "keyed_both")
OF_RUNS = melra.Limit("runs", concurrency=1)


def key_of(argument):
    return ord(str(argument)[-1]) % 2


_DECLARED = {
    name: melra.Limit(name, its.concurrency, its.rate, its.per, key_of if its.is_keyed else None)
    for name, its in TERMS.items()
}


def names_in(mix):
    return mix.split("_") if mix else []


def either_way(choices, mix):
    """Two steps that name the same limits in opposite orders must not deadlock."""
    return choices.pick((mix, "_".join(reversed(names_in(mix)))))


def declared(mix):
    return [_DECLARED[name] for name in names_in(mix)]
