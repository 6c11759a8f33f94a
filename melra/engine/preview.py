"""The changes that a run of a definition has yet to make, as far as they are known."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from melra.core import undoing
from melra.core.batches import name_of
from melra.core.machines.node import ACTIVE, NodeStatus
from melra.core.machines.task import TaskStatus
from melra.core.plan import Compensation, Condition, ForEach, Loop, Operation
from melra.core.state import Node, State
from melra.core.values import Classification, Decision, Effect, Place, Ruling
from melra.effects.file.table_model import Table
from melra.engine import ahead, batches
from melra.engine.approved import (
    EVERY_LANE,
    Approved,
    Cover,
    Exactly,
    ForEachItem,
    Sort,
    batch_of,
    digest_of,
    has_its_own_turn,
)
from melra.engine.checker import EvidenceChecker
from melra.engine.foresight import Foresight, Unknown, expressions_in, expressions_of, roots_of
from melra.engine.mending import Item
from melra.engine.owner import widening_of
from melra.engine.prepared import PreparedRequest, decide
from melra.engine.runtime import Runtime
from melra.engine.writers import Writers
from melra.errors import MelraError, Refused
from melra.evidence.redaction import scrub
from melra.spec import secrecy, stored, templates
from melra.spec.request import Request, decode_request
from melra.workspace import Workspace

_ITEMS_SHOWN = 3
_ITEMS_TRIED = 100  # for those few, since a `when` or a bad row may rule some out
_ITEMS_COUNTED = 10_000  # of more, it would take too long to ask each one's `when`
_GRAVITY = {Effect.READ: 0, Effect.MUTATE: 1, Effect.DESTRUCTIVE: 2}

Written = dict[str, Any]  # a request's JSON


class Asking(StrEnum):
    """When a person is asked about a change."""

    NOW = "now"
    IN_ITS_TURN = "in_its_turn"  # as its author wants
    WHEN_KNOWN = "when_known"
    ALREADY = "already"
    NEVER = "never"  # the policy lets it run
    DENIED = "denied"


@dataclass(frozen=True)
class Change:
    place: Place
    asking: Asking
    request: Written  # with any expression that has no value yet, and any secret, as written
    operation: Classification | None = None  # not redacted
    cover: Cover | None = None  # what an approval of it would be for
    awaits: tuple[str, ...] = ()  # the nodes whose results it needs
    writer: str | None = None  # a node that has yet to run, and may change its table
    fault: str | None = None  # why it is denied, or cannot be worked out
    conditions: tuple[str, ...] = ()  # in words
    undoes: str | None = None  # a node
    may_replace: bool = False  # whether a file is in its way is for the run to decide
    is_its_snapshot: bool = False  # it restores a file to what this run found there
    differs: bool = False  # from what was approved at its place
    count: int | None = None  # of a batch's items that are left
    skipped: int = 0  # others that are left, but which its `when` rules out
    samples: dict[int, Written] = field(default_factory=dict)  # by item


@dataclass(frozen=True)
class Preview:
    state: State  # with the items of each for_each that has them already
    workspace: Workspace
    changes: list[Change]  # in an order in which they could run, each undo after its target

    @property
    def asked(self) -> list[Change]:
        return [each for each in self.changes if each.asking is Asking.NOW]

    def undos_of(self, node_id: str) -> "Preview":
        return dataclasses.replace(self, changes=[c for c in self.asked if c.undoes == node_id])

    def approve(self, approved: Approved, by: str) -> None:
        for change in self.asked:
            assert change.cover
            approved.add(self.state, change.place, change.cover, by)


class _Judged(NamedTuple):
    operation: Classification
    decision: Decision
    has_its_own_turn: bool


def preview_of(
    runtime: Runtime, state: State, approved: Approved, secrets: Mapping[str, str]
) -> Preview:
    """Nobody may be driving `state`. It executes nothing, and stores nothing."""
    return _Previewing(runtime, state, approved, secrets).preview()


class _Previewing:
    def __init__(
        self, runtime: Runtime, state: State, approved: Approved, secrets: Mapping[str, str]
    ) -> None:
        self._runtime, self._approved, self._secrets = runtime, approved, secrets
        self._state = replace(state, nodes=dict(state.nodes))
        self._foresight = Foresight(self._state)
        policy, widening = runtime.policies.current(), widening_of(runtime, state)
        self._policy = policy = widening.of(policy) if widening else policy
        self._checker = cache(partial(EvidenceChecker.of, runtime, state.workspace, policy=policy))
        self._skipped: set[str] = set()
        self._without_items: dict[str, Unknown] = {}
        self._touched: set[str] = set()  # the files that the changes so far are to
        self._writers = Writers(state.workspace)

    def preview(self) -> Preview:
        nodes = ahead.nodes_in_order(self._state)
        changes = [each for node in nodes for each in self._of_node(node)]
        return Preview(self._state, self._checker().workspace, changes)

    def _of_node(self, node: Node) -> Iterator[Change]:
        state, plan = self._state, node.plan
        guard = expressions_of(node).when if node.unprepared else None
        is_wanted = self._may_yet_run(node) and self._foresight.holds(guard)
        if is_wanted is False:
            is_complete = node.status is NodeStatus.VERIFIED_COMPLETE
            self._skipped |= set() if is_complete or state.the_run().ending else {node.id}
            return
        if isinstance(plan, ForEach):
            self._give_items(node)
        if batch := batch_of(state, node.id):
            found = (self._of_batch(node, batch, step) for step in range(len(plan.lane(0))))
        else:
            found = (self._of_request(node, place) for place in ahead.places_left(state, node))
        when = () if is_wanted is True else (f"when {guard}",)
        undoes = plan.target if isinstance(plan, Compensation) else None
        for change in filter(None, found):
            conditions = (*when, *_conditions_at(node, change.place))
            fault = change.fault or _fault_of(is_wanted)
            yield dataclasses.replace(change, conditions=conditions, undoes=undoes, fault=fault)
            is_a_read = change.operation and change.operation.effect is Effect.READ
            if not (undoes or is_a_read or change.count == 0):
                self._writers.add(node.id, change.request["operation"])

    def _may_yet_run(self, node: Node) -> bool:
        state, plan, run = self._state, node.plan, self._state.the_run()
        if node.status not in (NodeStatus.PENDING, *ACTIVE) or run.has_ended:
            return False
        if not isinstance(plan, Compensation):
            return not (run.ending or node.doomed) and self._skipped.isdisjoint(plan.depends_on)
        has_work = undoing.has_work(state, plan)
        if run.ending:
            return run.compensate and has_work
        return has_work or plan.target not in self._skipped

    def _give_items(self, node: Node) -> None:
        writer = None

        def read(table: Table, key: str | None) -> list[Item]:
            nonlocal writer
            writer = self._writers.last_of(table)
            return batches.items_of(self._runtime, self._state.workspace, self._policy, table, key)

        found = self._foresight.with_items(node, read)
        if writer:
            self._without_items[node.id] = Unknown(fault=_fault_of(found), writer=writer)
        elif isinstance(found, Unknown):
            self._without_items[node.id] = found
        elif found.has_table and node.unprepared and not found.items:
            self._without_items[node.id] = Unknown(fault="it has no items")
        else:
            self._state.nodes[node.id] = replace(node, plan=found)

    def _of_request(self, node: Node, place: Place) -> Change | None:
        state, template = self._state, self._state.request_at(place)
        task = ahead.unstarted_task(state, place)
        is_its_snapshot = self._restores_its_snapshot(template)
        request = state.request_of(task) if task else self._resolved(place, template)
        if isinstance(request, Unknown):
            if not (is_its_snapshot and (judged := self._like(template))):
                return self._unknown(place, template, request)
            exact, shown = None, self._foresight.sketch(template)
        elif judged := self._judge_stored(request):
            exact, shown = request, stored.as_written(request)
        else:
            return self._unknown(place, template, Unknown())

        operation, asking = judged.operation, _asking([judged], node)
        is_inherited = exact and not node.is_compensation and state.precedent_for(place, exact)
        if asking is None or is_inherited:
            return None
        files = {operation.target, *operation.other_targets}
        is_undecided = not self._touched.isdisjoint(files) or (node.is_compensation and not task)
        may_replace = operation.replaces is not None and (is_undecided or type(node.plan) is Loop)
        if operation.capability.startswith("file.") and not node.is_compensation:
            self._touched |= files
        is_approved = self._approved.approver(state, place, exact or b"", operation) or (
            task and task.status is TaskStatus.PLANNED and task.approval
        )
        return Change(
            place,
            Asking.ALREADY if is_approved and asking is not Asking.DENIED else asking,
            shown,
            operation,
            Exactly(exact, operation, may_replace),
            fault=_denial([judged]),
            may_replace=may_replace,
            is_its_snapshot=is_its_snapshot,
            differs=not is_approved and self._approved.cover_at(state, place) is not None,
        )

    def _resolved(self, place: Place, template: bytes) -> bytes | Unknown:
        read = expressions_in(template)
        varies = self._foresight.reads_its_lane(read) or "index" in roots_of(read)
        if (awaited := self._foresight.awaited(read)) or varies:
            return Unknown(awaited)
        return self._foresight.resolved(place, template)

    def _of_batch(self, node: Node, batch: ForEach, step: int) -> Change | None:
        """Only a few items are filled in, however many there are."""
        state, place = self._state, Place(node.id, EVERY_LANE, step)
        read = expressions_in(template := node.plan.lane(0)[step])
        awaited, lack = self._foresight.awaited(read), self._without_items.get(batch.id)
        if awaited or lack is not None:
            lack = lack or Unknown()
            # What is wrong with the items is said once.
            fault = None if step or node.is_compensation else lack.fault
            lack = Unknown((*lack.awaits, *awaited), fault, lack.writer)
            return self._unknown(place, template, lack)
        left = ahead.items_left(state, node, batch, step)
        wanted = self._wanted(node, left, step)
        if not (wanted if node.is_compensation else left):
            return None
        samples, fault = self._samples(node, batch, wanted, step)
        sketch = self._foresight.sketch(template)
        shown = {at: stored.as_written(each) for at, each in samples.items()}
        judged = [(it, shown[at]) for at in samples if (it := self._judge_stored(samples[at]))]
        if not judged and (like := self._like(template)):
            judged = [(like, sketch)]
        if not (some := [each for each, _ in judged]):
            return self._unknown(place, template, Unknown(fault=fault))
        if (asking := _asking(some, node)) is None and fault is None:
            return None
        asking = asking if asking and wanted else Asking.NEVER

        results = tuple((n.id, n.finished_sequence) for n in self._foresight.nodes_read(read))
        sorts = frozenset(Sort.of(each.operation, request) for each, request in judged)
        cover = ForEachItem(digest_of(batch.items), results, sorts)
        before = self._approved.cover_at(state, place)
        is_approved = isinstance(before, ForEachItem) and before.includes(cover)
        gravest = max((each.operation for each in some), key=lambda its: _GRAVITY[its.effect])
        return Change(
            place,
            Asking.ALREADY if is_approved and asking is Asking.NOW else asking,
            sketch,
            gravest,
            cover,
            fault=(_denial(some) or fault) if wanted else None,
            may_replace=gravest.replaces is not None,
            differs=not is_approved and before is not None,
            count=len(wanted),
            skipped=len(left) - len(wanted),
            samples=shown,
        )

    def _wanted(self, node: Node, left: list[int], step: int) -> list[int]:
        """But for those that a `when` is known to skip, and which so need no undo either."""
        if isinstance(plan := node.plan, Compensation):
            node, step = self._state.nodes[plan.target], plan.step or 0
        guard = _guard_at(node, step)
        if not guard or len(left) > _ITEMS_COUNTED or self._state.the_run().ending:
            return left
        holds = partial(self._foresight.holds, guard)
        return [at for at in left if holds(Place(node.id, at, step)) is not False]

    def _samples(
        self, node: Node, batch: ForEach, left: list[int], step: int
    ) -> tuple[dict[int, bytes], str | None]:
        """With the first fault that was met on the way.

        The items that wait come first, since it is about those that the question arose.
        """
        state, template = self._state, node.plan.lane(0)[step]
        tasks = ((at, ahead.unstarted_task(state, Place(node.id, at, step))) for at in left)
        waiting = (
            (at, state.request_of(task))
            for at, task in tasks
            if task and task.status is TaskStatus.AWAITING_APPROVAL
        )
        samples, first_fault = dict(islice(waiting, _ITEMS_SHOWN)), None
        can_be_filled_in = not self._foresight.reads_its_lane(expressions_in(template))
        for at in left[:_ITEMS_TRIED] if can_be_filled_in else ():
            if len(samples) == _ITEMS_SHOWN:
                break
            place = Place(node.id, at, step)
            is_wanted = self._foresight.holds(_guard_at(node, step), place)
            if at in samples or is_wanted is False:
                continue
            request = self._foresight.resolved(place, template)
            if fault := _fault_of(is_wanted) or _fault_of(request):
                first_fault = first_fault or f"{name_of(batch, at, exact=True)}: {fault}"
            elif isinstance(request, bytes):
                samples[at] = request
        return dict(sorted(samples.items())), first_fault

    def _unknown(self, place: Place, template: bytes, lack: Unknown) -> Change | None:
        like = self._like(template)
        is_a_read = like and _asking([like], self._state.nodes[place.node]) is None
        if is_a_read and (lack.writer or not lack.fault):
            return None
        asking = Asking.NEVER if is_a_read else Asking.WHEN_KNOWN
        sketch, awaits = self._foresight.sketch(template), tuple(dict.fromkeys(lack.awaits))
        return Change(place, asking, sketch, awaits=awaits, writer=lack.writer, fault=lack.fault)

    def _like(self, template: bytes) -> _Judged | None:
        request = self._foresight.likeness(template)
        return self._judge(request) if request else None

    def _judge_stored(self, request: bytes) -> _Judged | None:
        if not stored.is_template(request):
            return self._judge(decode_request(request))
        try:
            return self._judge(secrecy.with_values(request, self._secrets))
        except Refused:  # The drive will say what is wrong with the secret.
            return self._like(request)

    def _judge(self, request: Request) -> _Judged | None:
        """None if this process cannot, as for want of a step's code. Its turn will show that."""
        checker = self._checker(str(request.actor.principal))
        prepared = PreparedRequest.under(checker, self._runtime, request)
        try:
            case = prepared.case()
        except MelraError:
            return None
        decision = decide(prepared.journal, self._policy, case)
        return _Judged(case.operation, decision, has_its_own_turn(prepared))

    def _restores_its_snapshot(self, template: bytes) -> bool:
        """Whether it puts back what this run found at the same path, and needs no other result."""
        match stored.is_template(template) and stored.as_written(template)["operation"]:
            case {"kind": "file", "action": "restore", "content": str(content)}:
                pieces = templates.scan(content)
            case _:
                return False
        match [None if isinstance(each, str) else each.whole_path for each in pieces]:
            case [("nodes", name, "result", "saved")] if name in self._state.nodes:
                source = self._state.nodes[name].plan
            case _:
                return False
        others = expressions_in(template)
        others.remove(*(each for each in pieces if not isinstance(each, str)))
        if not (isinstance(source, Operation) and self._foresight.is_known(others)):
            return False
        taken, put = (self._foresight.sketch(it)["operation"] for it in (source.request, template))
        return bool(taken["action"] == "snapshot" and taken.get("path") == put["path"])


def _asking(some: list[_Judged], node: Node) -> Asking | None:
    """None for reads that nobody need see."""
    rulings = {each.decision.ruling for each in some}
    only_reads = all(each.operation.effect is Effect.READ for each in some)
    if rulings == {Ruling.DENY}:
        return None if only_reads else Asking.DENIED
    if node.plan.gated or any(each.has_its_own_turn for each in some):
        return Asking.IN_ITS_TURN
    if Ruling.CONFIRM in rulings:
        return Asking.NOW
    return None if only_reads else Asking.NEVER


def _denial(some: list[_Judged]) -> str | None:
    denials = (each.decision for each in some if each.decision.ruling is Ruling.DENY)
    return next((scrub(f"{each.reason}: {each.detail}") for each in denials), None)


def _fault_of(found: object) -> str | None:
    return found.fault if isinstance(found, Unknown) else None


def _guard_at(node: Node, step: int) -> str | None:
    guards = expressions_of(node).whens
    return guards[step] if guards else None


def _conditions_at(node: Node, place: Place) -> tuple[str, ...]:
    match node.plan:
        case Condition(source=source) if not node.lanes:
            return (f"if its test of {source} {'fails' if place.lane else 'holds'}",)
        case Loop(max_iterations=most):
            return (f"up to {most - node.iteration + 1:,} times",)
        case ForEach() if guard := _guard_at(node, place.step):
            return (f"when {guard}",)
        case _:
            return ()
