import tarfile
from contextlib import ExitStack

import pytest

from tests.format.frozen import PLACE, RELEASED, SCHEMA, archive_of, machine_in_place


@pytest.fixture(params=RELEASED, ids="format {}".format)
def thawed(request, database):
    if PLACE.parent.is_symlink():
        pytest.skip("needs a /tmp that is no link, as on Linux")
    with machine_in_place() as machine, ExitStack() as stack:
        with tarfile.open(archive_of(request.param)) as archive:
            archive.extractall(machine.root, filter="tar")
        if database:
            (machine.home / "melra.sqlite").unlink()
            stack.callback(database.cluster.sql, f"DROP SCHEMA {SCHEMA} CASCADE")
            database.cluster.sql((machine.root / "postgres.sql").read_text())
            machine.env["MELRA_DATABASE_URL"] = database.cluster.url(SCHEMA)
        yield machine
