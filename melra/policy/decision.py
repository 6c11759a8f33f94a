"""The rules, in the order that they are tried. The first denial wins."""

from urllib.parse import urlsplit

from melra.core.values import Classification, Decision, Effect, Ruling, Value
from melra.policy.destinations import refusal_of_host
from melra.policy.grants import Denial, Usage, find_grant
from melra.policy.model import Policy
from melra.policy.patterns import covers

COMMAND_PREFIX = "command:"
LOCAL_PRINCIPAL = "agent:local"  # who acts, unless a request says
SHELLS = (
    *("sh", "bash", "dash", "zsh", "ash", "busybox", "csh", "fish", "ksh", "mksh", "nu", "pwsh"),
    *("rbash", "tcsh", "cmd", "powershell"),
)
# Each of these turns its arguments into a program, or runs one as somebody else.
NEVER_ALLOWED = frozenset({*SHELLS, "doas", "pkexec", "runuser", "su", "sudo"})
_HOW_TO_ALLOW = "add it to the policy file (policy.json in the home), with every other that you use"


class Case(Value):
    """What policy is asked about."""

    operation: Classification
    principal: str = LOCAL_PRINCIPAL
    has_evidence: bool = False
    has_only_questions: bool = False  # all of its declared evidence is `semantic`
    evidence_denial: Denial | None = None  # why one of its predicates may not be tested
    has_constraints: bool = False
    forbidden_effects: tuple[str, ...] = ()
    escape: str | None = None  # how a path in the request leaves the workspace, if one does
    approval: bool | None = None  # what a Python step's author asked for, if they had a say
    is_ungoverned: bool = False  # --unsafe-local


def decision_on(policy: Policy, case: Case, now: int, usage: Usage) -> Decision:
    if case.is_ungoverned:
        return _wave_through(policy, case)
    operation = case.operation
    grant, denial = find_grant(policy, operation, case.principal, now, usage)
    denial = _deny_request(case) or denial or _deny_operation(policy, case) or case.evidence_denial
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


def is_never_allowed(command: str) -> bool:
    return command.rpartition("/")[2].lower().removesuffix(".exe") in NEVER_ALLOWED


def _wave_through(policy: Policy, case: Case) -> Decision:
    """What the request itself rules out still counts, and the home stays out of reach."""
    escape = ("path_outside_workspace", case.escape) if case.escape else None
    if denial := _deny_request(case) or escape:
        return Decision(Ruling.DENY, denial[0], policy.version, denial[1])
    return Decision(Ruling.ALLOW, "unsafe_local", policy.version)


def _deny_request(case: Case) -> Denial | None:
    if case.has_constraints:
        remedy = "remove `constraints`, and use forbiddenEffects, evidence or the policy"
        return "freeform_constraints_not_enforceable", f"free text cannot be enforced; {remedy}"
    if case.operation.effect in case.forbidden_effects:
        effect = case.operation.effect
        return "effect_forbidden_by_request", f"its effect is {effect}, which the request forbids"
    return None


def _deny_operation(policy: Policy, case: Case) -> Denial | None:
    operation = case.operation
    for trait in operation.traits:
        if trait in policy.denied_traits:
            return "trait_denied", f"it has the trait {trait}, which is in deniedTraits"
    if operation.capability.startswith("terminal.") and (denial := _deny_command(policy, case)):
        return denial
    if denial := _deny_destination(policy, operation):
        return denial
    if case.escape:
        return "path_outside_workspace", case.escape
    if operation.effect is Effect.READ:
        return None
    if policy.mutations == "deny":
        return "mutations_disabled", 'it is a change, and the policy says "mutations": "deny"'
    if not case.has_evidence and not operation.checks_end_state:
        example = '{"type": "exit_code", "value": 0}'
        if operation.capability.startswith("http."):
            example = '{"type": "result_equals", "path": "success", "value": true}'
        example = f'"requiredEvidence": [{example}]'
        return "mutation_requires_evidence", f"a change needs evidence, such as {example}"
    if case.has_only_questions and operation.effect is Effect.DESTRUCTIVE:
        remedy = "declare something that can be observed as well, such as file_absent"
        return "mutation_requires_evidence", f"an opinion is not enough to destroy on; {remedy}"
    return None


def _deny_destination(policy: Policy, operation: Classification) -> Denial | None:
    kind = operation.capability.partition(".")[0]
    if kind not in ("http", "browser") or "://" not in operation.target:
        return None
    host = urlsplit(operation.target).hostname or ""
    refusal = refusal_of_host(policy, host)
    return (f"{kind}_domain_not_allowed", f"{host} {refusal}") if refusal else None


def _deny_command(policy: Policy, case: Case) -> Denial | None:
    if not case.operation.target.startswith(COMMAND_PREFIX):
        return None
    name = case.operation.target.removeprefix(COMMAND_PREFIX)
    if is_never_allowed(name):
        remedy = "name the program itself, with its arguments in `args`"
        return "command_not_allowlisted", f"{name!r} is never allowed, even if listed; {remedy}"
    if name not in policy.allowed_commands:
        remedy = "put its arguments in `args`" if " " in name else _how_to_allow(policy, name)
        return "command_not_allowlisted", f"{name!r} is not in allowedCommands; {remedy}"
    if policy.sandbox == "required" and case.operation.sandbox is None:
        remedy = '`melra doctor` says how to get one; or set "sandbox": "off" in the policy'
        return "sandbox_unavailable", f"a sandbox is required, and none works here. {remedy}"
    return None


def _how_to_allow(policy: Policy, name: str) -> str:
    if not policy.has_default_commands or policy.capabilities or policy.mutations == "deny":
        return _HOW_TO_ALLOW
    return f"in a definition's file write `needs: {{commands: [{name}]}}`, or {_HOW_TO_ALLOW}"
