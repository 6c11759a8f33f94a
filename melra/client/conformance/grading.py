"""Running the checks, and tidying up after them."""

from collections.abc import Sequence

import anyio

from melra.client.conformance import approvals, interface, proof
from melra.client.conformance.checks import Check
from melra.client.conformance.report import Mark, Report
from melra.client.conformance.subject import WAITING, Subject, Unmet, deleting
from melra.client.connection import Connection, Route
from melra.client.errors import Disconnected
from melra.errors import MelraError

CHECKS = (*interface.CHECKS, *approvals.CHECKS, *proof.CHECKS)
PATIENCE_SECONDS = 60
_MAX_DETAIL_CHARS = 500


async def grade(route: Route, level: int, checks: Sequence[Check] = CHECKS) -> Report:
    async with Connection(route) as connection:
        subject = Subject(connection)
        try:
            marks = [await _try(each, subject) for each in checks if each.level <= level]
        except Disconnected as error:
            left = await _tidy(subject)
            note = f"\nGrading may have left behind: {', '.join(left)}" if left else ""
            raise Disconnected(error.code, error.message + note) from None
        except BaseException:
            await _tidy(subject)
            raise
        return Report(route.name, level, marks, subject.folder, await _tidy(subject))


async def _try(check: Check, subject: Subject) -> Mark:
    failure: str | None = f"it did not finish within {PATIENCE_SECONDS} s"
    try:
        with anyio.move_on_after(PATIENCE_SECONDS):
            await check.body(subject)
            failure = None
    except Disconnected:
        raise
    except MelraError as error:
        said = error.message if isinstance(error, Unmet) else f"it answered {error}"
        failure = subject.connection.route.without_secrets(said)[:_MAX_DETAIL_CHARS]
    return Mark(check.name, check.level, check.claim, failure)


async def _tidy(subject: Subject) -> list[str]:
    """Gives what it could not see to be gone."""
    has_files = subject.may_have_changed
    if has_files:
        with anyio.move_on_after(PATIENCE_SECONDS, shield=True):
            has_files = not await _remove_folder(subject)
    with anyio.move_on_after(PATIENCE_SECONDS, shield=True):
        for task_id in list(subject.unfinished):
            if await _end_task(subject, task_id):
                del subject.unfinished[task_id]
    return [subject.folder] * has_files + [f"task {each}" for each in subject.unfinished]


async def _remove_folder(subject: Subject) -> bool:
    try:
        # It does not look first, since the endpoint's reads may be what is wrong with it.
        await subject.do(deleting(subject.folder, recursive=True))
    except Disconnected:
        return False
    except MelraError:
        pass
    try:
        return not await subject.exists(subject.folder)
    except MelraError:
        return False


async def _end_task(subject: Subject, task_id: str) -> bool:
    try:
        if await subject.status(task_id) not in WAITING:
            return True
        await subject.call("melra_task_cancel", taskId=task_id)
        return await subject.status(task_id) not in WAITING
    except MelraError as error:
        return error.code == "task_not_found"
