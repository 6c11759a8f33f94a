"""The options that the tools share, and the one way to take a measurement: in a new process."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.child import MARK, megabytes_of
from benchmarks.report import print_limits
from benchmarks.work import SHAPES

ROOT = Path(__file__).resolve().parent.parent
HOME = "home"
# Nothing of the caller's reaches a measurement: no policy, no tracing, no ban on bytecode.
ENVIRONMENT = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "MELRA_HOME": HOME}
NO_STRACE = "counting syncs needs strace: install it, on Linux"


@dataclass(frozen=True)
class Bench:
    scale: float = 1
    rounds: int = 1
    directory: Path | None = None
    python: str = sys.executable

    @classmethod
    def of(cls, options):
        return cls(options.scale, options.rounds, options.dir)

    def scaled(self, size):
        return max(2, round(size * self.scale))

    def size_of(self, shape):
        return self.scaled(SHAPES[shape].size)

    def title_of(self, shape):
        return SHAPES[shape].title.format(self.size_of(shape))

    def interleaved(self, cases, measure):
        """Each case's samples. A round takes every case once, and starts one further on."""
        cases = list(cases)
        samples = {case: [] for case in cases}
        for number in range(self.rounds):
            first = number % len(cases)
            for case in cases[first:] + cases[:first]:
                samples[case].append(measure(case))
        return samples

    @contextmanager
    def folder(self):
        with tempfile.TemporaryDirectory(prefix="melra-bench-", dir=self.directory) as name:
            yield Path(name).resolve()

    def child(self, measurement, **arguments):
        return [self.python, "-m", "benchmarks.child", measurement, json.dumps(arguments)]

    def measure(self, measurement, **arguments):
        """Takes one of the measurements in child.py, with a new store."""
        with self.folder() as folder:
            return self.measure_in(folder, measurement, **arguments)

    def measure_in(self, folder, measurement, **arguments):
        began = time.monotonic()
        found = json.loads(run(self.child(measurement, **arguments), folder).output)
        if "finished_at" in found:  # Processes share this clock. Shutting down is left out.
            found["seconds"] = found.pop("finished_at") - began
        return found

    def syncs_per_step(self, contender, shape, way, size, **arguments):
        """Counted by strace in every thread, during the timed work alone."""
        if not shutil.which("strace"):
            sys.exit(NO_STRACE)
        calls = "fsync,fdatasync,syncfs,/access"
        strace = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", calls]
        case = {"contender": contender, "shape": shape, "way": way, "size": size, **arguments}
        with self.folder() as folder:
            run([*strace, *self.child("timed", **case)], folder)
            _, during, _ = (folder / "trace").read_text().split(f'{MARK}"')
        return len(re.findall(r"\b(?:fsync|fdatasync|syncfs)\(", during)) / (
            size * SHAPES[shape].steps_each
        )

    def compile_bytecode(self):
        """Otherwise whichever side lacks it would be timed compiling."""
        code = "import compileall, site, sys\n"
        code += "for path in sys.argv[1:] + site.getsitepackages():\n"
        code += "    compileall.compile_dir(path, quiet=2)"
        run([self.python, "-c", code, ROOT / "melra", ROOT / "benchmarks"], ROOT)


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    megabytes: float


def run(argv, folder):
    """Runs a process to its end. If it fails, so does the tool."""
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        with start(argv, folder, stdout=subprocess.PIPE, stderr=errors) as process:
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            command = " ".join(map(str, argv))
            sys.exit(f"{output[-2000:]}{errors.read()}exit {process.returncode} from: {command}")
    return Finished(output, seconds, megabytes_of(usage))


def start(argv, folder, **streams):
    return subprocess.Popen(
        argv, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, text=True, **streams
    )


def melra(*arguments):
    return [sys.executable, "-m", "melra", *arguments]


def stored_bytes(folder):
    return sum(path.stat().st_size for path in (folder / HOME).rglob("*") if path.is_file())


def parser_for(description, rounds, parts=()):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--scale", type=above_zero(float), default=1, help="multiplies sizes, for a quick check")
    add("--rounds", type=above_zero(int), default=rounds, help="default: %(default)s")
    add("--dir", type=_directory, help="where stores go; default: the temporary directory")
    if parts:
        about = f"what to measure, of: {', '.join(parts)}; default: all"
        add("--only", nargs="+", choices=parts, default=list(parts), metavar="NAME", help=about)
    return parser


def run_tool(description, report, rounds):
    """The whole command of a tool that has no options of its own."""
    bench = Bench.of(parser_for(description, rounds).parse_args())
    bench.compile_bytecode()
    sys.exit(0 if report(bench) else 1)


def run_parts(description, parts, rounds):
    """The whole command of a tool whose parts can run alone. Each gives its limits."""
    options = parser_for(description, rounds, parts).parse_args()
    (bench := Bench.of(options)).compile_bytecode()
    limits = [limit for name in parts if name in options.only for limit in parts[name](bench)]
    sys.exit(0 if print_limits(limits) else 1)


def by_name(*functions):
    return {function.__name__: function for function in functions}


def above_zero(kind):
    def number(text):
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError("give a number above 0")
        return kind(text)

    return number


def _directory(text):
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a directory: create it first")
    return Path(text)
