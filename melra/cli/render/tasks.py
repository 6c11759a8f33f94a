"""One task: what it would do, how it went, and what to type next."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

from melra.api.exits import Exit, exits_of_task
from melra.api.views.tasks import output_of, request_view
from melra.cli.render.screen import Piece, Screen, styled
from melra.core.machines.task import TaskStatus
from melra.core.state import State, Task
from melra.core.values import Assessment
from melra.evidence.redaction import scrub

_STDERR_LINES = 10
_STDERR_CHARS = 2000
# An operation's settings that are at these values say nothing to whoever approves it.
_UNREMARKABLE = {
    "encoding": "utf8",
    "recursive": False,
    "interactive": False,
    "appendNewline": True,
    "timeoutMs": 30_000,
    "maxOutputChars": 100_000,
}


def show_task(
    screen: Screen, state: State, task: Task, *, request: bool = False, output: bool = False
) -> None:
    operation = task.assessment.classification
    screen.say((task.brief.goal, "bold"), "  ", styled(task.status))
    screen.say(("task ", "dim"), task.id)
    if task.place:
        screen.say(("node ", "dim"), task.place.node, (" of run ", "dim"), state.id)
    screen.say(f"{operation.capability} on {operation.target}")
    if request or task.status is TaskStatus.AWAITING_APPROVAL:
        show_operation(screen, state, task)
    if task.error:
        screen.say((str(task.error), "red"))
    if task.settlements:
        _show_receipts(screen, task)
    if output and (result := output_of(task)):
        screen.say()
        _show_fields(screen, result)
    else:
        show_stderr(screen, task)
    show_exits(screen, exits_of_task(state, task))


def show_operation(screen: Screen, state: State, task: Task) -> None:
    """All of the operation, unredacted and uncut: an approval covers exactly this."""
    operation, request = task.assessment.classification, request_view(state.request_of(task))
    traits = "".join(f", {trait}" for trait in operation.traits)
    screen.say()
    screen.say((f"{task.place.node}  " if task.place else "", "bold"), request["goal"])
    screen.say(
        (f"  {operation.capability}", "bold yellow"),
        f" on {' -> '.join((operation.target, *operation.other_targets))}",
        (f"  ({operation.effect}, {operation.risk} risk{traits})", "dim"),
    )
    fields = {"workspace": state.the_origin().workspace, **request["operation"]}
    del fields["kind"], fields["action"]
    if "command" in fields:
        fields["command"] = shlex.join([fields["command"], *fields.pop("args", ())])
    _show_fields(screen, {k: v for k, v in fields.items() if _UNREMARKABLE.get(k) != v})


def show_stderr(screen: Screen, task: Task) -> None:
    stderr = (output_of(task) or {}).get("stderr")
    if (
        task.status is not TaskStatus.VERIFIED_SUCCESS
        and isinstance(stderr, str)
        and stderr.strip()
    ):
        screen.say(("  the end of its stderr:", "dim"))
        tail = "\n".join(stderr.rstrip().splitlines()[-_STDERR_LINES:])
        screen.block(scrub(tail)[-_STDERR_CHARS:])


def show_exits(screen: Screen, exits: Sequence[Exit]) -> None:
    if exits:
        screen.say()
        screen.say(("Next", "bold"))
    for way_out in exits:
        about = f"{way_out.node_id}: " if way_out.node_id else ""
        screen.say((f"  # {about}{way_out.why}", "dim"))
        screen.say((f"  {way_out.command}", "cyan"))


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


def _show_receipts(screen: Screen, task: Task) -> None:
    settled = task.settlements[-1].event
    for item in settled.evidence:
        mark = (
            ("?", "yellow")
            if item.inconclusive
            else ("✓", "green")
            if item.passed
            else ("✗", "red")
        )
        screen.say("  ", mark, f" {item.summary} ", (f"({item.strength})", "dim"))
    how = " (reconciled after an interruption)" if settled.reconciled else ""
    screen.say((f"receipt {settled.receipt_id}{how}", "dim"))


def _show_fields(screen: Screen, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if value is None or value == []:
            continue
        if isinstance(value, str) and "\n" in value:
            screen.say((f"  {name}:", "dim"))
            screen.block(value)
        else:
            plain = isinstance(value, str) and value and value == value.strip()
            screen.say(
                (f"  {name}: ", "dim"), value if plain else json.dumps(value, ensure_ascii=False)
            )
