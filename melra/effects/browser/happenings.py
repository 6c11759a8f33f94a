"""What a page did by itself since the last result. A page can do these without end."""

from collections import defaultdict
from typing import Any

from melra.effects.browser.proxy import NOT_ALLOWED, UNANSWERED
from melra.effects.browser.recent import Recent
from melra.effects.cutting import clip, first
from melra.effects.http.destination import Destination
from melra.errors import MelraError
from melra.evidence.lookup import Result

_MAX_OF_A_KIND = 20
_MAX_FAILURES = 200
_MAX_CHARS = 2000
_REPORTED = {NOT_ALLOWED: "blocked", UNANSWERED: "unanswered"}


class Happenings:
    def __init__(self) -> None:
        self._lists: defaultdict[str, list[Any]] = defaultdict(list)
        self._failures = Recent[Destination, MelraError](_MAX_FAILURES)

    def note_dialog(self, kind: str, message: str, accepted: bool) -> None:
        entry = {"type": kind, "message": clip(message, _MAX_CHARS), "accepted": accepted}
        self._add("dialogs", entry)

    def note_popup(self, url: str, tab_index: int | None) -> None:
        kept = {} if tab_index is None else {"tabIndex": tab_index}
        self._add("popups", {"url": clip(url, _MAX_CHARS), "blocked": not kept, **kept})

    def note_discarded(self, download_name: str) -> None:
        self._add("discardedDownloads", clip(download_name, _MAX_CHARS))

    def note_failure(self, destination: Destination, error: MelraError) -> None:
        self._failures[destination] = error
        entry = {**destination._asdict(), "reason": error.message}
        if (kind := _REPORTED.get(error.code)) and entry not in self._lists[kind]:
            self._add(kind, entry)

    def why_unreachable(self, url: str) -> MelraError | None:
        """The browser itself knows only that the proxy said no."""
        return self._failures.get(Destination.of(url))

    def verdict_on(self, url: str) -> Result:
        """For a request that failed. Only one that the policy stopped surely never arrived."""
        known = self.why_unreachable(url)
        return {"error": known.message, "inconclusive": known.code != NOT_ALLOWED} if known else {}

    def forget_failures(self) -> None:
        self._failures.clear()

    def take(self) -> Result:
        taken, self._lists = self._lists, defaultdict(list)
        kept = {kind: first(entries, _MAX_OF_A_KIND) for kind, entries in taken.items()}
        return {"dialogs": [], "popups": [], "blocked": [], **kept}

    def _add(self, kind: str, entry: Any) -> None:
        # One more than is kept shows that there were more.
        if len(self._lists[kind]) <= _MAX_OF_A_KIND:
            self._lists[kind].append(entry)
