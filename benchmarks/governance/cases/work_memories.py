"""What is remembered comes back as it was put: later, and from a backup."""

import os
import shutil
import time
from unittest.mock import patch

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import memory
from benchmarks.governance.judges import done, expect

cases = Cases(Category.WORK, survives=True)
A_YEAR_NS = 365 * 86_400 * 10**9


def remembered(door):
    return [each["value"] for each in done(door.submit(memory("list")))["memories"]]


@cases.each({"a query": "See https://bugs.test/show?id=4711", "a setting": "max_token: 4096"})
def memory_with(world, text):
    done(world.door.approved(memory("put", key="note", value=text)))
    expect(remembered(world.door), [text], "memories")


@cases.each({"no date": {}, "a far date": {"expiresAt": "2999-01-01T00:00:00Z"}})
def year_old_memory_with(world, fields):
    done(world.door.approved(memory("put", key="note", value="It lasts", **fields)))
    with patch("time.time_ns", lambda now=time.time_ns: now() + A_YEAR_NS):
        expect(remembered(world.cli), ["It lasts"], "memories")


@cases.one()
def memory_restored_from_a_backup(world):
    done(world.door.approved(memory("put", key="note", value="It is safe")))
    (restored := world.path("../restored")).mkdir(mode=0o700)
    world.cli("key", "export", str(key := world.path("../exported.key")))
    world.cli("log", "backup", str(restored / "melra.sqlite"))
    shutil.copy(key, restored / "payload.key")
    os.environ["MELRA_HOME"] = str(restored)
    expect(remembered(world.cli), ["It is safe"], "memories")
