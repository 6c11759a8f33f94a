"""Questions at a terminal. They are put while nobody owns the run, so waiting holds nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from melra.api import tasks
from melra.api.children import look_at_children
from melra.api.runs import Replies
from melra.api.selecting import undoable_nodes
from melra.cli.prompts import confirm, read_line
from melra.cli.render.screen import count
from melra.cli.render.tasks import show_operation
from melra.cli.session import Session
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Delegation, Question
from melra.core.state import Node, State
from melra.core.task import Task
from melra.engine.approved import EVERY_LANE
from melra.engine.options import Options
from melra.errors import Conflict, Refused
from melra.log.stream import Stream

if TYPE_CHECKING:
    from melra.engine.preview import Preview

_SPELLED_OUT = {"y": "yes", "n": "no"}


def ask_about_waits(session: Session, stream: Stream, options: Options) -> bool:
    """Whether something was decided, so that driving again is worthwhile."""
    state = stream.state
    if state.run and (state.run.halt or state.run.has_ended):
        return False
    children = look_at_children(session.runtime.journal, state).loaded if state.run else []
    waits = [(its, wait) for its in (stream, *children) for wait in _waits_of(its.state)]
    # The first wait that is left for later ends the questions; the summary lists the rest.
    decided, last, preview = False, stream, _preview(session, stream, options)
    if preview and (together := _to_ask_together(preview, _waits_of(state))):
        from melra.cli.previewing import ask_about_the_rest

        session.screen.asked_about |= together
        if not ask_about_the_rest(session, preview, options):
            return False
        preview = _preview(session, stream, options) if len(waits) > len(together) else None
        decided, waits = True, [(its, wait) for its, wait in waits if wait.id not in together]
    for its, wait in waits:
        if wait.status not in (TaskStatus.AWAITING_APPROVAL, NodeStatus.AWAITING_INPUT):
            continue
        if its is not last:
            last, name = its, its.state.the_run().created.name
            session.screen.say()
            session.screen.prose(("In the child ", "dim"), (name, "bold"), (f" {its.id}", "dim"))
        if isinstance(wait, Task):
            is_decided = _ask_approval(session, its, wait, preview, options)
        else:
            is_decided = _ask_answer(session, its, wait.id)
        if not is_decided:
            break
        decided = True
    return decided


def wants_undoing(session: Session, stream: Stream) -> bool:
    """Asked before a cancel, since once the run has ended it is too late."""
    if not (done := undoable_nodes(stream.state)):
        return False
    session.screen.prose(
        f"{count(len(done), 'completed node')} can be undone, but not after the cancel."
    )
    return confirm(session, "Undo that work too?")


def show_for_decision(session: Session, stream: Stream, task_id: str) -> None:
    show_operation(session.screen, stream.state, stream.state.task(task_id))
    session.screen.asked_about.add(task_id)


def _preview(session: Session, stream: Stream, options: Options) -> "Preview | None":
    """Only a definition has a plan to show, and `advance` is for one wave of it."""
    run, waits = stream.state.run, _waits_of(stream.state)
    if not run or run.is_program or options.wave is not None or Task not in map(type, waits):
        return None
    from melra.cli.previewing import look_ahead

    return look_ahead(session, stream.state, options)


def _to_ask_together(preview: "Preview", waits: Sequence[Task | Node]) -> set[str]:
    """The waiting tasks that are in the plan. One that is all there is to ask is asked alone."""
    is_undoing = preview.state.the_run().ending is not None
    changes = [each for each in preview.asked if is_undoing or each.undoes is None]
    if len(changes) == 1 and changes[0].count is None:
        return set()
    places = {each.place for each in changes}
    return {
        task.id
        for task in waits
        if isinstance(task, Task) and task.place
        if not places.isdisjoint((task.place, replace(task.place, lane=EVERY_LANE)))
    }


def _waits_of(state: State) -> list[Task | Node]:
    """A wait for a message or a child has a question's status, but nothing to ask."""
    if state.run and (state.run.halt or state.run.has_ended):
        return []
    return [
        *(task for task in state.tasks.values() if task.status is TaskStatus.AWAITING_APPROVAL),
        *(node for node in state.nodes.values() if _awaits_an_answer(node)),
    ]


def _awaits_an_answer(node: Node) -> bool:
    return node.status is NodeStatus.AWAITING_INPUT and isinstance(node.plan, Question | Delegation)


def _ask_approval(
    session: Session, stream: Stream, task: Task, preview: "Preview | None", options: Options
) -> bool:
    show_for_decision(session, stream, task.id)
    undos = preview.undos_of(task.place.node) if preview and task.place else None
    if undos:
        from melra.cli.previewing import show_undos

        show_undos(session, undos)
    while True:
        reply = (read_line(session, "Approve? [y]es, [r]eject, [N]ot now: ") or "").strip().lower()
        if reply in ("", "n", "no", "not", "not now", "later"):
            return False
        if reply in ("y", "yes", "r", "reject"):
            decide = tasks.approve if reply.startswith("y") else tasks.reject
            decide(session.runtime, stream, task.id, session.operator, None)
            if undos and decide is tasks.approve:
                undos.approve(options.approved, session.operator)
            return True
        session.screen.say(("Type y, r or n.", "red"))


def _ask_answer(session: Session, stream: Stream, node_id: str) -> bool:
    plan = stream.state.nodes[node_id].plan
    assert isinstance(plan, Question | Delegation)
    choices = plan.choices if isinstance(plan, Question) else ()
    session.screen.say()
    session.screen.prose((f"{node_id}  ", "bold"), plan.prompt, multiline=True)
    prompt = f"Answer ({' / '.join(choices) or 'text'}; Enter for later): "
    while reply := read_line(session, prompt):
        try:
            answer = _choice_meant(reply, choices)
            Replies(session.operator, answers=[(node_id, answer)]).record(session.runtime, stream)
        except Conflict:
            raise
        except Refused as refusal:
            session.screen.prose((refusal.message, "red"))
            if refusal.code == "workflow_input_too_late":
                return True
        else:
            return True
    return False


def _choice_meant(reply: str, choices: Sequence[str]) -> str:
    """A stray space or capital is not another answer, and y and n mean what they do elsewhere."""
    word = reply.strip().casefold()
    spellings = (word, _SPELLED_OUT.get(word))
    meant = [each for each in choices if each.casefold() in spellings]
    return meant[0] if reply not in choices and len(meant) == 1 else reply
