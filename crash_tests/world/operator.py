"""A truthful person, who does only what the run's printed exits offer.

Each call that returns is noted in the ledger, so that the judge can hold the engine to it.
"""

import shlex
import time

from crash_tests.world.effects import effect_of, kind_of, result_of
from crash_tests.world.ledger import Entry
from crash_tests.world.site import RUN_ID
from crash_tests.world.workflows import ANSWER
from melra import clock
from melra.api import runs, tasks
from melra.api.exits import exits_of_run
from melra.core.commands import Judge, Resolution, Verdict
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.engine.blocking import run_here
from melra.engine.definitions import plan_run
from melra.engine.options import Options
from melra.pipeline import programs
from melra.pipeline.decorators import declaration_of
from melra.spec.inputs import Given

_NAME = "operator"
_MAX_RESUMES = 30


class Operator:
    def __init__(self, site, workflow, runtime):
        """Plans the run, or finds it."""
        self._site = site
        self._runtime = runtime
        self._options = Options(consent=_NAME if workflow.consent else None)
        if isinstance(workflow.source, dict):
            inputs = {"provider": site.provider.read_text()} if workflow.needs_provider else {}
            given = Given(inputs | workflow.stage.inputs(site))
            self._stream = plan_run(runtime, workflow.source, workflow.name, RUN_ID, given)
        else:
            runtime.ensure_store()
            planning = programs.plan(
                runtime, programs.draft(declaration_of(workflow.source), {}, RUN_ID)
            )
            self._stream = run_here(runtime.scheduler, planning)
        site.ledger.add(Entry.PLANNED, RUN_ID)

    @property
    def run(self):
        return self._stream.state.the_run()

    def see_it_through(self):
        """Gives up quietly on a run that will not end. That is for the judge to find."""
        for _ in range(_MAX_RESUMES):
            self.resume()
            if self.run.status is RunStatus.RECOVERY_REQUIRED:
                # Only once no command is running does the ledger tell the whole truth.
                self._site.let_commands_end()
                self.resume()
                self._settle_doubt()
            if self.run.has_ended:
                return
            self.reply()

    def resume(self):
        runs.resume(self._runtime, self._stream, runs.Replies(_NAME), self._options)

    def advance(self):
        runs.advance(self._runtime, self._stream, runs.Replies(_NAME), self._options)

    def cancel(self, *, compensate):
        replies = runs.Replies(_NAME)
        runs.cancel(self._runtime, self._stream, replies, self._options, compensate=compensate)
        self._site.ledger.add(Entry.CANCELLED, RUN_ID)

    def reply(self):
        """Deals with whatever waits. A gate gets its phrase, and a timed question no answer."""
        for way_out in exits_of_run(self._stream.state):
            task = self._stream.state.tasks.get(way_out.task_id)
            match shlex.split(way_out.command):
                case [*_, "--input", _] if at := self._stream.state.nodes[way_out.node_id].wake_at:
                    time.sleep(max(0, at - clock.now()) / 1000)
                case ["melra", "judge", _, "--judgement", judgement, "--verdict", "yes"]:
                    verdict = Judge(task.id, judgement, Verdict.YES, _NAME)
                    tasks.judge(self._runtime, self._stream, verdict)
                    self._site.ledger.add(Entry.JUDGED, task.id)
                case [*_, "--input", pair] if pair.endswith(("=ANSWER", f"={ANSWER}")):
                    self._record(answers=[(way_out.node_id, ANSWER)])
                    self._site.ledger.add(Entry.ANSWERED, way_out.node_id)
                case [*_, "--approval", pair] if task.gated:
                    self._record(approvals=[tuple(pair.split(":", 1))])
                    self._site.ledger.add(Entry.APPROVED, task.id)
                case ["melra", "approve", _] if not task.gated:
                    tasks.approve(self._runtime, self._stream, task.id, _NAME, None)
                    self._site.ledger.add(Entry.APPROVED, task.id)

    def _record(self, **replies):
        runs.Replies(_NAME, **replies).record(self._runtime, self._stream)

    def _settle_doubt(self):
        exits = exits_of_run(self._stream.state)
        offered = (each.task_id for each in exits if each.command.startswith("melra resolve "))
        for task_id in dict.fromkeys(offered):
            self._resolve(self._stream.state.task(task_id))

    def _resolve(self, task):
        state, ledger = self._stream.state, self._site.ledger
        effect = effect_of(state, task)
        # In a loop, earlier landings belong to earlier tasks.
        earlier = sum(
            other is not task and effect_of(state, other) == effect
            for other in state.tasks.values()
            if other.status is TaskStatus.VERIFIED_SUCCESS
        )
        landed = ledger.count(Entry.LANDED)[effect] > earlier
        if task.status is TaskStatus.VERIFIED_SUCCESS:
            finding = "landed, but a later node needs its lost result"
        else:
            finding = "landed" if landed else "not landed"
        ledger.add(Entry.PARKED, task.id, f"{kind_of(state, task)}; {finding}")

        resolution = Resolution.APPLIED if landed else Resolution.NOT_APPLIED
        result = result_of(state, task) if landed else None
        tasks.resolve(self._runtime, self._stream, task.id, resolution, _NAME, result=result)
        ledger.add(Entry.RESOLVED, task.id)
