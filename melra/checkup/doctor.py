"""Every check, in order. One that fails stops only those that need it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from melra.checkup import boundary, storage
from melra.checkup.apps import app_checks
from melra.checkup.check import Check, Status, editing
from melra.checkup.optional import optional_checks
from melra.checkup.protections import protections
from melra.core.values import Mode
from melra.engine.policies import Policies
from melra.engine.settings import Settings
from melra.errors import MelraError
from melra.shown import Json, present


def examine(env: Mapping[str, str]) -> Json:
    held = {"process": protections()}
    checks = [*storage.runtime_checks(), *_configured(env, held), *optional_checks(env)]
    return {
        "ready": all(each.status is not Status.FAIL for each in checks),
        "checks": [present(**each._asdict()) for each in checks],
        "protections": held,
    }


def _configured(env: Mapping[str, str], held: dict[str, boundary.Protections]) -> Iterator[Check]:
    try:
        settings = Settings.from_environment(env)
        policies = Policies(settings)
    except MelraError as error:
        names = [name for name in env if name.startswith("MELRA_") and name in error.message]
        fix = f"unset {' '.join(names)}" if names else "cd /your/project"
        yield Check("settings", Status.FAIL, str(error), fix)
        return
    if settings.mode is Mode.UNSAFE_LOCAL:
        yield Check(
            "mode", Status.WARN, "unsafe-local: nothing is governed", "unset MELRA_UNHINGED"
        )
    else:
        yield Check("mode", Status.OK, settings.mode)
    yield storage.home_check(settings.location)
    yield from storage.store_checks(settings)
    try:
        policy = policies.current()
    except MelraError as error:
        yield Check("policy", Status.FAIL, str(error), editing(policies.path))
        return
    yield boundary.policy_check(policies, policy)
    try:
        root = policies.root_for_new_work()
    except MelraError as error:
        yield Check("workspace", Status.FAIL, str(error), "export MELRA_WORKSPACE=/your/project")
        return
    workspace = policies.workspace(root, policy)
    yield boundary.workspace_check(workspace, settings.mode)
    if not workspace.protects(workspace.root):
        sandbox, seen = boundary.sandbox_check(policies, policy, workspace)
        yield sandbox
        if seen:
            held["commands"] = seen
            yield from boundary.opening_checks(policies, workspace)
    yield from app_checks(settings.home, Path(root), env)
