"""Ctrl-C may strike between any two lines, and threads may be scarce."""

import sys
import threading
from collections import Counter
from contextlib import suppress
from itertools import count

import apsw
import pytest

import melra
from melra.engine import scheduler
from tests.support.documents import definition, info, typed

COMMIT_PATH = ("gathering.py", "committer.py", "journal.py", "store.py", "owner.py")


class Interrupter:
    """Raises KeyboardInterrupt at the nth call or return in the commit path, as a signal could."""

    def __init__(self, nth):
        self.left = nth

    def __call__(self, frame, event, argument):
        if event in ("call", "c_return") and frame.f_code.co_filename.endswith(COMMIT_PATH):
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt


def is_free(lock):
    found = []
    other = threading.Thread(
        target=lambda: found.append(lock.acquire(False) and not lock.release())
    )
    other.start()
    other.join()
    return found[0]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("company", [set(), {0}], ids=["alone", "in a queue"])
def test_after_ctrl_c_anywhere_in_a_steps_commits_the_engine_keeps_its_promises(tmp_path, company):
    connections, landed, unsynced, armed = [], Counter(), [], []

    def check(name):
        return melra.Applied(None) if landed[name] else melra.NotApplied()

    @melra.mutation(check=check)
    def interrupted_step(name: str) -> None:
        landed[name] += 1
        if connections[-1].pragma("synchronous") != 2:
            unsynced.append(name)

    @melra.workflow
    def interrupted_flow(name: str) -> None:
        queue = engine._embedding.runtime.committer._queue
        queue._recent.append(set(company))
        queue._expected |= company
        sys.setprofile(armed.pop() if armed else None)
        try:
            interrupted_step(name)
        finally:
            sys.setprofile(None)

    apsw.connection_hooks.append(connections.append)
    try:
        engine = melra.Engine(tmp_path)
    finally:
        apsw.connection_hooks.pop()
    with engine:
        for nth in count(1):
            name = f"run-{nth}"
            armed.append(interrupter := Interrupter(nth))
            with suppress(KeyboardInterrupt):
                engine.run(interrupted_flow, name, run_id=name)
            assert is_free(engine._embedding.runtime.journal.lock), nth
            assert engine.run(interrupted_flow, name, run_id=name).status == "verified_complete"
            if interrupter.left > 0:
                break
    assert nth > (100 if company else 60)
    assert (set(landed.values()), unsynced) == ({1}, [])


def test_an_item_whose_thread_was_interrupted_is_never_served():
    class InterruptedOnce:
        pressed = iter([True])

        def __enter__(self):
            if next(self.pressed, False):
                raise KeyboardInterrupt

        def __exit__(self, *error):
            pass

    queue = Gathering(InterruptedOnce(), (served := []).extend)
    with pytest.raises(KeyboardInterrupt):
        queue.join("abandoned", will_return=True)
    queue.join("wanted", will_return=True)
    assert served == ["wanted"]


def test_every_intent_is_carried_out_even_if_no_more_threads_can_start(tmp_path, monkeypatch):
    start, allowed = scheduler.in_thread, iter(range(2))

    def scarce(function):
        if next(allowed, None) is None:
            raise RuntimeError("can't start new thread")
        return start(function)

    monkeypatch.setattr(scheduler, "in_thread", scarce)
    with melra.Engine(tmp_path / "home", workspace=tmp_path) as engine:
        run = engine.plan(definition(typed("fan", "parallel", branches=[[info()]] * 6)))
        assert engine.resume(run.id).status == "verified_complete"


def test_a_policy_that_changes_between_two_steps_stops_the_second(tmp_path):
    made, policy = [], tmp_path / "policy.json"

    @melra.mutation
    def tightening_step(number: int) -> None:
        made.append(number)
        policy.write_text('{"mutations": "deny"}')

    @melra.workflow
    def tightening_flow() -> None:
        tightening_step(1)
        tightening_step(2)

    with (
        melra.Engine(tmp_path) as engine,
        pytest.raises(melra.RunFailed, match="mutations_disabled"),
    ):
        engine.run(tightening_flow)
    assert made == [1]
