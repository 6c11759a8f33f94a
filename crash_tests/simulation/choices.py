"""Every random choice of a history, recorded so that it can be made again, and made simpler.

Choices are grouped in *frames*, one for each node or step, so that dropping one does not shift the
rest. Zero is always the plainest choice, and is what a replay gets once its record runs out.
"""

from bisect import bisect
from itertools import accumulate
from random import Random

MAX_SHRINK_TRIALS = 4_000
_RUNS_DROPPED = (16, 12, 8, 6, 5, 4, 3, 2, 1)  # frames; one task takes several steps
_SKEWS = (0.01, 0.01, 1, 5)


class Choices:
    def __init__(self, *, seed=None, frames=()):
        self.frames = []
        self.calm = False  # faults have stopped
        self._rng = None if seed is None else Random(seed)
        self._bad_luck = self._rng.choice((0.3, 1, 1, 2)) if self._rng else 1
        self._script = iter(frames)
        self.next_frame()

    def next_frame(self):
        self._recorded = iter(next(self._script, ()))
        self._frame = []
        self.frames.append(self._frame)

    def pick(self, options):
        if len(options) == 1:
            return options[0]
        drawn = self._rng and int(self._rng.random() * len(options))
        return options[self._note(drawn) % len(options)]

    def weighted(self, weights):
        drawn = None
        if self._rng:
            bounds = list(accumulate(weights.values()))
            drawn = bisect(bounds, self._rng.random() * bounds[-1])
        return list(weights)[self._note(drawn) % len(weights)]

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
    trials, improved = 0, True
    while improved:
        improved = False
        for simpler in (_without_frames, _with_plainer_choices):
            # From the end, so that a change leaves the places still to be tried where they were.
            for index in reversed(range(len(frames))):
                while index < len(frames) and trials < MAX_SHRINK_TRIALS:
                    for candidate in simpler(frames, index):
                        trials += 1
                        if still_fails(candidate):
                            frames, improved = candidate, True
                            break
                    else:
                        break
    return frames


def _without_frames(frames, index):
    left = len(frames) - index
    for count in (left, *(each for each in _RUNS_DROPPED if each < left)):
        yield frames[:index] + frames[index + count :]


def _with_plainer_choices(frames, index):
    frame = frames[index]
    for place, value in enumerate(frame):
        for plainer in range(min(value, 2)):
            changed = [*frame[:place], plainer, *frame[place + 1 :]]
            yield [*frames[:index], changed, *frames[index + 1 :]]
