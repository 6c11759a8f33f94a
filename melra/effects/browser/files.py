"""Uploads, which come only from the workspace, and downloads, which become artifacts."""

import asyncio
import mimetypes
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from playwright.async_api import Download, FilePayload, Request, Response

from melra.effects import artifacts
from melra.effects.browser.aiming import Fire, aim_at, click_once, control_of, reach
from melra.effects.browser.faults import Unfinished
from melra.effects.browser.job import Job
from melra.effects.browser.session import Session
from melra.effects.browser.submissions import ABORTED, frame_of
from melra.effects.cutting import clip
from melra.errors import MelraError
from melra.evidence.lookup import Result
from melra.workspace import Workspace

_MAX_UPLOAD_BYTES = 48 * 1024 * 1024  # Playwright carries less than 50 MiB in one call
_CHUNK_BYTES = 1024 * 1024
_MAX_NAME_CHARS = 255


async def upload(session: Session, job: Job) -> Fire:
    """The browser is given bytes and never a path, so it cannot be led to another file."""
    page = session.tab.page
    handle = await aim_at(session.tab, job.operation.target, hidden_too=True)
    control = await control_of(handle)
    files = await asyncio.to_thread(_read_all, job.workspace, job.operation.file_paths or ())
    if control.kind == "file" and len(files) > 1:
        raise control.unsuitable("takes one file")
    if control.kind not in ("file", "files"):
        await reach(handle)

    async def give_files() -> Result:
        if control.kind in ("file", "files"):
            await control.handle.set_input_files(files)
        else:
            async with page.expect_file_chooser() as opening:
                await click_once(handle)
                if not await job.wait_out(opening.value):
                    raise Unfinished("`target` was clicked, and opened no file chooser")
            await (await opening.value).set_files(files)
        return {"uploaded": [{"name": f["name"], "size": len(f["buffer"])} for f in files]}

    return give_files


async def download(session: Session, job: Job) -> Fire:
    tab, limit = session.tab, job.workspace.max_file_bytes
    handle = await aim_at(tab, job.operation.target)
    await reach(handle)
    await tab.devtools.send("Page.enable")
    frames = (tab.page.main_frame, await handle.owner_frame())

    async def fetch() -> Result:
        starting: asyncio.Future[Download] = asyncio.Future()
        session.wanted_download = starting
        too_large = asyncio.Event()

        def watch(progress: dict[str, Any]) -> None:
            if max(progress["receivedBytes"], progress["totalBytes"]) > limit:
                too_large.set()

        def give_up(request: Request, why: str) -> None:
            # A popup's first request has no frame.
            is_own = request.is_navigation_request() and frame_of(request) in (*frames, None)
            if is_own and not starting.done():
                starting.set_exception(Unfinished(f"{why}, and nothing was downloaded"))

        def on_response(response: Response) -> None:
            if response.status >= 400:
                give_up(response.request, f"the server answered {response.status}")

        def on_failure(request: Request) -> None:
            if request.failure != ABORTED:  # as a load that turns into a download is
                give_up(request, "the link did not load")

        tab.devtools.on("Page.downloadProgress", watch)
        tab.page.context.on("response", on_response)
        tab.page.context.on("requestfailed", on_failure)
        try:
            await click_once(handle)
            if not await job.wait_out(starting):
                raise Unfinished("`target` was clicked, and no download began within timeoutMs")
            return await _receive(starting.result(), too_large, job)
        finally:
            starting.cancel()
            tab.page.context.remove_listener("response", on_response)
            tab.page.context.remove_listener("requestfailed", on_failure)
            tab.devtools.remove_listener("Page.downloadProgress", watch)

    return fetch


async def _receive(started: Download, too_large: asyncio.Event, job: Job) -> Result:
    """The click has been made, so a file that cannot be kept is a result, and not a failure."""

    async def cancel_if_too_large() -> None:
        await too_large.wait()
        await started.cancel()

    name = clip(started.suggested_filename, _MAX_NAME_CHARS)
    watching = asyncio.create_task(cancel_if_too_large())
    try:
        if not await started.failure():
            saved = await asyncio.to_thread(_save, await started.path(), name, job)
            return {"filename": name, **saved}
    except MelraError:
        too_large.set()
    finally:
        watching.cancel()
    limit = f"the policy's maxFileBytes of {job.workspace.max_file_bytes}"
    why = f"is over {limit}" if too_large.is_set() else "broke off"
    return {"filename": name, "error": f"the download {why}, and was not kept"}


def _save(path: Path, name: str, job: Job) -> Result:
    try:
        with path.open("rb") as file:
            chunks = iter(partial(file.read, _CHUNK_BYTES), b"")
            return artifacts.save(job.workspace, job.attempt.task_id, name, chunks)
    finally:
        path.unlink(missing_ok=True)


def _read_all(workspace: Workspace, paths: Sequence[str]) -> list[FilePayload]:
    files: list[FilePayload] = []
    room = _MAX_UPLOAD_BYTES
    for path in paths:
        content = _read(workspace, path, room)
        room -= len(content)
        kind = mimetypes.guess_type(path)[0] or "application/octet-stream"
        files.append({"name": Path(path).name, "mimeType": kind, "buffer": content})
    return files


def _read(workspace: Workspace, path: str, room: int) -> bytes:
    try:
        with workspace.open(workspace.resolve(path)) as file:
            content = file.read(min(workspace.max_file_bytes, room) + 1)
    except OSError as error:
        message = f"{path!r}, in `filePaths`, cannot be read: {error.strerror}"
        raise MelraError("browser_upload_unreadable", message) from None
    if len(content) > workspace.max_file_bytes:
        limit = f"the policy's maxFileBytes of {workspace.max_file_bytes}"
        raise MelraError("file_too_large", f"{path!r} is over {limit}; raise it")
    if len(content) > room:
        message = f"`filePaths` come to over {_MAX_UPLOAD_BYTES} bytes; upload fewer at a time"
        raise MelraError("file_too_large", message)
    return content
