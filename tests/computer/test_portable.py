"""The driver for macOS and Windows, run on X11. That tests our part of it, and not theirs."""

from typing import get_args

import pytest

from melra.effects.computer import link
from melra.effects.computer.model import Key
from tests.computer.desk import (
    ACROSS_PAD,
    HEIGHT,
    NOTE,
    ON_PAD,
    WIDTH,
    button,
    computer,
    prepare_driver,
)
from tests.support.machine import until


@pytest.fixture(autouse=True)
def _portable_driver(monkeypatch):
    statement = "main._connect = functools.cache(portable.PortableDesktop)"
    prepare_driver(monkeypatch, "portable", statement)


def test_it_finds_clicks_and_types(bench, panel):
    bench.perform(computer("click", target=button("Save")))
    bench.perform(computer("type", target=NOTE, text="Hi 1\n"))

    assert (panel.received[0], panel.received[-1]) == (["clicked", "Save"], ["key", "Return"])
    assert panel.note == "Hi 1"


def test_it_drags_and_scrolls(bench, panel):
    bench.perform(computer("drag", **ACROSS_PAD))
    bench.perform(computer("scroll", deltaY=100, **ON_PAD))

    first, *_, last, wheel = until(lambda: (got := panel.received)[-1][0] == "wheel" and got)
    assert (first, last, wheel) == (["down", 40, 230], ["up", 190, 330], ["wheel", "down"])


def test_it_knows_every_key_and_takes_a_picture(panel):
    with link.Driver(lambda: None) as driver:
        for name in get_args(Key):
            driver.key(name)
        picture = driver.picture()

    assert len({name for kind, name in panel.received if kind == "key"}) == len(get_args(Key))
    assert (picture.width, picture.height) == (WIDTH, HEIGHT)


def test_only_the_active_window_counts_as_uncovered(bench, panel):
    panel.order("cover")
    until(lambda: not panel.order("report")["active"])

    failure = bench.failure(computer("click", target=button("Save all")))

    assert (failure.fault.code, panel.received) == ("target_covered", [])
