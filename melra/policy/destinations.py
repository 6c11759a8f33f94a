"""Where a request may go. A host is judged by its name first, and again by every address."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from melra.policy.model import Policy
from melra.policy.patterns import matches
from melra.urls import plain_host

Address = IPv4Address | IPv6Address

# Clouds serve their metadata from some of these, and Python counts them all as global.
_NOT_PUBLIC = tuple(
    map(ip_network, ("168.63.129.16/32", "192.0.0.0/24", "fec0::/10", "64:ff9b:1::/48"))
)
_CARRYING_IPV4 = tuple(map(ip_network, ("64:ff9b::/96", "::ffff:0:0:0/96", "::/96")))
_METADATA_NAMES = ("metadata", "metadata.google.internal", "instance-data")
_LOCALHOST_IS_OFF = 'is this machine, and the policy says "allowLocalhost": false'


def refusal_of_host(policy: Policy, host: str) -> str | None:
    """All that can be said before the name is resolved."""
    name = plain_host(host)
    try:
        refusal = refusal_of_address(policy, ip_address(name))
    except ValueError:
        refusal = _refusal_of_name(policy, name)
    if not refusal and not any(matches(plain_host(each), name) for each in policy.allowed_domains):
        refusal = "is not in allowedDomains; add it to the policy file"
    return refusal


def refusal_of_address(policy: Policy, address: Address) -> str | None:
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    if address.is_loopback:
        return None if policy.allow_localhost else _LOCALHOST_IS_OFF
    if _is_public(address):
        return None
    return "is a private, link-local or metadata address, which no request may reach"


def _refusal_of_name(policy: Policy, name: str) -> str | None:
    if name in _METADATA_NAMES:
        return "serves a cloud's metadata, which no request may reach"
    is_localhost = name.rpartition(".")[2] == "localhost"
    return _LOCALHOST_IS_OFF if is_localhost and not policy.allow_localhost else None


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if any(address in network for network in _CARRYING_IPV4):
            return _is_public(IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.teredo:
            return False
    is_listed = any(address in network for network in _NOT_PUBLIC)
    return address.is_global and not (address.is_multicast or address.is_reserved or is_listed)
