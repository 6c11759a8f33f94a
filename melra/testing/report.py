"""What a crash test found, in words that tell the author what to change."""

from dataclasses import asdict, dataclass, field
from typing import Any

from melra.document import camel_case
from melra.testing.orders import Ending, Interrupted, Recovery
from melra.testing.points import CrashPoint

_BODY = "the workflow's body"
_TAKE_FROM_A_STEP = "Take the time, random values and anything else that varies from a step"


@dataclass(frozen=True)
class Finding:
    kind: str
    node: str
    crash_point: str
    detail: str


@dataclass
class CrashReport:
    """`parks` explains each node that parked. Parking is safe, so those are not findings."""

    crash_points: int = 0
    completed: int = 0
    parked: int = 0
    findings: list[Finding] = field(default_factory=list)
    parks: list[Finding] = field(default_factory=list)
    untried: int = 0
    status: str = ""  # of the undisturbed run, which every trial is held to
    error: str | None = None
    not_compared: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        """As `melra crashtest` prints it."""
        return asdict(self, dict_factory=lambda pairs: {camel_case(k): v for k, v in pairs})

    def __getitem__(self, key: str) -> Any:
        return self.as_json()[key]


def note(findings: list[Finding], finding: Finding) -> None:
    """Several crash points show one fault, and the first says enough."""
    if not any((each.kind, each.node) == (finding.kind, finding.node) for each in findings):
        findings.append(finding)


def explain_difference(point: CrashPoint, ending: Ending, difference: str) -> Finding:
    # Where several were interrupted, the one at the crash point is the likeliest cause.
    suspects = sorted(ending.interrupted, key=lambda each: (each.node != point.place, each.is_read))
    if not suspects:
        remedy = "Move anything in the body that changes or reads the world into a step"
        detail = f"no step was interrupted, yet after the resume {difference}. {remedy}"
        return Finding("outcome_differs", _suspect(point), str(point), detail)
    kind, what, remedy = _diagnosis(suspects[0])
    if others := ", ".join(each.node for each in suspects[1:]):
        remedy += f". Also interrupted, and so also suspect: {others}"
    return Finding(kind, suspects[0].node, str(point), f"{what}, and then {difference}. {remedy}")


def explain_stop(point: CrashPoint, ending: Ending) -> Finding:
    """For a resumed run that neither ended nor parked."""
    code, message = ending.error or ("", f"it is {ending.status} at {', '.join(ending.waits)}")
    if code == "workflow_diverged":
        detail = f"on resume the body did not make the same calls: {message}"
        return Finding("body_not_deterministic", _body(ending.last_driven), str(point), detail)
    if code == "result_lost":
        remedy = "Have its `check` return Applied with the value that the step returns"
        return Finding("check_lies", _suspect(point), str(point), f"{message}. {remedy}")
    remedy = "A resume is a new process, so nothing may rest on what a step left in memory"
    return Finding("resume_fails", _suspect(point), str(point), f"{message}. {remedy}")


def explain_changed_result(point: CrashPoint) -> Finding:
    detail = f"replayed over the same steps, it returned something else. {_TAKE_FROM_A_STEP}"
    return Finding("body_not_deterministic", _body(point.run), str(point), detail)


def explain_parks(point: CrashPoint, ending: Ending) -> list[Finding]:
    parked = [each for each in ending.interrupted if each.recovery is Recovery.PARKED]
    lost = "it tests a result that was lost in the crash, which a person must supply"
    return [
        Finding("parks", each.node, str(point), f"{each.why}. {_against_parking(each)}")
        for each in parked
    ] or [Finding("parks", node, str(point), lost) for node in ending.waits[:1]]


def _body(run: str) -> str:
    return f"the body of {run}" if run else _BODY


def _suspect(point: CrashPoint) -> str:
    return point.place if point.node else _body(point.run)


def _against_parking(task: Interrupted) -> str:
    if task.is_step:
        return "A `check` that can answer would let the run go on by itself"
    return "`reconciliation` evidence settles it if it landed; otherwise a person must"


def _diagnosis(task: Interrupted) -> tuple[str, str, str]:
    if task.recovery is Recovery.REPEATED:
        marked = "a read" if task.is_read else "idempotent"
        remedy = "Make it a @melra.mutation with a `check`, or make a repeat harmless"
        return "not_repeatable", f"it ran again, since it is marked as {marked}", remedy
    if not task.is_step:
        remedy = "Give it `reconciliation` that holds only once all of the effect has landed"
        return "evidence_misleads", f"it was {task.recovery}", remedy
    if task.recovery is Recovery.FOUND_APPLIED:
        remedy = "Return Applied only once all of it has landed, with the value the step returns"
        return "check_lies", "its check said Applied", remedy
    remedy = "Return NotApplied only if it did not land and no longer can; otherwise Unknown"
    return "check_lies", "its check said NotApplied, so it ran again", remedy
