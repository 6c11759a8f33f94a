"""Steps that wait, as calls to a provider do. Workers and servers load them with --app."""

import time

import melra

STEPS, SECONDS = 3, 0.1


@melra.mutation
def call_provider(number: int) -> int:
    time.sleep(SECONDS)
    return number + 1


@melra.read(expose=True)
def wait(seconds: float) -> None:
    time.sleep(seconds)


@melra.workflow
def three_waits(number: int) -> int:
    for _ in range(STEPS):
        number = call_provider(number)
    return number
