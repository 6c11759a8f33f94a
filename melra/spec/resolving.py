"""Putting values into what planning deferred. It is checked again, as if it had been written so."""

import re
from collections.abc import Callable, Mapping
from typing import Any, cast

from msgspec import json
from msgspec.structs import replace

from melra.core import plan
from melra.core.values import Fault
from melra.evidence.lookup import type_of
from melra.evidence.redaction import scrub
from melra.spec import definition as d
from melra.spec import stored, templates
from melra.spec.expressions import BadExpression, Expression
from melra.spec.plans import plan_of
from melra.spec.request import Request, encode_request
from melra.spec.templates import Site
from melra.spec.validation import validate

# Gives all that these expressions read.
Context = Callable[[list[Expression]], Mapping[str, Any]]

# A message is shown without --reveal, and the value may have come from a sealed result.
_QUOTED_VALUE = re.compile(r"^.*(?= is not (supported|allowed)\.| cannot be the name)", re.DOTALL)
_FROM_FIELDS = ("prompt", "assignee", "goal", "predicates", "duration_ms", "timeout_ms", "until")


class Unresolvable(Exception):
    def __init__(self, path: str, message: str, *expressions: Expression) -> None:
        self.expressions = [each.text for each in expressions]  # those that may be to blame
        self.fault = Fault("expression_failed", scrub(f"{path}: {message}"))
        super().__init__(str(self.fault))


def resolve_request(template: bytes, context: Context) -> bytes:
    return encode_request(cast(Request, _resolve(Request, stored.as_written(template), context)))


def is_wanted(expressions: stored.NodeExpressions, context: Context) -> bool:
    return expressions.when is None or bool(_value("when", expressions.when, bool, context))


def resolve_plan(
    deferred: plan.NodePlan, expressions: stored.NodeExpressions, context: Context
) -> plan.NodePlan | None:
    """None if the plan is complete as it stands."""
    if isinstance(deferred, plan.ForEach):
        items = _value("items", expressions.items or "", list, context)
        if len(items) > deferred.max_items:
            message = f"there are {len(items):,}, and maxItems is {deferred.max_items:,}"
            raise Unresolvable("items", f"{message}; raise maxItems, or give fewer")
        return replace(deferred, items=tuple(map(json.encode, items)))
    if expressions.template is None:
        return None
    resolved = plan_of(_resolve(d.Node, expressions.template, context))
    names = (name for name in _FROM_FIELDS if name in resolved.__struct_fields__)
    return replace(deferred, **{name: getattr(resolved, name) for name in names})


def _value(path: str, text: str, kind: type, context: Context) -> Any:
    expression = templates.sole_expression(text)
    try:
        value = expression.require(context([expression]))
    except BadExpression as bad:
        raise Unresolvable(path, str(bad), expression) from None
    if not isinstance(value, kind):
        fault = f"is {type_of(value)}, not {type_of(kind())}; {_conversion(value, kind)}"
        raise Unresolvable(path, str(BadExpression(expression.text, fault)), expression)
    return value


def _conversion(value: Any, kind: type) -> str:
    if kind is bool:
        return "compare it with == or !="
    if isinstance(value, str):
        return "if it is JSON, parse it with from_json(); otherwise use lines() or split()"
    return (
        "use values() or keys(), or name a list in it"
        if isinstance(value, dict)
        else "put it in [ ]"
    )


def _resolve(shape: Any, raw: dict[str, Any], context: Context) -> Any:
    sites: list[Site] = []

    def value_at(site: Site) -> Any:
        sites.append(site)
        try:
            return site.value(context(site.expressions))
        except BadExpression as bad:
            raise Unresolvable(site.path, str(bad), *site.expressions) from None

    resolved, problems = validate(shape, templates.transform(shape, raw, "", value_at), "")
    if problems:
        path, message = problems[0].path, _QUOTED_VALUE.sub("its value", problems[0].message)
        cause = next((site for site in sites if path.startswith(site.path)), sites[0])
        hint = " Convert it with from_json()" if message.endswith("not a string") else ""
        message = f"{message.rstrip('.')} (from `{cause.text[:200]}`).{hint}"
        raise Unresolvable(path, message, *cause.expressions)
    return resolved
