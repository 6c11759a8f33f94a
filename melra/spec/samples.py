"""Stand-ins for values that planning does not have, and what can still be judged with them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, get_args, get_origin

from melra.errors import Problem
from melra.spec.expressions import BadExpression
from melra.spec.request import Request
from melra.spec.templates import OPENING, Site

_BY_SHAPE = {bool: False, datetime: "2030-01-01T00:00:00Z", tuple: [], dict: {}}
_HAS_HOST = re.compile(r"[^/]*//[^/?#]+[/?#]")
_DECIDES_ALL = re.compile(r"\.(command|verifier)$")
_DECIDES_EFFECT = re.compile(r"\.(operation\.(args|method)|forbiddenEffects)(\[0\])?$")
_ABOUT_EFFECT = ("mutation_requires_evidence", "mutations_disabled", "effect_forbidden_by_request")


def sample_for(site: Site) -> Any:
    """Something of the right shape, with as much of the written text as can be kept."""
    if site.shape is str:
        with suppress(BadExpression):
            text = "".join(piece if isinstance(piece, str) else "1" for piece in site.template)
            return "http://host.invalid/" if _hides_host(site) else text
        return "1"
    if get_origin(site.shape) is Literal:
        return get_args(site.shape)[0]
    return _BY_SHAPE.get(get_origin(site.shape) or site.shape, 1)


def leave_nothing_to_judge(part: object, sampled: Sequence[Site]) -> bool:
    # A step's annotations would refuse a sample.
    is_step = isinstance(part, Request) and part.operation.kind == "python"
    return any(is_step or _hides_host(site) or _DECIDES_ALL.search(site.path) for site in sampled)


def may_explain(denial: Problem, sampled: Sequence[Site]) -> bool:
    """A denial says nothing if a sample stood where it was decided."""
    reason = denial.message.partition(":")[0]
    if reason in _ABOUT_EFFECT:
        return any(_DECIDES_EFFECT.search(site.path) for site in sampled)
    if reason == "path_outside_workspace":
        # The values may well spell the workspace's own path.
        return any(site.text.startswith("/") for site in sampled)
    return bool(sampled) and reason.startswith("capability_")


def _hides_host(site: Site) -> bool:
    return site.is_url and not _HAS_HOST.match(site.text.partition(OPENING)[0])
