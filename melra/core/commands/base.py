"""What every command is."""

from melra.core.values import (
    Value,
)


class Command(Value):
    pass
