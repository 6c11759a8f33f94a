from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.recall import locomo, made_up
from benchmarks.recall.library import Library
from melra.effects.memory import ranking


@pytest.fixture
def memories(memories):
    """BM25 needs some memories that do not match, to tell a rare word from a common one."""
    for number in range(6):
        memories.put(f"unrelated remark {number}")
    return memories


def test_every_planted_fact_is_first_among_its_near_misses(tmp_path):
    records, questions = made_up.planted(Random(7), 1000)
    library = Library(tmp_path, records)
    assert {asked: library.keys_found(asked)[0] for asked in questions} == questions


def test_a_phrase_beats_the_same_words_apart(memories):
    memories.put("a cup of green tea, hot")
    memories.put("green hot tea, of a cup")
    assert memories.found("green tea") == ["a cup of green tea, hot", "green hot tea, of a cup"]


def test_the_newer_of_two_equals_scores_higher(memories):
    memories.put("standup at nine")
    memories.wait(days=10)
    memories.put("standup at ten")
    newer, older = memories.do("search", query="standup")["memories"]
    assert newer["value"] == "standup at ten"
    assert newer["score"] > older["score"]


def test_confidence_outweighs_freshness(memories):
    memories.put("launch in May")
    memories.wait(days=10)
    memories.put("launch in June", confidence=0.3)
    assert memories.found("launch") == ["launch in May", "launch in June"]


def test_the_named_speaker_comes_before_a_mention(memories):
    memories.put("sailing is my favourite sport", speaker="Ana")
    memories.put("Ana, sailing", speaker="Ben")
    memories.put("Ben, knitting is my thing", speaker="Ana")
    assert memories.found("sailing for Ana")[0] == "sailing is my favourite sport"


def test_the_answer_is_found_through_its_question_and_only_in_that_episode(memories):
    turns = ["hello", "morning", "nice day", "where is the spare key?", "under the mat"]
    for sequence, text in enumerate(turns):
        memories.put(text, episodeId="monday", sequence=sequence)
    memories.put("another chat", episodeId="tuesday", sequence=4)
    assert memories.found("spare key") == [turns[3], turns[4], turns[2], turns[1]]


def test_a_neighbour_must_pass_the_same_filters(memories):
    memories.put("spare key?", episodeId="a", sequence=1, tags=["home"])
    memories.put("untagged", episodeId="a", sequence=0)
    stale = memories.put("under the mat", episodeId="a", sequence=2, tags=["home"])
    memories.put("moved", supersedesId=stale)
    assert memories.found("spare key", tags=["home"]) == ["spare key?"]


@pytest.mark.parametrize(
    ("value", "query"),
    [
        ("She was running daily", "runs"),
        ("Ein schönes Café", "SCHONES cafe"),
        ("die Straße", "STRASSE"),
        ("私は東京に住んでいます", "東京"),
        ("Привет, мир", "привет"),
        ("मुझे किताब पसंद है", "किताब"),
        ("ship it 🚀", "🚀"),
        ("to be or to be", "To be"),
        ("before\0after", "after"),
        ("use snake_case names", "snake_case"),
        ("cats NEAR dogs", 'NEAR("cats" dogs*, ) OR ^ value: -x'),
    ],
)
def test_text_is_found_as_people_write_it(memories, value, query):
    memories.put(value)
    assert memories.found(query) == [value]


def test_keys_and_tags_are_searched_too(memories):
    memories.put("8080", key="staging port", tags=["infrastructure"])
    assert memories.found("port") == memories.found("infrastructure") == ["8080"]


@pytest.mark.parametrize("query", ["", "  ", '"*()', "zebra"])
def test_a_query_that_matches_nothing_finds_nothing(memories, query):
    assert memories.found(query) == []


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.text('"*^:(){}+-, ANDORNET'))
def test_any_text_is_a_safe_query(memories, text):
    assert len(memories.found(f"{text} remark")) == 6


def test_a_long_query_keeps_its_rarest_words(memories):
    common = " ".join(f"w{number}" for number in range(3 * ranking.MAX_TERMS))
    for value in (common, common, "needle"):
        memories.put(value)
    assert "needle" in memories.found(f"{common} needle")


def test_common_words_still_count_when_they_choose_no_candidates(memories, monkeypatch):
    for value in ("quince jam", "quince tree", "plum jam", "fig jam", "pear jam"):
        memories.put(value, tags=[value.split()[0]])
    whole = memories.do("search", query="quince jam")["memories"]
    monkeypatch.setattr(ranking, "_MAX_SCORED", 2)
    assert memories.do("search", query="quince jam")["memories"][:2] == whole[:2]
    assert sorted(memories.found("quince jam")) == sorted(each["value"] for each in whole)
    assert memories.found("quince jam", tags=["fig"]) == ["fig jam"]


def test_locomo_is_read_in_both_of_its_layouts(tmp_path):
    turns = '"session_1_date_time": "May", "session_1": [{"speaker": "A", "dia_id": "D1:1", "text": "hi"}]'  # noqa: E501
    qa = '"qa": [{"question": "q", "evidence": ["D1:1; D1:2"]}, {"question": "none"}]'
    (tmp_path / "a.json").write_text(f"{{{turns}, {qa}}}")
    (tmp_path / "b.json").write_text(f'[{{"conversation": {{{turns}}}, {qa}}}]')
    one, other = locomo.conversations(tmp_path)
    assert one[1:] == other[1:]
    assert (one.records[0]["key"], one.records[0]["value"]) == ("D1:1 A", "May hi")
    assert [locomo.share_found(ids, ["D1:1 A", "D9:9 B"]) for _, ids in one.questions] == [0.5]
