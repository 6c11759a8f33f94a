"""A throwaway PgBouncer on loopback, in front of a cluster."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.machine import until
from tests.support.postgres import PASSWORD, USER, free_port, hand_over


@contextmanager
def pgbouncer(cluster, **settings):
    """Gives its port."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("needs pgbouncer; install it, as with: apt-get install pgbouncer")
    port = free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    settings |= {"auth_type": "plain", "auth_file": "users"}
    lines = ["[databases]", f"postgres = host=127.0.0.1 port={cluster.port}", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory(prefix="melra-pgbouncer-") as folder:
        Path(folder, "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        Path(folder, "settings").write_text("\n".join(lines))
        as_user = hand_over(Path(folder))
        with subprocess.Popen([program, "--quiet", "settings"], cwd=folder, **as_user) as pooler:
            try:
                until(lambda: _listens(port))
                yield port
            finally:
                pooler.kill()


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
