"""MELRA against DBOS and LangGraph on SQLite, and against bare SQLite, with steps that do nothing.

Each engine's ways to do a shape are tried once, and the fastest is kept. Against the fastest peer,
MELRA must reach 2.5 times the speed for a chain, 3 for a map, 5 for concurrent runs and 2.5 for
start-up. Exits 1 if it does not.
"""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import chart, environment
from benchmarks.bench import NO_STRACE, Bench, parser_for
from benchmarks.comparison import LIMIT, OURS, START_UP, TARGETS, compare, print_comparison
from benchmarks.report import print_table
from benchmarks.work import SHAPES

STDOUT = Path("-")


@dataclass(frozen=True)
class Entry:
    """One contender's way to do one shape."""

    shape: str
    name: str
    way: str
    module: str
    bench: Bench

    def measure(self):
        print(f"{self.shape}: {self.name}, {self.way}", file=sys.stderr)
        if self.shape == START_UP:
            return self.bench.measure("first_step", contender=self.module, way=self.way)["seconds"]
        size = self.bench.size_of(self.shape)
        work = {"contender": self.module, "shape": self.shape, "way": self.way, "size": size}
        return size / self.bench.measure("timed", **work)["seconds"]

    def count_syncs(self):
        if not shutil.which("strace"):
            return None
        size = self.bench.size_of(self.shape)
        return self.bench.syncs_per_step(self.module, self.shape, self.way, size)


def choose_entries(ours, theirs):
    """Each entry, with the rates of the ways that were tried for it."""
    entries = {}
    for module, name in {"ours": OURS, **environment.PEERS}.items():
        bench = ours if name == OURS else theirs
        for shape, offered in bench.measure("ways", contender=module).items():
            # Reads need no sync, so they may not stand for us.
            ways = [way for way in offered if way != "reads"]
            rivals = [Entry(shape, name, way, module, bench) for way in ways]
            tried = {entry.way: entry.measure() for entry in rivals} if len(ways) > 1 else {}
            way = max(tried, key=tried.get, default=ways[0])
            entries[Entry(shape, name, way, module, bench)] = tried
            if shape == "chain":
                entries[Entry(START_UP, name, way, module, bench)] = {}
    entries[Entry("chain", LIMIT, "commits", "bare", ours)] = {}
    return entries


def rows_of(bench, samples):
    for shape in TARGETS:
        found = {entry.name: values for entry, values in samples.items() if entry.shape == shape}
        if shape == START_UP:
            yield compare(shape, "A new process and store to one finished step", "s", found)
        else:
            yield compare(shape, bench.title_of(shape), f"{SHAPES[shape].unit}/s", found)


def measure(ours, theirs):
    entries = choose_entries(ours, theirs)
    by_shape = [entry for shape in TARGETS for entry in entries if entry.shape == shape]
    samples = ours.interleaved(by_shape, Entry.measure)
    methods = [
        {
            "shape": entry.shape,
            "contender": entry.name,
            "way": entry.way,
            "tried": entries[entry],
            "syncs_per_step": entry.count_syncs(),
        }
        for entry in by_shape
        if entry.shape != START_UP
    ]
    settings = {
        entry.name: entry.bench.measure("sqlite_settings", contender=entry.module)
        for entry in entries
        if entry.shape == "chain" and entry.name != OURS
    }
    return {
        **environment.describe(ours, theirs),
        "rounds": ours.rounds,
        "scale": ours.scale,
        "settings": settings,
        "methods": methods,
        "rows": list(rows_of(ours, samples)),
    }


def print_results(results):
    for name, facts in {"machine": results["machine"], **results["versions"]}.items():
        print(f"{name}:", ", ".join(f"{key} {value}" for key, value in facts.items()))
    for name, settings in results["settings"].items():
        print(f"{name}: {settings}")
    print()
    rows = [
        [m["shape"], m["contender"], m["way"], "" if syncs is None else syncs]
        for m in results["methods"]
        for syncs in [m["syncs_per_step"]]
    ]
    print_table("How each did the work", ["Shape", "Engine", "Way", "Syncs/step"], rows)
    print_comparison(results["rows"], results["rounds"])


def publish(results, json_path=None, chart_path=None):
    document = json.dumps(results, indent=2) + "\n"
    if json_path == STDOUT:
        sys.stdout.write(document)
    else:
        print_results(results)
        if json_path:
            json_path.write_text(document)
    if chart_path:
        chart_path.write_text(chart.draw(results), encoding="utf-8")


def main():
    parser = parser_for(__doc__, rounds=5)
    environment.add_option(parser)
    about_json = "print JSON in place of the tables, or write it to PATH as well"
    parser.add_argument(
        "--json", type=Path, nargs="?", const=STDOUT, metavar="PATH", help=about_json
    )
    parser.add_argument("--chart", type=Path, metavar="PATH", help="write an SVG")
    options = parser.parse_args()
    for path in filter(None, (options.json, options.chart)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write {path}: name a file in a directory that exists")
    if not shutil.which("strace"):
        print(NO_STRACE, file=sys.stderr)
    results = measure(*environment.prepare(options))
    publish(results, options.json, options.chart)
    sys.exit(0 if all(row["holds"] for row in results["rows"]) else 1)


if __name__ == "__main__":
    main()
