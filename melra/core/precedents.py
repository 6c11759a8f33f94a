"""What has come of a run's calls, in the form in which a fork inherits it."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from melra.core import events as ev
from melra.core import plan
from melra.core.defaults import with_defaults
from melra.core.inheritance import CONTINUATION, call_at, request_of
from melra.core.machines.node import NodeStatus
from melra.core.machines.task import OPEN, TaskStatus
from melra.core.state import Node, State
from melra.core.task import Task
from melra.core.values import Effect, Evidence, Place, Strength


def standing_changes(state: State) -> Iterator[ev.Precedent]:
    """Each that it has made or inherited, or may have made under a step key, and has not undone."""
    gone, run = undone(state), state.the_run()
    if run.successor and not run.ending:
        yield ev.Precedent(f"{state.id} {CONTINUATION}", state.id, CONTINUATION, CONTINUATION, None)
    for node in state.nodes.values():
        if node.is_compensation or node.id in gone:
            continue
        if isinstance(node.plan, plan.Spawn | plan.Send):
            yield from [of_call(state, node)] if node.status is NodeStatus.VERIFIED_COMPLETE else ()
        else:
            tasks = of_tasks(state, node)
            yield from (each for each in tasks if each.step_key or _is_a_change(each))


def new_precedents(fork: State, relatives: Iterable[State]) -> list[ev.Precedent]:
    """The changes that they have made, and that the fork does not know of."""
    known = fork.the_run().inheritance.precedents
    made = (p for state in relatives for p in standing_changes(state) if p.run_id == state.id)
    return [each for each in made if each.id not in known]


def unsettled_change(state: State) -> Task | None:
    return next((t for t in state.tasks.values() if t.status in OPEN and not t.is_read), None)


def undone(state: State) -> dict[str, None]:
    """In the order in which they were done."""
    undos = (node for node in state.nodes.values() if node.status is NodeStatus.COMPENSATED)
    return {node.plan.target: None for node in undos if isinstance(node.plan, plan.Compensation)}


def of_call(state: State, node: Node) -> ev.Precedent:
    """Of a body's call that has ended, in whatever way."""
    if node.task_ids:
        task = state.tasks[node.task_ids[-1]]
        return replace(_of_task(state, node, task, node.id), error=node.error)
    standing = node.standing
    if isinstance(node.plan, plan.Spawn) and not node.error:
        standing = state.the_run().children[node.plan.child_id].standing
    bare = _bare(state, node, node.id, request_of(node.plan), is_inherited=True)
    return replace(
        bare, answer=node.answer, letter=node.letter, standing=standing, error=node.error
    )


def of_tasks(state: State, node: Node) -> Iterator[ev.Precedent]:
    """Those that took effect, or may have. A loop has one at a place for each time round."""
    rounds: dict[Place, int] = {}
    tried: dict[Place, Task] = {}
    for task in map(state.task, node.task_ids):
        assert task.place is not None
        is_last = task.status is TaskStatus.PARTIAL and state.lane_of(task)
        if task.status is TaskStatus.VERIFIED_SUCCESS or is_last:
            rounds[task.place] = rounds.get(task.place, 0) + 1
            tried.pop(task.place, None)
            yield _of_task(state, node, task, call_at(task.place, rounds[task.place]))
        elif task.attempts and task.is_repeatable and not task.is_read:
            tried[task.place] = task
    # That an idempotent change has failed does not prove that it had no effect.
    for place, task in tried.items():
        bare = _bare(state, node, call_at(place, node.iteration), state.request_of(task))
        yield replace(bare, id=f"{bare.id} key", step_key=state.step_keys(place).own)


def _of_task(state: State, node: Node, task: Task, call: str) -> ev.Precedent:
    is_program = state.the_run().is_program
    result = state.result_of(with_defaults(state, node)) if is_program else None
    bare = _bare(state, node, call, state.request_of(task), is_inherited=not task.attempts)
    return replace(bare, task=_settled(state, task, result or task.result))


def _bare(
    state: State, node: Node, call: str, request: bytes | None, *, is_inherited: bool = False
) -> ev.Precedent:
    """One that was inherited keeps its id, so that no fork counts one change as two."""
    run = state.the_run()
    had = run.inheritance.had_by(call) if is_inherited else None
    whose = (had.id, had.run_id) if had else (f"{state.id} {call}", state.id)
    return ev.Precedent(*whose, call, node.id, request, node.plan if run.is_program else None)


def _is_a_change(precedent: ev.Precedent) -> bool:
    task = precedent.task
    return task is not None and task.assessment.classification.effect is not Effect.READ


def _settled(state: State, task: Task, result: bytes | None) -> ev.SettledTask:
    """It uses no grant, since it does nothing."""
    last, assessed = task.settlements[-1].event, task.assessment
    whence = f"inherited from task {task.id} of run {state.id}"
    evidence = (Evidence("inherited", True, whence, Strength.EXECUTION), *last.evidence)
    settlement = replace(last, evidence=evidence, result=result, partial_result=task.partial_result)
    ungranted = replace(assessed, decision=replace(assessed.decision, grant=None))
    return ev.SettledTask(task.brief, ungranted, settlement)
