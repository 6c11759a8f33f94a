"""MELRA's forms of each shape against the peers' fastest, from the samples to the verdicts."""

import sys
from collections import namedtuple
from statistics import median

from benchmarks.report import at_least, print_limits, print_table, spread
from benchmarks.work import SHAPES

OURS, LIMIT = "MELRA", "Bare SQLite"
START_UP = "start_up"

# MELRA's forms. `contender` is a module of contenders/, and `way` is one of its `WAYS`.
Form = namedtuple("Form", "shape label contender way")
FORMS = {
    "chain": Form("chain", "plain", "ours", "mutations"),
    "chain-async": Form("chain", "async", "ours_async", "mutations"),
    "chain-definition": Form("chain", "definition", "definitions", "mutations"),
    "map": Form("fan_out", "plain", "ours", "mutations"),
    "map-async": Form("fan_out", "async", "ours_async", "mutations"),
    "map-definition": Form("fan_out", "definition", "definitions", "mutations"),
    "runs-start": Form("runs", "loop of start", "ours", "start"),
    "runs-async": Form("runs", "gathered async", "ours_async", "mutations"),
    "runs-definition": Form("runs", "definition", "definitions", "mutations"),
    "start-up": Form(START_UP, "no policy file", "ours", "mutations"),
    "start-up-policy": Form(START_UP, "policy file", "ours", "policy file"),
}


class Entry(namedtuple("Entry", "name shape contender way bench")):
    """One contender's way to do one shape."""

    @classmethod
    def of(cls, form, bench):
        return cls(OURS, form.shape, form.contender, form.way, bench)

    def measure(self, **arguments):
        """A rate, or for start-up a time."""
        print(f"{self.shape}: {self.contender}, {self.way}", file=sys.stderr)
        arguments |= {"contender": self.contender, "way": self.way}
        if self.shape == START_UP:
            return self.bench.measure("first_step", **arguments)["seconds"]
        size = self.bench.size_of(self.shape)
        found = self.bench.measure("timed", shape=self.shape, size=size, **arguments)
        return size / found["seconds"]


def shapes_of(names):
    return list(dict.fromkeys(FORMS[name].shape for name in names))


def fastest_ways(name, contender, bench, shapes, measure=Entry.measure, **arguments):
    """A peer's entry for each shape, with the rates of the ways that were tried for it."""
    offered, chosen = bench.measure("ways", contender=contender, **arguments), {}
    for shape in shapes:
        # The first way to do a chain is the one that imports least.
        ways = offered["chain"][:1] if shape == START_UP else offered[shape]
        entries = {way: Entry(name, shape, contender, way, bench) for way in ways}
        tried = {way: measure(entry) for way, entry in entries.items()} if ways[1:] else {}
        chosen[entries[max(tried, key=tried.get, default=ways[0])]] = tried
    return chosen


def rows_of(bench, targets, others, measure=Entry.measure):
    """A row for each form in `targets`. The forms of one shape share the others' samples."""
    ours = {name: Entry.of(FORMS[name], bench) for name in targets}
    entries = [e for s in shapes_of(targets) for e in (*ours.values(), *others) if e.shape == s]
    samples = bench.interleaved(entries, measure)
    for name, entry in ours.items():
        rivals = [other for other in others if other.shape == entry.shape]
        if entry.shape == START_UP:
            title, unit = "A new process and store to one finished step", "s"
        else:
            title, unit = bench.title_of(entry.shape), f"{SHAPES[entry.shape].unit}/s"
        found = {each.name: samples[each] for each in (entry, *rivals)}
        yield compare(FORMS[name], title, unit, found, *targets[name])


def compare(form, title, unit, samples, must_reach, aim):
    """`samples` are by contender. A ratio over 1 is in our favour; with no peer there is none."""
    medians = {name: median(values) for name, values in samples.items()}
    speeds = {name: 1 / each if form.shape == START_UP else each for name, each in medians.items()}
    fastest = max((n for n in speeds if n not in (OURS, LIMIT)), key=speeds.get, default=None)
    ratio = speeds[OURS] / speeds[fastest] if fastest else None
    return {
        "shape": form.shape,
        "form": form.label,
        "title": title,
        "unit": unit,
        "contenders": {
            name: {"median": medians[name], "samples": samples[name]} for name in samples
        },
        "fastest_peer": fastest,
        "ratio": ratio,
        "must_reach": must_reach,
        "aim": aim,
        "holds": ratio is None or ratio >= must_reach,
    }


def print_comparison(rows, rounds):
    names = list(dict.fromkeys(name for row in rows for name in row["contenders"]))
    lines, limits = [], []
    for row in rows:
        found, what = row["contenders"], f"{row['title']}, {row['form']}"
        figures = (spread(found[name]["samples"]) if name in found else "" for name in names)
        targets = f"{row['must_reach']:g}", f"{row['aim']:g}"
        lines.append([what, row["unit"], *figures, row["ratio"] or "", *targets])
        if peer := row["fastest_peer"]:
            limits.append(at_least(f"{what}, against {peer}", row["ratio"], row["must_reach"]))
    title = f"Median (range) of {rounds}, and {OURS}'s ratio to the fastest peer"
    print_table(title, ["Work", "In", *names, "Ratio", "Must reach", "Aim"], lines)
    return print_limits(limits)
