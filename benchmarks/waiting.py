"""A workflow whose steps wait, as calls to a provider do. Workers load it with --app."""

import time

import melra

STEPS, SECONDS = 3, 0.1


@melra.mutation
def call_provider(number: int) -> int:
    time.sleep(SECONDS)
    return number + 1


@melra.workflow
def three_waits(number: int) -> int:
    for _ in range(STEPS):
        number = call_provider(number)
    return number
