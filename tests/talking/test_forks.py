"""A fork reads again, and repeats no change."""

import asyncio
from functools import cache
from itertools import count

import pytest
from msgspec.structs import replace

import melra
from melra.api import runs
from melra.core import commands as cmd
from tests.pipeline.world import RUN, Declined, World
from tests.support import documents as doc
from tests.talking.kit import flow, prune, state_of


@pytest.fixture
def world(world):
    """A fork finds its code by name."""
    named, run = cache(flow), world.run
    world.run = lambda body: run(named(body))
    return world


def call_of(kind, name, function):
    kind(name=f"forked_{name}")(function)
    return {"kind": "python", "action": "call", "function": f"forked_{name}"}


def approved(engine, run):
    while run.status == "awaiting_approval":
        engine.approve(run.waiting[0].task_id)
        run = engine.resume(run.id)
    return run


def rising(name="rate"):
    numbers = count(1)
    return melra.read(name=name)(lambda: next(numbers))


def forked(engine, at, run_id=RUN, **options):
    fork = engine.fork(run_id, at, **options)
    assert (fork.status, fork.forked_from) == ("planned", run_id)
    return engine.resume(fork.id)


@pytest.mark.both_stores
def test_what_came_before_is_inherited_and_a_change_after_is_not_made_again(world, engine):
    first, second, charge = rising("first"), rising("second"), world.step("charge", approval=True)

    def body():
        return [first(), melra.ask("Go on?"), second(), charge(5)]

    world.run(body)
    world.answer()
    engine.approve(world.run(body).waiting[0].task_id)
    assert world.run(body).result == [1, "yes", 1, "charge:5"]
    assert forked(engine, "second#1").result == [1, "yes", 2, "charge:5"]
    assert world.effects == ["charge:5"]


@pytest.mark.parametrize("kind", [melra.mutation, melra.idempotent])
def test_a_change_with_other_arguments_suspends_the_fork_unless_it_is_to_be_repeated(
    world, engine, kind
):
    rate, keys = rising(), []

    @kind
    def charge(amount: int) -> int:
        keys.append(melra.step_key())
        return world.do(amount)

    world.run(lambda: charge(rate()))
    fork = forked(engine, "rate#1")
    assert (fork.status, engine.resume(fork.id).status) == ("suspended", "suspended")
    assert "--at 'rate#1' --repeat 'charge#1'" in fork.error
    assert forked(engine, "rate#1", repeat=["charge#1"]).result == 3
    assert world.effects == [1, 3]
    assert len(set(keys)) == 2


def test_a_call_before_the_fork_is_inherited_though_it_was_given_the_runs_id(world, engine):
    rate, charge = rising(), world.step("charge")
    world.run(lambda: [charge(melra.current().run_id), rate()])
    assert forked(engine, "rate#1").result == [f"charge:{RUN}", 2]
    assert world.effects == [f"charge:{RUN}"]


def test_items_that_have_shifted_are_not_charged_again(world, engine):
    lists, charge = iter([["a", "b"], ["b", "a", "c"]]), world.step("charge")
    customers = melra.read(name="customers")(lambda: next(lists))
    world.run(lambda: charge.map(customers()))
    assert forked(engine, "customers#1").result == ["charge:b", "charge:a", "charge:c"]
    assert sorted(world.effects) == ["charge:a", "charge:b", "charge:c"]


def test_a_second_fork_and_a_fork_of_a_fork_inherit_what_the_first_has_done(world, engine):
    rate, charge, ship = rising(), world.step("charge"), world.step("ship")
    world.run(lambda: charge() and rate() > 1 and ship())
    first = forked(engine, "rate#1")
    assert forked(engine, "rate#1").result == forked(engine, "charge#1", first.id).result == "ship"
    assert world.effects == ["charge", "ship"]


@pytest.mark.parametrize("first_then", ["ends", "continues as new"])
def test_forks_that_are_made_side_by_side_make_a_new_change_once(world, engine, first_then):
    rate, ship = rising(), world.step("ship", approval=True, undo=world.undo)

    def body(is_later=False):
        if is_later or (its_rate := rate()) == 1:
            return
        ship()
        if its_rate == 3:
            raise melra.Fail("too dear")
        if first_then == "continues as new":
            melra.continue_as_new(True)

    world.run(body)
    forks = [forked(engine, "rate#1") for _ in range(2)]
    for fork in forks:
        engine.approve(fork.waiting[0].task_id)
    assert [engine.resume(fork.id).status for fork in forks] == ["verified_complete", "failed"]
    assert world.effects == ["ship"]


def test_a_fork_does_not_go_on_while_another_has_a_change_in_doubt(world, engine):
    rate, ship = rising(), world.step("ship", raises={"ship": ConnectionError()})
    world.run(lambda: rate() > 1 and ship())
    (doubt,) = forked(engine, "rate#1").waiting
    with pytest.raises(melra.Refused, match="fork_in_use"):
        forked(engine, "rate#1", new_id="second")
    engine.resolve(doubt.task_id, melra.Applied("by hand"))
    assert engine.resume("second").result == "by hand"
    assert world.effects == ["ship"]


def test_an_idempotent_change_that_failed_is_made_again_under_its_key(world, engine):
    keys = []

    @melra.idempotent
    def charge() -> None:
        keys.append(melra.step_key())
        if len(keys) < 3:
            raise ConnectionError

    world.failure(lambda: charge())
    again = forked(engine, "charge#1")
    assert forked(engine, "charge#1", again.id).status == "verified_complete"
    assert (len(keys), len(set(keys))) == (3, 1)


def test_each_change_that_any_fork_has_made_under_one_id_is_inherited(world, engine):
    lists, pay = iter([["ann"], ["bob"], ["ann", "bob"], ["cy", "ann"]]), world.step("pay")
    payees = melra.read(name="payees")(lambda: next(lists))
    world.run(lambda: [pay(each) for each in payees()])
    forked(engine, "payees#1", repeat=["pay#1"])
    assert forked(engine, "payees#1").result == ["pay:ann", "pay:bob"]
    assert forked(engine, "payees#1", repeat=["pay#1"]).result == ["pay:cy", "pay:ann"]
    assert world.effects == ["pay:ann", "pay:bob", "pay:cy"]


def test_a_failed_fork_that_is_retried_inherits_what_a_later_one_has_done(world, engine):
    refusals = iter([Declined(), Declined(), None])

    @melra.mutation(fails_on=Declined)
    def charge() -> str:
        if refusal := next(refusals):
            raise refusal
        return world.do("charge")

    def body(is_later=False):
        return charge() if is_later else melra.continue_as_new(True)

    world.failure(body)
    first, second = forked(engine, "charge#1"), forked(engine, "charge#1")
    assert engine.retry(first.id).result == second.result == "charge"
    assert world.effects == ["charge"]


def test_the_order_of_a_dicts_keys_does_not_make_another_change(world, engine):
    rate, charge = rising(), melra.mutation(name="charge")(lambda order: world.do("charge"))
    orders = {1: {"a": 1, "b": 2}, 2: {"b": 2, "a": 1}}
    world.run(lambda: charge.named(n := rate())(orders[n]))
    assert forked(engine, "rate#1").result == "charge"
    assert world.effects == ["charge"]


def test_a_fork_of_a_fork_gets_the_messages_in_their_order(world, engine):
    def body():
        return [melra.receive("n").value for _ in range(4)]

    world.run(body)
    for n in range(4):
        engine.send(RUN, "n", n)
    world.run(body)
    first = forked(engine, "melra.receive#4")
    assert forked(engine, "melra.receive#1", first.id).result == [0, 1, 2, 3]


def test_a_run_that_its_child_has_failed_is_to_be_retried_and_not_forked(world, engine):
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined()})
    child = flow(lambda: charge())
    run = world.raises(melra.RunFailed, lambda: melra.spawn(child).result()).run
    with pytest.raises(melra.Refused, match="which retries its child"):
        engine.fork(RUN, next(iter(run.nodes)))
    assert engine.retry(RUN).result == "charge"


@pytest.mark.parametrize("source_had_the_patch", [False, True])
def test_a_fork_and_a_fork_of_that_keep_to_their_sources_side_of_a_patch(
    world, engine, source_had_the_patch
):
    rate, old, new = rising(), world.step("old"), world.step("new")
    has_the_patch = [source_had_the_patch]

    def body():
        rate()
        (new if has_the_patch[0] and melra.patched("charging") else old)()
        return rate()

    world.run(body)
    has_the_patch[0] = True
    for at in ("rate#1", "rate#2"):
        assert forked(engine, "rate#1", forked(engine, at).id).status == "verified_complete"
    assert world.effects == ["new" if source_had_the_patch else "old"]


def test_only_one_fork_goes_on_into_later_histories(world, engine):
    rate, charge = rising(), world.step("charge")

    def body(is_later=False):
        return charge() if is_later else rate() > 1 and melra.continue_as_new(True)

    world.run(body)
    assert [forked(engine, "rate#1").status for _ in range(2)] == ["verified_complete", "suspended"]
    assert world.effects == ["charge"]
    assert forked(engine, "rate#1", repeat=["melra.continue_as_new"]).result == "charge"


def test_a_change_is_still_inherited_in_the_forks_next_history(world, engine):
    rate, charge = rising(), world.step("charge")
    world.run(lambda: melra.continue_as_new() if rate() == 2 else charge())
    assert forked(engine, "rate#1").result == "charge"
    assert world.effects == ["charge"]


@pytest.mark.parametrize("at", ["melra.receive#1", "melra.receive#2"])
def test_a_fork_knows_the_keys_of_its_sources_messages(world, engine, at):
    def body():
        heard = [melra.receive("say").value, melra.receive("say").value]
        return [*heard, melra.receive("say").value] if melra.current().run_id != RUN else heard

    world.run(body)
    for key in "ab":
        engine.send(RUN, "say", key, key=key)
    world.run(body)
    fork = engine.fork(RUN, at)
    for key in "abc":
        engine.send(fork.id, "say", key, key=key)
    assert engine.resume(fork.id).result == ["a", "b", "c"]


def test_to_repeat_a_for_each_makes_only_the_changes_that_differ(engine):
    lists, paid = iter([["a", "b", "typo"], ["c", "a", "b"]]), []
    payees = call_of(melra.read, "payees", lambda: next(lists))
    pay = call_of(melra.mutation, "pay", lambda who: paid.append(who))
    body = [doc.request(pay | {"kwargs": {"who": "${{ item }}"}}) | {"goal": "pay ${{ index }}"}]
    each = {"id": "each", "type": "for_each", "items": "nodes.payees.result.value", "body": body}
    nodes = [doc.node("payees", doc.request(payees)), each | {"dependsOn": ["payees"]}]
    engine.plan({"name": "paying", "nodes": nodes}, run_id=RUN)
    approved(engine, engine.resume(RUN))
    assert approved(engine, forked(engine, "payees", repeat=["each"])).status == "verified_complete"
    assert sorted(paid) == ["a", "b", "c", "typo"]


def test_a_fork_of_a_fork_still_has_its_approval_node(engine):
    look = doc.request(call_of(melra.read, "look", lambda: 1))
    gate = {"id": "gate", "type": "approval", "forNodeId": "gated", "dependsOn": ["first"]}
    nodes = [doc.node("first", look), gate, doc.node("gated", look, "gate")]
    engine.plan({"name": "gated", "nodes": [*nodes, doc.node("last", look, "gated")]}, run_id=RUN)
    approved(engine, engine.resume(RUN))
    assert (fork := forked(engine, "last")).status == "verified_complete"
    assert forked(engine, "first", fork.id).status == "awaiting_approval"


def test_a_change_that_was_undone_or_refused_is_made_again(world, engine):
    book = world.step("book", undo=world.undo)
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined()})
    world.failure(lambda: (book(), charge())[1])
    with pytest.raises(melra.Refused, match="book#1 has been undone"):
        engine.fork(RUN, "charge#1")
    assert forked(engine, "book#1").result == "charge"
    assert world.effects == ["book", "charge", "undo book", "book", "charge"]


def test_a_source_that_has_been_forked_cannot_be_retried(world, engine):
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined()})
    world.failure(lambda: charge())
    forked(engine, "charge#1", new_id="again")
    with pytest.raises(melra.Refused, match="has been forked as again"):
        engine.retry(RUN)
    assert world.effects == ["charge", "charge"]


def test_a_fork_that_fails_undoes_only_what_it_did_itself(world, engine):
    rate, book = rising(), world.step("book", undo=world.undo)

    def body():
        book("old")
        if rate() > 1:
            book("new")
            raise melra.Fail("too dear")

    world.run(body)
    assert forked(engine, "rate#1").status == "failed"
    assert world.effects == ["book:old", "book:new", "undo book:new"]


def test_a_failure_that_was_caught_and_the_winner_of_a_race_stay_as_they_were(world, engine):
    rate = rising()
    charge = world.step("charge", fails_on=Declined, raises={"charge": Declined("no funds")})

    @melra.read
    async def slow(seconds: float) -> float:
        return await asyncio.sleep(seconds, seconds)

    async def body():
        try:
            charge()
        except Declined as declined:
            said = str(declined)
        await asyncio.sleep(0.001)
        order = [await each for each in asyncio.as_completed([slow(0.05), slow(0)])]
        return [said, order, await slow.map([0, 0]), rate()]

    world.run(body)
    assert forked(engine, "rate#1").result == ["no funds", [0, 0.05], [0, 0], 2]
    assert world.effects == ["charge"]


@pytest.mark.parametrize("at", ["rate#1", "rate#2"])
def test_no_child_is_spawned_and_no_message_is_sent_twice(world, engine, at):
    rate, charge, note = rising(), world.step("charge"), world.step("note")

    @flow
    def pay() -> str:
        return charge()

    @flow
    def listener() -> None:
        while True:
            note(melra.receive("note").value)

    def body():
        rate()
        melra.send("listener", "note", "once")
        return [melra.spawn(pay).result(), melra.receive("go").value, rate()]

    engine.run(listener, run_id="listener")
    world.run(body)
    engine.send(RUN, "go", "went")
    world.run(body)
    assert forked(engine, at).result[:2] == ["charge", "went"]
    engine.resume("listener")
    assert world.effects == ["charge", "note:once"]


def test_only_a_run_that_has_ended_with_no_doubt_can_be_forked(world, engine):
    charge = world.step("charge", raises={"charge": ConnectionError()})
    wait = world.parked(lambda: charge())
    with pytest.raises(melra.Refused, match="melra workflow cancel"):
        engine.fork(RUN, "charge#1")
    runs.abandon(engine._embedding.runtime, RUN, "given up", "me")
    with pytest.raises(melra.Refused, match=f"task {wait.task_id} .* Settle it first"):
        engine.fork(RUN, "charge#1")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"at": "charge"}, "has no node 'charge'. It has: rate#1, charge#1"),
        ({"at": "rate#1", "repeat": ["rate#1"]}, "Those are: charge#1"),
        ({"at": "rate#1", "repeat": "charge#1"}, "must be a list"),
        ({"at": "rate#1", "new_id": RUN}, "something other than this fork"),
    ],
)
def test_a_fork_that_is_wrong_says_how_and_records_nothing(world, engine, options, said):
    rate, charge = rising(), world.step("charge")
    world.run(lambda: charge(rate()))
    with pytest.raises(melra.MelraError, match=said):
        engine.fork(RUN, **options)
    assert len(engine.runs()) == 1


@pytest.mark.both_stores
def test_the_source_of_a_live_fork_is_not_pruned_and_a_known_id_gives_that_fork(world, engine):
    rate = rising()
    world.run(lambda: rate())
    engine.fork(RUN, "rate#1", new_id="again")
    assert prune(engine).runs == 0
    engine.resume("again")
    assert engine.fork(RUN, "rate#1", new_id="again").result == 2
    assert prune(engine).runs == 2


def test_a_definition_is_forked_at_a_node(machine, engine):
    effects, numbers = [], count(1)
    early = call_of(melra.read, "early", lambda: next(numbers))
    charge = call_of(melra.mutation, "charge", lambda: effects.append("charge"))
    bill = call_of(melra.mutation, "bill", lambda amount: effects.append(amount))
    amount = {"kwargs": {"amount": "${{ nodes.rate.result.value }}"}}
    nodes = [
        doc.node("early", doc.request(early)),
        {"id": "ok", "type": "human_input", "prompt": "Go on?", "dependsOn": ["early"]},
        doc.node("rate", doc.request(early), "ok"),
        {"id": "gate", "type": "approval", "forNodeId": "charge", "dependsOn": ["rate"]},
        doc.node("charge", doc.request(charge), "gate"),
        doc.node("bill", doc.request(bill | amount), "charge", "rate"),
    ]
    outputs = {name: f"${{{{ nodes.{name}.result.value }}}}" for name in ("early", "rate")}
    engine.plan({"name": "billing", "nodes": nodes, "outputs": outputs}, run_id=RUN)
    engine.answer(RUN, "ok", "yes")

    assert approved(engine, engine.resume(RUN)).result == {"early": 1, "rate": 2}
    assert approved(engine, forked(engine, "rate")).status == "suspended"
    assert approved(engine, forked(engine, "rate", repeat=["bill"])).result == {
        "early": 1,
        "rate": 4,
    }
    assert forked(engine, "bill").result == {"early": 1, "rate": 2}
    assert effects == ["charge", 2, 4]


def test_a_call_that_the_policy_denied_is_inherited_as_denied(machine):
    with machine.open_engine(policy=machine.policy(mutations="deny")) as engine:
        charge, rate = World(engine).step("charge"), rising()

        @flow
        def body():
            with pytest.raises(melra.StepFailed) as denied:
                charge(5)
            return [denied.value.code, rate()]

        engine.run(body, run_id=RUN)
        assert forked(engine, "rate#1").result == ["mutations_disabled", 2]


def test_a_spawn_that_a_pause_had_held_back_inherits_the_child_of_another_fork(world, engine):
    rate, child = rising(), flow(lambda: "done")
    world.run(lambda: melra.spawn(child).id if rate() > 1 else None)
    held_back, first = engine.fork(RUN, "rate#1"), forked(engine, "rate#1")
    (_, spawn) = state_of(engine, first.id).nodes.values()
    runtime, own = engine._embedding.runtime, replace(spawn.plan, child_id="never-made")
    runtime.committer.append(runtime.journal.stream(held_back.id), cmd.AddNodes((own,)))
    assert engine.resume(held_back.id).result == first.result
