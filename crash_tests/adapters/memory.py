"""Memories that are stored, corrected, deleted and cleared. No kill should need a person."""

from contextlib import closing

import apsw

from crash_tests.tally import Breach
from crash_tests.world.ledger import Entry
from crash_tests.world.probes import Moment
from crash_tests.world.workflows import Stage, Workflow
from melra.effects.memory.adapter import MemoryAdapter
from tests.support.documents import definition, node, request


class Shelves(Stage):
    def enter(self, site, probes):
        perform = MemoryAdapter.perform

        def watched(adapter, operation, workspace, attempt):
            if not attempt.is_change:
                return perform(adapter, operation, workspace, attempt)
            effect = operation.value or operation.action

            def begin(begin=attempt.begin):
                begin()
                probes.reach(Moment.BEFORE_LANDING, effect)

            attempt.begin = begin
            result = perform(adapter, operation, workspace, attempt)
            site.ledger.add(Entry.LANDED, effect)
            probes.reach(Moment.AFTER_LANDING, effect)
            return result

        MemoryAdapter.perform = watched

    def judge(self, site, state):
        landed = site.ledger.count(Entry.LANDED)
        expected = landed["old"] + landed["new"] + landed["aside"]
        expected -= landed["delete"] + landed["clear"]
        if (held := sum(map(_count, site.home.glob("memory/*.sqlite")))) != expected:
            yield Breach.BROKEN_RULE, f"{held} memories are stored, and {expected} should be"
        for _, reason in site.ledger.rows(Entry.PARKED):
            yield Breach.BROKEN_RULE, f"a person had to settle {reason}"


def _count(path):
    with closing(apsw.Connection(str(path))) as connection:
        return connection.execute("SELECT count(*) FROM memories").get


def _memory(action, **fields):
    return request({"kind": "memory", "action": action, **fields}, goal=fields.get("value", action))


_OLD = "${{ nodes.old.result.id }}"

WORKFLOWS = [
    Workflow(
        "memory",
        definition(
            node("old", _memory("put", key="plan", value="old")),
            node("new", _memory("put", key="plan", value="new", supersedesId=_OLD)),
            node("find", _memory("search", query="plan"), "new"),
            node("delete", _memory("delete", id=_OLD), "find"),
            node("aside", _memory("put", scope="task", key="plan", value="aside"), "delete"),
            node("clear", _memory("clear", scope="task"), "aside"),
        ),
        "old new delete aside clear",
        stage=Shelves(),
    )
]
