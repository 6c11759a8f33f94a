"""A shortage that strikes just after a claim is waited out, and does not fill the log."""

import errno
import time
from itertools import pairwise

import melra
from melra.api.supervisor import LOOK_AGAIN_SECONDS
from melra.pipeline.runner import Runner
from tests.support.machine import until


@melra.workflow
def after_a_shortage() -> str:
    return "done"


def test_the_run_is_not_claimed_again_at_once(machine, monkeypatch):
    claimed_at, drive = [], Runner.drive

    def short_at_first(self, owner):
        claimed_at.append(time.monotonic())
        if len(claimed_at) < 3:
            raise OSError(errno.EMFILE, "Too many open files")
        return drive(self, owner)

    monkeypatch.setattr(Runner, "drive", short_at_first)
    with machine.open_engine() as engine:
        engine.start(after_a_shortage, run_id="short")
        until(lambda: engine.get("short").status == "verified_complete")
    assert min(later - sooner for sooner, later in pairwise(claimed_at)) >= LOOK_AGAIN_SECONDS
