"""The process that holds one round: it starts the racers, and thaws the one that is frozen."""

import multiprocessing
import os
import shutil
import signal
import time
from pathlib import Path

from crash_tests.races.racer import RACERS, Racer, Rules, Track
from crash_tests.world.operator import Operator
from crash_tests.world.probes import Probes
from crash_tests.world.trials import take_up
from melra.engine.boundaries import Boundary

FROZE_FILE = "froze"
# One may have been under way at the freeze. The rest are certain to meet the frozen process.
_COMMANDS_WHILE_FROZEN = 4
_POLL_SECONDS = 0.005


def referee(order):
    site, workflow = take_up(order)
    rules = Rules(*order["rules"])
    track = Track(rules)
    Probes(site).install()
    # Forking is safe here: this process has one thread, and has not opened the store.
    fork = multiprocessing.get_context("fork")
    racers = [
        fork.Process(target=Racer(number, site, workflow, rules, track).race)
        for number in range(2 if rules.is_duel else RACERS)
    ]
    starters = racers[:1] if rules.is_duel else racers
    signal.signal(signal.SIGALRM, _give_up)
    try:
        for racer in starters:
            racer.start()
        _until(lambda: any(track.was_frozen) or not any(each.is_alive() for each in starters))
        for racer in racers[len(starters) :]:
            racer.start()
        if any(track.was_frozen):
            _clean_up(site.home)
            _thaw_once_rivals_have_tried(racers, rules, track)
            (site.root / FROZE_FILE).touch()
        for racer in racers:
            racer.join()
    finally:
        for racer in multiprocessing.active_children():
            racer.kill()
    if failures := [racer.exitcode for racer in racers if racer.exitcode]:
        raise RuntimeError(f"racers ended with {failures}")
    with site.open() as runtime:
        Operator(site, workflow, runtime).see_it_through()


def _clean_up(home):
    """As a sweep of stale locks would. The frozen owner must not then pass for dead."""
    for folder in filter(Path.is_dir, home.iterdir()):
        if folder.name != "artifacts":  # A running command's /tmp is there, and it would fail.
            shutil.rmtree(folder, ignore_errors=True)


def _thaw_once_rivals_have_tried(racers, rules, track):
    frozen = list(track.was_frozen).index(True)
    _, status = os.waitpid(racers[frozen].pid, os.WUNTRACED)
    assert os.WIFSTOPPED(status), "the racer ended where it should have frozen"
    given = list(track.commands_given)
    # Frozen in a write, it makes other writers wait, and after 30 s they would get `store_busy`.
    blocks_writers = rules.boundary == Boundary.BEFORE_COMMIT

    def has_tried(rival):
        return (
            not racers[rival].is_alive()
            or track.commands_given[rival] >= given[rival] + _COMMANDS_WHILE_FROZEN
            or (blocks_writers and track.wants_to_write[rival])
        )

    _until(lambda: all(has_tried(rival) for rival in range(len(racers)) if rival != frozen))
    os.kill(racers[frozen].pid, signal.SIGCONT)


def _until(condition):
    while not condition():
        time.sleep(_POLL_SECONDS)


def _give_up(number, frame):
    """Dies of the alarm as any trial's process would, but takes the racers with it."""
    for racer in multiprocessing.active_children():
        racer.kill()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
