"""LangGraph with its SQLite saver, which chooses WAL mode itself, and `durability="sync"`."""

import asyncio
import operator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from benchmarks.contenders import opened_on_a_loop, settings_of
from benchmarks.work import CONCURRENCY, STEPS_IN_A_RUN, enter_in_ledger

FILE = "langgraph.sqlite"
THREAD_IDS = count()


class Counting(TypedDict):
    number: int
    last: int


class Mapping(TypedDict):
    width: int
    results: Annotated[list[int], operator.add]


def step(state):
    return {"number": state["number"] + 1}


async def async_step(state):
    return step(state)


def repeating(node):
    def repeat(state):
        update = node(state)
        return Command(update=update, goto=END if update["number"] == state["last"] else "step")

    return repeat


def looping(saver, repeat):
    """One node that repeats: faster than a conditional edge, or a node for each step."""
    return StateGraph(Counting).add_node("step", repeat).add_edge(START, "step").compile(saver)


def sending(saver, item):
    graph = StateGraph(Mapping).add_node("item", item)
    graph.add_conditional_edges(START, lambda s: [Send("item", n) for n in range(s["width"])])
    return graph.compile(saver)


def short_chain(saver, node):
    nodes = [(f"n{n}", node) for n in range(STEPS_IN_A_RUN)]
    return StateGraph(Counting).add_sequence(nodes).add_edge(START, "n0").compile(saver)


def durably(thread_id=None, **config):
    thread = {"thread_id": thread_id or str(next(THREAD_IDS))}
    config = {"configurable": thread, "recursion_limit": 10_000_000, **config}
    return {"config": config, "durability": "sync"}


@contextmanager
def chain():
    with SqliteSaver.from_conn_string(FILE) as saver:
        graph = looping(saver, repeating(step))
        yield lambda length: graph.invoke({"number": 0, "last": length}, **durably())["number"]


@contextmanager
def sends():
    def work(width):
        return compiled.invoke({"width": width}, **durably(max_concurrency=CONCURRENCY))["results"]

    with SqliteSaver.from_conn_string(FILE) as saver:
        compiled = sending(saver, lambda number: {"results": [number + 1]})
        yield work


@contextmanager
def tasks():
    from langgraph.func import entrypoint, task  # Here, so that start-up does not pay for it.

    @task
    def item(number):
        return number + 1

    def fan_out(width):
        return [future.result() for future in [item(index) for index in range(width)]]

    with SqliteSaver.from_conn_string(FILE) as saver:
        workflow = entrypoint(checkpointer=saver)(fan_out)
        yield lambda width: workflow.invoke(width, **durably(max_concurrency=CONCURRENCY))


@contextmanager
def runs_on_threads():
    def run(index):
        return graph.invoke({"number": index}, **durably())["number"]

    def work(runs):
        with ThreadPoolExecutor(runs) as threads:
            return list(threads.map(run, range(runs)))

    with SqliteSaver.from_conn_string(FILE) as saver:
        graph = short_chain(saver, step)
        yield work


def on_a_loop(make_work):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    return opened_on_a_loop(AsyncSqliteSaver.from_conn_string(FILE), make_work)


def async_chain(saver):
    async def repeat(state):
        return plain(state)

    async def work(length):
        return (await graph.ainvoke({"number": 0, "last": length}, **durably()))["number"]

    plain, graph = repeating(step), looping(saver, repeat)
    return work


def async_sends(saver):
    async def item(number):
        return {"results": [number + 1]}

    async def work(width):
        state = await graph.ainvoke({"width": width}, **durably(max_concurrency=CONCURRENCY))
        return state["results"]

    graph = sending(saver, item)
    return work


def async_tasks(saver):
    from langgraph.func import entrypoint, task

    @task
    async def item(number):
        return number + 1

    @entrypoint(checkpointer=saver)
    async def fan_out(width):
        return await asyncio.gather(*map(item, range(width)))

    return lambda width: fan_out.ainvoke(width, **durably(max_concurrency=CONCURRENCY))


def gathered_runs(saver):
    async def work(runs):
        started = (graph.ainvoke({"number": index}, **durably()) for index in range(runs))
        return [state["number"] for state in await asyncio.gather(*started)]

    graph = short_chain(saver, async_step)
    return work


@contextmanager
def pipeline(length, recovering):
    """With no input, a thread goes on from its last checkpoint."""
    with SqliteSaver.from_conn_string(FILE) as saver:
        graph = looping(
            saver, repeating(lambda state: {"number": enter_in_ledger(state["number"])})
        )
        given = None if recovering else {"number": 0, "last": length}
        yield graph.invoke(given, **durably("pipeline"))["number"]


def sqlite_settings():
    with SqliteSaver.from_conn_string(FILE) as saver:
        saver.setup()
        return settings_of(saver.conn.execute)


# A chain of `@task` calls is not here: its results are saved in the background, whatever the
# durability, so a step can begin before the one before it is on disk.
WAYS = {
    "chain": {"graph": chain, "async graph": partial(on_a_loop, async_chain)},
    "fan_out": {
        "Send": sends,
        "tasks": tasks,
        "async Send": partial(on_a_loop, async_sends),
        "async tasks": partial(on_a_loop, async_tasks),
    },
    "runs": {"threads": runs_on_threads, "async": partial(on_a_loop, gathered_runs)},
}
