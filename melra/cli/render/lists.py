"""Many runs, tasks or events, and reports on the store."""

from datetime import datetime
from typing import Any

from melra.api.exits import Exit
from melra.cli.render.screen import Screen, count, styled
from melra.cli.render.tasks import show_exits

Json = dict[str, Any]

_UUID_CHARS = 36
_PREFIX_CHARS = 8
_NEEDING_A_PERSON = ("recovery_required", "awaiting_approval", "awaiting_input")
_TELLING = ("status", "error", "name", "by", "reason", "epoch")


def show_runs(screen: Screen, listing: Json) -> None:
    rows = [
        (_short(run["id"]), styled(run["status"]), _local(run["updatedAt"]), run.get("name", "?"))
        for run in listing["workflows"]
    ]
    if rows:
        screen.table(("run", "status", "updated", "name"), rows)
    _show_end(screen, listing, bool(rows), "No runs. Start one with: melra workflow run FILE")


def show_tasks(screen: Screen, listing: Json) -> None:
    rows = [
        (
            _short(task["id"]),
            styled(task["status"]),
            _local(task["updatedAt"]),
            task.get("contract", {}).get("capability", "?"),
            task.get("request", {}).get("goal", "?"),
        )
        for task in listing["tasks"]
    ]
    if rows:
        screen.table(("task", "status", "updated", "capability", "goal"), rows)
    _show_end(screen, listing, bool(rows), "No tasks.")


def show_events(screen: Screen, events: list[Json]) -> None:
    nodes_by_task: dict[str, str] = {}
    for event in events:
        data = event["data"]
        if "place" in data:
            nodes_by_task[data["taskId"]] = data["place"]["node"]
        about = data.get("nodeId") or nodes_by_task.get(data.get("taskId", ""), "")
        facts = [str(data[key]) for key in _TELLING if key in data]
        screen.say(
            (f"{event['sequence']:>5} {_local(event['occurredAt'], '%H:%M:%S')} ", "dim"),
            f"{event['type']:<28}",
            (f"{about} " if about else "", "bold"),
            "  ".join(facts),
        )


def show_summary(screen: Screen, summary: Json) -> None:
    screen.say((summary["home"], "bold"), (f"  {count(summary['events'], 'event')}", "dim"))
    for noun, key in (("run", "workflows"), ("task", "tasks")):
        screen.say()
        screen.say((count(sum(summary[key].values()), noun), "bold"))
        for status, number in summary[key].items():
            screen.say(f"{number:>7,} ", styled(status))
    exits = [
        Exit(f"melra {listing} --status {status}", f"see the {noun} that need a person")
        for listing, key, noun in (
            ("workflow list", "workflows", "runs"),
            ("tasks", "tasks", "tasks"),
        )
        for status in _NEEDING_A_PERSON
        if status in summary[key]
    ]
    show_exits(screen, exits)


def show_log_report(screen: Screen, report: Json, verb: str) -> None:
    size = f"{count(report['events'], 'event')} in {count(report['streams'], 'stream')}"
    verdict = (
        ("no problems", "green")
        if report["ok"]
        else (count(len(report["problems"]), "problem"), "red")
    )
    screen.say(f"{verb} {size}: ", verdict)
    for problem in report["problems"]:
        where = f"{problem['stream']}: " if problem["stream"] else ""
        screen.say((f"  {problem['code']}: ", "red"), where, problem["message"])


def _show_end(screen: Screen, listing: Json, has_rows: bool, when_empty: str) -> None:
    if not has_rows:
        screen.say(when_empty)
    elif listing["truncated"]:
        screen.say(("There are more; raise --limit, or narrow it with --status.", "dim"))


def _short(identifier: str) -> str:
    generated = len(identifier) == _UUID_CHARS and identifier.count("-") == 4
    return identifier[:_PREFIX_CHARS] if generated else identifier


def _local(timestamp: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime(pattern)
