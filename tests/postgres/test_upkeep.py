"""Rebuilding, pruning and sealing, with the server's own tables."""

from melra.log.postgres.schema import DERIVED_TABLES
from melra.log.store import Window
from tests.engine.harness import DONE
from tests.support.documents import definition, effect, node, write

SECRET = "a-secret-of-some-length"


def test_the_log_is_the_truth(machine):
    machine.run(node("a", write("out")))
    run_id, task_id = machine.parked(node("b", effect("b")))
    before = machine.answers()
    machine.sql(f"DROP TABLE {', '.join(DERIVED_TABLES)}")

    assert machine.code("workflow", "resume", run_id) == "projection_missing"
    machine.melra("log", "rebuild")

    assert machine.answers() == before
    machine.melra("resolve", task_id, "--as", "not-applied")
    assert (machine.resume(run_id)["status"], machine.ledger) == (DONE, ["b"])


def test_a_changed_event_stops_its_own_run_and_no_other(machine):
    damaged, sound = (machine.plan(node("a", effect(name))) for name in ("damaged", "sound"))
    machine.sql("UPDATE events SET at = at + 1 WHERE stream = ? AND sequence = 1", damaged)

    report = machine.melra("log", "verify", exit=2)

    assert [each["stream"] for each in report["problems"]] == [damaged]
    assert machine.code("workflow", "resume", damaged) == "log_damaged"
    assert (machine.resume(sound)["status"], machine.ledger) == (DONE, ["sound"])


def test_pruning_keeps_the_id_taken_and_what_is_unfinished(machine):
    path = machine.save(definition(node("a", effect("a"))))
    machine.melra("workflow", "run", path, "--id", "once", "--yes")
    planned = machine.plan(node("b", effect("b")))

    assert machine.melra("log", "prune", "--older-than", "0s")["workflows"] == 1
    machine.melra("log", "rebuild")

    assert machine.event_types("once") == ["stream.pruned"]
    assert machine.code("workflow", "run", path, "--id", "once", "--yes") == "workflow_pruned"
    assert machine.resume(planned)["status"] == DONE


def test_the_server_is_sent_nothing_in_the_clear(machine):
    machine.proxy.sent = bytearray()

    run = machine.run(node("a", write(SECRET, SECRET)), name=SECRET)

    assert run["id"].encode() in machine.proxy.sent
    assert SECRET.encode() not in machine.proxy.sent


def test_pruning_asks_for_no_lock_that_a_reader_or_a_writer_would_meet(machine, other):
    machine.run(node("a", effect("a")))
    sizes = "SELECT pg_relation_size('tasks')"
    before = machine.sql(sizes)

    with other.engine() as engine, engine._embedding.runtime.journal.read() as reader:
        assert reader.tasks(Window(1))
        assert machine.melra("log", "prune", "--older-than", "0s")["workflows"] == 1
        assert machine.run(node("b", effect("b")))["status"] == DONE
    machine.melra("log", "prune", "--older-than", "0s")

    # To shorten a table, the server must lock everybody out of it.
    assert machine.sql(sizes) == before
