"""Whatever the manual links to or names exists, and its generated page is current."""

import re
import runpy
import subprocess
import tomllib
from functools import cache

import click
import pytest

import melra
from melra.cli.entry import melra as top
from tests.docs.pages import PAGES, name_of, prose, snippets
from tests.support.machine import ROOT, require

FLAG = r"(?<![\w-])--[a-z][a-z-]*"
VARIABLE = r"\bMELRA_[A-Z_]+"
FLAGS_OF_OTHER_PROGRAMS = {"--force-renderer-accessibility", "--settings", "--user-data-dir"}

every_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


@cache
def source():
    folders = ("melra", "benchmarks", "crash_tests", "tests/support")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return "".join(path.read_text() for path in [*files, ROOT / "tests" / "conftest.py"])


@cache
def variables():
    return set(re.findall(VARIABLE, source()))


def named(page, pattern):
    return {name for snippet in snippets(page) for name in re.findall(pattern, snippet)}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_target(name):
    """Asked this way, make runs nothing, and exits 2 only if it has no such rule."""
    require("make")
    return subprocess.run(["make", "--question", name], cwd=ROOT).returncode != 2


def flags_of(command):
    options = command.get_params(click.Context(command))
    return {flag for option in options for flag in (*option.opts, *option.secondary_opts)}


def all_flags(command=top):
    return flags_of(command).union(*map(all_flags, getattr(command, "commands", {}).values()))


def accepts(command, line):
    """Whether the line's subcommands and flags exist. Its arguments may be left out."""
    words = line.partition(" -- ")[0].split()
    while isinstance(command, click.Group) and words and words[0][0].islower():
        if (command := command.commands.get(words.pop(0))) is None:
            return False
    return set(re.findall(FLAG, " ".join(words))) <= flags_of(command)


@every_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@every_page
def test_every_command_exists_and_takes_its_flags(page):
    whole = named(page, r'(?:^|bin/|\$\(|[A-Z]=\w+ |&& |\| |melra (?=melra))melra ([^"|;&]*)')
    assert [line for line in whole if not accepts(top, line)] == []

    groups = (top, top.commands["workflow"])
    first_words = "|".join(name for group in groups for name in group.commands)
    short = named(page, rf"^(?:(?:workflow|log) .*|(?:{first_words}) .*--.*)")
    assert [line for line in short if not any(accepts(group, line) for group in groups)] == []

    alone = named(page, f"^{FLAG}") - all_flags() - FLAGS_OF_OTHER_PROGRAMS
    assert [flag for flag in alone if not re.search(f'"{flag}["=]', source())] == []


@every_page
def test_every_variable_target_extra_and_path_exists(page):
    assert named(page, VARIABLE) <= variables()

    assert [name for name in named(page, r"(?:^|&& )make ([a-z-]+)") if not is_target(name)] == []

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = ",".join(named(page, r"install .*\[([a-z,]+)\]"))
    assert set(re.findall(r"\w+", extras)) <= set(project["optional-dependencies"])

    folders = "benchmarks|crash_tests|docs|melra|schemas|tests|workflows|.ci"
    paths = named(page, rf"(?:^| )((?:{folders})/[a-z0-9_./*-]*)")
    assert [path for path in paths if not any(ROOT.glob(path))] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "python.md").read_text()
    names = [name for name in [*melra.__all__, *vars(melra.Engine)] if not name.startswith("_")]
    assert [name for name in names if not re.search(rf"[`.@]{name}\b", reference)] == []


def test_the_state_diagrams_are_current():
    generator = runpy.run_path(ROOT / "docs" / "generate.py")
    assert generator["PAGE"].read_text() == generator["render"](), "run `make generate`"
