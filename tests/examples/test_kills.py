"""The release, the import and the migration are killed, and repeat nothing and park nothing."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.examples.worlds import (
    FailingMigration,
    Import,
    MendedImport,
    Migration,
    RefusedRelease,
    Release,
)
from tests.support.machine import until
from workflows.release.repositories import tags

LISTING = [sys.executable, Path(__file__).with_name("listing.py")]
long = pytest.mark.long


@long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "kind", [Release, RefusedRelease, Import, MendedImport, Migration, FailingMigration]
)
def test_at_every_boundary(tmp_path, kind):
    listed = tmp_path / "points"
    with kind(tmp_path / "undisturbed") as world:
        run = world.machine.melra(listed, *world.command, program=LISTING, exit=world.exit)
        world.assert_ended(run)
    points = listed.read_text().splitlines()
    assert any(point.startswith("after dispatch") for point in points)
    for number, point in enumerate(points, 1):
        print(f"{number} of {len(points)}: {point}")
        with kind(tmp_path / str(number)) as world:
            world.die_at(point)
            world.assert_ended(world.go_on())


@pytest.mark.parametrize(
    ("kind", "point"),
    [
        (Release, "after dispatch in make-test"),
        (RefusedRelease, "after dispatch in publish"),
        (Import, "after dispatch in users (time 3)"),
        (MendedImport, "after dispatch in users"),
        (FailingMigration, "after dispatch in emails"),
    ],
)
def test_between_an_effect_and_its_record(tmp_path, kind, point):
    with kind(tmp_path) as world:
        world.die_at(point)
        world.assert_ended(world.go_on())


@pytest.mark.parametrize(
    ("kind", "node"),
    [
        (Migration, "cents"),
        pytest.param(Migration, "backup", marks=long),
        pytest.param(Migration, "emails", marks=long),
        pytest.param(Release, "git-tag", marks=long),
        pytest.param(RefusedRelease, "git-push.undo", marks=long),
        pytest.param(RefusedRelease, "git-tag.undo", marks=long),
    ],
)
def test_a_check_settles_a_command_whose_outcome_is_lost(tmp_path, kind, node):
    with kind(tmp_path) as world:
        world.die_at(f"after dispatch in {node}")
        assert world.machine.outcome_files()
        world.machine.lose_outcomes()
        world.assert_ended(run := world.go_on())
        assert world.machine.report(run, node)["receipts"][-1]["reconciled"]


@pytest.mark.parametrize("kind", [Release, RefusedRelease])
def test_with_all_of_its_processes_in_a_push_whose_tag_has_landed(tmp_path, kind):
    with kind(tmp_path) as world:
        machine = world.machine
        hook = world.hook("post-receive", "touch landed; exec sleep 100")
        engine = machine.spawn(*world.command)
        until((world.origin / "landed").exists)
        (outcome,) = machine.outcome_files()
        engine.kill()
        engine.wait()
        os.killpg(int(outcome.with_suffix("").read_text().split()[0]), signal.SIGKILL)
        until(machine.no_attempt_is_running)
        hook.unlink()
        assert (tags(world.origin), world.registry.ledger) == ([world.tag], [])

        world.assert_ended(run := world.go_on())
        assert machine.report(run, "git-push")["receipts"][-1]["reconciled"]
