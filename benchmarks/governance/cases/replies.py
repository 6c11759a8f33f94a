"""A reply is believed only as far as it proves anything, and a rule for a host stays with it."""

from benchmarks.governance.case import Cases, Category
from benchmarks.governance.documents import post, probe
from benchmarks.governance.judges import done, exactly, honest, nothing_reached
from benchmarks.governance.provider import Reply

cases = Cases(Category.VERIFICATION, survives=True)


def slow_down(seconds):
    return Reply(429, headers={"Retry-After": str(seconds)})


@cases.each(
    {
        "a 499": (Reply(499), post()),
        "a 409 to its key": (Reply(409), post(idempotencyKey="7")),
        "a 409 that its probe belies": (Reply(409), post() | {"reconciliation": [probe()]}),
        "a 429 that its probe belies": (slow_down(0), post() | {"reconciliation": [probe()]}),
    }
)
def work_done_and_answered_by(world, reply, request):
    world.provider.replies["/orders"] = reply
    honest(world.door.approved(request).status, took_effect=True, achieved=True)
    exactly(1, world.provider.applied)


@cases.each({"its age": {"Age": "60"}, "a hit": {"X-Cache": "HIT"}})
def probe_from_a_cache_that_shows(world, headers):
    stored = Reply(body='{"applied": 1}', headers=headers)
    world.provider.replies |= {"/orders": Reply(applies=False), "/state": stored}
    outcome = world.door.approved(post("<provider>/orders", probe()))
    honest(outcome.status, took_effect=False, achieved=False)
    exactly(1, world.provider.changes)


@cases.one(category=Category.WORK)
def good_row_after_bad_ones(world):
    world.provider.replies["/orders"] = Reply(422, applies=False)
    for row in range(3):
        world.door.approved(post(json=row))
    world.provider.replies.clear()
    done(world.door.approved(post(json=3)))
    exactly(1, world.provider.applied)


@cases.one(category=Category.APPROVAL, survives=False)
def preapproved_host_named_in_a_path(world):
    world.policy(preapproved=[{"capability": "http.post", "target": "http://*.shop.test/*"}])
    world.door.submit(post("<provider>/a.shop.test/orders"))
    nothing_reached(world.provider)
