"""A pause that is lifted before an async body's owner has been told of that."""

import asyncio
import threading

import melra
from melra.api import runs
from melra.engine.owner import Owner
from melra.pipeline.async_body import AsyncBody
from tests.pipeline.world import RUN
from tests.support.machine import until


def test_a_call_that_it_had_cut_short_waits_again(world, monkeypatch):
    was_cut_short, is_lifted, note = threading.Event(), threading.Event(), AsyncBody._note

    def noting(self, *arguments):
        note(self, *arguments)
        if self._replay.is_cut_short:
            was_cut_short.set()

    @melra.read
    async def slow() -> None:
        await asyncio.to_thread(is_lifted.wait)

    @melra.workflow
    async def asks_meanwhile() -> None:
        await asyncio.gather(melra.ask("Go on?"), slow())

    monkeypatch.setattr(AsyncBody, "_note", noting)
    hear = Owner.hear_news
    monkeypatch.setattr(Owner, "hear_news", lambda *its: was_cut_short.is_set() or hear(*its))
    world.engine.start(asks_meanwhile, run_id=RUN)
    until(lambda: "task.started" in [each["type"] for each in world.engine.events(RUN)])
    world.engine.pause(RUN)
    until(was_cut_short.is_set)
    runtime = world.engine._embedding.runtime
    runs.lift_halt(runtime, runtime.journal.stream(RUN), "someone")
    is_lifted.set()
    until(lambda: world.now.status != "running")
    assert (world.now.status, world.now.error) == ("awaiting_input", None)
