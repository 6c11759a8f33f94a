"""The top-level command, and the one place where errors become messages and exit codes."""

import os
import sys
from typing import NoReturn

import click

from melra import __version__
from melra.cli import log, tasks, workflow
from melra.cli.session import Session, command, verbose_option
from melra.cli.text import printable
from melra.errors import MelraError

EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="%(version)s")
@verbose_option
def melra() -> None:
    """Durable workflows for steps that must not happen twice.

    \b
    melra workflow run release.json    plan a workflow and drive it
    melra workflow resume RUN          continue it after a wait or a crash
    melra status                       see what needs you

    On a terminal the output is for people; piped, or with --json, it is one JSON document.
    """


@command(melra)
def version(session: Session) -> None:
    """Print the version."""
    session.show(
        {"product": "MELRA", "version": __version__}, lambda screen: screen.say(__version__)
    )


melra.add_command(workflow.workflow)
melra.add_command(log.log)
for each in tasks.COMMANDS:
    melra.add_command(each)
melra.add_command(tasks.inspect, "export")


def main() -> NoReturn:
    try:
        _refuse_undecodable(sys.argv[1:])
        code = melra.main(prog_name="melra", standalone_mode=False)
        sys.stdout.flush()
    except click.exceptions.NoArgsIsHelpError as bare:
        _fail("usage", f"name a command\n\n{bare.format_message()}")
    except click.UsageError as misuse:
        path = misuse.ctx.command_path if misuse.ctx else "melra"
        _fail("usage", f"{misuse.format_message()} See `{path} --help`.")
    except MelraError as error:
        _fail(error.code, error.message)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted", "stopped; whatever was under way can be resumed", EXIT_INTERRUPTED)
    except BrokenPipeError:
        # Python would complain again when it flushes stdout on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = _EXIT_BROKEN_PIPE
    except OSError as error:
        _fail("system_error", f"{error}. Mend that, then try again")
    sys.exit(code if isinstance(code, int) else 0)


def _refuse_undecodable(arguments: list[str]) -> None:
    for position, argument in enumerate(arguments, 1):
        try:
            argument.encode()
        except UnicodeEncodeError:
            raise click.UsageError(f"Argument {position} is not UTF-8 text.") from None


def _fail(code: str, message: str, status: int = 1) -> NoReturn:
    click.echo(f"melra: {code}: {printable(message, multiline=True)}", err=True)
    sys.exit(status)
