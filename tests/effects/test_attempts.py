import errno
import os
import shutil
import subprocess
import sys

import pytest

from melra.core.values import Fault
from melra.effects.attempt import Attempt, Traces
from melra.errors import StoreError
from tests.effects.bench import tree


@pytest.mark.parametrize("began", [False, True])
def test_a_trace_tells_the_next_owner_whether_its_attempt_began(bench, began):
    attempt = bench.traces.open("t")
    if began:
        attempt.begin()
    attempt.close()
    inherited = bench.traces.reopen("t")
    assert inherited.provably_unbegun is not began
    inherited.discard()
    assert tree(bench.home / "attempts") == {}


def test_a_trace_that_is_replaced_as_it_begins_stays_locked(bench):
    attempt = bench.traces.open("t")
    attempt.begin_with_others()
    assert bench.traces.reopen("t", wait_seconds=0) is None
    assert tree(bench.home / "attempts") == {"stream.t": "    begun\n"}
    attempt.discard()
    assert tree(bench.home / "attempts") == {}


def test_a_trace_that_cannot_be_replaced_still_says_not_begun(bench, monkeypatch):
    def fail(*paths):
        raise OSError(errno.ENOSPC, "no room")

    attempt = bench.traces.open("t")
    monkeypatch.setattr(os, "replace", fail)
    with pytest.raises(OSError, match="no room"):
        attempt.begin_with_others()
    assert attempt.provably_unbegun
    assert tree(bench.home / "attempts") == {"stream.t": "not begun\n"}
    attempt.close()


@pytest.mark.parametrize("is_made_again", [False, True])
def test_a_change_begins_although_a_clean_up_has_deleted_its_trace(bench, is_made_again):
    attempt = bench.traces.open("t")
    with open(attempt.inheritable[0], "rb", closefd=False) as deleted:
        shutil.rmtree(bench.home / "attempts")
        if is_made_again:
            (bench.home / "attempts").mkdir()
        attempt.begin_with_others()
        assert deleted.read() == b"    begun\n"
    attempt.close()


def test_a_death_before_the_trace_is_replaced_leaves_its_proof_and_no_litter(bench):
    if (child := os.fork()) == 0:
        os.replace = lambda *paths: os._exit(9)
        try:
            bench.traces.open("t").begin_with_others()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert tree(bench.home / "attempts") == {"stream.t": "not begun\n", "stream.t.next": ""}

    bench.traces.sweep(keep=["t"])

    assert tree(bench.home / "attempts") == {"stream.t": "not begun\n"}


def test_a_missing_trace_proves_nothing(bench):
    attempt = bench.traces.reopen("lost")
    assert not attempt.provably_unbegun
    attempt.close()


def test_an_attempt_may_still_be_running_for_as_long_as_its_child_lives(bench):
    attempt = bench.traces.open("t")
    attempt.begin()
    argv = [sys.executable, "-S", "-c", "import sys; sys.stdin.read()"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, pass_fds=attempt.inheritable) as child:
        attempt.note_process(child.pid)
        attempt.close()
        assert bench.traces.reopen("t") is None
        assert str(child.pid) in bench.traces.describe_holder("t")
        with pytest.raises(StoreError):
            bench.traces.open("t")
    inherited = bench.traces.reopen("t")
    assert not inherited.provably_unbegun
    inherited.close()


def test_a_sweep_spares_what_is_wanted_or_held_or_belongs_to_another_stream(bench):
    held = bench.traces.open("held")
    bench.traces.open("wanted").close()
    bench.traces.open("stale").close()
    Traces(bench.home, "stream2").open("stale").close()
    bench.traces.sweep({"wanted"})
    assert set(tree(bench.home / "attempts")) == {"stream.held", "stream.wanted", "stream2.stale"}
    held.close()


def test_the_first_reason_to_stop_stands_even_once_time_is_up():
    attempt = Attempt("t")
    assert attempt.reason_to_stop() is None
    attempt.stop_when(iter([Fault("first", ""), Fault("second", "")]).__next__)
    attempt.reason_to_stop()
    attempt.allow(0)
    assert attempt.reason_to_stop().code == "first"
