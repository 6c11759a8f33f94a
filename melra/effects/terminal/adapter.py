import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Literal

from melra.core.values import Cause, Evidence, Fault, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes
from melra.effects.attempt import Attempt
from melra.effects.patience import TIMED_OUT, within_timeout
from melra.effects.sandbox.bounds import Bounds
from melra.effects.sandbox.refusals import UNREACHABLE
from melra.effects.spawning import NotStarted
from melra.effects.terminal import supervised
from melra.effects.terminal.classifying import classify
from melra.effects.terminal.jobs import Job
from melra.effects.terminal.launch import Launch, prepare, start_unsupervised
from melra.effects.terminal.model import TerminalOperation
from melra.effects.terminal.process import POLL_SECONDS, Ending
from melra.effects.terminal.scratch import Scratch, has_misplaced_a_file
from melra.effects.terminal.spool import Writer
from melra.effects.terminal.spools import Spool
from melra.errors import MelraError
from melra.evidence.inexact import INEXACT
from melra.evidence.lookup import Result
from melra.evidence.predicates import ExitCode, Predicate
from melra.evidence.verifiers import verify_result
from melra.log.sealing import Keys
from melra.workspace import Workspace

MAX_JOBS = 64
_EXIT_0 = ExitCode(type="exit_code", value=0)
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STOP_ARRIVES_SECONDS = 0.5
_UNFINISHED = "is only what the command had printed when it was stopped; let it run to its end"


class TerminalAdapter(Adapter[TerminalOperation]):
    spawns = True

    def __init__(self, keys: Callable[[], Keys], *, long_lived: bool) -> None:
        super().__init__(long_lived=long_lived)
        self._keys = keys
        self._jobs: dict[tuple[str | None, str | None], Job] = {}  # by client, and id

    def refusal(self, operation: TerminalOperation) -> Fault | None:
        if operation.action == "start" and not self.long_lived:
            message = "a background job would end with this command; use the action `run`"
            return Fault("background_job_refused", message)
        return None

    def classify(self, operation: TerminalOperation, workspace: Workspace) -> Classified:
        return classify(operation, workspace)

    def perform(
        self, operation: TerminalOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        if operation.action == "run":
            return self._run(operation, workspace, attempt)
        if operation.action == "start":
            return self._start(operation, workspace, attempt)

        job = self._jobs.get((attempt.tenant.client, operation.job_id))
        if job is None:
            message = (
                f"there is no job {operation.job_id}; a job ends with the engine that began it"
            )
            raise NoResult(Fault("job_not_found", message), no_effect=True)
        if operation.action == "send":
            _send(job, operation, attempt)
            return {"jobId": operation.job_id, "sent": True}
        if operation.action == "stop":
            attempt.begin()
            job.stop()
            return {"jobId": operation.job_id, "stopped": True}
        return {"jobId": operation.job_id, **job.report()}

    def collect(
        self, operation: TerminalOperation, workspace: Workspace, attempt: Attempt
    ) -> Result | None:
        spool = self._spool(workspace, attempt)
        if attempt.outcome_path and attempt.outcome_path.exists():
            spool.announce()
        with explaining_failures(operation):
            ending = supervised.collect(self._orders(operation, attempt))
        if ending is None:
            return None
        _hand_over(spool, ending, attempt)
        bounds = None
        # They only explain a failure, and the command may have removed what they depend on.
        with suppress(NoResult, MelraError):
            bounds = prepare(operation, workspace, attempt).bounds
        return _result_of(ending, operation, bounds, Scratch(operation, workspace, attempt.task_id))

    def own_evidence(
        self,
        operation: TerminalOperation,
        workspace: Workspace,
        notes: Notes,
        result: Result | None,
        declared: Sequence[Predicate],
    ) -> list[Evidence]:
        if operation.action != "run" or result is None:
            return []
        expected = [each.value for each in declared if isinstance(each, ExitCode)]
        own = [] if expected else [verify_result(_EXIT_0, result)]
        is_to_blame = has_misplaced_a_file(result) or result.get("exitCode") not in expected
        if (refusal := result.get("sandboxRefusal")) and is_to_blame:
            own.append(Evidence("sandbox", False, refusal, Strength.EXECUTION))
        return own

    def ending_of(self, partial: Result) -> Literal["exited", "killed"]:
        # One that reaches its end has a result. An exit code here is its answer to being stopped.
        return "killed" if partial.get("exitCode") is None else "exited"

    def close(self) -> None:
        while self._jobs:
            self._jobs.popitem()[1].stop()

    def _run(self, operation: TerminalOperation, workspace: Workspace, attempt: Attempt) -> Result:
        launch = _prepared(operation, workspace, attempt)
        # Only a run's output can be followed.
        spool = self._spool(workspace, attempt) if attempt.tenant.run_id else None
        with explaining_failures(operation), spool.writing() if spool else nullcontext() as writer:
            if attempt.is_change:
                attempt.keep_outcome()
                ending = supervised.run(launch, self._orders(operation, attempt, writer))
            else:
                ending = run_unsupervised(launch, operation, attempt, writer)
        if spool:
            _hand_over(spool, ending, attempt)
        return _result_of(
            ending, operation, launch.bounds, Scratch(operation, workspace, attempt.task_id)
        )

    def _orders(
        self, operation: TerminalOperation, attempt: Attempt, spool: Writer | None = None
    ) -> supervised.Orders:
        # A first attempt's key has no number, since earlier releases have left outcomes under it.
        number = (attempt.number,) if attempt.number > 1 else ()
        key = self._keys().digest("command's outcome", attempt.task_id, *number)
        return supervised.Orders(operation, attempt, key, spool)

    def _spool(self, workspace: Workspace, attempt: Attempt) -> Spool:
        return Spool(workspace.home, self._keys(), attempt.task_id, attempt.number)

    def _start(
        self, operation: TerminalOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        if refusal := self.refusal(operation):
            raise NoResult(refusal, no_effect=True)
        own = {key: job for key, job in list(self._jobs.items()) if key[0] == attempt.tenant.client}
        if len(own) >= MAX_JOBS:
            ended = next((key for key, job in own.items() if not job.is_running), None)
            if ended is None:
                message = f"{MAX_JOBS} jobs are running already; stop one first"
                raise NoResult(Fault("too_many_jobs", message), no_effect=True)
            self._jobs.pop(ended, None)
        launch = _prepared(operation, workspace, attempt)
        with explaining_failures(operation):
            process, bounds = start_unsupervised(launch, operation, attempt), launch.bounds
        self._jobs[attempt.tenant.client, attempt.task_id] = Job(
            process, bounds, Scratch(operation, workspace, attempt.task_id)
        )
        started = {"started": True, "jobId": attempt.task_id, "pid": process.pid}
        return started | ({"sandboxNote": UNREACHABLE} if bounds and not bounds.network else {})


def _prepared(operation: TerminalOperation, workspace: Workspace, attempt: Attempt) -> Launch:
    launch = prepare(operation, workspace, attempt)
    if fault := attempt.reason_to_stop():
        raise NoResult(fault, no_effect=True)
    sandbox, bounds = launch.sandbox, launch.bounds
    if not (attempt.is_change and sandbox and sandbox.has_private_folders and bounds):
        return launch
    return launch._replace(bounds=Scratch(operation, workspace, attempt.task_id).back(bounds))


def _hand_over(spool: Spool, ending: Ending, attempt: Attempt) -> None:
    """The spool goes once the log has the output. It has none of an attempt that is made again."""
    was_stopped = ending.fault is not None or ending.exit_code is None
    may_be_repeated = attempt.repeats or not attempt.is_change
    if may_be_repeated and (was_stopped or (attempt.repeats and ending.exit_code)):
        return
    if all(text and not was_cut for text, _, was_cut in (ending.stdout, ending.stderr)):
        spool.keep_order()
    if attempt.is_change:
        attempt.once_recorded = spool.remove
    else:
        spool.remove()


@contextmanager
def explaining_failures(operation: TerminalOperation) -> Iterator[None]:
    try:
        yield
    except NotStarted as error:
        fault = Fault("command_not_started", f"cannot start {operation.command}: {error}")
        raise NoResult(fault, no_effect=True) from error
    except supervised.Unreported as error:
        message = f"the outcome of {operation.command} could not be kept in MELRA_HOME ({error})"
        raise NoResult(Fault("store_unavailable", message), no_effect=False) from error


def run_unsupervised(
    launch: Launch, operation: TerminalOperation, attempt: Attempt, spool: Writer | None = None
) -> Ending:
    process = start_unsupervised(launch, operation, attempt, spool)
    patience, fault = within_timeout(operation.timeout_ms, attempt.reason_to_stop), None
    try:
        while fault is None and process.pump():
            if spool:
                spool.flush_if_due()
            fault = patience()
        if fault:
            process.stop()
    finally:
        process.finish()
    if spool:
        spool.flush()
    ending = process.ending
    if fault is None and ending.signal_name in _STOP_SIGNALS:
        fault = _stop_that_follows(attempt)
    return ending._replace(fault=fault)


def _result_of(
    ending: Ending, operation: TerminalOperation, bounds: Bounds | None, scratch: Scratch
) -> Result:
    fault, left = ending.fault, scratch.settle()
    result = {
        **ending.status,
        "timedOut": fault is not None and (fault.code == TIMED_OUT or fault.cause is Cause.BUDGET),
        **ending.output,
        "success": fault is None and ending.exit_code == 0 and not has_misplaced_a_file(left),
        **ending.explained(bounds),
        **left,
    }
    if fault is None and ending.signal_name:
        fault = Fault("command_killed", f"{operation.command} was ended by {ending.signal_name}")
    if fault:
        inexact = dict.fromkeys(("stdout", "stderr"), _UNFINISHED)
        raise NoResult(fault, no_effect=False, partial=result | {INEXACT: inexact})
    return result


def _stop_that_follows(attempt: Attempt) -> Fault | None:
    """The engine may have had the same signal: from a service manager, or a Ctrl-C in mid-spawn."""
    deadline = time.monotonic() + _STOP_ARRIVES_SECONDS
    while (fault := attempt.reason_to_stop()) is None and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return fault


def _send(job: Job, operation: TerminalOperation, attempt: Attempt) -> None:
    if not job.takes_input:
        message = 'the job has ended, or was started without "interactive": true'
        raise NoResult(Fault("job_takes_no_input", message), no_effect=True)
    patience = within_timeout(operation.timeout_ms, attempt.reason_to_stop)
    attempt.begin()
    job.send(operation.stdin(), attempt.secrets)
    while job.has_unsent_input and job.takes_input:
        if fault := patience():
            raise NoResult(fault, no_effect=False)
        time.sleep(POLL_SECONDS)
    if job.lost_input:
        raise NoResult(Fault("job_takes_no_input", "the job stopped reading"), no_effect=False)
