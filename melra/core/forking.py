"""Making a fork: the commands that give a new run what its source has done."""

from collections.abc import Iterable, Iterator, Sequence
from shlex import quote

from msgspec.structs import replace

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core import plan
from melra.core.defaults import is_for_defaults
from melra.core.inbox import sender_name
from melra.core.machines.node import FINISHED, NodeStatus
from melra.core.machines.run import RunStatus
from melra.core.precedents import (
    new_precedents,
    of_call,
    of_tasks,
    standing_changes,
    undone,
    unsettled_change,
)
from melra.core.state import Node, State
from melra.core.ties import Fork
from melra.core.values import Place, derive_id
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
    before = before_fork(source, fork)
    if gone := next((each for each in undone(source) if each in before), None):
        raise Refused(
            "workflow_not_forkable",
            f"{gone} has been undone, so its result no longer stands. Fork at it, or before it",
        )
    _refuse_to_inherit_a_failure(source, fork)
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
    run, before = source.the_run(), before_fork(source, fork)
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
    earlier = _calls(source, fork, trace_id) if run.is_program else _nodes(source, fork, added)
    later = map(cmd.NotePrecedent, _later_precedents(source, before, relatives))
    return [cmd.CreateRun(created), *earlier, *later]


def _refuse_to_inherit_a_failure(source: State, fork: Fork) -> None:
    """The fork would fail just as its source did, and that could then no longer be retried."""
    run = source.the_run()
    culprits = map(source.nodes.__getitem__, run.failure.culprits if run.failure else ())
    failed = {each.plan.child_id for each in culprits if isinstance(each.plan, plan.Join)}
    for node in source.nodes.values():
        if not isinstance(node.plan, plan.Spawn) or node.id in fork.repeat or node.error:
            continue
        child_id = node.plan.child_id
        status = run.children[child_id].standing.status if child_id in run.children else None
        if child_id in failed or (source.is_cancelled and status is RunStatus.CANCELLED):
            remedy = (
                f"Retry {source.id}, which retries its child"
                if child_id in failed
                else "Fork the child"
            )
            raise Refused(
                "workflow_not_forkable",
                f"the child {child_id} has ended as {status}, which a fork would only inherit. "
                f"{remedy}; or, to make all of the child's changes again, fork at {node.id} or "
                "before, and name that in repeat",
            )


def before_fork(source: State, fork: Fork) -> dict[str, Node]:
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
            yield cmd.NotePrecedent(replace(of_call(source, node), is_before=True))
            yield cmd.Inherit(Place(name), derive_id(trace_id, f"task {name}"), None, node.plan)
    # All of them, or the new way would make a change that the old way has made.
    for item, by_name in run.patches.items():
        yield from (cmd.DecidePatch(ev.PatchDecided(n, item, was)) for n, was in by_name.items())
    yield from map(cmd.Deliver, _messages(source, fork, cut))


def _messages(source: State, fork: Fork, cut: int) -> Iterator[ev.MessageDelivered]:
    """Those that it took from there on, or never took. A child that is repeated sends its own."""
    taken = [n for n in source.nodes.values() if n.letter and n.finished_sequence >= cut]
    taken.sort(key=lambda node: node.finished_sequence)
    # One that was inherited came before all of its own, and has its place in another log.
    inherited = (n.letter for n in taken if n.letter and n.inherited_from)
    own = [n.letter for n in taken if n.letter and not n.inherited_from]
    own += source.the_run().inbox.letters.values()
    plans = (source.nodes[each].plan for each in fork.repeat if each in source.nodes)
    repeated = {sender_name(each.child_id) for each in plans if isinstance(each, plan.Spawn)}
    for letter in (*inherited, *sorted(own, key=lambda each: each.sequence)):
        if letter.by not in repeated:
            yield ev.MessageDelivered(letter.topic, letter.value, letter.by, letter.key)


def _is_of_a_step(source: State, defaults: Node) -> bool:
    """Then the step's own task is given the value with its defaults."""
    kept = source.nodes.get(defaults.id.partition(":defaults")[0])
    return bool(kept and kept.task_ids)


def _nodes(source: State, fork: Fork, added: Sequence[ev.NodeAdded]) -> Iterator[cmd.Command]:
    """A definition's. Those before the fork go through again, at once, with their results."""
    before, plans = before_fork(source, fork), [_with_its_table(source, e.plan) for e in added]
    yield cmd.AddNodes(tuple(plans), {each.plan.id: each.terms for each in added})
    yield cmd.CloseGraph()
    # Only afterwards, since a fork of this one needs them as they were.
    yield from map(cmd.ReplacePlan, filter(None, (_without_waiting(e.plan, before) for e in added)))
    for node in before.values():
        yield from (
            cmd.NotePrecedent(replace(p, is_before=True)) for p in of_tasks(source, node) if p.task
        )
        if node.answer and not node.letter:
            yield cmd.Answer(node.id, node.answer, _BY)
    yield from map(cmd.Deliver, _messages(source, fork, 0))


def _with_its_table(source: State, its_plan: plan.NodePlan) -> plan.NodePlan:
    """An item is matched with its precedent by position, which the file may no longer give."""
    has_table = isinstance(its_plan, plan.ForEach) and its_plan.has_table
    return source.nodes[its_plan.id].plan if has_table else its_plan


def _without_waiting(its_plan: plan.NodePlan, before: dict[str, Node]) -> plan.NodePlan | None:
    match its_plan:
        case plan.Gate(target=target) if target in before:
            return plan.Checkpoint(its_plan.id, its_plan.depends_on)
        case plan.Sleep() if its_plan.id in before:
            return replace(its_plan, duration_ms=0, until=None)
        case plan.Operation(gate=str()) if its_plan.id in before:
            return replace(its_plan, gate=None)
        case _:
            return None


def _later_precedents(
    source: State, before: dict[str, Node], relatives: Iterable[State]
) -> list[ev.Precedent]:
    """With those that it has from others and has not used, since they may be pruned."""
    unused = source.the_run().inheritance.unused()
    later = (each for each in standing_changes(source) if each.node_id not in before)
    return [*later, *unused, *new_precedents(source, relatives)]
