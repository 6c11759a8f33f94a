"""From the short form of a definition to the long one."""

from pathlib import Path

from melra.cli.arguments import definition_argument
from melra.cli.declaring import command
from melra.cli.session import Session


@command()
@definition_argument
def expand(session: Session, definition: Path) -> None:
    """Print a definition's `steps` as the `nodes` that they stand for.

    \b
    melra workflow expand release.yaml
    """
    from melra.api.expanding import as_yaml, long_form_of

    long_form = long_form_of(definition)
    session.show(long_form, lambda screen: print(as_yaml(long_form), end=""))
