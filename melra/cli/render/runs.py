"""One run: its nodes, what stopped it, and what to type next."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from melra.api.exits import MAX_WAITS_SHOWN, Exit, exits_of_run
from melra.api.lookup import short
from melra.api.views.standing import node_standing
from melra.cli.render.doubts import items_in_doubt, show_doubts, with_doubts_together
from melra.cli.render.holdups import options_of, times_of, waiting
from melra.cli.render.screen import Piece, Screen, count, local, styled
from melra.cli.render.tasks import show_complaint, show_exits, show_operation, show_what_it_does
from melra.cli.render.ties import show_children, show_inbox, show_lineage, tie_of_node
from melra.cli.render.transcripts import show_traceback, show_where_logs_are
from melra.cli.render.values import show_value, spelled
from melra.core.budget import task_wake_time
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import COMPLETE, RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Checkpoint, Compensation, Gate
from melra.core.state import Node, State
from melra.core.task import Task
from melra.shown import timestamp
from melra.spec.stored import decode_expressions

_MAX_CAUSES, _MAX_NAMES = 10, 20
_MAX_ROWS = 50
_QUIET = (NodeStatus.VERIFIED_COMPLETE, NodeStatus.PENDING, NodeStatus.SKIPPED)
# Words that suit the author of `steps` as well as that of `nodes`.
_TYPES = {
    "operation": "action",
    "for_each": "batch",
    "compensation": "undo",
    "human_input": "question",
}
_IN_TROUBLE = (NodeStatus.FAILED, NodeStatus.RECOVERY_REQUIRED)


def show_run(
    screen: Screen,
    state: State,
    view: dict[str, Any],
    *,
    exact: bool,
    task_ids: bool = False,
    children: Sequence[State] = (),
) -> None:
    """`exact` adds waiting operations and stderr: for whoever drives the run, or reveals it."""
    screen.say()
    screen.prose((view["name"], "bold"), "  ", styled(view["status"]))
    screen.say(
        ("run ", "dim"), state.id, (f"  on host {view['host']}" if "host" in view else "", "dim")
    )
    show_lineage(screen, view)
    _show_launch(screen, view, with_times=task_ids)
    if state.nodes:
        screen.say()
    _show_nodes(screen, state, view["nodes"], exact=exact, task_ids=task_ids)
    show_children(screen, view)
    show_inbox(screen, view)

    _show_troubles(screen, state, view, exact=exact)
    _show_what_stands(screen, state)
    if early := view.get("earlyAnswers"):
        screen.say()
        screen.prose(("Answered, but not asked: ", "yellow"), ", ".join(early))
    tasks = ((its, task) for its in (state, *children) for task in its.tasks.values())
    asking = [each for each in tasks if each[1].status is TaskStatus.AWAITING_APPROVAL]
    for its, task in asking[:MAX_WAITS_SHOWN]:
        if task.id not in screen.asked_about:
            show_operation(screen, its, task, exact=exact)
    for name, node_view in view["nodes"].items():
        revealed = {k: node_view[k] for k in ("request", "requests", "result") if k in node_view}
        if revealed:
            screen.say()
            screen.say((name, "bold"))
            screen.block(spelled(revealed))
            _show_digests(screen, revealed)
    _show_outputs(screen, view, is_program=state.the_run().is_program)
    if task_ids and not exact and state.the_run().status in COMPLETE:
        screen.say()
        screen.say(("--reveal adds the requests, results and outputs.", "dim"))
    exits = with_doubts_together(state, exits_of_run(state, children))
    show_exits(screen, _with_all_at_once(exits), state, exact=exact)


def _show_digests(screen: Screen, revealed: dict[str, Any]) -> None:
    arguments = revealed.get("request", {}).get("operation", {}).get("kwargs")
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if isinstance(value, dict) and value.get("$") == "digest" and "sha256" in value:
            screen.prose((f"  {name} was large, so only its digest was recorded.", "dim"))


def _show_launch(screen: Screen, view: dict[str, Any], *, with_times: bool) -> None:
    for facts in (options_of(view), times_of(view) if with_times else []):
        if facts:
            screen.prose(("  ".join(facts), "dim"))
    # A wait of a task, or for another run, is shown at its node.
    holdup = view.get("waitsFor")
    if holdup and "tasks" not in holdup and holdup["kind"] not in ("message", "child"):
        screen.say()
        screen.prose((waiting(holdup), "yellow"))


def _with_all_at_once(exits: list[Exit]) -> list[Exit]:
    """When several approvals wait, one command that asks about each comes first."""
    approving = [each for each in exits if each.without_phrase and not each.run_id]
    if len(approving) < 2:
        return exits
    return [Exit(approving[0].for_onlookers().command, "decide on each in turn, and go on"), *exits]


def _show_troubles(screen: Screen, state: State, view: dict[str, Any], *, exact: bool) -> None:
    troubled = [node for node in state.nodes.values() if node.status in _IN_TROUBLE]
    for node in troubled[:MAX_WAITS_SHOWN]:
        screen.say()
        error, note = view["nodes"][node.id].get("error", ""), " (the run went on)" * node.tolerated
        error = error or waiting(view["nodes"][node.id].get("waitsFor"))
        failures, key = (view["nodes"][node.id].get(each, []) for each in ("failures", "key"))
        if in_doubt := items_in_doubt(state, node):
            screen.prose((f"{node.id}  ", "bold"), (f"{len(in_doubt):,} items are in doubt", "red"))
            show_doubts(screen, state, in_doubt, exact=exact)
            if failures:
                screen.prose((f"{node.id}  ", "bold"), ("and these have failed", "red"))
                _show_failures(screen, failures, key)
            continue
        is_summary = error.startswith("items_failed")
        error = error.split(": ")[1] if is_summary else error
        screen.prose((f"{node.id}  ", "bold"), (error, "red"), (note, "dim"))
        _show_failures(screen, failures if is_summary or len(failures) > 1 else [], key)
        tasks = [task for task in state.current_tasks(node) if task.error]
        parked = [task for task in tasks if task.status is TaskStatus.RECOVERY_REQUIRED]
        for task in parked[:MAX_WAITS_SHOWN]:
            show_what_it_does(screen, state, task, exact=exact)
        # Of a batch's, one for each cause.
        causes = {str(task.error).partition("; ")[0]: task for task in reversed(tasks)}
        for task in (list(causes.values())[::-1] if is_summary else tasks)[:MAX_WAITS_SHOWN]:
            show_complaint(screen, task, exact=exact)
        show_traceback(screen, view["nodes"][node.id])
        if any(task.is_step for task in tasks):
            show_where_logs_are(screen, state.id, node.id)
    if "error" in view and not any(node.status is NodeStatus.FAILED for node in troubled):
        screen.say()
        screen.prose((view["error"], "red"))
    # The body's is left out if it only passes on a step's exception.
    raised = {_last_line(view["nodes"][node.id]) for node in troubled[:MAX_WAITS_SHOWN]}
    if _last_line(view) not in {"", *raised}:
        screen.say()
        show_traceback(screen, view)


def _last_line(view: dict[str, Any]) -> str:
    return str(view.get("traceback", "")).rpartition("\n")[2]


def _show_failures(screen: Screen, failures: list[dict[str, Any]], key: str) -> None:
    for each in failures[:_MAX_CAUSES]:
        names, more = each["items"][:_MAX_NAMES], len(each["items"]) - _MAX_NAMES
        listed = (
            f"{key} " * bool(key) + ", ".join(names) + (f", and {more:,} more" if more > 0 else "")
        )
        screen.prose((f"  {len(each['items']):,}  ", "bold"), each["error"], (f"  {listed}", "dim"))
    if len(failures) > _MAX_CAUSES or any(len(each["items"]) > _MAX_NAMES for each in failures):
        screen.prose(("  --json names them all.", "dim"))


def _show_what_stands(screen: Screen, state: State) -> None:
    """In the table, a change that was undone looks the same as one that was not."""
    undos = [node for node in state.nodes.values() if isinstance(node.plan, Compensation)]
    if not undos or state.the_run().status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        return
    undone = {
        node.plan.target
        for node in undos
        if isinstance(node.plan, Compensation) and node.status is NodeStatus.COMPENSATED
    }
    # The undo of a group is that of the checkpoint on which its steps depend.
    groups = {name for name in undone if isinstance(state.nodes[name].plan, Checkpoint)}
    for node in (
        each for each in state.nodes.values() if groups.intersection(each.plan.depends_on)
    ):
        (groups if isinstance(node.plan, Checkpoint) else undone).add(node.id)
    standing = [
        node.id
        for node in state.nodes.values()
        if not (node.is_compensation or node.id in undone)
        and any(_has_changed_something(state.tasks[each]) for each in node.task_ids)
    ]
    if standing:
        more = len(standing) - MAX_WAITS_SHOWN
        names = ", ".join(standing[:MAX_WAITS_SHOWN]) + (f", and {more:,} more" if more > 0 else "")
        screen.say()
        screen.prose(("Not undone: ", "yellow"), names)


def _has_changed_something(task: Task) -> bool:
    """A repeatable command with no undo is a build or a test, which nobody means to take back."""
    is_a_build = task.is_repeatable and task.is_command
    return not (task.is_read or is_a_build) and task.status in (
        TaskStatus.VERIFIED_SUCCESS,
        TaskStatus.PARTIAL,
    )


def _show_outputs(screen: Screen, view: dict[str, Any], *, is_program: bool) -> None:
    outputs, errors = view.get("outputs", {}), view.get("outputErrors", {})
    if not outputs or (is_program and outputs["result"] is None):
        return
    screen.say()
    screen.say(("Outputs", "bold"))
    for name, value in outputs.items():
        if name in errors:
            screen.prose((f"  {name}: ", "dim"), (errors[name], "red"))
        else:
            show_value(screen, name, value)


def _show_nodes(
    screen: Screen, state: State, views: dict[str, Any], *, exact: bool, task_ids: bool
) -> None:
    nodes = list(state.nodes.values())
    if state.the_run().is_program:
        # Every call with an undo has one of these, and it matters only once it is under way.
        nodes = [node for node in nodes if not (node.is_compensation and node.status in _QUIET)]
    listed = len(nodes)
    if len(nodes) > _MAX_ROWS:
        nodes = [node for node in nodes if node.status not in _QUIET][:_MAX_ROWS]
    rows: list[list[Piece]] = [
        [
            node.id,
            (_TYPES.get(node.plan.kind, node.plan.kind), "dim"),
            styled(node_standing(state, node) or node.status),
            *([(_last_task(node), "dim")] if task_ids else []),
            _with_origin(_detail(state, node, views[node.id], exact=exact), node),
        ]
        for node in nodes
    ]
    if rows:
        screen.table(["node", "type", "status", *["task"] * task_ids, ""], rows)
    if len(nodes) < listed:
        tally = Counter(node.status for node in state.nodes.values())
        counts = ", ".join(f"{number:,} {status}" for status, number in tally.most_common())
        screen.prose((f"{len(state.nodes):,} nodes: {counts}. --json shows them all.", "dim"))


def _with_origin(detail: str, node: Node) -> str:
    origin = f"(inherited from {short(node.inherited_from)})" if node.inherited_from else ""
    return " ".join(filter(None, (detail, origin)))


def _last_task(node: Node) -> str:
    if not node.task_ids:
        return ""
    return short(node.task_ids[-1]) + (f" +{len(node.task_ids) - 1}" if node.task_ids[1:] else "")


def _why_skipped(state: State, node: Node) -> str:
    for name in node.plan.depends_on:
        if state.nodes[name].status is not NodeStatus.VERIFIED_COMPLETE:
            return f"{name} did not complete"
    has_guard = node.terms.expressions and decode_expressions(node.terms.expressions).when
    return "its `when` was false" if has_guard else ""


def _detail(state: State, node: Node, view: dict[str, Any], *, exact: bool) -> str:
    wake_at = "wakeAt" in view and local(view["wakeAt"], "%Y-%m-%d %H:%M:%S")
    if node.status is NodeStatus.SKIPPED and not node.is_compensation:
        return _why_skipped(state, node)
    if about := str(view.get("prompt") or tie_of_node(view)):
        return f"{about} (until {wake_at})" if wake_at else about
    if "judgements" in view:
        return str(view["judgements"][0]["question"])
    if wake_at:
        return f"until {wake_at}"
    if isinstance(node.plan, Gate) or (isinstance(node.plan, Compensation) and not node.task_ids):
        return f"for {node.plan.target}"
    if "items" in view:
        done = f"{view['iterations']:,} of {count(view['items'], 'item')} done"
        done += f", {view['skipped']:,} skipped" if "skipped" in view else ""
        return "; ".join(filter(None, (done, waiting(view.get("waitsFor")))))
    if "waitsFor" in view:
        return waiting(view["waitsFor"])
    if "iterations" in view:
        return f"iterations: {view['iterations']}"
    if "choice" in view:
        return "took whenTrue" if view["choice"] else "took whenFalse"
    return _detail_of_tasks(state, node, exact=exact)


def _detail_of_tasks(state: State, node: Node, *, exact: bool) -> str:
    succeeded = node.tally.get(TaskStatus.VERIFIED_SUCCESS, 0)
    if isinstance(node.plan, Compensation) and node.plan.step is not None:
        return f"{succeeded:,} of {count(len(node.lanes), 'item')} undone"
    if len(node.lanes) > 1:
        return f"{succeeded} of {len(node.lanes)} branches done"
    if not node.task_ids:
        return ""
    task = state.tasks[node.task_ids[-1]]
    task = task.revealed() if exact else task
    if task.status is TaskStatus.PLANNED and task.error and (again_at := task_wake_time(task)):
        return f"tries again at {local(timestamp(again_at), '%Y-%m-%d %H:%M:%S')}; {task.error}"
    settled = task.settlements[-1].event if task.settlements else None
    # A step's goal is its name, which its node's id has already.
    goal = "" if state.the_run().is_program and task.brief.goal in node.id else task.brief.goal
    if settled and settled.resolved_by:
        return f"{goal} (resolved by {settled.resolved_by})".lstrip()
    is_reconciled = settled and settled.reconciled and not settled.error
    return (goal + (" (reconciled)" if is_reconciled else "")).lstrip()
