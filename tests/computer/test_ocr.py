"""A window with no accessibility tree, beside one that has it."""

import pytest

from tests.computer.desk import Panel, button, computer
from tests.support.machine import require, until


@pytest.fixture(scope="module")
def second_panel(shared):
    require("tesseract", "tesseract-ocr")
    return Panel(shared[0], "Bare", 410, 10, NO_AT_BRIDGE="1")


@pytest.fixture
def bare(second_panel, desk):
    second_panel.order("reset")
    second_panel.activate()
    return second_panel


def words(name):
    return {"name": name, "window": "Bare"}


def test_each_window_is_read_in_the_best_way_that_it_allows(bench, bare):
    elements = bench.perform(computer("inspect"))["elements"]

    sources = {(each["window"], each["source"]) for each in elements}
    read = {each["name"]: each for each in elements if each["source"] == "ocr"}
    assert sources == {("Panel", "accessibility"), ("Bare", "ocr")}
    assert {"Save", "Save all", "Urgent"} <= read.keys()
    assert 0.8 <= read["Save all"]["confidence"] <= 1


def test_a_phrase_is_clicked_and_not_one_that_begins_with_it(bench, bare):
    bench.perform(computer("click", target=words("save")))

    assert bare.received == [["clicked", "Save"]]


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"target": words("Remove")}, "target_ambiguous"),
        ({"target": {"name": "Save"}}, "target_ambiguous"),  # the other is in the tree
        ({"target": words("Save"), "minConfidence": 1}, "target_uncertain"),
        ({"target": words("Publish")}, "target_not_found"),
        ({"target": button("Save") | {"window": "Bare"}}, "target_not_found"),
    ],
)
def test_a_doubtful_reading_is_refused(bench, bare, fields, code):
    failure = bench.failure(computer("click", **fields))

    assert (failure.fault.code, failure.no_effect, bare.received) == (code, True, [])


def test_a_phrase_whose_end_is_covered_is_not_taken_for_its_beginning(bench, desk, bare):
    box = bench.perform(computer("inspect", target=words("Save all")))["elements"][0]["bounds"]
    place = (box["x"] + box["width"] * 2 // 3, box["y"] - 20, 60, 50)
    white = desk.x.screen().white_pixel
    patch = desk.root.create_window(*place, 0, 0, background_pixel=white, override_redirect=True)
    patch.map()
    try:
        until(lambda: patch.get_attributes().map_state)
        found = bench.perform(computer("inspect", target=words("Save")))["elements"]
    finally:
        patch.destroy()
        desk.x.sync()

    assert [each["x"] < box["x"] for each in found] == [True]


def test_a_tesseract_without_its_data_is_explained(bench, bare, monkeypatch, tmp_path):
    monkeypatch.setenv("TESSDATA_PREFIX", str(tmp_path))

    fault = bench.failure(computer("inspect")).fault

    assert (fault.code, "--list-langs" in fault.message) == ("ocr_failed", True)
