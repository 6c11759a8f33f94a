"""What a run's new events call for in other streams. All of it is committed with them."""

from collections.abc import Iterable, Iterator, Sequence

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.decide.launching import creation_of
from melra.core.inbox import sender_name
from melra.core.machines.node import NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.plan import Send, Spawn
from melra.core.spans import within_run
from melra.core.state import Run, State
from melra.core.ties import Parent
from melra.core.values import Origin, derive_id

Addressed = tuple[str, cmd.Command]


def outgoing(state: State, records: Sequence[ev.Record]) -> list[Addressed]:
    """Only a run that `is_tied` has any."""
    run = state.the_run()
    commands = [
        each
        for record in records
        if not isinstance(record.event, ev.TaskEvent)
        for each in _caused_by(state, run, record.event)
    ]
    if run.created.parent and run.told_parent_at >= records[0].sequence:
        commands.append((run.created.parent.run_id, cmd.ReportChild(_change_of(state, run))))
    return commands


def after_abandoning(state: State, event: ev.RunAbandoned) -> Iterator[Addressed]:
    """For a damaged run, as far as its state could be read."""
    run = state.the_run()
    yield from _caused_by(state, run, event)
    if parent := run.created.parent:
        yield parent.run_id, cmd.ReportChild(ev.ChildChanged(state.id, run.status, error=run.error))


def delivery_of(sender_id: str, plan: Send) -> cmd.Deliver:
    return cmd.Deliver(
        ev.MessageDelivered(plan.topic, plan.value, sender_name(sender_id), plan.key)
    )


def sorted_out(
    state: State, unsent: Iterable[cmd.Command]
) -> tuple[list[cmd.Command], cmd.StoreUpdates | None, cmd.Log | None]:
    """What a run's code has left for its next commit: for its stream, and for the two beside it.

    The updates of an owner that has let go, or been ousted, are dropped. Its lines are not, since
    those of a call that runs on say most about its doubt.
    """
    own, counts = list[cmd.Command](), dict[str, int]()
    updates, lines = list[ev.Emitted](), list[ev.Logged]()
    for command in unsent:
        if isinstance(command, cmd.Log):
            lines += command.lines if state.origin else ()
        elif not isinstance(command, cmd.Emit):
            own.append(command)
        elif state.owner and command.update.epoch == state.epoch:
            updates.append(command.update)
            counts.update([command.point] if command.point else ())
    if counts:
        own.append(cmd.NoteEmitted(tuple(counts.items())))
    stored = cmd.StoreUpdates(tuple(updates)) if updates else None
    return own, stored, cmd.Log(tuple(lines)) if lines else None


def _caused_by(state: State, run: Run, event: ev.Event) -> Iterator[Addressed]:
    match event:
        case ev.ChildSpawned():
            plan = state.nodes[event.node_id].plan
            assert isinstance(plan, Spawn)
            yield from ((plan.child_id, each) for each in creation_of(_child_of(state, run, plan)))
        case ev.MessageSent():
            message = state.nodes[event.node_id].plan
            assert isinstance(message, Send)
            yield message.to, delivery_of(state.id, message)
        case ev.RunCancelled() | ev.RunAbandoned():
            cancel = cmd.Cancel(event.by, isinstance(event, ev.RunCancelled) and event.compensate)
            yield from ((c, cancel) for c in run.live_children if not run.children[c].is_detached)
        case ev.RunRetried():
            yield from ((name, cmd.Retry(event.by)) for name in _children_to_retry(state, run))
        case ev.RunCreated(fork=fork) if fork:
            yield fork.run_id, cmd.NoteFork(state.id)


def _children_to_retry(state: State, run: Run) -> Iterator[str]:
    """Each that has failed, unless the body has dealt with that."""
    for name in run.own_children:
        child = run.children[name]
        is_handled = {state.nodes[each].status for each in child.joins} == {NodeStatus.FAILED}
        is_wanted = child.joins or not child.is_detached
        if child.standing.status is RunStatus.FAILED and is_wanted and not is_handled:
            yield name


def _child_of(state: State, run: Run, plan: Spawn) -> ev.RunCreated:
    """It is its parent's caller's, in its parent's workspace, mode and trace."""
    ours, trace_id = state.the_origin(), derive_id(plan.child_id, "trace")
    place = state.workspace, ours.mode, "", ours.caller, state.host
    origin = Origin(trace_id, *place, (plan.source,), within_run(state))
    head = origin, plan.source.name, plan.definition_id, 1, None, plan.program
    parent = Parent(state.id, run.depth + 1)
    return ev.RunCreated(*head, unattended=True, launch=plan.launch, parent=parent)


def _change_of(state: State, run: Run) -> ev.ChildChanged:
    status = run.told_parent
    error = None if status is RunStatus.RUNNING else run.error or run.bug
    exception = run.failure.exception if run.failure and status is RunStatus.FAILED else None
    return ev.ChildChanged(
        state.id, status, run.result if run.has_ended else None, error, exception
    )
