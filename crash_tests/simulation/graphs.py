"""What a run is to do. A new kind of node is one function here, and a row in a table below."""

from typing import NamedTuple

from msgspec.structs import replace

from crash_tests.simulation.expressions import BROKEN, UNWANTED, WANTED
from crash_tests.simulation.host import START
from crash_tests.simulation.world import (
    BLIND,
    CHECKED,
    GUARDED,
    IDEMPOTENT,
    READ,
    TEMPLATE,
    WITNESSED,
)
from melra.core import commands as cmd
from melra.core import plan

MAX_NODES = 6
_ANOTHER_NODE = 0.6
_PREDICATES = b"[]"
_ANSWER_CHARS = 10
_WAIT_MS = 500
_REQUESTS = {CHECKED: 3, WITNESSED: 3, BLIND: 1, GUARDED: 4, READ: 2, IDEMPOTENT: 1, TEMPLATE: 4}
_EXPRESSIONS = {None: 12, WANTED: 4, UNWANTED: 1.5, BROKEN: 1}
_HAVE_A_RESULT = plan.Operation | plan.Question | plan.Delegation


class Call(NamedTuple):
    """One call in a program's body."""

    plans: tuple  # its node, and perhaps its undo
    caught: bool  # the body goes on if it fails

    @property
    def id(self):
        return self.plans[0].id


def definition(choices):
    plans, terms, kinds = [], {}, choices.skewed(DEFINITION_NODES)
    tolerance = choices.skewed({False: 2, True: 1})
    for name in _names(choices):
        earlier = [each for each in plans if not isinstance(each, plan.Compensation)]
        make = choices.weighted(kinds)
        needs = tuple(each.id for each in earlier if choices.chance(0.25))
        added = make(choices, name, needs, earlier)
        if choices.chance(0.5):
            added.append(_undo(choices, name, partial=choices.chance(0.6)))
        for each in added:
            terms[each.id] = _terms(choices, each, earlier, choices.weighted(tolerance))
        if gate := next((each.id for each in added if isinstance(each, plan.Gate)), None):
            # As the compiler has it: a rejection is tolerated if the operation's failure is.
            terms[gate] = replace(
                terms[gate], continues=terms[gate].continues or terms[name].continues
            )
        plans += added
    return cmd.AddNodes(tuple(reversed(plans) if choices.chance(0.2) else plans), terms)


def body(choices):
    """Stages in order, each a list of calls that are made side by side."""
    stages = []
    for name in _names(choices):
        call = Call(choices.weighted(BODY_NODES)(choices, name), choices.chance(0.3))
        if stages and choices.chance(0.4):
            stages[-1].append(call)
        else:
            stages.append([call])
    return stages


def _names(choices):
    for number in range(MAX_NODES):
        choices.next_frame()
        if number and not choices.chance(_ANOTHER_NODE):
            return
        yield f"n{number}"


def _terms(choices, own, earlier, continues):
    others = () if isinstance(own, plan.Compensation) else earlier
    after = tuple(e.id for e in others if e.id not in own.depends_on and choices.chance(0.15))
    expressions = choices.weighted(_EXPRESSIONS)
    if isinstance(own, plan.ForEach):
        expressions = expressions or WANTED
    return plan.Terms(after, continues, expressions)


def _request(choices):
    return choices.weighted(_REQUESTS)


def _lane(choices, lengths=(1, 2)):
    return tuple(_request(choices) for _ in range(choices.pick(lengths)))


def _undo(choices, name, partial=False):
    return plan.Compensation(f"undo-{name}", (), name, _request(choices), partial)


def _operation(choices, name, needs, earlier):
    return [plan.Operation(name, needs, _request(choices))]


def _gated(choices, name, needs, earlier):
    """Its task may be approved long before all else that it depends on is complete."""
    added = _question(choices, f"{name}-input", (), ()) if choices.chance(0.4) else []
    gate, others = f"gate-{name}", [each.id for each in added or earlier[-1:]]
    operation = plan.Operation(name, (gate, *others), _request(choices), gate)
    return [*added, plan.Gate(gate, needs, name), operation]


def _parallel(choices, name, needs, earlier):
    return [plan.Parallel(name, needs, (_lane(choices), _lane(choices)))]


def _loop(choices, name, needs, earlier):
    return [plan.Loop(name, needs, _lane(choices), 2, choices.pick((None, _PREDICATES)))]


def _for_each(choices, name, needs, earlier):
    """It turns out to have `max_items` items."""
    items, concurrency = choices.pick((2, 3, 3, 0)), choices.pick((1, 2))
    return [plan.ForEach(name, needs, _lane(choices, (1, 1, 2)), items, concurrency)]


def _condition(choices, name, needs, earlier):
    sources = [each for each in earlier if isinstance(each, _HAVE_A_RESULT)]
    added = []
    if not sources:
        added = choices.pick((_operation, _question))(choices, f"{name}-source", (), ())
    source = choices.pick(sources or added).id
    needs = tuple(dict.fromkeys((*needs, source)))
    branches = _lane(choices), _lane(choices, (0, 1))
    return [*added, plan.Condition(name, needs, source, _PREDICATES, *branches)]


def _question(choices, name, needs, earlier):
    offered, timeout_ms = choices.pick(((), ("yes", "no"))), choices.pick((None, _WAIT_MS))
    return [plan.Question(name, needs, "?", _ANSWER_CHARS, offered, timeout_ms)]


def _timer(choices, name, needs, earlier):
    until = choices.pick((None, None, START + _WAIT_MS))
    return [plan.Sleep(name, needs, 0 if until else _WAIT_MS, until)]


def _delegation(choices, name, needs, earlier):
    evidence = choices.pick((None, _PREDICATES))
    return [plan.Delegation(name, needs, "someone", "do it", _ANSWER_CHARS, evidence)]


def _checkpoint(choices, name, needs, earlier):
    return [plan.Checkpoint(name, needs)]


def _step(choices, name):
    request = _request(choices)
    call = plan.Call(name, (), request, is_mutation=request not in (READ, IDEMPOTENT))
    return (call, _undo(choices, name)) if call.is_mutation and choices.chance(0.5) else (call,)


def _ask(choices, name):
    return tuple(_question(choices, name, (), ()))


def _sleep(choices, name):
    return (plan.Sleep(name, (), _WAIT_MS),)


DEFINITION_NODES = {
    _operation: 2,
    _gated: 2,
    _parallel: 3,
    _for_each: 2,
    _timer: 1.5,
    _loop: 1,
    _condition: 1,
    _question: 1.5,
    _delegation: 1,
    _checkpoint: 0.5,
}
BODY_NODES = {_step: 3, _ask: 1, _sleep: 1}
