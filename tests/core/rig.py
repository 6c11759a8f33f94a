"""The core with a stand-in for its shell: no disk, no threads, and a clock that the test moves.

A request here is just a word. `read` is a read, `change` is preapproved, `ask` needs approval and
`denied` is denied.
"""

from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Begin, Fire, Start, due
from melra.core.events import RunCreated, TaskStarted
from melra.core.evolve import evolve
from melra.core.state import State
from melra.core.step import step
from melra.core.values import (
    Assessment,
    Baseline,
    Brief,
    Cause,
    Classification,
    Decision,
    Effect,
    Evidence,
    Fault,
    Origin,
    Risk,
    Ruling,
    Strength,
)

READ, CHANGE, ASK, DENIED = b"read", b"change", b"ask", b"denied"
TTL_MS = 10_000
ORIGIN = Origin("trace", "/work", "developer", "digest")
BRIEF = Brief("goal", "agent:local", max_duration_ms=60_000, max_retries=2, max_steps=10)

HOLDS = Evidence("file_exists", True, "it holds", Strength.STATE)
FAILS = Evidence("file_exists", False, "it does not hold", Strength.STATE)
UNCLEAR = Evidence("file_exists", False, "it cannot be seen", Strength.STATE, inconclusive=True)

CONTINUES, HAS_WHEN = plan.Terms(continues=True), plan.Terms(expressions=b"when")

_RULINGS = {ASK: Ruling.CONFIRM, DENIED: Ruling.DENY}


def assess(request, version="1"):
    effect = Effect.READ if request == READ else Effect.MUTATE
    decision = Decision(_RULINGS.get(request, Ruling.ALLOW), "because", version)
    return Assessment(Classification("test.do", "target", effect, Risk.LOW), decision, "d" * 64)


def op(name, request=CHANGE, *after, gate=None):
    return plan.Operation(name, after, request, gate)


def undo(target, request=CHANGE, partial=False):
    return plan.Compensation(f"undo-{target}", (), target, request, partial)


class Rig:
    def __init__(
        self,
        *plans,
        terms=None,
        claimed=True,
        closed=True,
        max_duration_ms=None,
        brief=BRIEF,
        program=None,
    ):
        self.state, self.log, self.now, self.brief = State("run"), [], 1_000_000, brief
        created = RunCreated(ORIGIN, "test", "definition", 1, max_duration_ms, program)
        self.do(cmd.CreateRun(created), cmd.AddNodes(plans, terms), *[cmd.CloseGraph()] * closed)
        if claimed:
            self.do(cmd.Claim())

    def do(self, *commands):
        records = step(self.state, commands, self.now)
        self.log += records
        return [record.event for record in records]

    def replayed(self):
        state = State(self.state.id)
        for record in self.log:
            evolve(state, record.event, record.at)
        return state

    def due(self, kind=object):
        return [work for work in due(self.state, self.now) if isinstance(work, kind)]

    def admit(self, work, assessment=None, obstacle=None, consent=False):
        """As the shell would. Says whether the task started."""
        task_id = work.task_id or f"{work.place.node}/{len(self.state.tasks)}"
        assessment = assessment or assess(work.request)
        commands = [cmd.PlanTask(task_id, self.brief, assessment, work.place)] * (not work.task_id)
        commands.append(cmd.Review(task_id, assessment, TTL_MS))
        commands += [cmd.Consent(task_id, "tester")] * consent
        if work.dispatch:
            baseline = None if work.request == READ else Baseline(0)
            commands.append(cmd.Dispatch(task_id, baseline, obstacle))
        return any(isinstance(event, TaskStarted) for event in self.do(*commands))

    def start(self, *names):
        """Begins all that is due, or only for the nodes named."""
        for work in self.due(Start | Begin):
            if not names or work.node_id in names:
                self.admit(work) if isinstance(work, Start) else self.do(
                    cmd.BeginNode(work.node_id)
                )

    def pass_time(self, ms):
        self.now += ms
        self.do(*(work.command for work in self.due(Fire)))

    def task(self, name, index=-1):
        return self.state.tasks[self.state.nodes[name].task_ids[index]]

    def finish(self, name, evidence=HOLDS, index=-1):
        task_id = self.task(name, index).id
        self.do(cmd.ReportResult(task_id, b"{}"), cmd.ReportEvidence(task_id, (evidence,)))

    def complete(self, *names):
        for name in names:
            self.start(name)
            self.finish(name)

    def fail(self, name, *, no_effect=True, cause=Cause.ERROR, index=-1):
        fault = Fault("broken", "it broke", cause)
        self.do(cmd.ReportFailure(self.task(name, index).id, fault, no_effect))

    def crash(self):
        """The owner dies, and another loads the log and claims the run."""
        self.state = self.replayed()
        self.do(cmd.Claim())

    def find(self, name, finding):
        self.do(cmd.ReportFinding(self.task(name).id, finding))

    def park(self, name):
        self.fail(name, no_effect=False)
        self.find(name, cmd.Unknown("nothing shows it"))

    def approve(self, name):
        task = self.task(name)
        self.do(cmd.Approve(task.id, task.assessment.digest, "tester"))

    def reject(self, name):
        self.do(cmd.Reject(self.task(name).id, "tester"))

    def resolve(self, name, resolution):
        self.do(cmd.Resolve(self.task(name).id, cmd.Resolution(resolution), "tester"))

    @property
    def status(self):
        return self.state.run.status

    @property
    def nodes(self):
        return {name: node.status for name, node in self.state.nodes.items()}
