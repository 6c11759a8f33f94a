"""What the engine says about a trial, taken while none of its processes is alive."""

import shutil
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from unittest.mock import patch

from crash_tests.world.site import RUN_ID, Site
from melra import clock
from melra.api import listings
from melra.api.views.runs import run_view
from melra.api.views.tasks import inspection_view
from melra.core.state import State
from melra.errors import MelraError
from melra.log import upkeep
from melra.log.store import Window

_EVERY_ROW = 10_000


@dataclass(frozen=True)
class Testimony:
    state: State | None  # None if the log cannot be read
    events: list
    flaws: list[str]  # from verifying the log, and from rebuilding it


def take_testimony(site):
    """It examines a copy, so that the next process meets the home just as the last one left it."""
    with TemporaryDirectory(dir=site.root) as root:
        copy = Site(root)
        if site.home.exists():
            shutil.copytree(site.home, copy.home)
        try:
            with copy.open() as runtime:
                return _examine(runtime)
        except MelraError as error:
            return Testimony(None, [], [f"{error.code}: {error.message}"])


def _examine(runtime):
    journal = runtime.journal
    stream = journal.stream(RUN_ID)
    with journal.read() as reader:
        events = [record.event for record in stream.records(reader)]
    flaws = [flaw.message for flaw in upkeep.verify(journal).flaws]
    if events:
        # The exits that are shown depend on the time, and a timer may run out between the looks.
        with patch.object(clock, "now", return_value=clock.now()):
            before = _answers(runtime)
            flaws += (flaw.message for flaw in upkeep.rebuild(journal).flaws)
            after = _answers(runtime)
        flaws += (f"a rebuild changed `{key}`" for key in before if before[key] != after[key])
    return Testimony(stream.state, events, flaws)


def _answers(runtime):
    state = runtime.journal.stream(RUN_ID).state
    return {
        "status": listings.summary(runtime),
        "workflow list": listings.list_runs(runtime, Window(_EVERY_ROW)),
        "tasks": listings.list_tasks(runtime, Window(_EVERY_ROW)),
        "workflow inspect": run_view(state, reveal=True, outputs=True),
        "inspect": [inspection_view(state, task, reveal=True) for task in state.tasks.values()],
    }
