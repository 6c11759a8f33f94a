"""Keeping a copy of the key, without which a backup is of no use once its home is lost."""

import os
from contextlib import suppress
from pathlib import Path

from melra import disk
from melra.errors import Refused, StoreError
from melra.log import keyfile
from melra.log.journal import Journal
from melra.log.opening import Location
from melra.log.projections import tenant_filter_of
from melra.log.sealing import Keys
from melra.log.store import Window

_NOTE_FILE = "key.exported"
_MAX_KEY_FILE_BYTES = 1024


def is_only_copy(location: Location) -> bool:
    """Whether the key may be one that MELRA made in the home, and has never been exported."""
    if location.key_text:
        return False
    key, home = location.key(), location.home
    return _holds(home / keyfile.KEY_FILE, keyfile.as_written(key)) and not _holds(
        home / _NOTE_FILE, _note(key)
    )


def export(location: Location, journal: Journal, path: Path) -> None:
    """`journal` shows that the key is the store's."""
    if not journal.is_stored:
        raise Refused("store_missing", "there is no store yet, and so no key; check MELRA_HOME")
    key = location.key()
    _refuse_unfit(location, journal, Path(os.path.realpath(path)))
    try:
        if not os.path.lexists(path):
            _make_folder(path.parent)
            _create(path, keyfile.as_written(key))
        elif _key_in(path) != key:
            remedy = "name a file in it" if os.path.isdir(path) else "choose another name"
            raise Refused("key_export_exists", f"{path} exists, and is never overwritten; {remedy}")
        if path.stat().st_mode & 0o077:
            path.chmod(0o600)
        disk.sync_path(path)
        disk.sync_path(path.parent)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}. Choose another place"
        raise Refused("key_export_failed", message) from None
    if is_only_copy(location):
        (note := location.home / _NOTE_FILE).touch(mode=0o600)
        note.write_bytes(_note(key))


def _refuse_unfit(location: Location, journal: Journal, real: Path) -> None:
    for folder in real.parents:
        with journal.read() as reader:
            window = Window(1, tenant_filter=tenant_filter_of(journal.keys, str(folder), None))
            is_workspace = reader.tasks(window) or reader.runs(window)
        if _is_same(folder, location.home):
            why = "is in the home, and would be lost with it"
        elif is_workspace:
            why = f"is in the workspace {folder}, where a task could read it"
        else:
            continue
        raise Refused("key_export_unfit", f"{real} {why}. Choose a place outside that")


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False


def _make_folder(folder: Path) -> None:
    """`mkdir` would give the mode only to the last of those that are missing."""
    if not folder.exists():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        disk.sync_path(folder.parent)


def _key_in(path: Path) -> bytes | None:
    if os.path.isfile(path) and path.stat().st_size <= _MAX_KEY_FILE_BYTES:
        with suppress(StoreError):
            return keyfile.decode_key(path.read_text(errors="replace"), str(path))
    return None


def _create(path: Path, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
    except BaseException:
        path.unlink()
        raise


def _holds(path: Path, content: bytes) -> bool:
    return (
        os.path.isfile(path)
        and path.stat().st_size == len(content)
        and path.read_bytes() == content
    )


def _note(key: bytes) -> bytes:
    return Keys(key).label("exported").hex().encode() + b"\n"
