"""A workflow definition, and its nine kinds of node."""

from typing import Annotated, Literal

from melra.document import MAX_DURATION_MS, MAX_TEXT_CHARS, BadFields, TaggedBy, about, document
from melra.evidence.predicates import Predicate
from melra.spec.request import MAX_PREDICATES, Predicates, Request

MAX_NODES = 100_000
MAX_REQUESTS_IN_A_LIST = 10_000
MAX_ITERATIONS = 10_000
MAX_ANSWER_CHARS = 100_000

Requests = tuple[Request, ...]


@document
class _Node:
    id: str = about(
        "A unique name of letters, digits and `_`; after the first, also `-` and `.`.",
        max_length=200,
        pattern=r"^\w[\w.-]*$",
    )
    depends_on: tuple[str, ...] = about("Nodes that must complete first.", default=())


@document
class OperationNode(_Node):
    """One task."""

    type: Literal["operation"] = "operation"
    request: Request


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


@document
class ParallelNode(_Node):
    """Branches that run together, each of them in order."""

    type: Literal["parallel"]
    branches: tuple[Requests, ...] = about(
        "Lists of requests.", min_length=1, max_length=MAX_REQUESTS_IN_A_LIST
    )


@document
class LoopNode(_Node):
    """Repeats its body until a predicate holds, or a fixed number of times."""

    type: Literal["bounded_loop"]
    body: Requests = about("Run in order.", min_length=1, max_length=MAX_REQUESTS_IN_A_LIST)
    max_iterations: int = about("The most times that the body runs.", ge=1, le=MAX_ITERATIONS)
    until: Predicate | None = about("Tests the last result of each iteration.", default=None)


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


@document
class QuestionNode(_Node):
    """Waits for a person's answer."""

    type: Literal["human_input"]
    prompt: str = about("The question.", min_length=1, max_length=MAX_TEXT_CHARS)
    choices: tuple[str, ...] = about("If given, the only answers.", default=(), max_length=1000)
    max_length: int = about("In characters.", default=1000, ge=1, le=MAX_ANSWER_CHARS)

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


Node = Annotated[
    OperationNode
    | ApprovalNode
    | ConditionNode
    | ParallelNode
    | LoopNode
    | CheckpointNode
    | CompensationNode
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
class Definition:
    schema_version: Literal["1.0.0", "1.1.0"] = about(
        "With 1.0.0 every string is literal. 1.1.0 reserves `${{` for expressions.", default="1.1.0"
    )
    id: str | None = about("Your own label.", default=None, min_length=1, max_length=200)
    version: int = about("Your own number.", default=1, ge=1)
    name: str = about("Shown in lists.", min_length=1, max_length=200)
    description: str | None = about("What it does.", default=None, max_length=MAX_TEXT_CHARS)
    nodes: tuple[Node, ...] = about("In any order.", max_length=MAX_NODES)
    budget: RunBudget = about("Limits on the whole run.", default=RunBudget())
