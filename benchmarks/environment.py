"""The peers' own Python environment, and a description of the machine."""

import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import ROOT, Bench

DEFAULT = ROOT / ".venv-peers"
REQUIREMENTS = ROOT / "benchmarks" / "requirements.txt"
PEERS = {"dbos": "DBOS", "langgraph_sqlite": "LangGraph"}


def add_options(parser, needs_peers=False):
    about = f"an environment that has the peers; by default they are installed in {DEFAULT.name}"
    parser.add_argument("--peers", type=Path, metavar="VENV", help=about)
    parser.set_defaults(no_peers=False)
    if not needs_peers:
        parser.add_argument("--no-peers", action="store_true", help="measure MELRA alone")


def prepare(options):
    """A bench for our side, and one for the peers unless they are left out."""
    (ours := Bench.of(options)).compile_bytecode()
    if options.no_peers:
        return ours, None
    python = (options.peers or _installed()).absolute() / "bin" / "python"
    if not python.exists():
        sys.exit(f"{python} is missing: give --peers a virtual environment, or leave it out")
    theirs = replace(ours, python=str(python))
    theirs.compile_bytecode()
    return ours, theirs


def describe(ours, theirs):
    with ours.folder() as folder:
        file_system = _file_system_of(folder)
    peers = ["dbos", "langgraph", "langgraph-checkpoint-sqlite"]
    versions = {"ours": ours.measure("versions", packages=["melra", "apsw"])}
    if theirs:
        versions["peers"] = theirs.measure("versions", packages=peers)
    return {
        "machine": {
            "system": f"{platform.system()} {platform.machine()}",
            "processor": _processor(),
            "cores": os.cpu_count(),
            "file_system": file_system,
        },
        "versions": versions,
    }


def _installed():
    stamp, wanted = DEFAULT / ".installed", REQUIREMENTS.read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Installing the peers in {DEFAULT.name}", file=sys.stderr)
        pip = [DEFAULT / "bin" / "python", "-m", "pip", "--disable-pip-version-check", "--quiet"]
        for argv in (
            [sys.executable, "-m", "venv", DEFAULT],
            [*pip, "install", "--requirement", REQUIREMENTS],
        ):
            if subprocess.run(argv, stdout=sys.stderr).returncode:
                sys.exit("the peers could not be installed: mend the error above, or give --peers")
        stamp.write_text(wanted)
    return DEFAULT


def _processor():
    names = (line for line in _lines_of("/proc/cpuinfo") if line.startswith("model name"))
    return next(names, "").partition(":")[2].strip() or platform.processor() or "unknown"


def _file_system_of(folder):
    """It matters, since a sync costs nothing on tmpfs."""
    kinds = {Path(where): kind for _, where, kind, *_ in map(str.split, _lines_of("/proc/mounts"))}
    return next((kinds[path] for path in folder.parents if path in kinds), "unknown")


def _lines_of(path):
    return Path(path).read_text().splitlines() if Path(path).exists() else []
