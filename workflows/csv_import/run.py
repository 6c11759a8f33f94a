"""Imports a copy of users.csv, which has two bad rows. Then it mends them, and retries.

python run.py [--yes]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from directory import Directory

HERE = Path(__file__).resolve().parent


def main(*options: str) -> int:
    with Directory() as directory, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=directory.serve_forever, args=(0.05,), daemon=True).start()
        work = shutil.copytree(HERE, Path(scratch, "work"))
        env = {name: text for name, text in os.environ.items() if not name.startswith("MELRA_")}
        env["MELRA_HOME"] = f"{scratch}/home"

        def workflow(*arguments: str) -> int:
            print("\n$ melra workflow", *arguments, *options, file=sys.stderr)
            argv = [sys.executable, "-m", "melra", "workflow", *arguments, *options]
            return subprocess.run(argv, cwd=work, env=env).returncode

        code = workflow("run", "import.yaml", "--id", "march", "--set", f"api={directory.url}")
        if code == 2 and directory.users:
            print("\nMending users.csv: each ' at ' becomes '@'.", file=sys.stderr)
            table = work / "users.csv"
            table.write_bytes(table.read_bytes().replace(b" at ", b"@"))
            code = workflow("retry", "march")
        directory.shutdown()
    print("\nThe directory's own ledger:", *directory.ledger, sep="\n  ", file=sys.stderr)
    return code


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
