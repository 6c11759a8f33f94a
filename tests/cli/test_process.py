"""What only a process of its own can show: its imports, and the ends of its pipes."""

import os
import subprocess
import sys

import pytest

from tests.support.documents import definition, effect, info, node
from tests.support.machine import MELRA

LOOKING = ["--help", "workflow inspect {}", "workflow graph {}", "tasks", "completion fish"]
HEAVY = {"pydantic", "httpx", "jmespath", "pyrs_yaml", "yaml", "anyio", "rich", "structlog"}
TIMING_IMPORTS = [sys.executable, "-X", "importtime", "-m", "melra"]


def start(cli, *args, program=MELRA, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run([*program, *args], env=cli.env, text=True, **options)


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.parametrize("line", LOOKING)
def test_looking_imports_nothing_heavy_when_piped(cli, line):
    run = cli.run({**node("a", info()), "when": "`true`"}, outputs={"a": "nodes.a.status"})
    assert_light(start(cli, *line.format(run["id"]).split(), program=TIMING_IMPORTS))


def test_watching_and_completing_import_nothing_heavy(cli, closed_pipe):
    run_id = cli.plan(node("a", info()))
    assert_light(start(cli, "watch", program=TIMING_IMPORTS, stdout=closed_pipe))
    cli.env |= {"_MELRA_COMPLETE": "bash_complete", "COMP_WORDS": "melra watch", "COMP_CWORD": "2"}
    assert_light(done := start(cli, program=TIMING_IMPORTS))
    assert run_id in done.stdout


def assert_light(done):
    imported = {row.rpartition("|")[2].strip().split(".")[0] for row in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & HEAVY


def test_a_reader_that_has_gone_ends_the_command_quietly_with_its_work_done(cli, closed_pipe):
    path = cli.save(definition(node("a", effect("a"))))
    done = start(cli, "workflow", "run", path, "--id", "r", "--yes", stdout=closed_pipe)
    assert (done.returncode, done.stderr) == (141, "")
    assert cli.inspect("r")["status"] == "verified_complete"


def test_a_log_that_nobody_reads_does_not_stop_the_run(cli, closed_pipe):
    done = start(
        cli,
        "workflow",
        "resume",
        cli.plan(node("a", effect("a"))),
        "--yes",
        "-v",
        stderr=closed_pipe,
    )
    assert (done.returncode, cli.ledger) == (0, ["a"])


def test_a_command_works_with_no_stdout_at_all(cli):
    run_id = cli.plan(node("a", effect("a")))
    done = start(cli, "workflow", "resume", run_id, "--yes", preexec_fn=lambda: os.close(1))
    assert (done.returncode, done.stderr, cli.ledger) == (0, "", ["a"])


def test_output_that_cannot_be_written_is_a_named_error(cli):
    with open(cli.save({})) as read_only:
        done = start(cli, "version", stdout=read_only)
    assert done.returncode == 1
    assert done.stderr.startswith("melra: system_error: ")
    assert done.stderr.count("\n") == 1


def test_json_is_utf_8_whatever_the_locale(cli):
    run_id = cli.plan(node("a", info()), name="日本")
    cli.env |= {"LANG": "C", "PYTHONIOENCODING": "ascii"}
    assert "日本" in start(cli, "workflow", "inspect", run_id, encoding="utf-8").stdout
