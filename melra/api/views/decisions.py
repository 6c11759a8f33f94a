"""What an operator is shown before a decision, and after it. None of it is redacted."""

from collections.abc import Sequence

from melra.api.exits import exits_of_run
from melra.api.offers import Kind, Offer, lacks_its_result, topics_of
from melra.api.selecting import undoable_nodes
from melra.api.views.approvals import heading
from melra.api.views.places import place_of
from melra.api.views.revealing import revealed_task
from melra.api.views.standing import task_standing
from melra.api.views.tasks import exit_view, judgement_views
from melra.core.decide.recovery import holds_up_compensation
from melra.core.decide.retry import has_failed_items, partial_changes, unproven_changes
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.plan import Delegation, Question, Receive
from melra.core.state import Node, State
from melra.core.task import Task
from melra.shown import Json, present, timestamp

MAX_NAMED = 200


def offer_view(state: State, offer: Offer) -> Json:
    task = state.tasks[offer.task_id] if offer.task_id else None
    return present(
        kind=offer.kind,
        run=None if task else state.id,
        node=offer.node_id,
        task=offer.task_id,
        place=task and place_of(state, task, exact=False),
    )


def sheet(state: State, offer: Offer) -> Json:
    """For any but an approval or a fork."""
    if offer.task_id:
        task = state.tasks[offer.task_id]
        own = _to_judge(task) if offer.kind is Kind.JUDGE else _to_resolve(state, task)
        return heading(state, task) | revealed_task(state, task) | own
    run = state.the_run()
    view = present(run=state.id, name=run.created.name, status=run.status, node=offer.node_id)
    match offer.kind:
        case Kind.ANSWER:
            view |= _to_answer(state, state.nodes[offer.node_id or ""])
        case Kind.SEND:
            plan = state.nodes[offer.node_id].plan if offer.node_id else None
            topics = plan.topics if isinstance(plan, Receive) else topics_of(state)
            view |= {"topics": topics[:MAX_NAMED], "unreceived": len(run.inbox.letters)}
        case Kind.RESUME:
            view |= present(error=(it := run.bug or run.warning) and str(it.revealed()))
            view["hasBug"] = run.bug is not None
        case Kind.RETRY:
            failed = (it.id for it in state.nodes.values() if _has_failures(it))
            view |= {
                "failed": some([*failed]),
                "repeatable": some([*dict.fromkeys(_node_of(it) for it in partial_changes(state))]),
                "unproven": some([*dict.fromkeys(map(_node_of, unproven_changes(state)))]),
                "isProgram": run.is_program,
            }
        case Kind.CANCEL | Kind.PAUSE:
            view |= {
                "running": some(
                    [place_of(state, state.tasks[it], exact=False) for it in state.running]
                ),
                "undoable": some(undoable_nodes(state)),
                "children": len(run.live_children),
            }
    return view


def some(names: Sequence[str]) -> Json:
    return {"names": names[:MAX_NAMED], "total": len(names)}


def _has_failures(node: Node) -> bool:
    return node.status is NodeStatus.FAILED or has_failed_items(node)


def _node_of(task: Task) -> str:
    return task.place.node if task.place else task.id


def _to_judge(task: Task) -> Json:
    return {"judgements": judgement_views(task.revealed()), "isRead": task.is_read}


def _to_resolve(state: State, task: Task) -> Json:
    trouble = "undoing" if holds_up_compensation(state, task) else "doubt"
    return {
        "trouble": "result" if lacks_its_result(state, task) else trouble,
        "isStep": task.is_step,
        "isTriedAfresh": bool(state.run and not (state.run.ending or state.run.has_ended)),
    }


def _to_answer(state: State, node: Node) -> Json:
    plan, bug = node.plan, state.the_run().bug
    assert isinstance(plan, Question | Delegation)
    return present(
        prompt=plan.prompt,
        choices=plan.choices if isinstance(plan, Question) else (),
        maxChars=plan.max_length,
        timesOutAt=node.wake_at and timestamp(node.wake_at),
        error=str(bug.revealed()) if bug and node is state.unusable_node else None,
    )


def outcome_view(state: State, task: Task | None) -> Json:
    """Where it stands now."""
    run = state.run
    view = present(run=run and state.id, runStatus=run and run.status)
    if task:
        error = task.revealed().error
        view |= present(task=task.id, status=task.status, standing=task_standing(task))
    else:
        run = state.the_run()
        error = (fault := run.error or run.bug or run.warning) and fault.revealed()
        view["status"] = run.status
        if run.status is RunStatus.PLANNED:
            view["next"] = [exit_view(each, phrases=False) for each in exits_of_run(state)]
    return view | present(error=error and str(error))
