from melra.effects.memory import actions


def test_only_a_cut_that_nobody_asked_for_is_inexact(memories, monkeypatch):
    for number in range(21):
        memories.put(f"tea {number}")
    assert "raise `limit`" in memories.do("list")["inexact"]["memories"]
    for asked in ({"limit": 1}, {"limit": 21}, {"query": "tea"}):
        assert "inexact" not in memories.do("list", **asked)

    monkeypatch.setattr(actions, "MAX_RESULT_CHARS", 10)
    assert "characters" in memories.do("search", query="tea")["inexact"]["memories"]
