"""The life of a run.

An unfinished run's status is the first that applies: halted by an operator; `planned`, if
nobody has driven it; `running`, if any node can proceed; then whatever its nodes wait for, the
gravest first.

A run ends only when no change is running or in doubt and its compensation is over. The one
exception is `workflow abandon`. Only `workflow retry` moves a run that has ended.
"""

from enum import StrEnum

from melra.core.machines.table import Machine, Move


class RunStatus(StrEnum):
    PLANNED = "planned"
    RUNNING = "running"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_INPUT = "awaiting_input"
    PAUSED = "paused"
    SUSPENDED = "suspended"
    RECOVERY_REQUIRED = "recovery_required"
    VERIFIED_COMPLETE = "verified_complete"
    PARTIALLY_COMPLETE = "partially_complete"
    FAILED = "failed"
    CANCELLED = "cancelled"


_S = RunStatus
_PLANNED, _RUNNING, _PARKED = _S.PLANNED, _S.RUNNING, _S.RECOVERY_REQUIRED
_APPROVAL, _INPUT = _S.AWAITING_APPROVAL, _S.AWAITING_INPUT

HALTED = (_S.PAUSED, _S.SUSPENDED)
WAITING = (_PARKED, _APPROVAL, _INPUT)
COMPLETE = (_S.VERIFIED_COMPLETE, _S.PARTIALLY_COMPLETE)
ENDED = (*COMPLETE, _S.FAILED, _S.CANCELLED)
_LIVE = (_RUNNING, *WAITING)
_CHANGED = "workflow.status_changed"

# fmt: off
RUN = Machine("run", _PLANNED, [
    Move(_CHANGED, [_PLANNED, *WAITING, *HALTED],           _RUNNING,  "can proceed"),
    Move(_CHANGED, [_RUNNING, _APPROVAL, _INPUT, *HALTED],  _PARKED,   "needs a person"),
    Move(_CHANGED, [_RUNNING, _PARKED, _INPUT, *HALTED],    _APPROVAL, "needs approval"),
    Move(_CHANGED, [_RUNNING, _PARKED, _APPROVAL, *HALTED], _INPUT,    "needs an answer"),

    Move(_CHANGED, [_PLANNED, *_LIVE, _S.SUSPENDED], _S.PAUSED,             "pause"),
    Move(_CHANGED, [_PLANNED, *_LIVE, _S.PAUSED],    _S.SUSPENDED,          "suspend"),
    Move(_CHANGED, HALTED,                           _PLANNED,              "resume"),

    Move(_CHANGED, [*_LIVE, *HALTED],                _S.VERIFIED_COMPLETE,  "all done"),
    Move(_CHANGED, [*_LIVE, *HALTED],                _S.PARTIALLY_COMPLETE, "some failed"),
    Move(_CHANGED, [*_LIVE, *HALTED],                _S.FAILED,             "wound down"),
    Move(_CHANGED, [_PLANNED, *_LIVE, *HALTED],      _S.CANCELLED,          "cancelled"),

    Move(_CHANGED, [_S.FAILED, _S.PARTIALLY_COMPLETE], _RUNNING,            "retry"),
    Move(_CHANGED, [_S.FAILED],                      _S.VERIFIED_COMPLETE,  "retry skips the rest"),
    Move(_CHANGED, [_S.FAILED],                      _S.PARTIALLY_COMPLETE, "retry skips the rest"),
])
# fmt: on
