"""Checks on how a definition's nodes refer to each other.

They read the raw JSON, so that a node with a fault of its own still takes part, and every
problem is found in one pass.
"""

from collections.abc import Iterator
from itertools import chain, pairwise, product
from typing import Any

from msgspec import Struct, field

from melra.errors import Problem
from melra.spec import bodies
from melra.spec.definition import Node
from melra.spec.shapes import members
from melra.spec.suggestions import nearest

_MAY_START_NOTHING = ("condition", "for_each")
_HAVE_A_RESULT = ("operation", "human_input", "delegation")
# Each suggestion compares a name with every node.
_MAX_SUGGESTIONS = 5
_MAX_CYCLES = 20
_MAX_CYCLE_SHOWN = 20


class Vertex(Struct):
    path: str
    type: str
    raw: dict[str, Any]
    needs: dict[str, None] = field(default_factory=dict)  # declared and implied, in order
    after: dict[str, None] = field(default_factory=dict)
    reads: dict[str, str] = field(default_factory=dict)  # named by its expressions, and where
    gate: str | None = None
    borrows_when_of: str | None = None  # for an approval node: its target
    continues: bool = False
    undone_step: int | None = None  # for a compensation of one request in each item

    @property
    def when_path(self) -> str:
        return f"{self.path}.when"

    def waits_for(self) -> Iterator[str]:
        return chain(self.needs, self.after)


def _share_with_gate(name: str, target: Vertex, gate: Vertex) -> None:
    """An approval covers the resolved request, so its node needs the same values."""
    gate.continues |= target.continues
    for read, path in target.reads.items():
        if path != target.when_path:
            gate.reads.setdefault(read, path)
            (gate.needs if read in target.needs else gate.after)[read] = None
    # Nobody should be asked to approve what is known not to run.
    if set(target.reads) <= set(gate.waits_for()):
        gate.borrows_when_of = name


class Graph:
    def __init__(self, raw_nodes: list[Any]) -> None:
        self.vertices: dict[str, Vertex] = {}
        self._problems: list[Problem] = []
        self._by_path: dict[str, Vertex] = {}
        self._suggestions_left = _MAX_SUGGESTIONS
        # Nothing can refer to a node with no id of its own, but its dependencies are checked.
        self._nameless: list[Vertex] = []
        for index, raw in enumerate(raw_nodes):
            if isinstance(raw, dict):
                self._add(raw.get("id"), Vertex(f"nodes[{index}]", str(raw["type"]), raw))
        for vertex in self._nameless:
            self._link_dependencies(vertex)
        for name, vertex in self.vertices.items():
            self._link_dependencies(vertex)
            self._link_references(name, vertex)

    def note_reads(self, reader_path: str, named: list[tuple[str, str]]) -> None:
        """Each is a node's id, and the path of an expression that reads it."""
        reader = self._by_path.get(reader_path)
        for name, path in named:
            if reader is None or reader.type == "compensation":
                self._find(name, path, reader)
            elif self._may_wait_for(name, path, reader):
                # `when` is noted first, so it stays only for what nothing else reads.
                reader.reads[name] = path

    def close(self) -> list[Problem]:
        """Adds the links that expressions imply, and gives every problem."""
        for vertex in self.vertices.values():
            if vertex.reads:
                vertex.needs |= {name: None for name in vertex.reads if name not in vertex.after}
        for name, vertex in self.vertices.items():
            if vertex.gate:
                _share_with_gate(name, vertex, self.vertices[vertex.gate])
        for vertex in self.vertices.values():
            if vertex.after:
                vertex.after = {name: None for name in vertex.after if name not in vertex.needs}
        return [*self._problems, *self._cycles()]

    def optional_paths(self) -> set[str]:
        """Of the nodes whose requests a run may complete without. Call it after `close`."""
        dependents: dict[str, list[str]] = {}
        for name, vertex in self.vertices.items():
            for needed in vertex.needs:
                dependents.setdefault(needed, []).append(name)
        vertices = self.vertices.items()
        skippable = {name for name, vertex in vertices if vertex.raw.get("when") is not None}
        unvisited = list(skippable)
        while unvisited:
            reached = set(dependents.get(unvisited.pop(), ())) - skippable
            skippable |= reached
            unvisited += reached
        return {
            vertex.path
            for name, vertex in vertices
            if name in skippable
            or vertex.type in _MAY_START_NOTHING
            or (vertex.type == "compensation" and str(vertex.raw.get("forNodeId")) in skippable)
        }

    def _add(self, name: Any, vertex: Vertex) -> None:
        self._by_path[vertex.path] = vertex
        vertex.continues = vertex.raw.get("onFailure") == "continue"
        if not isinstance(name, str):
            self._nameless.append(vertex)
        elif (first := self.vertices.setdefault(name, vertex)) is not vertex:
            message = f"{name!r} is also the id of {first.path}; rename one of them"
            self._report("workflow_node_id_duplicate", f"{vertex.path}.id", message)
            self._nameless.append(vertex)

    def _link_dependencies(self, vertex: Vertex) -> None:
        for key, links in (("dependsOn", vertex.needs), ("after", vertex.after)):
            if not isinstance(declared := vertex.raw.get(key), list):
                continue
            for index, name in enumerate(declared):
                if self._may_wait_for(name, f"{vertex.path}.{key}[{index}]", vertex):
                    links[name] = None

    def _may_wait_for(self, name: Any, path: str, waiter: Vertex) -> bool:
        other = self._find(name, path, waiter)
        if other and other.type == "compensation" and waiter.type != "compensation":
            message = f"{name!r} is a compensation, which runs only after a failure; name another"
            self._report("workflow_reference_invalid", path, message)
            return False
        return other is not None

    def _link_references(self, name: str, vertex: Vertex) -> None:
        key = "sourceNodeId" if vertex.type == "condition" else "forNodeId"
        if vertex.type not in ("condition", "approval", "compensation"):
            return
        path, other_name = f"{vertex.path}.{key}", vertex.raw.get(key)
        other = self._find(other_name, path, vertex)
        # A mistyped type is a problem of its own node, and not of those that refer to it.
        if other is None or other.type not in members(Node):
            return

        wanted = None
        if vertex.type == "compensation":
            wanted = "any node but a compensation" if other.type == "compensation" else None
            self._link_undone_request(vertex, other)
        elif vertex.type == "condition" and other.type in _HAVE_A_RESULT:
            vertex.needs[str(other_name)] = None
        elif vertex.type == "condition":
            wanted = f"a node of type {', '.join(_HAVE_A_RESULT)}"
        elif other.type != "operation":
            wanted = "an operation node"
        elif other.gate:
            wanted = f"another node, since {other.gate!r} already approves this one"
        else:
            declared = other.raw.get("dependsOn")
            is_meant = other.raw.get("when") or (isinstance(declared, list) and name in declared)
            if vertex.raw.get("when") and not is_meant:
                message = f"would skip {other_name!r} itself; if that is meant, move it there"
                self._report("workflow_reference_invalid", f"{vertex.path}.when", message)
            other.gate, other.needs[name] = name, None
        if wanted:
            message = f"{other_name!r} is of type {other.type}; name {wanted}"
            self._report("workflow_reference_invalid", path, message)

    def _link_undone_request(self, undo: Vertex, batch: Vertex) -> None:
        name = undo.raw.get("forRequestId")
        undo.undone_step = bodies.position_of(batch.raw, name)
        if name is not None and undo.undone_step is None:
            message = "must be the `id` of a request in the body of the for_each that it undoes"
            self._report("workflow_reference_invalid", f"{undo.path}.forRequestId", message)

    def _find(self, name: Any, path: str, asker: Vertex | None) -> Vertex | None:
        if not isinstance(name, str):
            return None
        if name not in self.vertices:
            self._suggestions_left -= 1
            others = (each for each, vertex in self.vertices.items() if vertex is not asker)
            best = nearest(name, others) if self._suggestions_left >= 0 else None
            remedy = f"Did you mean {best!r}?" if best else "Add that node, or remove this"
            message = f"no node is {name!r:.220}. {remedy}"
            self._report("workflow_dependency_missing", path, message)
        return self.vertices.get(name)

    def _cycles(self) -> Iterator[Problem]:
        # An explicit stack, since a chain may be far deeper than Python's recursion limit.
        visited: set[str] = set()
        reported: set[str] = set()
        for start in self.vertices:
            trail = {} if start in visited else {start: self.vertices[start].waits_for()}
            visited.add(start)
            while trail:
                name = next(trail[next(reversed(trail))], None)
                if name is None:
                    trail.popitem()
                elif name not in visited:
                    visited.add(name)
                    trail[name] = self.vertices[name].waits_for()
                elif name in trail and name not in reported and len(reported) < _MAX_CYCLES:
                    reported.add(name)
                    yield self._cycle(list(trail), name)

    def _cycle(self, trail: list[str], name: str) -> Problem:
        cycle = trail[trail.index(name) :]
        shown = cycle[:_MAX_CYCLE_SHOWN] + ["..."] * (len(cycle) > _MAX_CYCLE_SHOWN)
        message = f"each of these waits for the next: {' -> '.join([*shown, name])}. "
        path, remedy = self._link_to_blame([*cycle, name])
        return Problem("workflow_dependency_cycle", path, message + remedy)

    def _link_to_blame(self, cycle: list[str]) -> tuple[str, str]:
        """One that an expression implies if there is any, since those are the hardest to see."""
        links = [(self.vertices[one], other) for one, other in pairwise(cycle)]
        for waiter, other in links:
            if path := waiter.reads.get(other):
                why = "An approval" if waiter.type == "approval" else "A node"
                return path, f"{why} waits for what this expression reads. Remove one link"
        for (waiter, other), key in product(links, ("dependsOn", "after")):
            if isinstance(declared := waiter.raw.get(key), list) and other in declared:
                return f"{waiter.path}.{key}", "Remove one link"
        return links[0][0].path, "Remove one link"

    def _report(self, code: str, path: str, message: str) -> None:
        self._problems.append(Problem(code, path, message))
