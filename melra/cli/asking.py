"""Questions at a terminal. They are put while nobody owns the run, so waiting holds nothing."""

import sys
import termios

from melra.api import tasks
from melra.api.runs import Replies
from melra.cli.render.tasks import show_operation
from melra.cli.session import Session
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Delegation, Question
from melra.core.state import Node, Task
from melra.errors import Conflict, Refused
from melra.log.stream import Stream


def ask_about_waits(session: Session, stream: Stream) -> bool:
    """Whether something was decided, so that driving again is worthwhile."""
    state = stream.state
    if state.run and (state.run.halt or state.run.has_ended):
        return False
    waits: list[Task | Node] = [
        *(task for task in state.tasks.values() if task.status is TaskStatus.AWAITING_APPROVAL),
        *(node for node in state.nodes.values() if _awaits_an_answer(node)),
    ]
    # The first wait that is left for later ends the questions; the summary lists the rest.
    decided = False
    for wait in waits:
        if wait.status not in (TaskStatus.AWAITING_APPROVAL, NodeStatus.AWAITING_INPUT):
            continue
        ask = _ask_approval if isinstance(wait, Task) else _ask_answer
        if not ask(session, stream, wait.id):
            break
        decided = True
    return decided


def show_for_decision(session: Session, stream: Stream, task_id: str) -> None:
    show_operation(session.screen, stream.state, stream.state.task(task_id))
    session.screen.asked_about.add(task_id)


def confirm(session: Session, question: str) -> bool:
    return _read(session, f"{question} [y/N] ").strip().lower() in ("y", "yes")


def _awaits_an_answer(node: Node) -> bool:
    return node.status is NodeStatus.AWAITING_INPUT and isinstance(node.plan, Question | Delegation)


def _ask_approval(session: Session, stream: Stream, task_id: str) -> bool:
    show_for_decision(session, stream, task_id)
    while True:
        reply = _read(session, "Approve? [y]es, [r]eject, [N]ot now: ").strip().lower()
        if reply in ("", "n", "no", "not", "not now", "later"):
            return False
        if reply in ("y", "yes", "r", "reject"):
            decide = tasks.approve if reply.startswith("y") else tasks.reject
            decide(session.runtime, stream, task_id, session.operator, None)
            return True
        session.screen.say(("Type y, r or n.", "red"))


def _ask_answer(session: Session, stream: Stream, node_id: str) -> bool:
    plan = stream.state.nodes[node_id].plan
    assert isinstance(plan, Question | Delegation)
    choices = plan.choices if isinstance(plan, Question) else ()
    session.screen.say()
    session.screen.prose((f"{node_id}  ", "bold"), plan.prompt, multiline=True)
    while reply := _read(session, f"Answer ({' / '.join(choices) or 'text'}; Enter for later): "):
        try:
            # A space that slipped in beside a choice is not another answer.
            answer = reply.strip() if choices and reply not in choices else reply
            Replies(session.operator, answers=[(node_id, answer)]).record(session.runtime, stream)
        except Conflict:
            raise
        except Refused as refusal:
            if refusal.code == "workflow_input_too_late":
                session.screen.prose((refusal.message, "red"))
                return True
            session.screen.prose((refusal.message, "red"))
        else:
            return True
    return False


def _read(session: Session, prompt: str) -> str:
    # A key pressed before the question was shown is not an answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    session.screen.say((prompt, "bold"), end="")
    line = sys.stdin.buffer.readline()
    if not line:
        session.screen.say()
    return line.decode(errors="replace").rstrip("\r\n")
