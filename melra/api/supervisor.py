"""Keeping runs going with nobody there, for `Engine.start` and the worker alike.

Each run has one job, which drives it whenever it is due and otherwise waits for the watcher or a
timer. A run is claimed only for work.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from melra.api.driving import drive_alone, lifting
from melra.api.launching import move_on
from melra.api.troubles import log_trouble, trouble_of
from melra.core.decide.hosts import ON_OTHER_HOST
from melra.core.due import next_drive, next_timer, recalling_host
from melra.core.launching import holdup, is_enqueued, is_in_the_queue
from melra.core.machines.node import FINISHED
from melra.core.state import State
from melra.engine import driver
from melra.engine.interruption import Interruption
from melra.engine.jobs import Job, Signal, Wait
from melra.engine.listeners import Listeners
from melra.engine.options import Options
from melra.engine.runtime import Runtime
from melra.errors import MelraError, OwnedElsewhere, is_shortage
from melra.evidence.redaction import scrub
from melra.log.store import UNREACHABLE, StreamRow
from melra.log.stream import Stream
from melra.pipeline.runner import Runner
from melra.values import exceptions

# Neither an owner's death nor a server's return appends an event to wake us.
LOOK_AGAIN_SECONDS = 0.25
_PARENT = "its parent"
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1, 300
# Code and mode are fixed, so trying again cannot help until somebody else has moved the run on.
LACKS_CODE = ("code_not_loaded", "code_ambiguous", "verifier_not_registered", "mode_too_lax")
# Waiting runs stay in memory up to this weight. Each counts for its events, and a bit more.
_ROOM_BYTES, _BODY_BYTES = 256 << 20, 20_000


@dataclass(eq=False)
class Supervised:
    id: str
    options: Options
    stream: Stream | None = None  # while it is driven, or there is room
    asked_by: str | None = None  # it is to be driven once whatever its state, as `run` would
    is_picked: bool = False  # from the queue, and so likewise
    is_adopted: bool = False  # a child, which begins here without waiting for a worker
    is_at_rest: bool = False
    is_elsewhere: bool = False  # another process had it at the last look
    looks_again_in: float | None = None  # seconds, if there is no news
    sequence: int = 0  # as it was left
    error: BaseException | None = None
    ended: Any = None  # what its handle is to give from now on
    runner: Runner = field(default_factory=Runner)
    signal: Signal = field(default_factory=Signal)
    waiters: Listeners = field(default_factory=Listeners)  # told whenever it comes to rest
    told: str | None = None  # the last trouble that was reported
    owner: tuple[int, str | None] = (0, None)  # as of that sequence
    setbacks: int = 0
    stuck: tuple[int, float | None] | None = None  # at which progress, and until when
    weight: int = 0


class Slots:
    """First come, first served."""

    def __init__(self, count: int, on_free: Callable[[], object]) -> None:
        self.queue: deque[Signal] = deque()
        self.free, self._on_free = count, on_free

    def take(self) -> Job[None]:
        if self.free:
            self.free -= 1
        else:
            self.queue.append(signal := Signal())
            yield Wait(signal)

    def give_back(self) -> None:
        if self.queue:
            self.queue.popleft().set()
        else:
            self.free += 1
        self._on_free()


class Supervisor:
    """Its methods are for jobs.

    `is_wanted` says whether to go on watching a run, and `report` is told of each drive.
    """

    def __init__(
        self,
        runtime: Runtime,
        interruption: Interruption,
        is_wanted: Callable[[Supervised, StreamRow], bool],
        report: Callable[[Supervised, Stream], object],
        slots: Slots | None = None,
    ) -> None:
        self.runs: dict[str, Supervised] = {}
        self._runtime, self._interruption = runtime, interruption
        self._is_wanted, self._report, self._slots = is_wanted, report, slots
        self._weight, self._left = 0, Signal()

    def watch(self, run: Supervised) -> None:
        self.runs[run.id] = run
        self._runtime.scheduler.spawn(self._supervise(run))

    def adopt(self, child_id: str, options: Options) -> Supervised | None:
        """For any thread. None if it is being looked after already."""
        with self._runtime.journal.lock:
            if child_id in self.runs:
                return None
            stream = self._runtime.journal.shared.take(child_id)
            child = Supervised(child_id, options, stream, _PARENT, is_adopted=True)
            self.watch(child)
        return child

    def join(self) -> Job[None]:
        """Returns once it has been interrupted, and has let go of every run."""
        while self.runs:
            yield Wait(self._left)

    def _supervise(self, run: Supervised) -> Job[None]:
        with (
            self._interruption.listeners.including(run.signal.set),
            self._runtime.watcher.watching(run.id, run.signal.set),
        ):
            while not self._interruption.requested:
                run.is_at_rest = run.is_elsewhere = False
                if self._slots:
                    yield from self._slots.take()
                is_wanted, seconds = yield from self._look(run)
                if self._slots:
                    self._slots.give_back()
                if not (is_wanted or run.asked_by):
                    break
                yield from self._keep_or_unwind(run)
                run.looks_again_in = seconds
                self._come_to_rest(run)
                yield Wait(run.signal, seconds)
        self._weight -= run.weight
        yield from run.runner.close()
        run.stream = None
        del self.runs[run.id]
        if run.asked_by and not self._interruption.requested:
            self.watch(run)
        self._come_to_rest(run)
        self._left.set()

    def _look(self, run: Supervised) -> Job[tuple[bool, float | None]]:
        """Drives it if it is due. Says whether it is still wanted, and when to look again.

        One run's trouble, of whatever kind, never reaches the others.
        """
        journal, stream = self._runtime.journal, None
        try:
            while not self._interruption.requested:
                # A commit that has failed leaves its streams empty.
                is_loaded = run.stream is not None and run.stream.state.sequence
                if not ((run.asked_by or run.is_picked) and is_loaded):
                    with journal.read() as reader:
                        row = reader.stream(run.id)
                        if row is None or not (run.asked_by or self._is_wanted(run, row)):
                            return False, None
                        run.owner = row.sequence, journal.owner_of(reader, row, run.owner)
                    # Loading a long run is costly, so one that has an owner is left as it is.
                    if (owner := run.owner[1]) and journal.leases.is_alive(owner, run.id):
                        run.asked_by = None
                        return True, _left_to_another(run)
                    journal.catch_up(stream := run.stream or journal.unloaded(run.id))
                    if not run.asked_by and stream.state.owner not in (None, owner):
                        # It has been claimed meanwhile, or a crash has lost what was known of it.
                        run.owner = 0, None
                        return True, _left_to_another(run)
                stream = run.stream = run.stream or stream
                assert stream
                run.sequence = stream.state.sequence
                is_asked = run.asked_by or run.is_picked
                if not is_asked and (seconds := self._time_to_work(run, stream.state)) != 0:
                    return True, seconds
                yield from self._drive(run, stream)
                if (its := stream.state.run) and its.has_ended:
                    break
        except OwnedElsewhere:
            return True, _left_to_another(run)
        except GeneratorExit:
            raise
        except BaseException as error:
            return True, self._set_back(run, run.stream or journal.unloaded(run.id), error)
        return False, None

    def _drive(self, run: Supervised, stream: Stream) -> Job[None]:
        runtime, before = self._runtime, stream.state.progress
        doubts, epoch = _doubts(stream.state), stream.state.epoch
        by, run.asked_by, run.error, run.stuck = run.asked_by, None, None, None
        is_picked, run.is_picked = run.is_picked, False
        if (its := stream.state.run) is None:
            yield from driver.drive(runtime, stream, run.options)
        elif is_enqueued(stream.state) and not (by or is_picked or run.is_adopted):
            yield from move_on(runtime, stream)  # It is to wait its turn in the queue.
        elif (first := lifting(runtime, stream, by)) is not None:
            options, runner = replace(run.options, is_supervised=True), run.runner
            yield from drive_alone(
                runtime, stream, options, first, runner if its.is_program else None
            )
        run.sequence = stream.state.sequence
        # Another process may have ended it just before our claim, and has said so itself.
        was_moot = stream.state.epoch == epoch and stream.state.run and stream.state.run.has_ended
        if by or not (was_moot or (doubts and doubts == _doubts(stream.state))):
            self._report(run, stream)
        if stream.state.progress > before:
            run.setbacks = 0
        elif self._time_to_work(run, stream.state) == 0:
            # Were it driven again at once with nothing done, claims would fill the log.
            self._back_off(run, stream.state)

    def _time_to_work(self, run: Supervised, state: State) -> float | None:
        """The log also shows a run as due while a read of its backs off."""
        journal = self._runtime.journal
        if run.stuck and run.stuck[0] == state.progress:
            # No claim ends this rest, or two workers that fail alike would wake each other.
            until = run.stuck[1]
            if until is None or (left := until - self._runtime.scheduler.monotonic()) > 0:
                return until and left
        if recalling_host(state) == journal.host or (run.is_adopted and is_in_the_queue(state)):
            return 0
        if (due_at := next_drive(state)) is None or (state.is_local and state.host != journal.host):
            return None
        if holdup(state):
            return max(0, due_at - journal.now()) / 1000
        if state.running or driver.has_work(state, run.options, now := journal.now()):
            return 0
        return max(0, (next_timer(state) or 0) - now) / 1000

    def _set_back(self, run: Supervised, stream: Stream, error: BaseException) -> float | None:
        code = error.code if isinstance(error, MelraError) else None
        run.asked_by, run.is_picked, run.sequence = None, False, stream.state.sequence
        if is_shortage(error):
            # Its own claim is news, and would have it claimed again at once.
            until = self._runtime.scheduler.monotonic() + LOOK_AGAIN_SECONDS
            run.stuck = stream.state.progress, until
            return LOOK_AGAIN_SECONDS
        run.error = error
        self._report(run, stream)
        if code == UNREACHABLE:
            return LOOK_AGAIN_SECONDS
        if code in (*LACKS_CODE, ON_OTHER_HOST) or isinstance(error, driver.BodyBug):
            run.stuck = stream.state.progress, None
            run.signal.set()
            return None
        return self._back_off(run, stream.state)

    def _back_off(self, run: Supervised, state: State) -> float:
        seconds: float = min(_FIRST_RETRY_SECONDS * 2**run.setbacks, _LONGEST_RETRY_SECONDS)
        run.setbacks = min(run.setbacks + 1, 20)
        run.stuck = state.progress, self._runtime.scheduler.monotonic() + seconds
        return seconds

    def _keep_or_unwind(self, run: Supervised) -> Job[None]:
        self._weight -= run.weight
        run.weight = run.stream.size_bytes + _BODY_BYTES if run.stream else 0
        if self._weight + run.weight > _ROOM_BYTES:
            run.stream, run.weight = None, 0
            yield from run.runner.close()
        self._weight += run.weight

    def _come_to_rest(self, run: Supervised) -> None:
        run.is_at_rest = True
        run.waiters.notify()


def _left_to_another(run: Supervised) -> float:
    run.is_elsewhere = True
    return LOOK_AGAIN_SECONDS


def _doubts(state: State) -> object:
    """What stays the same over a drive that asks again and learns nothing. That is no news."""
    if not state.to_ask_again:
        return None
    standing = state.run and (state.run.status, state.run.count(tuple(FINISHED)))
    return set(state.to_ask_again), len(state.tasks), standing


def log_new_trouble(run: Supervised, state: State) -> None:
    """Nobody need ever wait for the run, so nobody else would say that it has stopped."""
    error = run.error.error if isinstance(run.error, driver.BodyBug) else run.error
    trouble = trouble_of(state) if state.run else None
    if trouble is None and error and getattr(error, "code", None) != ON_OTHER_HOST:
        trouble = f"cannot go on for now: {scrub(exceptions.summary(error))}"
    if trouble and trouble != run.told:
        cause = error or run.runner.failure
        # Our own errors say all that there is in their words.
        log_trouble(state, trouble, None if isinstance(cause, MelraError) else cause)
    run.told = trouble
