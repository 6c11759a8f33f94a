"""Workflows that drive a browser. A click lands when the shop has its request."""

import asyncio
import os
import time
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path

from crash_tests.adapters.browser_shop import Shop
from crash_tests.tally import Breach
from crash_tests.world.ledger import Entry
from crash_tests.world.probes import Moment
from crash_tests.world.workflows import Stage, Workflow
from tests.support.documents import definition, node, request

_SHOP = "${{ inputs.shop }}"
_PATIENCE_SECONDS = 40
_POLL_SECONDS = 0.01
# Long enough for the input to leave the engine, and mostly too short for the page to answer.
_HEAD_START_SECONDS = 0.02


class BrowserMoment(StrEnum):
    ON_ITS_WAY = "with its input on the way to the browser"


class _BrowserStage(Stage):
    def __init__(self):
        self._shops = {}

    @contextmanager
    def set_up(self, site):
        _scratch(site).mkdir()
        with Shop(site.ledger) as self._shops[site.root]:
            _address(site).write_text(self._shops[site.root].address)
            yield
        del self._shops[site.root]

    def enter(self, site, probes):
        from melra.effects.browser import actions

        # The browser's profile goes there, and so its processes can be told by their arguments.
        os.environ["TMPDIR"] = str(_scratch(site))
        for action, aim in actions._AIMS.items():
            actions._AIMS[action] = partial(_aim_with_probes, aim, site, probes)

    def inputs(self, site):
        return {"shop": _address(site).read_text()}

    def let_effects_land(self, site):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while _browsers(site) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        self._shops[site.root].let_requests_land()

    def judge(self, site, state):
        if survivors := _browsers(site):
            yield Breach.BROKEN_RULE, f"the browser outlived its engine, as {survivors}"


async def _aim_with_probes(aim, site, probes, session, job):
    fire = await aim(session, job)
    effect = job.operation.target.selector.removeprefix("#")

    async def fire_with_probes():
        probes.reach(Moment.BEFORE_LANDING, effect)
        firing = asyncio.ensure_future(fire())
        await asyncio.sleep(_HEAD_START_SECONDS)
        probes.reach(BrowserMoment.ON_ITS_WAY, effect)
        while effect not in site.ledger.count(Entry.LANDED):
            await asyncio.sleep(_POLL_SECONDS)
        probes.reach(Moment.AFTER_LANDING, effect)
        return await firing

    return fire_with_probes


def _address(site):
    return site.root / "shop"


def _scratch(site):
    return site.root / "tmp"


def _browsers(site):
    """Their process ids. Without Linux's /proc, none is seen."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if bytes(_scratch(site)) in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def _open(name, *after):
    return node(name, request(_operation("navigate", url=_SHOP)), *after)


def _change(effect, action, after, *, probed=False, **fields):
    probe = {"type": "http_resource_matches", "url": f"{_SHOP}/{effect}"}
    reconciliation = [probe | {"path": "json.landed", "value": True}] * probed
    operation = _operation(action, target={"selector": f"#{effect}"}, **fields)
    return node(effect, request(operation, goal=effect, reconciliation=reconciliation), after)


def _operation(action, **fields):
    return {"kind": "browser", "action": action, "settleQuietMs": 20, **fields}


def _workflow(name, effects, *nodes):
    source = definition(*nodes, inputs={"shop": {}})
    return Workflow(name, source, effects, stage=_BrowserStage(), casualty="browser_session_lost")


WORKFLOWS = [
    _workflow(
        "browser clicks",
        "pay ship",
        _open("open"),
        _change("pay", "click", "open", probed=True),
        _change("ship", "click", "pay"),
    ),
    # Its second `navigate` lets a resumed run go on in a new session.
    _workflow(
        "browser form",
        "note order pay",
        _open("open"),
        _change("note", "type", "open", value="x"),
        _change("order", "press", "note", probed=True, key="Enter"),
        _open("return", "order"),
        _change("pay", "click", "return"),
    ),
]
