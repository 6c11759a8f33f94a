"""New histories, patches, and what a fork inherits."""

from shlex import quote

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.inheritance import CONTINUATION, call_at
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Call, Spawn
from melra.core.state import State
from melra.core.values import Fault


def continue_run(state: State, command: cmd.Continue, now: int) -> list[ev.Event]:
    run = state.the_run()
    if not run.is_to_continue:
        return []
    if (fork := run.created.fork) and CONTINUATION not in fork.repeat:
        for precedent in run.inheritance.at(CONTINUATION):
            return [ev.RunSuspended("melra", _differs(state, precedent))]
    return [ev.RunContinued()]


def decide_patch(state: State, command: cmd.DecidePatch, now: int) -> list[ev.Event]:
    run, decision = state.the_run(), command.decision
    is_new = decision.name not in run.patches.get(decision.item, ())
    return [decision] if is_new and run.follows_body else []


def note_fork(state: State, command: cmd.NoteFork, now: int) -> list[ev.Event]:
    return [ev.RunForked(command.fork_id)]


def note_precedent(state: State, command: cmd.NotePrecedent, now: int) -> list[ev.Event]:
    return [ev.PrecedentNoted(command.precedent)]


def replace_plan(state: State, command: cmd.ReplacePlan, now: int) -> list[ev.Event]:
    return [ev.NodePrepared(command.plan.id, command.plan)]


def inherit(state: State, command: cmd.Inherit, now: int) -> list[ev.Event]:
    run, place = state.the_run(), command.place
    found = state.precedent_for(place, command.request, command.alike)
    if found is None or run.halt or run.ending:
        return []
    precedent, is_same = found
    if not is_same:
        return [ev.RunSuspended("melra", _differs(state, precedent))]
    events: list[ev.Event] = []
    if command.plan and place.node not in state.nodes:
        # A step is recorded as this run called it, but a child is the one that was spawned before.
        is_own = isinstance(command.plan, Call) or precedent.plan is None
        plan = command.plan if is_own else replace(precedent.plan or command.plan, id=place.node)
        events.append(ev.NodeAdded(plan))
    added = state.sequence + 1 if events else state.nodes[place.node].added_sequence
    call = call_at(place, 1 if events else state.nodes[place.node].iteration)
    if not events and isinstance(precedent.plan, Spawn):  # A pause has kept it from its own child.
        events.append(ev.NodePrepared(place.node, replace(precedent.plan, id=place.node)))
    events.append(ev.NodeInherited(place.node, precedent.run_id, call, precedent.id))
    if precedent.step_key:
        return events
    if precedent.task:
        events += _inherited_task(state, command, precedent.task, added)
    if run.is_program:
        # At once, since the order of their ends is the order in which an async body hears.
        events.append(_end_of(place.node, precedent))
    return events


def _inherited_task(
    state: State, command: cmd.Inherit, task: ev.SettledTask, node_sequence: int
) -> list[ev.Event]:
    place, task_id = command.place, command.task_id
    settled: list[ev.Event] = [replace(task.settlement, task_id=task_id)]
    if task.settlement.status is not TaskStatus.POLICY_BLOCKED:  # which never left `planned`
        settled.insert(0, ev.TaskInherited(task_id))
    if task_id in state.tasks:  # It has been waiting to start.
        return [ev.TaskAssessed(task_id, task.assessment), *settled]
    request = None if command.plan else command.request
    planned = (task_id, task.brief, task.assessment, place, request)
    return [ev.TaskPlanned(*planned, node_sequence=node_sequence), *settled]


def _end_of(node_id: str, precedent: ev.Precedent) -> ev.NodeChanged:
    error = precedent.error
    if precedent.task and precedent.task.settlement.status is not TaskStatus.VERIFIED_SUCCESS:
        error = precedent.task.settlement.error
    return ev.NodeChanged(
        node_id, NodeStatus.FAILED if error else NodeStatus.VERIFIED_COMPLETE, error
    )


def _differs(state: State, precedent: ev.Precedent) -> Fault:
    fork, node_id = state.the_run().created.fork, precedent.node_id
    assert fork is not None
    took = "may have taken" if precedent.step_key else "took"
    repeats = "".join(f" --repeat {quote(each)}" for each in (*fork.repeat, node_id))
    return Fault(
        "fork_would_repeat",
        f"{node_id} {took} effect in run {precedent.run_id}, and this fork would do it again in "
        f"another way. If it should, cancel this one, and: melra workflow fork "
        f"{quote(fork.run_id)} --at {quote(fork.at)}{repeats}",
    )
