"""Drawing rounds from a seed, and judging each."""

from itertools import cycle, islice
from random import Random

from crash_tests.races.racer import Rules
from crash_tests.races.referee import FROZE_FILE, referee
from crash_tests.tally import Breach, Tally, Violation
from crash_tests.world.judge import judge
from crash_tests.world.ledger import Entry
from crash_tests.world.site import Site
from crash_tests.world.testimony import take_testimony
from crash_tests.world.trials import count_trial, judge_exit, nursery_for, order_for
from crash_tests.world.workflows import WORKFLOWS
from melra.engine.boundaries import Boundary

# The rounds take these in turn: where to freeze, and whether it is a duel. In the duel the rival
# is sure to meet an intent whose effect has yet to start, which is where it can do most harm.
_FREEZES = ((Boundary.BEFORE_DISPATCH, True), *((boundary, False) for boundary in Boundary))
_CANCELS = (None, None, None, "plain", "compensate", "compensate")


def campaign(size, seed, workflows=WORKFLOWS, fault=None):
    """Plays `size` rounds. The seed fixes each one's rules, and the kernel who wins."""
    random, tally = Random(seed), Tally()
    with nursery_for(referee) as nursery:
        for boundary, is_duel in islice(cycle(_FREEZES), size):
            workflow = random.choice(workflows)
            crossing = random.randint(1, _fewest_crossings(workflow, boundary))
            cancel = random.choice(_CANCELS)
            rules = Rules(boundary, crossing, is_duel, cancel, random.getrandbits(32))
            tally += _play(nursery, workflow, rules, fault)
    return tally


def _fewest_crossings(workflow, boundary):
    """So that the freeze is sure to come. A plan, a claim, an intent and an outcome are commits."""
    effects = workflow.landings.total()
    commits = boundary in (Boundary.BEFORE_COMMIT, Boundary.AFTER_COMMIT)
    return 2 + 2 * effects if commits else effects


def _play(nursery, workflow, rules, fault):
    with Site.prepared(workflow) as site:
        code = nursery.call(order_for(site, workflow, fault, rules=rules), site.output)
        violations = judge_exit(site, code)
        violations += judge(site, workflow, take_testimony(site), finished=code == 0)
        parks = [reason for _, reason in site.ledger.rows(Entry.PARKED)]
        if parks and not site.ledger.count(Entry.CANCELLED):
            why = f"it parked, though nothing was killed or cancelled: {parks[0]}"
            violations.append(Violation(Breach.BROKEN_RULE, why))
        park = f"{parks[0]}; stopped by a cancel" if parks else None
        freezes = int((site.root / FROZE_FILE).exists())
        return count_trial(f"{workflow.name!r}, {rules}", freezes, violations, park)
