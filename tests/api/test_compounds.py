"""A compound event leaves the state just as its parts would."""

from collections import Counter
from contextlib import suppress

import melra
from melra.core.compounds import Compound, in_parts
from melra.core.evolve import evolve
from melra.core.state import State
from melra.log import codec
from tests.api.world import Declined


def without_empty_tallies(state):
    for holder in (state.run, *state.nodes.values()):
        holder.tally = {status: count for status, count in holder.tally.items() if count}
    return state


def evolved(records):
    state = State("r")
    for record in records:
        evolve(state, record.event, record.at)
    return without_empty_tallies(state)


def compounds_of(engine, run_id):
    journal, stored = engine._embedding.runtime.journal, []
    with journal.read() as reader:
        for row in reader.events(run_id, 0, 1000):
            stored += codec.decode_stored(journal.keys, row)
            assert evolved(stored) == evolved(in_parts(stored))
    return Counter(each.event.type for each in stored if isinstance(each.event, Compound))


def test_after_each_commit_of_a_run_with_every_kind_of_call(engine):
    tries = Counter()

    @melra.read(retries=1, backoff=0)
    def flaky(value):
        tries[value] += 1
        if tries[value] == 1:
            raise Declined
        return value

    plain = melra.mutation(name="plain", undo=lambda value: None)(lambda value: value)
    approved = melra.mutation(name="approved", approval=True)(lambda: True)

    @melra.workflow
    def flow():
        plain.map(["text", 0, None, {"a": 1}])
        flaky(1), approved()
        melra.effect({"goal": "g", "operation": {"kind": "system", "action": "info"}})
        raise melra.Fail("so that it is undone")

    engine.approve(engine.run(flow, run_id="r").waiting[0].task_id)
    with suppress(melra.RunFailed):
        engine.run(flow, run_id="r")
    assert compounds_of(engine, "r") == {"start": 5, "end": 7}


def test_after_each_commit_of_a_definition_whose_nodes_wait_for_each_other(engine):
    def node(name, *depends_on, **more):
        request = {"goal": "g", "operation": {"kind": "system", "action": "info"}}
        return {"id": name, "dependsOn": depends_on, "request": request, **more}

    nodes = [
        node("first"),
        node("skipped", when="`false`"),
        node("doomed", "first", "skipped"),
        node("second", "first"),
        {"id": "gate", "type": "approval", "forNodeId": "gated"},
        node("gated", "gate", "second"),
        node("last", "gated"),
    ]
    engine.plan({"name": "n", "nodes": nodes}, run_id="r")
    engine.approve(engine.resume("r").waiting[0].task_id)
    ended = engine.resume("r")

    assert ended.status == "verified_complete"
    assert ended.nodes["doomed"].status == "skipped"
    assert compounds_of(engine, "r") == {"end": 3}
