"""Ctrl-C may strike between any two lines, and threads may be scarce."""

import sys
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import chain, count

import apsw
import pytest

import melra
from melra.core.compounds import CallStarted
from melra.core.events import TaskStarted
from melra.engine import threads
from melra.engine.committer import Committer
from tests.support.documents import definition, info, typed

COMMIT_PATH = ("blocking.py", "scheduler.py", "committer.py", "journal.py", "store.py", "owner.py")


class Interrupter:
    """Raises KeyboardInterrupt at the nth call or return in the commit path, as a signal could."""

    def __init__(self, nth):
        self.left = nth

    def __call__(self, frame, event, argument):
        if event in ("call", "c_return") and frame.f_code.co_filename.endswith(COMMIT_PATH):
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt


def comes_free(lock):
    found = []
    other = threading.Thread(
        target=lambda: found.append(lock.acquire(timeout=30) and not lock.release())
    )
    other.start()
    other.join()
    return found[0]


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("company", [False, True], ids=["alone", "in company"])
def test_after_ctrl_c_anywhere_in_a_steps_commits_the_engine_keeps_its_promises(
    tmp_path, monkeypatch, company
):
    connections, landed, unsynced, armed = [], Counter(), [], []
    has_begun, may_end = threading.Event(), threading.Event()
    settings_at_intent = {}

    # By the time that a step runs, a later commit may have changed the setting.
    def write(committer, commit, write=Committer._write, **options):
        write(committer, commit, **options)
        for proposal in chain(*commit.pending.values()):
            if any(isinstance(each.event, CallStarted | TaskStarted) for each in proposal.records):
                settings_at_intent[proposal.stream.id] = connections[-1].pragma("synchronous")

    monkeypatch.setattr(Committer, "_write", write)

    def check(name):
        return melra.Applied(None) if landed[name] else melra.NotApplied()

    @melra.mutation(check=check)
    def interrupted_step(name: str) -> None:
        landed[name] += 1
        if settings_at_intent.pop(name, None) != 2:
            unsynced.append(name)

    @melra.workflow
    def interrupted_flow(name: str) -> None:
        sys.setprofile(armed.pop() if armed else None)
        try:
            interrupted_step(name)
        finally:
            sys.setprofile(None)

    # While another thread is at work, a body hands its commits to the scheduler.
    @melra.workflow
    def bystanding_flow() -> None:
        has_begun.set()
        may_end.wait()

    apsw.connection_hooks.append(connections.append)
    try:
        engine = melra.Engine(tmp_path)
    finally:
        apsw.connection_hooks.pop()
    with engine, ExitStack() as stack:
        stack.callback(may_end.set)
        if company:
            engine.start(bystanding_flow)
            has_begun.wait()
        for nth in count(1):
            name = f"run-{nth}"
            armed.append(interrupter := Interrupter(nth))
            with suppress(KeyboardInterrupt):
                engine.run(interrupted_flow, name, run_id=name)
            assert comes_free(engine._embedding.runtime.journal.lock), nth
            assert engine.run(interrupted_flow, name, run_id=name).status == "verified_complete"
            if interrupter.left > 0:
                break
    assert nth > 25
    assert (set(landed.values()), unsynced) == ({1}, [])


def test_every_intent_is_carried_out_even_if_no_more_threads_can_start(tmp_path, monkeypatch):
    start, allowed = threads.start_thread, iter(range(2))

    def scarce(function):
        if next(allowed, None) is None:
            raise RuntimeError("can't start new thread")
        return start(function)

    monkeypatch.setattr(threads, "start_thread", scarce)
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
