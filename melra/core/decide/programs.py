"""What a program's body reports, besides its calls and its result."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.budget import still_waits, task_wake_time, wake_time
from melra.core.decide.settling import settle
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.task import UNSTARTED, TaskStatus
from melra.core.state import Node, State
from melra.core.values import Cause, Fault

_WITHDRAWN = Fault("call_cancelled", "its caller was cancelled first", Cause.CANCELLED)


def report_waiting(state: State, command: cmd.ReportWaiting, now: int) -> list[ev.Event]:
    """No event if one of the waits has ended since the body met it: the body is due again."""
    nodes = [state.nodes[name] for name in command.node_ids]
    times = [wake_time(state, node) for node in nodes]
    if not (state.the_run().follows_body and all(still_waits(state, each) for each in nodes)):
        return []
    # Only these count: a changed body may have left other timers behind.
    times += (at for _, at in command.deadlines)
    # A judgement lapses even if the body has cancelled its call.
    times += (task_wake_time(state.tasks[each]) for each in state.to_judge)
    return [ev.BodyWaiting(min(filter(None, times), default=None), command.deadlines)]


def end_map(state: State, command: cmd.EndMap, now: int) -> list[ev.Event]:
    return [ev.MapEnded(command.call_id)] if state.the_run().follows_body else []


def fire_timer(state: State, command: cmd.FireTimer, now: int) -> list[ev.Event]:
    run = state.the_run()
    return [ev.TimerFired(command.call_id)] if run.follows_body and not run.halt else []


def withdraw(state: State, command: cmd.Withdraw, now: int) -> list[ev.Event]:
    node = state.nodes[command.node_id]
    tasks = state.current_tasks(node)
    has_begun = any(task.status not in UNSTARTED for task in tasks)
    if has_begun or node.status not in ACTIVE or not state.the_run().follows_body:
        return []
    events: list[ev.Event] = []
    for task in tasks:
        events.append(ev.TaskSuperseded(task.id, same_call=True))
        events.append(settle(task, TaskStatus.CANCELLED, error=_WITHDRAWN))
    return [*events, ev.NodeChanged(node.id, NodeStatus.CANCELLED)]


def report_bug(state: State, command: cmd.ReportBug, now: int) -> list[ev.Event]:
    run = state.the_run()
    if not run.follows_body:
        return []
    events: list[ev.Event] = []
    for node in map(state.nodes.__getitem__, command.to_repeat):
        if has_failed_by_a_bug(node):
            events.append(ev.TaskSuperseded(node.task_ids[-1], same_call=True))
            events.append(ev.NodeChanged(node.id, NodeStatus.READY))
    if not run.halt:
        events.append(
            ev.RunSuspended(
                "melra", command.error, False, command.unusable, command.timer, command.code
            )
        )
    return events


def has_failed_by_a_bug(node: Node) -> bool:
    return node.status is NodeStatus.FAILED and bool(node.error and node.error.cause is Cause.BUG)


def fail(state: State, command: cmd.FailRun, now: int) -> list[ev.Event]:
    if not state.the_run().follows_body:
        return []
    first = next(iter(command.culprits), None)
    return [
        ev.RunFailing(first, command.error, command.culprits, command.exception, command.acted_on)
    ]
