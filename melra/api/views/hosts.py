"""Hosts as they are shown, with the commands that take over from one that is gone."""

from shlex import quote

from melra.api.exits import MAX_WAITS_SHOWN
from melra.api.hosts import Host
from melra.shown import Json, present, timestamp


def hosts_view(hosts: list[Host], here: str | None, most: int) -> Json:
    shown = hosts[:most]
    gone = [each for each in shown if not (each.is_alive or each.id == here)]
    why = "only if it is gone for good: let other hosts take over what it has left"
    return {
        "hosts": [host_view(each) | {"isThisHost": each.id == here} for each in shown],
        "total": len(hosts),
        "truncated": len(hosts) > most,
        "next": [
            {"command": f"melra hosts retire {quote(each.name)}", "why": why}
            for each in gone
            if each.to_retire or each.pinned
        ][:MAX_WAITS_SHOWN],
    }


def host_view(host: Host) -> Json:
    return present(
        name=host.name,
        alive=host.is_alive,
        lastSeenAt=timestamp(host.seen_at) if host.seen_at else None,
        running=host.running,
        inDoubt=host.in_doubt,
        permits=host.permits,
        pinned=len(host.pinned),
        retired=bool(host.running or host.in_doubt) and not host.to_retire,
    )


def retirement_view(host: Host, changed: list[str]) -> Json:
    why = "only that host may drive it; bring its workspace here, and then move it"
    return {
        "host": host.name,
        "retiredIn": changed,
        "next": [
            {"command": f"melra workflow rehost {quote(run_id)}", "why": why}
            for run_id in host.pinned
        ],
    }
