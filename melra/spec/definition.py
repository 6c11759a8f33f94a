"""A workflow definition, and its kinds of node."""

from datetime import datetime
from typing import Annotated, Any, Literal

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, TaggedBy, about, document
from melra.effects.file.table_model import Table
from melra.evidence.predicates import Predicate, Semantic
from melra.policy.needs import Needs
from melra.spec.limit import Limits, limits_on
from melra.spec.request import MAX_PREDICATES, NO_OPINIONS, Predicates, Request
from melra.spec.schedules import Recurrence, faults_of_scheduled

MAX_NODES = 100_000
MAX_REQUESTS_IN_A_LIST = 10_000
MAX_ITERATIONS = 10_000
MAX_ANSWER_CHARS = 100_000
MAX_ITEMS = 1_000_000
MAX_CONCURRENCY = 128
MAX_TIMER_MS = 10 * 365 * MAX_DURATION_MS

NODE_ID = r"^\w[\w.-]*$"
MAX_SECRETS = 100

Requests = tuple[Request, ...]


@document
class _Node:
    id: str = about(
        "A unique name of letters, digits and `_`; after the first, also `-` and `.`.",
        max_length=200,
        pattern=NODE_ID,
    )
    depends_on: tuple[str, ...] = about("Nodes that must complete first.", default=())
    after: tuple[str, ...] = about("Nodes that must end first, in whatever way.", default=())
    when: str | None = about("A JMESPath expression. If it is false, it is skipped.", default=None)
    on_failure: Literal["fail", "continue"] = about("What becomes of the run.", default="fail")


def _refuse_opinions(key: str, *predicates: Predicate | None) -> None:
    if any(isinstance(each, Semantic) for each in predicates):
        raise BadFields({key: f"{NO_OPINIONS}; to ask a person here, use a human_input node"})


@document
class OperationNode(_Node):
    """One task."""

    type: Literal["operation"] = "operation"
    request: Request
    limit: Limits | None = limits_on("each of its requests")


@document
class ApprovalNode(_Node):
    """Collects the approval for a later operation, which then runs in its own turn."""

    type: Literal["approval"]
    for_node_id: str = about("An operation node. It waits for this one.")


@document
class ConditionNode(_Node):
    """Tests a result or an answer once, and runs one of two lists in order."""

    type: Literal["condition"]
    source_node_id: str = about("An operation, human_input or delegation node.")
    predicate: Predicate
    when_true: Requests = about("Run in order.", default=(), max_length=MAX_REQUESTS_IN_A_LIST)
    when_false: Requests = about("Run in order.", default=(), max_length=MAX_REQUESTS_IN_A_LIST)
    limit: Limits | None = limits_on("each of its requests")

    def __post_init__(self) -> None:
        _refuse_opinions("predicate", self.predicate)


@document
class ParallelNode(_Node):
    """Branches that run together, each of them in order."""

    type: Literal["parallel"]
    branches: tuple[Requests, ...] = about(
        "Lists of requests.", min_length=1, max_length=MAX_REQUESTS_IN_A_LIST
    )
    limit: Limits | None = limits_on("each of its requests")


@document
class LoopNode(_Node):
    """Repeats its body until a predicate holds, or a fixed number of times."""

    type: Literal["bounded_loop"]
    body: Requests = about("Run in order.", min_length=1, max_length=MAX_REQUESTS_IN_A_LIST)
    max_iterations: int = about("The most times that the body runs.", ge=1, le=MAX_ITERATIONS)
    until: Predicate | None = about("Tests the last result of each iteration.", default=None)
    limit: Limits | None = limits_on("each of its requests")

    def __post_init__(self) -> None:
        _refuse_opinions("until", self.until)


@document
class ForEachNode(_Node):
    """Runs its body for each `item` and `index` of a list."""

    type: Literal["for_each"]
    items: str | None = about("JMESPath that gives a list, such as inputs.names.", default=None)
    body: Requests = about("Run in order.", min_length=1, max_length=MAX_REQUESTS_IN_A_LIST)
    max_items: int = about("A longer list fails the node.", default=10_000, ge=0, le=MAX_ITEMS)
    concurrency: int = about("Items at a time.", default=8, ge=1, le=MAX_CONCURRENCY)
    limit: Limits | None = limits_on("each of its requests")
    table: Table | None = about("In place of `items`. A retry reads it again.", default=None)
    key: str | None = about("The field that names an item.", default=None, min_length=1)
    finish: bool = about("An item fails alone, and the node once all have ended.", default=False)

    def __post_init__(self) -> None:
        if (self.items is None) == (self.table is None):
            raise BadFields({"items": "give either `items` or `table`"})


@document
class SleepNode(_Node):
    """A timer that outlives the process."""

    type: Literal["sleep"]
    duration_ms: int | None = about(
        "From when its turn comes.", default=None, ge=0, le=MAX_TIMER_MS
    )
    until: datetime | None = about("ISO 8601, with a zone.", default=None)

    def __post_init__(self) -> None:
        if (self.duration_ms is None) == (self.until is None):
            raise BadFields({"durationMs": "give either `durationMs` or `until`"})
        if self.until and self.until.tzinfo is None:
            raise BadFields({"until": "needs a time zone, as in 2030-01-01T00:00:00Z"})
        if self.until and self.until.year >= 9999:
            raise BadFields({"until": "must be before the year 9999"})


@document
class CheckpointNode(_Node):
    """Saves a snapshot of the run."""

    type: Literal["checkpoint"]


@document
class CompensationNode(_Node):
    """Undoes another node if the run fails."""

    type: Literal["compensation"]
    for_node_id: str = about("The node to undo.")
    request: Request
    include_partial: bool = about("Also undo it if it only partly took effect.", default=False)
    spare_existing: bool = about("But not if its check held before it ran.", default=False)
    for_request_id: str | None = about("In a for_each: undo this in each item.", default=None)
    limit: Limits | None = limits_on("each of its requests")


@document
class ReceiveNode(_Node):
    """Waits for a message, as from `melra workflow send`."""

    type: Literal["receive"]
    topic: str = about("The message's.", min_length=1, max_length=200)
    timeout_ms: int | None = about("It fails after that.", default=None, ge=1, le=MAX_TIMER_MS)


@document
class QuestionNode(_Node):
    """Waits for a person's answer."""

    type: Literal["human_input"]
    prompt: str = about("The question.", min_length=1, max_length=MAX_TEXT_CHARS)
    choices: tuple[str, ...] = about("If given, the only answers.", default=(), max_length=1000)
    max_length: int = about("In characters.", default=1000, ge=1, le=MAX_ANSWER_CHARS)
    timeout_ms: int | None = about(
        "With no answer by then, the node fails.", default=None, ge=1, le=MAX_TIMER_MS
    )

    def __post_init__(self) -> None:
        if any(len(choice) > self.max_length for choice in self.choices):
            raise BadFields({"choices": "one is longer than maxLength; raise maxLength"})


@document
class DelegationNode(_Node):
    """Waits for somebody to report that work is done; then the evidence decides."""

    type: Literal["delegation"]
    assignee: str = about("Who is to do it.", min_length=1, max_length=200)
    goal: str = about("What they are to do.", min_length=1, max_length=MAX_TEXT_CHARS)
    required_evidence: Predicates = about("All must hold.", default=(), max_length=MAX_PREDICATES)

    def __post_init__(self) -> None:
        _refuse_opinions("requiredEvidence", *self.required_evidence)


Node = Annotated[
    OperationNode
    | ApprovalNode
    | ConditionNode
    | ParallelNode
    | LoopNode
    | ForEachNode
    | SleepNode
    | CheckpointNode
    | CompensationNode
    | ReceiveNode
    | QuestionNode
    | DelegationNode,
    TaggedBy("type"),
]


@document
class RunBudget:
    max_duration_ms: int | None = about(
        "Bounds the time that the run spends executing.", default=None, ge=1, le=MAX_DURATION_MS
    )


@document
class Input:
    type: Literal["string", "number", "integer", "boolean", "array", "object", "null"] = "string"
    default: Any = about("Without one, the input is required.", default=None)
    description: str | None = about("What it is for.", default=None, max_length=MAX_TEXT_CHARS)
    secret: bool = about("It is only passed on, and is masked in all output.", default=False)

    def __post_init__(self) -> None:
        if self.secret and (self.type != "string" or self.default is not None):
            raise BadFields({"secret": "is for a string with no default; remove one or the other"})


@document
class Definition:
    schema_version: Literal["1.0.0", "1.1.0"] = about(
        "With 1.0.0 every string is literal. 1.1.0 has `${{ }}` expressions.", default="1.1.0"
    )
    id: str | None = about("Your own label.", default=None, min_length=1, max_length=200)
    version: int = about("Your own number.", default=1, ge=1)
    name: str = about("Shown in lists.", min_length=1, max_length=200)
    description: str | None = about("What it does.", default=None, max_length=MAX_TEXT_CHARS)
    inputs: dict[str, Input] | None = about("Values that each run is given, by name.", default=None)
    nodes: tuple[Node, ...] = about(
        "In any order. In a request or a prompt, `${{ }}` holds JMESPath over inputs.NAME, "
        "nodes.ID.result, nodes.ID.status, run.id, item, index and previous. A command's result "
        "has stdout and exitCode, and a file's or an HTTP reply's has content; from_json() parses.",
        max_length=MAX_NODES,
    )
    outputs: dict[str, str] | None = about("Expressions, by name.", default=None)
    budget: RunBudget = about("Limits on the whole run.", default=RunBudget())
    schedule: Recurrence | None = about("Only for `melra worker --schedule`.", default=None)
    limit: Limits | None = limits_on("each run, from its start to its end")
    secrets: tuple[str, ...] = about(
        "Environment variables, read as `${{ secrets.NAME }}`.", default=(), max_length=MAX_SECRETS
    )
    needs: Needs | None = about("What it asks for beyond the policy.", default=None)

    def __post_init__(self) -> None:
        for name in self.secrets:
            if not (name.isascii() and name.isidentifier()):
                raise BadFields({"secrets": "must list the names of environment variables"})
            if (self.inputs or {}).get(name, Input()).secret:
                raise BadFields({"secrets": f"{name!r} is a secret input too; rename one of them"})
        types = {name: each.type for name, each in (self.inputs or {}).items()}
        if self.schedule and (faults := faults_of_scheduled(self.name, types)):
            raise BadFields(faults)
