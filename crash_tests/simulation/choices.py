"""Every random choice of a history, recorded so that it can be made again, and made simpler.

Choices are grouped in *frames*, one for each node, call or step, and the frames of each kind are
replayed in their own order. So dropping one shifts little else. Zero is always the plainest choice,
and is what a replay gets once its record runs out.
"""

from bisect import bisect
from collections import defaultdict, deque
from itertools import accumulate
from random import Random

MAX_SHRINK_TRIALS = 600
_RUN_LENGTHS = (64, 16, 4, 1)  # of frames; one task takes a dozen steps
_SKEWS = (0.01, 0.01, 1, 5)


class Choices:
    def __init__(self, *, seed=None, frames=()):
        self.frames = []
        self.calm = False  # faults have stopped
        self._rng = None if seed is None else Random(seed)
        self._bad_luck = self._rng.choice((0.3, 1, 1, 2)) if self._rng else 1
        self._script = defaultdict(deque)
        for kind, values in frames:
            self._script[kind].append(values)
        self.next_frame("run")

    def next_frame(self, kind):
        script = self._script[kind]
        self._recorded = iter(script.popleft() if script else ())
        self._frame = []
        self.frames.append((kind, self._frame))

    def pick(self, options):
        if len(options) == 1:
            return options[0]
        drawn = self._rng and int(self._rng.random() * len(options))
        return options[self._note(drawn) % len(options)]

    def weighted(self, weights):
        return self.chooser(weights)()

    def chooser(self, weights):
        """For choosing many times by the same weights."""
        options, bounds = list(weights), list(accumulate(weights.values()))

        def choose():
            drawn = self._rng and bisect(bounds, self._rng.random() * bounds[-1])
            return options[self._note(drawn) % len(options)]

        return choose

    def chance(self, probability):
        return bool(self._note(self._rng and int(self._rng.random() < probability)))

    def fault(self, probability):
        return not self.calm and self.chance(probability * self._bad_luck)

    def skewed(self, weights):
        """Mutes some options and favours others, so that rare mixtures get whole histories.

        It is not recorded, since a replay has no use for weights.
        """
        if self._rng is None:
            return weights
        return {key: weight * self._rng.choice(_SKEWS) for key, weight in weights.items()}

    def _note(self, drawn):
        value = next(self._recorded, 0) if drawn is None else drawn
        self._frame.append(value)
        return value


def shrink(frames, still_fails):
    """The simplest frames found for which `still_fails` holds."""
    trials, frames = 0, sorted(frames, key=lambda frame: frame[0])
    passes = [(how, length) for length in _RUN_LENGTHS for how in (_dropped, _made_plain)]
    for simpler, length in 2 * [*passes, (_with_plainer_choices, 1)]:
        # From the end, so that a change leaves the places still to be tried where they were.
        for index in reversed(range(0, len(frames), length)):
            for run in simpler(frames[index : index + length]):
                if (trials := trials + 1) > MAX_SHRINK_TRIALS:
                    return frames
                if still_fails(candidate := [*frames[:index], *run, *frames[index + length :]]):
                    frames = candidate
                    break
    return frames


def _dropped(run):
    yield []


def _made_plain(run):
    if any(any(values) for _, values in run):
        yield [(kind, ()) for kind, _ in run]


def _with_plainer_choices(run):
    ((kind, values),) = run
    for place, value in enumerate(values):
        if value:
            yield [(kind, [*values[:place], 0, *values[place + 1 :]])]
