"""Spawning children, sending and receiving messages, and emitting updates."""

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.inbox import MAX_INBOX_CHARS, MAX_MESSAGES
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.plan import Receive, Send, Spawn
from melra.core.state import Node, Run, State
from melra.core.talking import letter_for
from melra.core.ties import MAX_CHILDREN, MAX_DEPTH
from melra.core.values import Fault
from melra.errors import Refused

_DONE = NodeStatus.VERIFIED_COMPLETE


def spawn(run: Run, node: Node, plan: Spawn) -> list[ev.Event]:
    if run.depth >= MAX_DEPTH:
        message = f"children are nested {MAX_DEPTH} deep; for a loop, use melra.continue_as_new"
        return [ev.NodeFaulted(node.id, Fault("children_too_deep", message))]
    if len(run.children) >= MAX_CHILDREN:
        message = f"it has {MAX_CHILDREN:,} children; wait for them, then melra.continue_as_new"
        return [ev.NodeFaulted(node.id, Fault("children_too_many", message))]
    return [ev.ChildSpawned(node.id, plan.child_id), ev.NodeChanged(node.id, _DONE)]


def report_child(state: State, command: cmd.ReportChild, now: int) -> list[ev.Event]:
    return [command.change] if command.change.child_id in state.the_run().own_children else []


def post(state: State, command: cmd.Post, now: int) -> list[ev.Event]:
    node, run = state.nodes[command.node_id], state.the_run()
    assert isinstance(node.plan, Send)
    if node.status is not NodeStatus.READY or run.halt or not run.follows_body:
        return []
    if command.refusal:
        return [ev.NodeFaulted(node.id, command.refusal)]
    done = ev.NodeChanged(node.id, _DONE)
    return [done] if command.is_repeat else [ev.MessageSent(node.id, node.plan.to), done]


def deliver(state: State, command: cmd.Deliver, now: int) -> list[ev.Event]:
    run, message = state.the_run(), command.message
    if message.key in run.message_keys:
        return []
    if not run.is_program:
        _refuse_unless_awaited(state, message.topic)
    has_returned = run.is_program and run.graph_closed and not run.successor
    if run.ending or run.has_ended or has_returned:
        how = f"has ended as {run.status}" if run.has_ended else "is ending"
        raise Refused("workflow_closed", f"run {state.id} {how}, and takes no more messages")
    inbox = run.inbox
    if (
        len(inbox.letters) >= MAX_MESSAGES
        or inbox.chars + len(message.value.text) > MAX_INBOX_CHARS
    ):
        raise Refused(
            "inbox_full",
            f"the inbox of {state.id} is full, at {MAX_MESSAGES:,} messages or "
            f"{MAX_INBOX_CHARS >> 20} MiB; send again once it has received some",
        )
    return [message]


def _refuse_unless_awaited(state: State, topic: str) -> None:
    plans = (node.plan for node in state.nodes.values())
    topics = sorted({name for each in plans if isinstance(each, Receive) for name in each.topics})
    if topic not in topics:
        remedy = f"send one of: {', '.join(topics)}" if topics else "answer its questions instead"
        message = f"the definition of run {state.id} has nothing that receives {topic!r}; {remedy}"
        raise Refused("workflow_takes_no_messages", message)


def receive(run: Run, node: Node) -> list[ev.Event]:
    """Only at its owner's word, so that no message goes to a call that the code has dropped."""
    if node.status not in ACTIVE or not (letter := letter_for(run, node)):
        is_new = node.status is NodeStatus.READY
        return [ev.NodeChanged(node.id, NodeStatus.AWAITING_INPUT)] if is_new else []
    return [ev.MessageTaken(node.id, letter.topic), ev.NodeChanged(node.id, _DONE)]


def note_end(state: State, command: cmd.NoteEnd, now: int) -> list[ev.Event]:
    """Even in a run that has been paused since: the body has it already."""
    run, plan, node = state.the_run(), command.plan, state.nodes.get(command.plan.id)
    if not run.follows_body or (node and node.status not in ACTIVE):
        return []
    events: list[ev.Event] = [] if node else [ev.NodeAdded(plan)]
    if isinstance(plan, Receive):
        if (letter := run.inbox.oldest(plan.topics)) is None:
            return []  # Another owner has taken over, and with it the message.
        events.append(ev.MessageTaken(plan.id, letter.topic))
    return [*events, ev.NodeChanged(plan.id, _DONE)]


def put_back(state: State, command: cmd.PutBack, now: int) -> list[ev.Event]:
    node = state.nodes.get(command.node_id)
    if node is None or not state.the_run().follows_body:
        return []
    if node.letter:
        return [ev.MessagePutBack(node.id)]
    return [ev.NodeChanged(node.id, NodeStatus.CANCELLED)] if node.status in ACTIVE else []


def note_emitted(state: State, command: cmd.NoteEmitted, now: int) -> list[ev.Event]:
    known = state.the_run().emitted
    new = tuple((at, count) for at, count in command.counts if count > known.get(at, (0, 0))[0])
    return [ev.BodyEmitted(new)] if new else []


def store_updates(state: State, command: cmd.StoreUpdates, now: int) -> list[ev.Event]:
    """A commit that failed may have landed, so some may be there already."""
    last, events = state.last_entry, list[ev.Event]()
    assert last is None or isinstance(last, ev.Emitted)
    for update in command.updates:
        if last is None or (update.epoch, update.serial) > (last.epoch, last.serial):
            before = last.total_bytes if last and last.history == update.history else 0
            events.append(last := replace(update, total_bytes=before + len(update.value)))
    return events


def log(state: State, command: cmd.Log, now: int) -> list[ev.Event]:
    """As with updates, some may be there already."""
    last = state.last_entry
    stored = (last.epoch, last.serial) if isinstance(last, ev.Logged) else (0, 0)
    return [each for each in command.lines if (each.epoch, each.serial) > stored]
