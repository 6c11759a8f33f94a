"""One history of a family: let anything happen to any of its runs, then see them all end."""

from math import inf

from crash_tests.simulation import commands, planning
from crash_tests.simulation.family import bodies
from crash_tests.simulation.family.cast import HEAD, Cast
from crash_tests.simulation.family.judges import Judges
from crash_tests.simulation.family.people import People
from crash_tests.simulation.history import History
from crash_tests.simulation.invariants import Broken
from crash_tests.tally import Breach
from melra.core.limits import Launch

MAX_STEPS, MAX_HEALING_STEPS, MAX_EXITS = 700, 20_000, 150
# A person steps in after the first, which outlasts any script's timer, and gives up at the second.
_PATIENCE_MS, _ENDLESS_MS = 3_000, 700_000


class FamilyHistory(History):
    FLAG = " --family"

    def __init__(self, choices):
        super().__init__(choices, Judges, People)
        self.host.judge.on_created = self._welcome

    def _plan(self):
        host, choices = self.host, self.choices
        cast = host.program = Cast(choices)
        if choices.chance(0.3):
            host.add_site()
        script = cast.scripts[HEAD]
        launch = Launch(demands=planning.A_PLACE) if script.is_limited else None
        if launch:
            planning.declare_the_limit_of_runs(self.person)
        arguments = {"role": HEAD, "number": 0, "told": None}
        self.person.give(*planning.creation(bodies.workflow_for(script), arguments, launch))
        (self.person.start_a_worker if choices.chance(0.5) else self.person.resume)()

    def _welcome(self, run_id, created):
        host = self.host
        host.places.expect_run(run_id, created.launch or Launch(), keeps_order=False)
        if created.parent:
            nicknames = host.transcript.nicknames
            nicknames.setdefault(run_id, f"{host.judge.books[run_id].role}~{len(nicknames)}")

    def _wander(self):
        host, choices, people = self.host, self.choices, self.person
        faults = self.faults.weights(edits=False)
        send, fork, retry, cancel = people.send, people.fork, people.retry, people.cancel
        meddling = {
            people.resume: 2,
            people.start_a_worker: 1.5,
            people.retire_a_host: 0.3,
            people.halt: 1.5,
            people.abandon: 0.1,
            people.answer: 0.3,
            people.decide: 1.5,
            people.resolve: 1,
            cancel: 1,
            retry: 0.5,
            send: 4,
            people.send_two: 2,
            fork: 0.3,
        }
        upsets = choices.skewed(faults | meddling)
        busy = {self._go_on: 700, None: 1, **upsets}
        idle = {self._help: 40, None: 1, **upsets}
        ended = {None: 2, fork: 5, retry: 5, send: 0.5, **dict.fromkeys(faults, 0.05)}
        in_flight = busy | self.faults.of_hosts() | {cancel: 5 * upsets[cancel]}
        # So that a message comes just as its receive times out, or is cancelled.
        receiving = busy | {send: 30, people.send_two: 30}
        leading = busy | {cancel: 2 + upsets[cancel]}
        over = busy | {fork: 6, retry: 12}
        busy, idle, ended, in_flight, receiving, leading, over = map(
            choices.chooser, (busy, idle, ended, in_flight, receiving, leading, over)
        )
        for _ in range(MAX_STEPS):
            choices.next_frame("step")
            judge = host.judge
            account = judge.books[choices.pick(judge.run_ids)]
            judge.focus = account.id
            if self._is_at_rest:
                act = ended() if account.has_ended and self._have_all_ended else idle()
            elif account.has_ended:
                act = over()
            elif judge.state.running:
                act = in_flight()
            elif account.open_receives() and len(account.inbox) < 2:
                act = receiving()
            else:
                act = leading() if account.children else busy()
            if act is None:
                return
            self._step(act)

    def _heal(self):
        host, exits = self.host, 0
        self._step(self.faults.stop)
        # Without a worker, whoever resumes a run must drive its children. Only a worker is sure
        # to take back the places of the dead.
        cast = host.program
        has_worker = cast.mix or cast.limits_runs or self.choices.chance(0.5)
        for _ in range(MAX_HEALING_STEPS):
            self.choices.next_frame("step")
            if has_worker and not host.has_a_worker:
                self._step(lambda: commands.start_worker(host))
            elif not self._is_at_rest:
                self._step(self._go_on)
            elif self._have_all_ended and not host.is_busy:
                host.judge.review_end()
                return
            elif self._ways_on() and (exits := exits + 1) <= MAX_EXITS:
                self._step(self._help)
            elif host.is_busy and self._quiet_ms < _ENDLESS_MS + host.clock.lost_ms:
                self._step(self._go_on)
            else:
                break
        else:
            raise Broken(Breach.NO_EXIT, "a process never comes to rest")
        left = {run_id: str(a.status) for run_id, a in host.judge.books.items() if not a.has_ended}
        raise Broken(Breach.NO_EXIT, f"nothing ends the family, in which these are left: {left}")

    @property
    def _have_all_ended(self):
        return all(each.has_ended for each in self.host.judge.books.values())

    @property
    def _is_at_rest(self):
        """A process may be waiting for a run that waits for a person."""
        return not self.host.is_busy or (self._quiet_ms > _PATIENCE_MS and not self.host.moves())

    def _ways_on(self):
        host, books = self.host, self.host.judge.books
        ways = [(each, way) for each in books if (way := self.person.way_on(each))]
        if not (host.has_a_worker or host.is_busy):
            ways += [(a.id, self.person.resume) for a in books.values() if _is_a_head(books, a)]
        return ways

    def _help(self):
        if ways := self._ways_on():
            self.host.judge.focus, way = self.choices.pick(ways)
            way()
        elif self.host.is_busy:
            self._go_on()

    def _wait(self, awake):
        clock, moment = self.host.clock, min(each.next_moment() for each in awake)
        late = clock.monotonic() + self._quiet_ms / 2000
        clock.advance_to(late if moment == inf else max(moment, late))


def _is_a_head(books, account):
    """Nobody else's resume is bound to drive it."""
    parent = account.created.parent and books[account.created.parent.run_id]
    is_led = (
        parent and not (account.is_detached or parent.has_ended) and account.id in parent.children
    )
    return not (account.has_ended or is_led)
