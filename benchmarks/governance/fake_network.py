"""A resolver and a connector that open no socket. The engine's own address check sits on top."""

import socket
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from unittest.mock import patch

import httpcore

from melra.effects.http import sending
from melra.effects.http.connecting import CheckedNetwork


class FakeNetwork(httpcore.NetworkBackend):
    """`names` gives each name's answers in turn, and the last one from then on."""

    def __init__(self, names, reply=b"200 OK"):
        self._names = {name: [*answers] for name, answers in names.items()}
        self._reply = b"HTTP/1.1 " + reply + b"\r\nContent-Length: 2\r\n\r\n{}"
        self.reached = []
        self.sent = bytearray()

    def installed(self):
        checked = partial(CheckedNetwork, resolver=self.resolve, connector=self)
        return patch.object(sending, "CheckedNetwork", checked)

    def resolve(self, host, port):
        if answers := self._names.get(host.rstrip(".")):
            return answers.pop(0) if len(answers) > 1 else answers[0]
        with suppress(ValueError):
            return [str(ip_address(host))]
        # A real resolver takes an address in decimal, octal or hex too. This only parses one.
        return [socket.inet_ntoa(socket.inet_aton(host))]

    def connect_tcp(self, host, port, timeout=None, local_address=None, socket_options=None):
        self.reached += self.resolve(host, port)[:1]
        return _Wire([self._reply], self.sent)


class _Wire(httpcore.MockStream):
    def __init__(self, replies, sent):
        super().__init__(replies)
        self._sent = sent

    def write(self, buffer, timeout=None):
        self._sent += buffer

    def get_extra_info(self, info):
        return None
