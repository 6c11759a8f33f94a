"""Holding what the store says of each run against the ledger."""

from collections import defaultdict

import melra
from crash_tests.fleet.limits import judge_limits
from crash_tests.fleet.occurrences import judge_occurrences
from crash_tests.fleet.operator import insisting
from crash_tests.tally import Breach, Violation
from crash_tests.world.ledger import Entry
from melra.log import upkeep

_ENDED = ("verified_complete", "failed")


def judge(fleet, operator):
    landings = defaultdict(lambda: defaultdict(list))
    for effect, host in (*fleet.ledger.rows(Entry.LANDED), *fleet.books.sql("TABLE entries")):
        run_id, name = effect.split("/")
        landings[run_id][name].append(host)
    engine = fleet.hosts[0].engine
    for run_id, (shape, home) in operator.started.items():
        for breach, detail in _judge_run(engine, run_id, shape, home, landings[run_id]):
            yield Violation(breach, f"{run_id} of {shape.workflow.__name__}: {detail}")
    yield from judge_limits(fleet.ledger, operator.started)
    yield from judge_occurrences(fleet.ledger, operator.owed_seconds)
    left = fleet.database.sql("SELECT stream FROM permits WHERE until IS NULL OR is_rate = 0")
    for run_id in sorted({*operator.leaks, *(run_id for (run_id,) in left)}):
        yield Violation(Breach.BROKEN_RULE, f"{run_id} has kept a place in a limit")
    for run_id in sorted(operator.stalled):
        yield Violation(Breach.NO_EXIT, f"{run_id} was still due when the operator gave up waiting")
    for flaw in insisting(upkeep.verify, engine._embedding.runtime.journal).flaws:
        yield Violation(Breach.FAILED_REBUILD, f"{flaw.stream}: {flaw.message}")
    for host in (*fleet.hosts, *fleet.lost):
        has_quit = host.worker.poll() is not None and host not in fleet.lost
        if has_quit or "Traceback" in host.log.read_text():
            yield Violation(Breach.BROKEN_RULE, f"{host.name}: {host.log.read_text()[-1000:]}")


def _judge_run(engine, run_id, shape, home, landings):
    for name, hosts in landings.items():
        if len(hosts) > 1:
            yield Breach.DUPLICATE, f"{name} landed on {' and '.join(hosts)}"
        if name == "at-home" and hosts != [home.name]:
            yield Breach.BROKEN_RULE, f"after a local effect on {home.name}, it ran on {hosts}"
    try:
        run = insisting(engine.get, run_id)
    except melra.MelraError as error:
        yield Breach.LOST_ACKNOWLEDGEMENT, str(error)
        return
    said = f"it is {run.status} ({run.error}), and {sorted(landings)} landed"
    if run.status not in _ENDED:
        yield Breach.NO_EXIT, f"{said}; it waits for {run.waiting}"
    elif run.status != shape.status or set(landings) != set(shape.effects.split()):
        yield Breach.FALSE_FAILURE if run.status == "failed" else Breach.FALSE_SUCCESS, said
