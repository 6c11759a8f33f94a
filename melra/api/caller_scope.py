"""What a server's caller can see: one workspace's work, and for an OAuth client only its own.

Anything else is not found, in the same words as what does not exist.
"""

from dataclasses import dataclass

from melra.core.values import Caller, is_text
from melra.engine.runtime import Runtime
from melra.errors import NotFound
from melra.evidence.receipts import SHARED_ID_CHARS, receipt_ids
from melra.log.projections import tenant_filter_of
from melra.log.store import StreamKind, StreamRow, TaskRow, TenantFilter
from melra.log.stream import Stream

_MAX_NAMESAKES = 10


@dataclass(frozen=True)
class CallerScope:
    runtime: Runtime
    workspace: str
    caller: Caller

    @property
    def tenant_filter(self) -> TenantFilter:
        return tenant_filter_of(self.runtime.journal.keys, self.workspace, self.caller.client)

    @property
    def name(self) -> str:
        """Who the log says approved, answered or cancelled."""
        return self.caller.client or "mcp:local"

    def run_row(self, run_id: str) -> StreamRow:
        with self.runtime.journal.read() as reader:
            row = reader.stream(run_id) if is_text(run_id) else None
        if row is None or row.kind != StreamKind.RUN or not self.tenant_filter.holds(row):
            raise _not_found("workflow", run_id)
        return row

    def task_row(self, task_id: str) -> TaskRow:
        with self.runtime.journal.read() as reader:
            row = reader.task(task_id) if is_text(task_id) else None
        if row is None or not self.tenant_filter.holds(row):
            raise _not_found("task", task_id)
        return row

    def task_of_receipt(self, receipt_id: str) -> str:
        journal, prefix = self.runtime.journal, receipt_id[:SHARED_ID_CHARS]
        with journal.read() as reader:
            for task_id in reader.ids_starting(StreamKind.TASK, prefix, _MAX_NAMESAKES):
                row = reader.task(task_id)
                is_seen = row is not None and self.tenant_filter.holds(row)
                if row and is_seen and receipt_id in receipt_ids(journal.task_alone(reader, row)):
                    return task_id
        raise _not_found("receipt", receipt_id)

    def planned(self, stream: Stream) -> bool:
        return stream.state.the_origin().caller == self.caller

    def has_planned(self, run: StreamRow) -> bool:
        """The same, without loading the run."""
        with self.runtime.journal.read() as reader:
            return self.runtime.journal.run_created(reader, run)[0].origin.caller == self.caller


def _not_found(noun: str, name: str) -> NotFound:
    message = f"no {noun} of yours in this workspace is {name!r:.220}; give its whole id"
    return NotFound(f"{noun}_not_found", message)
