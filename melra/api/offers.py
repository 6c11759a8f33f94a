"""Which decisions are open to an operator, and what each one rests on."""

from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from melra.api.exits import MAX_WAITS_SHOWN, is_overdue, lost_result_at, unfinished_tasks
from melra.api.selecting import undoable_nodes
from melra.api.views.approvals import is_waiting
from melra.core.decide.judging import open_judgements
from melra.core.decide.recovery import has_lost_its_result, holds_up_compensation
from melra.core.decide.retry import can_be_retried
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Delegation, Question, Receive
from melra.core.state import Node, State
from melra.core.talking import letter_for
from melra.core.task import Task


class Kind(StrEnum):
    APPROVE = "approve"  # or reject
    RESOLVE = "resolve"
    JUDGE = "judge"
    ANSWER = "answer"
    SEND = "send"
    RESUME = "resume"
    RETRY = "retry"
    FORK = "fork"
    PAUSE = "pause"
    CANCEL = "cancel"


class Offer(NamedTuple):
    """With neither a node nor a task, it is about the whole run."""

    kind: Kind
    node_id: str | None = None
    task_id: str | None = None


def offers_of_run(state: State) -> list[Offer]:
    kinds = (Kind.RESUME, Kind.RETRY, Kind.SEND, Kind.PAUSE, Kind.CANCEL)
    return _open(state, map(Offer, kinds))


def offers_of_task(state: State, task: Task) -> list[Offer]:
    kinds = (Kind.APPROVE, Kind.RESOLVE, Kind.JUDGE)
    return _open(state, (Offer(kind, task_id=task.id) for kind in kinds))


def offers_of_node(state: State, node: Node, only: Task | None = None) -> list[Offer]:
    """`only` is for one item of many."""
    tasks = [only] if only else unfinished_tasks(state, node)
    of_tasks = (offer for task in tasks for offer in offers_of_task(state, task))
    lost = [Offer(Kind.RESOLVE, task_id=it.id)] if (it := lost_result_at(state, node)) else []
    own = _open(state, (Offer(kind, node.id) for kind in (Kind.ANSWER, Kind.SEND, Kind.FORK)))
    return [*dict.fromkeys((*islice(of_tasks, MAX_WAITS_SHOWN), *lost, *own))]


def grounds(state: State, offer: Offer) -> object | None:
    """All that must stay as it was shown, for the decision to count. None if it is not open.

    It leaves out what changes by itself, or a busy run could never be paused.
    """
    if offer.task_id is not None:
        task = state.tasks.get(offer.task_id)
        return None if not task or is_overdue(task) else _grounds_at_task(state, task, offer.kind)
    if state.run is None:
        return None
    if offer.node_id is not None:
        node = state.nodes.get(offer.node_id)
        return node and _grounds_at_node(state, node, offer.kind)
    return _grounds_at_run(state, offer.kind)


def lacks_its_result(state: State, task: Task) -> bool:
    """And a node waits for that."""
    if not has_lost_its_result(task):
        return False
    return any(lost_result_at(state, node) is task for node in state.nodes.values())


def _open(state: State, offers: Iterator[Offer]) -> list[Offer]:
    return [offer for offer in offers if grounds(state, offer) is not None]


def _grounds_at_task(state: State, task: Task, kind: Kind) -> object | None:
    match kind:
        case Kind.APPROVE if is_waiting(state, task):
            return task.assessment
        case Kind.JUDGE if task.status is TaskStatus.WAITING_USER and open_judgements(task):
            return [each.id for each in open_judgements(task)]
        case Kind.RESOLVE if (
            task.status is TaskStatus.RECOVERY_REQUIRED
            or holds_up_compensation(state, task)
            or lacks_its_result(state, task)
        ):
            by_hand = sum(each.event.resolved_by is not None for each in task.settlements)
            return task.status, task.attempts, task.conflicts, by_hand, str(task.error)
    return None


def _grounds_at_node(state: State, node: Node, kind: Kind) -> object | None:
    run, plan = state.the_run(), node.plan
    is_asking = node.status is NodeStatus.AWAITING_INPUT and not (
        run.ending or run.has_ended or is_overdue(node)
    )
    match kind:
        case Kind.ANSWER if isinstance(plan, Question | Delegation) and (
            is_asking or node is state.unusable_node
        ):
            return run.history, plan, node.answer
        case Kind.SEND if isinstance(plan, Receive) and is_asking and not letter_for(run, node):
            return run.history, plan
        case Kind.FORK if run.has_ended and not node.is_compensation:
            return (state.progress,)
    return None


def _grounds_at_run(state: State, kind: Kind) -> object | None:
    run = state.the_run()
    if run.has_ended:
        return (state.progress,) if kind is Kind.RETRY and can_be_retried(state) else None
    is_undoing = run.compensating and run.ending is RunStatus.FAILED
    match kind:
        case Kind.RESUME if run.halt:
            return run.halt, str(run.bug or run.warning)
        case Kind.PAUSE if not run.halt:
            return run.history, run.ending
        case Kind.CANCEL if not (is_undoing or state.is_cancelled):
            # Whether it asks about undoing. What is undone is all, as the command has it.
            return run.history, run.ending, run.halt, bool(undoable_nodes(state))
        case Kind.SEND if not run.ending and (run.follows_body or topics_of(state)):
            return (run.history,)
    return None


def topics_of(state: State) -> list[str]:
    """Those that it has been known to receive, the latest first."""
    plans = (node.plan for node in reversed(state.nodes.values()))
    topics = (name for each in plans if isinstance(each, Receive) for name in each.topics)
    return [*dict.fromkeys(topics)]
