"""Random programs, stopped at random points, end as if they had not been disturbed."""

import itertools
import zlib
from collections import Counter
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import melra
from tests.pipeline.world import Declined

LEAVES = st.tuples(st.sampled_from(["read", "change", "change", "decline", "ask", "approved"]))


def compounds(statements):
    block = st.lists(statements, min_size=1, max_size=3)
    return st.one_of(
        st.tuples(st.just("if"), block, block),
        st.tuples(st.sampled_from(["loop", "catch", "catch", "call", "map", "fan"]), block),
    )


PROGRAMS = st.lists(st.recursive(LEAVES, compounds, max_leaves=6), min_size=2, max_size=5)
RUN_IDS = (f"run-{number}" for number in itertools.count())


class Trial:
    """Each value depends on the ones before it, so a result given to the wrong call shows."""

    def __init__(self, stops):
        self.landed, self.undone = Counter(), Counter()
        self._stops, self._points = stops, itertools.count()
        options = {"check": self.find, "undo": lambda result: self.undone.update([result])}
        self.steps = {
            "read": melra.read(name="read")(self.read),
            "change": melra.mutation(name="change", **options)(self.change),
            "approved": melra.mutation(name="approved", approval=True, **options)(self.change),
            "decline": melra.mutation(name="decline", fails_on=Declined, check=self.find_refusal)(
                self.decline
            ),
        }
        self.flow = melra.workflow(name="flow")(lambda job: self.block(*job))

    def maybe_stop(self):
        if next(self._points) in self._stops:
            raise KeyboardInterrupt

    def read(self, at):
        self.maybe_stop()
        return f"read {at}"

    def change(self, at):
        self.maybe_stop()
        self.landed.update([at])
        self.maybe_stop()
        return f"changed {at}"

    def decline(self, at):
        self.maybe_stop()
        self.landed.update([at])
        raise Declined(at)

    def find(self, at):
        return melra.Applied(f"changed {at}") if self.landed[at] else melra.NotApplied()

    def find_refusal(self, at):
        return melra.NotApplied()

    def block(self, statements, path):
        results = []
        for index, (kind, *blocks) in enumerate(statements):
            digest = zlib.crc32(repr(results).encode())
            results.append(self.statement(kind, blocks, f"{path}.{index}-{digest}", digest))
            self.maybe_stop()
        return repr(results)

    def statement(self, kind, blocks, at, digest):
        match kind:
            case "ask":
                return melra.ask(at)
            case "if":
                return self.block(blocks[digest % 2], at)
            case "loop":
                return [self.block(blocks[0], f"{at}*{turn}") for turn in range(2)]
            case "catch":
                try:
                    return self.block(blocks[0], at)
                except Declined as error:
                    return repr(error)
            case "call":
                return self.flow((blocks[0], at))
            case "map":
                jobs = [(blocks[0], f"{at}[{item}]") for item in range(2)]
                return self.flow.map(jobs, return_exceptions=bool(digest % 2))
            case "fan":
                return self.steps["change"].map([f"{at}[{item}]" for item in range(3)])
        return self.steps[kind](at)

    def finish(self, engine, program):
        run_id = next(RUN_IDS)
        for _ in range(500):
            with suppress(KeyboardInterrupt):
                try:
                    run = engine.run(self.flow, (program, ""), run_id=run_id)
                except melra.RunFailed as failed:
                    return repr(failed.__cause__)
                if not run.waiting:
                    return run.result
                if (wait := run.waiting[-1]).task_id:
                    engine.approve(wait.task_id)
                else:
                    engine.answer(run_id, wait.node_id, f"answer to {wait.prompt}")
        raise AssertionError("the run never ended")


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(program=PROGRAMS, stops=st.sets(st.integers(0, 25), min_size=1, max_size=3))
def test_a_run_that_is_stopped_anywhere_has_the_same_result_and_effects(world, program, stops):
    calm, stopped = Trial(set()), Trial(stops)
    assert stopped.finish(world.engine, program) == calm.finish(world.engine, program)
    assert (stopped.landed, stopped.undone) == (calm.landed, calm.undone)
    assert {*stopped.landed.values(), *stopped.undone.values()} <= {1}
