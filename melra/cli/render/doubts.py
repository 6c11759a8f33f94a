"""A batch's items that are in doubt: by cause, with one set of commands for them all."""

from collections.abc import Sequence

from melra.api.exits import MAX_WAITS_SHOWN, Exit
from melra.api.lookup import short
from melra.api.views.places import place_of
from melra.cli.render.screen import Screen
from melra.cli.render.tasks import show_complaint, show_what_it_does
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.state import Node, State
from melra.core.task import Task
from melra.engine.approved import batch_of


def items_in_doubt(state: State, node: Node) -> list[Task]:
    """Empty unless there are several, since one is shown as any task is."""
    if node.status is not NodeStatus.RECOVERY_REQUIRED or not batch_of(state, node.id):
        return []
    parked = [t for t in state.current_tasks(node) if t.status is TaskStatus.RECOVERY_REQUIRED]
    return parked if len(parked) > 1 else []


def show_doubts(screen: Screen, state: State, tasks: Sequence[Task], *, exact: bool) -> None:
    by_cause: dict[str, list[Task]] = {}
    for task in tasks:
        by_cause.setdefault(str(task.error).partition("; ")[0], []).append(task)
    for its in sorted(by_cause.values(), key=len, reverse=True)[:MAX_WAITS_SHOWN]:
        first = its[0]
        error = (first.revealed() if exact else first).error
        screen.prose((f"  {len(its):,}  ", "bold"), str(error))
        for task in its[:MAX_WAITS_SHOWN]:
            name = place_of(state, task, exact=exact)
            screen.say(("     task ", "dim"), short(task.id), "  ", name)
        if more := len(its[MAX_WAITS_SHOWN:]):
            screen.say((f"     and {more:,} more, which are listed once these are settled", "dim"))
        if its[1:]:
            screen.say(("  The first of them:", "dim"))
        show_what_it_does(screen, state, first, exact=exact)
        show_complaint(screen, first, exact=exact)


def with_doubts_together(state: State, exits: Sequence[Exit]) -> list[Exit]:
    parked = {task.id for node in state.nodes.values() for task in items_in_doubt(state, node)}

    def for_any(way_out: Exit) -> Exit:
        if way_out.task_id is None or way_out.task_id not in parked:
            return way_out
        command = way_out.command.replace(way_out.task_id, "TASK")
        return way_out._replace(command=command, task_id=None)

    return list(dict.fromkeys(map(for_any, exits)))
