"""Random histories of a program: a stand-in body adds nodes as it goes, and decides the end."""

from melra.core import commands as cmd
from melra.core import plan
from melra.core.due import Wake, start_in_lane
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.values import Fault, Program
from tests.core.rig import ASK, CHANGE, READ, Rig, undo
from tests.core.walk import Walk

_MOST_NODES = 5


class ProgramWalk(Walk):
    def _plan(self, rng):
        return Rig(claimed=False, closed=False, program=Program(b"{}", "app.py"))

    def _has_work(self):
        return bool(self._options())

    def _options(self):
        run = self.rig.state.run
        follows = run.follows_body and not run.halt
        return super()._options() + (self._what_the_body_might_do() if follows else [])

    def _what_the_body_might_do(self):
        state, now = self.rig.state, self.rig.now
        active = [node for node in state.nodes.values() if node.status in ACTIVE]
        options = []
        for node in active:
            asks = node.status is NodeStatus.AWAITING_APPROVAL
            if node.wake_at is not None:
                options.append(
                    cmd.Elapse(node.id) if node.wake_at <= now else Wake(node.id, node.wake_at)
                )
            elif (node.id, 0) in state.agenda or (asks and state.run.body_due):
                options.append(start_in_lane(state, node, 0, now))
            elif node.status is NodeStatus.READY:
                options.append(cmd.BeginNode(node.id))
        if not state.run.body_due:
            return options
        if len(state.nodes) < _MOST_NODES and len(active) < 2:
            options.append(cmd.AddNodes(self._new_nodes(f"n{len(state.nodes)}")))
        if active and not state.running:
            options.append(cmd.ReportWaiting(tuple(node.id for node in active)))
        if not active:
            failed = tuple(n.id for n in state.nodes.values() if n.status is NodeStatus.FAILED)
            options.append(
                cmd.FailRun(Fault("raised", ""), failed, b"{}") if failed else cmd.CloseGraph(b"1")
            )
        return options

    def _new_nodes(self, name):
        request = self.rng.choice([READ, CHANGE, ASK])
        return self.rng.choice(
            [
                (plan.Call(name, (), request),),
                (plan.Call(name, (), request, True), undo(name)),
                (plan.Question(name, (), "?", 10, (), self.rng.choice([None, 500])),),
                (plan.Sleep(name, (), 500),),
            ]
        )
