"""A full disk, a commit whose outcome is unknown, and a refusal inside a shared commit."""

import itertools
import resource
from contextlib import contextmanager
from unittest.mock import Mock

import apsw
import pytest

from melra.core import commands as cmd
from melra.core.machines.run import RunStatus
from melra.core.values import Reply
from melra.engine.proposals import Proposal
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from tests.engine.harness import DONE, witnessed
from tests.support.documents import effect, info, node


@contextmanager
def failing_disk(*, is_full=lambda: False, loses_sync=lambda: False):
    """Makes SQLite's writes or syncs of the WAL fail whenever the functions say so."""

    class Wal(apsw.VFSFile):
        unsynced = False

        def xWrite(self, data, offset):
            if is_full():
                raise apsw.FullError
            super().xWrite(data, offset)
            self.unsynced = True

        def xSync(self, flags):
            super().xSync(flags)
            # The sync of the checkpoint at closing belongs to no commit, and has nothing to lose.
            had_writes, self.unsynced = self.unsynced, False
            if had_writes and loses_sync():
                raise apsw.IOError

    class Disk(apsw.VFS):
        def xOpen(self, name, flags):
            return (Wal if flags[0] & apsw.SQLITE_OPEN_WAL else apsw.VFSFile)(real, name, flags)

    real = apsw.vfs_names()[0]
    disk = Disk("failing", real, makedefault=True)
    try:
        yield
    finally:
        disk.unregister()
        apsw.set_default_vfs(real)


@contextmanager
def after_each_commit(fails):
    """Makes a commit that has gone through report an error whenever `fails` says so."""

    def hook(connection):
        connection.set_wal_hook(lambda *_: apsw.SQLITE_IOERR if fails() else apsw.SQLITE_OK)

    apsw.connection_hooks.append(hook)
    try:
        yield
    finally:
        apsw.connection_hooks.remove(hook)


def only_call(number):
    calls = itertools.count(1)
    return lambda: next(calls) == number


def chain(first, second):
    return (
        node("a", effect(first, **witnessed(first))),
        node("b", effect(second, **witnessed(second)), "a"),
    )


def test_a_full_disk_dispatches_nothing_and_the_run_resumes_once_there_is_room(machine):
    run_id = machine.plan(*chain("a", "b"))
    with failing_disk(is_full=lambda: True):
        assert machine.code("workflow", "resume", run_id, "--yes") == "store_full"
        assert machine.inspect(run_id)["status"] == "planned"
    assert machine.ledger == []
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def test_a_disk_that_fills_during_a_change_starts_no_other_and_repeats_none(machine):
    run_id = machine.plan(*chain("a", "b"))
    with failing_disk(is_full=lambda: machine.ledger):
        assert machine.code("workflow", "resume", run_id, "--yes") == "store_full"
    assert machine.ledger == ["a"]
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == ["a", "b"]


def limited(size):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


def test_a_real_limit_on_the_wal_stops_a_run_with_every_effect_behind_an_intent(machine):
    names = [f"n{index}" for index in range(10)]
    run_id = machine.plan(
        *(node(n, effect(n, **witnessed(n)), *names[:at]) for at, n in enumerate(names))
    )
    error = machine.error("workflow", "resume", run_id, "--yes", **limited(200_000))
    assert error.startswith("melra: store_")
    assert "space" in error
    assert 0 < len(machine.ledger) == machine.event_types(run_id).count("task.started") < 10
    assert machine.resume(run_id)["status"] == DONE
    assert machine.ledger == names


def test_a_first_launch_without_room_leaves_nothing_in_the_way_of_the_next(machine):
    start = ("run", "--request", machine.save(effect("a")), "--yes")
    assert machine.code(*start, **limited(1000)).startswith("store_")
    machine.melra(*start)
    assert machine.ledger == ["a"]


@pytest.mark.parametrize(
    "fault",
    [lambda fails: failing_disk(loses_sync=fails), after_each_commit],
    ids=["a failed sync", "an error after the commit"],
)
def test_whichever_commit_has_an_unknown_outcome_each_change_happens_once(machine, fault):
    dispatched = set()
    for number in itertools.count(1):
        names = [f"a{number}", f"b{number}"]
        run_id = machine.plan(*chain(*names))
        with fault(only_call(number)):
            done = machine.call("workflow", "resume", run_id, "--yes")
        if done.returncode == 0:
            break
        assert done.stderr.startswith("melra: store_unavailable")
        dispatched.add(len(set(names) & set(machine.ledger)))
        assert machine.resume(run_id)["status"] == DONE
        assert machine.ledger[2 * number - 2 :] == names
    assert dispatched == {0, 1, 2}
    assert machine.melra("log", "verify")["ok"]


def test_an_intent_that_was_stored_by_a_failed_commit_is_not_dispatched(machine):
    run_id = machine.plan(node("a", effect("a")))
    with after_each_commit(lambda: "task.started" in machine.event_types(run_id)):
        assert machine.code("workflow", "resume", run_id, "--yes") == "store_unavailable"
    assert machine.ledger == []
    assert machine.task_statuses(machine.resume(run_id), "a") == ["failed", "verified_success"]
    assert machine.ledger == ["a"]


def test_a_refused_proposal_leaves_no_trace_and_costs_the_others_nothing(machine):
    shared, damaged, other = (machine.plan(node("a", info())) for _ in range(3))
    pause, cancel = cmd.Halt(RunStatus.PAUSED, "me"), cmd.Cancel("me", False)
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        streams = {each: runtime.journal.stream(each) for each in (shared, damaged, other)}
        machine.melra("workflow", "suspend", damaged)
        machine.sql("UPDATE events SET at = 0 WHERE stream = ?", damaged)
        proposals = [
            Proposal(streams[shared], [pause], True),
            Proposal(streams[shared], [cancel, cmd.Answer("nobody", Reply("yes"), "me")], True),
            Proposal(streams[shared], [cancel], True, epoch=7),
            Proposal(streams[damaged], [cancel], True),
            Proposal(streams[other], [pause], True),
            Proposal(streams[shared], [cmd.Halt(RunStatus.SUSPENDED, "me")], True),
        ]
        runtime.committer.commit_together(proposals)
    assert [each.error and each.error.code for each in proposals] == [
        None,
        "workflow_input_unknown_node",
        "workflow_lease_held",
        "log_damaged",
        None,
        None,
    ]
    assert [machine.inspect(each)["status"] for each in (shared, other)] == ["suspended", "paused"]
    assert "workflow.cancelled" not in machine.event_types(shared)


def test_a_proposal_that_cannot_be_stored_or_made_fails_alone(machine):
    shared, other = (machine.plan(node("a", info())) for _ in range(2))
    pause = cmd.Halt(RunStatus.PAUSED, "me")
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        streams = {each: runtime.journal.stream(each) for each in (shared, other)}
        proposals = [
            Proposal(streams[shared], [pause], True),
            Proposal(streams[shared], [cmd.Cancel("caf\udce9", False)], True),
            Proposal(streams[shared], [cmd.Halt(RunStatus.SUSPENDED, "me")], True),
            Proposal(streams[other], lambda _: 1 / 0, True),
            Proposal(streams[other], [pause], True),
        ]
        runtime.committer.commit_together(proposals)
    faults = [each.error and type(each.error) for each in proposals]
    assert faults == [None, UnicodeEncodeError, None, ZeroDivisionError, None]
    assert [machine.inspect(each)["status"] for each in (shared, other)] == ["suspended", "paused"]
    assert machine.melra("log", "verify")["ok"]


def test_an_append_that_fails_halfway_commits_nothing(machine, monkeypatch):
    run_id = machine.plan(node("a", info()))
    before = machine.event_types(run_id)
    with Runtime(Settings.from_environment(machine.env)) as runtime:
        stream = runtime.journal.stream(run_id)
        proposals = [
            Proposal(stream, [cmd.Halt(RunStatus.PAUSED, "me")], True),
            Proposal(stream, lambda open_reader: open_reader() and [], True),
        ]
        with monkeypatch.context() as patch:
            patch.setattr("melra.log.stream.project", Mock(side_effect=[MemoryError]))
            runtime.committer.commit_together(proposals)
    assert [type(each.error) for each in proposals] == [MemoryError, MemoryError]
    assert machine.event_types(run_id) == before


def test_a_commit_that_is_interrupted_as_it_returns_still_counts_as_unsynced(machine):
    def interrupt():
        raise KeyboardInterrupt

    run_id, pending = machine.plan(node("a", info())), []
    with (
        after_each_commit(lambda: pending and pending.pop()()),
        Runtime(Settings.from_environment(machine.env)) as runtime,
    ):
        pause = Proposal(runtime.journal.stream(run_id), [cmd.Halt(RunStatus.PAUSED, "me")], False)
        runtime.journal.sync()
        pending.append(interrupt)
        with pytest.raises(KeyboardInterrupt):
            runtime.committer.commit(pause)
        with runtime.journal.whole_store() as store:
            assert not store.is_synced()
    assert machine.inspect(run_id)["status"] == "paused"
