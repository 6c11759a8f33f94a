"""The steps that a body calls: one of each kind, plain and async, with and without its options."""

from functools import cache

import melra
from crash_tests.simulation import calls, limits
from crash_tests.simulation.requests import (
    ASYNC,
    BLIND,
    CHECKED,
    FENCED,
    GUARDED,
    IDEMPOTENT,
    LIMITED,
    PLAIN,
    READ,
    RETRIED,
    RETRIES,
    TIMED,
    TIMEOUT_SECONDS,
    UNTIMED,
)
from crash_tests.simulation.threads import this_process

KINDS = {CHECKED: 4, FENCED: 2, BLIND: 1, GUARDED: 3, READ: 2, IDEMPOTENT: 1}


@cache
def step(kind, *, is_async, has_timeout=False, undo=None, mix="", is_retried=False):
    """`undo` is the kind of its undo, which has the same limits and retries."""
    is_retried &= kind not in (READ, IDEMPOTENT)
    words = (kind, ASYNC if is_async else PLAIN, TIMED if has_timeout else UNTIMED)
    words += (RETRIED,) * is_retried + (LIMITED + mix,) * bool(mix)
    options = {
        "name": ".".join((*words, f"undo-{undo}")),
        "timeout": TIMEOUT_SECONDS if has_timeout else None,
        "limit": limits.declared(mix),
    }
    if kind in (READ, IDEMPOTENT):
        declare = (melra.read if kind == READ else melra.idempotent)(retries=RETRIES, **options)
    else:
        declare = melra.mutation(
            check={BLIND: None, FENCED: _fence}.get(kind, _check),
            undo=undo and step(undo, is_async=is_async, mix=mix, is_retried=is_retried),
            fails_on=calls.Declined,
            approval=kind == GUARDED,
            **options,
            **({"retry_on": calls.Busy, "retries": RETRIES} if is_retried else {}),
        )
    return declare(_async_step if is_async else _plain_step)


def _plain_step(argument):
    calls.call(melra.step_key(), argument=argument)


async def _async_step(argument):
    calls.call(melra.step_key(), argument=argument)


def _check(argument, *, fences=False):
    process, key = this_process(), melra.step_key()
    world = process.host.world
    attempts = [each for each in world.attempts if each.key == key]
    landed = world.fence(attempts) if fences else world.check(attempts, process.site)
    if landed is None:
        return melra.Unknown()
    return melra.Applied(None) if landed else melra.NotApplied(fenced=fences)


def _fence(argument):
    return _check(argument, fences=True)
