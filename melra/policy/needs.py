"""What a definition says that it needs beyond the policy."""

from melra.document import BadFields, about, document

MAX_NEEDS = 100


@document
class Needs:
    commands: tuple[str, ...] = about("As in allowedCommands.", default=(), max_length=MAX_NEEDS)
    read: tuple[str, ...] = about(
        "What the sandbox hides and commands may read, such as `~/.ssh`.",
        default=(),
        max_length=MAX_NEEDS,
    )
    write: tuple[str, ...] = about(
        "Where else commands may write, from the workspace.", default=(), max_length=MAX_NEEDS
    )
    network: bool | tuple[str, ...] = about("For all commands, or for these.", default=False)

    def __post_init__(self) -> None:
        online = () if isinstance(self.network, bool) else self.network
        lists = {"commands": self.commands, "read": self.read, "write": self.write}
        for key, names in (lists | {"network": online}).items():
            if any(not name or "\0" in name for name in names):
                raise BadFields({key: "an entry may not be empty, or contain a NUL character"})
            if any("${{" in name for name in names):
                raise BadFields({key: "takes no expressions; write out each entry"})
