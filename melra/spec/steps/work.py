"""The requests that one step, or one item of a batch, comes to, and those that undo them."""

from dataclasses import dataclass, field
from typing import NamedTuple

from melra.errors import Problem
from melra.spec.steps import keys
from melra.spec.steps.names import Names
from melra.spec.steps.parts import BadStep, Field, Part, Step, guard_of, listed
from melra.spec.steps.requests import in_the_setting_of, request_of, summary_of
from melra.spec.templates import as_name

_ONLY_A_WRITE = "`restore` is for a `write`; for this step, give a command or another step"


class Undo(NamedTuple):
    of: str  # the id of what it undoes
    request: Part
    step: Step | None = None


@dataclass
class Work:
    names: Names
    problems: list[Problem]
    requests: dict[str, Part] = field(default_factory=dict)  # by id
    guards: dict[str, Field | None] = field(default_factory=dict)
    undos: list[Undo] = field(default_factory=list)

    def add(self, step: Step, name: str, when: Field | None = None) -> None:
        if step.kind == "steps":
            return self._add_group(step, when)
        if step.kind not in keys.TASKS:
            remedy = "use `rate` or `concurrency`, or move it out"
            raise BadStep(step.main.path, f"cannot go under `for`; {remedy}")
        requests, undo = {name: request_of(step, self.problems)}, step.get("undo")
        if undo and undo.value == "restore" and step.kind == "write":
            saved = self.names.new(f"{name}.saved")
            content = f"${{{{ steps.{as_name(saved)}.result.saved }}}}"
            requests = {saved: _on_its_file(step, "snapshot"), **requests}
            self.undos.append(Undo(name, _on_its_file(step, "restore", content=content)))
        elif undo:
            self.undos.append(undo_of(step, name, self.problems))
        self.requests |= requests
        self.guards |= dict.fromkeys(requests, when)
        return None

    def _add_group(self, group: Step, when: Field | None) -> None:
        if undo := group.get("undo"):
            remedy = "give it to the step in there that it undoes"
            raise BadStep(undo.path, f"cannot go on a group under `for`; {remedy}")
        for raw in listed(group.main):
            try:
                step = Step.read(raw, self.problems, keys.IN_AN_ITEM).under(group.handed_down)
                self.add(step, self.names.of(step), _both(when, step.get("when")))
            except BadStep as bad:
                self.problems.append(bad.problem)


def undo_of(step: Step, name: str, problems: list[Problem]) -> Undo:
    given = step.fields["undo"]
    if given.value == "restore":
        raise BadStep(given.path, _ONLY_A_WRITE)
    if isinstance(given.value, dict):
        undo = Step.read(given, problems, keys.IN_AN_UNDO)
    else:
        undo = Step(given.path, "run", {"run": given})
    request = request_of(in_the_setting_of(step, undo), problems)
    if not undo.get("name") and undo.kind != "request":
        request.data["goal"] += " (to undo)"
    return Undo(name, request, undo)


def _on_its_file(write: Step, action: str, **fields: str) -> Part:
    goal = summary_of(write).replace("write", action, 1)
    operation = {"kind": "file", "action": action, **fields}
    request = Part(write.main.path, {"goal": goal, "operation": operation})
    request.put("operation.path", write.main)
    return request


def _both(outer: Field | None, inner: Field | None) -> Field | None:
    if not (outer and inner):
        return outer or inner
    return Field(f"({guard_of(outer).text}) && ({guard_of(inner).text})", inner.path)
