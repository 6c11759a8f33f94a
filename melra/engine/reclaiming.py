"""Telling which permits belong to calls that are no longer running."""

from collections.abc import Callable

from melra.log.journal import Journal
from melra.log.lines import PermitRow
from melra.log.projections import host_label
from melra.log.store import Lock


class Reclaimer:
    def __init__(self, journal: Journal, monotonic: Callable[[], float]) -> None:
        self._journal, self._monotonic = journal, monotonic
        self._calls: dict[object, str] = {}  # this process's that may hold any, with their tasks
        self._absent_since: dict[str, float] = {}  # by process
        self._presence: Lock | None = None  # once its engine has closed

    def begin(self, call: object, task_id: str) -> None:
        self._calls[call] = task_id

    def end(self, call: object) -> None:
        with self._journal.lock:
            self._calls.pop(call, None)
            if self._presence and not self._calls:
                self._presence.remove()

    def close(self) -> None:
        """A thread that has timed out can outlive its engine, and keeps its permits."""
        with self._journal.lock:
            if self._calls:
                self._presence = self._journal.leases.hand_over_presence()

    def forget_absences(self) -> None:
        """For when this process has been cut off, since others may have been with it."""
        self._absent_since.clear()

    def abandoned(self, absence_seconds: float) -> list[PermitRow]:
        """It also shows other hosts that this process lives."""
        journal, leases, now = self._journal, self._journal.leases, self._monotonic()
        with journal.lock:
            own = leases.process and leases.show_presence()
        with journal.read() as reader:
            permits = reader.permits_in_use()
        running, here = set(self._calls.copy().values()), host_label(journal.keys, journal.host)
        processes = {row.process for row in permits if row.process}
        absent = (process for process in processes if not leases.is_present(process))
        self._absent_since = {process: self._absent_since.get(process, now) for process in absent}

        def is_abandoned(row: PermitRow) -> bool:
            if row.process == own:
                return row.holder not in running
            since = self._absent_since.get(row.process or "")
            return since is not None and (row.host == here or now - since >= absence_seconds)

        return [*filter(is_abandoned, permits)]
