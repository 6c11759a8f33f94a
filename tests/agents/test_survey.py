"""What `survey` says about each app."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from melra.agents.survey import survey
from tests.agents.readers import document_of, path_of


def look(person):
    before = person.snapshot()
    found = {each.client: each for each in survey(person.home, person.work, person.env)}
    assert person.snapshot() == before
    return found


def test_it_lists_what_is_installed_or_registered_and_its_remedy_works(person):
    person.install("goose")
    person.register("vscode")
    found = look(person)
    assert "codex" not in found
    assert (found["vscode"].points_here, found["vscode"].remedy) == (True, None)
    goose = found["goose"]
    assert (goose.is_installed, goose.has_entry, goose.points_here) == (True, False, False)
    assert goose.file == path_of(person, "goose")
    person.melra(*shlex.split(goose.remedy)[1:])
    assert look(person)["goose"].points_here


@pytest.mark.parametrize(
    ("change", "untrue"),
    [
        ({"command": str(Path(sys.executable).with_name("melra")), "args": ["serve"]}, ""),
        ({"command": "/gone/bin/python"}, "command_exists is_this_installation"),
        ({"command": "echo"}, "is_this_installation"),
        ({"command": "/a\0/b"}, "command_exists is_this_installation"),
        ({"env": {}}, "is_this_workspace"),
        ({"env": {"MELRA_HOME": "/\0", "MELRA_WORKSPACE": "~/../work"}}, "is_this_home"),
        ({"args": 7}, "command_exists is_this_installation is_this_home is_this_workspace"),
    ],
)
def test_it_says_how_an_entry_points_elsewhere(person, change, untrue):
    person.register("cursor")
    document = document_of(person, "cursor")
    document["mcpServers"]["melra"] |= change
    path_of(person, "cursor", json.dumps(document))
    found = look(person)["cursor"]
    checks = ("command_exists", "is_this_installation", "is_this_home", "is_this_workspace")
    assert [name for name in checks if not getattr(found, name)] == untrue.split()
    assert (found.has_entry, found.remedy is None) == (True, not untrue)


def test_a_bad_file_is_a_finding_and_not_an_error(person):
    path_of(person, "codex", "\n[oops")
    path_of(person, "claude-code", '{"mcpServers": 1}')
    person.file(".lmstudio-home-pointer").mkdir()
    found = look(person)
    assert "config.toml, line 2" in found["codex"].problem
    assert "should be a map" in found["claude-code"].problem
    assert "not a file" in found["lmstudio"].problem
