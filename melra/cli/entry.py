"""The one place where errors become messages and exit codes."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from textwrap import TextWrapper
from typing import NoReturn

import click

from melra.cli import completion
from melra.cli.stopping import Interrupted
from melra.cli.text import printable, stderr_is_terminal, to_stderr
from melra.cli.tree import melra
from melra.errors import InvalidDocument, MelraError

_EXIT_INTERRUPTED = 130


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
    except Interrupted as stop:
        _fail("interrupted", f"stopped; {stop}", _EXIT_INTERRUPTED)
    except (click.Abort, KeyboardInterrupt):
        _fail(
            "interrupted", "stopped; any run that was under way can be resumed", _EXIT_INTERRUPTED
        )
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
    if wrap and stderr_is_terminal():
        width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        wrapper = TextWrapper(
            width, subsequent_indent="      ", break_long_words=False, break_on_hyphens=False
        )
        text = "\n".join(map(wrapper.fill, text.split("\n")))
    to_stderr(text)
    sys.exit(status)
