"""Making a fork: the commands that give a new run what its source has done."""

from collections.abc import Iterable, Iterator, Sequence
from shlex import quote

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core import plan
from melra.core.defaults import is_for_defaults, with_defaults
from melra.core.forks import call_at, request_of
from melra.core.machines.node import FINISHED, NodeStatus
from melra.core.machines.task import OPEN, TOOK_EFFECT, TaskStatus
from melra.core.state import Node, State, Task
from melra.core.ties import Fork
from melra.core.values import Effect, Evidence, Place, Strength, derive_id
from melra.errors import NotFound, Refused

_BY = "fork"
_MAX_NAMES_SHOWN = 20


def refuse_unless_forkable(source: State, fork: Fork, relatives: Iterable[State]) -> None:
    run, name = source.the_run(), quote(source.id)
    if not run.has_ended:
        raise Refused(
            "workflow_not_forkable",
            f"run {source.id} is {run.status}, and it and its fork would both make the changes "
            f"that are still to come. Let it end, or first: melra workflow cancel {name}",
        )
    nodes = [node.id for node in source.nodes.values() if not node.is_compensation]
    if fork.at not in nodes:
        some = ", ".join(nodes[:_MAX_NAMES_SHOWN]) or "none"
        raise NotFound("node_not_found", f"run {source.id} has no node {fork.at!r}. It has: {some}")
    if doubt := unsettled_change(source):
        raise Refused(
            "workflow_not_forkable",
            f"task {doubt.id} of run {source.id} is {doubt.status}, so nobody knows whether a "
            f"fork would repeat it. Settle it first; see `melra inspect {doubt.id}`",
        )
    before = _before(source, fork)
    if undone := next((each for each in _undone(source) if each in before), None):
        raise Refused(
            "workflow_not_forkable",
            f"{undone} has been undone, so its result no longer stands. Fork at it, or before it",
        )
    later = {each.node_id for each in _later_precedents(source, before, relatives)}
    if strays := [each for each in fork.repeat if each not in later]:
        raise Refused(
            "node_not_repeatable",
            f"repeat takes changes that took effect from {fork.at} on, and {strays[0]} is not one. "
            f"Those are: {', '.join(sorted(later)[:_MAX_NAMES_SHOWN]) or 'none'}",
        )


def creation(
    source: State,
    fork: Fork,
    trace_id: str,
    added: Sequence[ev.NodeAdded],
    relatives: Iterable[State],
) -> list[cmd.Command]:
    """`added` are a definition's nodes. A new `trace_id` gives it step keys of its own."""
    run, before = source.the_run(), _before(source, fork)
    place = {"workspace": source.workspace, "sources": source.sources, "host": source.host}
    launch = run.launch and replace(run.launch, is_queued=False, delay_ms=0, reference=None)
    created = replace(
        run.created,
        origin=replace(source.the_origin(), trace_id=trace_id, **place),
        program=run.program and replace(run.program, source=""),
        unattended=False,
        is_local=source.is_local,
        launch=launch,
        parent=None,
        fork=fork,
    )
    earlier = _calls(source, fork, trace_id) if run.is_program else _nodes(source, before, added)
    later = map(cmd.NotePrecedent, _later_precedents(source, before, relatives))
    return [cmd.CreateRun(created), *earlier, *later]


def _before(source: State, fork: Fork) -> dict[str, Node]:
    """What had ended when a body came to that call; in a definition, all that does not need it."""
    run, ended = source.the_run(), (n for n in source.nodes.values() if n.status in FINISHED)
    if run.is_program:
        cut = source.nodes[fork.at].added_sequence
        return {node.id: node for node in ended if node.finished_sequence < cut}
    after, left = {fork.at}, [fork.at]
    while left:
        new = set(run.dependents.get(left.pop(), ())) - after
        after, left = after | new, [*left, *new]
    done = (node for node in ended if node.status is NodeStatus.VERIFIED_COMPLETE)
    return {node.id: node for node in done if node.id not in after}


def _calls(source: State, fork: Fork, trace_id: str) -> Iterator[cmd.Command]:
    """A program's, in the order in which they ended, which is how an async body hears of them."""
    run, cut = source.the_run(), source.nodes[fork.at].added_sequence
    for name, end in run.ends.items():
        if end.sequence >= cut:
            break
        if (node := source.nodes.get(name)) is None:
            yield cmd.FireTimer(name) if name.endswith(")") else cmd.EndMap(name)
        elif not (is_for_defaults(node) and _is_of_a_step(source, node)):
            yield cmd.NotePrecedent(replace(_of_call(source, node), request=None))
            yield cmd.Inherit(Place(name), derive_id(trace_id, f"task {name}"), None, node.plan)
    for item, by_name in run.patches.items():
        decided = (
            ev.PatchDecided(name, item, answer)
            for name, (answer, at) in by_name.items()
            if at < cut
        )
        yield from map(cmd.DecidePatch, decided)
    taken = (n.letter for n in source.nodes.values() if n.letter and n.finished_sequence >= cut)
    for letter in sorted((*taken, *run.inbox.letters.values()), key=lambda each: each.sequence):
        yield cmd.Deliver(ev.MessageDelivered(letter.topic, letter.value, _BY))


def _is_of_a_step(source: State, defaults: Node) -> bool:
    """Then the step's own task is given the value with its defaults."""
    kept = source.nodes.get(defaults.id.partition(":defaults")[0])
    return bool(kept and kept.task_ids)


def _nodes(
    source: State, before: dict[str, Node], added: Sequence[ev.NodeAdded]
) -> Iterator[cmd.Command]:
    """A definition's. Those before the fork go through again, at once, with their results."""
    plans = tuple(_without_waiting(each.plan, before) for each in added)
    yield cmd.AddNodes(plans, {each.plan.id: each.terms for each in added})
    yield cmd.CloseGraph()
    for node in before.values():
        yield from (cmd.NotePrecedent(replace(p, request=None)) for p in _of_tasks(source, node))
        if node.answer:
            yield cmd.Answer(node.id, node.answer, _BY)


def _without_waiting(its_plan: plan.NodePlan, before: dict[str, Node]) -> plan.NodePlan:
    match its_plan:
        case plan.Gate(target=target) if target in before:
            return plan.Checkpoint(its_plan.id, its_plan.depends_on)
        case plan.Sleep() if its_plan.id in before:
            return replace(its_plan, duration_ms=0)
        case plan.Operation() if its_plan.id in before:
            return replace(its_plan, gate=None)
        case _:
            return its_plan


def new_precedents(fork: State, relatives: Iterable[State]) -> list[ev.Precedent]:
    """The changes that they have made, at calls which the fork has yet to make."""
    known, found = fork.the_run().precedents, dict[str, ev.Precedent]()
    made = {each.call for each in _standing_changes(fork)}
    for state in relatives:
        for each in _standing_changes(state):
            if each.run_id == state.id and each.call not in known and each.call not in made:
                found.setdefault(each.call, each)
    return [*found.values()]


def unsettled_change(state: State) -> Task | None:
    return next((t for t in state.tasks.values() if t.status in OPEN and not t.is_read), None)


def _later_precedents(
    source: State, before: dict[str, Node], relatives: Iterable[State]
) -> list[ev.Precedent]:
    """With those that it has from others, since they may be pruned."""
    run = source.the_run()
    unused = (each for call, each in run.precedents.items() if call not in run.inherited)
    found: dict[str, ev.Precedent] = {}
    for each in (*_standing_changes(source), *unused, *new_precedents(source, relatives)):
        if each.node_id not in before and each.request is not None:
            found.setdefault(each.call, each)
    return [*found.values()]


def _standing_changes(state: State) -> Iterator[ev.Precedent]:
    undone = _undone(state)
    for node in state.nodes.values():
        if not (node.is_compensation or node.id in undone):
            yield from _changes_of(state, node)


def _changes_of(state: State, node: Node) -> list[ev.Precedent]:
    if not state.the_run().is_program:
        return [each for each in _of_tasks(state, node) if _has_changed(each.task)]
    if isinstance(node.plan, plan.Spawn | plan.Send):
        return [_of_call(state, node)] if node.status is NodeStatus.VERIFIED_COMPLETE else []
    own = _of_call(state, node) if node.task_ids and node.status in FINISHED else None
    return [own] if own and _has_changed(own.task) else []


def _has_changed(task: ev.SettledTask | None) -> bool:
    if task is None or task.assessment.classification.effect is Effect.READ:
        return False
    return task.settlement.status in TOOK_EFFECT


def _of_call(state: State, node: Node) -> ev.Precedent:
    children, task = state.the_run().children, None
    if node.task_ids:
        task = _settled(
            state, state.tasks[node.task_ids[-1]], state.result_of(with_defaults(state, node))
        )
    child = children.get(node.plan.child_id) if isinstance(node.plan, plan.Spawn) else None
    standing = child.standing if child else node.standing
    head = node.id, node.inherited_from or state.id, node.id, request_of(node.plan), node.plan
    return ev.Precedent(*head, task, node.answer, node.letter, standing, node.error)


def _of_tasks(state: State, node: Node) -> Iterator[ev.Precedent]:
    """A loop has a task at one place for each time round."""
    rounds: dict[Place, int] = {}
    for task in map(state.task, node.task_ids):
        is_last = task.status is TaskStatus.PARTIAL and state.lane_of(task)
        if task.place and (task.status is TaskStatus.VERIFIED_SUCCESS or is_last):
            rounds[task.place] = iteration = rounds.get(task.place, 0) + 1
            maker = state.id if task.attempts else node.inherited_from or state.id
            head = call_at(task.place, iteration), maker, node.id
            yield ev.Precedent(
                *head, state.request_of(task), None, _settled(state, task, task.result)
            )


def _settled(state: State, task: Task, result: bytes | None) -> ev.SettledTask:
    """It uses no grant, since it does nothing."""
    last, assessed = task.settlements[-1].event, task.assessment
    whence = f"inherited from task {task.id} of run {state.id}"
    evidence = (Evidence("inherited", True, whence, Strength.EXECUTION), *last.evidence)
    settlement = replace(
        last, evidence=evidence, result=result or task.result, partial_result=task.partial_result
    )
    ungranted = replace(assessed, decision=replace(assessed.decision, grant=None))
    return ev.SettledTask(task.brief, ungranted, settlement)


def _undone(state: State) -> dict[str, None]:
    """In the order in which they were done."""
    undos = (node for node in state.nodes.values() if node.status is NodeStatus.COMPENSATED)
    return {node.plan.target: None for node in undos if isinstance(node.plan, plan.Compensation)}
