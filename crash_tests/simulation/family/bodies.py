"""The workflows that act a script out. Each history ends by telling all that its body has met."""

import asyncio
from contextlib import nullcontext, suppress

import melra
from crash_tests.simulation import calls, limits
from crash_tests.simulation.family import cast
from crash_tests.simulation.store import RUN_ID
from crash_tests.simulation.threads import this_process


def _look():
    """What it gives goes into later steps' arguments, so a fork may call those in another way."""
    process = this_process()
    melra.emit("attempt", next(process.host.task_ids))
    calls.call(melra.step_key())
    return int(process.host.choices.chance(0.3))


async def _async_look():
    return _look()


_LOOKS = {
    is_async: melra.read(name=f"read.look_{is_async}", retries=2)(
        _async_look if is_async else _look
    )
    for is_async in (False, True)
}


class _Part:
    """One pass through one history."""

    def __init__(self, role, number):
        self._scripts = this_process().host.program.scripts
        self._role, self._number, self._script = role, number, self._scripts[role]
        self.stages = self._script.rounds[number]
        self._children, self._seen = {}, 0
        self._told = {"role": role, "messages": [], "results": {}, "updates": []}

    def call(self, line):
        """What it gives is to be awaited in an async body, unless it is None."""
        child = self._children.get(line.subject)
        match line.kind:
            case cast.STEP:
                return line.subject(f"{self._seen} {line.label}")
            case cast.LOOK:
                return _LOOKS[self._script.is_async]()
            case cast.SPAWN:
                workflow = workflow_for(self._scripts[line.subject]).options(**line.options)
                return melra.spawn(workflow, line.subject, 0)
            case cast.JOIN:
                return child and child.result()
            case cast.SEND:
                return melra.send(child.id if child else RUN_ID, value=line.label, **line.options)
            case cast.RECEIVE:
                return melra.receive(*line.subject, **line.options)
            case cast.EMIT:
                self._told["updates"].append(line.label)
                return melra.emit("body", line.label)
            case cast.SLEEP:
                return melra.sleep(line.subject)
            case cast.ASK:
                return melra.ask("?", name=line.subject)

    def note(self, line, value):
        if line.kind == cast.LOOK:
            self._seen = value
        elif line.kind == cast.SPAWN:
            self._children[line.subject] = value
        elif line.kind == cast.JOIN and value:
            self._told["results"][self._children[line.subject].id] = value
        elif line.kind == cast.RECEIVE:
            self._told["messages"].append(value.value)

    def end(self):
        if self._number + 1 < len(self._script.rounds):
            melra.continue_as_new(self._role, self._number + 1, self._told)
        if self._script.fails:
            raise melra.Fail
        return self._told


def _plain_body(role, number, told=None):
    part = _Part(role, number)
    for stage in part.stages:
        for line in stage:
            with _catching(line):
                part.note(line, part.call(line))
    return part.end()


async def _async_body(role, number, told=None):
    this_process().body_loops.append(asyncio.get_running_loop())
    part = _Part(role, number)
    for stage in part.stages:
        await asyncio.gather(*(_await(part, line) for line in stage))
    return part.end()


async def _await(part, line):
    with _catching(line), suppress(*[TimeoutError] * bool(line.patience)):
        async with asyncio.timeout(line.patience):
            await (_race if line.kind == cast.RACE else _make)(part, line)


async def _make(part, line):
    if (call := part.call(line)) is not None:
        part.note(line, await call)


async def _race(part, line):
    """The loser is cancelled, and may have taken its message by then."""
    receives = (line._replace(kind=cast.RECEIVE, subject=(each,)) for each in cast.TOPICS)
    tasks = [asyncio.ensure_future(_make(part, each)) for each in receives]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()


def _catching(line):
    return suppress(Exception) if line.caught else nullcontext()


_WORKFLOWS = {
    (is_async, is_limited): melra.workflow(
        name=("async" if is_async else "plain") + "_limited" * is_limited + "_member",
        limit=[limits.OF_RUNS] * is_limited,
    )(_async_body if is_async else _plain_body)
    for is_async in (False, True)
    for is_limited in (False, True)
}


def workflow_for(script):
    return _WORKFLOWS[script.is_async, script.is_limited]
