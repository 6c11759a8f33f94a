"""A long advance makes way for other calls, and loses nothing by it."""

from contextlib import ExitStack
from itertools import count

import pytest

from melra.engine.jobs import Commit, Signal, Wait
from melra.server.tools import workflows
from melra.server.turns import making_way
from tests.server.test_loading import Direct
from tests.support.documents import definition, info, node


def pauses_in(requests, calls_so_far):
    def job():
        yield from requests

    return len(list(making_way(job(), calls_so_far))) - len(requests)


@pytest.mark.parametrize(
    ("requests", "calls_in_a_turn", "pauses"),
    [
        pytest.param([Wait(Signal())] * 10, 1, 6, id="long"),
        pytest.param([Wait(Signal())] * 10, 50, 6, id="never starved"),
        pytest.param([Wait(Signal())] * 10, 0, 0, id="alone"),
        pytest.param([Wait(Signal())] * 4, 1, 0, id="short"),
        pytest.param([Commit(())] * 10, 1, 0, id="not between a commit and what follows it"),
    ],
)
def test_only_a_long_job_pauses_and_only_while_calls_come(requests, calls_in_a_turn, pauses):
    calls = count(step=calls_in_a_turn)
    assert pauses_in(requests, lambda: next(calls)) == pauses


def test_answers_and_errors_reach_the_job_and_its_value_comes_back():
    def job():
        records = yield Commit(())
        with pytest.raises(OSError, match="full"):
            yield Commit(())
        return records

    paced = making_way(job(), int)
    next(paced)
    paced.send(["record"])
    with pytest.raises(StopIteration) as returned:
        paced.throw(OSError("full"))
    assert returned.value.value == ["record"]


def test_a_wave_that_makes_way_at_every_turn_completes(machine, monkeypatch):
    counted, calls = [], count()

    def among_other_calls(job, calls_so_far):
        counted.append(calls_so_far())
        return making_way(job, lambda: next(calls))

    monkeypatch.setattr(workflows, "making_way", among_other_calls)
    with ExitStack() as stack:
        server = Direct(machine, stack)
        run = server.plan_run(definition(*(node(f"n{n}", info()) for n in range(64))))
        assert server.advance(run)["status"] == "verified_complete"
    assert counted == [2]
    assert next(calls) > 8
