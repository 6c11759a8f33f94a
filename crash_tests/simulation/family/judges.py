"""The judge of a family: one for each of its runs, and the promises that hold between them."""

from crash_tests.simulation.family import children, mail
from crash_tests.simulation.family.books import Books, events_in
from crash_tests.simulation.family.lineage import Lineage
from crash_tests.simulation.invariants import demand
from crash_tests.simulation.judge import Judge
from crash_tests.simulation.store import RUN_ID
from crash_tests.tally import Breach
from melra.core import commands as cmd
from melra.core import events as ev

# Every script is sound, so nothing else may suspend a run.
_MEANT = ("fork_would_repeat", "limit_deadlock", "it broke", "had not ended when", "result_lost")


class Judges:
    def __init__(self, log, world):
        self.focus = RUN_ID  # the run that the next fault or command is aimed at
        self.on_created = None
        self._log, self._world = log, world
        self._judges, self._deeds = {}, {}
        self._acknowledged = []  # messages, each with its run
        self._open_books()

    @property
    def state(self):
        return self.of(self.focus).state

    @property
    def run_ids(self):
        return list(self.books)

    def of(self, run_id):
        if run_id not in self._judges:
            self._judges[run_id] = Judge(self._log, self._world, run_id)
        return self._judges[run_id]

    def others_than(self, run_id):
        return self.of(run_id).others_than(run_id)

    def acknowledge_message(self, run_id, message, was_new):
        events = (record.event for record in self._log.streams[run_id])
        count = sum(each == message for each in events)
        demand(count == was_new, Breach.BROKEN_RULE, f"a send said {was_new}, and {count} came")
        self._acknowledged.append((run_id, message))

    def witness(self, process, key):
        its_own = (each for each in reversed(self._world.attempts) if each.process is process)
        run_id = next((each.run_id for each in its_own if each.key == key), RUN_ID)
        attempt = self.of(run_id).witness(process, key)
        self._lineage.check_attempt(attempt, self._deeds)
        return attempt

    def review(self, now):
        transactions = self._log.transactions[self._reviewed :]
        self._reviewed += len(transactions)
        for transaction in transactions:
            self._judge(transaction)
            for run_id, created in events_in(transaction, ev.RunCreated):
                self.on_created(run_id, created)
            for run_id, cancel in events_in(transaction, ev.RunCancelled):
                self.of(run_id).wishes.record(cmd.Cancel(cancel.by, cancel.compensate))
        for run_id in [e for e in self.books if any(e in its for its in transactions)]:
            self.of(run_id).review(now)
            mail.check_inbox(self.books[run_id], self.of(run_id).state)
        for attempt in self._world.attempts[len(self._deeds) :]:
            self._deeds[attempt] = self._lineage.deed_of(attempt)

    def review_power_cut(self):
        for judge in self._judges.values():
            judge.review_power_cut()
        self._open_books()
        for transaction in self._log.transactions:
            self._judge(transaction)
        self._reviewed, self.focus = len(self._log.transactions), RUN_ID
        for run_id, message in self._acknowledged:
            events = (record.event for record in self._log.streams[run_id])
            is_kept = message.key in self.books[run_id].keys or message in events
            demand(is_kept, Breach.LOST_ACKNOWLEDGEMENT, "a power cut took a message that was sent")

    def review_projections(self):
        self.of(RUN_ID).review_projections()

    def review_end(self):
        self.of(RUN_ID).review_end()

    def _open_books(self):
        self.books, self._reviewed = Books(), 0
        self._lineage = Lineage(self.books)

    def _judge(self, transaction):
        post = mail.Mail(self.books)

        def check(account, record):
            children.check_record(self.books, account, record)
            post.check_record(account, record)
            self._lineage.check_record(account, record)
            if isinstance(record.event, ev.RunSuspended) and (bug := record.event.error):
                is_meant = any(each in str(bug) for each in _MEANT)
                demand(is_meant, Breach.BROKEN_RULE, f"a sound body is suspended: {bug}")

        self.books.enter(transaction, check)
        children.check_transaction(self.books, transaction)
        post.check_transaction(transaction)
        self._lineage.check_transaction(transaction)
