import time

import pytest

import melra
from melra.api import runs
from melra.api.lookup import open_run
from melra.core.commands import Retry
from melra.engine.options import Options
from melra.log import pruning
from melra.log.sqlite.ids import selected, unpacked
from melra.log.stream import Stream
from tests.engine.harness import DONE, clock_moved, missing_file
from tests.support.documents import EXIT_0, definition, effect, info, node, typed, write
from tests.support.machine import last_task, until
from tests.upkeep.stores import engine_of, finish_runs, kept_busy, kill_after, limited

EVERYTHING = ("log", "prune", "--older-than", "0s")


def kinds(machine):
    rows = machine.sql(f"SELECT {selected('id')}, kind FROM streams WHERE id != ''")
    return {unpacked(name): kind for name, kind in rows}


def test_it_returns_the_space_while_an_engine_is_open_and_with_few_descriptors(machine):
    finish_runs(machine, *(f"run-{number}" for number in range(60)), padding=1500)
    events = 60 * len(machine.event_types("run-0"))
    with engine_of(machine):
        before, rehearsed = machine.events(), machine.melra(*EVERYTHING, "--dry-run")
        assert machine.events() == before

        report = machine.melra(*EVERYTHING, **limited("RLIMIT_NOFILE", 24))

        files = [machine.home / "melra.sqlite", machine.home / "melra.sqlite-wal"]
        assert sum(file.stat().st_size for file in files) == report["bytesAfter"]
    assert report["bytesAfter"] < report["bytesBefore"] / 3
    assert (report["workflows"], report["events"]) == (60, events)
    assert (rehearsed["workflows"], rehearsed["events"]) == (60, events)
    assert machine.melra(*EVERYTHING)["workflows"] == 0


def test_a_reader_does_not_make_it_hold_up_writers(machine, monkeypatch):
    finish_runs(machine, "old", padding=9000)
    wal, pause, written = machine.home / "melra.sqlite-wal", time.sleep, []

    def write_meanwhile(seconds):
        machine.sql("PRAGMA busy_timeout = 0; PRAGMA user_version = 1")
        written.append(True)
        pause(seconds)

    with engine_of(machine) as engine:
        with engine._embedding.runtime.journal.read() as reader, monkeypatch.context() as patched:
            assert reader.stream("old").kind == "run"
            patched.setattr(time, "sleep", write_meanwhile)
            assert machine.melra(*EVERYTHING)["workflows"] == 1
            assert reader.events("old", 0, 1)[0].sequence == 1
        assert written
        assert wal.stat().st_size > 0
        machine.melra(*EVERYTHING)
        assert wal.stat().st_size == 0


def test_age_counts_from_the_last_event(machine):
    with clock_moved(-72):
        finish_runs(machine, "old")
        touched = machine.plan(node("look", info()))
    machine.resume(touched)

    assert machine.melra("log", "prune", "--older-than", "1w")["workflows"] == 0
    machine.melra("log", "prune", "--older-than", "2d")

    assert kinds(machine) == {"old": "pruned", touched: "run"}


@pytest.mark.parametrize("age", ["30", "-1d", "1.5", "1y", "", "9" * 30 + "d"])
def test_an_age_that_is_not_one_is_refused(machine, age):
    assert "as in 30d" in machine.error("log", "prune", "--older-than", age)


def test_unfinished_work_doubt_and_damage_are_kept(machine):
    timing_out = effect("doubted", hold=True, fields={"timeoutMs": 50})
    judged = effect("judged", evidence=[EXIT_0, {"type": "semantic", "question": "Right?"}])
    machine.plan(node("a", effect("planned")))
    machine.run(typed("go", "human_input", prompt="Go on?"), exit=4)
    abandoned = machine.run(node("a", timing_out), exit=2)["id"]
    machine.melra("workflow", "abandon", abandoned, "--reason", "no idea")
    machine.task(write("out.txt"), exit=3)
    machine.task(timing_out, "--yes", exit=2)
    machine.task(judged, "--yes", exit=2)
    finish_runs(machine, "damaged")
    machine.sql("UPDATE events SET payload = x'00' WHERE stream = 'damaged' AND sequence = 1")
    misfiled = machine.plan(node("a", effect("misfiled")))
    machine.sql("UPDATE streams SET status = 'failed' WHERE id = ?", misfiled)
    before = machine.events()

    report = machine.melra(*EVERYTHING)

    assert (report["kept"], machine.events()) == (8, before)


def test_ids_and_request_keys_stay_refused(machine):
    @melra.workflow
    def pruned_flow() -> None:
        calls.append("flow")

    calls, keyed = [], effect("keyed", requestKey="order-1")
    path = machine.save(definition(node("a", effect("run"))))
    machine.melra("workflow", "run", path, "--id", "once", "--yes")
    machine.task(keyed, "--yes")
    with engine_of(machine) as engine:
        engine.run(pruned_flow, run_id="python")
        machine.melra(*EVERYTHING)

        for _ in range(2):
            refused = [
                machine.code("workflow", "run", path, "--id", "once", "--yes"),
                machine.code("workflow", "plan", path, "--id", "python"),
                machine.code("run", "--request", machine.save(keyed), "--yes"),
            ]
            assert refused == ["workflow_pruned"] * 3
            for begin in (engine.run, engine.start):
                with pytest.raises(melra.Conflict, match="pruned"):
                    begin(pruned_flow, run_id="python")
            assert machine.melra("log", "verify")["ok"]
            machine.melra("log", "rebuild")
    assert (machine.ledger, calls) == (["run", "keyed"], ["flow"])


def test_what_a_grant_has_used_stays_used(machine):
    grant = {"id": "one", "capability": "terminal.run", "effects": ["mutate"], "maxOperations": 1}
    machine.policy(capabilities=[grant])
    machine.task(effect("first"), "--yes")

    assert machine.melra(*EVERYTHING)["tasks"] == 1

    for _ in range(2):
        machine.task(effect("second"), "--yes", exit=4)
        machine.melra("log", "rebuild")
    assert machine.ledger == ["first"]


def test_every_command_copes_with_what_was_pruned(machine):
    run = machine.run(node("a", info()), typed("saved", "checkpoint", "a"))
    alone = machine.task(info())["task"]["id"]
    machine.melra(*EVERYTHING)
    finish_runs(machine, "new")

    assert [each["id"] for each in machine.melra("workflow", "list")["workflows"]] == ["new"]
    assert len(machine.melra("tasks")["tasks"]) == 1
    assert run["id"] not in str(machine.answers())
    assert machine.sql("SELECT * FROM snapshots") == []
    for verb in ("inspect", "events", "graph", "advance", "resume", "retry", "pause", "cancel"):
        assert machine.code("workflow", verb, run["id"]) == "workflow_pruned", verb
    assert machine.code("workflow", "abandon", run["id"], "--reason", "x") == "workflow_pruned"
    assert machine.code("inspect", alone) == machine.code("approve", alone) == "workflow_pruned"
    assert machine.code("inspect", last_task(run, "a")) == "task_not_found"
    with engine_of(machine) as engine:
        assert [each.id for each in engine.runs()] == ["new"]


def test_verify_counts_only_the_events_that_are_left(machine):
    finish_runs(machine, "old")
    machine.melra(*EVERYTHING)

    assert machine.melra("log", "verify")["events"] == len(machine.events())


def test_a_process_that_had_loaded_a_run_cannot_add_to_its_tombstone(machine):
    run_id = machine.run(node("read", missing_file()), exit=2)["id"]
    with engine_of(machine) as engine:
        runtime = engine._embedding.runtime
        stream = open_run(runtime, run_id)
        machine.melra(*EVERYTHING)

        with pytest.raises(melra.Conflict, match="pruned"):
            runs.retry(runtime, stream, runs.Replies("me"), Options())

    assert len(machine.event_types(run_id)) == 1
    assert machine.melra("log", "verify")["ok"]


def test_a_run_that_is_retried_at_the_last_moment_is_kept(machine, monkeypatch):
    def retried_after_loading(journal, row, load=pruning._if_finished):
        found = load(journal, row)
        if row.id == failed:
            runtime.committer.append(open_run(runtime, failed), Retry("me", frozenset()))
        return found

    failed = machine.run(node("read", missing_file()), exit=2)["id"]
    monkeypatch.setattr(pruning, "_if_finished", retried_after_loading)
    with engine_of(machine) as engine:
        runtime = engine._embedding.runtime

        assert machine.melra(*EVERYTHING)["kept"] == 1


@pytest.mark.both_stores
def test_a_run_that_is_pruned_as_its_owner_lets_go_still_gives_its_result(machine, monkeypatch):
    pruned = []

    def prune_while_letting_go(stream, wants_snapshot=Stream.wants_snapshot):
        pruned.append(machine.melra(*EVERYTHING, cwd=machine.work)["workflows"])
        assert wants_snapshot(stream)
        return True

    monkeypatch.setattr(Stream, "wants_snapshot", prune_while_letting_go)
    # A checkpoint that closely follows another leaves its snapshot until letting go.
    nodes = node("a", info()), typed("b", "checkpoint", "a"), typed("c", "checkpoint", "b")

    with engine_of(machine) as engine:
        run = engine.resume(engine.plan(definition(*nodes), run_id="owned").id)

    assert (run.status, pruned) == (DONE, [1])
    assert machine.event_types("owned") == ["stream.pruned"]
    assert machine.sql("SELECT count(*) FROM snapshots") == [(0,)]


@pytest.mark.parametrize(
    ("function", "call", "pruned"),
    [
        ("melra.log.sqlite.writes.Queries.append", 2, 1),
        ("melra.log.sqlite.writes.Queries.erase", 2, 1),
        ("melra.log.sqlite.writes.Queries.project", 2, 1),
        ("melra.log.journal.Journal.sync", 1, 3),
    ],
)
def test_a_kill_leaves_each_stream_whole_or_pruned(machine, function, call, pruned):
    finish_runs(machine, "a", "b", "c")

    kill_after(machine, function, call, *EVERYTHING)

    assert machine.melra("log", "verify")["ok"]
    whole = [run_id for run_id, kind in kinds(machine).items() if kind == "run"]
    assert [machine.inspect(run_id)["status"] for run_id in whole] == [DONE] * (3 - pruned)
    assert machine.melra(*EVERYTHING)["workflows"] == 3 - pruned


def test_it_runs_beside_a_worker_and_other_writers(machine):
    machine.policy(preapproved=[{"capability": "*"}])
    with clock_moved(-48):
        finish_runs(machine, *(f"old-{number}" for number in range(10)))
    naps = [typed(f"nap-{n}", "sleep", durationMs=300 * n) for n in range(1, 7)]
    changes = [node(f"then-{nap['id']}", effect(nap["id"]), nap["id"]) for nap in naps]
    machine.melra("workflow", "run", machine.save(definition(*naps, *changes)), "--no-wait")
    machine.spawn("worker")

    with kept_busy(machine):
        until(lambda: machine.ledger)
        report = machine.melra("log", "prune", "--older-than", "1d", cwd=machine.work)
    until(lambda: len(machine.ledger) >= len(naps))

    assert report["workflows"] == 10
    assert sorted(machine.ledger) == [nap["id"] for nap in naps]
    assert machine.melra("log", "verify")["ok"]
