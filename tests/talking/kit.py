from itertools import count

import melra
from melra.log import pruning

_numbers = count()


def flow(function, **options):
    """With a name of its own, since a child's code is found by that."""
    return melra.workflow(name=f"{function.__name__.strip('<>')}_{next(_numbers)}", **options)(
        function
    )


def prune(engine):
    journal = engine._embedding.runtime.journal
    return pruning.prune(journal, journal.now() + 1, journal.now())


def state_of(engine, run_id):
    return engine._embedding.runtime.journal.stream(run_id).state
