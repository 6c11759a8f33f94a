"""The release, the import and the migration. Following the READMEs tests each one's `run.py`."""

import sys

import pytest

from melra.spec.source import load_file
from tests.examples.worlds import WORKFLOWS, Release
from tests.support.machine import require
from workflows.release.repositories import git, tags

COMPLETE = ["release/release.yaml", "csv_import/import.yaml", "migration/migrate.yaml"]


@pytest.fixture
def release(tmp_path):
    with Release(tmp_path) as world:
        yield world


@pytest.mark.parametrize("name", COMPLETE)
def test_each_fits_in_thirty_lines(name):
    assert len((WORKFLOWS / name).read_text().splitlines()) <= 30


def test_one_definition_is_in_the_long_form():
    files = [*WORKFLOWS.rglob("*.yaml"), *WORKFLOWS.rglob("*.json")]
    assert [path.name for path in files if "nodes" in load_file(path)] == ["review.json"]


def test_one_command_migrates(machine):
    require("sqlite3")
    example = [sys.executable, WORKFLOWS / "migration" / "run.py"]
    done = machine.call("--yes", "--allow-needs", program=example, check=True)
    assert "('teapot',2450.0)" in done.stderr
    assert not machine.home.exists()


def test_a_release_keeps_its_token_out_of_what_it_shows(release):
    release.assert_ended(release.go_on())
    assert release.registry.token not in str(release.machine.answers())


def test_a_release_without_its_token_does_nothing(release):
    del release.machine.env["REGISTRY_TOKEN"]
    assert release.machine.code(*release.command) == "secret_missing"
    assert release.changes == []


def test_a_push_that_origin_rejects_is_rolled_back(release):
    release.hook("pre-receive", "exit 1")
    run = release.machine.melra(*release.command, exit=2)
    assert (run["status"], run["nodes"]["git-push"]["status"]) == ("failed", "failed")
    assert tags(release.work) == tags(release.origin) == release.registry.ledger == []


def test_a_rollback_spares_a_tag_that_origin_had_before(release):
    git(release.origin, "tag", release.tag, "HEAD")
    release.registry.packages["/greeter/1.4.0"] = b"the first release"
    run = release.machine.melra(*release.command, exit=2)
    assert (run["status"], release.registry.ledger) == ("failed", ["PUT /greeter/1.4.0 409"])
    assert (tags(release.work), tags(release.origin)) == ([], [release.tag])
