"""From a run's creation to its first owner, and the timeout that begins there."""

from melra.core import commands as cmd
from melra.core import events as ev
from melra.core.launching import Holdup, holdup
from melra.core.limits import THE_RUN
from melra.core.state import State
from melra.core.values import Fault

TIMED_OUT = "workflow_timed_out"


def creation_of(created: ev.RunCreated) -> list[cmd.Command]:
    """One that is to go on by itself gets in line at once, so that it keeps its order."""
    launch = created.launch
    if not (launch and launch.demands and created.unattended) or launch.delay_ms:
        return [cmd.CreateRun(created)]
    return [cmd.CreateRun(created), cmd.LineUp(THE_RUN, cmd.Turn(launch.demands, 0))]


def end_delay(state: State, command: cmd.EndDelay, now: int) -> list[ev.Event]:
    has_come = holdup(state) is Holdup.DELAY and now >= (state.the_run().not_before or 0)
    return [ev.DelayEnded()] if has_come else []


def bind(state: State, command: cmd.Bind, now: int) -> list[ev.Event]:
    if holdup(state) is not Holdup.CODE:
        return []
    demands = command.bound.demands
    return [command.bound, ev.PermitsAwaited(THE_RUN, demands)] if demands else [command.bound]


def begin(state: State, now: int) -> list[ev.Event]:
    """What goes with the claim of a run that has a launch."""
    if (ticket := state.tickets.get(THE_RUN)) and ticket.is_granted:
        return [ev.PermitsTaken(THE_RUN, ticket.demands)]
    return expire(state, cmd.Expire(), now)


def expire(state: State, command: cmd.Expire, now: int) -> list[ev.Event]:
    run = state.the_run()
    if run.deadline is None or now < run.deadline or run.ending or run.has_ended:
        return []
    if run.is_program and run.graph_closed and not run.successor:
        return []  # Its body has returned.
    assert run.launch
    message = f"it ran past its timeout of {(run.launch.timeout_ms or 0) / 1000:g} s"
    return [ev.RunFailing(None, Fault(TIMED_OUT, message))]
