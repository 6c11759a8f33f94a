import base64
import os
import stat
from hashlib import sha256
from typing import get_args

import pytest

from melra.effects.file import reads
from melra.effects.file.model import Encoding
from melra.errors import InvalidDocument
from tests.effects.bench import parse, tree
from tests.support.documents import file, info, write

HELLO = sha256("héllo".encode()).hexdigest()


def test_read_returns_the_content_with_its_size_in_bytes_and_its_hash(bench):
    bench.make(a="héllo")
    expected = {"path": "a", "content": "héllo", "encoding": "utf8", "size": 6, "sha256": HELLO}
    assert bench.perform(file("read", "./b/../a")) == expected


def test_any_bytes_survive_a_round_trip_as_base64(bench):
    content = base64.b64encode(bytes(range(256))).decode()
    assert bench.perform(file("write", "a", content=content, encoding="base64"))["size"] == 256
    assert (bench.work / "a").read_bytes() == bytes(range(256))
    assert bench.perform(file("read", "a", encoding="base64"))["content"] == content


def test_reading_binary_as_text_fails_and_suggests_base64(bench):
    (bench.work / "a").write_bytes(b"\xff")
    assert "base64" in bench.failure(file("read", "a")).fault.message


def test_read_decodes_the_encoding_that_is_named(bench):
    for encoding in set(get_args(Encoding)) - {"base64"}:
        (bench.work / "a").write_bytes(data := "5°\r\n".encode(encoding))
        found = bench.perform(file("read", "a", encoding=encoding))
        assert (found["content"], found["size"]) == ("5°\r\n", len(data))
    (bench.work / "a").write_bytes(b"\x81")
    assert "not cp1252 text" in bench.failure(file("read", "a", encoding="cp1252")).fault.message
    with pytest.raises(InvalidDocument, match="encoding: cp1252 is only for `read`"):
        parse(file("write", "a", content="é", encoding="cp1252"))


def test_stat_describes_a_file_a_directory_and_nothing(bench):
    bench.make(d__a="abc")
    os.utime(bench.work / "d/a", (0, 86_400.5))
    found = {"exists": True, "type": "file", "size": 3, "modifiedAt": "1970-01-02T00:00:00.500Z"}
    assert bench.perform(file("stat", "d/a")) == {"path": "d/a", **found}
    assert bench.perform(file("stat", "."))["type"] == "directory"
    assert bench.perform(file("stat", "d/a/b")) == {"path": "d/a/b", "exists": False}


def test_hash_gives_the_size_and_digest_even_over_the_size_limit(bench):
    bench.make(a="x" * 5000)
    digest = sha256(b"x" * 5000).hexdigest()
    assert bench.perform(file("hash", "a")) == {"path": "a", "size": 5000, "sha256": digest}


def test_a_hash_stops_when_its_time_is_up(bench):
    bench.make(a="x")
    ended = bench.failure(file("hash", "a"), prepare=lambda attempt: attempt.allow(0))
    assert ended.fault.code == "budget_exhausted"


def test_list_is_sorted_and_descends_only_when_asked_and_never_through_a_symlink(bench):
    bench.make(b="", a__inner="")
    (bench.work / "c").symlink_to(bench.outside)
    kinds = {"a": "directory", "a/inner": "file", "b": "file", "c": "symlink"}
    deep = [{"name": name, "type": kind} for name, kind in kinds.items()]
    flat = [entry for entry in deep if "/" not in entry["name"]]
    assert bench.perform(file("list", ".")) == {"path": ".", "entries": flat, "truncated": False}
    assert bench.perform(file("list", ".", recursive=True))["entries"] == deep


@pytest.mark.parametrize(("files", "truncated"), [(3, False), (4, True)])
def test_a_listing_says_when_it_was_cut_short(bench, monkeypatch, files, truncated):
    monkeypatch.setattr(reads, "MAX_ENTRIES", 3)
    bench.make(**{f"f{number}": "" for number in range(files)})
    listed = bench.perform(file("list", "."))
    assert (len(listed["entries"]), listed["truncated"]) == (3, truncated)


def test_write_makes_its_parents_and_leaves_nothing_else(bench):
    result = bench.perform(write("d/e/a", "héllo"))
    assert result == {"path": "d/e/a", "written": True, "size": 6, "sha256": HELLO}
    assert tree(bench.work) == {"d": None, "d/e": None, "d/e/a": "héllo"}


@pytest.mark.parametrize("mode", [0o755, 0o600, 0o444])
def test_overwriting_keeps_the_mode(bench, mode):
    bench.make(a="old")
    (bench.work / "a").chmod(mode)
    bench.perform(write("a", ""))
    assert stat.S_IMODE((bench.work / "a").stat().st_mode) == mode
    assert tree(bench.work) == {"a": ""}


def test_the_size_limit_counts_bytes_and_holds_both_ways(bench):
    bench.make(big="x" * 1001)
    assert bench.perform(write("a", "é" * 500))["size"] == 1000
    assert bench.perform(file("read", "a"))["size"] == 1000
    for document in (write("d/b", "é" * 501), file("read", "big")):
        ended = bench.failure(document)
        assert (ended.fault.code, ended.no_effect) == ("file_too_large", True)
    assert set(tree(bench.work)) == {"a", "big"}


@pytest.mark.parametrize("destination", ["b", "new/b"])
def test_move_replaces_its_destination_or_makes_its_parents(bench, destination):
    bench.make(a="moved", b="old")
    result = bench.perform(file("move", "a", destination=destination))
    assert result == {"path": "a", "destination": destination, "moved": True}
    assert tree(bench.work)[destination] == "moved"
    assert "a" not in tree(bench.work)


def test_mkdir_is_content_with_a_directory_that_is_already_there(bench):
    for _ in range(2):
        made = bench.perform(file("mkdir", "d/e", recursive=True))
        assert made == {"path": "d/e", "created": True}
    assert tree(bench.work) == {"d": None, "d/e": None}


def test_delete_removes_a_file_an_empty_directory_and_a_whole_tree(bench):
    bench.make(a="", d__e__f="", kept="")
    (bench.work / "empty").mkdir()
    assert bench.perform(file("delete", "a")) == {"path": "a", "deleted": True}
    bench.perform(file("delete", "empty"))
    bench.perform(file("delete", "d", recursive=True))
    assert tree(bench.work) == {"kept": ""}


@pytest.mark.parametrize(
    ("document", "says"),
    [
        (file("read", "missing"), "file_not_found"),
        (file("read", "d"), "`list`"),
        (file("list", "a"), "cannot list a"),
        (write("d"), "Not a regular file"),
        (write("."), "Not a regular file"),
        (write("a/b"), "cannot write a/b"),
        (write("x" * 300), "too long"),
        (file("move", "missing", destination="new/b"), "file_not_found"),
        (file("move", "a", destination="./a"), "same file"),
        (file("move", "a", destination="d"), "cannot move a"),
        (file("move", "d", destination="d/new/d"), "inside it"),
        (file("mkdir", "a"), "cannot mkdir a"),
        (file("mkdir", "new/d"), '"recursive": true'),
        (file("delete", "missing"), "file_not_found"),
        (file("delete", "d"), '"recursive": true'),
    ],
)
def test_what_cannot_be_done_is_a_plain_failure_that_changes_nothing(bench, document, says):
    bench.make(a="a", d__b="b")
    before = tree(bench.work)
    ended = bench.failure(document)
    assert says in str(ended.fault)
    assert ended.no_effect or document["operation"]["action"] in ("read", "list")
    assert tree(bench.work) == before


@pytest.mark.parametrize(
    ("document", "effect"),
    [
        *((file(action, "d/../a"), "read") for action in ("list", "read", "stat", "hash")),
        (write("./a"), "mutate"),
        (file("move", "a", destination="b"), "mutate"),
        (file("mkdir", "a/"), "mutate"),
        (file("delete", "a"), "destructive"),
    ],
)
def test_each_action_has_its_effect_its_capability_and_a_normalised_target(bench, document, effect):
    found = bench.classify(document).classification
    capability = f"file.{document['operation']['action']}"
    assert (found.capability, found.target, found.effect) == (capability, "a", effect)


@pytest.mark.parametrize(
    ("document", "key"),
    [
        (file("write", "a"), "content"),
        (file("read", "a", content="x"), "content"),
        (file("move", "a"), "destination"),
        (file("write", "a", content="!", encoding="base64"), "content"),
        (file("read", "a\0"), "path"),
    ],
)
def test_fields_that_do_not_fit_the_action_are_refused_by_name(document, key):
    with pytest.raises(InvalidDocument, match=rf"operation\.{key}"):
        parse(document)


def test_system_info_is_a_read_with_every_field(bench):
    assert bench.classify(info()).classification.effect == "read"
    result = bench.perform(info())
    names = "platform release architecture hostname cpuCount totalMemoryBytes freeMemoryBytes"
    assert list(result) == names.split()
    assert result["hostname"] == os.uname().nodename
    assert result["totalMemoryBytes"] > 0
