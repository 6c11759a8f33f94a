"""The routes behind the pages of limits, schedules and hosts.

Those span every workspace, so only the operator has them.
"""

from functools import partial

from msgspec import Struct

from melra.api import hosts
from melra.api.caller_scope import ViewerScope
from melra.api.drivers import hosts_with_workers
from melra.api.limits import inspect_limit, list_limits
from melra.api.overview import Overview
from melra.api.schedules import asking
from melra.api.views.hosts import hosts_view, retirement_view
from melra.engine.runtime import Runtime
from melra.errors import Conflict
from melra.log.journal import Journal
from melra.server.http.looks import Act, Look
from melra.shown import Json, present

_MAX_LISTED, _MAX_IN_A_LINE = 500, 100


class _Nothing(Struct, forbid_unknown_fields=True):
    pass


class _Shown(Struct, forbid_unknown_fields=True):
    version: str


def store_looks(overview: Overview) -> list[Look]:
    look = partial(Look, is_for_operator=True)
    return [
        look("limits", lambda viewer: list_limits(viewer.runtime.journal, _MAX_LISTED)),
        look("limits/{name}", partial(_limit, overview, reveal=False)),
        look("limits/{name}/keys", partial(_limit, overview, reveal=True)),
        look("schedules", partial(_schedules, overview)),
        look("hosts", _hosts),
    ]


def store_acts(runtime: Runtime, operator: str) -> list[Act]:
    def set_paused(name: str, given: _Nothing, *, paused: bool) -> Json:
        return asking.set_paused(runtime, {}, name, operator, paused=paused)

    def retire(name: str, given: _Shown) -> Json:
        host = hosts.retirable(runtime.journal, name)
        if _version_of(runtime.journal, host) != given.version:
            message = f"what {name} has left has changed since it was shown, so nothing was retired"
            raise Conflict("decision_outdated", f"{message}. It may be alive; look at it again")
        return retirement_view(host, hosts.retire(runtime, host, operator))

    return [
        Act("schedules/{name}/pause", partial(set_paused, paused=True), _Nothing),
        Act("schedules/{name}/resume", partial(set_paused, paused=False), _Nothing),
        Act("hosts/{name}/retire", retire, _Shown),
    ]


def _limit(overview: Overview, viewer: ViewerScope, name: str, *, reveal: bool) -> Json:
    view = inspect_limit(viewer.runtime.journal, name, _MAX_IN_A_LINE, reveal=reveal)
    _add_standings(overview, viewer, [*view["holders"], *view["waiters"]], "workflowStatus")
    return view


def _schedules(overview: Overview, viewer: ViewerScope) -> Json:
    view = asking.listing(journal := viewer.runtime.journal, {})
    _add_standings(overview, viewer, [each.get("last", {}) for each in view["schedules"]], "status")
    return view | {"hasWorker": bool(hosts_with_workers(journal))}


def _add_standings(overview: Overview, viewer: ViewerScope, items: list[Json], status: str) -> None:
    """To those that name a run, and have its status under that key."""
    naming = [each for each in items if "workflowId" in each]
    runs = [{"id": each["workflowId"], "status": each[status]} for each in naming]
    for item, run in zip(naming, overview.annotated(viewer, runs), strict=True):
        item |= present(standing=run.get("standing"))


def _hosts(viewer: ViewerScope) -> Json:
    found = hosts.survey(journal := viewer.runtime.journal)
    view = hosts_view(found, journal.host if found else None, _MAX_LISTED)
    for host, shown in zip(found, view["hosts"], strict=False):
        shown["pinnedRuns"] = host.pinned[:_MAX_IN_A_LINE]
        if host.to_retire and not (host.is_alive or shown["isThisHost"]):
            shown["version"] = _version_of(journal, host)
    return view


def _version_of(journal: Journal, host: hosts.Host) -> str:
    """Of all that retiring it would change."""
    marks = sorted((stream_id, sorted(its)) for stream_id, its in host.to_retire.items())
    return journal.keys.label("shown", host.id, marks).hex()
