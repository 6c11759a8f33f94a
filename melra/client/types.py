"""The JSON that `MelraClient` returns, for annotations. A server may add keys."""

from typing import Any, Literal, NotRequired, TypedDict

__all__ = [
    "AdvanceResult",
    "Approval",
    "Capabilities",
    "Certificate",
    "Contract",
    "Event",
    "Evidence",
    "ExecuteResult",
    "JudgeResult",
    "Judgement",
    "NextCommand",
    "Node",
    "NodeStatus",
    "PlannedTask",
    "PolicyDecision",
    "Receipt",
    "ReceiptResult",
    "Run",
    "RunStatus",
    "Task",
    "TaskStatus",
]

TaskStatus = Literal[
    "planned",
    "awaiting_approval",
    "running",
    "verifying",
    "waiting_user",
    "verified_success",
    "partial",
    "failed",
    "cancelled",
    "budget_exhausted",
    "policy_blocked",
    "recovery_required",
]
RunStatus = Literal[
    "planned",
    "running",
    "awaiting_approval",
    "awaiting_input",
    "paused",
    "suspended",
    "recovery_required",
    "verified_complete",
    "partially_complete",
    "failed",
    "cancelled",
]
NodeStatus = Literal[
    "pending",
    "ready",
    "awaiting_approval",
    "awaiting_input",
    "running",
    "verifying",
    "verified_complete",
    "skipped",
    "recovery_required",
    "failed",
    "cancelled",
    "compensated",
]
_Effect = Literal["read", "mutate", "destructive"]
_Risk = Literal["low", "medium", "high", "critical"]


class Capabilities(TypedDict):
    product: str
    version: str
    protocolVersion: str
    tools: list[str]
    operations: dict[str, list[str]]
    workflowNodes: list[str]
    customEvidence: list[str]
    policy: dict[str, Any]
    workspace: NotRequired[str]
    evidence: NotRequired[list[str]]
    steps: NotRequired[dict[str, dict[str, Any]]]


class PolicyDecision(TypedDict):
    outcome: Literal["allow", "confirm", "deny"]
    effect: _Effect
    risk: _Risk
    reason: str
    policyVersion: str
    traits: list[str]
    detail: NotRequired[str]
    grant: NotRequired[str]


class Approval(TypedDict):
    approvalId: str
    taskId: str
    expiresAt: str
    actionDigest: NotRequired[str]
    phrase: NotRequired[str]


class Contract(TypedDict):
    taskId: str
    identity: dict[str, Any]
    capability: str
    operation: dict[str, Any]
    effect: _Effect
    risk: _Risk
    target: str
    traits: list[str]
    postconditions: list[dict[str, Any]]
    budget: dict[str, int]
    executionGuarantee: Literal["read-only", "at-most-once", "provider-idempotent"]


class Judgement(TypedDict):
    judgementId: str
    expiresAt: str
    taskId: NotRequired[str]
    question: NotRequired[str]


class NextCommand(TypedDict):
    command: str
    why: str
    nodeId: NotRequired[str]
    taskId: NotRequired[str]


class Task(TypedDict):
    id: str
    request: dict[str, Any]
    status: TaskStatus
    policyDecision: PolicyDecision
    receiptIds: list[str]
    createdAt: str
    updatedAt: str
    approval: NotRequired[Approval]
    judgements: NotRequired[list[Judgement]]
    result: NotRequired[dict[str, Any]]
    error: NotRequired[str]
    attempts: NotRequired[int]
    certificateId: NotRequired[str]
    output: NotRequired[dict[str, Any]]
    principal: NotRequired[str]
    interruption: NotRequired[dict[str, Any]]
    workflowId: NotRequired[str]
    nodeId: NotRequired[str]
    next: NotRequired[list[NextCommand]]


class PlannedTask(Task):
    contract: Contract


class Evidence(TypedDict):
    type: str
    passed: bool
    summary: str
    strength: Literal["execution", "state", "independent", "semantic", "attested"]
    source: NotRequired[str]
    digest: NotRequired[str]
    inconclusive: NotRequired[bool]


class Receipt(TypedDict):
    schemaVersion: str
    receiptId: str
    taskId: str
    capability: str
    principal: str
    effect: _Effect
    policyDecision: PolicyDecision
    target: str
    inputDigest: str
    startedAt: str
    endedAt: str
    success: bool
    observedEffect: dict[str, Any]
    evidence: list[Evidence]
    redactions: list[str]
    mode: str
    sandbox: str
    status: NotRequired[TaskStatus]
    approval: NotRequired[dict[str, str]]
    reconciled: NotRequired[bool]
    resolvedBy: NotRequired[str]
    error: NotRequired[str]


class Certificate(TypedDict):
    schemaVersion: str
    certificateId: str
    taskId: str
    goal: str
    result: str
    policyVersion: str
    receiptIds: list[str]
    receiptDigests: list[str]
    evidence: list[Evidence]
    executedBy: str
    createdAt: str
    digest: str


class JudgeResult(TypedDict):
    task: Task
    certificate: NotRequired[Certificate]


class ExecuteResult(TypedDict):
    task: Task
    output: NotRequired[dict[str, Any]]
    receipt: NotRequired[Receipt]
    certificate: NotRequired[Certificate]


class ReceiptResult(TypedDict):
    receipts: list[Receipt]
    certificate: NotRequired[Certificate]


class Node(TypedDict):
    status: NodeStatus
    taskIds: list[str]
    type: NotRequired[str]
    wakeAt: NotRequired[str]
    approval: NotRequired[Approval]
    judgements: NotRequired[list[Judgement]]
    iterations: NotRequired[int]
    prompt: NotRequired[str]
    choices: NotRequired[list[str]]
    error: NotRequired[str]


class Run(TypedDict):
    schemaVersion: str
    id: str
    name: str
    definitionId: str
    definitionVersion: int
    status: RunStatus
    stateVersion: int
    nodes: dict[str, Node]
    traceId: str
    createdAt: str
    updatedAt: str
    error: NotRequired[str]
    outputs: NotRequired[dict[str, Any]]
    outputErrors: NotRequired[dict[str, str]]
    workspace: NotRequired[str]
    wakeAt: NotRequired[str]
    next: NotRequired[list[NextCommand]]


class Event(TypedDict):
    schemaVersion: str
    id: str
    aggregateId: str
    sequence: int
    traceId: str
    type: str
    data: dict[str, Any]
    occurredAt: str


class AdvanceResult(TypedDict):
    run: Run
    tasks: list[Task]
    events: list[Event]
    truncated: NotRequired[bool]
