"""From a request to its intent: planning, policy, and the last checks before dispatch."""

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.budget import time_left_ms
from melra.core.compounds import CallStarted
from melra.core.decide import launching, limits
from melra.core.decide.settling import end_without_effect, settle
from melra.core.machines.task import OPEN, UNSTARTED, TaskStatus
from melra.core.plan import Operation
from melra.core.state import OWN_STEP, State
from melra.core.task import Task
from melra.core.values import Brief, Cause, Challenge, Fault, Mode, Place, Ruling, Via, derive_id
from melra.errors import Conflict


def create_solo_task(state: State, command: cmd.CreateSoloTask, now: int) -> list[ev.Event]:
    if state.sequence:
        raise Conflict("stream_exists", f"{state.id} has already been planned")
    return [ev.SoloTaskCreated(command.origin)]


def cancel_solo_task(state: State, command: cmd.CancelSoloTask, now: int) -> list[ev.Event]:
    is_over = state.task(state.id).status not in (*UNSTARTED, *OPEN)
    return [] if is_over or state.cancelled_by else [ev.SoloTaskCancelled(command.by)]


def plan(state: State, command: cmd.PlanTask, now: int) -> list[ev.Event]:
    gated, approval, node_sequence = command.gated, None, None
    if place := command.place:
        if not _wants_task(state, place):
            return []
        node = state.nodes[place.node]
        gated |= node.plan.gated
        approval, node_sequence = node.lanes[place.lane].kept_approval, node.added_sequence
    task_id, brief, assessment = (
        command.task_id,
        _with_client(state, command.brief),
        command.assessment,
    )
    return [
        ev.TaskPlanned(
            task_id, brief, assessment, place, command.request, gated, approval, node_sequence
        )
    ]


def skip(state: State, command: cmd.SkipRequest, now: int) -> list[ev.Event]:
    place = command.place
    return [ev.RequestSkipped(place.node, place.lane)] if _wants_task(state, place) else []


def start_call(state: State, command: cmd.StartCall, now: int) -> list[ev.Event]:
    run, call, assessed = state.run, command.plan, command.assessment
    if run is None or run.halt or run.ending or run.graph_closed or call.id in state.nodes:
        return []
    if run.deadline and (expired := launching.expire(state, cmd.Expire(), now)):
        return expired
    node = (command.task_id, call.id, call.request, call.is_mutation)
    decided = (assessed.classification, assessed.decision, bytes.fromhex(assessed.digest))
    started = CallStarted(*node, _with_client(state, command.brief), *decided, command.baseline)
    return [started, *map(ev.NodeAdded, command.others)]


def _with_client(state: State, brief: Brief) -> Brief:
    """The rest of the chain is only the request's own word."""
    client = state.origin and state.origin.caller and state.origin.caller.client
    return replace(brief, principal=f"{client}/{brief.principal}") if client else brief


def review(state: State, command: cmd.Review, now: int) -> list[ev.Event]:
    task = state.tasks.get(command.task_id)
    if task is None or task.status not in UNSTARTED:
        return []
    assessment, decision = command.assessment, command.assessment.decision
    changed = assessment != (task.assessment.exact or task.assessment)
    events: list[ev.Event] = [ev.TaskAssessed(task.id, assessment)] if changed else []

    if decision.ruling is Ruling.DENY:
        denial = Fault(decision.reason, decision.detail or "the policy denies it")
        return [*events, settle(task, TaskStatus.POLICY_BLOCKED, error=denial)]
    needs_approval = task.gated or decision.ruling is Ruling.CONFIRM
    for_operator = command.for_operator or state.the_origin().mode is Mode.ENFORCED
    counts = not for_operator or (task.approval is not None and task.approval.via is Via.OPERATOR)
    if not needs_approval or (counts and task.is_approved(assessment.digest, now)):
        return events
    still_asked = task.status is TaskStatus.AWAITING_APPROVAL and not changed
    asked = task.challenge if still_asked else None
    if asked and now < asked.expires_at and asked.for_operator == for_operator:
        return events
    challenge_id = derive_id(task.id, f"challenge {task.last_sequence}")
    challenge = Challenge(
        challenge_id, assessment.digest, now + command.approval_ttl_ms, for_operator
    )
    return [*events, ev.TaskChallenged(task.id, challenge)]


def fail_unstarted(state: State, command: cmd.FailUnstarted, now: int) -> list[ev.Event]:
    task = state.tasks.get(command.task_id)
    if task is None or task.status is not TaskStatus.PLANNED:
        return []
    return end_without_effect(state, task, command.error)


def dispatch(state: State, command: cmd.Dispatch, now: int) -> list[ev.Event]:
    task = state.tasks.get(command.task_id)
    if task is None or not _may_start(state, task, now):
        return []
    if state.run and (expired := launching.expire(state, cmd.Expire(), now)):
        return expired
    # The failures that open a circuit are often the very ones that call for the undoing.
    undoes = (node := state.node_of(task)) is not None and node.is_compensation
    if command.obstacle and not undoes:
        if command.lasts_ms and node:
            return [ev.TaskDeferred(task.id, command.obstacle, command.lasts_ms)]
        return end_without_effect(state, task, command.obstacle)
    if time_left_ms(state, task, now) <= 0:
        spent = Fault("budget_exhausted", "no time was left in budget.maxDurationMs", Cause.BUDGET)
        return end_without_effect(state, task, spent)
    if command.turn is None:
        return [ev.TaskStarted(task.id, command.baseline)]
    events = limits.take_or_wait(state, task, command.turn, now)
    may_start = events and isinstance(events[-1], ev.PermitsTaken)
    return [*events, ev.TaskStarted(task.id, command.baseline)] if may_start else events


def _wants_task(state: State, place: Place) -> bool:
    run, node = state.the_run(), state.nodes[place.node]
    lane = node.lanes[place.lane]
    if run.halt or not run.lets_proceed(node) or lane.task_id or lane.step != place.step:
        return False
    gate = node.plan.gate if isinstance(node.plan, Operation) else None
    return (node.id, place.lane) in state.agenda or (gate, OWN_STEP) in state.agenda


def _may_start(state: State, task: Task, now: int) -> bool:
    if task.status is not TaskStatus.PLANNED or task.assessment.decision.ruling is Ruling.DENY:
        return False
    if task.needs_approval and not task.is_approved(task.assessment.digest, now):
        return False
    if task.place is None:
        return True
    run, node = state.the_run(), state.nodes[task.place.node]
    return (node.id, task.place.lane) in state.agenda and not run.halt and run.lets_proceed(node)
