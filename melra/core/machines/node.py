"""The life of a node.

A node becomes `ready` when the last node that it waits for has ended, or `skipped` if one that it
depends on did not complete. From then on its status sums up its tasks: it is `running`
while any of them can proceed, and otherwise shows what it waits for.

A compensation stays `pending` until the run winds down. It then ends `compensated` or `skipped`.

`workflow retry` is the only way out of an ending, but for a call that a body has cancelled, and
makes again once its code has changed; and for a receive that a body cancelled before it had heard
of its message, which goes back into the inbox.
"""

from enum import StrEnum

from melra.core.machines.table import Machine, Move


class NodeStatus(StrEnum):
    PENDING = "pending"
    READY = "ready"
    AWAITING_APPROVAL = "awaiting_approval"
    AWAITING_INPUT = "awaiting_input"
    RUNNING = "running"
    VERIFYING = "verifying"
    VERIFIED_COMPLETE = "verified_complete"
    SKIPPED = "skipped"
    RECOVERY_REQUIRED = "recovery_required"
    FAILED = "failed"
    CANCELLED = "cancelled"
    COMPENSATED = "compensated"


_S = NodeStatus
_READY, _RUNNING, _VERIFYING = _S.READY, _S.RUNNING, _S.VERIFYING
_APPROVAL, _INPUT, _PARKED = _S.AWAITING_APPROVAL, _S.AWAITING_INPUT, _S.RECOVERY_REQUIRED

PROCEEDING = (_READY, _RUNNING, _VERIFYING)
WAITING = (_APPROVAL, _INPUT, _PARKED)
ACTIVE = (*PROCEEDING, *WAITING)
FINISHED = (_S.VERIFIED_COMPLETE, _S.FAILED)  # a call has a result or a failure to give

# These two moves follow from other events, and are not stored as events of their own.
UNBLOCKED = "dependencies complete"
_STARTED = "task.started"
_CHANGED, _PUT_BACK = "workflow.node_changed", "workflow.message_put_back"

# fmt: off
NODE = Machine("node", _S.PENDING, [
    Move(UNBLOCKED, [_S.PENDING],                        _READY,     "unblocked"),
    Move(_CHANGED,  [_S.PENDING],                        _READY,     "its turn"),
    Move(_CHANGED,  WAITING,                             _READY,     "wait over"),
    Move(_STARTED,  [_READY, _APPROVAL],                 _RUNNING,   "task starts"),
    Move(_CHANGED,  [_READY, _VERIFYING],                _RUNNING,   "goes on"),
    Move(_CHANGED,  [_READY, _RUNNING, _INPUT, _PARKED], _VERIFYING, "checking"),
    Move(_CHANGED,  [*PROCEEDING, _PARKED],              _APPROVAL,  "approval asked"),
    Move(_CHANGED,  [*PROCEEDING, _PARKED, _APPROVAL],   _INPUT,     "question asked"),
    Move(_CHANGED,  [*PROCEEDING, _APPROVAL, _INPUT],    _PARKED,    "needs a person"),

    Move(_CHANGED,  ACTIVE,                                  _S.VERIFIED_COMPLETE, "done"),
    Move(_CHANGED,  ACTIVE,                                  _S.FAILED,            "failed"),
    Move(_CHANGED,  [_S.PENDING, *ACTIVE],                   _S.CANCELLED,         "run stops"),
    Move(_CHANGED,  [_RUNNING, _VERIFYING, _PARKED, _INPUT], _S.COMPENSATED,       "undone"),
    Move(_CHANGED,  [_S.PENDING, _READY],                    _S.SKIPPED,           "not wanted"),
    Move(_PUT_BACK, [_S.VERIFIED_COMPLETE],                  _S.CANCELLED,         "put back"),

    Move(_CHANGED,  [_S.FAILED, _S.CANCELLED],               _READY,               "run retried"),
    Move(_CHANGED,  [_S.SKIPPED, _S.FAILED, _S.CANCELLED],   _S.PENDING,           "run retried"),
])
# fmt: on
