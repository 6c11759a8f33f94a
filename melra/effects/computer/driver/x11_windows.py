"""X11's top-level windows. Any of them may close between two requests.

A window manager wraps an application's window, the *client*, in a *frame* of its own.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

from Xlib import X, error
from Xlib.display import Display
from Xlib.protocol.event import ClientMessage
from Xlib.xobject.drawable import Window as XWindow

from melra.effects.computer.driver.desktop import UNCONFIRMED_SECONDS
from melra.effects.computer.screen import Box, Window

_MAX_FRAME_DEPTH = 3


class Windows:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._root: XWindow = display.screen().root
        self._pings = count(os.getpid() << 8)

    def all(self) -> list[Window]:
        windows = []
        for frame in self._root.query_tree().children:
            with suppress(error.XError):
                if window := self._describe(frame):
                    windows.append(window)
        return windows

    def at(self, x: int, y: int) -> XWindow | None:
        """The server's own answer, which allows for windows that are not rectangles."""
        return self._root.translate_coords(self._root.id, x, y).child or None

    def focused(self) -> XWindow | None:
        window = self._display.get_input_focus().focus
        if window in (X.PointerRoot, self._root):
            return self._root.query_pointer().child or None
        with suppress(error.XError):
            while window and (parent := window.query_tree().parent) != self._root:
                window = parent
            return window or None
        return None

    def ping(self, frame: XWindow | None) -> Callable[[], bool]:
        """Gives a test of whether its application has read all the events sent before now."""
        protocols, ping = map(self._display.get_atom, ("WM_PROTOCOLS", "_NET_WM_PING"))
        client, token = None, next(self._pings)
        with suppress(error.XError):
            found = frame and self._client_of(frame)
            client = found if found and ping in (found.get_wm_protocols() or ()) else None
        if client is None:
            deadline = time.monotonic() + UNCONFIRMED_SECONDS
            return lambda: time.monotonic() >= deadline

        # The answer goes to the root window: GTK's under one mask, and Qt's under the other.
        self._root.change_attributes(event_mask=X.SubstructureNotifyMask | X.StructureNotifyMask)
        data = (32, [ping, token, client.id, 0, 0])
        client.send_event(ClientMessage(window=client, client_type=protocols, data=data))

        def is_answered() -> bool:
            try:
                client.get_geometry()
            except error.XError:
                return True
            events = [self._display.next_event() for _ in range(self._display.pending_events())]
            answers = (each.data[1] for each in events if each.type == X.ClientMessage)
            return any(list(answer[:2]) == [ping, token] for answer in answers)

        return is_answered

    def _describe(self, frame: XWindow) -> Window | None:
        attributes = frame.get_attributes()
        is_showing = attributes.map_state == X.IsViewable
        managed = self._client_of(frame)
        if attributes.win_class == X.InputOnly or not (is_showing or managed):
            return None
        client = managed or frame
        title = self._property(client, "_NET_WM_NAME") or self._property(client, "WM_NAME") or b""
        pid = self._property(client, "_NET_WM_PID")
        return Window(
            str(frame.id),
            bytes(title).decode(errors="replace"),
            pid[0] if pid else None,
            self._bounds(frame),
            self._bounds(client),
            is_showing,
            is_popup=bool(attributes.override_redirect) and not managed,
        )

    def _client_of(self, frame: XWindow) -> XWindow | None:
        level = [frame]
        for _ in range(_MAX_FRAME_DEPTH):
            if client := next((each for each in level if self._property(each, "WM_STATE")), None):
                return client
            level = [child for each in level for child in each.query_tree().children]
        return None

    def _bounds(self, window: XWindow) -> Box:
        size, corner = window.get_geometry(), self._root.translate_coords(window.id, 0, 0)
        return Box(corner.x, corner.y, size.width, size.height)

    def _property(self, window: XWindow, name: str) -> Any:
        found = window.get_full_property(self._display.get_atom(name), X.AnyPropertyType)
        return found.value if found else None
