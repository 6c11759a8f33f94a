"""Lists and counts for a page: with what a person should know of each row beyond its status."""

from melra.api.caller_scope import CallerScope, OperatorScope, ViewerScope
from melra.api.drivers import ADRIFT, hosts_with_workers
from melra.api.listings import counts
from melra.api.read_only import ReadOnlyViews
from melra.api.views.waits import UNDER_WAY
from melra.api.waits import Waits
from melra.api.workspaces import Workspaces
from melra.core.machines.run import RunStatus
from melra.core.machines.task import TaskStatus
from melra.core.values import APPROVAL_REJECTED
from melra.engine.runtime import Runtime
from melra.log.journal import Journal
from melra.log.store import StreamRow
from melra.shown import Json, present

_AT_WORK = (RunStatus.PLANNED, RunStatus.RUNNING, TaskStatus.PLANNED, *UNDER_WAY)


class Overview:
    def __init__(self, journal: Journal, waits: Waits) -> None:
        self._journal, self._waits = journal, waits
        self._workspaces = Workspaces(journal)

    def summary(self, viewer: ViewerScope) -> Json:
        settings = viewer.runtime.settings
        with self._journal.read() as reader:
            counted = counts(reader, viewer.tenant_filter)
        if not isinstance(viewer, CallerScope):
            return counted
        return {"workspace": viewer.workspace, "mode": settings.mode, **counted}

    def workspaces(self, viewer: ViewerScope) -> Json:
        return {"workspaces": self._workspaces.all()}

    def annotated(self, viewer: ViewerScope, items: list[Json]) -> list[Json]:
        """Runs, tasks or waits, each with its `standing`, and for the operator its workspace."""
        workers = hosts_with_workers(self._journal)
        ids = [item.get("workflowId") or item.get("taskId") or item["id"] for item in items]
        with self._journal.read() as reader:
            rows = list(map(reader.stream, ids))

        def news(item: Json, row: StreamRow) -> Json:
            workspace = self._workspaces.of(row) if viewer.is_operator else None
            return present(standing=self._standing(item, row, workers), workspace=workspace)

        return [it | news(it, row) if row else it for it, row in zip(items, rows, strict=True)]

    def _standing(self, item: Json, row: StreamRow, workers: set[str]) -> str | None:
        if "id" in item and item["status"] in _AT_WORK:
            standing = self._waits.standing(row, workers)
            return standing if standing in ADRIFT or "contract" not in item else None
        is_rejected = item.get("error", "").startswith(f"{APPROVAL_REJECTED}:")
        return "rejected" if is_rejected and "contract" in item else None


def for_a_terminal(runtime: Runtime, listing: Json, key: str) -> Json:
    """The same words for a command's list, which has `key`."""
    journal = runtime.journal
    overview = Overview(journal, Waits(journal, ReadOnlyViews(journal)))
    return listing | {key: overview.annotated(OperatorScope(runtime), listing[key])}
