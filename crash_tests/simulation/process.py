"""A simulated process: a runtime, its threads, and what it is short of."""

import errno
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from math import inf

from crash_tests.simulation.policies import ROOT
from crash_tests.simulation.runtime import Runtime
from crash_tests.simulation.threads import Killed, Thread
from melra.disk import store_error
from melra.engine.granter import ABSENCE_SECONDS
from melra.engine.interruption import Interruption
from melra.loops import complete

SHORTAGES = ("threads", "descriptors", "database")


class Process:
    def __init__(self, host, name, site):
        self.host, self.name, self.site = host, name, site
        self.interruption = Interruption()
        self.caller = None  # its main thread
        self.consents = False  # it was given --yes
        self.last_streams = {}  # by id, as its last commit to each left it
        self.is_worker = self.is_frozen = self.is_dead = False
        self.has_suffered = False  # from more than a shortage, so that it may leave doubt behind
        self.body_loops = []
        self._absent_since, self._was_given_up = inf, False
        self._threads = []
        self._lacks_until = {}
        self.runtime = Runtime(self)
        self._scheduler = self.runtime.scheduler

    def moves(self):
        if self.is_frozen:
            return []
        now = self.host.clock.monotonic()
        moves = [each.switch for each in self._threads if each.can_move(now)]
        if self._scheduler.can_move(now):
            moves.append(self._scheduler.turn)
        return [partial(self._move, each) for each in moves]

    def next_moment(self):
        """When it can next move, on the monotonic clock, if nothing else happens."""
        times = [each.wakes_at for each in self._threads]
        return min(*times, self._scheduler.next_timer() or inf, inf)

    @property
    def is_done(self):
        """A job that its caller has given up on still goes on, as does a step that timed out."""
        scheduler = self._scheduler
        if self.caller.dead and (granter := vars(self.runtime).get("granter")):
            granter.close()  # as closing its runtime would
        return self.caller.dead and not (scheduler.has_jobs or scheduler.threads.busy)

    def run(self, function):
        def until_killed():
            with suppress(Killed):
                function()

        self._threads.append(thread := Thread(self, until_killed))
        return thread

    def run_alone(self, function):
        """To its end, while all else stands still."""
        self.run(partial(complete, ended := Future(), function))
        while not ended.done():
            if moves := self.moves():
                moves[0]()
            else:
                self.host.clock.advance_to(self.next_moment())
        return ended.result()

    def start_thread(self, function):
        self.need_thread()
        self.run(function)

    def suffer(self, what):
        self.host.note(self.name, what)
        self.has_suffered = True

    @property
    def presence(self):
        """The name of the lock that stands for it, once it has met a limit."""
        return self.runtime.journal.leases.process

    @property
    def is_given_up(self):
        """It has been out of sight for so long that other hosts may take its places."""
        absence = self.host.clock.monotonic() - self._absent_since
        return self._was_given_up or absence >= ABSENCE_SECONDS

    def drop_out_of_sight(self):
        if self.presence:
            self.host.log.locks[self.presence].is_lost = True
            self._absent_since = min(self._absent_since, self.host.clock.monotonic())

    def come_back(self):
        self._was_given_up, self._absent_since = self.is_given_up, inf

    def run_short(self, what, seconds):
        self.host.note(self.name, f"has no {what} for {seconds} s")
        self.has_suffered |= what == "database"
        self._lacks_until[what] = self.host.clock.monotonic() + seconds

    @property
    def has_run_short(self):
        return bool(self._lacks_until)

    def lacks(self, what):
        return what in self._lacks_until and self.host.clock.monotonic() < self._lacks_until[what]

    def need_thread(self):
        if self.lacks("threads"):
            raise RuntimeError("can't start new thread")

    def need_descriptor(self):
        if self.lacks("descriptors"):
            raise OSError(errno.EMFILE, "Too many open files")

    def need_descriptor_in_home(self):
        try:
            self.need_descriptor()
        except OSError as error:
            raise store_error(error, ROOT) from error

    def unwind(self):
        """Frees what it holds in this interpreter. Its `finally` clauses can reach nothing."""
        self.is_dead = True
        for thread in filter(None, self._threads):
            thread.switch()
        self._scheduler.close()
        for loop in self.body_loops:
            loop.run_until_idle(partial(_cancel_all, loop))

    def _move(self, move):
        self.host.moving = self
        move()
        self._threads = [each for each in self._threads if not each.dead]


def _cancel_all(loop):
    for task in list(loop.tasks):
        task.cancel()
