"""How long a command takes, against a Python that only imports click, apsw and msgspec.

The run is a chain of 20 file writes, and each `advance` does one. The limits: `--help` and
`workflow inspect` take at most 3 times as long as the imports, and `workflow advance` 6 times.
"""

import sys
from statistics import median

from benchmarks.bench import melra, run, run_tool
from benchmarks.documents import save_chain, write
from benchmarks.report import at_most, print_limits, print_table, spread

NODES = 20
IMPORTS = "import click, apsw, msgspec"
COMMANDS = {
    IMPORTS: [sys.executable, "-c", IMPORTS],
    "--help": melra("--help"),
    "workflow inspect": melra("workflow", "inspect", "chain"),
    "workflow advance": melra("workflow", "advance", "chain", "--yes"),
}
MAX_RATIOS = {"--help": 3, "workflow inspect": 3, "workflow advance": 6}


def report(bench):
    with bench.folder() as folder:
        chain = save_chain(folder, write, max(NODES, bench.rounds + 1))
        run(melra("workflow", "plan", chain, "--id", "chain"), folder)
        for argv in COMMANDS.values():  # To warm the file cache.
            run(argv, folder)
        times = bench.interleaved(COMMANDS, lambda name: 1000 * run(COMMANDS[name], folder).seconds)
        if (folder / "out.txt").read_text() != str(bench.rounds):
            sys.exit("`workflow advance` did not do one write each time")
    ratios = {name: median(times[name]) / median(times[IMPORTS]) for name in COMMANDS}
    rows = [[name, spread(times[name]), ratios[name]] for name in COMMANDS]
    title = f"The command line: median (range) of {bench.rounds}"
    print_table(title, ["Command", "ms", "Ratio"], rows)
    return print_limits(
        [at_most(f"{name} against imports", ratios[name], top) for name, top in MAX_RATIOS.items()]
    )


if __name__ == "__main__":
    run_tool(__doc__, report, rounds=11)
