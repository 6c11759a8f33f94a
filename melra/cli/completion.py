"""Shell completion: the script, and the ids that it offers."""

import os
import re
from collections.abc import Callable

import click
from click.shell_completion import CompletionItem, get_completion_class

from melra.cli.declaring import command
from melra.cli.session import Session

VARIABLE = "_MELRA_COMPLETE"
_MAX_OFFERED = 100
# Click's scripts put a word on the command line unquoted, and fish's splits it at commas.
_SAFE_UNQUOTED = re.compile(r"\w[\w.:@+/=-]*")

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]), metavar="SHELL")
def completion(session: Session, shell: str) -> None:
    """Print the script that makes Tab complete commands and ids.

    SHELL is bash, zsh or fish.

    \b
    melra completion bash > ~/.local/share/bash-completion/completions/melra
    melra completion fish > ~/.config/fish/completions/melra.fish
    """
    writer = get_completion_class(shell)
    assert writer is not None
    root = click.get_current_context().find_root().command
    session.show_source("script", writer(root, {}, "melra", VARIABLE).source().rstrip("\n"))


def run_ids(*statuses: str) -> Completer:
    """Offers the runs that have one of `statuses`, or with none named, any."""
    return lambda context, parameter, typed: _offer("run", statuses, typed)


def task_ids(*statuses: str) -> Completer:
    return lambda context, parameter, typed: _offer("task", statuses, typed)


def runs_or_files(
    context: click.Context, parameter: click.Parameter, typed: str
) -> list[CompletionItem]:
    # bash takes words or files, never both.
    return (typed and _offer("run", (), typed)) or [CompletionItem(typed, type="file")]


def _offer(kind: str, statuses: tuple[str, ...], typed: str) -> list[CompletionItem]:
    from melra.api.lookup import matching
    from melra.engine.runtime import Runtime
    from melra.engine.settings import Settings
    from melra.log.store import StreamKind

    with Runtime(Settings.from_environment(os.environ)) as runtime:
        found = matching(runtime, StreamKind(kind), typed, statuses)
    safe = [row for row in found if _SAFE_UNQUOTED.fullmatch(row.id)]
    return [CompletionItem(row.id, help=row.status) for row in safe[:_MAX_OFFERED]]
