"""Migrates a small database that is thrown away afterwards. It needs the `sqlite3` command.

python run.py              goes through
python run.py --duplicate  two customers share an address, so it fails halfway and is restored
"""

import argparse
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__, allow_abbrev=False)
    parser.add_argument("--duplicate", action="store_true")
    ours, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = shutil.copytree(HERE, Path(scratch, "work"))
        env = {name: text for name, text in os.environ.items() if not name.startswith("MELRA_")}
        env["MELRA_HOME"] = f"{scratch}/home"
        with closing(sqlite3.connect(work / "shop.db")) as shop:
            shop.executescript((HERE / "shop.sql").read_text())
            if ours.duplicate:
                shop.executescript((HERE / "duplicate.sql").read_text())

            run = ["workflow", "run", "migrate.yaml", *options]
            done = subprocess.run([sys.executable, "-m", "melra", *run], cwd=work, env=env)

            print("\nThe database now:", *shop.iterdump(), sep="\n  ", file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
