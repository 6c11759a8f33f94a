"""Releases a small project to an origin and a registry that are thrown away afterwards.

python run.py                     releases 1.4.0
python run.py --set version=next  the registry refuses it, so the push and the tag are undone
"""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from registry import Registry
from repositories import make_repositories, tags

RELEASE = Path(__file__).resolve().with_name("release.yaml")


def main(*options: str) -> int:
    with Registry() as registry, tempfile.TemporaryDirectory() as scratch:
        threading.Thread(target=registry.serve_forever, args=(0.05,), daemon=True).start()
        make_repositories(
            project := Path(scratch, "project"), origin := Path(scratch, "origin.git")
        )
        env = {name: text for name, text in os.environ.items() if not name.startswith("MELRA_")}
        env |= {"MELRA_HOME": f"{scratch}/home", "REGISTRY_TOKEN": registry.token}

        run = ["workflow", "run", RELEASE, "--set", f"registry={registry.url}", *options]
        done = subprocess.run([sys.executable, "-m", "melra", *run], cwd=project, env=env)

        registry.shutdown()
        print("\nTags in the project:", *tags(project) or ["none"], file=sys.stderr)
        print("Tags in its origin:", *tags(origin) or ["none"], file=sys.stderr)
        print("In the registry:", *registry.packages or ["nothing"], file=sys.stderr)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
