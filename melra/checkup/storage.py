"""The doctor's look at the runtime, the home, the store and its key."""

import os
import platform
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing
from shlex import quote

import apsw

from melra.checkup.check import Check, Status
from melra.engine.settings import Settings
from melra.errors import MelraError
from melra.extras import installing
from melra.log.filesystem import mount_of
from melra.log.keyexport import is_only_copy
from melra.log.keyfile import KEY_FILE
from melra.log.opening import DATABASE_FILE, Location, open_journal, refuse_unfit_home
from melra.log.sqlite.version import REINSTALL, refuse_unless_sound

_LOW_SPACE_BYTES = 100 * 1024 * 1024
# On these, a sync may not mean what the promises need.
_DOUBTFUL = ("fuse.", "9p", "virtiofs", "tmpfs", "ramfs")
_ANOTHER_HOME = "export MELRA_HOME=/a/private/local/folder"
_ANOTHER_URL = "export MELRA_DATABASE_URL=THE_RIGHT_URL"


def runtime_checks() -> Iterator[Check]:
    yield Check("python", Status.OK, f"{platform.python_version()} at {sys.executable}")
    version = f"{apsw.sqlite_lib_version()}, through APSW"
    try:
        refuse_unless_sound()
        with closing(apsw.Connection(":memory:")) as connection:
            connection.execute("CREATE VIRTUAL TABLE words USING fts5(text)")
        yield Check("sqlite", Status.OK, f"{version}, with FTS5")
    except MelraError:
        detail = f"{version}, has the WAL-reset bug, which can corrupt the log"
        yield Check("sqlite", Status.FAIL, detail, REINSTALL)
    except apsw.Error:
        detail = f"{version}, lacks the FTS5 that memory needs"
        yield Check("sqlite", Status.WARN, detail, REINSTALL)


def home_check(location: Location) -> Check:
    home = location.home
    there = next(each for each in (home, *home.parents) if os.path.exists(each))
    if not (there.is_dir() and os.access(there, os.W_OK | os.X_OK)):
        return Check("home", Status.FAIL, f"{there} is no folder that you can write", _ANOTHER_HOME)
    try:
        refuse_unfit_home(location)
    except (MelraError, OSError) as error:
        return Check("home", Status.FAIL, str(error), _ANOTHER_HOME)
    if (kind := mount_of(home).kind).startswith(_DOUBTFUL):
        detail = f"{home} is on {kind}, where a sync may not outlast a power cut"
        return Check("home", Status.WARN, detail, _ANOTHER_HOME)
    if (free := shutil.disk_usage(there).free) < _LOW_SPACE_BYTES:
        detail = f"{home} has only {free >> 20} MiB free"
        return Check("home", Status.WARN, detail, "melra log prune --older-than 30d")
    if (home / DATABASE_FILE).exists() and home.stat().st_mode & 0o077:
        fix = f"chmod 700 {quote(str(home))}"
        return Check("home", Status.WARN, f"{home} is open to other users", fix)
    return Check("home", Status.OK, f"{home}{'' if there == home else ', made when first used'}")


def store_checks(settings: Settings) -> Iterator[Check]:
    key, store = settings.home / KEY_FILE, settings.location
    try:
        with closing(open_journal(store)) as journal:
            with journal.read() as reader:
                events = reader.count_events()
            is_stored = journal.is_stored
    except MelraError as error:
        if error.code in ("home_unfit", "sqlite_too_old"):
            return  # An earlier check has said so.
        is_the_key = error.code.startswith("payload_key")
        yield Check(
            "key" if is_the_key else "store", Status.FAIL, str(error), _fix(error, settings)
        )
        return
    if not is_stored:
        yield from _checks_of_no_store(store)
        return
    yield Check("store", Status.OK, f"{store} opens, at event {events:,}")
    if store.database:
        yield _durability_check(store)
    if settings.payload_key is None and key.stat().st_mode & 0o077:
        yield Check("key", Status.FAIL, f"{key} is open to others", f"chmod 600 {quote(str(key))}")
    else:
        advice = "; `melra key export PATH` has not been run" * is_only_copy(store)
        yield Check("key", Status.OK, f"{store.key_source} fits the store{advice}")


def _checks_of_no_store(store: Location) -> Iterator[Check]:
    if store.database is None:
        yield Check("store", Status.OK, "none yet; it and its key are made when first used")
        return
    yield Check("store", Status.OK, f"{store} answers; the store is made when first used")
    yield _durability_check(store)
    try:
        store.key()
    except MelraError as error:
        fix = "export MELRA_PAYLOAD_KEY=$(openssl rand -base64 32)"
        yield Check("key", Status.FAIL, str(error), fix)


def _durability_check(store: Location) -> Check:
    with closing(store.postgres()) as server:
        names = ("server_version", "fsync", "synchronous_standby_names")
        version, fsync, standbys = map(server.setting, names)
    if fsync != "on":
        detail = "fsync is off, so after a power cut a step could run twice"
        return Check(
            "postgres",
            Status.FAIL,
            detail,
            'psql -c "ALTER SYSTEM RESET fsync" -c "SELECT pg_reload_conf()"',
        )
    failover = "commits wait for a standby" if standbys else "no standby is safe to fail over to"
    return Check("postgres", Status.OK, f"{version.split()[0]}; {failover}")


def _fix(error: MelraError, settings: Settings) -> str:
    if error.code.startswith("payload_key"):
        restore = f"install -m 600 /your/copy/of/{KEY_FILE} {quote(str(settings.home))}"
        is_given = settings.payload_key or settings.database
        return "export MELRA_PAYLOAD_KEY=THE_RIGHT_KEY" if is_given else restore
    known = {"projection_missing": "melra log rebuild", "log_damaged": "melra log verify"}
    if error.code == "extra_missing":
        return installing("postgres")
    is_the_url = settings.database or error.code == "store_moved"
    return known.get(error.code, _ANOTHER_URL if is_the_url else _ANOTHER_HOME)
