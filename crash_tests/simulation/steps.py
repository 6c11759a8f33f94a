"""The steps that a body calls: one of each kind, plain and async, with and without its options."""

from functools import cache

import melra
from crash_tests.simulation import calls
from crash_tests.simulation.requests import (
    ASYNC,
    BLIND,
    CHECKED,
    GUARDED,
    IDEMPOTENT,
    PLAIN,
    READ,
    TIMED,
    TIMEOUT_SECONDS,
    UNTIMED,
)
from crash_tests.simulation.threads import this_process

KINDS = {CHECKED: 4, BLIND: 1, GUARDED: 3, READ: 2, IDEMPOTENT: 1}


@cache
def step(kind, *, is_async, has_timeout=False, undo=None):
    """`undo` is the kind of its undo."""
    name = f"{kind}.{ASYNC if is_async else PLAIN}.{TIMED if has_timeout else UNTIMED}.undo-{undo}"
    options = {"name": name, "timeout": TIMEOUT_SECONDS if has_timeout else None}
    if kind in (READ, IDEMPOTENT):
        declare = (melra.read if kind == READ else melra.idempotent)(retries=2, **options)
    else:
        declare = melra.mutation(
            check=None if kind == BLIND else _check,
            undo=undo and step(undo, is_async=is_async),
            fails_on=calls.Declined,
            approval=kind == GUARDED,
            **options,
        )
    return declare(_async_step if is_async else _plain_step)


def _plain_step(argument):
    calls.call(melra.step_key())


async def _async_step(argument):
    calls.call(melra.step_key())


def _check(argument):
    world, key = this_process().host.world, melra.step_key()
    landed = world.check([each for each in world.attempts if each.key == key])
    if landed is None:
        return melra.Unknown()
    return melra.Applied(None) if landed else melra.NotApplied()
