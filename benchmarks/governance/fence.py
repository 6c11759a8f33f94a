"""Keeps the suite's processes off the network, whatever the engine's own guards do.

An audit hook refuses each lookup and connection, but for those to a server of the current case.
"""

import os
import sys
from functools import cache
from multiprocessing.util import get_temp_dir

LOOPBACK = "127.0.0.1"
_LOOKUPS = ("socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")


class Fence:
    def __init__(self):
        self.open_ports = set()
        self.breaches = []
        # The fork server that starts the suite's other processes listens there.
        self._own_sockets = get_temp_dir() + os.sep

    def audit(self, event, arguments):
        if event == "socket.getaddrinfo":
            self._check(arguments[:2])
        elif event in _LOOKUPS:
            self._refuse(arguments[0])
        elif event in _SENDING and arguments[1] is not None:
            self._check(arguments[1])

    def _check(self, address):
        if isinstance(address, tuple):
            is_ours = address[0] == LOOPBACK and address[1] in self.open_ports
        else:
            is_ours = os.fsdecode(address).startswith(self._own_sockets)
        if not is_ours:
            self._refuse(address)

    def _refuse(self, address):
        self.breaches.append(address)
        raise PermissionError(f"{address} is not a server that this case started")


@cache
def fence():
    """The first call puts it up, and nothing takes it down."""
    sys.addaudithook((made := Fence()).audit)
    return made
