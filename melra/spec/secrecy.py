"""Secrets in templates. A stored request only names one; its value goes in at the moment of use."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, TypeGuard, cast

from melra.errors import Refused
from melra.evidence.redaction import HIDDEN, MIN_SECRET_CHARS
from melra.spec import stored, templates
from melra.spec.expressions import Expression, parse
from melra.spec.request import Request
from melra.spec.syntax import Path
from melra.spec.templates import Site
from melra.spec.validation import validate

ROOT = "secrets"
MISPLACED = (
    "is secret, so it can only be passed on: alone in its ${{ }}, in a command's arguments, env or "
    "stdin, a URL, a header, a body, a file's content or a Python step's arguments"
)
# Whatever names, judges or describes an operation is shown, and so is not among these.
_TAKES_ONE = re.compile(
    r"(operation|requiredEvidence\[\d+\]|reconciliation\[\d+\])\."
    r"((args|env|headers|kwargs|fields)[.\[]|json\b|(url|input|content|text)$)"
)


def is_read_by(expression: Expression, secrets: Collection[Path]) -> bool:
    return any(path[:1] == (ROOT,) or path[:2] in secrets for path in expression.paths)


def may_stand(expression: Expression, place: str) -> bool:
    """`place` is a path within a request."""
    return len(expression.whole_path or ()) == 2 and bool(_TAKES_ONE.match(place))


def under_one_root(raw: Any, secrets: Collection[Path]) -> Any:
    """A copy of a template, in which a secret input is read as any other secret is."""

    def renamed(piece: str | Expression) -> str | Expression:
        path = () if isinstance(piece, str) else piece.whole_path or ()
        is_input = path in secrets and path[0] != ROOT
        return parse(f"{ROOT}.{templates.as_name(path[1])}") if is_input else piece

    return templates.transform(
        Any, raw, "", lambda site: templates.source(map(renamed, site.template))
    )


def is_secret(piece: str | Expression) -> TypeGuard[Expression]:
    return not isinstance(piece, str) and is_read_by(piece, ())


def with_values(template: bytes, values: Mapping[str, str]) -> Request:
    """From a request in which nothing else is left to resolve."""

    def value_at(site: Site) -> Any:
        if site.is_url:
            _refuse_if_unmaskable(site, values)
        return replace(site, use=None).value({ROOT: values})

    raw = templates.transform(Request, stored.as_written(template), "", value_at)
    request, problems = validate(Request, raw, "")
    if problems:
        message = problems[0].message
        for value in values.values():
            message = message.replace(value, HIDDEN)
        raise _unfit(f"{problems[0].path}, with its secret in it, {message}")
    return cast(Request, request)


def _refuse_if_unmaskable(site: Site, values: Mapping[str, str]) -> None:
    """What comes before a URL's query is shown, and a short value cannot be told there."""
    for piece in site.template:
        if isinstance(piece, str) and "?" in piece:
            return
        if is_secret(piece) and len(values[piece.paths[0][1]]) < MIN_SECRET_CHARS:
            raise _unfit(f"{piece.text} is too short to be masked in a URL's path")


def _unfit(fault: str) -> Refused:
    return Refused("secret_invalid", f"{fault}. Mend the secret, and resume the run")
