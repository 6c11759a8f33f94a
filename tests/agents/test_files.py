"""Other programs' files are replaced with care, or left alone with a reason."""

import errno
import json
import os
import stat

import pytest

from melra.agents import files
from tests.agents.readers import document_of, path_of, start_of
from tests.support.users import NOBODY

THEIRS = '{"mcpServers": {"other": {"command": "x", "env": {"KEY": "their-secret"}}}}\n'


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_the_old_file_is_kept_privately_and_the_new_one_has_its_mode(person):
    (path := path_of(person, "cursor", THEIRS)).chmod(0o640)
    os.utime(path, (0, 0))
    shown = person.register("cursor")
    backup = path.with_name("mcp.json.bak")
    assert (shown["backup"], backup.read_text()) == (str(backup), THEIRS)
    assert (mode_of(path), mode_of(backup)) == (0o640, 0o600)
    assert path.stat().st_mtime > 0
    assert list(document_of(person, "cursor")["mcpServers"]) == ["other", "melra"]
    assert set(path.parent.iterdir()) == {path, backup}
    assert "their-secret" not in json.dumps(shown)


def test_an_earlier_backup_is_never_replaced(person):
    path_of(person, "cursor", THEIRS)
    earlier = person.file(".cursor/mcp.json.bak", "precious")
    assert person.register("cursor")["backup"] == f"{earlier}.1"
    assert earlier.read_text() == "precious"


def test_a_symlink_and_an_owner_are_kept(person):
    real, link = person.file("dotfiles/cursor.json", THEIRS), path_of(person, "cursor")
    link.parent.mkdir()
    link.symlink_to("../dotfiles/cursor.json")
    owner = NOBODY if os.geteuid() == 0 else os.geteuid()
    os.chown(real, owner, -1)
    person.register("cursor")
    assert link.is_symlink()
    assert "melra" in json.loads(real.read_text())["mcpServers"]
    assert real.stat().st_uid == owner
    assert list(real.parent.iterdir()) == [real]


@pytest.mark.parametrize(
    ("client", "content", "line", "words"),
    [
        ("cursor", '{\n"a": 1\n"b": 2}', 3, "a comma or }"),
        ("cursor", '{\n"a": 1,\n}', 2, "no comma before }"),
        ("cursor", "{\n// why\n}", 2, "takes no comments"),
        ("cursor", '{\n"a": "C:\\dir"}', 2, "backslash"),
        ("cursor", '{\n"a": {\n\n', 2, "it ends"),
        ("cursor", "{}\n{}", 2, "the end of the file"),
        ("cursor", "[]", 1, "the whole file is a list"),
        ("cursor", '{\n"mcpServers": []}', 2, "`mcpServers` is a list, and should be a map"),
        ("cursor", '{"mcpServers": {\n"melra": "on"}}', 2, "`mcpServers.melra` is text"),
        ("cursor", '{"mcpServers": {"melra": {\n"env": []}}}', 2, "`mcpServers.melra.env`"),
        ("cursor", '{"mcpServers": {\n"melra": {"url": "u"}}}', 2, "a server at a URL"),
        ("cursor", '{\n"é": 1}'.encode("latin-1"), 2, "save it as UTF-8"),
        ("cursor", "{}".encode("utf-16"), 1, "save it as UTF-8"),
        pytest.param("cursor", "[" * 5000, None, "nested too deeply", id="deep"),
        pytest.param("cursor", " " * (files.MAX_BYTES + 1), None, "2 MiB", id="large"),
        ("zed", "{\n/* open", 2, "comment is not closed"),
        ("openclaw", "{\nmcp: 'a\n'}", 2, "string is not closed"),
        ("codex", "a = 1\na = 2\n", 2, "not valid TOML"),
        ("codex", "# mcp_servers\nmcp_servers = [\n1]\n# mcp_servers\n", 2, "is a list"),
        ("hermes", "a: 1\n\tb: 2\n", 2, "not valid YAML"),
        ("hermes", "a: 1\na: 2\n", 2, "appears twice"),
        ("hermes", "a: 1\n---\nb: 2\n", 2, "single document"),
        ("hermes", "a: 1\nb: \x01\n", 2, "control character"),
        ("hermes", "a: &a [*a]\n", 1, "aliases"),
        ("hermes", "a: 1\nmcp_servers:\n- x\n", 2, "is a list"),
        ("continue", "a: 1\nmcpServers: {}\n", 2, "should be a list"),
    ],
)
def test_a_bad_file_is_left_alone_and_the_other_apps_go_on(person, client, content, line, words):
    path = path_of(person, client, content)
    before = path.read_bytes()
    done = person.call("setup", "--client", client, "--client", "warp", "--write")
    bad, good = json.loads(done.stdout)["clients"]
    assert (done.returncode, bad["action"], good["action"]) == (1, "skip", "add")
    assert bad["error"]["line"] == line
    place = f"{os.path.normpath(path)}{f', line {line}' if line else ''}: "
    assert done.stderr.startswith("melra: config_")
    assert words in done.stderr.partition(place)[2]
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    assert start_of(person, "warp")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (os.mkdir, "not a file"),
        (os.mkfifo, "not a file"),
        (lambda path: path.symlink_to("gone"), "links to gone"),
        (lambda path: path.symlink_to(path.name), "cannot be read"),
        (lambda path: path.touch(0o444), "read-only"),
    ],
)
def test_what_is_no_writable_file_is_left_alone(person, make, words):
    person.register("warp")
    (path := path_of(person, "cursor")).parent.mkdir()
    make(path)
    before = person.snapshot()
    assert words in person.register("cursor", exit=1)["error"]["message"]
    assert person.snapshot() == before


@pytest.mark.parametrize("failing", [1, 2])
def test_a_full_disk_loses_nothing(person, monkeypatch, failing):
    person.register("warp")
    path, real_replace, calls = path_of(person, "cursor", THEIRS), os.replace, []

    def replace(*names):
        calls.append(names)
        if len(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real_replace(*names)

    monkeypatch.setattr(os, "replace", replace)
    assert "No space" in person.register("cursor", exit=1)["error"]["message"]
    assert path.exists()
    assert {each.read_text() for each in path.parent.iterdir()} == {THEIRS}
