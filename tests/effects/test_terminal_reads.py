"""Whatever is classed as a read changes nothing, when the real program runs it with no sandbox."""

import os
import subprocess

import pytest

from melra.effects.terminal import readonly
from tests.support.documents import command
from tests.support.machine import require

HARMS = {
    "git": [["--output=kept"], ["--no-list", "-D", "spare"], ["--no-list", "new"], ["-Otouch"]],
    "rg": [["--pre=./harm"]],
}


def options_of(grammar):
    yield from (f"--{name.rstrip('=')}" for name in grammar.long.split())
    yield from (f"-{name}" for name in grammar.flags + grammar.valued)
    yield from (f"-{flag}{name}" for flag in grammar.flags[:1] for name in grammar.valued)


def lines_that_hide_harm(program, grammar, *first):
    for option in options_of(grammar):
        for harm in HARMS[program]:
            yield [*first, option, *harm]
            yield [*first, option, "--", *harm]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def repository(bench):
    require("git")
    bench.make(kept="-Otouch --pre=./harm", harm="#!/bin/sh\ntouch harmed\n")
    (bench.work / "harm").chmod(0o755)
    for name in ("kept", "harm"):
        os.utime(bench.work / name, (1, 1))
    for line in ("init -q", "add .", "commit -qm first", "branch spare"):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *line.split()]
        subprocess.run(git, cwd=bench.work, check=True)
    return bench


def assert_reads_change_nothing(bench, program, lines):
    before = contents(bench.work)
    for args in lines:
        if readonly.paths_read(program, args) is not None:
            bench.perform(command(program, *args))
            assert contents(bench.work) == before, args


@pytest.mark.parametrize("subcommand", readonly._GIT)
def test_no_option_of_git_hides_a_harmful_one(repository, subcommand):
    first = [subcommand, *["--list"] * (subcommand in ("branch", "tag"))]
    lines = lines_that_hide_harm("git", readonly._GIT[subcommand], *first)
    assert_reads_change_nothing(repository, "git", lines)


def test_no_option_of_ripgrep_hides_a_harmful_one(repository):
    require("rg", "ripgrep")
    lines = lines_that_hide_harm("rg", readonly._PROGRAMS["rg"], "word")
    assert_reads_change_nothing(repository, "rg", lines)


def test_git_diff_runs_no_hook(repository):
    (repository.work / "harm").rename(repository.work / ".git/hooks/post-index-change")
    os.utime(repository.work / "kept", (2, 2))
    assert repository.perform(command("git", "diff"))["success"]
    assert not (repository.work / "harmed").exists()
