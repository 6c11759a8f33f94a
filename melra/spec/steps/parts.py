"""A step as it was written, and a piece of the long form that knows where it came from."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from melra.errors import Problem
from melra.spec import durations, templates
from melra.spec.deferring import INVALID
from melra.spec.expressions import BadExpression, Expression
from melra.spec.shapes import join
from melra.spec.steps import keys
from melra.spec.suggestions import nearest
from melra.spec.written import as_text_where_wanted, spellings_in

_STEP = re.compile(r"[.\[]|\Z")


class Field(NamedTuple):
    value: Any
    path: str


class BadStep(Exception):
    def __init__(self, path: str, message: str) -> None:
        self.problem = Problem(INVALID, path, message)


@dataclass(frozen=True)
class Step:
    path: str
    kind: str
    fields: Mapping[str, Field]

    @classmethod
    def read(
        cls,
        raw: Field,
        problems: list[Problem],
        allowed: Mapping[str, Collection[str]] | None = None,
    ) -> "Step":
        """A key that its kind does not take is reported, and left out."""
        allowed = allowed or keys.BY_KIND
        if not isinstance(raw.value, dict):
            raise BadStep(raw.path, "must be a step, such as `run: make test`")
        kind, fields = _kind_of(raw, allowed), {}
        for key, value in raw.value.items():
            path = join(raw.path, key)
            if key == kind or key in allowed[kind]:
                is_text = key in (*keys.TASKS, "content", "body", "stdin", "id", "name", "key")
                fields[key] = Field(_as_text(raw.value, key) if is_text else value, path)
            else:
                problems.append(Problem(INVALID, path, _misplaced(key, kind, allowed[kind])))
        return cls(raw.path, kind, fields)

    @property
    def main(self) -> Field:
        return self.fields[self.kind]

    def get(self, key: str) -> Field | None:
        found = self.fields.get(key)
        return None if found is None or found.value is None else found

    @property
    def handed_down(self) -> dict[str, Field]:
        return {key: given for key in keys.HANDED_DOWN if (given := self.get(key))}

    def without(self, key: str) -> "Step":
        return Step(self.path, self.kind, {k: v for k, v in self.fields.items() if k != key})

    def under(self, defaults: Mapping[str, Field]) -> "Step":
        taken = {key: each for key, each in defaults.items() if key in keys.BY_KIND[self.kind]}
        return Step(self.path, self.kind, taken | dict(self.fields)) if taken else self


@dataclass
class Part:
    """A node, a request or a predicate."""

    path: str  # of what it was made from
    data: dict[str, Any]
    origins: dict[str, Field] = field(default_factory=dict)  # by a path within it

    @property
    def id(self) -> str:
        return str(self.data["id"])

    def put(self, place: str, given: Field | None, value: Any = None) -> None:
        """`value` is what has been made of `given`, unless that is taken as it is."""
        if given is None:
            return
        *outer, key = place.split(".")
        holder = self.data
        for name in outer:
            if not isinstance(holder.get(name), dict):
                holder[name] = {}
            holder[name] = holder = dict(holder[name])
        holder[key] = given.value if value is None else value
        # Only what is taken as it is has the same paths further in.
        self.origins[place] = given if value is None else Field(None, given.path)

    def adopt(self, place: str, inner: "Part") -> dict[str, Any]:
        self.origins[place] = Field(None, inner.path)
        self.origins |= {join(place, k) if k else place: v for k, v in inner.origins.items()}
        return inner.data

    def as_written(self, place: str) -> str:
        for end in reversed([0, *(step.start() for step in _STEP.finditer(place))]):
            if origin := self.origins.get(place[:end]):
                rest = place[end:] if end else f".{place}" * bool(place)
                return origin.path + rest * isinstance(origin.value, dict | list)
        return self.path


def listed(steps: Field) -> list[Field]:
    if not (isinstance(steps.value, list) and steps.value):
        raise BadStep(steps.path, "must be a list of steps, each beginning with a dash")
    return [Field(each, join(steps.path, at)) for at, each in enumerate(steps.value)]


def guard_of(when: Field) -> Expression:
    try:
        return templates.sole_expression(str(as_text_where_wanted(str, when.value)))
    except BadExpression as bad:
        raise BadStep(when.path, str(bad)) from None


def reads_the_item(when: Field) -> bool:
    return any(path[:1] in (("item",), ("index",)) for path in guard_of(when).paths)


def in_milliseconds(given: Field) -> int | str:
    """A duration, or the expression for one that is known only later."""
    text = given.value if isinstance(given.value, str) else ""
    if templates.OPENING not in text:
        if (duration := durations.milliseconds(text)) is None:
            raise BadStep(given.path, f"must be a duration; {durations.HOW}")
        return duration
    parts = (
        f"to_string({piece.text})" if isinstance(piece, Expression) else literal(piece)
        for piece in pieces_of(given)
    )
    return f"${{{{ milliseconds(join('', [{', '.join(parts)}])) }}}}"


def pieces_of(given: Field) -> templates.Template:
    try:
        return templates.scan(given.value)
    except BadExpression as bad:
        raise BadStep(given.path, str(bad)) from None


def literal(value: Any) -> str:
    """As an expression."""
    return "`{}`".format(json.dumps(value, ensure_ascii=False).replace("`", "\\`"))


def _as_text(holder: dict[str, Any], key: str) -> Any:
    value = holder[key]
    shape = tuple[str, ...] if isinstance(value, list) else str
    return spellings_in(holder).get(key) or as_text_where_wanted(shape, value)


def _kind_of(raw: Field, allowed: Mapping[str, Collection[str]]) -> str:
    kinds = [str(key) for key in raw.value if key in allowed]
    if len(kinds) > 1:
        remedy = "make them two steps, each beginning with a dash"
        raise BadStep(join(raw.path, kinds[1]), f"there is a `{kinds[0]}` here too; {remedy}")
    if kinds:
        return kinds[0]
    others = {each for its_keys in allowed.values() for each in its_keys}
    for key in (each for each in raw.value if each not in others):
        if hint := _remedy(key, allowed):
            raise BadStep(join(raw.path, key), f"is not a kind of step. {hint}")
    raise BadStep(raw.path, f"must have one of: {', '.join(allowed)}")


def _misplaced(key: str, kind: str, allowed: Collection[str]) -> str:
    remedy = _remedy(key, allowed) or f"Use one of: {', '.join(allowed)}"
    return f"does not go with `{kind}` here. {remedy}"


def _remedy(key: str, known: Collection[str]) -> str | None:
    best = nearest(key, known)
    return keys.HINTS.get(key) or (best and f"Did you mean {best!r}?")
