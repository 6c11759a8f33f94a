"""Pipelines with children, messages, new histories and something to fork."""

import random

import melra
from tests.testing.flows import appends, awaited, keyed, unchecked

DAY = 24 * 3600


@melra.workflow
async def clerk(boss: str, name: str) -> str:
    await melra.sleep(DAY if name == "a" else 60)
    done = await awaited(f"{name} {await melra.ask('Which?', name='which')}")
    melra.emit("progress", done)
    await melra.send(boss, "done", done)
    return (await melra.receive("thanks", timeout=0.5)).value


@melra.workflow
def office() -> list[object]:
    clerks = [melra.spawn(clerk, melra.current().run_id, name) for name in "ab"]
    reports = [melra.receive("done").value for _ in clerks]
    return [*reports, *(each.result() for each in clerks), clerks[0].id]


@melra.workflow
def twice(step: str, is_last: bool = False) -> None:
    """It is the second history that has the step, and a third that ends the run."""
    if step == "none":
        return
    if is_last:
        {"appends": appends, "unchecked": unchecked}[step]("a")
    melra.continue_as_new("none" if is_last else step, True)


@melra.workflow
def delegates(step: str) -> None:
    melra.spawn(twice.options(detached=True, delay=DAY), step)


@melra.workflow
def gambler() -> None:
    keyed(str(random.random()))


@melra.workflow
def backs_a_gambler() -> None:
    melra.spawn(gambler).result()


@melra.workflow
def ticks(count: int = 0) -> None:
    keyed(f"tick-{count}")
    melra.sleep(DAY)
    melra.continue_as_new(count + 1)


@melra.workflow
def listens() -> int:
    return melra.receive("paid", returns=int).value + 1


@melra.read
def rate() -> int:
    return 2


@melra.workflow
def prices() -> None:
    keyed("before")
    keyed(f"after {rate()}")
    appends("last")


@melra.workflow(limit=melra.Limit("crash-child", concurrency=1))
def alone(name: str) -> None:
    melra.sleep(DAY)
    keyed(name)


@melra.workflow
def queues() -> None:
    for child in [melra.spawn(alone, name) for name in "ab"]:
        child.result()
