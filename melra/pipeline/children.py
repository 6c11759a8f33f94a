"""Spawning a child run in a body, and waiting for its result."""

from typing import Any, ParamSpec, overload

from msgspec import json
from msgspec.structs import replace

from melra.core import events as ev
from melra.core import plan
from melra.core.defaults import with_defaults
from melra.core.due import Work
from melra.core.machines.run import COMPLETE
from melra.core.state import Node, Run, State
from melra.core.ties import Parent
from melra.core.values import derive_id
from melra.effects.python.declaration import Declared
from melra.engine.deadlocks import refuse_endless_wait
from melra.engine.jobs import Job
from melra.engine.planner import definition_id_of
from melra.errors import Diverged, Refused, UsageError
from melra.pipeline import programs
from melra.pipeline import run as shown
from melra.pipeline.callables import Workflow
from melra.pipeline.drafts import drafted
from melra.pipeline.launching import WorkflowName
from melra.pipeline.records import recorded_value
from melra.pipeline.scope import Scope, current_scope
from melra.pipeline.waits import TasklessCall

P = ParamSpec("P")


class Child:
    """A run that this one has spawned."""

    def __init__(self, run_id: str, name: str, workflow: Declared | None) -> None:
        self.id: str = run_id
        self._name, self._workflow = name, workflow

    def __repr__(self) -> str:
        return f"<melra child {self.id} of {self._name}>"

    def result(self) -> Any:
        """Waits for its end. It raises `RunFailed` if it has failed or been cancelled."""
        scope = current_scope("Child.result")
        return JoinCall(scope, scope.identify(f"{self._name}.result"), self).made()


@overload
def spawn(workflow: Workflow[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
@overload
def spawn(workflow: str | WorkflowName, /, *args: Any, **kwargs: Any) -> Any: ...
def spawn(workflow: Workflow[..., Any] | str | WorkflowName, /, *args: Any, **kwargs: Any) -> Any:
    """Starts a run of its own for the workflow, exactly once, and gives its `Child` at once."""
    scope = current_scope("melra.spawn")
    wanted = drafted(workflow, args, kwargs, None, is_queued=True)
    key = workflow._key if isinstance(workflow, Workflow) else None
    return SpawnCall(scope, scope.identify(wanted.new.source.name, key), wanted).made()


class SpawnCall(TasklessCall):
    is_mutation = True

    def __init__(self, scope: Scope, node_id: str, wanted: programs.Draft) -> None:
        state, (source, program, _, launch, _) = scope.replay.state, wanted.new
        assert launch
        child_id = derive_id(
            state.the_origin().trace_id, f"child {state.the_run().history} {node_id}"
        )
        self._wanted, self._child_id = wanted, child_id
        head = node_id, (), child_id, source, definition_id_of(source.name)
        super().__init__(scope, node_id, plan.Spawn(*head, program, launch))

    def difference(self, recorded: plan.NodePlan) -> str | None:
        if not isinstance(recorded, plan.Spawn):
            return "something other than a child under that name"
        then, now = recorded.program.arguments, self._wanted.new.program.arguments
        if then == now:
            return None
        if (workflow := self._wanted.workflow) is None or recorded.launch.reference:
            return None if json.decode(then) == json.decode(now) else "different arguments"
        argument = workflow.signature.difference(json.decode(then), json.decode(now))
        return argument and f"a different argument `{argument}`"

    def value(self, state: State, node: Node) -> Child:
        assert isinstance(node.plan, plan.Spawn)
        return Child(node.plan.child_id, node.plan.source.name, self._wanted.workflow)

    def failure(self, state: State, node: Node) -> Exception:
        assert node.error
        return Refused(node.error.code, f"{self.id}: {node.error.message}")

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        owner, launch = self.replay.owner, self._wanted.new.launch
        if self._wanted.limits:
            yield from owner.runtime.granter.declare(self._wanted.limits)
        with owner.runtime.journal.lock:
            # It is held here until it is adopted, so that nobody has to load it.
            journal = owner.runtime.journal
            journal.shared.offer(child := journal.unloaded(self._child_id))
        records = yield owner.commit(*self._commands(work, nodes))
        if owner.options.adopt and any(type(each.event) is ev.ChildSpawned for each in records):
            self.replay.newborns.add(owner, child, bool(launch and launch.is_detached))


class JoinCall(TasklessCall):
    ends_with_its_body = may_end_ahead = True

    def __init__(self, scope: Scope, node_id: str, child: Child) -> None:
        self._child = child
        super().__init__(scope, node_id, plan.Join(node_id, (), child.id))

    def difference(self, recorded: plan.NodePlan) -> str | None:
        return None if recorded == self.plans[0] else "another child"

    def follow(self, *, lingers: bool = False, blocks: bool = False) -> Job[None]:
        yield from super().follow(lingers=lingers, blocks=blocks)
        owner = self.replay.owner
        if self.id in self.replay.waits and self._may_wait_for_a_limit():
            refuse_endless_wait(owner.runtime.journal, self._child.id, f"the child of {self.id}")

    def value(self, state: State, node: Node) -> Any:
        assert node.standing is not None
        kept, workflow, result = (
            with_defaults(state, node),
            self._child._workflow,
            node.standing.result,
        )
        tree = recorded_value(state, kept) if kept is not node else json.decode(result or b"null")
        return programs.decoded_result(tree, self._child._name, workflow)

    def failure(self, state: State, node: Node) -> Exception:
        """It is made from what the parent has recorded, so that every replay agrees."""
        standing, child, origin = node.standing, self._child, state.the_origin()
        assert standing is not None
        assert standing.error is not None
        parent = Parent(state.id, state.the_run().depth + 1)
        run = Run(ev.RunCreated(origin, child._name, "", 1, parent=parent), status=standing.status)
        run.error = standing.error
        run.failure = ev.RunFailing(None, standing.error, (), standing.exception)
        ended = State(child.id, created_at=node.started_at or 0, origin=origin, run=run)
        error = shown.RunFailed(shown.Run(ended, child._workflow))
        error.__cause__ = programs.failure_of(ended, child._workflow)
        return error

    def _ended(self, state: State, node: Node) -> Node | None:
        child = state.the_run().children.get(self._child.id)
        is_final = child and child.standing.status in COMPLETE and node.id not in state.nodes
        return replace(node, standing=child.standing) if child and is_final else None

    def _may_wait_for_a_limit(self) -> bool:
        run, workflow = self.replay.state.the_run(), self._child._workflow
        return bool(run.has_permits or run.depth or (workflow and workflow.limits))

    def _do(self, work: Work, nodes: tuple[plan.NodePlan, ...]) -> Job[None]:
        with self.replay.owner.locked as state:
            run, name = state.the_run(), self._child.id
            if name not in run.children:
                message = f"{name} is not a child of this run, or is one of an earlier history"
                raise UsageError("child_unknown", f"{message}; have it send its result instead")
            if name not in run.own_children and not run.children[name].standing.has_ended:
                raise Diverged(
                    f"{self.id} waits for {name}, which had not ended when this run was forked. "
                    "Fork again once it has"
                )
        self.replay.newborns.hand_over()
        yield from super()._do(work, nodes)
