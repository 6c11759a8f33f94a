"""The ids of steps, and which of them an expression may read."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from melra.errors import Problem
from melra.spec import templates
from melra.spec.deferring import INVALID
from melra.spec.expressions import BadExpression, Expression
from melra.spec.references import nodes_named
from melra.spec.shapes import children
from melra.spec.steps import keys
from melra.spec.steps.parts import BadStep, Part, Step
from melra.spec.steps.requests import summary_of
from melra.spec.written import as_text_where_wanted

_BARE_EXPRESSION = re.compile(r"(body\[\d+\]\.)?when|items|outputs\..*")
_MAX_SLUG_CHARS, _MAX_STEM_CHARS = 60, 190
_NOT_TRIMMED = "compares output, which keeps its last line end; put trim() around it"


class Names:
    def __init__(self, steps: Any, problems: list[Problem]) -> None:
        self.unreadable: dict[str, str] = {}  # why, by id
        self._problems = problems
        self._written = set(ids_in(steps))
        self._places: dict[str, str] = {}  # where each id so far was given
        self._uses = Counter[str]()

    def of(self, step: Step) -> str:
        if (given := step.get("id")) is None:
            label = step.get("name")
            words = re.sub(r"\$\{\{.*?\}\}", "", str(label.value)) if label else summary_of(step)
            slug = re.sub(r"[^\w.]+", "-", words.lower()).strip("-.")
            return self.new(slug[:_MAX_SLUG_CHARS] or step.kind)
        if not isinstance(given.value, str):
            raise BadStep(given.path, "must be a name, such as `build`")
        if (first := self._places.setdefault(given.value, step.path)) != step.path:
            raise BadStep(given.path, f"is also the id of {first}; rename one of them")
        return given.value

    def new(self, wanted: str) -> str:
        name = stem = wanted[:_MAX_STEM_CHARS]
        while name in self._places or name in self._written:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem] + 1}"
        self._places[name] = ""
        return name

    def read_by(self, part: Part, own: Collection[str] = ()) -> list[str]:
        """The earlier steps that it reads. `own` are the requests of the same item."""
        earlier = []
        for path, expression in _expressions_in(part.data):
            for read, text in expression.equalities:
                is_a_line = isinstance(text, str) and text and not text.endswith("\n")
                if is_a_line and read[:1] == ("nodes",) and read[-2:] == ("result", "stdout"):
                    self._report(part, path, expression, _NOT_TRIMMED)
            for name in (each for each in nodes_named(expression) if each not in own):
                why = self.unreadable.get(name)
                if name in self._places and name != part.data.get("id"):
                    earlier.append(name)
                elif name in self._written and part.data.get("type") != "compensation":
                    why = why or "has not run by then; read an earlier step"
                if why:
                    self._report(part, path, expression, f"reads {name!r}, which {why}")
        return [name for name in earlier if name not in self.unreadable]

    def _report(self, part: Part, path: str, expression: Expression, fault: str) -> None:
        message = str(BadExpression(expression.text, fault))
        self._problems.append(Problem(INVALID, part.as_written(path), message))


def ids_in(steps: Any) -> Iterator[str]:
    for _, step in children(steps):
        if isinstance(step, dict):
            if isinstance(name := as_text_where_wanted(str, step.get("id")), str):
                yield name
            for key in keys.GROUPS:
                yield from ids_in(step.get(key))


def _expressions_in(node: dict[str, Any]) -> list[tuple[str, Expression]]:
    """Each with its path. One that cannot be parsed is reported with the long form."""
    found: list[tuple[str, Expression]] = []

    def note(site: templates.Site) -> None:
        with suppress(BadExpression):
            is_bare = _BARE_EXPRESSION.fullmatch(site.path)
            read = [templates.sole_expression(site.text)] if is_bare else site.expressions
            found.extend((site.path, each) for each in read)

    for root in ("steps", "nodes"):
        if templates.has_opening(node, root):
            templates.transform(Any, node, "", note, root)
    return found
