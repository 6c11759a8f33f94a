"""MELRA's async workflows and steps, under `AsyncEngine` with its defaults."""

import asyncio
import os
from functools import partial

import melra
from benchmarks.contenders import opened_on_a_loop
from benchmarks.contenders.ours import HOME
from benchmarks.work import CONCURRENCY, DATABASE_URL, STEPS_IN_A_RUN


@melra.mutation
async def change(number: int) -> int:
    return number + 1


@melra.workflow
async def chain(length: int, number: int = 0) -> int:
    for _ in range(length):
        number = await change(number)
    return number


@melra.workflow
async def fan_out(width: int) -> list[int]:
    return await change.map(range(width), concurrency=CONCURRENCY)


async def one_run(workflow, engine, size):
    return (await engine.run(workflow, size)).result


async def gathered_runs(engine, count):
    runs = (engine.run(chain, STEPS_IN_A_RUN, index) for index in range(count))
    return [run.result for run in await asyncio.gather(*runs)]


def opened(work):
    engine = melra.AsyncEngine(HOME, database_url=os.environ.get(DATABASE_URL))
    return opened_on_a_loop(engine, lambda engine: partial(work, engine))


WAYS = {
    "chain": {"mutations": partial(opened, partial(one_run, chain))},
    "fan_out": {"mutations": partial(opened, partial(one_run, fan_out))},
    "runs": {"mutations": partial(opened, gathered_runs)},
}
