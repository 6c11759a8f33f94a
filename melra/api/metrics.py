"""A worker's health, and its Prometheus metrics: the store's as a whole, and its own work's."""

import math
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import REGISTRY, CollectorRegistry, Histogram
from prometheus_client.core import GaugeMetricFamily, Metric

from melra.api.limits import list_limits
from melra.core.machines.run import RunStatus
from melra.core.state import State
from melra.core.task import Task
from melra.core.values import Fault
from melra.engine.jobs import Job
from melra.engine.monitors import Ending, Monitor, name_of
from melra.engine.runtime import Runtime
from melra.errors import LogDamaged, MelraError
from melra.log.journal import Journal
from melra.log.opening import open_journal
from melra.log.paging import load_in_pages
from melra.log.store import EVERY_ROW, StreamKind, StreamRow, Window

MAX_NAMES, OTHER = 1000, "(other)"  # of steps, and of limits: each makes series that never go
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.5, 1, 2.5, 10, 30, 60, 300, 1800, 7200)
_AGED = (RunStatus.RECOVERY_REQUIRED, RunStatus.SUSPENDED, RunStatus.AWAITING_APPROVAL)
_ANSWER_SECONDS = 5


class Metrics(Monitor):
    """It may be asked before it has a runtime, while the worker waits for its database."""

    def __init__(self) -> None:
        self.registry, self.url = CollectorRegistry(), ""
        self._runtime: Runtime | None = None
        self._journal: Journal | None = None  # a second connection, so that no commit waits for it
        self._lock = threading.Lock()
        self._ages, self._steps, self._limits = _Ages(), set[str](), set[str]()
        self._durations = self._histogram(
            "melra_step_duration_seconds", "From an intent to its outcome", "step", "outcome"
        )
        self._waits = self._histogram(
            "melra_limit_wait_seconds", "In line, for each start under a limit", "limit"
        )
        self.registry.register(self)

    def watch(self, runtime: Runtime) -> None:
        self._runtime = runtime
        runtime.monitors.all.append(self)

    def close(self) -> None:
        with self._lock:
            if self._journal:
                self._journal.close()
            self._runtime = self._journal = None

    def trouble(self) -> str | None:
        """The code of what keeps it from driving runs. Its words might name a path or a host."""
        if (runtime := self._runtime) is None:
            return "starting"
        answered = threading.Event()
        runtime.scheduler.spawn(_nothing(), lambda *_: answered.set())
        if not answered.wait(_ANSWER_SECONDS):
            return "scheduler_busy"
        try:
            runtime.policies.current()
            with runtime.journal.read() as reader:
                reader.position()
        except MelraError as error:
            return error.code
        return None

    def attempt_began(self, state: State, task: Task) -> Ending:
        name, began_at = _within_bounds(name_of(state, task), self._steps), time.monotonic()

        def end(fault: Fault | None) -> None:
            seconds = time.monotonic() - began_at
            self._durations.labels(name, "error" if fault else "ok").observe(seconds)

        return end

    def waited(self, limit: str, seconds: float) -> None:
        self._waits.labels(_within_bounds(limit, self._limits)).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        found: list[Metric] = []
        with self._lock, suppress(MelraError):
            if self._runtime:
                self._journal = self._journal or open_journal(self._runtime.settings.location)
                found = [*_of_runs(self._journal, self._ages), *_of_limits(self._journal)]
        yield GaugeMetricFamily("melra_store_up", "Whether the store answered", int(bool(found)))
        yield from found
        yield from REGISTRY.collect()  # the process's, and the app's own

    def _histogram(self, name: str, about: str, *labels: str) -> Histogram:
        return Histogram(name, about, labels, registry=self.registry, buckets=_SECONDS)


class _Since(NamedTuple):
    sequence: int
    at: int


class _Ages:
    """A run's row moves each time that its check is asked, so only its state says since when."""

    def __init__(self) -> None:
        self._known: dict[RunStatus, dict[str, _Since]] = {status: {} for status in _AGED}

    def earliest(self, journal: Journal, status: RunStatus) -> float:
        """It loads few runs: none came to its status before it was planned, or was last loaded."""
        with journal.read() as reader:
            rows = reader.runs(Window(EVERY_ROW, status))
        old, earliest = self._known[status], math.inf
        known = self._known[status] = {row.id: old[row.id] for row in rows if row.id in old}
        for row in reversed(rows):
            since = known.get(row.id)
            with suppress(LogDamaged):
                if not since or (since.sequence != row.sequence and since.at < earliest):
                    if _planned_at(journal, row) >= earliest:
                        break
                    state = load_in_pages(journal.unloaded(row.id), journal.read).state
                    since = known[row.id] = _Since(row.sequence, _waits_since(state, status))
                earliest = min(earliest, since.at)
        return earliest


def _waits_since(state: State, status: RunStatus) -> int:
    """A program is `running` for a moment whenever it is looked at again, but its tasks are not."""
    tasks = (task for task in state.tasks.values() if task.status == status.value)
    is_parked = status is RunStatus.RECOVERY_REQUIRED
    times = (task.settlements[-1].at if is_parked else task.created_at for task in tasks)
    return min(times, default=state.run.status_at if state.run else state.updated_at)


def _of_runs(journal: Journal, ages: _Ages) -> Iterator[Metric]:
    with journal.read() as reader:
        counts = reader.count_by_status(StreamKind.RUN, None)
        queued, queued_since = reader.count_queued(), reader.queued_since()
    yield _gauge("melra_runs", "In the store", "status", {s: counts.get(s, 0) for s in RunStatus})
    yield GaugeMetricFamily("melra_queued_runs", "That could begin, and await a worker", queued)
    since = {"queued": queued_since or math.inf} | {s: ages.earliest(journal, s) for s in _AGED}
    seconds = {status: max(0, journal.now() - at) / 1000 for status, at in since.items()}
    about = "The longest that any run has now had this status"
    yield _gauge("melra_oldest_run_age_seconds", about, "status", seconds)


def _of_limits(journal: Journal) -> Iterator[Metric]:
    limits = list_limits(journal, MAX_NAMES)["limits"]
    for key, name in (("held", "holders"), ("waiting", "waiters")):
        values = {each["name"]: each[key] for each in limits}
        yield _gauge(f"melra_limit_{name}", "Runs and tasks, of all keys", "limit", values)


def _gauge(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, about, labels=[label])
    for labelled, value in values.items():
        family.add_metric([str(labelled)], value)
    return family


def _planned_at(journal: Journal, row: StreamRow) -> int:
    with journal.read() as reader:
        return journal.run_created(reader, row)[1]


def _within_bounds(name: str, known: set[str]) -> str:
    if len(known) < MAX_NAMES:
        known.add(name)
    return name if name in known else OTHER


def _nothing() -> Job[None]:
    yield from ()
