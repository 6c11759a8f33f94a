"""Reports on the store."""

from rich.filesize import decimal

from melra.cli.render.screen import Screen, count
from melra.shown import Json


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
        screen.prose((f"  {problem['code']}: ", "red"), where, problem["message"])


def show_backup(screen: Screen, backup: Json) -> None:
    screen.say("Wrote ", (backup["path"], "bold"), f" ({decimal(backup['bytes'])}).")
    if paused := backup["pausedWorkflows"]:
        screen.prose(f"Paused in the copy only: {count(paused, 'unfinished run')}.")
    if scopes := backup["memoryScopes"]:
        screen.prose(f"It holds the memories of {count(scopes, 'scope')}.")
    screen.prose(f"Not in it: {', '.join(backup['leftOut'])}.")
    screen.prose((backup["note"], "red" if backup["keyNeedsExport"] else "yellow"))


def show_key_export(screen: Screen, exported: Json) -> None:
    screen.say("The key is in ", (exported["path"], "bold"))
    screen.prose((exported["note"], "yellow"))


def show_move(screen: Screen, moved: Json) -> None:
    screen.say("Moved the store to ", (moved["to"], "bold"))
    show_log_report(screen, moved, "Verified")
    if moved["leftOut"]:
        screen.prose(f"Not moved: {', '.join(moved['leftOut'])}.")
    screen.prose(f"Nothing more will run from {moved['from']}. Next:")
    for step in moved["next"]:
        screen.prose((f"  - {step}", "yellow"))


def show_pruning(screen: Screen, pruned: Json) -> None:
    what = f"{count(pruned['workflows'], 'run')} and {count(pruned['tasks'], 'lone task')}"
    verb = "Would prune" if pruned["dryRun"] else "Pruned"
    screen.prose(f"{verb} {what}, with {count(pruned['events'], 'event')}.")
    if pruned["kept"]:
        why = "unfinished, in doubt, damaged or yet to be told of"
        screen.prose(f"Kept {pruned['kept']:,} as old, for being {why}.")
    before, after = pruned["bytesBefore"], pruned["bytesAfter"]
    if after < before:
        screen.say(f"The store went from {decimal(before)} to {decimal(after)}.")
    elif not pruned["dryRun"]:
        screen.say(
            f"The store takes {decimal(after)}, with any space that was freed kept for reuse."
        )
