import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import apsw
import pytest

from melra.effects.adapter import NoResult
from melra.effects.attempt import CANCELLED
from melra.effects.memory import actions, shelf
from melra.errors import InvalidDocument
from tests.support.documents import request


def sql(path, statement):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute(statement).fetchall()


def test_a_memory_comes_back_with_its_provenance(memories):
    fields = {"key": "k", "value": "v", "source": "a call", "confidence": 0.5, "tags": ["x", "y"]}
    fields |= {"speaker": "Ana", "episodeId": "e", "sequence": 0}
    stored = memories.do("put", **fields)
    (found,) = memories.do("list")["memories"]
    assert found.items() >= (fields | {"id": stored["id"], "scope": "workspace"}).items()
    assert found["taskId"] == stored["id"]


def test_a_list_is_newest_first_filtered_and_bounded(memories, monkeypatch):
    first = memories.put("one", "k", tags=["a", "b"], speaker="Ana")
    memories.put("two", "k", tags=["a"], episodeId="e")
    memories.put("six")
    assert memories.listed() == ["six", "two", "one"]
    assert memories.listed(key="k") == memories.listed(tags=["a"]) == ["two", "one"]
    assert memories.listed(tags=["b", "a"]) == memories.listed(id=first) == ["one"]
    assert memories.listed(speaker="Ana") + memories.listed(episodeId="e") == ["one", "two"]
    assert [memories.do("list", limit=n)["truncated"] for n in (2, 3)] == [True, False]
    monkeypatch.setattr(actions, "MAX_RESULT_CHARS", 7)
    assert (memories.listed(), memories.do("list")["truncated"]) == (["six", "two"], True)


def test_scopes_workspaces_and_clients_are_kept_apart(memories, bench):
    for scope in ("session", "workspace", "user"):
        memories.put(scope, scope=scope)
    assert memories.listed(scope="session") == ["session"]
    bench.workspace = replace(bench.workspace, root=bench.outside)
    assert (memories.listed(), memories.listed(scope="user")) == ([], ["user"])
    memories.client = "harness:other"
    assert (memories.listed(scope="user"), memories.do("clear", scope="user")) == (
        [],
        {"cleared": 0},
    )
    memories.client = None
    assert memories.listed(scope="user") == ["user"]


def test_an_id_is_replaced_and_a_superseded_memory_is_kept_out_of_sight(memories):
    memories.put("desk one", id="desk")
    memories.put("desk two", id="desk")
    newest = memories.put("desk six", supersedesId="desk")
    assert memories.found("desk") == memories.listed() == ["desk six"]
    new, old = memories.do("search", query="desk", includeSuperseded=True)["memories"]
    assert (new["supersedesId"], old["value"], old["superseded"]) == ("desk", "desk two", True)
    memories.do("delete", id=newest)
    assert memories.listed() == []
    assert memories.do("clear") == {"cleared": 1}


def test_what_is_not_there_is_neither_deleted_nor_superseded(memories):
    elsewhere = memories.put("kept", scope="user")
    assert memories.refusal("delete", id=elsewhere) == "memory_not_found"
    assert memories.refusal("put", key="k", value="v", supersedesId=elsewhere) == "memory_not_found"
    assert (memories.listed(), memories.listed(scope="user")) == ([], ["kept"])


def test_what_has_expired_is_hidden_at_once_and_erased_by_the_next_change(memories):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    memories.put("brief", expiresAt=tomorrow)
    memories.put("usual", "usual")
    memories.wait(days=2)
    assert (memories.listed(includeSuperseded=True), memories.found("brief")) == (["usual"], [])
    assert memories.refusal("put", key="k", value="v", expiresAt=tomorrow) == "memory_expired"
    assert memories.do("delete", key="usual")["count"] == 1
    assert sql(memories.files[0], "SELECT count(*) FROM bodies") == [(0,)]


@pytest.mark.parametrize("limits", [{}, {"max_age_days": 1}])
def test_a_memory_lasts_as_long_as_its_caller_said(memories, limits):
    memories.retain(**limits)
    assert "expiresAt" not in memories.do("put", key="k", value="lasting")
    dated = memories.do("put", key="k", value="dated", expiresAt="2999-01-01T00:00:00Z")
    assert dated["expiresAt"] == "2999-01-01T00:00:00.000Z"
    memories.wait(days=40_000)
    memories.put("later")
    assert memories.listed() == ["later", "dated", "lasting"]


@pytest.mark.parametrize(("days", "kept"), [(30, []), (0, ["stale"])])
def test_a_superseded_memory_is_kept_for_so_long_after_its_correction(memories, days, kept):
    memories.retain(max_age_days=days)
    stale = memories.put("stale", "old")
    memories.wait(days=100)
    memories.put("new", supersedesId=stale)
    for waited, expected in ((29, ["stale"]), (2, kept)):
        memories.wait(days=waited)
        memories.put("other")
        assert memories.listed(key="old", includeSuperseded=True) == expected


def test_one_workspaces_retention_spares_what_another_has_shared(memories, bench):
    memories.put("theirs", scope="user", supersedesId=memories.put("stale", scope="user"))
    bench.workspace = replace(bench.workspace, root=bench.outside)
    memories.retain(max_age_days=1, max_per_scope=1)
    memories.wait(days=400)
    memories.put("ours", scope="user")
    assert memories.listed(scope="user", includeSuperseded=True) == ["ours", "theirs", "stale"]


def test_either_read_takes_a_query_or_none(memories):
    memories.put("apple", source="Ana")
    memories.put("pear")
    assert memories.listed(query="apples") == memories.found(None, source="Ana") == ["apple"]


def test_a_full_scope_gives_up_what_is_superseded_and_then_takes_no_more(memories):
    memories.retain(max_per_scope=2)
    memories.put("oldest")
    stale = memories.put("stale")
    assert memories.do("put", key="k", value="new", supersedesId=stale)["evicted"] == 1
    assert memories.refusal("put", key="k", value="newest") == "memory_full"
    assert memories.listed(includeSuperseded=True) == ["new", "oldest"]


def test_a_lower_cap_drops_nothing_and_still_allows_corrections(memories):
    for name in "abc":
        memories.put(name, id=name)
    memories.retain(max_per_scope=1)
    memories.put("B", id="b")
    memories.put("C", supersedesId="c")
    assert memories.refusal("put", key="k", value="d") == "memory_full"
    assert memories.listed() == ["C", "B", "a"]


@pytest.mark.parametrize("in_place", [200, 0])
@pytest.mark.parametrize("change", [{"action": "delete", "key": "k"}, {"action": "clear"}])
def test_deleting_leaves_no_byte_of_the_text_or_its_terms(memories, monkeypatch, change, in_place):
    monkeypatch.setattr(shelf, "_MAX_ERASED_IN_PLACE", in_place)
    memories.put("aardvark " * 2000 + "zeppelin", "k")
    (path,) = memories.files
    ((sealed,),) = sql(path, "SELECT sealed FROM bodies")
    # The index shares prefixes between terms, so only the end of one is sure to be written out.
    traces = [
        sealed[20:60],
        sealed[-40:],
        *(t[4:].encode() for t, *_ in sql(path, "SELECT * FROM terms")),
    ]
    for number in range(5):
        memories.put(f"other {number}")
    assert all(trace in path.read_bytes() for trace in traces)
    memories.do(**change)
    left = b"".join(each.read_bytes() for each in path.parent.iterdir())
    assert [trace for trace in traces if trace in left] == []
    assert len(memories.found("other")) == (5 if "key" in change else 0)


def test_nothing_readable_reaches_the_disk(memories):
    names = ("key", "value", "id", "source", "speaker", "episodeId")
    memories.do("put", **dict.fromkeys(names, "aardvark"), tags=["aardvark"])
    (path,) = memories.files
    assert b"aardvark" not in path.read_bytes()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


def test_reading_creates_nothing(memories):
    assert memories.found("anything") == memories.listed() == []
    assert list(memories.bench.home.iterdir()) == []


def test_first_writers_that_race_all_land(memories):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(memories.put, "abcdefgh"))
    assert sorted(memories.listed()) == list("abcdefgh")


def test_a_cancel_before_the_commit_changes_nothing(memories, bench):
    put = request({"kind": "memory", "action": "put", "key": "k", "value": "v"})
    with pytest.raises(NoResult) as raised:
        bench.perform(put, lambda attempt: attempt.stop_when(lambda: CANCELLED))
    assert (raised.value.no_effect, memories.listed()) == (True, [])


def test_a_damaged_or_newer_file_is_named(memories):
    memories.put("v")
    (path,) = memories.files
    sql(path, "UPDATE bodies SET sealed = zeroblob(60)")
    assert memories.refusal("list") == "memory_damaged"
    sql(path, "PRAGMA user_version = 3")
    newer = path.read_bytes()
    assert memories.refusal("clear") == memories.refusal("list") == "store_too_new"
    assert path.read_bytes() == newer
    path.write_bytes(b"")
    assert memories.refusal("list") == "memory_damaged"
    path.write_text("not a database, by a long way")
    assert memories.refusal("put", key="k", value="v") == "memory_damaged"


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"action": "clear", "tags": ["old"]}, "tags: does not belong to `clear`"),
        ({"action": "delete"}, "give the `id` or the `key`"),
        ({"action": "put", "key": "k"}, "value: is required"),
        ({"action": "list", "tags": [""]}, "each needs 1 to"),
        ({"action": "put", "key": "k", "value": "", "expiresAt": "2030-01-01T00:00:00"}, "zone"),
    ],
)
def test_a_request_that_would_mislead_is_refused(memories, fields, complaint):
    with pytest.raises(InvalidDocument, match=complaint):
        memories.do(**fields)
