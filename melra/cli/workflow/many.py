"""Acting on many runs: saying how many, asking, and telling how it went."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from melra.api.batch import Batch
from melra.api.lookup import short
from melra.api.selecting import Selection, Verb, select
from melra.api.views.batches import Outcome, batch_view, selection_view
from melra.cli.driving import Driving
from melra.cli.lifespans import lifespans_of_apps
from melra.cli.prompts import confirm
from melra.cli.session import Session
from melra.cli.stopping import Interrupted, stopping_gently
from melra.cli.text import remark, stdout_to_stderr
from melra.cli.workflow.choosing import Many
from melra.cli.workflow.common import EXIT_CODES
from melra.core.machines.run import RunStatus
from melra.errors import MelraError, Refused
from melra.shown import Json

_MAX_ID_CELLS = 40
_WHY_PASSED_OVER = {
    Verb.RESUME: "in the queue, for a worker to start",
    Verb.RETRY: "which cannot be retried",
    Verb.CANCEL: "already undoing failed work",
}


def act_on_many(
    session: Session, driving: Driving, command: str, many: Many, *, compensate: bool = False
) -> int:
    verb = Verb(command)
    try:
        selection = select(session.runtime.journal, verb, many.wanted)
        (session.screen.prose if session.for_people else remark)(_how_many(selection))
        if many.is_dry_run:
            return _list(session, selection)
        if session.can_ask and selection.matches:
            compensate = _ask(session, driving, selection, compensate)
    except KeyboardInterrupt:
        raise Interrupted("nothing was changed") from None
    # It lasts until the summary is out, so that a late Ctrl-C cannot lose that.
    with stopping_gently(driving.options.interruption, is_program=selection.has_programs):
        with (
            lifespans_of_apps(driving.options.interruption),
            _lines(session, selection) as tell,
            stdout_to_stderr(),
        ):
            batch = Batch(session.runtime, selection, session.operator, tell, compensate=compensate)
            view = batch_view(selection, batch.run(driving.options))
        session.show(view, lambda screen: screen.batch(view) if selection.matches else None)
    if driving.interrupted:
        raise Interrupted(_how_far(view))
    return _exit_code(verb, view)


def _how_many(selection: Selection) -> str:
    statuses = ", ".join(f"{number:,} {status}" for status, number in selection.by_status.items())
    said = f"{_runs(len(selection.matches))} to {selection.verb}"
    said += f": {statuses}." if statuses else "."
    if selection.passed_over:
        said += f" Left alone: {selection.passed_over:,} {_WHY_PASSED_OVER[selection.verb]}."
    return said


def _list(session: Session, selection: Selection) -> int:
    view = selection_view(selection)
    rows = [(short(match.id), match.status) for match in selection.matches]
    session.show(view, lambda screen: screen.table(("run", "status"), rows) if rows else None)
    return 0


def _ask(session: Session, driving: Driving, selection: Selection, compensate: bool) -> bool:
    """Raises unless the person agrees. Says whether completed work is to be undone."""
    if selection.undoable and not compensate:
        session.screen.prose(
            f"Completed work in {_runs(selection.undoable)} can be undone, "
            "but not after the cancel."
        )
        compensate = confirm(session, "Undo that work too?")
    if driving.options.consent:
        session.screen.prose("--yes gives every approval that any of them asks for.")
    undoing = ", and undo what has completed" if compensate else ""
    question = f"{selection.verb.capitalize()} {_runs(len(selection.matches))}{undoing}?"
    if not confirm(session, question):
        raise Refused("confirmation_required", "nothing was changed")
    return compensate


@contextmanager
def _lines(session: Session, selection: Selection) -> Iterator[Callable[[Json], None]]:
    if not session.for_people:
        yield lambda entry: None
        return
    from melra.cli.render import Pages

    widest = max((len(short(match.id)) for match in selection.matches), default=0)
    # Its own descriptor, since stdout leads to stderr while the runs' code can print.
    descriptor = os.dup(sys.stdout.fileno())
    terminal = os.fdopen(descriptor, "w", 1, sys.stdout.encoding, "replace")
    screen = Pages(terminal)

    def tell(entry: Json) -> None:
        with suppress(OSError):
            screen.batch_entry(entry, min(widest, _MAX_ID_CELLS))

    try:
        yield tell
    finally:
        with suppress(OSError):  # The terminal may have been lost.
            terminal.close()


def _how_far(view: Json) -> str:
    left, cut = view["notReached"], view["outcomes"][Outcome.INTERRUPTED]
    said = f"it came to {view['matched'] - left:,} of {_runs(view['matched'])}"
    said += f". `melra workflow resume` continues the {cut:,} that it interrupted" if cut else ""
    return said + (f". The other {left:,} were not touched" if left else "")


def _exit_code(verb: Verb, view: Json) -> int:
    of_all = f"of {_runs(view['matched'])}"
    if errors := view["outcomes"][Outcome.ERROR]:
        message = f"{errors:,} {of_all} met an error, which the output gives for each"
        raise MelraError("batch_incomplete", message)
    if verb is not Verb.CANCEL:
        codes = (EXIT_CODES.get(status, 0) for status in view["statuses"])
        return min(filter(None, codes), default=0)
    if left := sum(n for status, n in view["statuses"].items() if status != RunStatus.CANCELLED):
        raise Refused(
            "workflow_not_cancelled",
            f"the cancels are recorded, but {left:,} {of_all} did not end as cancelled yet. "
            "`melra workflow inspect RUN` says what one waits for",
        )
    return 0


def _runs(number: int) -> str:
    return f"{number:,} run{'' if number == 1 else 's'}"
