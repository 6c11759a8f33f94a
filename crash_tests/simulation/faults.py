"""What may strike a history from outside. How a call goes wrong is in `calls`."""

from crash_tests.simulation import commands
from crash_tests.simulation.body import BUG, RETURN, Edit
from crash_tests.simulation.policies import STANCES, TTL_MS
from crash_tests.simulation.store import Failure
from melra.log.store import UNREACHABLE

_JUMPS_MS = (500, TTL_MS, 10 * TTL_MS, -50, -TTL_MS)
_SHORTAGE_SECONDS = (0.03, 0.1, 1)


class Faults:
    def __init__(self, host, person):
        self.crashes = 0
        self._host, self._choices, self._person = host, host.choices, person

    def weights(self, *, edits=True):
        of_a_process = {
            self._kill: 3,
            self._freeze_or_thaw: 1,
            self._run_out_of_threads: 1.5,
            self._run_out_of_descriptors: 2,
            self._lose_the_database: 0.7,
            self._fail_a_commit: 2,
            self._drop_out_of_sight: 1,
            self._signal: 1,
            self._press_ctrl_c: 1.5,
        }
        return {self._on_a_process(fault): weight for fault, weight in of_a_process.items()} | {
            self._cut_power: 1.5,
            self._lose_lock: 1,
            self._jump_clock: 2,
            self._change_policy: 1,
            **({self._edit_body: 1} if edits else {}),
        }

    def of_hosts(self):
        """Their weights while a call is in flight, which is when it matters where it is."""
        if len(self._host.sites) == 1:
            return {}
        return {self._cut_off: 12, self._hand_over: 8}

    def stop(self):
        self._host.note("", "the faults stop")
        self._choices.calm = True
        self.thaw_all()
        for process in self._host.processes:
            process.runtime.store.next_failure = None
        if self._host.program:
            self._host.program.edit = None

    def thaw_all(self):
        for process in self._host.processes:
            if process.is_frozen:
                self._freeze_or_thaw(process)

    def _on_a_process(self, fault):
        return lambda: self._host.processes and fault(self._choices.pick(self._host.processes))

    def _kill(self, process):
        self.crashes += 1
        process.suffer("is killed")
        self._host.remove(process)
        self._host.judge.review_projections()

    def _freeze_or_thaw(self, process):
        process.is_frozen = not process.is_frozen
        self._host.note(process.name, "freezes" if process.is_frozen else "thaws")

    def _run_out_of_threads(self, process):
        process.run_short("threads", self._choices.pick(_SHORTAGE_SECONDS))

    def _run_out_of_descriptors(self, process):
        process.run_short("descriptors", self._choices.pick(_SHORTAGE_SECONDS))

    def _lose_the_database(self, process):
        process.run_short("database", self._choices.pick(_SHORTAGE_SECONDS))

    def _drop_out_of_sight(self, process):
        if process.presence and len(self._host.sites) > 1:
            self._host.note(process.name, "looks dead to other hosts")
            process.drop_out_of_sight()

    def _fail_a_commit(self, process):
        code = self._choices.pick(("store_unavailable", UNREACHABLE))
        process.runtime.store.next_failure = Failure(code, lands=self._choices.chance(0.5))

    def _signal(self, process):
        """As the command line's handler does."""
        process.suffer("gets a signal")
        process.interruption.request()

    def _press_ctrl_c(self, process):
        """With no handler. It strikes in a plain body's own step as well."""
        if process.caller:  # It has begun, and not ended.
            process.suffer("gets a KeyboardInterrupt")
            process.caller.interrupt = KeyboardInterrupt()

    def _cut_power(self):
        host, before = self._host, len(self._host.log.transactions)
        self.crashes += 1
        for process in list(host.processes):
            process.has_suffered = True
            host.remove(process)
        host.log.lose_tail(self._choices)
        for trace in host.traces.values():
            if not trace.is_synced and self._choices.chance(0.5):
                trace.words = b""
        host.note("", f"the power is cut; commits lost: {before - len(host.log.transactions)}")
        self._person.forget()
        host.judge.review_power_cut()
        host.places.review_power_cut()
        host.judge.review_projections()

    def _lose_lock(self):
        """Its holder lives on, so that only the epoch stands between it and the next owner."""
        lock = self._host.log.locks.get(self._host.judge.state.owner)
        if lock and lock.has_a_live_holder and lock.process in self._host.processes:
            lock.is_lost, lock.is_held = True, not self._choices.chance(0.5)
            lock.process.suffer("loses its lock" + ", and knows it" * (not lock.is_held))
            self._person.resume()

    def _cut_off(self):
        """To another host the owner looks dead, and yet its calls go on once it thaws."""
        if owner := self._owner_with_a_rival():
            if not owner.is_frozen:
                self._freeze_or_thaw(owner)
            self._drop_out_of_sight(owner)
            self._lose_lock()

    def _hand_over(self):
        if owner := self._owner_with_a_rival():
            self._kill(owner)

    def _owner_with_a_rival(self):
        """It is seen to that another host has a worker."""
        host = self._host
        lock = host.log.locks.get(host.judge.state.owner)
        if not (lock and lock.process in host.processes):
            return None
        site = next(each for each in host.sites if each != lock.process.site)
        if not any(each.is_worker and each.site == site for each in host.processes):
            commands.start_worker(host, site)
        return lock.process

    def _jump_clock(self):
        self._host.clock.jump(ms := self._choices.pick(_JUMPS_MS))
        self._host.note("", f"the clock jumps by {ms} ms")

    def _change_policy(self):
        self._host.world.take_stance(stance := self._choices.pick(list(STANCES)))
        self._host.note("", f"the policy is now: {stance}")

    def _edit_body(self):
        program, pick = self._host.program, self._choices.pick
        if program and program.edit:
            program.edit = None
            self._host.note("", "the body is put back")
        elif program:
            program.edit = edit = Edit(pick((BUG, RETURN)), pick(range(len(program.stages))))
            self._host.note("", f"the body gets {edit.what} before stage {edit.stage}")
