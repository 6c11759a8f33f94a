"""Putting values into what planning deferred. It is checked again, as if it had been written so."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, cast

from msgspec.structs import replace

from melra.core import plan
from melra.core.values import Fault
from melra.effects.file.table_model import Table
from melra.evidence.lookup import type_of
from melra.evidence.redaction import scrub
from melra.spec import definition as d
from melra.spec import samples, secrecy, stored, templates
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
    """If it names a secret it stays a template, in which nothing else is left to resolve."""
    raw, has_secrets = stored.as_written(template), False

    def value_at(site: Site) -> Any:
        nonlocal has_secrets
        if not any(map(secrecy.is_secret, site.template)):
            return site.value(context(site.expressions))
        has_secrets = True
        return samples.sample_for(dataclasses.replace(site, text=_but_for_secrets(site, context)))

    def still_a_template(site: Site) -> Any:
        if any(map(secrecy.is_secret, site.template)):
            return _but_for_secrets(site, context)
        value = site.value(context(site.expressions))
        return templates.transform(Any, value, "", lambda data: templates.source([data.text]))

    request = encode_request(_filled(Request, raw, value_at))
    if has_secrets:
        return stored.encode_template(templates.transform(Request, raw, "", still_a_template))
    return request


def _but_for_secrets(site: Site, context: Context) -> str:
    stand_ins = {each.paths[0][1]: "secret" for each in filter(secrecy.is_secret, site.template)}
    texts = site.texts({**context(site.expressions), secrecy.ROOT: stand_ins})
    pairs = zip(site.template, texts, strict=True)
    return templates.source(piece if secrecy.is_secret(piece) else text for piece, text in pairs)


def is_wanted(guard: str | None, context: Context) -> bool:
    return guard is None or bool(_value("when", guard, bool, context))


def resolve_items(expressions: stored.NodeExpressions, context: Context) -> list[Any] | Table:
    if expressions.table is None:
        return cast(list[Any], _value("items", expressions.items or "", list, context))
    return cast(Table, _resolve(Table, expressions.table, context))


def resolve_plan(
    deferred: plan.NodePlan, expressions: stored.NodeExpressions, context: Context
) -> plan.NodePlan | None:
    """For a node's own fields. None if the plan is complete as it stands."""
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
    return _filled(shape, raw, lambda site: site.value(context(site.expressions)))


def _filled(shape: Any, raw: dict[str, Any], value_of: Callable[[Site], Any]) -> Any:
    sites: list[Site] = []

    def value_at(site: Site) -> Any:
        sites.append(site)
        try:
            return value_of(site)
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
