"""A message that was sent, and the updates that a run emits."""

import json
from collections.abc import Sequence

from melra.api.exits import Exit
from melra.api.views.ties import awaited_by_run
from melra.cli.render.holdups import waiting
from melra.cli.render.screen import Piece, Screen, count, styled
from melra.cli.render.tasks import show_exits
from melra.core.machines.run import ENDED
from melra.core.state import State
from melra.shown import Json

# Each line of a user's text is marked, so that none can pass for a line of ours.
_MARGIN = ("  │ ", "dim")


def show_delivery(screen: Screen, state: State, view: Json, exits: Sequence[Exit]) -> None:
    if view["delivered"]:
        screen.prose("Sent to ", (state.id, "bold"), f" on {view['topic']}.")
    else:
        screen.prose(
            ("A message with that key was delivered before, so this one was not.", "yellow")
        )
    if unreceived := view["unreceived"]:
        screen.prose(f"It has {count(unreceived, 'message')} yet to receive.")
    if (awaited := awaited_by_run(state, {})) and awaited["kind"] == "message":
        screen.prose((f"It still {waiting(awaited)}.", "yellow"))
    show_exits(screen, exits)


class Transcript:
    """Texts that one attempt emits on one topic run on, as tokens do. Other values get a line."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._speaker: tuple[object, ...] | None = None
        self._is_mid_line = False

    def begin(self, run_id: str, status: str) -> None:
        if status not in ENDED:
            self._screen.prose((f"Following run {run_id}, which is {status}. Ctrl-C stops.", "dim"))

    def add(self, updates: Sequence[Json]) -> None:
        pieces: list[Piece] = []
        for update in updates:
            speaker = tuple(map(update.get, ("topic", "nodeId", "attempt")))
            if speaker != self._speaker:
                self._speaker = speaker
                pieces += [*self._line_end(), *_heading(update), "\n"]
            if not isinstance(value := update["value"], str):
                pieces += [*self._line_end(), *self._text(json.dumps(value, ensure_ascii=False))]
                pieces += self._line_end()
            else:
                pieces += self._text(value)
        self._screen.say(*pieces, multiline=True, end="")

    def end_line(self) -> None:
        self._screen.say(*self._line_end(), multiline=True, end="")

    def end(self, run_id: str, status: str) -> None:
        none = "" if self._speaker else "No updates. "
        self._screen.prose((f"{none}Run {run_id} has ended: ", "dim"), styled(status))

    def _text(self, text: str) -> list[Piece]:
        pieces: list[Piece] = []
        *whole, rest = text.split("\n")
        for line in [*(f"{each}\n" for each in whole), *filter(None, [rest])]:
            pieces += [line] if self._is_mid_line else [_MARGIN, line]
            self._is_mid_line = not line.endswith("\n")
        return pieces

    def _line_end(self) -> list[Piece]:
        was_mid_line, self._is_mid_line = self._is_mid_line, False
        return ["\n"] if was_mid_line else []


def _heading(update: Json) -> list[Piece]:
    source = f"  {update['nodeId']}" if "nodeId" in update else ""
    attempt = f", attempt {update['attempt']}" if update.get("attempt", 1) > 1 else ""
    return [(update["topic"], "bold"), (source + attempt, "dim")]
