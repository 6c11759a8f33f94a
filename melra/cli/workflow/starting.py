"""From a file to a run."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from melra.cli.allowing import allow_needs_option, require_leave
from melra.cli.arguments import Texts, app_option, definition_argument, new_option, set_option
from melra.cli.declaring import command
from melra.cli.driving import Driving, drives, offering_to_continue
from melra.cli.session import Session
from melra.cli.text import remark, stdout_to_stderr
from melra.cli.workflow.common import finish, show_run
from melra.cli.workflow.launching import launches
from melra.core.limits import Launch
from melra.errors import InvalidDocument, Problem, Refused

if TYPE_CHECKING:
    from melra.cli.render.screen import Screen
    from melra.engine.definitions import Draft
    from melra.engine.options import Options
    from melra.log.stream import Stream
    from melra.policy.needs import Needs

_id_option = click.option(
    "--id",
    "run_id",
    metavar="RUN",
    help="Name the run. The same id, file and inputs give the same run.",
)


@command()
@definition_argument
@app_option
def validate(session: Session, definition: Path) -> None:
    """Check a definition. Nothing is stored.

    Its requests are checked against the policy too, as if its `needs` were allowed.

    \b
    melra workflow validate release.yaml
    """
    from melra.api.code import is_program
    from melra.engine.definitions import Findings, check_definition
    from melra.spec.source import load_file, located

    if is_program(definition):
        raise click.UsageError(
            "FILE must be a definition in YAML or JSON. To check a Python workflow's arguments, "
            "use `melra workflow plan`."
        )
    problems: Sequence[Problem] = ()
    findings = Findings()
    try:
        with located(definition):
            if found := check_definition(session.runtime, load_file(definition), None, findings)[1]:
                raise InvalidDocument(str(definition), found)
    except InvalidDocument as invalid:
        if invalid.code == "policy_invalid":
            raise
        problems = invalid.problems
    report = {"valid": not problems, "problems": [problem._asdict() for problem in problems]}
    if needs := findings.needs:
        report["needs"] = needs.as_written()
    if not (problems and session.for_people):
        session.show(report, partial(_show_valid, str(definition), needs))
    if problems:
        raise InvalidDocument(str(definition), problems)


@command()
@definition_argument
@_id_option
@set_option
@allow_needs_option
@app_option
def plan(
    session: Session, definition: Path, run_id: str | None, texts: Texts, allow_needs: bool
) -> None:
    """Record a run, and execute nothing.

    FILE is a definition in YAML or JSON, or pipeline.py:name.

    \b
    melra workflow plan release.yaml --id release-42 --set version=1.4.0
    """
    show_run(session, _plan(session, definition, run_id, texts, allow_needs))


@command()
@definition_argument
@_id_option
@new_option
@set_option
@launches
@allow_needs_option
@click.option("--dry-run", is_flag=True, help="Show what it would change. Nothing is stored.")
@drives(whole_run=True)
def run(
    session: Session,
    driving: Driving,
    definition: Path,
    run_id: str | None,
    is_new: bool,
    texts: Texts,
    launch: Launch | None,
    allow_needs: bool,
    dry_run: bool,
) -> int:
    """Plan a run, and drive it until it ends or waits.

    FILE is a definition in YAML or JSON, or pipeline.py:name. On a terminal, it first shows all of
    a definition's changes that are known, and asks once.

    \b
    melra workflow run release.yaml --set version=1.4.0
    melra workflow run release.yaml --set version=1.4.0 --dry-run
    melra workflow run pipeline.py:checkout --id o-42 --set order_id=o-42
    """
    from melra.api import runs

    if is_new and run_id:
        raise click.UsageError("Give --new or --id, not both: a known id continues its run.")
    if launch and launch.delay_ms > driving.options.longest_wait_ms:
        launch = replace(launch, is_queued=True)  # As after a timer, a worker is to go on with it.
    if dry_run:
        _dry_run(session, definition, run_id, texts)
        return 0
    # What is approved of a plan lasts only as long as this command.
    options = None if launch and launch.is_queued else driving.options
    with offering_to_continue():
        is_once = not (run_id or is_new)
        stream = _plan(session, definition, run_id, texts, allow_needs, launch, is_once, options)
    had_ended = stream.state.the_run().has_ended
    proceed = partial(runs.proceed, session.runtime, stream)
    try:
        driving.run(stream, proceed, proceed)
    except Refused as refusal:
        # Without its id, the run that was just planned could not be found again.
        if stream.id in refusal.message:
            raise
        raise Refused(refusal.code, f"{refusal.message} (run {stream.id})") from None
    if had_ended and session.for_people:
        remark(f"run {stream.id} had already ended, so nothing ran. A new run needs another --id")
    return finish(session, driving, stream)


@command()
@definition_argument
@_id_option
@set_option
@launches
@allow_needs_option
@app_option
def enqueue(
    session: Session,
    definition: Path,
    run_id: str | None,
    texts: Texts,
    launch: Launch | None,
    allow_needs: bool,
) -> None:
    """Record a run for `melra worker` to drive.

    FILE is a definition in YAML or JSON, or pipeline.py:name. Nothing executes here. With a known
    --id it shows that run, and changes nothing.

    \b
    melra workflow enqueue release.yaml --set version=1.4.0 --delay 2h
    melra workflow enqueue pipeline.py:checkout --id o-42 --set order_id=o-42
    """
    from melra.api.lookup import is_known

    was_known = run_id is not None and is_known(session.runtime, run_id)
    queued = replace(launch or Launch(), is_queued=True)
    stream = _plan(session, definition, run_id, texts, allow_needs, queued)
    if was_known and session.for_people:
        remark(
            f"run {stream.id} was there already, so nothing changed. A new one needs another --id"
        )
    show_run(session, stream)


def _plan(
    session: Session,
    definition: Path,
    run_id: str | None,
    texts: Texts,
    allow_needs: bool,
    launch: Launch | None = None,
    unless_unfinished: bool = False,
    options: "Options | None" = None,
) -> "Stream":
    """`options` are those of the drive that is to follow at once, if one is."""
    from melra.api import code, planning

    if code.is_program(definition):
        with stdout_to_stderr():
            return planning.plan_program(
                session.runtime, definition, texts, run_id, launch, unless_unfinished
            )
    draft = _draft(session, definition, run_id, texts, unless_unfinished)
    needs, is_new = draft.findings.needs, not draft.is_known
    if options and is_new and draft.compiled.secrets:
        from melra.engine.secrecy import values_of

        values_of(draft.compiled.secrets)  # Better now than once the run has been stored.
    if options and is_new and session.can_ask and (options.consent is None or needs):
        from melra.cli.previewing import ask_before_storing

        draft = ask_before_storing(session, draft, options, allow_needs)
    else:
        require_leave(session, allow_needs, draft.source, needs)
    return planning.store(session.runtime, draft, launch, allow_needs=True)


def _dry_run(session: Session, definition: Path, run_id: str | None, texts: Texts) -> None:
    from melra.api.code import is_program
    from melra.cli.previewing import dry_run

    if is_program(definition):
        raise click.UsageError(
            "--dry-run is for a definition in YAML or JSON. A Python workflow's steps are known "
            "only as its body runs."
        )
    dry_run(session, _draft(session, definition, run_id, texts, unless_unfinished=False))


def _draft(
    session: Session, definition: Path, run_id: str | None, texts: Texts, unless_unfinished: bool
) -> "Draft":
    from melra.api.planning import draft_file
    from melra.engine.definitions import refuse_if_unfinished
    from melra.spec.inputs import Given

    with stdout_to_stderr():
        draft = draft_file(session.runtime, definition, Given(texts=texts), run_id)
    if unless_unfinished:
        refuse_if_unfinished(session.runtime, draft)
    return draft


def _show_valid(source: str, needs: "Needs | None", screen: "Screen") -> None:
    from melra.cli.render.needs import show_needs

    screen.say(f"{source} is valid", ", if its needs are allowed." if needs else ".")
    if needs:
        show_needs(screen, source, needs)
