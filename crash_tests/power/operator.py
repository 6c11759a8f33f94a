"""The person at the machine, who knows what really happened and says so.

A workload's moves are methods of `Operator`. One that is interrupted is made again.
"""

import time
from contextlib import suppress

from crash_tests.power.judge import RUN_ID, Breached, effect_of, journal_of
from crash_tests.tally import Breach
from crash_tests.world.provider import result_of_post
from melra import Applied, NotApplied, RecoveryRequired, RunFailed, clock
from melra.api import tasks
from melra.core.commands import Judge, Resolution, Verdict
from melra.core.decide.judging import open_judgements
from melra.core.machines.run import ENDED
from melra.errors import Refused

_MAX_ROUNDS = 10


class Operator:
    def __init__(self, machine, workload):
        self.parks = []
        self._machine = machine
        self._workload = workload

    def carry_on(self):
        machine = self._machine
        while moves := machine.record.moves:
            moves[0](self)
            machine.record = machine.record._replace(moves=moves[1:])

    def begin(self):
        with suppress(RunFailed, RecoveryRequired):
            self._workload.begin(self._engine, self._machine.site)
        self._acknowledge("begin")

    def advance(self):
        self._call("advance", RUN_ID)

    def resume(self):
        """Drives the run until it ends, or waits for something other than a resolution."""
        for _ in range(_MAX_ROUNDS):
            run = self._call("resume", RUN_ID)
            parked = [wait for wait in run.waiting if wait.reason == "recovery_required"]
            if not parked:
                return run
            for wait in parked:
                self._resolve(wait)
        raise Breached(Breach.NO_EXIT, f"it stays parked however often it is resolved: {parked}")

    def approve(self):
        waiting = self._engine.get(RUN_ID).waiting
        for task_id in {wait.task_id for wait in waiting if wait.reason == "awaiting_approval"}:
            self._call("approve", task_id)

    def answer(self):
        self._call("answer", RUN_ID, "ask", "yes")

    def judge(self):
        stream = self._stream()
        for task in list(stream.state.tasks.values()):
            for judgement in open_judgements(task):
                tasks.judge(self._runtime, stream, Judge(task.id, judgement.id, Verdict.YES, "me"))
                self._acknowledge("judge")

    def let_timers_run_out(self):
        times = [node.wake_at or 0 for node in self._stream().state.nodes.values()]
        time.sleep(max(0, max(times, default=0) - clock.now()) / 1000)

    def pause(self):
        self._call("pause", RUN_ID)

    def cancel(self):
        self._call("cancel", RUN_ID, compensate=True)

    def give_up(self):
        """Cancels, unless it is too late for that, and undoes nothing."""
        try:
            self._call("cancel", RUN_ID)
        except Refused as refusal:
            if refusal.code != "workflow_not_haltable":
                raise

    def finish(self):
        for _ in range(_MAX_ROUNDS):
            if (run := self.resume()).status in ENDED:
                return
            self.approve()
            self.judge()
            self.let_timers_run_out()
        raise Breached(Breach.NO_EXIT, f"it stays {run.status}: {run.error or run.waiting}")

    def reopen(self):
        self._machine.close_engines()

    def switch(self):
        self._machine.switch_engine()

    @property
    def _engine(self):
        return self._machine.engine

    @property
    def _runtime(self):
        return self._engine._embedding.runtime

    def _stream(self):
        return journal_of(self._machine).stream(RUN_ID)

    def _resolve(self, wait):
        state = self._stream().state
        if (task_id := state.nodes[wait.node_id].lacks or wait.task_id) is None:
            raise Breached(Breach.NO_EXIT, f"it is parked with no task to resolve: {wait}")
        task = state.tasks[task_id]
        effect = effect_of(self._workload, task)
        landed = self._machine.landed()[effect]
        kind = task.assessment.classification.capability
        if not (landed and effect in self._workload.always_in_doubt):
            self.parks.append(f"{kind} that {'landed' if landed else 'did not land'}")
        if landed and kind == "http.post":
            applied, result = Resolution.APPLIED, result_of_post(effect)
            tasks.resolve(self._runtime, self._stream(), task.id, applied, "me", result=result)
            self._acknowledge("resolve")
        else:
            self._call("resolve", task.id, Applied(effect) if landed else NotApplied())

    def _call(self, method, *args, **options):
        answer = getattr(self._engine, method)(*args, **options)
        self._acknowledge(method)
        return answer

    def _acknowledge(self, call):
        with journal_of(self._machine).read() as reader:
            last = reader.last_event(RUN_ID)
        self._machine.mark(f"after {call} returned", acknowledged=(last.sequence, last.hash))
