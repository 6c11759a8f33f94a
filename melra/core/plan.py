"""The plan graph: what each node is to do. Requests and predicates are opaque bytes here.

A node's requests stand in *lanes*. Lanes run side by side; within one, requests run in order.
"""

from bisect import bisect_right
from typing import ClassVar

from melra.core.limits import Launch
from melra.core.values import Program, Reply, Source, Value

Lanes = tuple[tuple[bytes, ...], ...]


class Terms(Value):
    """When a node runs, and what its failure means, beyond `depends_on`."""

    after: tuple[str, ...] = ()  # these only order it
    continues: bool = False  # its failure is not the run's
    expressions: bytes | None = None  # evaluated once, when its turn comes


NO_TERMS = Terms()


class _Plan(Value):
    kind: ClassVar[str]
    id: str
    depends_on: tuple[str, ...]

    @property
    def lanes(self) -> Lanes:
        return ()

    def lane(self, index: int) -> tuple[bytes, ...]:
        return self.lanes[index]

    @property
    def gated(self) -> bool:
        """Whether its task needs approval whatever the policy says."""
        return False


class Operation(_Plan, tag="operation"):
    kind = "operation"
    request: bytes
    gate: str | None = None  # the approval node that asks on its behalf

    @property
    def lanes(self) -> Lanes:
        return ((self.request,),)

    def lane(self, index: int) -> tuple[bytes, ...]:
        return (self.request,)

    @property
    def gated(self) -> bool:
        return self.gate is not None


class Call(_Plan, tag="call"):
    """A step that a program's body called. Its failure is the body's to deal with."""

    kind = "call"
    request: bytes
    is_mutation: bool = False

    @property
    def lanes(self) -> Lanes:
        return ((self.request,),)


class Sleep(_Plan, tag="sleep"):
    kind = "sleep"
    duration_ms: int
    until: int | None = None  # in place of the duration


class Gate(_Plan, tag="approval"):
    kind = "approval"
    target: str


class Condition(_Plan, tag="condition"):
    kind = "condition"
    source: str
    predicates: bytes
    when_true: tuple[bytes, ...]
    when_false: tuple[bytes, ...]

    @property
    def lanes(self) -> Lanes:
        return (self.when_true, self.when_false)


class Parallel(_Plan, tag="parallel"):
    kind = "parallel"
    branches: Lanes

    @property
    def lanes(self) -> Lanes:
        return self.branches


class Loop(_Plan, tag="bounded_loop"):
    kind = "bounded_loop"
    body: tuple[bytes, ...]
    max_iterations: int
    predicates: bytes | None = None

    @property
    def lanes(self) -> Lanes:
        return (self.body,)


class Earlier(Value):
    """A row as it was for an item's first requests, before a retry found it changed."""

    lane: int
    step: int  # the first that it was not for
    item: bytes

    def until(self) -> tuple[int, int]:
        return self.lane, self.step


class Rewind(Value):
    """Where an item goes on from, since its row has changed."""

    lane: int
    step: int
    last_success: str | None


class ForEach(_Plan, tag="for_each"):
    """A lane for each item. They are opened in order, `concurrency` of them at a time."""

    kind = "for_each"
    body: tuple[bytes, ...]
    max_items: int
    concurrency: int
    items: tuple[bytes, ...] = ()
    finishes: bool = False  # an item fails alone, and the node once all have ended
    has_table: bool = False  # which a retry reads again
    keys: tuple[str, ...] = ()  # these two are of each item, if it has one
    lines: tuple[int, ...] = ()
    dropped: tuple[int, ...] = ()  # in order, the items that have left the table
    earlier: tuple[Earlier, ...] = ()  # in order

    def item(self, lane: int, step: int) -> bytes:
        at = bisect_right(self.earlier, (lane, step), key=Earlier.until)
        is_earlier = at < len(self.earlier) and self.earlier[at].lane == lane
        return self.earlier[at].item if is_earlier else self.items[lane]

    def lane(self, index: int) -> tuple[bytes, ...]:
        return self.body


class Checkpoint(_Plan, tag="checkpoint"):
    kind = "checkpoint"


class Compensation(_Plan, tag="compensation"):
    kind = "compensation"
    target: str
    request: bytes
    include_partial: bool = False
    spares_existing: bool = False
    step: int | None = None  # of a for_each's body, to be undone in a lane for each item

    @property
    def lanes(self) -> Lanes:
        return ((self.request,),) if self.step is None else ()

    def lane(self, index: int) -> tuple[bytes, ...]:
        return (self.request,)


class Question(_Plan, tag="human_input"):
    kind = "human_input"
    prompt: str
    max_length: int
    choices: tuple[str, ...] = ()
    timeout_ms: int | None = None
    json_choices: tuple[int, ...] = ()  # the positions of those that are not text

    def accepts(self, text: str) -> bool:
        return (not self.choices or text in self.choices) and len(text) <= self.max_length


class Delegation(_Plan, tag="delegation"):
    kind = "delegation"
    assignee: str
    goal: str
    max_length: int
    predicates: bytes | None = None

    @property
    def prompt(self) -> str:
        return f"{self.assignee}: {self.goal}"


class Spawn(_Plan, tag="spawn"):
    kind = "spawn"
    child_id: str
    source: Source
    definition_id: str
    program: Program
    launch: Launch


class Join(_Plan, tag="join"):
    """A wait for a child's end."""

    kind = "child_result"
    child_id: str


class Send(_Plan, tag="send"):
    kind = "send"
    to: str
    topic: str
    value: Reply
    key: str | None = None


class Receive(_Plan, tag="receive"):
    kind = "receive"
    topics: tuple[str, ...]
    timeout_ms: int | None = None


NodePlan = (
    Operation
    | Call
    | Sleep
    | Gate
    | Condition
    | Parallel
    | Loop
    | ForEach
    | Checkpoint
    | Compensation
    | Question
    | Delegation
    | Spawn
    | Join
    | Send
    | Receive
)
