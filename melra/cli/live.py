"""Progress on the terminal, for as long as a run is being driven."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from melra import clock
from melra.api.views.progress import ProgressWatcher
from melra.cli.footer import Footer, on_lending_the_terminal
from melra.cli.render.progress import Painter
from melra.log.journal import Journal
from melra.log.stream import Stream

# Also the wait before the first drawing, so that a quick run shows none.
_REFRESH_SECONDS = 0.25


class LiveProgress:
    def __init__(self, journal: Journal, stream: Stream, footer: Footer) -> None:
        self._journal, self._stream, self._footer = journal, stream, footer
        self._watcher, self._painter = ProgressWatcher(), Painter()
        self._lent_at = 0
        if stream.state.the_run().is_program:
            on_lending_the_terminal(self._stand_back)

    @contextmanager
    def showing(self) -> Iterator[None]:
        over, began_at = threading.Event(), clock.now()

        def keep_refreshing() -> None:
            while not over.wait(_REFRESH_SECONDS):
                self._refresh(began_at)

        thread = threading.Thread(target=keep_refreshing, name="melra progress", daemon=True)
        with self._footer.giving_way():
            thread.start()
            try:
                yield
            finally:
                over.set()
                thread.join()

    def _refresh(self, began_at: int) -> None:
        with self._journal.lock:
            progress = self._watcher.glance(self._stream.state)
        if progress is None or self._is_lent(progress.busy_since):
            return
        self._footer.draw(self._painter.paint(progress, began_at, clock.now()))
        # A step may have started its program just as that was drawn.
        if self._is_lent(progress.busy_since):
            self._footer.erase()

    def _stand_back(self) -> None:
        """A step's child writes when it likes, so the terminal is its own until the step ends."""
        self._lent_at = clock.now()
        self._footer.erase()

    def _is_lent(self, busy_since: int | None) -> bool:
        return busy_since is not None and busy_since <= self._lent_at
