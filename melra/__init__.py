"""MELRA: a durable workflow engine for steps that must not happen twice.

Each name is imported when it is first used, so that `import melra` costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from melra.errors import (
    Conflict,
    Diverged,
    Fail,
    MelraError,
    NotFound,
    Refused,
    Rejected,
    StepFailed,
    TimedOut,
    UsageError,
)
from melra.version import __version__

__all__ = [
    "Applied",
    "AsyncEngine",
    "AsyncHandle",
    "Child",
    "Conflict",
    "Current",
    "Diverged",
    "Engine",
    "Fail",
    "Handle",
    "Limit",
    "MelraClient",
    "MelraError",
    "Message",
    "NotApplied",
    "NotFound",
    "Notice",
    "RecoveryRequired",
    "Refused",
    "Rejected",
    "Retry",
    "Run",
    "RunFailed",
    "RunNode",
    "Step",
    "StepFailed",
    "TimedOut",
    "Unknown",
    "Update",
    "UsageError",
    "Wait",
    "Workflow",
    "WorkflowName",
    "__version__",
    "ask",
    "continue_as_new",
    "current",
    "effect",
    "emit",
    "idempotent",
    "lifespan",
    "mutation",
    "now",
    "on",
    "patched",
    "prune_transactions",
    "read",
    "receive",
    "register_codec",
    "schedule",
    "send",
    "sleep",
    "spawn",
    "step_key",
    "transaction",
    "verifier",
    "workflow",
]

if TYPE_CHECKING:
    from melra import testing as testing
    from melra.api.embedded.async_engine import AsyncEngine, AsyncHandle
    from melra.api.embedded.engine import Engine, Handle
    from melra.api.embedded.transactions import prune_transactions
    from melra.api.following import Update
    from melra.api.notices.functions import on
    from melra.api.notices.subscribers import Notice
    from melra.client.client import MelraClient
    from melra.effects.python.context import step_key
    from melra.effects.python.findings import Applied, NotApplied, Unknown
    from melra.effects.python.lifespans import lifespan
    from melra.effects.python.limits import Limit
    from melra.effects.python.retrying import Retry
    from melra.evidence.custom import verifier
    from melra.pipeline.callables import Step, Workflow
    from melra.pipeline.children import Child, spawn
    from melra.pipeline.decorators import idempotent, mutation, read, workflow
    from melra.pipeline.histories import continue_as_new
    from melra.pipeline.launching import WorkflowName
    from melra.pipeline.messages import Message, receive, send
    from melra.pipeline.patches import patched
    from melra.pipeline.primitives import ask, effect, now, sleep
    from melra.pipeline.progress import Current, current, emit
    from melra.pipeline.run import RecoveryRequired, Run, RunFailed, RunNode, Wait
    from melra.pipeline.schedules import schedule
    from melra.pipeline.transactions import transaction
    from melra.values.scalars import register_codec
else:
    _MODULES = {
        "api.embedded.async_engine": ("AsyncEngine", "AsyncHandle"),
        "api.embedded.engine": ("Engine", "Handle"),
        "pipeline.run": ("RecoveryRequired", "Run", "RunFailed", "RunNode", "Wait"),
        "api.embedded.transactions": ("prune_transactions",),
        "api.following": ("Update",),
        "api.notices.functions": ("on",),
        "api.notices.subscribers": ("Notice",),
        "pipeline.children": ("Child", "spawn"),
        "pipeline.histories": ("continue_as_new",),
        "pipeline.messages": ("Message", "receive", "send"),
        "pipeline.patches": ("patched",),
        "pipeline.progress": ("Current", "current", "emit"),
        "client.client": ("MelraClient",),
        "evidence.custom": ("verifier",),
        "pipeline.callables": ("Step", "Workflow"),
        "effects.python.context": ("step_key",),
        "pipeline.decorators": ("idempotent", "mutation", "read", "workflow"),
        "effects.python.findings": ("Applied", "NotApplied", "Unknown"),
        "effects.python.retrying": ("Retry",),
        "effects.python.lifespans": ("lifespan",),
        "effects.python.limits": ("Limit",),
        "pipeline.launching": ("WorkflowName",),
        "pipeline.primitives": ("ask", "effect", "now", "sleep"),
        "pipeline.schedules": ("schedule",),
        "pipeline.transactions": ("transaction",),
        "values.scalars": ("register_codec",),
    }

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                found = globals()[name] = getattr(import_module(f"melra.{module}"), name)
                return found
        if name == "testing":
            return import_module("melra.testing")
        kinds = "; say how it may be repeated, with read, idempotent or mutation"
        raise AttributeError(
            f"module 'melra' has no attribute {name!r}" + kinds * (name in ("step", "task"))
        )

    def __dir__() -> list[str]:
        return list(__all__)
