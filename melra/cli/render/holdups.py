"""In words: what a run or a task waits for, and how a run was launched."""

from melra.api.lookup import short
from melra.cli.render.screen import count, local
from melra.shown import Json

_TO_THE_SECOND = "%Y-%m-%d %H:%M:%S"
_UNITS = (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000))
_TIMES = {"startedAt": "started", "endedAt": "ended", "timesOutAt": "times out"}


def span(milliseconds: int) -> str:
    """Exactly, and as a flag would take it."""
    whole = (f"{milliseconds // size}{unit}" for unit, size in _UNITS if milliseconds % size == 0)
    return next(whole, f"{milliseconds / 1000}s")


def waiting(holdup: Json | None) -> str:
    match holdup:
        case {"kind": "delay", "until": until}:
            return f"delayed until {local(until, _TO_THE_SECOND)}"
        case {"kind": "code", "reference": reference}:
            return f"waits for a worker that has {reference}"
        case {"kind": "message", "topics": topics}:
            return f"waits for a message on {' or '.join(topics)}"
        case {"kind": "child", "children": number} if number > 1:
            return f"waits for {number:,} children"
        case {"kind": "child", "childId": child_id, "status": status}:
            return f"waits for its child {short(child_id)}, which is {status}"
        case {"kind": "worker", "secrets": names}:
            return f"waits for a worker that has {', '.join(names)} in its environment"
        case {"kind": "worker"}:
            return "waits for a worker"
        case {"kind": "limit", "limit": name, "tasks": tasks} if tasks > 1:
            return f"{count(tasks, 'task')} wait, the first for the limit {name}"
        case {"kind": "limit", "limit": name, "key": key}:
            return f"waits for the limit {name}, with the key {key}"
        case {"kind": "limit", "limit": name}:
            return f"waits for the limit {name}"
    return ""


def options_of(run: Json) -> list[str]:
    facts = [f"priority {run['priority']}"] if "priority" in run else []
    facts += [f"timeout {span(run['timeoutMs'])}"] if "timeoutMs" in run else []
    return facts + [f"{name}={value}" for name, value in run.get("labels", {}).items()]


def times_of(run: Json) -> list[str]:
    return [
        f"{word} {local(run[key], _TO_THE_SECOND)}" for key, word in _TIMES.items() if key in run
    ]
