import asyncio
from contextlib import suppress

import melra
from melra.log.subscriptions import untold
from tests.support.machine import until

DOWN = set()


@melra.read(retries=0)
def told_step(name: str) -> None:
    if name not in ("", *DOWN):
        return
    raise melra.Fail(f"{name} is down <!channel>")


@melra.workflow
def told_flow(name: str = "") -> None:
    told_step(name)


@melra.mutation(check=lambda: melra.Unknown("the bank does not say"))
def told_charge() -> None:
    raise TimeoutError("no answer")


@melra.workflow
def told_payment() -> None:
    told_charge()


@melra.workflow
async def told_questions() -> None:
    async def ask(name):
        await melra.ask("Go on?", name=name)

    await asyncio.gather(ask("one"), ask("two"))


def fail(engine, run_id, name=""):
    with suppress(melra.RunFailed):
        engine.run(told_flow, name, run_id=run_id)


def settle(engine):
    """Returns once the log says that nothing is left to tell."""
    journal = engine._embedding.runtime.journal
    until(lambda: (owed := untold(journal)) and not any(owed.values()))
