"""From a list of steps to nodes, in their order."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

from melra.errors import Problem
from melra.spec.deferring import INVALID
from melra.spec.shapes import join
from melra.spec.steps import batches, keys
from melra.spec.steps.names import Names, ids_in
from melra.spec.steps.parts import (
    BadStep,
    Field,
    Part,
    Step,
    in_milliseconds,
    listed,
    reads_the_item,
)
from melra.spec.steps.wording import reworded
from melra.spec.steps.work import Undo, Work, undo_of
from melra.spec.templates import as_name
from melra.spec.written import spellings_in, with_spellings

_IN_A_NODE = re.compile(r"nodes\[(\d+)\]\.?(.*)", re.DOTALL)
_WAITS = {"ask": ("human_input", "prompt"), "receive": ("receive", "topic")}
_Last = tuple[str, ...]  # the nodes after which a step has ended


@dataclass(frozen=True)
class Expansion:
    definition: dict[str, Any]
    problems: list[Problem]  # a step that has one may be left out
    _nodes: list[Part]
    _ids: set[str]  # as they are written

    def as_written(self, of_the_long_form: list[Problem]) -> list[Problem]:
        """All of its problems, each at the place that the person wrote."""
        # To read a step that was left out, or cannot be read, has been blamed on its cause.
        echoes = tuple(f"no node is {name!r}" for name in self._ids if self.problems)
        echoes += ("each of these waits for the next",) * bool(self.problems)
        others = (each for each in of_the_long_form if not each.message.startswith(echoes))
        return list(dict.fromkeys((*self.problems, *map(self._placed, others))))

    def _placed(self, problem: Problem) -> Problem:
        path = "steps" if problem.path == "nodes" else problem.path
        if found := _IN_A_NODE.fullmatch(path):
            node, check = self._nodes[int(found[1])], join(found[2], "reconciliation[0]")
            is_of_its_check = "for its evidence" in problem.message and check in node.origins
            path = node.as_written(check if is_of_its_check else found[2])
        return problem._replace(path=path, message=reworded(problem.message))


def expand(raw: dict[str, Any]) -> Expansion:
    problems = []
    if "nodes" in raw:
        problems.append(Problem(INVALID, "nodes", "there are `steps` too; keep one of them"))
    if raw.get("schemaVersion") == "1.0.0":
        problems.append(Problem(INVALID, "schemaVersion", "has no `steps`; remove it"))
    expander = _Expander(str(raw.get("name")), Names(raw["steps"], problems), problems)
    try:
        expander.in_order(Field(raw["steps"], "steps"), _Setting())
    except BadStep as bad:
        problems.append(bad.problem)
    outputs = Field(raw.get("outputs"), "outputs")
    expander.names.read_by(Part("", {"outputs": outputs.value}, {"outputs": outputs}))

    # With no node at all, the rest would not be checked.
    parts = expander.nodes or [Part("steps", {"id": "none", "type": "checkpoint"})]
    nodes = {"nodes": [part.data for part in parts]}
    long_form = {key: value for key, value in raw.items() if key not in ("nodes", "steps")} | nodes
    definition = with_spellings(long_form, spellings_in(raw))
    return Expansion(definition, problems, parts, set(ids_in(raw["steps"])))


class _Setting(NamedTuple):
    """Where a step stands."""

    after: _Last = ()
    guard: str | None = None  # it is skipped if this node is
    defaults: Mapping[str, Field] = {}


class _Expander(Struct):
    title: str
    names: Names
    problems: list[Problem]
    nodes: list[Part] = []

    def in_order(self, steps: Field, setting: _Setting) -> _Last:
        start = len(self.nodes)
        for raw in listed(steps):
            if "onFailure" in setting.defaults:
                setting, start = self._unless_failed(self.nodes[start:], setting), len(self.nodes)
            setting = setting._replace(after=self._step(raw, setting))
        return setting.after

    def _step(self, raw: Field, setting: _Setting) -> _Last:
        try:
            step = Step.read(raw, self.problems).under(setting.defaults)
            if "for" in step.fields:
                return self._batch(step, setting)
            for stray in filter(None, map(step.get, keys.OF_A_BATCH)):
                raise BadStep(stray.path, "goes with `for`; add that, or remove this")
            if step.kind in keys.GROUPS:
                return self._group(step, setting)
            return (self._wait if step.kind in keys.WAITS else self._task)(step, setting)
        except BadStep as bad:
            self.problems.append(bad.problem)
            return setting.after

    def _task(self, step: Step, setting: _Setting) -> _Last:
        work = Work(self.names, self.problems)
        work.add(step, self.names.of(step))
        for name, request in work.requests.items():
            node = Part(step.path, {"id": name, "type": "operation"})
            node.data["request"] = node.adopt("request", request)
            # A file is not written unless it has been saved.
            setting = _Setting(self._add(node, step, setting), name)
        for undo in work.undos:
            self._add_undo(undo, {"forNodeId": undo.of})
        return setting.after

    def _wait(self, step: Step, setting: _Setting) -> _Last:
        node = Part(step.path, {"id": self.names.of(step), "type": "sleep"})
        if step.kind == "sleep":
            node.put("durationMs", step.main, in_milliseconds(step.main))
        else:
            node.data["type"], place = _WAITS[step.kind]
            node.put(place, step.main)
            node.put("choices", step.get("choices"))
        if timeout := step.get("timeout"):
            node.put("timeoutMs", timeout, in_milliseconds(timeout))
        last = self._add(node, step, setting)
        if step.get("undo"):
            self._add_undo(undo_of(step, node.id, self.problems), {"forNodeId": node.id})
        return last

    def _group(self, step: Step, setting: _Setting) -> _Last:
        name, failure = self.names.of(step), step.get("onFailure")
        self.names.unreadable[name] = "is a group, with no result or status; read a step in it"
        if step.get("when") or step.get("undo"):
            start = Part(step.path, {"id": self.names.new(f"{name}.start"), "type": "checkpoint"})
            setting = _Setting(self._add(start, step.without("onFailure"), setting), start.id)
        tolerance = {"onFailure": failure} if failure and failure.value != "fail" else {}
        setting = setting._replace(defaults=step.handed_down | tolerance)
        if step.kind == "steps":
            last = self.in_order(step.main, setting)
        else:
            last = tuple(each for raw in listed(step.main) for each in self._step(raw, setting))
        if step.get("undo"):
            # Its start finishes first, and so is undone last.
            self._add_undo(undo_of(step, name, self.problems), {"forNodeId": setting.guard})
        return last

    def _unless_failed(self, nodes: list[Part], setting: _Setting) -> _Setting:
        """A group that may fail without its run still stops at its first failure."""
        tolerance = setting.defaults["onFailure"]
        for name in (n.id for n in nodes if n.origins.get("onFailure") is tolerance):
            gate = self.names.new(f"{name}.passed")
            node = Part(tolerance.path, {"id": gate, "type": "checkpoint"})
            node.data["when"] = f"steps.{as_name(name)}.status != 'failed'"
            setting = setting._replace(after=self._add(node, None, setting), guard=gate)
        return setting

    def _batch(self, step: Step, setting: _Setting) -> _Last:
        name, work, when = self.names.of(step), Work(self.names, self.problems), step.get("when")
        node = Part(step.path, {"id": name, "type": "for_each"})
        batches.add_items(node, step)
        is_for_each_item = when is not None and reads_the_item(when)
        work.add(step, name, when if is_for_each_item else None)
        if not work.requests:
            return setting.after
        if rate := step.get("rate"):
            batches.add_rate(next(iter(work.requests.values())), rate, self.title, name)
        node.data["body"] = []
        for position, (own_name, request) in enumerate(work.requests.items()):
            request.data = {"id": own_name, **request.data}
            request.put("when", work.guards[own_name])
            node.data["body"].append(node.adopt(join("body", position), request))
        whole = step.without("when") if is_for_each_item else step
        last = self._add(node, whole, setting, work.requests)
        for undo in reversed(work.undos):
            self._add_undo(undo, {"forNodeId": name, "forRequestId": undo.of}, work.requests)
        why = f"is under `for`, so it has many results; read steps.{as_name(name)}.result.results"
        self.names.unreadable |= dict.fromkeys(work.requests.keys() - {name}, why)
        return last

    def _add_undo(self, undo: Undo, target: dict[str, Any], own: Collection[str] = ()) -> None:
        head = {"id": self.names.new(f"{undo.of}.undo"), "type": "compensation"}
        node = Part(undo.request.path, head | target)
        node.data |= {"includePartial": True, "spareExisting": undo.step is not None}
        node.data["request"] = node.adopt("request", undo.request)
        for key in ("when", "onFailure"):
            node.put(key, undo.step.get(key) if undo.step else None)
        if own and undo.step and (when := undo.step.get("when")) and reads_the_item(when):
            raise BadStep(when.path, "is for the undo as a whole, and so cannot read an item")
        self.names.read_by(node, own)
        self.nodes.append(node)

    def _add(
        self, node: Part, step: Step | None, setting: _Setting, own: Collection[str] = ()
    ) -> _Last:
        for key in ("when", "onFailure"):
            node.put(key, step.get(key) if step else None)
        if step and (given := step.get("id")):
            node.origins["id"] = given
        # All are `after`, so that a step which is skipped, or may fail, takes no other with it.
        after = dict.fromkeys((*setting.after, *self.names.read_by(node, own)))
        after.pop(setting.guard or "", None)
        order = {"dependsOn": [setting.guard] if setting.guard else [], "after": list(after)}
        head = {key: node.data[key] for key in ("id", "type")}
        node.data = head | {key: names for key, names in order.items() if names} | node.data
        self.nodes.append(node)
        return (node.id,)
