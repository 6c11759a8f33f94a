"""One row of the comparison with the peers, from its samples to its verdict."""

from statistics import median

from benchmarks.report import at_least, print_limits, print_table, spread

OURS, LIMIT = "MELRA", "Bare SQLite"
START_UP = "start_up"
# Against the fastest peer: what a ratio must reach, and what it aims for.
TARGETS = {"chain": (2.5, 5), "fan_out": (3, 10), "runs": (5, 15), START_UP: (2.5, 5)}


def compare(shape, title, unit, samples):
    """`samples` are by contender: rates, or times for start-up. A ratio over 1 is in our favour."""
    medians = {name: median(values) for name, values in samples.items()}
    speeds = {name: 1 / value if shape == START_UP else value for name, value in medians.items()}
    fastest = max((name for name in speeds if name not in (OURS, LIMIT)), key=speeds.get)
    contenders = {
        name: {"median": medians[name], "ratio": speeds[name] / speeds[fastest], "samples": values}
        for name, values in samples.items()
    }
    must_reach, aim = TARGETS[shape]
    ratio = contenders[OURS]["ratio"]
    return {
        "shape": shape,
        "title": title,
        "unit": unit,
        "contenders": contenders,
        "fastest_peer": fastest,
        "ratio": ratio,
        "must_reach": must_reach,
        "aim": aim,
        "holds": ratio >= must_reach,
    }


def print_comparison(rows, rounds):
    names = list(dict.fromkeys(name for row in rows for name in row["contenders"]))

    def cells(row):
        found = row["contenders"]
        figures = (spread(found[name]["samples"]) if name in found else "" for name in names)
        return [row["title"], row["unit"], *figures, row["ratio"], row["aim"]]

    title = f"Median (range) of {rounds}, and {OURS}'s ratio to the fastest peer"
    print_table(title, ["Work", "In", *names, "Ratio", "Aim"], map(cells, rows))
    print_limits(
        [
            at_least(
                f"{row['title']}, against {row['fastest_peer']}", row["ratio"], row["must_reach"]
            )
            for row in rows
        ]
    )
