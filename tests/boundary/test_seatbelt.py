"""Only the profile's text can be tested away from macOS."""

import re
from pathlib import Path

from melra.effects.sandbox import seatbelt
from melra.effects.sandbox.bounds import Bounds

WORK = Path('/Users/a/.app/work") (allow default')
BOUNDS = Bounds(frozenset({WORK}), hidden=frozenset({WORK.parent, WORK / "home"}))


def test_paths_are_parameters_and_deeper_rules_come_later():
    *options, _, profile = seatbelt.arguments(BOUNDS)
    paths = dict(each.split("=", 1) for each in options[1::2])
    rules = re.findall(r'^\((allow|deny) file-read.*?"(P\d+)"', profile, re.MULTILINE)
    ours = [(verb, Path(paths[name])) for verb, name in rules if "Users" in paths[name]]
    assert ours == [("deny", WORK.parent), ("allow", WORK), ("deny", WORK / "home")]
    assert "Users" not in profile
    assert profile.count("(") == profile.count(")")


def test_the_network_is_opened_only_on_request():
    profiles = [seatbelt.arguments(Bounds(network=each))[-1] for each in (False, True)]
    assert ["(allow network" in each for each in profiles] == [False, True]
