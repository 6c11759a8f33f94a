"""Connecting only to addresses that the policy allows.

The name is resolved once, here, and the socket goes to the very address that was checked. TLS
still verifies the name.
"""

import socket
from collections.abc import Callable, Iterable
from ipaddress import ip_address
from typing import Any

import httpcore

from melra.errors import MelraError
from melra.policy.destinations import refusal_of_address
from melra.policy.model import Policy

Resolver = Callable[[str, int], list[str]]


def resolve(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class CheckedNetwork(httpcore.NetworkBackend):
    def __init__(
        self,
        policy: Policy,
        resolver: Resolver = resolve,
        connector: httpcore.NetworkBackend | None = None,
    ) -> None:
        self._policy = policy
        self._resolver = resolver
        self._connector = connector or httpcore.SyncBackend()

    def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[Any] | None = None,
    ) -> httpcore.NetworkStream:
        try:
            addresses = self._resolver(host, port)
        except (OSError, UnicodeError) as error:
            raise httpcore.ConnectError(f"the name {host} does not resolve ({error})") from None
        for address in addresses:
            if refusal := refusal_of_address(self._policy, ip_address(address)):
                message = f"{host} resolves to {address}, which {refusal}"
                raise MelraError("http_domain_not_allowed", message)
        failure: Exception = httpcore.ConnectError(f"the name {host} has no address")
        for address in addresses:
            # An address that never answers must leave time for the others.
            share = timeout and timeout / min(len(addresses), 2)
            try:
                return self._connector.connect_tcp(address, port, share)
            except (httpcore.ConnectError, httpcore.ConnectTimeout) as error:
                failure = error
        raise failure
