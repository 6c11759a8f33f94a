"""One worker at a time keeps a subscriber's place."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.state import State


def keep(state: State, command: cmd.KeepSubscription, now: int) -> list[ev.Event]:
    return [command.event] if state.last_entry == command.follows else []
