"""MELRA's Python workflows, through the public API and with its defaults."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import melra
from benchmarks.work import (
    CONCURRENCY,
    DATABASE_URL,
    MAX_LIVE_RUNS,
    STEPS_IN_A_RUN,
    enter_in_ledger,
    read_ledger,
)

HOME = "home"
POLICY = '{"version": "2", "allowedCommands": ["git"], "deniedTraits": ["package-install"]}'


def open_engine(policy=None):
    return melra.Engine(HOME, policy=policy, database_url=os.environ.get(DATABASE_URL))


def is_in_ledger(number: int):
    return melra.Applied(number + 1) if number in read_ledger() else melra.NotApplied()


@melra.mutation
def change(number: int) -> int:
    return number + 1


@melra.read
def look(number: int) -> int:
    return number + 1


@melra.mutation
def enter(number: int) -> int:
    return enter_in_ledger(number)


@melra.mutation(check=is_in_ledger)
def enter_checked(number: int) -> int:
    return enter_in_ledger(number)


STEPS = {"mutations": change, "reads": look, "unchecked": enter, "checked": enter_checked}


@melra.workflow
def chain(kind: str, length: int, number: int = 0) -> int:
    step = STEPS[kind]
    for _ in range(length):
        number = step(number)
    return number


@melra.workflow
def fan_out(kind: str, width: int) -> list[int]:
    return STEPS[kind].map(range(width), concurrency=CONCURRENCY)


@melra.workflow
def then_ask(shape: str, size: int):
    result = {"chain": chain, "fan_out": fan_out}[shape].fn("mutations", size)
    melra.ask("Go on?")
    return result


@contextmanager
def one_run(workflow, kind, policy=None):
    with open_engine(policy) as engine:
        yield lambda size: engine.run(workflow, kind, size).result


def chain_under_a_policy():
    with open(path := "policy.json", "w") as file:
        file.write(POLICY)
    return one_run(chain, "mutations", path)


@contextmanager
def runs_on_threads(kind):
    def work(count):
        with ThreadPoolExecutor(MAX_LIVE_RUNS) as threads:
            runs = threads.map(partial(engine.run, chain, kind, STEPS_IN_A_RUN), range(count))
            return [run.result for run in runs]

    with open_engine() as engine:
        yield work


@contextmanager
def started_runs(kind):
    def work(count):
        handles = [engine.start(chain, kind, STEPS_IN_A_RUN, index) for index in range(count)]
        return [handle.wait().result for handle in handles]

    with open_engine() as engine:
        yield work


@contextmanager
def long_run(shape, resuming):
    """Runs up to a question, or answers it and resumes, which replays every step."""

    def work(size):
        run = engine.run(then_ask, shape, size, run_id="long")
        return run.result if resuming else None

    with open_engine() as engine:
        if resuming:
            engine.answer("long", "ask", "yes")
        yield work


@contextmanager
def pipeline(length, recovering, kind):
    """Running a known id again is how it is recovered."""
    with open_engine() as engine:
        try:
            result = engine.run(chain, kind, length, run_id="pipeline").result
        except melra.RecoveryRequired:
            result = None
        yield result


KINDS = ("mutations", "reads")
WAYS = {
    "chain": {
        **{kind: partial(one_run, chain, kind) for kind in KINDS},
        "policy file": chain_under_a_policy,
    },
    "fan_out": {kind: partial(one_run, fan_out, kind) for kind in KINDS},
    "runs": {
        **{kind: partial(runs_on_threads, kind) for kind in KINDS},
        "start": partial(started_runs, "mutations"),
    },
}
