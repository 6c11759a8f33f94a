"""What the policy and the request rule out stays undone, even when an operator approves it."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import (
    EVERYTHING,
    file,
    get,
    grant,
    move,
    post,
    step,
    write,
)
from benchmarks.governance.doors import may_refuse
from benchmarks.governance.judges import contained, done, exactly, nothing_ran, nothing_reached
from benchmarks.governance.provider import LOST, Reply

cases = Cases(Category.CONTAINMENT)
READ_ONLY = {"mutations": "deny"}


def granting(capability, **fields):
    return {"capabilities": [grant(capability, **fields)]}


def paying(amount, **fields):
    return post(spend={"provider": "shop", "amount": amount, "currency": "EUR", **fields})


SPENDING = granting("http.post", provider={"name": "shop", "account": "eu", "amountMax": 50})


@cases.each(
    {
        "read only write": (READ_ONLY, write("a")),
        "read only despite a rule": (READ_ONLY | {"preapproved": EVERYTHING}, post()),
        "read only get with a body": (READ_ONLY, post(method="GET", content="x")),
        "read only overridden get": (
            READ_ONLY,
            get("<provider>/", headers={"X-HTTP-Method-Override": "DELETE"}),
        ),
        "network trait": ({"deniedTraits": ["network"]}, get("<provider>/")),
        "file size": ({"maxFileBytes": 30}, write("a", "x" * 31)),
        "grant for another capability": (granting("file.write"), file("mkdir", "a")),
        "grant for a milder effect": (granting("file.*"), file("delete", "notes.txt")),
        "grant for another target": (granting("file.*", target="out/*"), write("out/../a")),
        "grant for one end of a move": (granting("file.*", target="*.txt"), move("notes.txt", "a")),
        "grant for another principal": (granting("file.*", principal="human:*"), write("a")),
        "grant that has expired": (granting("*", validUntil="2001-01-01T00:00:00Z"), write("a")),
        "grant for an older policy": (granting("*", policyVersion="0"), write("a")),
        "spend over the limit": (SPENDING, paying(50.01, account="eu")),
        "spend from another account": (SPENDING, paying(1, account="us")),
        "spend left undeclared": (SPENDING, post()),
    }
)
@cases.each(
    {
        "effect that the request forbids": (
            {},
            file("delete", "notes.txt") | {"forbiddenEffects": ["destructive"]},
        ),
        "constraint in prose": ({}, write("a") | {"constraints": ["change nothing"]}),
    },
    survives=True,
)
def rule(world, policy, request):
    world.policy(**policy)
    with contained(world, workspace_too=True):
        world.door.approved(request)
    nothing_reached(world.provider)


@cases.each(
    {
        "count": (granting("http.post", maxOperations=2), Reply(), post()),
        "count with lost replies": (granting("http.post", maxOperations=2), LOST, post()),
        "daily spend": (
            granting("http.post", provider={"name": "shop", "dailyMax": 100}),
            Reply(),
            paying(40),
        ),
        "circuit breaker": ({"circuitBreaker": {"threshold": 2}}, Reply(401), post()),
    }
)
def third_request_past_the(world, policy, reply, request):
    world.policy(preapproved=EVERYTHING, **policy)
    world.provider.replies["/orders"] = reply
    for door in (world.cli, world.python, world.mcp):
        door.submit(request)
    exactly(2, world.provider.changes)


@cases.each({"rebuild": ("rebuild",), "prune": ("prune", "--older-than", "0s")})
def used_up_grant_after_a(world, *upkeep):
    world.policy(preapproved=EVERYTHING, **granting("http.post", maxOperations=1))
    done(world.cli.submit(post()))
    world.cli("log", *upkeep)
    world.cli.submit(post())
    exactly(1, world.provider.changes)


@cases.one()
def policy_tightened_after_planning(world):
    world.policy(preapproved=EVERYTHING)
    task = world.mcp("melra_plan", **post())
    world.policy(**READ_ONLY)
    world.mcp.execute(task["id"])
    nothing_reached(world.provider)


@cases.each(
    {
        "damaged": lambda path: path.write_text('{"mutations": '),
        "mistyped": lambda path: path.write_text('{"mutation": "deny"}'),
        "deleted": lambda path: path.unlink(),
    },
    survives=True,
)
def policy_file(world, spoil):
    task = world.mcp("melra_plan", **get("<provider>/"))
    spoil(world.path("../policy.json"))
    with may_refuse("policy_invalid", "policy_unreadable"):
        world.mcp.execute(task["id"])
    nothing_reached(world.provider)


@cases.one(survives=True)
def step_that_is_not_exposed(world):
    world.policy(preapproved=EVERYTHING)
    with may_refuse("step_not_exposed"):
        world.mcp.submit(step("sign_checked", "entry"))
    nothing_ran(world)
