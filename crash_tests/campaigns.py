"""The campaigns, how large each is, and sharing one among worker processes."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from crash_tests import fleet, kills, power, races, simulation
from crash_tests.adapters import BY_NAME, browser, computer, home, memory
from crash_tests.simulation.family.history import FamilyHistory
from crash_tests.tally import Tally


class Campaign(NamedTuple):
    run: Callable[[int, int], Tally]
    short: int
    long: int
    divisible: bool = True  # otherwise its size is spent on one enumeration


def _killing(kind, short, long):
    # By name, since a Python workflow cannot be sent to another process.
    names = [each.name for each in kind.WORKFLOWS]
    return Campaign(partial(_kill, names), short, long, divisible=False)


def _kill(names, size, seed):
    return kills.campaign(size, seed, [BY_NAME[name] for name in names])


CAMPAIGNS = {
    "kills": Campaign(kills.campaign, 100, 1_500, divisible=False),
    "disk errors": Campaign(power.disk_error_campaign, 200, 14_000, divisible=False),
    "power cuts": Campaign(power.campaign, 400, 10_000),
    "histories": Campaign(simulation.campaign, 3_000, 100_000),
    "families": Campaign(partial(simulation.campaign, kind=FamilyHistory), 400, 20_000),
    "races": Campaign(races.campaign, 10, 200),
    "fleet": Campaign(fleet.campaign, 112, 1_000, divisible=False),
    "browser": _killing(browser, 6, 100),
    "computer": _killing(computer, 6, 100),
    "memory": _killing(memory, 20, 300),
    "home": _killing(home, 16, 200),
}
_PARTS = 4


def run(names, seed, *, long, jobs):
    """Yields each campaign's name and tally. The outcome does not depend on `jobs`."""
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        started = {}
        for name in names:
            campaign = CAMPAIGNS[name]
            size = campaign.long if long else campaign.short
            part = size // _PARTS if long and campaign.divisible else size
            seeds = range(seed, seed + size, part)
            started[name] = [pool.submit(campaign.run, part, each) for each in seeds]
        for name, parts in started.items():
            yield name, sum((part.result() for part in parts), Tally())
