"""The derived rows. Each is a function of a stream's state, so replaying it gives them back."""

from collections.abc import Iterable
from functools import lru_cache

from melra.core.due import next_drive, recalling_host
from melra.core.events import StreamPruned
from melra.core.launching import is_in_the_queue
from melra.core.limits import Demand, Launch
from melra.core.machines.run import RunStatus
from melra.core.machines.task import OPEN, TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import FIRST_HOST, Cause, GrantUse
from melra.log.lines import FOREVER, PermitRow, QueueRow
from melra.log.sealing import Keys
from melra.log.store import (
    Projection,
    PrunedUseRow,
    Reader,
    StreamKind,
    StreamRow,
    TaskRow,
    TenantFilter,
    TouchRow,
)

# The stream that holds facts about the store itself. No run or task can have this id.
STORE_STREAM = ""
# Nor one that starts so: those are the store's own too, as for a limit.
OWN_PREFIX = " "
_MASK_BYTES = 16
_NUMBER_BYTES = 8

Ended = tuple[State, Iterable[Task]]
_Whose = tuple[int | None, int | None]


def project(
    keys: Keys, state: State, tasks: Iterable[Task], holders: Iterable[str] = ()
) -> Projection:
    if state.tombstone:
        return _project_tombstone(keys, state, state.tombstone)
    origin = state.origin
    tenant_filter = (
        tenant_filter_of(keys, origin.workspace, origin.client) if origin else (None, None)
    )
    task_rows: list[TaskRow] = []
    touch_rows: list[TouchRow] = []
    for task in tasks:
        task_rows.append(_task_row(keys, state, task, tenant_filter))
        if task.baseline and task.baseline.touches:
            touch_rows += (
                TouchRow(resource_label(keys, r), task.id) for r in task.baseline.touches
            )
    head, run = _stream_row(keys, state, tenant_filter), state.run
    name = name_label(keys, run.created.name) if run else None
    if not (holders or (run and run.launch)):
        return Projection(head, task_rows, touch_rows, (), name, state.owner)
    launch = (run and run.launch) or Launch()
    return Projection(
        head,
        task_rows,
        touch_rows,
        name=name,
        owner=state.owner,
        labels=[user_label(keys, *each) for each in launch.labels],
        queue=_queue_rows(keys, state, launch) if launch.is_queued else None,
        holders=(holders := [*holders]),
        permits=[row for each in holders for row in _permit_rows(keys, state, each, launch)],
    )


def project_whole(keys: Keys, state: State) -> Projection:
    return project(keys, state, state.tasks.values(), [*{**state.tickets, **state.permits}])


def with_ended(keys: Keys, current: Projection, ended: Iterable[Ended]) -> Projection:
    """Adds the rows of histories that have ended: those tasks, and the keys of their messages."""
    tasks, touches, labels = [*current.tasks], [*current.touches], [*current.labels]
    for state, its_tasks in ended:
        its = project(keys, state, its_tasks)
        tasks += its.tasks
        touches += its.touches
        labels += (message_key_label(keys, key) for key in state.the_run().message_keys)
    return current._replace(tasks=tasks, touches=touches, labels=labels)


def standing_of(state: State) -> object:
    """What its row says besides how far it has come, if it is a run that is running."""
    if not (run := state.run) or run.status is not RunStatus.RUNNING:
        return None
    if not run.unattended:
        return run.status, state.owner
    is_busy = state.running or (run.body_due and run.follows_body and not run.launch)
    due_at = 0 if is_busy else next_drive(state)
    return (
        due_at,
        state.owner,
        state.is_local,
        state.host,
        (state.awaiting_host and recalling_host(state)) or None,
    )


def grant_use(task: Task) -> GrantUse | None:
    """A task uses its grant unless it is known not to have taken effect."""
    grant, spend = task.assessment.decision.grant, task.assessment.classification.spend
    if grant is None or not (task.status in OPEN or task.may_have_acted):
        return None
    return GrantUse(task.id, grant, task.started_at or 0, spend.millionths if spend else None)


def spent_since(keys: Keys, reader: Reader, grant_id: str, since: int) -> int:
    spends = reader.grant_spends(grant_label(keys, grant_id), since)
    return sum(int.from_bytes(masked) ^ _mask(keys, task_id) for task_id, masked in spends)


@lru_cache(maxsize=256)
def tenant_filter_of(keys: Keys, workspace: str, client: str | None) -> TenantFilter:
    whose = _number(keys, "client", client) if client else None
    return TenantFilter(_number(keys, "workspace", workspace), whose)


def host_label(keys: Keys, host: str) -> int:
    return 0 if host == FIRST_HOST else _number(keys, "host", host)


@lru_cache(maxsize=256)
def name_label(keys: Keys, name: str) -> int:
    return _number(keys, "name", name)


def user_label(keys: Keys, name: str, value: str) -> int:
    return _number(keys, "label", name, value)


def message_key_label(keys: Keys, key: str) -> int:
    return _number(keys, "message key", key)


@lru_cache(maxsize=256)
def limit_label(keys: Keys, name: str) -> int:
    return _number(keys, "limit", name)


@lru_cache(maxsize=1024)
def allowance_label(keys: Keys, demand: Demand) -> int:
    return _number(keys, "allowance", *demand.allowance)


def own_stream(kind: str, name: str = "") -> str:
    """The id of one of the store's own streams. With no name, what all of that kind start with."""
    return f"{OWN_PREFIX}{kind} {name}"


def updates_of(run_id: str) -> str:
    """The id of the stream of its updates. With no id, what all of those start with."""
    return own_stream("updates", run_id)


def transcripts_of(stream_id: str) -> str:
    """It starts as those of updates do, and is passed over as they are. No id has a space."""
    return f"{updates_of(stream_id)} log"


def subscription_of(subscriber: str) -> str:
    """The id of a subscriber's stream. With none, what all of those start with."""
    return own_stream("subscription", subscriber)


def target_label(keys: Keys, workspace: str, target: str) -> bytes:
    return keys.label("target", workspace, target)


def grant_label(keys: Keys, grant_id: str) -> bytes:
    return keys.label("grant", grant_id)


def resource_label(keys: Keys, resource: str) -> bytes:
    return keys.label("resource", resource)


def _project_tombstone(keys: Keys, state: State, tombstone: StreamPruned) -> Projection:
    head = (state.id, StreamKind.PRUNED, tombstone.status, state.sequence, state.updated_at)
    uses = [PrunedUseRow(state.id, use.task_id, *_use_columns(keys, use)) for use in tombstone.uses]
    return Projection(StreamRow(*head, None, tombstone.last_position), (), (), uses)


def _number(keys: Keys, purpose: str, *parts: object) -> int:
    return int.from_bytes(keys.digest(purpose, *parts)[:_NUMBER_BYTES], signed=True)


def _queue_rows(keys: Keys, state: State, launch: Launch) -> list[QueueRow]:
    if not is_in_the_queue(state):
        return []
    code = (launch.reference, state.the_run().is_unbound, state.sources, state.the_origin().mode)
    route = _number(keys, "route", *code, state.host if state.is_local else None)
    return [QueueRow(state.id, route, -launch.priority)]


def _permit_rows(keys: Keys, state: State, holder: str, launch: Launch) -> list[PermitRow]:
    rows: list[PermitRow] = []

    def add(
        demand: Demand, until: int | None, sequence: int, process: str | None, host: int | None
    ) -> None:
        whose = state.id, holder, len(rows)
        allowance = allowance_label(keys, demand), limit_label(keys, demand.limit)
        is_rate, rank = int(bool(demand.per_ms)), -launch.priority
        rows.append(PermitRow(*whose, *allowance, is_rate, until, rank, sequence, process, host))

    if ticket := state.tickets.get(holder):
        for number, demand in enumerate(ticket.demands[: ticket.granted + 1]):
            until = (
                (ticket.kept_until(holder, demand) or FOREVER) if number < ticket.granted else None
            )
            add(demand, until, ticket.sequence, ticket.process, None)
    for permit in state.permits.get(holder, ()):
        host = host_label(keys, permit.host) if permit.process else None
        add(permit.demand, permit.until or FOREVER, permit.sequence, permit.process, host)
    return rows


def _stream_row(keys: Keys, state: State, tenant_filter: _Whose) -> StreamRow:
    if state.run:
        kind, status = StreamKind.RUN, str(state.run.status)
    else:
        is_own = state.id == STORE_STREAM or state.id.startswith(OWN_PREFIX)
        kind, status = StreamKind.STORE if is_own else StreamKind.TASK, ""
    head = (state.id, kind, status, state.sequence, state.updated_at)
    if state.run and not state.run.unattended:
        return StreamRow(*head, None, None, *tenant_filter)
    host = host_label(keys, state.host) if state.is_local else None
    recalling = recalling_host(state)
    recalled_by = None if recalling is None else host_label(keys, recalling)
    return StreamRow(*head, next_drive(state), None, *tenant_filter, host, recalled_by)


def _use_columns(keys: Keys, use: GrantUse) -> tuple[bytes, bytes | None, int | None]:
    label = grant_label(keys, use.grant)
    if use.millionths is None:
        return label, None, None
    return label, (use.millionths ^ _mask(keys, use.task_id)).to_bytes(_MASK_BYTES), use.at


def _mask(keys: Keys, task_id: str) -> int:
    # A task has one amount, so this pad is used once; unlike a seal, a rebuild gives it again.
    return int.from_bytes(keys.digest("spend", task_id)[:_MASK_BYTES])


def _task_row(keys: Keys, state: State, task: Task, tenant_filter: _Whose) -> TaskRow:
    assessed, target, has_failed = task.assessment, None, False
    use = grant_use(task) if assessed.decision.grant else None
    if assessed.classification.trips_breaker and _tells_of_its_target(task):
        exact = (assessed.exact or assessed).classification.target
        target = target_label(keys, state.the_origin().workspace, exact)
        has_failed = task.status is not TaskStatus.VERIFIED_SUCCESS
    grant, spend, spent_at = _use_columns(keys, use) if use else (None, None, None)
    return TaskRow(
        task.id,
        state.id,
        task.status,
        state.nodes[task.place.node].added_sequence if task.place else None,
        task.first_sequence,
        task.last_sequence,
        task.updated_at,
        target,
        has_failed,
        grant,
        spend,
        spent_at,
        *tenant_filter,
    )


def _tells_of_its_target(task: Task) -> bool:
    """Whether the task says anything about its target's health.

    Our own crashes and cancels do not, nor a bad row, nor a task that a person has looked into.
    """
    if not task.attempts or not task.settlements or task.was_resolved_by_hand:
        return False
    return task.error is None or task.error.cause in (Cause.ERROR, Cause.BUDGET)
