"""A run that waits for its place outlasts a commit of the granter's that fails."""

import pytest

import melra
from melra.engine.granter import Granter


class StillInLine(Exception):
    pass


@melra.workflow(limit=melra.Limit("failed-grants", concurrency=1))
def holds_its_place() -> str:
    return melra.ask("Go on?")


def test_a_run_in_line_is_loaded_again_and_is_not_taken_for_missing(machine, monkeypatch):
    looks = []

    def look_at(self, stream):
        if looks:
            raise StillInLine
        looks.append(stream.forget())
        yield from ()

    with machine.open_engine() as engine:
        assert engine.run(holds_its_place, run_id="first").status == "awaiting_input"
        monkeypatch.setattr(Granter, "look_at", look_at)
        with pytest.raises(StillInLine):
            engine.run(holds_its_place, run_id="second")
