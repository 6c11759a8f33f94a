"""Two things that are asked of AT-SPI directly, since xa11y's answers would misplace a click.

It gives a window's bounds as X11 has them, and its elements' as the application does, which may
use other units or another origin. And it calls an element visible if it would show were its
parents showing, as in a background tab.
"""

import os
from functools import cache
from typing import Any

import xa11y

from melra.effects.computer.screen import NOWHERE, Box

_SHOWING = 1 << 25
_ON_THE_SCREEN = 0  # the origin of extents


def serves(node: xa11y.Element) -> bool:
    return "bus_name" in node.raw


def bounds(node: xa11y.Element) -> Box:
    extents = _ask(node, "Component", "GetExtents", "u", (_ON_THE_SCREEN,))
    return Box(*extents) if extents else NOWHERE


def is_showing(node: xa11y.Element) -> bool:
    states = _ask(node, "Accessible", "GetState")
    return bool(states and states[0] & _SHOWING)


def _ask(node: xa11y.Element, interface: str, *method: Any) -> Any:
    raw = node.raw
    address = raw["object_path"], raw["bus_name"], f"org.a11y.atspi.{interface}"
    return _call(_bus(), address, *method)


@cache
def _bus() -> Any:
    from jeepney.io.blocking import open_dbus_connection

    # Where xa11y looks too. jeepney has no default of its own.
    folder = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    address = os.environ.get("DBUS_SESSION_BUS_ADDRESS", f"unix:path={folder}/bus")
    with open_dbus_connection(address) as session:
        launcher = "/org/a11y/bus", "org.a11y.Bus", "org.a11y.Bus"
        return open_dbus_connection(_call(session, launcher, "GetAddress"))


def _call(bus: Any, address: tuple[object, object, str], *method: Any) -> Any:
    """None if the object has gone, or lacks the interface."""
    from jeepney import DBusAddress, MessageType, new_method_call

    reply = bus.send_and_get_reply(new_method_call(DBusAddress(*address), *method))
    return None if reply.header.message_type is MessageType.error else reply.body[0]
