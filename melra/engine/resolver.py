"""Giving expressions the run's data, and turning their values into commands for the core."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from uuid import uuid4

from msgspec import json

from melra.core import commands as cmd
from melra.core.due import Start, start_in_lane
from melra.core.machines.node import ACTIVE
from melra.core.plan import ForEach
from melra.core.state import State, Task
from melra.core.values import (
    Assessment,
    Brief,
    Classification,
    Decision,
    Effect,
    Fault,
    Place,
    Risk,
    Ruling,
)
from melra.engine import results
from melra.evidence.redaction import scrub
from melra.spec import resolving, stored
from melra.spec.expressions import BadExpression, Expression
from melra.spec.request import LOCAL_AGENT
from melra.spec.templates import sole_expression

_MAX_RESULTS_KEPT = 16
_Read = tuple[Any, Task | None]  # a result, and a task that was given its part by a person


class ResultLost(Exception):
    def __init__(self, task: Task) -> None:
        self.task = task
        self.need = ""

    def blocking(self, node_id: str) -> cmd.BlockNode:
        return cmd.BlockNode(node_id, self.task.id, scrub(self.need))


class Resolver:
    """One drive's. Call it with the state locked."""

    def __init__(self) -> None:
        self._inputs: Mapping[str, Any] | None = None
        # Decoded once, though every item of a for_each may read them.
        self._results: dict[tuple[str, int], Any] = {}
        # For the work in hand: the results typed by a person that each expression has read.
        self._supplied: dict[str, dict[str, Task]] = {}

    def prepare(self, state: State, node_id: str) -> list[cmd.Command]:
        node, context = state.nodes[node_id], partial(self._context, state, None)
        expressions = stored.decode_expressions(node.terms.expressions or b"")
        self._supplied.clear()
        try:
            if not resolving.is_wanted(expressions, context):
                return [cmd.SkipNode(node_id)]
            plan = resolving.resolve_plan(node.plan, expressions, context)
            return [cmd.PrepareNode(node_id, plan)]
        except resolving.Unresolvable as unresolvable:
            if block := self._if_mistyped(node_id, unresolvable):
                return [block]
            if not node.is_compensation:
                return [cmd.FailNode(node_id, unresolvable.fault)]
            # A failed compensation waits for `resolve`, which needs a task.
            start = start_in_lane(state, node, 0, 0)
            assert isinstance(start, Start)
            return [cmd.PrepareNode(node_id, None), *never_dispatched(start, unresolvable.fault)]
        except ResultLost as lost:
            return [lost.blocking(node_id)]

    def request(self, state: State, start: Start) -> bytes | list[cmd.Command]:
        """The resolved request, or else the commands that record why there is none."""
        self._supplied.clear()
        try:
            return resolving.resolve_request(
                start.request, partial(self._context, state, start.place)
            )
        except resolving.Unresolvable as unresolvable:
            block = self._if_mistyped(start.node_id or "", unresolvable)
            return [block] if block else never_dispatched(start, unresolvable.fault)
        except ResultLost as lost:
            return [lost.blocking(start.node_id or "")]

    def outputs(self, state: State) -> tuple[dict[str, Any], dict[str, str]]:
        """Their values, and why any of them has none. Here null is a value like any other."""
        values: dict[str, Any] = {}
        faults = {}
        for name, text in json.decode(state.the_run().created.outputs or b"{}").items():
            expression, values[name] = sole_expression(text), None
            try:
                values[name] = expression.evaluate(self._context(state, None, [expression]))
            except BadExpression as bad:
                faults[name] = scrub(str(bad))
            except ResultLost as lost:
                resolve = f"melra resolve {lost.task.id} --as applied --result JSON"
                faults[name] = f"it needs a result that was lost; supply it with: {resolve}"
        # A copy, since parsed values are cached and the caller may change what it is given.
        return json.decode(json.encode(values)), faults

    def _if_mistyped(self, node_id: str, error: resolving.Unresolvable) -> cmd.BlockNode | None:
        """A slip in a result that a person typed must not fail the run, and undo its work."""
        read = (self._supplied.get(text, {}).values() for text in error.expressions)
        if not (tasks := [task for each in read for task in each]):
            return None
        first, message = tasks[0], error.fault.message
        if others := sorted({task.id for task in tasks} - {first.id}):
            message += f" (or the slip is in the result supplied for task {', '.join(others)})"
        return cmd.BlockNode(node_id, first.id, message, first.result)

    def _context(
        self, state: State, place: Place | None, expressions: list[Expression]
    ) -> dict[str, Any]:
        """Only what is read, so that its cost does not depend on the size of the run."""
        if self._inputs is None:
            self._inputs = json.decode(state.the_run().created.inputs or b"{}")
        context: dict[str, Any] = {"inputs": self._inputs, "run": {"id": state.id}, "nodes": {}}
        for expression in expressions:
            try:
                self._add_what_it_reads(context, expression, state, place)
            except ResultLost as lost:
                lost.need = f"`{expression.text}`"
                raise
        return context

    def _add_what_it_reads(
        self, context: dict[str, Any], expression: Expression, state: State, place: Place | None
    ) -> None:
        for root, *rest in expression.paths:
            supplied = None
            if root == "nodes":
                view = context["nodes"].setdefault(rest[0], {})
                view["status"] = state.nodes[rest[0]].status.value
                if rest[1:2] != ["status"]:
                    view["result"], supplied = self._result(state, rest[0])
            elif root == "previous" and place:
                context[root], supplied = _previous(state, place)
            elif root not in context and place:
                context[root] = _item_or_index(state, place, root)
            if supplied:
                self._supplied.setdefault(expression.text, {})[supplied.id] = supplied

    def _result(self, state: State, node_id: str) -> _Read:
        node = state.nodes[node_id]
        if (key := (node_id, node.finished_sequence)) in self._results:
            return self._results[key], None
        supplied = _check_sources(results.sources_of(state, node))
        result = results.result_of(state, node, results.exact_output_of)
        if supplied is None and node.status not in ACTIVE:  # The others may yet change.
            if len(self._results) >= _MAX_RESULTS_KEPT:
                self._results.clear()
            self._results[key] = result
        return result, supplied


def _previous(state: State, place: Place) -> _Read:
    if (last := state.nodes[place.node].lanes[place.lane].last_success) is None:
        return None, None
    supplied = _check_sources([task := state.tasks[last]])
    return results.exact_output_of(task), supplied


def _check_sources(tasks: list[Task]) -> Task | None:
    """Raises for one whose result is lost, and gives one whose result a person typed."""
    if lost := next(filter(results.is_lost, tasks), None):
        raise ResultLost(lost)
    return next((task for task in tasks if task.was_given_its_result), None)


def never_dispatched(start: Start, fault: Fault) -> list[cmd.Command]:
    """It still gets a task, so that there is a receipt, and `retry` and `resolve` have a handle."""
    written, task_id = stored.as_written(start.request), str(uuid4())
    capability = f"{written['operation']['kind']}.{written['operation']['action']}"
    operation = Classification(capability, "(unresolved)", Effect.MUTATE, Risk.LOW)
    assessment = Assessment(operation, Decision(Ruling.DENY, fault.code, ""), "")
    brief = Brief(scrub(written["goal"]), LOCAL_AGENT.chain, 0, 0, 0)
    return [
        cmd.PlanTask(task_id, brief, assessment, start.place),
        cmd.FailUnstarted(task_id, fault),
    ]


def _item_or_index(state: State, place: Place, name: str) -> Any:
    node = state.nodes[place.node]
    if not isinstance(node.plan, ForEach):
        return node.iteration - 1
    return place.lane if name == "index" else json.decode(node.plan.items[place.lane])
