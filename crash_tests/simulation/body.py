"""A program: what its body is to call, and the two workflows that do so."""

import asyncio
from contextlib import nullcontext, suppress
from functools import partial
from typing import NamedTuple

import melra
from crash_tests.simulation import graphs, limits, requests, rivals, steps
from crash_tests.simulation.requests import IDEMPOTENT, READ
from crash_tests.simulation.threads import this_process

_WAIT_SECONDS = (0.5, 2)  # a body stays on its thread for the first, and may unwind for the second
_PATIENCE_SECONDS = 0.1
BUG, RETURN = "a bug", "a return"


class Call(NamedTuple):
    name: str
    make: object
    is_question: bool
    caught: bool  # the body goes on if it fails
    impatient: bool  # an async body cancels it after a while


class Edit(NamedTuple):
    """What has been put into the body, and ahead of which stage."""

    what: str
    stage: int


class Program:
    """Its stages come in order. An async body makes the calls of one side by side."""

    def __init__(self, choices):
        self.is_async = choices.chance(0.6)
        self.workflow = async_body if self.is_async else plain_body
        self.edit = None
        self.stages = []
        self.can_be_shared = True  # among hosts, as it has no local effect
        # Few, so that calls meet in them.
        self.mixes = [choices.pick(limits.MIXES) for _ in range(choices.pick((0, 0, 1, 1, 2)))]
        self.rivals = rivals.draw(choices, self.mixes) if self.mixes else {}
        for name in graphs.names(choices):
            call = self._call(choices, name)
            if self.stages and choices.chance(0.4):
                self.stages[-1].append(call)
            else:
                self.stages.append([call])

    @property
    def questions(self):
        return [call.name for stage in self.stages for call in stage if call.is_question]

    def as_edited(self):
        edit = self.edit
        yield from self.stages[: edit and edit.stage]
        if edit and edit.what == BUG:
            raise NameError("the body has a bug")

    def _call(self, choices, name):
        kind = choices.weighted(_CALLS_THAT_MEET if self.mixes else _CALLS)
        make = kind(choices, name, self)
        self.can_be_shared &= kind is not _effect
        return Call(name, make, kind is _ask, choices.chance(0.3), choices.chance(0.2))


def _step(choices, name, program):
    return partial(_any_step(choices, program), name)


def _map(choices, name, program):
    items = [f"{name}.{number}" for number in range(choices.pick((2, 3)))]
    return partial(_any_step(choices, program).map, items, concurrency=choices.pick((1, 2, 3)))


def _effect(choices, name, program):
    kind, questions = choices.weighted(requests.KINDS), choices.weighted(requests.QUESTIONS)
    return partial(melra.effect, requests.written(kind, name, questions))


def _ask(choices, name, program):
    return partial(melra.ask, "?", name=name, timeout=choices.pick((None, *_WAIT_SECONDS)))


def _sleep(choices, name, program):
    return partial(melra.sleep, choices.pick(_WAIT_SECONDS))


def _any_step(choices, program):
    kind, undo = choices.weighted(steps.KINDS), None
    if kind not in (READ, IDEMPOTENT) and choices.chance(0.5):
        undo = choices.weighted(steps.KINDS)
    is_limited = program.mixes and choices.chance(0.85)
    return steps.step(
        kind,
        is_async=program.is_async,
        has_timeout=choices.chance(0.3),
        undo=undo,
        mix=limits.either_way(choices, choices.pick(program.mixes)) if is_limited else "",
        is_retried=choices.chance(0.25),
    )


_CALLS = {_step: 4, _map: 1.5, _effect: 1, _ask: 1, _sleep: 1}
_CALLS_THAT_MEET = _CALLS | {_map: 4}


@melra.workflow(name="simulated.plain")
def plain_body():
    for stage in this_process().host.program.as_edited():
        for call in stage:
            with _catching(call):
                call.make()


@melra.workflow(name="simulated.async")
async def async_body():
    (process := this_process()).body_loops.append(asyncio.get_running_loop())
    for stage in process.host.program.as_edited():
        await asyncio.gather(*map(_await, stage))


async def _await(call):
    with _catching(call):
        if not call.impatient:
            await call.make()
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await call.make()


def _catching(call):
    return suppress(Exception) if call.caught else nullcontext()
