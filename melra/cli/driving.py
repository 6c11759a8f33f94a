"""What the commands that execute have in common: flags, Ctrl-C, and asking at a terminal."""

import functools
import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from melra.cli.arguments import Pair, WholeNumber, app_option, input_option, yes_option
from melra.cli.footer import Footer, can_be_shown
from melra.cli.lifespans import lifespans_of_apps
from melra.cli.session import Session
from melra.cli.stopping import stopping_gently
from melra.cli.text import stdout_to_stderr
from melra.engine.options import DEFAULT_CONCURRENCY, MAX_CONCURRENCY, Options
from melra.errors import Conflict, MelraError

if TYPE_CHECKING:
    from melra.api.runs import Replies
    from melra.log.stream import Stream

Drive = Callable[["Replies", Options], None]

_APPROVAL = click.option(
    "--approval",
    "approvals",
    type=Pair(":", "id:phrase"),
    multiple=True,
    help="Approve one operation, by its challenge. Repeatable.",
)
_CONCURRENCY = click.option(
    "--concurrency",
    type=WholeNumber(1, MAX_CONCURRENCY),
    help=f"The most tasks at a time.  [default: {DEFAULT_CONCURRENCY}, or a for_each's if more]",
)
_NO_WAIT = click.option(
    "--no-wait", is_flag=True, help="Exit when only a timer or a retry is left."
)

_QUIET = click.option("-q", "--quiet", is_flag=True, help="Do not show what commands print.")


@dataclass(frozen=True)
class Driving:
    session: Session
    replies: "Replies"
    options: Options
    shows_output: bool

    def run(self, stream: "Stream", first: Drive, again: Drive) -> None:
        """Drives once. Then, on a terminal, asks about what waits and goes on."""
        with lifespans_of_apps():
            self._run(stream, first, again)

    def _run(self, stream: "Stream", first: Drive, again: Drive) -> None:
        from melra.api.runs import Replies

        footer = Footer()
        progress, output = self._progress(stream, footer), self._output(stream, footer)
        with self._executing(stream, footer), progress(), output():
            first(self.replies, self.options)
        while self.session.can_ask and not self.interrupted:
            from melra.cli.asking import ask_about_waits

            try:
                if not ask_about_waits(self.session, stream, self.options):
                    return
            except KeyboardInterrupt:
                # The summary is still shown, since it says how to come back.
                self.options.interruption.request()
                return
            with self._executing(stream, footer), progress(), output():
                again(Replies(self.replies.by), self.options)

    def _progress(
        self, stream: "Stream", footer: Footer
    ) -> Callable[[], AbstractContextManager[None]]:
        if stream.state.run is None or not can_be_shown():
            return nullcontext
        from melra.cli.live import LiveProgress

        return LiveProgress(self.session.runtime.journal, stream, footer).showing

    def _output(
        self, stream: "Stream", footer: Footer
    ) -> Callable[[], AbstractContextManager[None]]:
        if not self.shows_output:
            return nullcontext
        from melra.cli.output import LiveOutput

        return LiveOutput(self.session.runtime.journal, stream, footer).showing

    @contextmanager
    def _executing(self, stream: "Stream", footer: Footer) -> Iterator[None]:
        from melra.api.children import look_at_children
        from melra.api.exits import exits_of_run
        from melra.effects.python.bugs import NoExit
        from melra.engine.driver import BodyBug

        is_program = stream.state.run is not None and stream.state.run.is_program
        try:
            with (
                stopping_gently(
                    self.options.interruption, is_program=is_program, erasure=footer.erasure
                ),
                stdout_to_stderr(),
                NoExit("the run's code"),
            ):
                yield
        except BodyBug as bug:
            state = stream.state
            children = look_at_children(self.session.runtime.journal, state).states
            exits = "".join(f"\n  {each.command}" for each in exits_of_run(state, children))
            who = "The run" if state.the_run().halt or not children else "A child of the run"
            logs = shlex.join(("melra", "workflow", "logs", state.id))
            where = f"\nFor its traceback: {logs}" if state.the_run().halt else ""
            message = f"{bug.fault.message}{where}\n{who} is suspended. Once that is mended:{exits}"
            raise MelraError(bug.fault.code, message) from None

    @property
    def interrupted(self) -> bool:
        return self.options.interruption.requested

    def exit_code(self, by_status: int) -> int:
        if self.interrupted:
            raise click.Abort
        return by_status


@contextmanager
def offering_to_continue() -> Iterator[None]:
    from melra.api.exits import exit_from_interruption
    from melra.engine.repeats import Unfinished

    try:
        yield
    except Unfinished as twin:
        command = exit_from_interruption(twin.state).command
        message = f"{twin.message}. If you mean that, add --new. Otherwise continue it: {command}"
        raise Conflict(twin.code, message) from None


def drives(*, whole_run: bool) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Adds the flags for executing, and passes them to the command as one `Driving`."""

    def decorate(function: Callable[..., int]) -> Callable[..., int]:
        @functools.wraps(function)
        def invoke(
            session: Session,
            approvals: tuple[tuple[str, str], ...],
            yes: bool,
            answers: tuple[tuple[str, str], ...] = (),
            concurrency: int | None = None,
            no_wait: bool = False,
            quiet: bool = not whole_run,
            **arguments: Any,
        ) -> int:
            from melra.api.runs import Replies
            from melra.engine.modes import refuse_in_band_approval

            if yes or approvals:
                refuse_in_band_approval(session.settings)
            by = session.operator
            options = Options(
                concurrency,
                by if yes else None,
                longest_wait_ms=0 if no_wait else math.inf,
                yields_to_people=session.can_ask,
            )
            driving = Driving(session, Replies(by, approvals, answers), options, not quiet)
            return function(session, driving, **arguments)

        flags = (_QUIET, _NO_WAIT, _CONCURRENCY, input_option) if whole_run else ()
        for flag in (app_option, *flags, yes_option, _APPROVAL):
            invoke = flag(invoke)
        return invoke

    return decorate
