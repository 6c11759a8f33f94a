"""The routes that only the operator has: those that reveal, and those that decide."""

from typing import Annotated

from msgspec import Meta, Struct

from melra.api.approval_queue import MAX_AT_ONCE, ApprovalQueue, Choice
from melra.api.caller_scope import ViewerScope
from melra.api.desk import AnyDecision, Desk, Reason
from melra.api.offers import Kind, offers_of_node, offers_of_run, offers_of_task
from melra.api.output.transcripts import attempts_view, body_traceback
from melra.api.read_only import ReadOnlyViews
from melra.api.views.decisions import offer_view, outcome_view
from melra.api.views.revealing import revealed_at_node, revealed_run, revealed_task
from melra.engine.runtime import Runtime
from melra.errors import NotFound
from melra.server.http.looks import Act, Look
from melra.shown import Json, present

_Few = Meta(min_length=1, max_length=MAX_AT_ONCE)


class _Listing(Struct, forbid_unknown_fields=True, rename="camel"):
    workspace: str | None = None
    with_arguments: bool = False


class _Tasks(Struct, forbid_unknown_fields=True):
    tasks: Annotated[list[str], _Few]


class _Verdict(Struct, forbid_unknown_fields=True):
    verdict: Choice
    versions: Annotated[dict[str, str], _Few]
    reason: Reason = ""


class _Subject(Struct, forbid_unknown_fields=True):
    kind: Kind
    run: str | None = None
    node: str | None = None
    task: str | None = None


def operators_looks(views: ReadOnlyViews) -> list[Look]:
    def offers(viewer: ViewerScope, run: str = "", node: str = "", task: str = "") -> Json:
        with views.state(viewer.run_row(run).id if run else viewer.task_row(task).stream) as state:
            if node in state.nodes:
                found = offers_of_node(state, state.nodes[node], state.tasks.get(task))
            elif task in state.tasks:
                found = offers_of_task(state, state.tasks[task])
            else:
                found = [] if node or task else offers_of_run(state)
            return {"offers": [offer_view(state, each) for each in found]}

    def task_revealed(viewer: ViewerScope, task_id: str) -> Json:
        with views.history_of(viewer, task_id) as state:
            revealed = revealed_task(state, state.task(task_id))
        with views.state(state.id) as current:
            attempts = attempts_view(viewer.runtime.journal, current, task_id, reveal=True)
        return revealed | {"attempts": attempts}

    def run_revealed(viewer: ViewerScope, run_id: str, node: str = "") -> Json:
        with views.state(viewer.run_row(run_id).id) as state:
            if node and node not in state.nodes:
                raise NotFound("node_not_found", f"that run has no node {node!r:.220}")
            if node:
                return revealed_at_node(state, state.nodes[node])
            traceback = body_traceback(viewer.runtime.journal, state, reveal=True)
            return revealed_run(state) | present(traceback=traceback)

    def task_outcome(viewer: ViewerScope, task_id: str) -> Json:
        with views.history_of(viewer, task_id) as state:
            task = state.task(task_id)
            of_stream = present(driver=views.standing(state).get("driver"))
            return outcome_view(state, task) | of_stream | views.standing_of_task(state, task)

    def run_outcome(viewer: ViewerScope, run_id: str) -> Json:
        with views.state(viewer.run_row(run_id).id) as state:
            return outcome_view(state, None) | views.standing(state)

    return [
        Look("offers", offers, ["run", "node", "task"]),
        Look("tasks/{id}/revealed", task_revealed),
        Look("tasks/{id}/outcome", task_outcome),
        Look("workflows/{id}/revealed", run_revealed, ["node"]),
        Look("workflows/{id}/outcome", run_outcome),
    ]


def operators_acts(runtime: Runtime, operator: str) -> list[Act]:
    """The lists and sheets are among them because their versions come from the same runtime."""
    queue, desk = ApprovalQueue(runtime, operator), Desk(runtime, operator)

    def waiting(given: _Listing) -> Json:
        return queue.waiting(given.workspace, with_arguments=given.with_arguments)

    def sheets(given: _Tasks) -> Json:
        return {"sheets": queue.show_all(given.tasks)}

    def approve(given: _Verdict) -> Json:
        return {"outcomes": queue.decide_all(given.versions, given.verdict, given.reason)}

    def sheet(given: _Subject) -> Json:
        return desk.show(given.kind, given.run, given.node, given.task)

    return [
        Act("approvals/list", waiting, _Listing),
        Act("approvals/sheets", sheets, _Tasks),
        Act("approvals/decide", approve, _Verdict),
        Act("decisions/sheet", sheet, _Subject),
        Act("decisions/decide", desk.decide, AnyDecision),
    ]
