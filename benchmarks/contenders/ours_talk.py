"""MELRA's children, messages and updates, through the public API and with its defaults."""

import asyncio
import threading
import time
from contextlib import contextmanager

import melra
from benchmarks.contenders.ours import change, open_engine
from benchmarks.contenders.ours_queue import POLL_SECONDS, change_async, tell_the_time
from benchmarks.talk import PATIENCE_SECONDS, reply_to, spoken, spoken_async
from benchmarks.work import WARM_UP_SIZE

_ENDS = ("verified_complete", "failed", "suspended")
_handled, _has_handled = [0], threading.Condition()


def ways(row):
    return ["plain", "async"]


def await_handled(count):
    with _has_handled:
        if not _has_handled.wait_for(lambda: _handled[0] >= count, PATIENCE_SECONDS):
            raise SystemExit(f"the loop stopped after {_handled[0]:,} messages")


@melra.mutation
def handle(number: int, count: int) -> int:
    """The count goes wrong if a message is lost, repeated or out of order."""
    with _has_handled:
        _handled[0] += 1
        _has_handled.notify()
    return count + (number == count)


@melra.mutation
async def handle_async(number: int, count: int) -> int:
    return handle.fn(number, count)


@melra.read
def generate(size: int, per_second: float) -> None:
    for token in spoken(size, per_second):
        melra.emit("token", token)


@melra.read
async def generate_async(size: int, per_second: float) -> None:
    async for token in spoken_async(size, per_second):
        melra.emit("token", token)


@melra.read
def model(messages: list[str]) -> str:
    return reply_to(messages)


@melra.read
async def model_async(messages: list[str]) -> str:
    return reply_to(messages)


@melra.workflow
def child(number: int) -> int:
    return change(number)


@melra.workflow
async def child_async(number: int) -> int:
    return await change_async(number)


@melra.workflow
def parent(size: int) -> list[int]:
    children = [melra.spawn(child, number) for number in range(size)]
    return [each.result() for each in children]


@melra.workflow
async def parent_async(size: int) -> list[int]:
    spawns = (melra.spawn(child_async, number) for number in range(size))
    return await asyncio.gather(*(each.result() for each in await asyncio.gather(*spawns)))


@melra.workflow
def ping(size: int) -> tuple[int, float]:
    number = 0
    for trip in range(WARM_UP_SIZE + size):
        if trip == WARM_UP_SIZE:
            began = tell_the_time()
        melra.send("pong", "number", number)
        number = melra.receive("number").value
    return number, tell_the_time() - began


@melra.workflow
async def ping_async(size: int) -> tuple[int, float]:
    number = 0
    for trip in range(WARM_UP_SIZE + size):
        if trip == WARM_UP_SIZE:
            began = tell_the_time()
        await melra.send("pong", "number", number)
        number = (await melra.receive("number")).value
    return number, tell_the_time() - began


@melra.workflow
def pong(size: int) -> None:
    for _ in range(WARM_UP_SIZE + size):
        melra.send("ping", "number", melra.receive("number").value + 1)


@melra.workflow
async def pong_async(size: int) -> None:
    for _ in range(WARM_UP_SIZE + size):
        await melra.send("ping", "number", (await melra.receive("number")).value + 1)


@melra.workflow
def speak(size: int, per_second: float) -> None:
    melra.receive("go")
    generate(size, per_second)


@melra.workflow
async def speak_async(size: int, per_second: float) -> None:
    await melra.receive("go")
    await generate_async(size, per_second)


@melra.workflow
def listen(per_history: int, count: int) -> int:
    for _ in range(per_history):
        if (message := melra.receive("number", "stop")).topic == "stop":
            return count
        count = handle(message.value, count)
    return melra.continue_as_new(per_history, count)


@melra.workflow
async def listen_async(per_history: int, count: int) -> int:
    for _ in range(per_history):
        if (message := await melra.receive("number", "stop")).topic == "stop":
            return count
        count = await handle_async(message.value, count)
    return melra.continue_as_new(per_history, count)


@melra.workflow
def agent(turns: int) -> int:
    messages = []
    for _ in range(turns):
        messages.append(model(messages))
    return sum(map(len, messages))


@melra.workflow
async def agent_async(turns: int) -> int:
    messages = []
    for _ in range(turns):
        messages.append(await model_async(messages))
    return sum(map(len, messages))


class Session:
    def __init__(self, engine, way):
        self.engine, self._suffix = engine, "_async" if way == "async" else ""
        self.send = engine.send

    def run(self, name, *args):
        return self.engine.run(globals()[name + self._suffix], *args).result

    def start(self, name, *args):
        self.engine.start(globals()[name + self._suffix], *args, run_id=name)

    def result(self, name):
        # A handle's `wait` would return as soon as the run waits for a message.
        while not any(self.engine.runs(status, name=name + self._suffix) for status in _ENDS):
            time.sleep(POLL_SECONDS)
        return self.engine.get(name).result

    def follow(self, name):
        return (update.value for update in self.engine.follow(name))


@contextmanager
def session(way):
    with open_engine() as engine:
        yield Session(engine, way)
