"""One approval for a whole plan, and the dry run that shows the same."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from uuid import uuid4

from melra.api.views.preview import preview_view
from melra.cli.allowing import not_confirmed
from melra.cli.prompts import read_line
from melra.cli.session import Session
from melra.core.state import State
from melra.engine.approved import Approved
from melra.engine.definitions import Draft, imagine_run
from melra.engine.options import Options
from melra.engine.preview import Asking, Preview, preview_of
from melra.engine.secrecy import values_of
from melra.policy.needs import Needs
from melra.shown import Json

_STAND_IN = "a-secret-that-is-not-set"


def dry_run(session: Session, draft: Draft) -> None:
    state = imagine_run(session.runtime, draft, draft.run_id or str(uuid4()))
    secrets = state.the_run().created.secrets
    unset = [each.name for each in secrets if not (each.value or os.environ.get(each.name))]
    values = values_of(each for each in secrets if each.name not in unset)
    preview = preview_of(
        session.runtime, state, Approved(), values | dict.fromkeys(unset, _STAND_IN)
    )
    needs = draft.findings.needs
    view = {"dryRun": True, **preview_view(preview), "missingSecrets": unset}

    def show(screen: object) -> None:
        _show(session, view)
        if unset:
            session.screen.prose((f"These secrets are not set: {', '.join(unset)}.", "yellow"))
        judged = ", judged as if its needs were allowed" * bool(needs)
        session.screen.prose((f"This is a dry run{judged}. Nothing was run or stored.", "dim"))

    session.show(view, show)


def ask_before_storing(session: Session, draft: Draft, options: Options, allowed: bool) -> Draft:
    """For a new run. Raises if the person declines. `allowed` is whether its needs are."""
    # A request may read `run.id`, and must be shown with the one that it will have.
    draft = replace(draft, run_id=draft.run_id or str(uuid4()))
    assert draft.run_id
    preview = look_ahead(session, imagine_run(session.runtime, draft, draft.run_id), options)
    needs = draft.findings.needs
    # An undo alone is no reason to ask yet: it is shown with the change that it undoes.
    has_changes = options.consent is None and any(each.undoes is None for each in preview.asked)
    if has_changes or (needs and not allowed):
        if not _agrees(session, "[N]o", partial(_show, session, preview_view(preview))):
            raise not_confirmed()
        preview.approve(options.approved, session.operator)
    return draft


def show_undos(session: Session, undos: Preview) -> None:
    """Beneath the operation that they undo."""
    from melra.cli.render.preview import PlanPage

    PlanPage(session.screen, in_full=True).undos(preview_view(undos)["changes"])


def ask_about_the_rest(session: Session, preview: Preview, options: Options) -> bool:
    """Of a run that is under way, it shows only what is left to ask about."""
    settled = (Asking.ALREADY, Asking.NEVER)
    left = replace(preview, changes=[c for c in preview.changes if c.asking not in settled])
    view = preview_view(left)
    words = "To undo" if preview.state.the_run().ending else "The rest of"

    def show(in_full: bool) -> None:
        session.screen.say()
        _show(session, view, in_full, words)

    if is_agreed := _agrees(session, "[N]ot now", show):
        preview.approve(options.approved, session.operator)
    return is_agreed


def look_ahead(session: Session, state: State, options: Options) -> Preview:
    secrets = values_of(state.the_run().created.secrets)
    return preview_of(session.runtime, state, options.approved, secrets)


def _show(session: Session, view: Json, in_full: bool = False, words: str = "Plan of") -> None:
    from melra.cli.render.needs import show_needs
    from melra.cli.render.preview import PlanPage

    page = PlanPage(session.screen, in_full=in_full)
    page.heading(view, words)
    page.changes(view["changes"])
    if "needs" in view:
        session.screen.say()
        show_needs(session.screen, view["name"], Needs(**view["needs"]))
    page.tally(view["changes"])


def _agrees(session: Session, no: str, show: Callable[[bool], None]) -> bool:
    show(False)
    while True:
        reply = (read_line(session, f"Approve? [y]es, [d]etails, {no}: ") or "").strip().lower()
        if reply in ("", "n", "no", "not", "not now", "later", "y", "yes"):
            return reply.startswith("y")
        if reply in ("d", "details"):
            session.screen.say()
            show(True)
        else:
            session.screen.say(("Type y, d or n.", "red"))
