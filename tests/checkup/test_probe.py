from melra.checkup import probe


def test_a_workspace_too_large_to_try_in_full_is_not_called_closed(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "_MAX_FOLDERS", 0)
    writing, *_ = probe.probe(tmp_path, None, [])
    assert (writing.name, writing.door) == ("write the workspace", "untested")
