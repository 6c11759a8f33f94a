"""What a process is started to do: drive the run as a command does, or be a worker."""

from math import inf

from crash_tests.simulation.invariants import unmeant
from crash_tests.simulation.process import SHORTAGES
from melra.api import runs
from melra.api.worker import Worker
from melra.engine.driver import BodyBug
from melra.engine.options import Options
from melra.errors import LogDamaged, MelraError, NotFound, OwnedElsewhere, Refused, StoreError


def start_driver(host, run_id, *first):
    """`first` shares the commit of its claim."""
    choices, process = host.choices, host.new_process()
    process.consents = choices.fault(0.2)
    options = Options(
        concurrency=choices.pick((4, 1, 2)),
        consent="someone" if process.consents else None,
        longest_wait_ms=0 if choices.fault(0.5) else inf,
        yields_to_people=choices.chance(0.5),
        interruption=process.interruption,
    )

    def drive(stream, options):
        yield from runs.drive(process.runtime, stream, options, first)
        host.judge.of(run_id).acknowledge(stream.state.sequence)

    def main():
        stream = process.runtime.journal.stream(run_id)
        process.runtime.wait_for(lambda its: drive(stream, its), options)

    start(process, main, may_be_refused=bool(first))


def start_worker(host, site=None):
    def tell(drive):
        host.note(process.name, f"reports: {drive.error or drive.status}")

    process = host.new_process(site)
    host.note(process.name, "is a worker")
    worker = Worker(process.runtime, 1, tell)
    process.is_worker, process.interruption = True, worker.interruption
    start(process, worker.run)


def start(process, main, *, may_be_refused=False):
    host = process.host

    def run():
        try:
            main()
        except (Exception, KeyboardInterrupt) as error:
            if process.is_dead:
                return
            host.note(process.name, f"ends with {getattr(error, 'code', type(error).__name__)}")
            if not (is_meant(error) or (may_be_refused and isinstance(error, Refused | NotFound))):
                host.report(unmeant(error))

    process.caller = process.run(run)
    if host.choices.chance(0.3):
        # Its lease then outlives this run's use of it, so letting go must reach the log.
        process.runtime.journal.leases.take("another run")
    if host.choices.fault(0.15):
        process.run_short(host.choices.pick(SHORTAGES[:2]), 0.1)


def is_meant(error):
    if isinstance(error, MelraError) and error.code in ("task_still_in_flight", "fork_in_use"):
        return True
    is_trouble = isinstance(error, OwnedElsewhere | StoreError | BodyBug | KeyboardInterrupt)
    return is_trouble and not isinstance(error, LogDamaged)
