"""A chain of steps that are each one SQL insert, exactly once: against DBOS's transactions.

On SQLite the application has a file of its own, and on PostgreSQL it shares the engine's database.
Each of MELRA's forms reaches 1.5 times DBOS's fastest way. Exits 1 if one does not.
"""

import sys

from benchmarks import bench as tools
from benchmarks import comparison, environment
from benchmarks.comparison import OURS, Entry, Form
from benchmarks.postgres import new_database
from tests.support import postgres

MUST_REACH, AIM = 1.5, 2
FORMS = [
    Form("chain", way, "ours_transactions", way) for way in ("connection", "engine", "sessionmaker")
]


def against_dbos(ours, theirs, rate):
    dbos = {}
    if theirs:
        dbos = comparison.fastest_ways("DBOS", "dbos_transactions", theirs, ["chain"], rate)
    for entry, tried in dbos.items():
        rates = "; ".join(f"{way} {each:,.0f}" for way, each in tried.items())
        print(f"DBOS's fastest way is {entry.way}, of: {rates}\n")
    entries = {form: Entry.of(form, ours) for form in FORMS}
    samples, rows = ours.interleaved([*entries.values(), *dbos], rate), []
    for form, entry in entries.items():
        found = {OURS: samples[entry], **{each.name: samples[each] for each in dbos}}
        title = ours.title_of("chain")
        rows.append(comparison.compare(form, title, "steps/s", found, MUST_REACH, AIM))
    return comparison.print_comparison(rows, ours.rounds)


def sqlite(ours, theirs):
    print("On SQLite")
    return against_dbos(ours, theirs, Entry.measure)


def postgresql(ours, theirs):
    if not postgres.programs():
        sys.exit(f"this {postgres.INSTALL}")
    with postgres.Cluster(fsync=True, parent=ours.directory) as cluster:

        def rate(entry):
            with new_database(cluster) as name:
                return entry.measure(database_url=cluster.url(database=name))

        print("On", cluster.sql("SELECT version()")[0][0].partition(" on ")[0])
        return against_dbos(ours, theirs, rate)


def main():
    parts = tools.by_name(sqlite, postgresql)
    parser = tools.parser_for(__doc__, rounds=5, parts=parts)
    environment.add_options(parser)
    options = parser.parse_args()
    ours, theirs = environment.prepare(options)
    verdicts = [parts[name](ours, theirs) for name in options.only]
    sys.exit(0 if all(verdicts) else 1)


if __name__ == "__main__":
    main()
