"""What a run would change, as whoever approves it is shown that: unredacted and uncut."""

import difflib
from contextlib import suppress
from itertools import islice

from melra.api.views.actions import check_line, headline
from melra.api.views.operation import fields_of
from melra.core.batches import name_of
from melra.core.plan import Compensation, ForEach
from melra.core.state import Node, State
from melra.engine.approved import EVERY_LANE, batch_of, checkers
from melra.engine.foresight import expressions_of
from melra.engine.needs import needs_of
from melra.engine.preview import Change, Preview
from melra.errors import MelraError
from melra.evidence.redaction import scrub
from melra.shown import Json, present
from melra.workspace import Workspace

# Comparing takes quadratic time at worst.
_MAX_COMPARED_BYTES, _MAX_COMPARED_LINES = 1_000_000, 5_000
_REACH_OUT = ("command_succeeds", "http_resource_matches", "custom")
_TERMS = ("repeatable", "approval", "identity", "limit")


def preview_view(preview: Preview) -> Json:
    state, needs = preview.state, needs_of(preview.state)
    return present(
        name=state.the_run().created.name,
        workspace=state.workspace,
        needs=needs and needs.as_written(),
        changes=[_change_view(preview, each) for each in preview.changes],
    )


def _change_view(preview: Preview, change: Change) -> Json:
    request, operation = change.request, change.operation
    action = _action_view(request)
    if change.is_its_snapshot:
        action = {"action": f"{action['action']} to what this run found there", "fields": {}}
    replaces = operation and operation.replaces
    is_write = operation and operation.capability == "file.write" and "content" in action["fields"]
    is_comparable = is_write and replaces and not change.may_replace
    batch = batch_of(preview.state, change.place.node)
    node = preview.state.nodes[change.place.node]
    return present(
        node=change.place.node,
        place=_place_of(preview.state, change),
        step=change.place.step,
        stepId=_id_in_group(node, change.place.step),
        goal=request["goal"],
        undoes=change.undoes,
        undoesStep=node.plan.step if isinstance(node.plan, Compensation) else None,
        asked=change.asking,
        **action,
        effect=operation and operation.effect,
        # Those of any other kind of operation go without saying.
        traits=operation.traits if operation and request["operation"]["kind"] == "terminal" else (),
        leadsTo=_led_astray(change),
        replaces="maybe" if change.may_replace else replaces,
        diff=_diff(preview.workspace, request["operation"]) if is_comparable else None,
        checks=_checks(request),
        terms={key: request[key] for key in _TERMS if request.get(key)},
        conditions=list(change.conditions),
        awaits=list(change.awaits),
        tableMayBeChangedBy=change.writer,
        fault=change.fault,
        differs=change.differs,
        isForEach=change.place.lane == EVERY_LANE,
        count=change.count,
        skipped=change.skipped or None,
        samples=batch and [_sample_view(batch, change, at) for at in change.samples],
    )


def _sample_view(batch: ForEach, change: Change, at: int) -> Json:
    request = change.samples[at]
    return present(
        item=name_of(batch, at, exact=True),
        **_action_view(request),
        checks=_checks(request),
        choosesItsCheck=checkers(request) != checkers(change.request) or None,
    )


def _id_in_group(node: Node, step: int) -> str | None:
    ids = expressions_of(node).ids or []
    return ids[step] if len(ids) > 1 else None


def _action_view(request: Json) -> Json:
    line, rest = headline(fields_of(request["operation"]))
    return {"action": line, "fields": rest}


def _checks(request: Json) -> list[str]:
    """What settles doubt, and any evidence that does more than look."""
    evidence = (each for each in request.get("requiredEvidence", ()) if each["type"] in _REACH_OUT)
    predicates, own = (*request.get("reconciliation", ()), *evidence), request["operation"]
    return list(dict.fromkeys(check_line(each, own.get("headers")) for each in predicates))


def _place_of(state: State, change: Change) -> str:
    place = change.place
    has_lanes = len(state.nodes[place.node].plan.lanes) > 1
    return f"{place.node}[{place.lane}]" if has_lanes else place.node


def _led_astray(change: Change) -> str | None:
    """Where a file's path really leads, if a symlink or `..` makes that another."""
    written, operation = change.request["operation"], change.operation
    if written["kind"] != "file" or operation is None or change.count is not None:
        return None
    real = [operation.target, *operation.other_targets]
    named = [written[key] for key in ("path", "destination") if written.get(key)]
    return None if real == named else " to ".join(real)


def _diff(workspace: Workspace, operation: Json) -> list[str] | None:
    """None unless both are text of a modest size."""
    if operation.get("encoding", "utf8") != "utf8":
        return None
    with suppress(OSError, MelraError, UnicodeDecodeError):
        with workspace.open(workspace.resolve(operation["path"])) as file:
            data = file.read(_MAX_COMPARED_BYTES + 1)
        # A secret that is only in the file is not the approver's to see.
        if len(data) <= _MAX_COMPARED_BYTES and scrub(text := data.decode()) == text:
            return _compared(text, operation["content"])
    return None


def _compared(before: str, after: str) -> list[str] | None:
    old, new = before.split("\n"), after.split("\n")
    if old[-1] == new[-1] == "":
        del old[-1], new[-1]
    if len(old) + len(new) > _MAX_COMPARED_LINES:
        return None
    return list(islice(difflib.unified_diff(old, new, n=1, lineterm=""), 2, None))
