"""`melra schedule`."""

import pytest

from tests.support.documents import definition, file, node


@pytest.fixture
def nightly(machine):
    """The words that name it, and load it."""
    schedule = {"cron": "30 2 * * *", "zone": "Europe/Paris"}
    document = definition(node("look", file("stat", "a"))) | {"name": "nightly"}
    return "nightly", "--schedule", machine.save(document | {"schedule": schedule})


def backfill(machine, nightly, first, last):
    fired = machine.melra("schedule", "backfill", *nightly, "--from", first, "--to", last)
    return [[each.removeprefix("nightly@") for each in fired[key]] for key in ("enqueued", "known")]


@pytest.mark.both_stores
def test_a_backfill_is_inclusive_and_repeats_nothing_even_after_a_prune(machine, nightly):
    spring = ["2026-03-28T01:30:00Z", "2026-03-29T01:00:00Z", "2026-03-30T00:30:00Z"]
    assert backfill(machine, nightly, spring[0], spring[1]) == [spring[:2], []]
    machine.worker()
    machine.reaches(f"nightly@{spring[1]}")
    machine.melra("log", "prune", "--older-than", "0s")
    assert "pruned" in machine.error("workflow", "inspect", f"nightly@{spring[0]}")
    assert backfill(machine, nightly, "2026-03-28", "2026-03-30") == [spring[2:], spring[:2]]
    assert backfill(machine, nightly, "2026-04-01T02:30", "2026-04-02T02:29")[0] == [
        "2026-04-01T00:30:00Z"
    ]


@pytest.mark.parametrize(
    ("first", "last", "said"),
    [
        ("yesterday", "2026-01-01", "--from must be a date or a time"),
        ("2026-01-01", "9999-12-31", "--to must be a date or a time"),
        ("2026-01-02", "2026-01-01", "is after --to"),
        pytest.param(
            "1970-01-01", "8000-01-01", "with --to 1997-05-18T00:30", marks=pytest.mark.long
        ),
    ],
)
def test_a_bad_backfill_enqueues_nothing(machine, nightly, first, last, said):
    assert said in machine.error("schedule", "backfill", *nightly, "--from", first, "--to", last)
    assert machine.melra("workflow", "list")["workflows"] == []


@pytest.mark.both_stores
def test_a_schedule_is_paused_before_its_first_worker_and_can_be_triggered(machine, nightly):
    assert "no worker has declared" in machine.error("schedule", "pause", "nightly")
    (listed,) = machine.melra("schedule", "list", *nightly[1:])["schedules"]
    assert listed["status"] == "undeclared"
    paused = machine.melra("schedule", "pause", *nightly)
    assert (paused["status"], "nextAt" in paused) == ("paused", False)
    assert machine.melra("schedule", "list") == {"schedules": [paused]}

    assert "Give --app FILE" in machine.error("schedule", "trigger", "nightly")
    (run_id,) = machine.melra("schedule", "trigger", *nightly)["enqueued"]
    machine.worker()
    machine.reaches(run_id)

    resumed = machine.melra("schedule", "resume", "nightly")
    assert resumed["status"] == "active"
    assert resumed["nextAt"] > paused["pausedAt"]
    assert "only nightly" in machine.error("schedule", "resume", "nighty")
    machine.melra("log", "rebuild")
    machine.melra("log", "verify")
    assert machine.melra("schedule", "list") == {"schedules": [resumed]}


def test_a_file_that_is_named_twice_is_one_schedule(machine, nightly):
    (machine.work / "alias").symlink_to(nightly[2])
    listed = machine.melra("schedule", "list", *nightly[1:], "--schedule", machine.work / "alias")
    assert [each["name"] for each in listed["schedules"]] == ["nightly"]


@pytest.mark.both_stores
def test_a_schedule_is_removed_without_its_code(machine, nightly):
    machine.melra("schedule", "pause", *nightly)
    assert "only nightly" in machine.error("schedule", "remove", "nighty")
    for _ in range(2):
        assert machine.melra("schedule", "remove", "nightly")["status"] == "removed"
    assert machine.melra("schedule", "list") == {"schedules": []}
    assert "no worker has declared" in machine.error("schedule", "resume", "nightly")
    machine.melra("log", "verify")


@pytest.mark.parametrize(
    ("bare", "hint"), [("0 2 * * *", "write {cron: '0 2 * * *'}"), (60, "write {every: 60}")]
)
def test_a_bare_schedule_is_shown_how_to_be_written(machine, bare, hint):
    path = machine.save(definition(node("look", file("stat", "a")), schedule=bare))
    assert hint in machine.error("workflow", "plan", path)
