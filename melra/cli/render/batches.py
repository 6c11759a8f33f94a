"""A command on many runs: a line for each, and the summary."""

from melra.api.lookup import short
from melra.api.views.batches import Outcome
from melra.cli.render.holdups import waiting
from melra.cli.render.screen import Piece, Screen, count, local, styled
from melra.core.machines.run import RunStatus
from melra.shown import Json

_STATUS_CELLS = max(map(len, RunStatus))
_OTHERS = {
    Outcome.SKIPPED: ("skipped", "dim"),
    Outcome.ERROR: ("in error", "red"),
    Outcome.INTERRUPTED: ("interrupted", "yellow"),
}
_NEEDING_NOTHING = (RunStatus.VERIFIED_COMPLETE, RunStatus.CANCELLED)


def show_batch_entry(screen: Screen, entry: Json, id_cells: int) -> None:
    status, style = styled(entry["status"])
    pieces: list[Piece] = [short(entry["id"]).ljust(id_cells), "  ", (status, style)]
    if note := _note(entry):
        pieces += [" " * (_STATUS_CELLS - len(status) + 2), note]
    screen.say(*pieces)


def show_batch(screen: Screen, view: Json) -> None:
    counts = [(number, *styled(status)) for status, number in view["statuses"].items()]
    counts += [(view["outcomes"][outcome], *words) for outcome, words in _OTHERS.items()]
    counts.append((view["notReached"], "not reached", "yellow"))
    pieces: list[Piece] = []
    for number, words, style in counts:
        if number:
            pieces += [", " if pieces else "", (f"{number:,} {words}", style)]
    screen.say()
    screen.prose((f"{count(view['matched'], 'run')}: ", "bold"), *pieces, ".")
    if any(status in (RunStatus.PLANNED, RunStatus.RUNNING) for status in view["statuses"]):
        screen.prose(
            "Those that wait for a time or a turn are left to a worker, or a later resume."
        )
    if any(status not in _NEEDING_NOTHING for status in view["statuses"]):
        screen.prose("`melra workflow inspect RUN` says what one needs next.")


def _note(entry: Json) -> Piece:
    if trouble := entry.get("trouble"):
        return _one_line(f"{trouble['code']}: {trouble['message']}"), "red"
    if entry["outcome"] is Outcome.SKIPPED:
        return "skipped, since it has changed after it was listed"
    if entry["outcome"] is Outcome.INTERRUPTED:
        return "interrupted"
    if entry["status"] in _NEEDING_NOTHING:
        return ""
    if error := entry.get("error"):
        return _one_line(str(error))
    if "wakeAt" in entry and entry["status"] == RunStatus.RUNNING:
        return f"waits until {local(entry['wakeAt'], '%Y-%m-%d %H:%M:%S')}"
    return waiting(entry.get("waitsFor"))


def _one_line(text: str) -> str:
    return " ".join(text.split())
