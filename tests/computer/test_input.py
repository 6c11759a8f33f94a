"""What an application receives."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import pytest
from Xlib import X

from melra.effects.computer.link import Driver
from melra.effects.computer.model import Key
from tests.computer.desk import ACROSS_PAD, HEIGHT, NOTE, ON_PAD, WIDTH, Panel, button, computer
from tests.support.machine import require

CAPS_LOCK, SHIFT = 66, 50
# It has more different characters than the spare keys can hold at once.
WORLDLY = (
    'Hi <A&b> "q" $(x) ~ Éé ßÿ ĞİŁ Привет, МИР Ωω '
    "日本語のテキスト 한국어 שלום مرحبا 🙂👩\u200d🚀 e\u0301"
)


def test_a_click_lands_once_on_its_pixel(bench, panel):
    result = bench.perform(computer("click", **ON_PAD))

    assert result == {"success": True, "x": 40, "y": 230}
    assert panel.received == [["down", 40, 230], ["up", 40, 230]]


@pytest.mark.parametrize(("x", "y", "pixel"), [(1, 1, (WIDTH - 1, HEIGHT - 1)), (0, 0.4, (0, 240))])
def test_normalized_coordinates_span_the_screen(bench, desk, panel, x, y, pixel):
    bench.perform(computer("move", x=x, y=y))

    assert (desk.pointer, panel.received) == (pixel, [])


def test_a_drag_passes_through_the_points_between(bench, desk, panel):
    bench.perform(computer("drag", **ACROSS_PAD))

    first, *between, last = panel.received
    assert (first, last) == (["down", 40, 230], ["up", 190, 330])
    assert {kind for kind, *_ in between} == {"to"}
    assert not desk.holds_anything


def test_scrolling_goes_by_notches_at_a_place_or_at_the_pointer(bench, panel):
    bench.perform(computer("scroll", deltaY=300, **ON_PAD))
    bench.perform(computer("scroll", deltaY=-1))

    assert panel.received == [["wheel", "down"]] * 3 + [["wheel", "up"]]


def test_a_scroll_of_nothing_turns_no_wheel(bench, panel):
    assert bench.perform(computer("scroll", deltaY=0, **ON_PAD))["notches"] == 0
    assert panel.received == []


def test_a_key_goes_to_its_target_and_never_clicks_a_button_on_the_way(bench, panel):
    failure = bench.failure(computer("key", key="ENTER", target=button("Save all")))
    assert (failure.fault.code, panel.received) == ("target_not_editable", [])

    bench.perform(computer("key", key="SPACE", target=NOTE))
    assert panel.note == " "


def test_a_screenshot_of_a_target_is_cut_to_it(bench, panel):
    (element,) = bench.perform(computer("inspect", target=NOTE))["elements"]
    picture = bench.perform(computer("screenshot", target=NOTE))

    assert {key: picture[key] for key in element["bounds"]} == element["bounds"]


def test_every_named_key_arrives_as_itself(bench, panel):
    bench.perform(computer("key", key="ENTER"))
    with Driver(lambda: None) as driver:
        for name in get_args(Key)[1:]:
            driver.key(name)

    names = "Return Tab space BackSpace Escape Left Right Up Down Home End Page_Up Page_Down Delete"
    assert [name for kind, name in panel.received if kind == "key"] == names.split()


def test_any_text_is_typed_as_written_and_the_keyboard_is_left_as_found(bench, desk, panel):
    layout = desk.keyboard_layout

    result = bench.perform(computer("type", target=NOTE, text=WORLDLY))

    assert (panel.note, result["characters"]) == (WORLDLY, len(WORLDLY))
    assert desk.keyboard_layout == layout
    assert not desk.holds_anything


def test_the_keys_are_changed_once_for_many_characters(bench, own_desk):
    """A window manager may reload its whole configuration at each change."""
    panel, text = Panel(own_desk), "Съешь этих булок, да выпей чаю. " * 5
    own_desk.tap(SHIFT)  # The first event from a device is announced as a change too.
    own_desk.take_events()

    bench.perform(computer("type", target=NOTE, text=text))

    changes = [each for each in own_desk.take_events() if each.type == X.MappingNotify]
    assert (panel.note, sum(each.request == X.MappingKeyboard for each in changes)) == (text, 2)


def test_line_ends_and_tabs_are_their_keys(bench, panel):
    bench.perform(computer("type", text="a\r\nb\n\t"))

    assert [name for _, name in panel.received] == ["a", "Return", "b", "Return", "Tab"]


def test_caps_lock_changes_nothing_and_stays_on(bench, desk, panel):
    desk.tap(CAPS_LOCK)
    try:
        bench.perform(computer("type", text="aB1é"))
        assert desk.state & X.LockMask
    finally:
        desk.tap(CAPS_LOCK)

    assert panel.note == "aB1é"


@pytest.mark.parametrize(("layouts", "switches"), [("de", 0), ("us,ru", 1)])
def test_text_does_not_depend_on_the_layout(bench, own_desk, layouts, switches):
    require("setxkbmap", "x11-xkb-utils")
    panel = Panel(own_desk)
    subprocess.run(["setxkbmap", "-layout", layouts, "-option", "grp:caps_toggle"], check=True)
    for _ in range(switches):
        own_desk.tap(CAPS_LOCK)

    bench.perform(computer("type", target=NOTE, text="Lazy @ ^`ü/1 да"))

    assert panel.note == "Lazy @ ^`ü/1 да"


def test_text_that_cannot_be_typed_is_refused_before_any_of_it(bench, own_desk):
    panel = Panel(own_desk)
    for keycode, row in enumerate(own_desk.keyboard_layout, 8):
        if not any(row):
            own_desk.x.change_keyboard_mapping(keycode, [(ord("a"), ord("A"))])
    own_desk.x.sync()

    failure = bench.failure(computer("type", text="abc語"))

    assert (failure.fault.code, failure.no_effect, panel.received) == ("text_untypable", True, [])
    assert "語" not in failure.fault.message


def test_input_is_refused_while_a_modifier_is_held(bench, desk, panel):
    desk.send(X.KeyPress, SHIFT)
    try:
        failure = bench.failure(computer("key", key="DELETE"))
    finally:
        desk.send(X.KeyRelease, SHIFT)

    assert (failure.fault.code, failure.no_effect, panel.received) == ("input_held", True, [])


@pytest.mark.parametrize("beyond", [{"x": WIDTH}, {"toY": HEIGHT}])
def test_a_point_off_the_screen_is_refused(bench, desk, panel, beyond):
    pointer = desk.pointer

    failure = bench.failure(computer("drag", **ACROSS_PAD | beyond))

    assert (failure.fault.code, failure.no_effect) == ("point_off_screen", True)
    assert "from (0, 0) to (799, 599)" in failure.fault.message
    assert (desk.pointer, panel.received) == (pointer, [])


def test_a_point_that_no_monitor_shows_is_refused(bench, own_desk):
    require("xrandr", "x11-xserver-utils")
    subprocess.run(["xrandr", "--setmonitor", "part", "400/100x300/75+0+0", "screen"], check=True)

    failure = bench.failure(computer("click", x=0.9, y=0.9))

    assert failure.no_effect
    assert "off the screen; choose a point from (0, 0) to (399, 299)" in failure.fault.message


def test_input_from_several_threads_does_not_interleave(bench, panel):
    runs = [letter * 150 for letter in "abc"]

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda text: bench.perform(computer("type", text=text)), runs))

    note = panel.note
    assert sorted(note[start : start + 150] for start in range(0, len(note), 150)) == runs
