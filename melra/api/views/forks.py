"""What a new fork takes over from its source, and what it will do again."""

from melra.core.defaults import is_for_defaults
from melra.core.forking import before_fork
from melra.core.state import State
from melra.shown import Json


def fork_view(source: State, fork: State) -> Json:
    """A body may take another way this time, so the later nodes are only its source's."""
    run = fork.the_run()
    assert run.created.fork is not None
    before, repeat = before_fork(source, run.created.fork), run.created.fork.repeat
    later = (
        p
        for p in run.inheritance.precedents.values()
        if p.request and not (p.is_before or p.step_key)
    )
    changes = [each for each in later if each.node_id not in repeat]
    partial = {each.node_id: None for each in changes if not each.is_whole}
    whole = {each.node_id: None for each in changes if each.node_id not in partial}
    nodes = [n.id for n in source.nodes.values() if not (n.is_compensation or is_for_defaults(n))]
    kept = {*before, *whole, *partial, *repeat}
    return {
        "inherited": [name for name in nodes if name in before],
        "inheritedIfSame": list(whole),
        "needsRepeat": list(partial),
        "repeated": list(repeat),
        "runsAgain": [name for name in nodes if name not in kept],
    }
