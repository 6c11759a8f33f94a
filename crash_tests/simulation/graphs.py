"""A definition's graph. A new kind of node is one function here, and a row in a table below."""

from msgspec.structs import replace

from crash_tests.simulation import expressions, requests
from crash_tests.simulation.clocks import START
from crash_tests.simulation.expressions import BROKEN, UNWANTED, WANTED
from crash_tests.simulation.requests import (
    COIN_PREDICATES,
)
from melra.core import commands as cmd
from melra.core import plan

MAX_NODES = 6
_ANOTHER_NODE = 0.6
_ANSWER_CHARS = 10
_WAIT_MS = 500
_EXPRESSIONS = {None: 12, WANTED: 4, UNWANTED: 1.5, BROKEN: 1}
_HAVE_A_RESULT = plan.Operation | plan.Question | plan.Delegation


def definition(choices):
    plans, terms, kinds = [], {}, choices.skewed(DEFINITION_NODES)
    tolerance = choices.skewed({False: 2, True: 1})
    for name in names(choices):
        earlier = [each for each in plans if not isinstance(each, plan.Compensation)]
        make = choices.weighted(kinds)
        needs = tuple(each.id for each in earlier if choices.chance(0.25))
        added = make(choices, name, needs, earlier)
        if choices.chance(0.5):
            undo = _undo(choices, name, partial=choices.chance(0.6))
            is_by_item = make is _for_each and choices.chance(0.5)
            added.append(replace(undo, step=0) if is_by_item else undo)
        for each in added:
            terms[each.id] = _terms(choices, each, earlier, choices.weighted(tolerance))
        if gate := next((each.id for each in added if isinstance(each, plan.Gate)), None):
            # As the compiler has it: a rejection is tolerated if the operation's failure is.
            terms[gate] = replace(
                terms[gate], continues=terms[gate].continues or terms[name].continues
            )
        plans += added
    return cmd.AddNodes(tuple(reversed(plans) if choices.chance(0.2) else plans), terms)


def names(choices):
    for number in range(MAX_NODES):
        choices.next_frame("node")
        if number and not choices.chance(_ANOTHER_NODE):
            return
        yield f"n{number}"


def _terms(choices, own, earlier, continues):
    others = () if isinstance(own, plan.Compensation) else earlier
    after = tuple(e.id for e in others if e.id not in own.depends_on and choices.chance(0.15))
    outcome, items = choices.weighted(_EXPRESSIONS), None
    if isinstance(own, plan.ForEach):
        outcome, items = outcome or WANTED, own.max_items
    sources = (own.target,) if isinstance(own, plan.Compensation) else (*own.depends_on, *after)
    return plan.Terms(after, continues, outcome and expressions.of_node(outcome, sources, items))


def _request(choices, name, sources, *others):
    """If it is a template, it reads the results of `sources`."""
    kind, questions = choices.weighted(requests.KINDS), choices.weighted(requests.QUESTIONS)
    if not choices.chance(0.2):
        return requests.request(kind, name, questions)
    expression = expressions.NULL if choices.chance(0.1) else expressions.reading(sources, *others)
    return requests.template(kind, name, questions, expression)


def _lane(choices, name, sources, lengths=(1, 2)):
    return tuple(
        _request(choices, f"{name}.{step}", sources, *(["previous"] if step else []))
        for step in range(choices.pick(lengths))
    )


def _undo(choices, name, partial=False):
    request = _request(choices, f"undo-{name}", (name,))
    return plan.Compensation(f"undo-{name}", (), name, request, partial)


def _operation(choices, name, needs, earlier):
    return [plan.Operation(name, needs, _request(choices, name, needs))]


def _gated(choices, name, needs, earlier):
    """Its task may be approved long before all else that it depends on is complete."""
    added = _question(choices, f"{name}-input", (), ()) if choices.chance(0.4) else []
    gate, others = f"gate-{name}", [each.id for each in added or earlier[-1:]]
    operation = plan.Operation(name, (gate, *others), _request(choices, name, needs), gate)
    return [*added, plan.Gate(gate, needs, name), operation]


def _parallel(choices, name, needs, earlier):
    return [plan.Parallel(name, needs, tuple(_lane(choices, name + side, needs) for side in "ab"))]


def _loop(choices, name, needs, earlier):
    return [
        plan.Loop(
            name, needs, _lane(choices, name, needs), 2, choices.pick((None, COIN_PREDICATES))
        )
    ]


def _for_each(choices, name, needs, earlier):
    """It turns out to have `max_items` items."""
    items, concurrency = choices.pick((2, 3, 3, 0)), choices.pick((1, 2))
    body, finishes = _lane(choices, name, needs, (1, 1, 2)), choices.chance(0.5)
    # A retry prepares one with a table again, and here finds the same items.
    has_table = finishes and choices.chance(0.5)
    return [plan.ForEach(name, needs, body, items, concurrency, (), finishes, has_table)]


def _condition(choices, name, needs, earlier):
    sources = [each for each in earlier if isinstance(each, _HAVE_A_RESULT)]
    added = []
    if not sources:
        added = choices.pick((_operation, _question))(choices, f"{name}-source", (), ())
    source = choices.pick(sources or added).id
    needs = tuple(dict.fromkeys((*needs, source)))
    branches = _lane(choices, f"{name}a", needs), _lane(choices, f"{name}b", needs, (0, 1))
    return [*added, plan.Condition(name, needs, source, COIN_PREDICATES, *branches)]


def _question(choices, name, needs, earlier):
    offered, timeout_ms = choices.pick(((), ("yes", "no"))), choices.pick((None, _WAIT_MS))
    return [plan.Question(name, needs, "?", _ANSWER_CHARS, offered, timeout_ms)]


def _timer(choices, name, needs, earlier):
    until = choices.pick((None, None, START + _WAIT_MS))
    return [plan.Sleep(name, needs, 0 if until else _WAIT_MS, until)]


def _delegation(choices, name, needs, earlier):
    evidence = choices.pick((None, COIN_PREDICATES))
    return [plan.Delegation(name, needs, "someone", "do it", _ANSWER_CHARS, evidence)]


def _checkpoint(choices, name, needs, earlier):
    return [plan.Checkpoint(name, needs)]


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
