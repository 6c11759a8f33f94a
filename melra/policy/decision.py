"""The rules, in the order that they are tried. The first denial wins."""

from collections.abc import Callable
from dataclasses import dataclass

from melra.core.values import Classification, Decision, Effect, Ruling
from melra.policy.model import Grant, Policy
from melra.policy.patterns import covers, matches

COMMAND_PREFIX = "command:"
# Each of these turns its arguments into a program, or runs one as somebody else.
NEVER_ALLOWED = frozenset(
    {"ash", "bash", "busybox", "cmd", "csh", "dash", "fish", "ksh", "mksh", "nu", "powershell"}
    | {"pwsh", "rbash", "sh", "tcsh", "zsh", "doas", "pkexec", "runuser", "su", "sudo"}
)

_Denial = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Case:
    """What policy is asked about."""

    operation: Classification
    principal: str = "agent:local"
    has_evidence: bool = False
    has_constraints: bool = False
    forbidden_effects: tuple[str, ...] = ()
    escape: str | None = None  # how a path in the request leaves the workspace, if one does
    approval: bool | None = None  # what a Python step's author asked for, if they had a say


def judge(policy: Policy, case: Case, now: int, uses_of: Callable[[str], int]) -> Decision:
    """`uses_of` tells how many tasks a grant has covered so far."""
    operation = case.operation
    grant, denial = _find_grant(policy, case, now, uses_of)
    denial = _deny_request(case) or denial or _deny_operation(policy, case)
    if denial:
        return Decision(Ruling.DENY, denial[0], policy.version, denial[1])

    if case.approval:
        return Decision(Ruling.CONFIRM, "step_requires_approval", policy.version, grant=grant)
    if operation.effect is Effect.READ:
        return Decision(Ruling.ALLOW, "read_only_operation", policy.version, grant=grant)
    if case.approval is False:
        return Decision(Ruling.ALLOW, "called_by_workflow", policy.version, grant=grant)
    for number, rule in enumerate(policy.preapproved):
        if covers(rule.capability, rule.target, operation):
            named = f"preapproved[{number}]: {rule.capability} on {rule.target}"
            return Decision(Ruling.ALLOW, "preapproved", policy.version, named, grant)
    return Decision(Ruling.CONFIRM, "explicit_approval_required", policy.version, grant=grant)


def _deny_request(case: Case) -> _Denial | None:
    if case.has_constraints:
        remedy = "remove `constraints`, and use forbiddenEffects, evidence or the policy"
        return "freeform_constraints_not_enforceable", f"free text cannot be enforced; {remedy}"
    if case.operation.effect in case.forbidden_effects:
        effect = case.operation.effect
        return "effect_forbidden_by_request", f"its effect is {effect}, which the request forbids"
    return None


def _deny_operation(policy: Policy, case: Case) -> _Denial | None:
    operation = case.operation
    for trait in operation.traits:
        if trait in policy.denied_traits:
            return "trait_denied", f"it has the trait {trait}, which is in deniedTraits"
    if operation.capability.startswith("terminal.") and (denial := _deny_command(policy, case)):
        return denial
    if case.escape:
        return "path_outside_workspace", case.escape
    if operation.effect is Effect.READ:
        return None
    if policy.mutations == "deny":
        return "mutations_disabled", 'it is a change, and the policy says "mutations": "deny"'
    if not case.has_evidence and not operation.checks_end_state:
        example = '"requiredEvidence": [{"type": "exit_code", "value": 0}]'
        return "mutation_requires_evidence", f"a change needs evidence, such as {example}"
    return None


def _deny_command(policy: Policy, case: Case) -> _Denial | None:
    if not case.operation.target.startswith(COMMAND_PREFIX):
        return None
    name = case.operation.target.removeprefix(COMMAND_PREFIX)
    if name.rpartition("/")[2].lower().removesuffix(".exe") in NEVER_ALLOWED:
        remedy = "name the program itself, with its arguments in `args`"
        return "command_not_allowlisted", f"{name!r} is never allowed, even if listed; {remedy}"
    if name not in policy.allowed_commands:
        remedy = "put its arguments in `args`" if " " in name else "add it to the policy file"
        return "command_not_allowlisted", f"{name!r} is not in allowedCommands; {remedy}"
    if policy.sandbox == "required":
        return "sandbox_unavailable", 'the policy says "sandbox": "required", and there is none'
    return None


def _find_grant(
    policy: Policy, case: Case, now: int, uses_of: Callable[[str], int]
) -> tuple[str | None, _Denial | None]:
    if not policy.capabilities:
        return None, None
    operation = case.operation
    wanted = f"{operation.capability} ({operation.effect}) on {operation.target}"
    denial = "capability_not_granted", f"no grant in `capabilities` gives {case.principal} {wanted}"
    for grant in policy.capabilities:
        if not _fits(grant, case) or grant.policy_version not in (None, policy.version):
            continue
        if grant.valid_until and grant.valid_until.timestamp() * 1000 <= now:
            denial = "capability_expired", f"grant {grant.id} ended at {grant.valid_until}"
        elif grant.max_operations is not None and uses_of(grant.id) >= grant.max_operations:
            spent = f"grant {grant.id} has used its {grant.max_operations} operations"
            denial = "capability_not_granted", f"{spent}; raise its maxOperations"
        else:
            return grant.id, None
    return None, denial


def _fits(grant: Grant, case: Case) -> bool:
    return (
        covers(grant.capability, grant.target, case.operation)
        and case.operation.effect in grant.effects
        and matches(grant.principal, case.principal)
    )
