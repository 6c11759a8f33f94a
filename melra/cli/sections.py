"""Help that lists a group's commands under headings."""

from collections.abc import Mapping
from typing import Any

import click


class Sectioned(click.Group):
    """`sections` gives each heading its commands' names. Any other goes under the last."""

    def __init__(self, *arguments: Any, sections: Mapping[str, str], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sections = {heading: names.split() for heading, names in sections.items()}

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        placed = {name for names in self._sections.values() for name in names}
        *_, last = self._sections
        width = max(map(len, self.commands))
        for heading, names in self._sections.items():
            others = sorted(self.commands.keys() - placed) if heading == last else []
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(formatter.width))
                for name in (*names, *others)
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)
