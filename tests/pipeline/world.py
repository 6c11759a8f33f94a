"""An engine, and a world outside it that lists every effect which has landed."""

import pytest

import melra

RUN = "the-run"


class Declined(Exception):
    pass


class World:
    def __init__(self, engine):
        self.engine = engine
        self.effects = []

    def do(self, effect):
        self.effects.append(effect)
        return effect

    def step(self, name, kind=melra.mutation, *, raises=None, **options):
        """A step whose effect and result are `name` or `name:item`. `raises` maps effects to
        exceptions, each of which is raised once, after the effect has been listed."""
        raises = dict(raises or {})

        def function(item=None):
            effect = self.do(name if item is None else f"{name}:{item}")
            if effect in raises:
                raise raises.pop(effect)
            return effect

        return kind(name=name, **options)(function)

    def undo(self, result):
        self.do(f"undo {result}")

    def run(self, body, *args, run_id=RUN):
        """A bare function becomes the workflow `flow`, so that another can stand for an edit."""
        if not isinstance(body, melra.Workflow):
            body = melra.workflow(name="flow")(body)
        return self.engine.run(body, *args, run_id=run_id)

    def raises(self, kind, body, *args, match=None):
        with pytest.raises(kind, match=match) as caught:
            self.run(body, *args)
        return caught.value

    def failure(self, body, *args):
        return self.raises(melra.RunFailed, body, *args).__cause__

    def parked(self, body, *args):
        """The one thing that is in doubt."""
        (wait,) = self.raises(melra.RecoveryRequired, body, *args).run.waiting
        return wait

    def answer(self, value="yes", name="ask"):
        self.engine.answer(RUN, name, value)

    @property
    def now(self):
        return self.engine.get(RUN)
