"""DBOS on PostgreSQL, or on SQLite with the file in WAL mode, which is its faster setting."""

import asyncio
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial

import sqlalchemy
from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import settings_of
from benchmarks.work import CONCURRENCY, DATABASE_URL, STEPS_IN_A_RUN, enter_in_ledger

FILE = "dbos.sqlite"
POLL_SECONDS = 0.01  # Its default of a second would be most of what is measured.


@DBOS.step()
def step(number):
    return number + 1


@DBOS.step()
async def async_step(number):
    return number + 1


@DBOS.step()
def enter(number):
    return enter_in_ledger(number)


@DBOS.workflow()
def chain(length, number=0):
    for _ in range(length):
        number = step(number)
    return number


@DBOS.workflow()
async def async_chain(length, number=0):
    for _ in range(length):
        number = await async_step(number)
    return number


@DBOS.workflow()
def ledger_chain(length):
    number = 0
    for _ in range(length):
        number = enter(number)
    return number


@DBOS.workflow()
async def gathered_steps(width):
    places = asyncio.Semaphore(CONCURRENCY)

    async def in_turn(index):
        async with places:
            return await async_step(index)

    return await asyncio.gather(*map(in_turn, range(width)))


def started_runs(count):
    handles = [DBOS.start_workflow(chain, STEPS_IN_A_RUN, index) for index in range(count)]
    return [handle.get_result() for handle in handles]


def runs_on_threads(count):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(partial(chain, STEPS_IN_A_RUN), range(count)))


async def gathered_runs(count):
    return await asyncio.gather(*(async_chain(STEPS_IN_A_RUN, index) for index in range(count)))


async def started_async_runs(count):
    start = partial(DBOS.start_workflow_async, async_chain, STEPS_IN_A_RUN)
    return [await each.get_result() for each in await asyncio.gather(*map(start, range(count)))]


@contextmanager
def launched(work=None, **config):
    with closing(sqlite3.connect(FILE)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    quiet = {"enable_otlp": False, "log_level": "ERROR"}
    url = os.environ.get(DATABASE_URL, f"sqlite:///{FILE}")
    DBOS(config={"name": "bench", "system_database_url": url, **quiet, **config})
    DBOS.launch()
    try:
        yield work
    finally:
        DBOS.destroy()


@contextmanager
def on_a_loop(work, **config):
    with asyncio.Runner() as runner, launched(**config):
        yield lambda size: runner.run(work(size))


@contextmanager
def pipeline(length, recovering):
    """Launching recovers what was pending."""
    with launched():
        if recovering:
            yield DBOS.retrieve_workflow("pipeline").get_result(polling_interval_sec=POLL_SECONDS)
        else:
            with SetWorkflowID("pipeline"):
                yield ledger_chain(length)


def sqlite_settings():
    found = []

    @sqlalchemy.event.listens_for(sqlalchemy.Engine, "checkin")
    def ask(connection, _):
        found.append(settings_of(connection.execute))

    with launched():
        chain(1)
        return found[-1]


# With one connection, writers queue in the pool and do not sleep in SQLite's busy handler.
ONE_CONNECTION = {"sys_db_pool_size": 1}
# Child workflows and queues are slower for a map.
WAYS = {
    "chain": {"steps": partial(launched, chain), "async steps": partial(on_a_loop, async_chain)},
    "fan_out": {
        "async steps": partial(on_a_loop, gathered_steps),
        "async steps, one connection": partial(on_a_loop, gathered_steps, **ONE_CONNECTION),
    },
    "runs": {
        "start_workflow": partial(launched, started_runs),
        "start_workflow, one connection": partial(launched, started_runs, **ONE_CONNECTION),
        "threads": partial(launched, runs_on_threads),
        "threads, one connection": partial(launched, runs_on_threads, **ONE_CONNECTION),
        "async": partial(on_a_loop, gathered_runs),
        "async, one connection": partial(on_a_loop, gathered_runs, **ONE_CONNECTION),
        "start_workflow_async": partial(on_a_loop, started_async_runs),
        "start_workflow_async, one connection": partial(
            on_a_loop, started_async_runs, **ONE_CONNECTION
        ),
    },
}
# On PostgreSQL it does not start with one connection.
SQLITE_ONLY = [way for ways in WAYS.values() for way in ways if "one connection" in way]
