"""What somebody can see of a store.

A server's caller sees one workspace's work, and an OAuth client only its own. Anything else is not
found, in the same words as what does not exist. The operator sees it all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from melra.core.values import Caller, is_text
from melra.engine.runtime import Runtime
from melra.errors import NotFound
from melra.evidence.receipts import SHARED_ID_CHARS, receipt_ids
from melra.log.projections import tenant_filter_of
from melra.log.store import StreamKind, StreamRow, TaskRow, TenantFilter
from melra.log.stream import Stream

_MAX_NAMESAKES = 10


@dataclass(frozen=True)
class ViewerScope(ABC):
    runtime: Runtime
    is_operator: ClassVar[bool] = False
    _where: ClassVar[str] = "of yours in this workspace"

    @property
    @abstractmethod
    def tenant_filter(self) -> TenantFilter | None:
        """What its lists and counts hold."""

    @abstractmethod
    def can_see(self, row: StreamRow | TaskRow) -> bool: ...

    def run_row(self, run_id: str) -> StreamRow:
        with self.runtime.journal.read() as reader:
            row = reader.stream(run_id) if is_text(run_id) else None
        if row is None or row.kind != StreamKind.RUN or not self.can_see(row):
            raise self._not_found("workflow", run_id)
        return row

    def task_row(self, task_id: str) -> TaskRow:
        with self.runtime.journal.read() as reader:
            row = reader.task(task_id) if is_text(task_id) else None
        if row is None or not self.can_see(row):
            raise self._not_found("task", task_id)
        return row

    def _not_found(self, noun: str, name: str) -> NotFound:
        message = f"no {noun} {self._where} is {name!r:.220}; give its whole id"
        return NotFound(f"{noun}_not_found", message)


@dataclass(frozen=True)
class OperatorScope(ViewerScope):
    workspace: str | None = None  # narrows lists, and hides nothing that is asked for by its id
    is_operator = True
    _where = "in this store"

    @property
    def tenant_filter(self) -> TenantFilter | None:
        keys = self.runtime.journal.keys
        return tenant_filter_of(keys, self.workspace, None) if self.workspace else None

    def can_see(self, row: StreamRow | TaskRow) -> bool:
        return True


@dataclass(frozen=True)
class CallerScope(ViewerScope):
    workspace: str
    caller: Caller

    @property
    def tenant_filter(self) -> TenantFilter:
        return tenant_filter_of(self.runtime.journal.keys, self.workspace, self.caller.client)

    @property
    def name(self) -> str:
        """Who the log says approved, answered or cancelled."""
        return self.caller.client or "mcp:local"

    def can_see(self, row: StreamRow | TaskRow) -> bool:
        return self.tenant_filter.holds(row)

    def task_of_receipt(self, receipt_id: str) -> str:
        journal, prefix = self.runtime.journal, receipt_id[:SHARED_ID_CHARS]
        with journal.read() as reader:
            for task_id in reader.ids_starting(StreamKind.TASK, prefix, _MAX_NAMESAKES):
                row = reader.task(task_id)
                is_seen = row is not None and self.can_see(row)
                if row and is_seen and receipt_id in receipt_ids(journal.task_alone(reader, row)):
                    return task_id
        raise self._not_found("receipt", receipt_id)

    def planned(self, stream: Stream) -> bool:
        return stream.state.the_origin().caller == self.caller

    def has_planned(self, run: StreamRow) -> bool:
        """The same, without loading the run."""
        with self.runtime.journal.read() as reader:
            return self.runtime.journal.run_created(reader, run)[0].origin.caller == self.caller
