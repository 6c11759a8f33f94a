"""A group of commands: its help has headings, and it knows where a misplaced command is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

Sections = Mapping[str, Sequence[click.Command]]

# What other tools call our commands. No measure of spelling would find these.
_SYNONYMS = {
    "answer": "resume",
    "continue": "resume",
    "describe": "inspect",
    "show": "inspect",
    "status": "inspect",
    "ls": "list",
    "logs": "events",
    "history": "events",
    "start": "run",
    "stop": "cancel",
}


class Group(click.Group):
    def __init__(self, *arguments: Any, sections: Sections, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._sections = sections
        for commands in sections.values():
            for each in commands:
                self.add_command(each)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, commands in self._sections.items():
            rows = [(f"{c.name:<{width}}", c.get_short_help_str(formatter.width)) for c in commands]
            with formatter.section(heading):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """By spelling alone, `melra resume` would be taken for a slip of `melra resolve`."""
        name = args[0]
        if name not in self.commands and not ctx.resilient_parsing:
            root, meant = ctx.find_root(), _SYNONYMS.get(name, name)
            found = list(_paths_to(meant, self, ctx.command_path))
            found = found or list(_paths_to(name, root.command, root.command_path))
            if found:
                ctx.fail(f"No such command {name!r}. Did you mean {' or '.join(found)}?")
        return super().resolve_command(ctx, args)


def _paths_to(name: str, command: click.Command, path: str) -> Iterator[str]:
    for each, inner in command.commands.items() if isinstance(command, click.Group) else ():
        if each == name:
            yield f"`{path} {each}`"
        yield from _paths_to(name, inner, f"{path} {each}")
