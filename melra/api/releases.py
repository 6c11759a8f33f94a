"""Whether a run belongs to an app, of which a new release may be in another folder.

The engine takes a file for the recorded one only on proof, since it acts on that. A check before a
deploy executes nothing, and does more harm by passing over a run, so here likeness is enough.
"""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from melra.core.plan import Call
from melra.core.state import State
from melra.core.values import Source
from melra.effects.python.functions import STEPS, WORKFLOWS
from melra.engine import provenance
from melra.pipeline.records import recorded_call

# As in releases/41, v1.2.0, 20300131T0900 or a commit's hash.
_VERSION = re.compile(r"[0-9a-f]{7,}|[0-9]+")


class Release:
    """The code that is loaded."""

    def __init__(self, apps: Sequence[ModuleType]) -> None:
        declaring = [each.source for each in (*WORKFLOWS.all(), *STEPS.all())]
        named = [os.path.abspath(file) for app in apps if (file := vars(app).get("__file__"))]
        nowhere = Source("workflow", "", "")
        self._files = [provenance.located(nowhere, path) for path in {*named, *declaring}]
        files = (getattr(each, "__dict__", {}).get("__file__") for each in [*sys.modules.values()])
        self._imported = {os.path.realpath(file) for file in files if isinstance(file, str)}
        self._known: dict[tuple[str, str], bool] = {}

    def has(self, state: State) -> bool:
        recorded = state.sources[0]
        if (key := (recorded.path, recorded.project)) not in self._known:
            self._known[key] = any(self._succeeds(each, recorded) for each in self._files)
        return self._known[key] or self._looks_like_ours(state, recorded)

    def take(self, recorded: Source) -> None:
        """One run of this file has turned out to be ours, and so all are."""
        self._known[recorded.path, recorded.project] = True

    def has_taken(self, recorded: Source) -> bool:
        return self._known.get((recorded.path, recorded.project), False)

    def _succeeds(self, ours: Source, recorded: Source) -> bool:
        """A file that is still there, and that this app does not import, is another app's."""
        path = _place_now(ours, recorded)
        return path is not None and (os.path.realpath(path) in self._imported or not path.exists())

    def _looks_like_ours(self, state: State, recorded: Source) -> bool:
        """It has the name of one of our files, and of a workflow or a step in that."""
        alike = [
            each.path
            for each in self._files
            if Path(each.path).name == Path(recorded.path).name
            and not _are_other_projects(each, recorded)
        ]
        if not alike:
            return False
        plans = (node.plan for node in state.nodes.values())
        calls = filter(None, (recorded_call(p.request) for p in plans if isinstance(p, Call)))
        declaring = {file for name, _ in calls for file in STEPS.by_file(name)}
        return not declaring.union(WORKFLOWS.by_file(recorded.name)).isdisjoint(alike)


def _place_now(ours: Source, recorded: Source) -> Path | None:
    """Where the recorded file would be, if it is of the same project or folder as ours."""
    if _are_other_projects(ours, recorded):
        return None
    new, old = Path(ours.path), Path(recorded.path)
    if ours.project and recorded.project:
        inside, was_inside = (Path(each.project.partition(":")[2]) for each in (ours, recorded))
        return new.parents[len(inside.parts) - 1] / was_inside
    is_same = _VERSION.sub("0", str(new.parent)) == _VERSION.sub("0", str(old.parent))
    is_same |= os.path.realpath(new.parent) == os.path.realpath(old.parent)
    return new.parent / old.name if is_same else None


def _are_other_projects(one: Source, other: Source) -> bool:
    names = {each.project.partition(":")[0] for each in (one, other)}
    return len(names - {""}) > 1
