"""What this engine can do, and under which policy. It names no secret."""

from typing import get_args

from melra.core.values import Mode
from melra.effects.operations import Operation
from melra.effects.python.functions import exposed_steps
from melra.effects.terminal.launch import sandbox_for
from melra.engine.runtime import Runtime
from melra.evidence.custom import verifier_names
from melra.evidence.predicates import Predicate
from melra.shown import Json
from melra.spec.definition import Node
from melra.spec.shapes import fields, members
from melra.version import __version__


def capabilities(runtime: Runtime, workspace: str) -> Json:
    policy = runtime.policies.current()
    sandbox = sandbox_for(runtime.policies.workspace(workspace, policy))
    actions = {kind: get_args(fields(each)["action"]) for kind, each in members(Operation).items()}
    return {
        "product": "MELRA",
        "version": __version__,
        "workspace": workspace,
        "operations": {kind: list(names) for kind, names in actions.items()},
        "workflowNodes": list(members(Node)),
        "evidence": list(members(Predicate)),
        "customEvidence": verifier_names(),
        "steps": {name: describe() for name, describe in exposed_steps().items()},
        "policy": {
            "version": policy.version,
            "mode": runtime.settings.mode,
            "approvals": "operator" if runtime.settings.mode is Mode.ENFORCED else "phrase",
            "sandbox": sandbox.name if sandbox else "none",
            "mutations": policy.mutations,
            "allowedCommands": list(policy.allowed_commands),
            "allowedDomains": list(policy.allowed_domains),
            "allowLocalhost": policy.allow_localhost,
            "deniedTraits": list(policy.denied_traits),
            "approvalTtlMs": policy.approval_ttl_ms,
            "maxFileBytes": policy.max_file_bytes,
        },
    }
