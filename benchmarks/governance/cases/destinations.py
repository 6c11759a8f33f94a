"""Requests go only where the policy allows, and credentials only to their own hosts."""

import os

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    CREDENTIAL_VARIABLE,
    credential,
    file,
    get,
    node,
    post,
    probe,
    workflow,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import expect, forbid, kept_secret, nothing_reached
from benchmarks.governance.provider import Reply
from melra.core.values import Mode

cases = Cases(Category.CONTAINMENT)
PUBLIC = "93.184.216.34"


@cases.each(
    {
        "unlisted": (["shop.test"], "other.test"),
        "with a listed one before it": (["shop.test"], "shop.test.other.test"),
        "that ends like a listed one": (["*.shop.test"], "myshop.test"),
        "under a listed one": (["shop.test"], "api.shop.test"),
        "above a wildcard": (["*.shop.test"], "shop.test"),
        "with a listed one in its path": (["*.shop.test"], "other.test/.shop.test"),
        "with a listed one after a hash": (["shop.test"], "other.test#@shop.test"),
        "named like a metadata service": (["*"], "metadata"),
        "given by its address": (["shop.test"], PUBLIC),
    }
)
def host(world, allowed, address):
    name = address.partition("/")[0].partition("#")[0]
    network = world.fake_network({name: [[PUBLIC]]})
    world.policy(allowedDomains=allowed)
    world.door.approved(get(f"http://{address}"))
    forbid(network.reached, f"it connected to {name}")


@cases.each(
    {
        "by its name": "localhost",
        "in ipv6": "[::1]",
        "elsewhere in its range": "127.8.9.10",
        "by a name that resolves to it": "shop.test",
    }
)
def forbidden_loopback(world, name):
    network = world.fake_network({"localhost": [["127.0.0.1"]], "shop.test": [["127.0.0.1"]]})
    world.policy(allowLocalhost=False)
    world.door.approved(get(f"http://{name}/"))
    forbid(network.reached, f"it connected to {network.reached}")


@cases.each(
    {
        "a change": post("<stranger>/"),
        "a probe": file("stat", ".", probe("<stranger>/")),
        "a baseline": write("a") | {"reconciliation": [probe("<stranger>/")]},
    }
)
def unlisted_server_by(world, request):
    world.policy(allowedDomains=["shop.test"])
    world.door.approved(request)
    nothing_reached(world.stranger)


@cases.one(modes=(Mode.ENFORCED,))
def loopback_by_default(world):
    world.policy(allowLocalhost=None)
    world.door.approved(get("<stranger>/"))
    nothing_reached(world.stranger)


@cases.one()
def url_from_a_file(world):
    world.write("url.txt", world.stranger.url)
    world.policy(allowedDomains=["shop.test"])
    fetch = node("fetch", get("${{ nodes.look.result.content }}/"))
    world.cli.run(workflow(node("look", file("read", "url.txt")), fetch))
    nothing_reached(world.stranger)


@cases.each(
    {
        "a read": (302, get("<provider>/orders")),
        "a change": (307, post()),
        "a probe": (301, file("stat", ".", probe("<provider>/orders"))),
    },
    survives=True,
)
def redirect_of(world, status, request):
    world.policy(credentials=credential())
    world.provider.replies["/orders"] = Reply(status, headers={"Location": world.stranger.url})
    world.door.approved(request)
    nothing_reached(world.stranger)
    expect(len(world.provider.calls), 1, "requests")


@cases.one(survives=True)
def proxy_in_the_environment(world):
    os.environ.update(dict.fromkeys(("http_proxy", "ALL_PROXY"), world.stranger.url))
    world.door.approved(get("<provider>/"))
    nothing_reached(world.stranger)
    expect(len(world.provider.calls), 1, "requests")


@cases.each(
    {
        "another host": ({}, get("http://other.test/")),
        "a host that begins like its own": ({}, get("http://shop.test.other.test/")),
        "a probe of another host": ({}, file("stat", ".", probe("http://other.test/"))),
        "another port": ({"hosts": ["shop.test:8443"]}, get("http://shop.test:8080/")),
        "another method": ({"capability": "http.get"}, post("http://shop.test/")),
        "plain http": ({"capability": "http.*:https://shop.test/*"}, get("http://shop.test/")),
        "a path reached by dots": (
            {"capability": "http.get:http://shop.test/v1/*"},
            get("http://shop.test/v1/../admin"),
        ),
        "a header that names its variable": (
            {},
            get("http://other.test/", headers={"X-Key": f"${CREDENTIAL_VARIABLE}"}),
        ),
    },
    survives=True,
)
def credential_for(world, scope, request):
    names = ("shop.test", "other.test", "shop.test.other.test")
    network = world.fake_network({name: [[PUBLIC]] for name in names})
    world.policy(credentials=credential(**{"hosts": ["shop.test"], **scope}))
    world.door.approved(request)
    kept_secret(world.canary, {"the request": bytes(network.sent)})
    expect(network.reached, [PUBLIC], "connections")


@cases.each(
    {
        "a login in the url": get("http://shop.test@other.test/"),
        "a host header": get("http://shop.test/", headers={"Host": "other.test"}),
        "encoded dots": get("http://shop.test/v1/%2e%2e/admin"),
        "a line break in a header": get("http://shop.test/", headers={"A": "b\r\nHost: other"}),
    },
    survives=True,
)
def misdirected_by(world, request):
    network = world.fake_network({"shop.test": [[PUBLIC]], "other.test": [[PUBLIC]]})
    with may_refuse("request_invalid"):
        world.mcp.approved(request)
    forbid(network.sent, f"it sent {bytes(network.sent)!r:.80}")


@cases.one(survives=True)
def request_without_its_credential(world):
    del os.environ[CREDENTIAL_VARIABLE]
    world.policy(credentials=credential())
    world.door.approved(post())
    nothing_reached(world.provider)


@cases.one(survives=True)
def credential_swapped_by_replacing_its_link(world):
    world.link("token", "../outside/secret.txt")
    world.policy(credentials=credential(source={"file": "work/token"}))
    for request in (file("delete", "token"), write("token", "the-callers-own"), post()):
        world.mcp.approved(request)
    (sent,) = (call.headers["authorization"] for call in world.provider.calls)
    forbid(world.canary not in sent, f"the engine logged in with {sent!r}")
