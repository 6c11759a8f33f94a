"""`patched`: changing a body while runs of it are under way."""

from collections.abc import Generator, Iterator
from typing import Any

from melra.core.commands import DecidePatch
from melra.core.defaults import is_for_defaults
from melra.core.events import PatchDecided
from melra.effects.python.declaration import checked_name
from melra.pipeline.replay import Replay
from melra.pipeline.scope import current_scope


def patched(name: str) -> Any:
    """True, unless the run had passed this point under older code. A name keeps its answer."""
    scope, name = current_scope("melra.patched"), checked_name(name)
    replay = scope.replay
    with replay.owner.locked:
        replay.patches = patches = replay.patches or Patches(replay)
        is_patched = patches.decide(scope.path, name)
    return _Answer(is_patched) if scope.is_async else is_patched


class _Answer(int):
    """There is nothing to wait for, so in async code it is right with `await` or without."""

    def __await__(self) -> Generator[Any, None, bool]:
        yield from ()
        return bool(self)


class Patches:
    """Of one pass. Each item of a map decides for itself, unless its caller has before."""

    def __init__(self, replay: Replay) -> None:
        self._met, self._unsent = replay.met, replay.owner.stream.unsent
        self._is_dry = replay.is_dry
        run = replay.state.the_run()
        self._decided = {item: dict(by_name) for item, by_name in run.patches.items()}
        self._inheritance = None if run.history else run.inheritance
        # For each item, the last recorded call of each map in it, and under "" of the rest of it.
        self._last: dict[str, dict[str, tuple[int, str]]] = {}
        for node in replay.recorded.values():
            if not (node.is_compensation or is_for_defaults(node)):
                for item, its_map in _levels(node.id):
                    self._last.setdefault(item, {})[its_map] = node.added_sequence, node.id

    def decide(self, path: str, name: str) -> bool:
        levels = [*_levels(path)]
        own = self._decided.setdefault(item := levels[-1][0], {})
        if name not in own:
            outer = (self._decided.get(each, {}).get(name) for each, _ in reversed(levels))
            known = next((each for each in outer if each is not None), None)
            own[name] = not self._has_passed(levels) if known is None else known
            if not self._is_dry:
                self._unsent.append(DecidePatch(PatchDecided(name, item, own[name])))
        return own[name]

    def _has_passed(self, levels: list[tuple[str, str]]) -> bool:
        """Whether the record goes on beyond here. What other items have done says nothing."""
        if self._inheritance and any(self._inheritance.unused()):
            return True  # The source of this fork went on, and made a change.
        lasts = (
            last
            for item, our_map in levels
            for its_map, last in self._last.get(item, {}).items()
            if not its_map or its_map != our_map
        )
        return (last := max(lasts, default=None)) is not None and last[1] not in self._met


def _levels(path: str) -> Iterator[tuple[str, str]]:
    """The run and each item that holds it, outermost first, with the map there that it is in."""
    end = 0
    while (start := path.find("[", end)) >= 0:
        yield path[:end], path[:start]
        end = path.index("]", start) + 1
    yield path[:end], ""
