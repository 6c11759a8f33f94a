"""One task: what it would do, how it went, and what to type next."""

import shlex
from collections.abc import Sequence

from melra.api.abridging import abridged
from melra.api.exits import Exit, exits_of_task
from melra.api.lookup import short
from melra.api.views.holdups import holdup_of_holder
from melra.api.views.operation import operation_view
from melra.api.views.places import place_of
from melra.api.views.standing import task_standing
from melra.api.views.tasks import judgement_views, result_view
from melra.cli.render import holdups
from melra.cli.render.screen import Piece, Screen, as_text, local, styled
from melra.cli.render.transcripts import show_attempts
from melra.cli.render.values import show_fields
from melra.core.machines.task import TaskStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Assessment, Evidence
from melra.engine.results import output_of
from melra.evidence.receipts import receipt_ids
from melra.evidence.redaction import scrub
from melra.shown import Json
from melra.spec.stored import as_written

_SAID_OF_IT = ("repeatable", "approval")
_COMPLAINT_LINES = 10
_COMPLAINT_CHARS = 2000
_MARKS = {True: ("✓", "green"), False: ("✗", "red"), None: ("?", "yellow")}


def show_task(
    screen: Screen,
    state: State,
    task: Task,
    *,
    request: bool = False,
    output: bool = False,
    attempts: Sequence[Json] = (),
) -> None:
    """Without `request` or `output`, nothing is shown that the task's JSON would hide."""
    task = task.revealed() if request or output else task
    waiting = task.status in (TaskStatus.AWAITING_APPROVAL, TaskStatus.RECOVERY_REQUIRED)
    asked = task.id in screen.asked_about and task.status is not TaskStatus.RECOVERY_REQUIRED
    if asked:
        screen.say()
    screen.prose((task.brief.goal, "bold"), "  ", styled(task_standing(task) or task.status))
    screen.say(("task ", "dim"), task.id)
    if task.place:
        screen.say(("node ", "dim"), task.place.node, (" of run ", "dim"), state.id)
    if not asked:
        _show_classification(screen, task)
    if request or (output and waiting and not asked):
        _show_exactly(screen, state, task)
    elif waiting and not asked:
        _show_hint(screen, task, "the exact operation")
    _show_step_key(screen, state, task)
    if holdup := holdup_of_holder(state, task.id, reveal=request):
        screen.prose((holdups.waiting(holdup), "yellow"))
    elif task.status is TaskStatus.PLANNED and task.approval:
        then = "It runs when it is next driven, by whoever asked for it or by you."
        screen.prose((f"Approved by {task.approval.by}. ", "green"), then)
    if task.error:
        screen.prose((str(task.error), "red"))
    if task.status is TaskStatus.WAITING_USER:
        _show_questions(screen, task, hint=not output)
    elif task.settlements:
        _show_receipts(screen, task)
    if output and (result := result_view(state.request_of(task), output_of(task))):
        screen.say()
        result = abridged(state.request_of(task), result)
        fields = {name: value for name, value in result.items() if value not in (None, [])}
        show_fields(screen, fields)
    else:
        show_complaint(screen, task, exact=False)
    show_attempts(screen, attempts)
    show_exits(screen, exits_of_task(state, task), state)


def show_operation(screen: Screen, state: State, task: Task, *, exact: bool = True) -> None:
    task = task.revealed() if exact else task
    screen.say()
    place = place_of(state, task, exact=exact)
    screen.prose((place and f"{place}  ", "bold"), task.brief.goal)
    show_what_it_does(screen, state, task, exact=exact)


def show_what_it_does(screen: Screen, state: State, task: Task, *, exact: bool) -> None:
    task = task.revealed() if exact else task
    _show_classification(screen, task)
    if exact:
        _show_exactly(screen, state, task)
    else:
        _show_hint(screen, task, "the exact operation")
    _show_step_key(screen, state, task)


def _show_step_key(screen: Screen, state: State, task: Task) -> None:
    """It is what a provider knows the call by, and so what a person in doubt searches for."""
    if key := state.step_key_of(task):
        screen.say(("  step key: ", "dim"), key)


def _show_classification(screen: Screen, task: Task) -> None:
    operation = task.assessment.classification
    traits = "".join(f", {trait}" for trait in operation.traits)
    pieces: list[Piece] = [
        (f"  {operation.capability}", "bold yellow"),
        f" on {' -> '.join((operation.target, *operation.other_targets))}",
        (f"  ({operation.effect}, {operation.risk} risk{traits})", "dim"),
    ]
    # The target is never wrapped, so that it can be copied.
    fits = as_text(pieces).cell_len <= screen.width
    for line in [pieces] if fits else [pieces[:2], pieces[2:]]:
        screen.say(*line)


def _show_hint(screen: Screen, task: Task, hidden: str) -> None:
    screen.say((f"  for {hidden}: melra inspect {short(task.id)} --reveal", "dim"))


def _show_exactly(screen: Screen, state: State, task: Task) -> None:
    """All of the operation, unredacted and uncut: an approval covers exactly this."""
    fields, operation = operation_view(state, task), task.assessment.classification
    if not operation.capability.startswith("http."):
        fields = {"workspace": state.workspace, **fields}
    for key in ("path", "url", "function"):  # The line above has named the target.
        if fields.get(key) == operation.target:
            del fields[key]
    if "command" in fields:
        fields["command"] = shlex.join([fields["command"], *fields.pop("args", ())])
    request = as_written(state.request_of(task))
    show_fields(screen, fields | {key: True for key in _SAID_OF_IT if request.get(key)})


def show_complaint(screen: Screen, task: Task, *, exact: bool) -> None:
    """What a command or a server said about a task that did not succeed."""
    output = output_of(task) or {}
    is_http = task.assessment.classification.capability.startswith("http.")
    text, name = (output.get("content"), "reply") if is_http else (output.get("stderr"), "stderr")
    if task.status is TaskStatus.VERIFIED_SUCCESS or not isinstance(text, str) or not text.strip():
        return
    if not exact:
        _show_hint(screen, task, f"its {name}")
        return
    # Scrubbed before it is cut, since a secret is known by how it begins.
    lines = scrub(text).rstrip().splitlines()
    screen.say((f"  the {'start' if is_http else 'end'} of its {name}:", "dim"))
    if is_http:
        screen.block("\n".join(lines[:_COMPLAINT_LINES])[:_COMPLAINT_CHARS])
    else:
        screen.block("\n".join(lines[-_COMPLAINT_LINES:])[-_COMPLAINT_CHARS:])


def show_exits(
    screen: Screen, exits: Sequence[Exit], state: State | None = None, *, exact: bool = False
) -> None:
    if exits:
        screen.say()
        screen.say(("Next", "bold"))
    previous = Exit("", "")
    for way_out in exits:
        is_new = _subject(way_out) != _subject(previous)
        if is_new and previous.command:
            screen.say()
        if is_new or way_out.why != previous.why:
            task = state.tasks.get(way_out.task_id or "") if state else None
            place = place_of(state, task, exact=exact) if state and task else way_out.node_id
            if way_out.run_id:
                place = " of ".join(filter(None, (place, f"child {short(way_out.run_id)}")))
            about = f"{place}: " if place and is_new else ""
            screen.say((f"  # {about}{way_out.why}", "dim"))
        screen.say((f"  {way_out.command}", "cyan"))
        previous = way_out


def _subject(way_out: Exit) -> tuple[str | None, ...]:
    return way_out.run_id, way_out.node_id, way_out.task_id


def show_assessment(screen: Screen, assessment: Assessment) -> None:
    operation, decision = assessment.classification, assessment.decision
    screen.say(styled(decision.ruling), f"  {operation.capability} on {operation.target}")
    rows: list[tuple[Piece, Piece]] = [
        (("effect", "dim"), f"{operation.effect}, {operation.risk} risk"),
        (("traits", "dim"), ", ".join(operation.traits) or "none"),
        (("reason", "dim"), ": ".join(filter(None, (decision.reason, decision.detail)))),
    ]
    if decision.grant:
        rows.append((("grant", "dim"), decision.grant))
    screen.table(("", ""), rows)


def _show_questions(screen: Screen, task: Task, *, hint: bool) -> None:
    assert task.questioned is not None
    _show_evidence(screen, (*task.questioned.evidence, *(each.verdict for each in task.judged)))
    for each in judgement_views(task):
        until = f"(to be judged by {local(each['expiresAt'])})"
        screen.prose(("  ? ", "yellow"), f"{each['question']} ", (until, "dim"))
    if hint:
        _show_hint(screen, task, "the request and result")


def _show_receipts(screen: Screen, task: Task) -> None:
    settled = task.settlements[-1].event
    _show_evidence(screen, settled.evidence)
    how = " (reconciled after an interruption)" if settled.reconciled else ""
    screen.say((f"receipt {receipt_ids(task)[-1]}{how}", "dim"))


def _show_evidence(screen: Screen, evidence: Sequence[Evidence]) -> None:
    for item in evidence:
        mark = _MARKS[None if item.inconclusive else item.passed]
        screen.prose("  ", mark, f" {item.summary} ", (f"({item.strength})", "dim"))
