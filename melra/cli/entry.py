"""The top-level command, and the one place where errors become messages and exit codes."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from copy import copy
from textwrap import TextWrapper
from typing import NoReturn

import click

from melra import __version__
from melra.cli import (
    completion,
    conformance,
    console,
    crashtest,
    doctor,
    launch,
    log,
    probe,
    serve,
    setup,
    tasks,
    watch,
    worker,
    workflow,
)
from melra.cli.sections import Sectioned
from melra.cli.session import Session, command, json_option, unsafe_option, verbose_option
from melra.cli.text import printable, silence
from melra.errors import InvalidDocument, MelraError

EXIT_INTERRUPTED = 130


@click.group(
    cls=Sectioned,
    sections={
        "Do work": "workflow run worker",
        "Serve agents": "setup init launch serve clients conformance",
        "Decide": "approve reject console judge resolve",
        "Look": "status watch tasks inspect export",
        "Check and maintain": "doctor probe policy crashtest log",
        "Other": "completion version",
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Each command's --help has examples.",
)
@click.version_option(__version__, message="%(version)s")
@json_option
@verbose_option
@unsafe_option()
def melra() -> None:
    """Durable workflows for steps that must not happen twice.

    \b
    melra workflow run release.yaml    plan a workflow and drive it
    melra workflow resume RUN          continue it after a wait or a crash
    melra status                       see what needs you

    On a terminal the output is for people; piped, or with --json, it is one JSON document.
    """


@command(melra)
def version(session: Session) -> None:
    """Print the version.

    \b
    melra version
    """
    session.show(
        {"product": "MELRA", "version": __version__}, lambda screen: screen.say(__version__)
    )


melra.add_command(workflow.workflow)
melra.add_command(worker.worker)
melra.add_command(setup.setup)
melra.add_command(launch.launch)
melra.add_command(console.console)
melra.add_command(serve.serve)
melra.add_command(serve.clients)
melra.add_command(conformance.conformance)
melra.add_command(watch.watch)
melra.add_command(completion.completion)
melra.add_command(doctor.doctor)
melra.add_command(probe.probe)
melra.add_command(log.log)
melra.add_command(crashtest.crashtest)
for each in tasks.COMMANDS:
    melra.add_command(each)
for alias, original in {"export": tasks.inspect, "init": setup.setup}.items():
    twin = copy(original)
    twin.short_help = f"The same as {original.name}."
    melra.add_command(twin, alias)


def main() -> NoReturn:
    # Collecting our own modules at exit would take a quarter of a short command's time.
    atexit.register(gc.freeze)
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115 (it lasts as long as the process)
    if os.environ.get(completion.VARIABLE):
        _complete()
    try:
        _refuse_undecodable(sys.argv[1:])
        code = melra.main(prog_name="melra", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as bare:
        _fail("usage", f"name a command\n\n{bare.format_message()}")
    except click.UsageError as misuse:
        from melra.evidence.redaction import scrub

        path = misuse.ctx.command_path if misuse.ctx else "melra"
        _fail("usage", f"{scrub(misuse.format_message())} See `{path} --help`.")
    except InvalidDocument as invalid:
        _fail(invalid.code, invalid.message, wrap=True)
    except MelraError as error:
        _fail(error.code, error.message)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", "stopped; any run that was under way can be resumed", EXIT_INTERRUPTED)
    except OSError as error:
        _fail("system_error", f"{error}. Mend that, then try again")
    sys.exit(code if isinstance(code, int) else 0)


def _complete() -> NoReturn:
    # An error would land in the middle of what is being typed. Running the command reports it.
    with suppress(Exception, KeyboardInterrupt):
        melra.main(prog_name="melra", complete_var=completion.VARIABLE)
    sys.exit(0)


def _refuse_undecodable(arguments: list[str]) -> None:
    for position, argument in enumerate(arguments, 1):
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise click.UsageError(f"Argument {position} is not UTF-8 text.") from None


def _fail(code: str, message: str, status: int = 1, *, wrap: bool = False) -> NoReturn:
    """Most messages hold a command to copy, and so stay on one line."""
    text = f"melra: {code}: {printable(message, multiline=True)}"
    if wrap and sys.stderr is not None and sys.stderr.isatty():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        wrapper = TextWrapper(
            width, subsequent_indent="      ", break_long_words=False, break_on_hyphens=False
        )
        text = "\n".join(map(wrapper.fill, text.split("\n")))
    try:
        click.echo(text, err=True)
    except OSError:
        silence(sys.stderr)
    sys.exit(status)
