import time
from collections.abc import Sequence
from pathlib import Path

from melra.core.values import Cause, Classification, Effect, Evidence, Fault, Risk, Strength
from melra.effects.adapter import Adapter, Classified, NoResult, Notes
from melra.effects.attempt import Attempt
from melra.effects.sandbox.refusals import UNREACHABLE
from melra.effects.terminal import readonly
from melra.effects.terminal.jobs import Job
from melra.effects.terminal.launch import find_program, launch, sandbox_for, traits_in
from melra.effects.terminal.model import SPAWNING, TerminalOperation
from melra.effects.terminal.process import POLL_SECONDS, explained
from melra.effects.terminal.traits import destroys
from melra.evidence.lookup import Result
from melra.evidence.predicates import ExitCode, Predicate
from melra.evidence.verifiers import verify
from melra.policy.decision import COMMAND_PREFIX
from melra.workspace import OutsideWorkspace, Workspace

MAX_JOBS = 64
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_STOP_ARRIVES_SECONDS = 0.5


class TerminalAdapter(Adapter[TerminalOperation]):
    def __init__(self, *, long_lived: bool) -> None:
        super().__init__(long_lived=long_lived)
        self._jobs: dict[tuple[str | None, str | None], Job] = {}  # by client, and id

    def refusal(self, operation: TerminalOperation) -> Fault | None:
        if operation.action == "start" and not self.long_lived:
            message = "a background job would end with this command; use the action `run`"
            return Fault("background_job_refused", message)
        return None

    def classify(self, operation: TerminalOperation, workspace: Workspace) -> Classified:
        capability = f"terminal.{operation.action}"
        if operation.action not in SPAWNING:
            looks = operation.action in ("status", "output")
            effect, risk = (Effect.READ, Risk.LOW) if looks else (Effect.MUTATE, Risk.MEDIUM)
            return Classified(Classification(capability, f"job:{operation.job_id}", effect, risk))

        command, args, escape = operation.command or "", operation.args, None
        try:
            is_read = _only_reads(operation, workspace)
        except OutsideWorkspace as outside:
            is_read, escape = readonly.paths_read(command, args) is not None, outside.message
        traits = () if is_read else traits_in(workspace, operation)
        if is_read:
            effect, risk = Effect.READ, Risk.LOW
        elif destroys(command, args):
            effect, risk = Effect.DESTRUCTIVE, Risk.CRITICAL if traits else Risk.HIGH
        else:
            effect, risk = Effect.MUTATE, Risk.HIGH if traits else Risk.MEDIUM
        target, sandbox = COMMAND_PREFIX + command, sandbox_for(workspace)
        name = sandbox.name if sandbox else None
        return Classified(
            Classification(capability, target, effect, risk, traits, sandbox=name), escape
        )

    def perform(
        self, operation: TerminalOperation, workspace: Workspace, attempt: Attempt
    ) -> Result:
        if operation.action == "run":
            return _run(operation, workspace, attempt)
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
        own = [] if expected else [verify(ExitCode(type="exit_code", value=0), result, workspace)]
        if (refusal := result.get("sandboxRefusal")) and result["exitCode"] not in expected:
            own.append(Evidence("sandbox", False, refusal, Strength.EXECUTION))
        return own

    def close(self) -> None:
        while self._jobs:
            self._jobs.popitem()[1].stop()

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
        process, bounds = launch(operation, workspace, attempt)
        self._jobs[attempt.tenant.client, attempt.task_id] = Job(process, bounds)
        started = {"started": True, "jobId": attempt.task_id, "pid": process.pid}
        return started | ({"sandboxNote": UNREACHABLE} if bounds and not bounds.network else {})


def _only_reads(operation: TerminalOperation, workspace: Workspace) -> bool:
    command, args = operation.command or "", operation.args
    cwd = workspace.resolve(operation.cwd or ".")
    named = readonly.paths_read(command, args)
    if named is None:
        return False
    paths = [workspace.resolve(str(Path(operation.cwd or ".", path))) for path in named]
    if operation.action != "run" or operation.env:
        return False
    shows_contents = command == "git" and args[:1] != ("status",)
    if shows_contents and any(each.is_relative_to(workspace.root) for each in workspace.secrets):
        return False
    if readonly.descends(command, args):
        # Git, given no path, keeps to the files that it tracks.
        searched = paths or ([] if command == "git" else [cwd])
        if any(workspace.holds_protected(path) for path in searched):
            return False
    # A program that tasks can overwrite is not proven by its name.
    program = find_program(command, workspace)
    places = (program.parent, program) if program else ()
    return not any(place.resolve().is_relative_to(workspace.root) for place in places)


def _run(operation: TerminalOperation, workspace: Workspace, attempt: Attempt) -> Result:
    process, bounds = launch(operation, workspace, attempt)
    deadline, fault = time.monotonic() + operation.timeout_ms / 1000, None
    try:
        while fault is None and process.pump():
            fault = attempt.reason_to_stop() or _timeout(operation, deadline)
        if fault:
            process.stop()
    finally:
        process.finish()

    timed_out = fault is not None and (fault.code == "timed_out" or fault.cause is Cause.BUDGET)
    result = {
        "exitCode": process.exit_code,
        "signal": process.signal_name,
        "timedOut": timed_out,
        "stdout": process.stdout.text,
        "stderr": process.stderr.text,
        "truncated": process.stdout.truncated or process.stderr.truncated,
        "success": fault is None and process.exit_code == 0,
        **explained(process, bounds),
    }
    if fault is None and process.signal_name in _STOP_SIGNALS and not attempt.is_change:
        fault = _stop_that_follows(attempt)
    if fault is None and process.signal_name:
        fault = Fault("command_killed", f"{operation.command} was ended by {process.signal_name}")
    if fault:
        raise NoResult(fault, no_effect=False, partial=result)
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
    deadline = time.monotonic() + operation.timeout_ms / 1000
    attempt.begin()
    job.send(operation.stdin())
    while job.has_unsent_input and job.takes_input:
        if fault := attempt.reason_to_stop() or _timeout(operation, deadline):
            raise NoResult(fault, no_effect=False)
        time.sleep(POLL_SECONDS)
    if job.lost_input:
        raise NoResult(Fault("job_takes_no_input", "the job stopped reading"), no_effect=False)


def _timeout(operation: TerminalOperation, deadline: float) -> Fault | None:
    if time.monotonic() < deadline:
        return None
    return Fault("timed_out", f"it ran past its timeoutMs of {operation.timeout_ms}")
