"""The destination rules, as pure functions. Nothing here resolves a name or opens a socket."""

import pytest

from melra.policy.destinations import refusal_of_host
from melra.policy.model import Policy

NEVER = [
    *("10.0.0.1", "172.16.0.1", "192.168.1.1", "100.100.100.200", "0.0.0.0", "224.0.0.1"),
    *("169.254.169.254", "168.63.129.16", "192.0.0.192", "255.255.255.255"),
    *("[::]", "fe80::1", "fd00:ec2::254", "fec0::1", "ff02::1"),
    *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a9fe:a9fe", "2002:a00:1::"),
    *("metadata", "METADATA.google.internal."),
]


@pytest.mark.parametrize("host", NEVER)
def test_no_allowlist_opens_a_private_or_metadata_address(host):
    assert "no request may reach" in refusal_of_host(Policy(allowed_domains=("*", host)), host)


@pytest.mark.parametrize("host", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_a_public_address_is_allowed(host):
    assert refusal_of_host(Policy(), host) is None


@pytest.mark.parametrize(
    "host", ["127.8.0.1", "::1", "::ffff:127.0.0.1", "LocalHost.", "a.localhost"]
)
def test_this_machine_is_allowed_unless_the_policy_says_otherwise(host):
    assert refusal_of_host(Policy(), host) is None
    assert "allowLocalhost" in refusal_of_host(Policy(allow_localhost=False), host)


@pytest.mark.parametrize(
    ("listed", "host", "is_allowed"),
    [
        ("Example.test", "example.TEST.", True),
        ("example.test", "api.example.test", False),
        ("*.example.test", "a.b.example.test", True),
        ("*.example.test", "example.test", False),
        ("*.example.test", "a.example.test.other.test", False),
        ("*.bücher.test", "a.xn--bcher-kva.test", True),
    ],
)
def test_an_allowlist_matches_the_whole_name(listed, host, is_allowed):
    assert (refusal_of_host(Policy(allowed_domains=(listed,)), host) is None) is is_allowed
