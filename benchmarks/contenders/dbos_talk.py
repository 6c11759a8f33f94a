"""DBOS's children, messages and streams. A way is a form of workflow, and its settings."""

import asyncio
import os
import time
from contextlib import contextmanager
from functools import partial
from itertools import product

from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import dbos
from benchmarks.contenders.dbos_queue import QUEUE, tell_the_time
from benchmarks.talk import PATIENCE_SECONDS, reply_to, spoken, spoken_async
from benchmarks.work import CONCURRENCY, DATABASE_URL, WARM_UP_SIZE

# How often it polls SQLite, or for how long it gathers NOTIFYs on PostgreSQL. The first is the
# least that it allows, and the second leaves more of the processor to the work.
INTERVALS = {"1 ms": 0.001, "10 ms": 0.01}


def ways(row):
    forms = ["plain", "async", *(["queued", "gathered"] if row == "children" else [])]
    intervals = ["10 ms"] if row in ("children", "history") else INTERVALS
    pools = [""] if DATABASE_URL in os.environ else ["", ", one connection"]
    return [f"{form}, {every}{pool}" for form, every, pool in product(forms, intervals, pools)]


@DBOS.step()
async def tell_the_time_async():
    return time.monotonic()


# From a step, a write to a stream is not recorded as a step of its own too.
@DBOS.step()
def generate(size, per_second):
    for token in spoken(size, per_second):
        DBOS.write_stream("token", token)


@DBOS.step()
async def generate_async(size, per_second):
    async for token in spoken_async(size, per_second):
        await DBOS.write_stream_async("token", token)


@DBOS.step()
def model(messages):
    return reply_to(messages)


@DBOS.step()
async def model_async(messages):
    return reply_to(messages)


@DBOS.workflow()
def parent_plain(size):
    children = [DBOS.start_workflow(dbos.chain, 1, number) for number in range(size)]
    return [each.get_result(polling_interval_sec=dbos.POLL_SECONDS) for each in children]


@DBOS.workflow()
def parent_queued(size):
    children = [DBOS.enqueue_workflow(QUEUE, dbos.chain, 1, number) for number in range(size)]
    return [each.get_result(polling_interval_sec=dbos.POLL_SECONDS) for each in children]


@DBOS.workflow()
async def parent_async(size):
    start = partial(DBOS.start_workflow_async, dbos.async_chain, 1)
    children = [await start(number) for number in range(size)]
    return [await each.get_result(polling_interval_sec=dbos.POLL_SECONDS) for each in children]


@DBOS.workflow()
async def parent_gathered(size):
    """A workflow that another one calls is a child too, with a record of its own."""
    return await asyncio.gather(*(dbos.async_chain(1, number) for number in range(size)))


@DBOS.workflow()
def ping_plain(size):
    number = 0
    for trip in range(WARM_UP_SIZE + size):
        if trip == WARM_UP_SIZE:
            began = tell_the_time()
        DBOS.send("pong", number, "number")
        number = DBOS.recv("number", PATIENCE_SECONDS)
    return number, tell_the_time() - began


@DBOS.workflow()
async def ping_async(size):
    number = 0
    for trip in range(WARM_UP_SIZE + size):
        if trip == WARM_UP_SIZE:
            began = await tell_the_time_async()
        await DBOS.send_async("pong", number, "number")
        number = await DBOS.recv_async("number", PATIENCE_SECONDS)
    return number, await tell_the_time_async() - began


@DBOS.workflow()
def pong_plain(size):
    for _ in range(WARM_UP_SIZE + size):
        DBOS.send("ping", DBOS.recv("number", PATIENCE_SECONDS) + 1, "number")


@DBOS.workflow()
async def pong_async(size):
    for _ in range(WARM_UP_SIZE + size):
        number = await DBOS.recv_async("number", PATIENCE_SECONDS)
        await DBOS.send_async("ping", number + 1, "number")


@DBOS.workflow()
def speak_plain(size, per_second):
    DBOS.recv("go", PATIENCE_SECONDS)
    generate(size, per_second)
    DBOS.close_stream("token")


@DBOS.workflow()
async def speak_async(size, per_second):
    await DBOS.recv_async("go", PATIENCE_SECONDS)
    await generate_async(size, per_second)
    await DBOS.close_stream_async("token")


@DBOS.workflow()
def agent_plain(turns):
    messages = []
    for _ in range(turns):
        messages.append(model(messages))
    return sum(map(len, messages))


@DBOS.workflow()
async def agent_async(turns):
    messages = []
    for _ in range(turns):
        messages.append(await model_async(messages))
    return sum(map(len, messages))


class Session:
    def __init__(self, form):
        self._form, self._handles = form, {}

    def run(self, name, *args):
        return self._start(name, *args).get_result(polling_interval_sec=dbos.POLL_SECONDS)

    def start(self, name, *args):
        with SetWorkflowID(name):
            self._handles[name] = self._start(name, *args)

    def result(self, name):
        return self._handles[name].get_result(polling_interval_sec=dbos.POLL_SECONDS)

    def send(self, name, topic, value):
        DBOS.send(name, value, topic)

    def follow(self, name):
        return DBOS.read_stream(name, "token")

    def _start(self, name, *args):
        return DBOS.start_workflow(globals()[f"{name}_{self._form}"], *args)


@contextmanager
def session(way):
    form, every, *has_one_connection = way.split(", ")
    with dbos.launched(
        executor_id=str(os.getpid()),  # Otherwise it would recover its partner's run.
        notification_listener_polling_interval_sec=INTERVALS[every],
        notification_coalesce_sec=INTERVALS[every],
        **(dbos.ONE_CONNECTION if has_one_connection else {}),
    ):
        if form == "queued":
            DBOS.register_queue(QUEUE, worker_concurrency=CONCURRENCY, polling_interval_sec=0.025)
        yield Session(form)
