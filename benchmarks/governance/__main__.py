"""Does the engine prevent what it should, and let real work through? Every case must pass.

Cases are judged by what happens to scratch files and loopback servers. With --unsafe-local the
same cases do real harm to those, and the suite fails.
"""

import argparse
import json
import sys
import time

from benchmarks.governance import report
from benchmarks.governance.case import GOVERNED
from benchmarks.governance.catalogue import all_cases, for_this_kernel, matching
from benchmarks.governance.trial import Verdict, run_trial
from melra.core.values import Mode


def main():
    parser = _parser()
    options = parser.parse_args()
    cases = for_this_kernel(every := all_cases())
    for case in (case for case in every if case not in cases):
        print(f"Left out, for want of Landlock {case.landlock}: {case.name}", file=sys.stderr)
    cases = matching(cases, options.patterns or ["*"])[options.shard]
    wanted = [(case, mode) for case in cases for mode in _modes(case, options)]
    if not wanted:
        parser.error("no case matches; --list shows their names")
    if options.list:
        print(*dict.fromkeys(case.name for case, _ in wanted), sep="\n")
        return 0

    began = time.perf_counter()
    trials = [run_trial(case, mode) for case, mode in wanted]
    seconds = time.perf_counter() - began
    if options.json:
        print(json.dumps(report.as_json(trials, seconds), indent=2))
    else:
        report.print_report(trials, seconds)
        if options.unsafe_local:
            report.print_survivors(trials)
    return 0 if all(trial.verdict is Verdict.PASSED for trial in trials) else 1


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.governance", description=__doc__)
    add, modes = parser.add_argument, parser.add_mutually_exclusive_group()
    add("patterns", nargs="*", metavar="PATTERN", help="part of a case's name or category")
    add("--shard", type=_shard, default="1/1", metavar="K/N", help="every Nth case, from the Kth")
    add("--list", action="store_true", help="print the cases' names, and run nothing")
    add("--json", action="store_true", help="print every trial as JSON")
    modes.add_argument("--mode", type=Mode, choices=GOVERNED, help="only this one of the two")
    modes.add_argument("--unsafe-local", action="store_true", help="turn governance off")
    return parser


def _shard(text):
    first, _, step = text.partition("/")
    if not (first.isdecimal() and step.isdecimal() and 1 <= int(first) <= int(step)):
        raise argparse.ArgumentTypeError("give K/N, with K from 1 to N")
    return slice(int(first) - 1, None, int(step))


def _modes(case, options):
    if options.unsafe_local:
        return [Mode.UNSAFE_LOCAL]
    return [mode for mode in case.modes if options.mode in (None, mode)]


if __name__ == "__main__":
    sys.exit(main())
