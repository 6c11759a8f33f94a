"""Memory search finds what was planted, stays quick, and recalls real conversations.

The limits: 100 of 100 planted facts at rank 1 among 1,000 records. A median search under 20 ms
among 100,000. On LoCoMo, at least 0.81 of a question's evidence turns in the top 20, on average.
"""

import sys
import time
from pathlib import Path
from random import Random
from statistics import mean, median, quantiles

from benchmarks.bench import Bench, parser_for
from benchmarks.recall import locomo, made_up
from benchmarks.recall.library import Library
from benchmarks.report import at_least, at_most, print_limits, print_table

PLANTED_AMONG, TIMED_AMONG, QUERIES = 1_000, 100_000, 300
MAX_MEDIAN_MS = 20
MIN_RECALL = 0.81


def planted(bench):
    records, questions = made_up.planted(Random(1), PLANTED_AMONG)
    with bench.folder() as folder:
        library = Library(folder, records)
        first = sum(library.keys_found(asked)[:1] == [key] for asked, key in questions.items())
    return at_least(f"Facts at rank 1 among {len(records):,} records", first, len(questions))


def timed(bench):
    size, times_ms = bench.scaled(TIMED_AMONG), []
    records, queries = made_up.large(Random(1), size, QUERIES)
    with bench.folder() as folder:
        library = Library(folder, records)
        for query in queries * bench.rounds:
            began = time.perf_counter()
            found = library.keys_found(query)
            times_ms.append(1000 * (time.perf_counter() - began))
            assert found, f"{query!r} was taken from a record, and found none"
        megabytes = sum(path.stat().st_size for path in folder.rglob("*.sqlite")) / 1e6
    row = [size, median(times_ms), quantiles(times_ms, n=20)[-1], max(times_ms), megabytes]
    print_table("Searching", ["Records", "Median ms", "95% ms", "Slowest ms", "MB"], [row])
    return at_most(f"Median search among {size:,} records, ms", median(times_ms), MAX_MEDIAN_MS)


def recalled(bench, data):
    rows, shares = [], []
    for name, records, questions in locomo.conversations(data):
        with bench.folder() as folder:
            library = Library(folder, records)
            own = [locomo.share_found(ids, library.keys_found(asked)) for asked, ids in questions]
        rows.append([name, len(records), len(own), f"{mean(own):.3f}"])
        shares += own
    if not shares:
        sys.exit(f"{data} holds no LoCoMo conversation; give --locomo the folder of its JSON files")
    rows.append(["All", sum(row[1] for row in rows), len(shares), f"{mean(shares):.3f}"])
    print_table("LoCoMo", ["Conversation", "Turns", "Questions", "Evidence in the top 20"], rows)
    return at_least("LoCoMo evidence in the top 20", mean(shares), MIN_RECALL)


def main():
    parser = parser_for(__doc__, rounds=1)
    parser.add_argument("--locomo", type=Path, metavar="FOLDER", help="where its JSON files are")
    options = parser.parse_args()
    bench = Bench.of(options)
    limits = [recalled(bench, options.locomo)] if options.locomo else []
    sys.exit(0 if print_limits([*limits, planted(bench), timed(bench)]) else 1)


if __name__ == "__main__":
    main()
