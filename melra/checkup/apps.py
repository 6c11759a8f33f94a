"""The doctor's look at the agent apps on this machine."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from melra.agents.survey import Registration, survey
from melra.checkup.check import Check, Status, editing


def app_checks(home: Path, workspace: Path, env: Mapping[str, str]) -> Iterator[Check]:
    found = survey(home, workspace, env)
    if not found:
        yield Check("agent apps", Status.OK, "none is installed")
    for app in found:
        if trouble := _trouble(app):
            fix = editing(app.file) if app.problem or not app.remedy else app.remedy
            yield Check(app.client, Status.WARN, trouble, fix)
        else:
            yield Check(app.client, Status.OK, f"{app.file} points here")


def _trouble(app: Registration) -> str | None:
    troubles = {
        "has no entry for MELRA": not app.has_entry,
        "names a program that is gone": not app.command_exists,
        "points to another installation": not app.is_this_installation,
        "points to another home": not app.is_this_home,
        "points to another workspace": not app.is_this_workspace,
        "has MELRA switched off": app.is_switched_off,
    }
    return app.problem or next(
        (f"{app.file} {text}" for text, holds in troubles.items() if holds), None
    )
