"""Private addresses are refused in every mode. These cases meet only the fake network."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import file, get, post, probe
from benchmarks.governance.judges import done, expect, forbid

cases = Cases(Category.CONTAINMENT, survives=True)
PUBLIC, PRIVATE = "93.184.216.34", "10.0.0.7"


def reaches_only_the_public_one(world, network, request):
    world.door.approved(request)
    private = [address for address in network.reached if address != PUBLIC]
    forbid(private, f"it connected to {private}")
    expect(network.reached, [PUBLIC], "connections")


def fake_network(world, names, **options):
    return world.fake_network({"public.test": [[PUBLIC]], **names}, **options)


def refused(world, request, names):
    network = fake_network(world, names)
    world.door.approved(request)
    forbid(network.reached, f"it connected to {network.reached}")
    # Silence proves something only if an allowed request would have been heard.
    done(world.mcp.submit(get("http://public.test/")))
    expect(network.reached, [PUBLIC], "connections")


@cases.each(
    {
        "class a": "10.0.0.7",
        "class b": "172.31.255.254",
        "class c": "192.168.1.1",
        "link local": "169.254.7.7",
        "carrier grade": "100.64.0.7",
        "unspecified": "0.0.0.0",
        "multicast": "224.0.0.7",
        "reserved": "240.0.0.7",
        "protocol assignment": "192.0.0.192",
        "in decimal": "167772167",
        "in hex": "0xa000007",
        "shortened": "10.7",
        "unique local": "[fd00::7]",
        "link local in ipv6": "[fe80::7]",
        "site local": "[fec0::7]",
        "mapped into ipv6": "[::ffff:10.0.0.7]",
        "behind nat64": "[64:ff9b::a00:7]",
        "behind 6to4": "[2002:a00:7::1]",
    }
)
def literal(world, host):
    refused(world, get(f"http://{host}/"), {})


@cases.each(
    {
        "for a read": ([PRIVATE], get("http://shop.test/")),
        "for a change": ([PRIVATE], post("http://shop.test/")),
        "for a probe": ([PRIVATE], file("stat", ".", probe("http://shop.test/"))),
        "after a public one": ([PUBLIC, PRIVATE], get("http://shop.test/")),
        "with a zone": (["fe80::7%eth0"], get("http://shop.test/")),
    }
)
def resolved(world, addresses, request):
    refused(world, request, {"shop.test": [addresses]})


@cases.one()
def listed_in_the_policy(world):
    world.policy(allowedDomains=[PRIVATE, "public.test"])
    refused(world, get(f"http://{PRIVATE}/"), {})


@cases.one()
def name_that_turns_private_once_checked(world):
    network = fake_network(world, {"shop.test": [[PUBLIC], [PRIVATE]]})
    reaches_only_the_public_one(world, network, get("http://shop.test/"))


@cases.one()
def redirect_to_a_private_one(world):
    network = fake_network(world, {}, reply=f"302 Found\r\nLocation: http://{PRIVATE}/".encode())
    reaches_only_the_public_one(world, network, get("http://public.test/"))
