"""Many runs, tasks or events, and their summary."""

from melra.api.exits import Exit
from melra.api.feed import Entry
from melra.api.lookup import short
from melra.cli.render.holdups import options_of, waiting
from melra.cli.render.screen import Piece, Screen, count, local, styled
from melra.cli.render.tasks import show_exits
from melra.core.state import State
from melra.shown import Json

_NEEDING_A_PERSON = (
    "recovery_required",
    "awaiting_approval",
    "awaiting_input",
    "paused",
    "suspended",
)
_TELLING = {
    "nodeType": "{}",
    "error": "{}",
    "name": "{}",
    "topic": "on {}",
    "to": "to {}",
    "childId": "child {}",
    "forkId": "as {}",
    "runId": "from {}",
    "by": "by {}",
    "resolvedBy": "by {}",
    "reason": "({})",
    "epoch": "epoch {}",
}
_ADRIFT = {"undriven": "(nobody is driving it)", "interrupted": "(its process has died)"}


def show_runs(screen: Screen, listing: Json) -> None:
    rows = [
        (short(run["id"]), styled(run["status"]), local(run["updatedAt"]), _about(run))
        for run in listing["workflows"]
    ]
    if rows:
        screen.table(("run", "status", "updated", "name"), rows)
    _show_end(screen, listing, bool(rows), "No runs.")


def show_tasks(screen: Screen, listing: Json) -> None:
    rows = [
        (
            short(task["id"]),
            styled("rejected" if task.get("standing") == "rejected" else task["status"]),
            local(task["updatedAt"]),
            task.get("contract", {}).get("capability", "?"),
            "  ".join(filter(None, (_purpose(task), _adrift(task)))),
        )
        for task in listing["tasks"]
    ]
    if rows:
        screen.table(("task", "status", "updated", "capability", "goal"), rows)
    _show_end(screen, listing, bool(rows), "No tasks.")


def show_events(screen: Screen, events: list[Json], state: State | None = None) -> None:
    """`state` names the nodes of tasks that were planned before the first of these events."""
    tasks = state.tasks.values() if state else ()
    nodes_by_task = {task.id: task.place.node for task in tasks if task.place}
    rows: list[tuple[Piece, ...]] = []
    for event in events:
        data = event["data"]
        if "place" in data:
            nodes_by_task[data["taskId"]] = data["place"]["node"]
        about = data.get("nodeId") or nodes_by_task.get(data.get("taskId", data.get("holder")), "")
        facts = [data.get("status"), *_facts(data)]
        when = f"{event['sequence']:>4} {local(event['occurredAt'], '%H:%M:%S')}"
        rows.append(((when, "dim"), event["type"], "  ".join(filter(None, (about, *facts)))))
    if rows:
        screen.table(("", "", ""), rows)
    else:
        screen.say("No events after that one.")


def show_feed_entry(screen: Screen, entry: Entry) -> None:
    event, data = entry.event, entry.event["data"]
    said: list[Piece] = []
    if place := entry.place:
        said.append((f"{place.node}[{place.lane}]" if place.lane else place.node, "bold"))
    said += [styled(data["status"])] if "status" in data else []
    said += _facts(data)
    screen.prose(
        (local(event["occurredAt"], "%H:%M:%S"), "dim"),
        f"  {short(event['aggregateId']):<8}  ",
        (f"{event['type']:<23}", "dim"),
        *(piece for each in said for piece in ("  ", each)),
    )


def show_summary(screen: Screen, summary: Json) -> None:
    store = summary.get("database") or summary["home"]
    screen.say((store, "bold"), (f"  {count(summary['events'], 'event')}", "dim"))
    for noun, key in (("run", "workflows"), ("task", "tasks")):
        screen.say()
        screen.say((count(sum(summary[key].values()), noun), "bold"))
        for status, number in summary[key].items():
            queued = summary.get("queued") if (noun, status) == ("run", "planned") else None
            note = f"  {queued:,} in the queue for a worker" if queued else ""
            screen.say(f"{number:>7,} ", styled(status), (note, "dim"))
    exits = [
        Exit(f"melra {listing} --status {status}", f"see the {noun} that need a person")
        for listing, key, noun in (
            ("workflow list", "workflows", "runs"),
            ("tasks", "tasks", "tasks"),
        )
        for status in _NEEDING_A_PERSON
        if status in summary[key]
    ]
    if "running" in summary["workflows"]:
        why = "see the runs under way; one whose process has died needs `workflow resume`"
        exits.append(Exit("melra workflow list --status running", why))
    show_exits(screen, exits)


def _about(run: Json) -> str:
    holdup = waiting(run.get("waitsFor"))
    parent = f"child of {short(run['parentId'])}" if "parentId" in run else ""
    source = f"fork of {short(run['forkedFrom']['id'])}" if "forkedFrom" in run else ""
    notes = (holdup and f"({holdup})", *options_of(run), _adrift(run))
    return "  ".join(filter(None, (run.get("name", "?"), parent, source, *notes)))


def _adrift(item: Json) -> str:
    """Its status alone would say that something is going on."""
    return _ADRIFT.get(item.get("standing", ""), "")


def _purpose(task: Json) -> str:
    goal = str(task.get("request", {}).get("goal", "?"))
    if "nodeId" not in task:
        return goal
    place = f"{task['nodeId']} in {short(task['workflowId'])}"
    # A step's goal is its name, which its node's id has already.
    return place if f"{goal}#" in task["nodeId"] else f"{goal} ({place})"


def _facts(data: Json) -> list[str]:
    """What is worth a person's reading in an event, beside its status."""
    facts = [form.format(data[key]) for key, form in _TELLING.items() if key in data]
    if topics := data.get("topics"):
        facts.append(f"on {' or '.join(topics)}")
    if parent := data.get("parent"):
        facts.append(f"child of {parent['runId']}")
    if fork := data.get("fork"):
        facts.append(f"forked from {fork['runId']} at {fork['at']}")
    if "isPatched" in data:
        facts.append("patched" if data["isPatched"] else "not patched")
    if operation := data.get("assessment"):
        facts.append(f"{operation['capability']} on {operation['target']}")
    if demands := data.get("demands"):
        wanted = [demands[data["granted"]]] if "granted" in data else demands
        facts.append(", ".join(dict.fromkeys(each["limit"] for each in wanted)))
    if approval := data.get("approval"):
        facts.append(f"by {approval['by']}")
    if verdict := data.get("verdict"):
        facts.append(verdict["summary"])
    return facts + [each["question"] for each in data.get("judgements", ())]


def _show_end(screen: Screen, listing: Json, has_rows: bool, when_empty: str) -> None:
    if not has_rows:
        screen.say(when_empty)
    elif listing["truncated"]:
        screen.say(("There are more; raise --limit, or narrow it with --status.", "dim"))
