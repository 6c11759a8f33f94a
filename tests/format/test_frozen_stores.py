"""A store of each format, made by the release that brought it, still opens and goes on."""

import json
import sys
import tarfile
from collections import Counter
from unittest.mock import patch

import pytest

from melra.core.events import BY_TYPE
from melra.log.postgres import schema as postgres_schema
from melra.log.sqlite.schema import FORMAT_VERSION
from tests.engine.harness import DONE
from tests.format.frozen import HERE, RELEASED, archive_of, proofs, shown
from tests.format.layout import layout, shapes
from tests.support.documents import request, write
from tests.support.machine import MELRA, last_task

RERUN_IN_PYTHON = """
import app, melra, pytest
with melra.Engine() as engine:
    order = engine.run(app.sell, "py-finished", run_id="py-finished").result
    assert order == app.load("py-finished"), order
    with pytest.raises(melra.RunFailed) as failed:
        engine.run(app.bill, "py-compensated", True, run_id="py-compensated")
    assert repr(failed.value.__cause__) == "Declined('py-compensated', 402)"
"""
LOCAL_DEFINITIONS = ("waiting", "parked", "interrupted", "failed", "paused", "blocked")
# Advice may be reworded, and depends on the time. A host is named only on a shared store.
NOT_FIXED = ("next", "host")


def lacking(then, now, place=""):
    """What was shown then, and is not now. A later release may show more."""
    if isinstance(then, dict) and isinstance(now, dict):
        pairs = [(key, then[key], now.get(key)) for key in then if key not in NOT_FIXED]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = [(index, *each) for index, each in enumerate(zip(then, now, strict=True))]
    else:
        return [] if then == now else [f"{place} was {then!r:.200}, and is {now!r:.200}"]
    return [each for key, old, new in pairs for each in lacking(old, new, f"{place}/{key}")]


def listing_of(number):
    return (HERE / f"format-{number}.txt").read_text()


def test_nothing_that_is_stored_changes_without_a_new_format():
    assert postgres_schema.FORMAT_VERSION == FORMAT_VERSION
    is_unchanged = layout() == listing_of(RELEASED[-1])
    assert is_unchanged == (FORMAT_VERSION in RELEASED), "see docs/storage.md, on the format"


@pytest.mark.parametrize("number", RELEASED)
def test_todays_shapes_extend_those_of_a_released_format(number):
    today = shapes(layout())
    for name, then in shapes(listing_of(number)).items():
        if isinstance(then, set):
            assert then <= today[name], name
            continue
        was, now = ([field.partition(":")[0] for field in each] for each in (then, today[name]))
        assert now[: len(was)] == was, name
        assert all(" = " in field for field in today[name][len(was) :]), name


@pytest.mark.parametrize("number", RELEASED)
def test_a_frozen_store_has_every_type_of_event_of_its_format(number):
    with tarfile.open(archive_of(number)) as archive:
        dump = archive.extractfile("postgres.sql").read().decode()
    kinds = [kind for kind in BY_TYPE if f" as {kind}\n" in listing_of(number)]
    # These are only in a copy that has been left, or is still awaited.
    assert {kind for kind in kinds if f"'{kind}'" not in dump} == {
        "store.delivered",
        "store.awaited",
    }


@pytest.mark.both_stores
def test_it_verifies_and_shows_what_it_showed_even_when_rebuilt(thawed):
    then = json.loads((thawed.root / "shown.json").read_text())
    assert thawed.melra("log", "verify")["problems"] == []
    now = shown(thawed)
    assert lacking(then, now) == []
    assert proofs(now["tasks"]) == proofs(then["tasks"])
    thawed.melra("log", "rebuild")
    assert lacking(now["runs"], {run: thawed.inspect(run, "--reveal") for run in now["runs"]}) == []


@pytest.mark.both_stores
def test_what_has_ended_is_recognised_and_is_not_done_again(thawed):
    before, position = thawed.ledger, thawed.melra("status")["events"]
    run = ["workflow", "run", "--yes", "--id"]
    assert thawed.melra(*run, "finished", "finished.json")["outputs"] == {"text": "hello"}
    assert thawed.melra(*run, "compensated", "compensated.json", exit=2)["status"] == "failed"
    assert thawed.code(*run, "pruned", "pruned.json") == "workflow_pruned"
    thawed.melra("run", "--request", "keyed.json", "--yes")
    done = thawed.call("-c", RERUN_IN_PYTHON, program=[sys.executable])
    assert done.returncode == 0, done.stderr
    assert (thawed.ledger, thawed.melra("status")["events"]) == (before, position)

    with patch.dict(thawed.env, MELRA_POLICY="once.json"):
        denied = thawed.task(write("again.txt"), "--yes", exit=4)["task"]["policyDecision"]
    assert "has used its 1 operations" in denied["detail"]
    found = thawed.task(request({"kind": "memory", "action": "search", "query": "logo"}))
    assert [each["value"] for each in found["output"]["memories"]] == ["The logo is teal"]


@pytest.mark.both_stores
def test_every_unfinished_run_goes_on_to_its_end_with_each_effect_made_once(thawed, database):
    def resume(name, *flags, exit=0):
        argv = ["workflow", "resume", name, "--app", "app.py", *flags]
        return thawed.melra(*argv, exit=exit, program=MELRA)

    before = Counter(thawed.ledger)
    if database:  # This is another host than the one that made it.
        for name in (*LOCAL_DEFINITIONS, "py-waiting", "py-parked"):
            thawed.melra("workflow", "rehost", name)

    # The approvals that were given still cover their operations.
    thawed.melra("workflow", "resume", "waiting", exit=3)
    resume("py-waiting", exit=4)
    assert Counter(thawed.ledger) - before == {"w.approved": 1, "py-waiting.ship": 1}

    thawed.melra("resolve", last_task(thawed.inspect("parked"), "a"), "--as", "not-applied")
    thawed.melra("resolve", last_task(thawed.inspect("py-parked"), "notify#1"), "--as", "applied")
    lost = last_task(thawed.inspect("blocked"), "a")
    thawed.melra("resolve", lost, "--as", "applied", "--result", '{"stdout": "b"}')
    (thawed.work / "missing").touch()
    ended = [
        thawed.resume("waiting", "--input", "ask=that", "--input", "handed=done"),
        *map(thawed.resume, ["parked", "interrupted", "paused", "blocked"]),
        thawed.melra("workflow", "retry", "failed"),
        resume("py-waiting", "--input", "wrap=no"),
        *map(resume, ["py-parked", "py-interrupted", "py-async"]),
    ]
    assert {run["status"] for run in ended} == {DONE}
    assert set(Counter(thawed.ledger).values()) == {1}
    assert sorted(Counter(thawed.ledger) - before) == [
        *["h.a", "i.b", "k.b", "p.a", "p.b", "py-interrupted.notify", "py-waiting.no"],
        *["py-waiting.ship", "w.approved", "w.that", "w.unapproved"],
    ]
    assert thawed.melra("log", "verify")["problems"] == []
