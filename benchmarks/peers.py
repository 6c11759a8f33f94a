"""MELRA against DBOS and LangGraph on SQLite, and against bare SQLite, with steps that do nothing.

Each of a peer's ways to do a shape, plain or async, is tried once, and the fastest is kept. Every
form that MELRA has of that shape is held against the faster peer. Exits 1 if a row misses what it
must reach.
"""

import json
import shutil
import sys
from pathlib import Path

from benchmarks import chart, environment
from benchmarks.bench import NO_STRACE, parser_for
from benchmarks.comparison import (
    FORMS,
    LIMIT,
    START_UP,
    Entry,
    fastest_ways,
    print_comparison,
    rows_of,
    shapes_of,
)
from benchmarks.report import print_table

STDOUT = Path("-")
# Against the fastest peer: what a ratio must reach, and what it aims for.
TARGETS = {
    "chain": (2.5, 3.5),
    "chain-async": (2, 3),
    "chain-definition": (2, 3),
    "map": (4, 6),
    "map-async": (6, 15),
    "runs-start": (5, 8),
    "runs-async": (10, 30),
    "start-up": (2.5, 4),
    "start-up-policy": (2.5, 4),
}


def method_of(entry, way, tried):
    syncs, size = None, entry.bench.size_of(entry.shape)
    if shutil.which("strace"):
        syncs = entry.bench.syncs_per_step(entry.contender, entry.shape, entry.way, size)
    found = {"shape": entry.shape, "contender": entry.name, "way": way}
    return {**found, "tried": tried, "syncs_per_step": syncs}


def measure(ours, theirs, names):
    shapes, others = shapes_of(names), {}
    if theirs:
        for contender, name in environment.PEERS.items():
            others |= fastest_ways(name, contender, theirs, shapes)
        if "chain" in shapes:
            others[Entry(LIMIT, "chain", "bare", "commits", ours)] = {}
    rows = list(rows_of(ours, {name: TARGETS[name] for name in names}, others))
    methods = [(Entry.of(FORMS[name], ours), FORMS[name].label, {}) for name in names]
    methods += [(entry, entry.way, tried) for entry, tried in others.items()]
    settings = {
        entry.name: entry.bench.measure("sqlite_settings", contender=entry.contender)
        for entry in others
        if entry.shape == "chain"
    }
    return {
        **environment.describe(ours, theirs),
        "rounds": ours.rounds,
        "scale": ours.scale,
        "settings": settings,
        "methods": [method_of(*each) for each in methods if each[0].shape != START_UP],
        "rows": rows,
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
    parser = parser_for(__doc__, rounds=5, parts=TARGETS)
    environment.add_options(parser)
    about_json = "print JSON in place of the tables, or write it to PATH as well"
    parser.add_argument(
        "--json", type=Path, nargs="?", const=STDOUT, metavar="PATH", help=about_json
    )
    parser.add_argument("--chart", type=Path, metavar="PATH", help="write an SVG")
    options = parser.parse_args()
    if options.chart and options.no_peers:
        parser.error("a chart needs the peers: leave out --no-peers")
    for path in filter(None, (options.json, options.chart)):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write {path}: name a file in a directory that exists")
    if not shutil.which("strace"):
        print(NO_STRACE, file=sys.stderr)
    results = measure(*environment.prepare(options), options.only)
    publish(results, options.json, options.chart)
    sys.exit(0 if all(row["holds"] for row in results["rows"]) else 1)


if __name__ == "__main__":
    main()
