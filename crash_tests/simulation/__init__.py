"""Whole histories from a seed: the production engine, on a simulated host and in a simulated world.

- What happens: `history`, `planning`, `faults`, `person` and `commands`, by `choices`.
- What a run holds: `graphs`, `requests` and `expressions`, or `body`, `steps` and
  `limits`. Beside it are `rivals`.
- What the engine runs on: `host`, `process`, `runtime` and `seams`, with `threads`, `loop`,
  `clocks`, `store`, `traces` and `policies`.
- What it acts on: `world`, through `adapter` and `calls`.
- The promises: `judge`, `custody`, `ordering`, `places`, `again` and `invariants`.

`family` has a second kind of history, of many runs that are tied to each other.
"""

import re

from crash_tests.simulation.choices import Choices, shrink
from crash_tests.simulation.history import History
from crash_tests.tally import Tally, Violation

# Shrinking takes seconds, so only the first failure of each of this many kinds gets it.
MAX_SHRUNK = 5


def campaign(size, seed, kind=History):
    tally, symptoms = Tally(), set()
    for each in range(seed, seed + size):
        history = play(each, kind)
        tally.trials += 1
        tally.crash_points += history.faults.crashes
        if history.broken:
            is_new = _symptom(history) not in symptoms and len(symptoms) < MAX_SHRUNK
            symptoms.add(_symptom(history))
            shown = shrunk(history) if is_new else None
            tally.violations.append(Violation(history.broken.breach, _detail(each, history, shown)))
        elif history.person.park:
            tally.parks[history.person.park] += 1
        else:
            tally.completed += 1
    return tally


def play(seed, kind=History):
    return kind(Choices(seed=seed)).play()


def shrunk(history):
    """A short history that breaks the same promise in the same way."""

    def replay(frames):
        return type(history)(Choices(frames=frames)).play()

    wanted = _symptom(history)
    return replay(shrink(history.choices.frames, lambda frames: _symptom(replay(frames)) == wanted))


def _symptom(history):
    """Nodes and tasks are numbered afresh as a history shrinks."""
    return history.broken and (
        history.broken.breach,
        re.sub(r"[\da-f-]{36}|\d+", "", str(history.broken)),
    )


def _detail(seed, history, short):
    headline = f"{history.broken}. To see it: python -m crash_tests.simulation {seed}{history.FLAG}"
    return f"{headline}\n{short.host.transcript}\nThen: {short.broken}" if short else headline
