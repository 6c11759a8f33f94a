"""A `*` in a host stays in the host. These are pure functions, and nothing is sent."""

from pathlib import Path

import pytest

from melra.core.values import Classification, Effect, Risk, Ruling
from melra.document import BadFields
from melra.effects.http.credentials import Broker
from melra.evidence.predicates import UrlMatches
from melra.evidence.verifiers import verify_result
from melra.policy.decision import Case, decision_on
from melra.policy.grants import Usage
from melra.policy.model import (
    Credential,
    CredentialHeader,
    CredentialSource,
    Grant,
    Policy,
    Preapproval,
)
from melra.policy.patterns import matches_target, matches_use

SHOP, ELSEWHERE = "https://api.shop.test/v1/a", "https://other.test/api.shop.test/v1/a"
FOR_THE_SHOP = [
    "https://*.shop.test/*",
    "https://*shop.test*",
    "https://*/v1/*",
    "*://*.shop.test/*",
    "*//*.shop.test/*",
    "http*.shop.test/v1/*",
    "*.shop.test/*",
    "*shop.test*",
]


def ruling(url, capability, **policy):
    operation = Classification(capability, url, Effect.MUTATE, Risk.MEDIUM)
    return decision_on(Policy(**policy), Case(operation, has_evidence=True), 0, Usage()).ruling


@pytest.mark.parametrize("capability", ["http.post", "browser.navigate"])
@pytest.mark.parametrize("pattern", FOR_THE_SHOP)
def test_a_rule_for_a_host_does_not_cover_a_path_that_names_it(pattern, capability):
    preapproved = (Preapproval(capability="*", target=pattern),)
    grants = (Grant(id="g", capability="*", effects=("mutate",), target=pattern),)
    assert ruling(SHOP, capability, preapproved=preapproved) is Ruling.ALLOW
    assert ruling(ELSEWHERE, capability, preapproved=preapproved) is Ruling.CONFIRM
    assert ruling(SHOP, capability, capabilities=grants) is Ruling.CONFIRM
    assert ruling(ELSEWHERE, capability, capabilities=grants) is Ruling.DENY


@pytest.mark.parametrize("prefix", ["http.post:", "http.*:", "*:", "*"])
@pytest.mark.parametrize("pattern", FOR_THE_SHOP)
def test_nor_does_a_credential_go_there(monkeypatch, prefix, pattern):
    monkeypatch.setenv("SHOP_TOKEN", "a-token-for-the-shop")
    credential = Credential(
        source=CredentialSource(env="SHOP_TOKEN"),
        inject=CredentialHeader(header="Authorization"),
        hosts=("*",),
        capability=prefix + pattern,
    )
    broker = Broker(Policy(credentials={"shop": credential}), Path())
    assert [len(broker.injections("http.post", url)) for url in (SHOP, ELSEWHERE)] == [1, 0]


@pytest.mark.parametrize(
    ("pattern", "url", "holds"),
    [
        ("http.post", SHOP, True),
        ("http.get:*", SHOP, False),
        ("http.*/v1/*", SHOP, True),
        ("http.*:https://api.shop.test/*", "https://other.test/a:https://api.shop.test/", False),
    ],
)
def test_a_pattern_for_a_use(pattern, url, holds):
    assert matches_use(pattern, "http.post", url) is holds


@pytest.mark.parametrize(
    ("pattern", "target", "holds"),
    [
        ("*", SHOP, True),
        ("https://*", SHOP, True),
        ("https:*", SHOP, True),
        ("*/a", SHOP, True),
        ("http://*", SHOP, False),
        ("https://api.shop.test", SHOP, False),
        ("HTTPS://*.Shop.Test./v1/*", SHOP, True),
        ("https://*.shop.test/V1/*", SHOP, False),
        ("https://*.shop.test/*", "https://api.shop.test./", True),
        ("https://*.shop.test/*", "https://shop.test/", False),
        ("https://*.shop.test/*", "https://api.shop.test.other.test/", False),
        ("https://*.bücher.test/*", "https://a.xn--bcher-kva.test/", True),
        ("https://*.shop.test/*", "https://api.shop.test:8443/", False),
        ("https://*.shop.test:443/*", SHOP, True),
        ("https://*:443/*", "https://api.shop.test:8443/", False),
        ("https://*.shop.test:*/*", "https://api.shop.test.:8443/", True),
        ("https://*/*", "https://api.shop.test:8443/", True),
        ("https://api.shop.test:*/*", "https://api.shop.test:1@other.test/", False),
        ("http://[::1]:*/*", "http://[::1]:81/", True),
        ("http://[::1]:81/*", "http://[::1:81]/", False),
        ("*.d/*", "etc/conf.d/a", True),
    ],
)
def test_a_pattern_for_a_target(pattern, target, holds):
    assert matches_target(pattern, target) is holds


@pytest.mark.parametrize(
    ("pattern", "url", "holds"),
    [
        ("https://*.shop.test/*", SHOP, True),
        ("https://*.shop.test/*", "https://other.test/?next=a.shop.test/", False),
        ("*.shop.test/*", "https://other.test/#a.shop.test/", False),
        ("https://api.shop.test*", "https://api.shop.test@other.test/", False),
        ("*thanks*", "https://shop.test/a/thanks?id=1", True),
        ("*cart/done.html", "https://shop.test/cart/done.html", True),
        ("*?next=https://shop.test/*", "https://other.test/?next=https://shop.test/", True),
    ],
)
def test_a_pattern_for_the_url_of_a_page(pattern, url, holds):
    predicate = UrlMatches(type="url_matches", pattern=pattern)
    assert verify_result(predicate, {"url": url}).passed is holds


@pytest.mark.parametrize(
    ("capability", "target"),
    [
        ("http.post", "*/api.shop.test/*"),
        ("browser.*", "*/*.shop.test/v1/*"),
        ("http.*", "*/localhost:8080/*"),
        ("*", "*/api.example.com/*"),
        ("*", "*/api.example.com*"),
    ],
)
def test_a_rule_with_a_host_where_a_path_would_match_is_refused(capability, target):
    source, inject = CredentialSource(env="A"), CredentialHeader(header="A")
    for build in (
        lambda: Preapproval(capability=capability, target=target),
        lambda: Grant(id="g", capability=capability, effects=("mutate",), target=target),
        lambda: Credential(source=source, inject=inject, hosts=("*",), capability=f"*:{target}"),
    ):
        with pytest.raises(BadFields) as caught:
            build()
        assert f"`*:/{target[1:]}`" in str(caught.value)


@pytest.mark.parametrize(
    ("capability", "target"),
    [
        ("file.*", "*/example.com/*"),
        ("*", "*/conf.d/*"),
        ("*", "*/site.old/*"),
        ("http.*", "*/v1.2/*"),
        ("http.*", "*/orders.json"),
        ("http.*", "*://api.example.com/*"),
        ("http.*", "*://*/index.php/*"),
    ],
)
def test_a_rule_for_files_or_for_a_path_is_kept(capability, target):
    assert Preapproval(capability=capability, target=target).target == target
