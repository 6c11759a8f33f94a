"""Reading the accessibility tree, and acting on what it names."""

import hashlib
from pathlib import Path

import pytest
from PIL import Image
from Xlib import Xatom

from melra.effects.computer.link import Driver
from melra.errors import MelraError
from melra.workspace import Workspace
from tests.computer.desk import HEIGHT, NOTE, WIDTH, Panel, button, computer, prepare_driver
from tests.support.machine import until


def refusal(bench, panel, target, action="click", **fields):
    failure = bench.failure(computer(action, target=target, **fields))
    assert failure.no_effect
    assert panel.received == []
    return failure


def test_inspect_lists_what_is_showing(bench, panel):
    result = bench.perform(computer("inspect"))

    by_name = {each["name"]: each for each in result["elements"]}
    assert result["untrusted"]
    assert {each["source"] for each in result["elements"]} == {"accessibility"}
    assert (by_name["Save"]["role"], by_name["Save"]["window"]) == ("button", "Panel")
    assert (by_name["Archive"]["enabled"], by_name["Urgent"]["checked"]) == (False, "on")
    assert by_name["Note"]["focused"]
    assert not {"Later", "Fifth", "Export"} & by_name.keys()
    assert "Save all" in result["text"].splitlines()
    assert "hunter2" not in str(result)


def test_a_screenshot_is_a_hashed_picture_of_the_screen(bench, panel):
    with pytest.raises(MelraError, match="maxFileBytes"):
        bench.perform(computer("screenshot"))
    bench.workspace = Workspace(bench.work, bench.home, max_file_bytes=10**6)

    result = bench.perform(computer("screenshot"))

    content = Path(result["path"]).read_bytes()
    assert (result["size"], result["sha256"]) == (len(content), hashlib.sha256(content).hexdigest())
    with Image.open(result["path"]) as image:
        assert image.size == (result["width"], result["height"]) == (WIDTH, HEIGHT)
        assert sum(image.getpixel((700, 500))) == 0, "the empty desktop is black"
        assert sum(image.getpixel((100, 300))) > 600, "the panel is pale"


@pytest.mark.parametrize(
    ("target", "label"),
    [
        (button("Save"), "Save"),
        ({"name": " save  ALL "}, "Save all"),
        (button("Third") | {"window": "pan"}, "Third"),  # all but its top is scrolled away
    ],
)
def test_a_target_is_clicked_once(bench, panel, target, label):
    result = bench.perform(computer("click", target=target))

    assert panel.received == [["clicked", label]]
    assert (result["element"]["name"], result["untrusted"]) == (label, True)


@pytest.mark.parametrize(
    ("target", "code"),
    [
        (button("Sav"), "target_not_found"),
        ({"role": "link", "name": "Save"}, "target_not_found"),
        (button("Save") | {"window": "Other"}, "target_not_found"),
        (button("Later"), "target_not_showing"),
        (button("Fifth"), "target_not_showing"),
        (button("Archive"), "target_disabled"),
    ],
)
def test_a_target_that_cannot_be_used_is_refused(bench, desk, panel, target, code):
    pointer = desk.pointer

    assert refusal(bench, panel, target).fault.code == code
    assert desk.pointer == pointer


def test_an_ambiguous_target_is_refused_with_its_candidates(bench, panel):
    failure = refusal(bench, panel, button("Remove"))

    candidates = failure.partial["elements"]
    assert (failure.fault.code, len(candidates)) == ("target_ambiguous", 2)
    assert all(f"button at ({it['x']}, {it['y']})" in failure.fault.message for it in candidates)


def test_an_element_whose_text_was_cut_is_named(bench, panel, monkeypatch):
    assert "inexact" not in bench.perform(computer("inspect"))
    monkeypatch.setattr("melra.effects.computer.targets.MAX_TEXT_CHARS", 2)

    seen = bench.perform(computer("inspect", target={"role": "button", "name": "Save"}))

    assert (seen["text"], set(seen["inexact"])) == ("Sa", {"elements.0.name", "text"})


def test_a_tree_that_was_cut_short_proves_no_target_unique(bench, panel, monkeypatch):
    prepare_driver(monkeypatch, "tree", "tree.MAX_NODES = 10")

    seen = bench.perform(computer("inspect"))
    assert (seen["truncated"], set(seen["inexact"])) == (True, {"elements", "text"})
    assert refusal(bench, panel, button("Save")).fault.code == "target_uncertain"


def test_typing_never_presses_a_button(bench, panel):
    failure = refusal(bench, panel, button("Save"), "type", text="a")

    assert failure.fault.code == "target_not_editable"


def test_a_covered_target_is_refused_and_its_neighbour_is_not(bench, panel):
    panel.order("cover")
    until(lambda: not panel.order("report")["active"])

    assert refusal(bench, panel, button("Save")).fault.code == "target_covered"
    bench.perform(computer("type", target=NOTE, text="into the window behind"))
    assert panel.note == "into the window behind"


def test_a_window_that_opens_while_the_screen_is_read_is_noticed(bench, panel, monkeypatch):
    def read_and_cover(driver, read=Driver.scene, **options):
        scene = read(driver, **options)
        panel.order("cover")
        until(lambda: not panel.order("report")["active"])
        return scene

    monkeypatch.setattr(Driver, "scene", read_and_cover)

    assert refusal(bench, panel, button("Save")).fault.code == "target_covered"


def test_a_minimised_window_has_no_targets(bench, own_desk):
    panel = Panel(own_desk)
    frame = own_desk.root.translate_coords(own_desk.root, 50, 90).child
    width = frame.get_geometry().width
    panel.order("iconify")
    until(lambda: not frame.get_attributes().map_state and frame.get_geometry().width == width)

    assert refusal(bench, panel, button("Save")).fault.code == "target_not_found"


def test_an_open_menu_has_its_items_and_covers_what_is_under_it(bench, panel):
    export = {"role": "menu item", "name": "Export"}
    bench.perform(computer("click", target={"name": "File"}))
    bench.perform(computer("inspect", target=export, waitMs=30_000))

    assert refusal(bench, panel, button("Save")).fault.code == "target_covered"
    bench.perform(computer("click", target=export))
    assert panel.received == [["chosen", "Export"]]
    panel.order("reset")
    assert refusal(bench, panel, export).fault.code == "target_not_showing"


def test_a_target_is_waited_for(bench, panel, monkeypatch):
    def read_and_reveal(driver, read=Driver.scene, **options):
        scene = read(driver, **options)
        panel.order("reveal")
        return scene

    monkeypatch.setattr(Driver, "scene", read_and_reveal)

    bench.perform(computer("click", target=button("Later"), waitMs=30_000))

    assert panel.received == [["clicked", "Later"]]


def test_twin_windows_are_told_apart_by_title(bench, own_desk):
    below, above = Panel(own_desk, "Draft"), Panel(own_desk, "Final")

    assert refusal(bench, above, button("Save")).fault.code == "target_ambiguous"
    assert (
        refusal(bench, above, button("Save") | {"window": "Draft"}).fault.code == "target_covered"
    )
    bench.perform(computer("click", target=button("Save") | {"window": "Final"}))
    assert (below.received, above.received) == ([], [["clicked", "Save"]])


@pytest.mark.parametrize(("dpi", "scale"), [(144, "1"), (192, "2")])
def test_targets_are_hit_on_a_dense_screen(bench, own_desk, dpi, scale):
    resources = f"Xft.dpi:\t{dpi}\n".encode()
    own_desk.root.change_property(Xatom.RESOURCE_MANAGER, Xatom.STRING, 8, resources)
    own_desk.x.sync()
    panel = Panel(own_desk, GDK_SCALE=scale)

    bench.perform(computer("click", target=button("Save all")))

    assert panel.received == [["clicked", "Save all"]]
