"""What a history begins with: its run, how that is launched, and its rivals."""

from msgspec import json

from crash_tests.simulation import graphs, limits, rivals
from crash_tests.simulation.body import Program
from crash_tests.simulation.policies import ROOT
from crash_tests.simulation.store import KEYS, RUN_ID
from melra.core import commands as cmd
from melra.core import values
from melra.core.decide.launching import creation_of
from melra.core.events import RunCreated
from melra.core.limits import Launch, LimitUse, demands_of
from melra.effects.python.limits import terms_of
from melra.log.limits import stream_of_limit
from melra.log.projections import limit_label
from melra.pipeline.decorators import declaration_of

(_OF_RUNS,) = terms_of([limits.OF_RUNS])
A_PLACE = demands_of([LimitUse(_OF_RUNS)])


def draw_program(choices):
    """None if the run is of a definition. It is a history's first choice."""
    return Program(choices) if choices.chance(0.45) else None


def plan(host, person):
    choices = host.choices
    program = host.program = draw_program(choices)
    if program is None:
        limit_ms = choices.pick((None, None, None, 100))
        created = _created((), limit_ms, None, None)
        person.give(cmd.CreateRun(created), graphs.definition(choices), cmd.CloseGraph())
        return
    if program.can_be_shared and choices.chance(0.5):
        host.add_site()
    demands = A_PLACE if choices.chance(0.6 if program.rivals else 0.1) else ()
    if demands:
        declare_the_limit_of_runs(person)
    run_ids = [*program.rivals]
    run_ids.insert(choices.pick(range(len(run_ids) + 1)), RUN_ID)
    for run_id in run_ids:
        (_plan_own if run_id == RUN_ID else _plan_rival)(host, person, run_id, demands)
    if program.rivals:
        person.start_a_worker()


def declare_the_limit_of_runs(person):
    person.give_to(stream_of_limit(limit_label(KEYS, _OF_RUNS.name)), cmd.DeclareLimit(_OF_RUNS))


def _plan_own(host, person, run_id, demands):
    choices = host.choices
    launch = Launch(
        is_queued=choices.chance(0.3),
        priority=choices.weighted({0: 8, 1: 1, -1: 1}),
        delay_ms=choices.weighted({0: 6, 500: 1}),
        timeout_ms=choices.weighted({None: 12, 50: 1, 1500: 1}),
        demands=demands,
    )
    person.give(*creation(host.program.workflow, {}, None if launch == Launch() else launch))
    host.places.expect_run(run_id, launch, keeps_order=False)


def _plan_rival(host, person, run_id, demands):
    launch = Launch(is_queued=True, delay_ms=host.choices.weighted({0: 5, 300: 1}), demands=demands)
    person.give_to(run_id, *creation(rivals.rival, {"run_id": run_id}, launch))
    host.places.expect_run(run_id, launch, keeps_order=True)


def creation(workflow, arguments, launch):
    declared = declaration_of(workflow)
    sources = (values.Source("workflow", declared.name, declared.source),)
    return creation_of(_created(sources, None, values.Program(json.encode(arguments)), launch))


def _created(sources, limit_ms, program, launch):
    origin = values.Origin("trace", str(ROOT), values.Mode.DEVELOPER, "", sources=sources)
    return RunCreated(origin, "simulated", "", 1, limit_ms, program, unattended=True, launch=launch)
