import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from msgspec import json

from melra import disk
from melra.core.commands import Applied, Finding, NotApplied
from melra.core.values import Classification, Effect, Evidence, Fault, Risk
from melra.effects.adapter import Adapter, Classified, NoResult, Notes, Survey
from melra.effects.attempt import Attempt, Tenant
from melra.effects.company import COMPANY
from melra.effects.file import reads
from melra.effects.file.changes import CHANGES, Appeared, Change, change_for
from melra.effects.file.model import READS, REPLACES, FileOperation
from melra.evidence.lookup import Result
from melra.evidence.predicates import Predicate
from melra.workspace import OutsideWorkspace, Workspace

_CODES = {
    errno.ENOENT: "file_not_found",
    errno.EACCES: "file_permission_denied",
    errno.EPERM: "file_permission_denied",
    errno.ENOSPC: "file_no_space",
}
_REMEDIES = {
    ("delete", errno.ENOTEMPTY): '; set "recursive": true to delete what is in it',
    ("mkdir", errno.ENOENT): '; set "recursive": true to make its parents',
    ("read", errno.EISDIR): "; use the action `list` for a directory",
}


class FileAdapter(Adapter[FileOperation]):
    _found_a_file = False  # in the way, when it last classified its operation
    _is_approved = False

    def for_one_operation(self) -> "FileAdapter":
        return FileAdapter(long_lived=self.long_lived)

    def note_approval(self) -> None:
        self._is_approved = True

    def classify(self, operation: FileOperation, workspace: Workspace) -> Classified:
        is_read, escape, replaces = operation.action in READS, None, None
        try:
            real = (
                [workspace.resolve(operation.path)]
                if is_read
                else change_for(operation, workspace).paths
            )
            target, *others = (workspace.name_of(path) for path in real)
            if not is_read and CHANGES[operation.action].can_replace:
                self._found_a_file = replaces = os.path.lexists(real[-1])
        except OutsideWorkspace as outside:
            target, others, escape = operation.path, [], outside.message
        if is_read:
            effect, risk = Effect.READ, Risk.LOW
        elif operation.action == "delete" or (operation.action == "move" and replaces):
            effect, risk = Effect.DESTRUCTIVE, Risk.HIGH
        else:
            effect, risk = Effect.MUTATE, Risk.MEDIUM
        capability, traits = operation.capability, (REPLACES,) if replaces else ()
        classification = Classification(
            capability,
            target,
            effect,
            risk,
            traits,
            tuple(others),
            checks_end_state=not is_read,
            replaces=replaces,
        )
        return Classified(classification, escape)

    def survey(self, operation: FileOperation, workspace: Workspace, tenant: Tenant) -> Survey:
        change = change_for(operation, workspace)
        made = takewhile(lambda parent: not parent.exists(), change.paths[-1].parents)
        notes = {"identity": change.telltale(), "paths": _names(change)}
        COMPANY.expect(self)
        return Survey(notes, tuple(str(path) for path in (*change.paths, *made)))

    def perform(self, operation: FileOperation, workspace: Workspace, attempt: Attempt) -> Result:
        try:
            if operation.action in READS:
                return reads.read(operation, workspace, attempt)
            change = change_for(operation, workspace)
            # A write that nobody was shown is cleared either way, and two may race for one name.
            is_cleared_anyway = operation.capability == "file.write" and not self._is_approved
            change.may_replace = self._found_a_file or is_cleared_anyway
            try:
                with COMPANY.joined(self):
                    change.apply(attempt)
            finally:
                if attempt.provably_unbegun:
                    change.tidy(attempt)
            return change.result()
        except Appeared as appeared:
            message = (
                f"{appeared.strerror} has appeared since this was cleared; to replace it, retry"
            )
            raise NoResult(Fault("file_appeared", message), no_effect=True) from None
        except OSError as error:
            number = error.errno or 0
            remedy = _REMEDIES.get((operation.action, number), "")
            if number == errno.ENOENT and operation.path.startswith("~"):
                remedy = "; `~` is not expanded, since a path is within the workspace"
            message = f"cannot {operation.action} {operation.path}: {error.strerror}{remedy}"
            fault = Fault(_CODES.get(number, "file_error"), message)
            raise NoResult(fault, no_effect=attempt.provably_unbegun) from error

    def own_evidence(
        self,
        operation: FileOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        return (
            [] if operation.action in READS else [change_for(operation, workspace).end_state(notes)]
        )

    def reconcile(
        self, operation: FileOperation, workspace: Workspace, notes: Notes, attempt: Attempt
    ) -> Finding | None:
        change = change_for(operation, workspace)
        if _names(change) != notes.get("paths"):
            # A symlink now leads elsewhere, so what is found there says nothing.
            return None
        if change.left_unrenamed(attempt):
            attempt.mark_unbegun()
            change.tidy(attempt)
            return NotApplied("its staged file was never renamed")
        if attempt.provably_unbegun:
            return None

        if (end_state := change.end_state(notes)).passed:
            change.tidy(attempt)
            for path in change.paths:
                # The owner may have died between the change and its sync.
                with suppress(FileNotFoundError):
                    disk.sync_path(path.parent)
            return Applied((end_state,), json.encode(change.result()))
        if notes.get("identity") and notes["identity"] == change.telltale():
            return NotApplied(f"{change.name} is exactly as it was before")
        return None


def _names(change: Change) -> list[str]:
    return [change.workspace.name_of(path) for path in change.paths]
