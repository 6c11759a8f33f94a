"""Nothing is dispatched or acknowledged on a commit that a crash or a failover could lose."""

import signal
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import quote

import pytest

import melra
from melra.api.feed import Feed
from melra.core import commands
from melra.engine.proposals import Proposal
from tests.engine.harness import DONE
from tests.postgres.hosts import said_by
from tests.support.documents import definition, effect, node
from tests.support.machine import until

pytestmark = pytest.mark.usefixtures("restored")
WAITING = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


@pytest.fixture
def cluster(own_cluster):
    return own_cluster


@pytest.fixture
def restored(cluster, fleet):
    yield
    cluster.configure(synchronous_standby_names=None, synchronous_commit=None)
    cluster.configure(wal_writer_delay=None)
    cluster.sql("ALTER ROLE melra RESET ALL; ALTER DATABASE postgres RESET ALL")


def with_option(machine, setting):
    machine.env["MELRA_DATABASE_URL"] += f"&options={quote(f'-c{setting}')}"


def commit_setting(engine):
    with engine._embedding.runtime.journal.whole_store() as store:
        return store.setting("synchronous_commit")


def ending_waits(cluster, call, how="pg_cancel_backend"):
    """The code of the error that `call` raises, or None."""
    with ThreadPoolExecutor() as pool:
        future = pool.submit(call)
        while not wait([future], 0.005).done:
            cluster.end_waits(how)
    return future.exception() and future.exception().code


@pytest.mark.parametrize("source", ["url", "ROLE melra", "DATABASE postgres"])
@pytest.mark.parametrize("given", ["off", "local", "remote_write", "remote_apply"])
def test_only_a_stronger_commit_setting_is_kept(machine, cluster, source, given):
    if source == "url":
        with_option(machine, f"synchronous_commit={given}")
    else:
        cluster.sql(f"ALTER {source} SET synchronous_commit = {given}")

    with machine.engine() as engine:
        assert commit_setting(engine) == (given if given == "remote_apply" else "on")


@pytest.mark.parametrize("given", ["on", "remote_apply"])
def test_a_reload_does_not_weaken_the_commit_setting(machine, cluster, given):
    cluster.configure(synchronous_commit=given)

    with machine.engine() as engine:
        cluster.configure(synchronous_commit="off")

        assert commit_setting(engine) == given


@pytest.mark.parametrize("how", ["pg_cancel_backend", "pg_terminate_backend"])
def test_an_intent_that_gave_up_on_the_standby_is_not_dispatched(machine, cluster, how):
    landed = []
    with_option(machine, "client_min_messages=error")

    @melra.mutation(name=f"charge_{how}")
    def charge() -> None:
        landed.append("charge")

    @melra.workflow(name=f"paying_{how}")
    def pay() -> None:
        cluster.lose_standby()
        charge()

    with machine.engine() as engine:
        code = ending_waits(cluster, lambda: engine.run(pay, run_id="run"), how)

    assert "task.started" in machine.event_types("run")
    assert (landed, code) == ([], "database_unreachable")


def test_a_failover_after_cancelled_waits_repeats_nothing(fleet, machine, cluster):
    first = fleet.held_at("after-one", machine, "fleet_unchecked")

    with cluster.failing_over():
        fleet.open_gate("after-one")
        for _ in range(3):
            until(cluster.end_waits)
        until(lambda: cluster.sql(WAITING))
        # The outcome is there to be read, and yet its owner has not gone on.
        assert "task.settled" in machine.event_types("run")
        assert fleet.ledger == ["one"]

    said_by(first)
    assert machine.finish("fleet_unchecked") == DONE
    assert fleet.ledger == ["one", "two"]
    assert machine.melra("log", "verify")["ok"]


def crash_after_an_outcome(fleet, machine, cluster, workflow):
    """Gives the owner, which is still held, and has not yet heard that its outcome was lost."""
    cluster.configure(wal_writer_delay="10s")
    process = fleet.held_at("after-one", machine, workflow)
    cluster.sql("SELECT pg_switch_wal()")  # A page of its log that filled up would be written.
    fleet.close_gate("between")
    fleet.open_gate("after-one")
    until((fleet.root / "between.reached").exists)
    assert "task.settled" in machine.event_types("run")
    process.send_signal(signal.SIGSTOP)  # or it might meet the outage, and report that
    cluster.stop(signal.SIGQUIT)
    cluster.start()
    assert "task.settled" not in machine.event_types("run")
    process.send_signal(signal.SIGCONT)
    return process


def test_an_outcome_that_a_crash_lost_is_sent_again_and_the_lease_is_lost(fleet, machine, cluster):
    process = crash_after_an_outcome(fleet, machine, cluster, "fleet_pausing")

    fleet.open_gate("between")

    assert (said_by(process), fleet.ledger) == (DONE, ["one", "two"])
    step = ["owner.changed", "task.started", "task.settled"]
    told = [each for each in machine.event_types("run") if each in (*step, "task.doubted")]
    assert told == step * 2, "the next step starts only under a new claim"
    assert machine.melra("log", "verify")["ok"]


def test_an_outcome_that_is_not_yet_synced_waits_out_an_outage(fleet, machine, cluster):
    process = crash_after_an_outcome(fleet, machine, cluster, "fleet_pausing")
    machine.proxy.block()

    fleet.open_gate("between")
    assert "waiting for the database" in process.stderr.readline()
    machine.proxy.unblock()

    said_by(process)
    assert (machine.finish("fleet_pausing"), fleet.ledger) == (DONE, ["one", "two"])
    assert "task.doubted" not in machine.event_types("run")


def test_a_run_ends_with_the_outcome_that_a_crash_lost(fleet, machine, cluster):
    process = crash_after_an_outcome(fleet, machine, cluster, "fleet_ending")

    fleet.open_gate("between")

    assert (said_by(process), machine.status("run"), fleet.ledger) == (DONE, DONE, ["one"])
    assert machine.event_types("run").count("task.settled") == 1
    assert machine.melra("log", "verify")["ok"]


def test_an_outcome_that_a_crash_lost_settles_another_hosts_doubt(fleet, machine, other, cluster):
    process = crash_after_an_outcome(fleet, machine, cluster, "fleet_pausing")
    assert other.finish("fleet_pausing") == "recovery_required"

    fleet.open_gate("between")

    said_by(process)
    assert (other.finish("fleet_pausing"), fleet.ledger) == (DONE, ["one", "two"])
    assert machine.melra("log", "verify")["ok"]


def test_a_statement_timeout_does_not_end_the_wait(machine, cluster):
    run_id = machine.plan(node("a", effect("a")))
    with_option(machine, "statement_timeout=200")

    with machine.engine() as engine, ThreadPoolExecutor() as pool:
        cluster.lose_standby()
        future = pool.submit(engine.pause, run_id)
        try:
            until(lambda: cluster.sql(f"{WAITING} AND now() - query_start > '500 ms'"), 10)
        finally:
            cluster.release_commits()

        assert future.result().status == "paused"


ACTS = {
    "pause": lambda engine, run_id: engine.pause(run_id),
    "cancel": lambda engine, run_id: engine.cancel(run_id),
    "answer": lambda engine, run_id: engine.answer(run_id, "go", "yes"),
}


@pytest.mark.parametrize("act", ACTS.values(), ids=ACTS)
def test_finding_it_done_is_no_acknowledgement(machine, other, cluster, act):
    run_id = machine.asking(node("a", effect("a"), "go"))

    with machine.engine() as one, other.engine() as another:
        cluster.lose_standby()
        codes = [ending_waits(cluster, lambda e=e: act(e, run_id)) for e in (one, one, another)]

        assert codes == ["database_unreachable"] * 3


def test_an_ending_that_outlived_a_crash_is_reported_only_once_confirmed(machine, cluster):
    @melra.workflow
    def losing_the_standby() -> str:
        cluster.lose_standby()
        return "result"

    def run():
        with machine.engine() as engine:
            return engine.run(losing_the_standby, run_id="run").result

    def start():
        with machine.engine() as engine:
            return engine.start(losing_the_standby, run_id="run").wait().result

    with ThreadPoolExecutor() as pool:
        future = pool.submit(run)
        until(lambda: cluster.sql(WAITING))
        cluster.stop(signal.SIGQUIT)
        assert future.exception().code == "database_unreachable"
    cluster.start()
    cluster.lose_standby()

    assert machine.inspect("run")["status"] == DONE, "looking waits for no standby"
    assert [ending_waits(cluster, each) for each in (run, start)] == ["database_unreachable"] * 2
    cluster.release_commits()
    assert run() == "result"


def test_nothing_is_appended_after_an_event_that_a_failover_lost(machine, cluster):
    first, second = (machine.plan(node("a", effect("a"))) for _ in range(2))

    def after_a_read(reader):
        reader().position()
        return []

    with machine.engine() as engine:
        runtime = engine._embedding.runtime
        with cluster.failing_over():
            ending_waits(cluster, lambda: engine.pause(second))
            ahead = runtime.journal.stream(second)
            assert ahead.state.run.status == "paused"
        batch = [
            Proposal(runtime.journal.stream(first), after_a_read, synced=True),
            Proposal(ahead, [commands.Cancel("test")], synced=True),
        ]
        runtime.committer.commit_together(batch)

    assert [each.error for each in batch] == [None, None]
    assert machine.melra("log", "verify")["ok"]
    assert machine.status(second) == "cancelled"


def test_having_read_what_a_failover_lost_is_not_taken_for_damage(machine, cluster):
    run_id = machine.plan(node("a", effect("a")))

    with machine.engine() as engine:
        journal = engine._embedding.runtime.journal
        with cluster.failing_over():
            ending_waits(cluster, lambda: engine.pause(run_id))
            ahead = journal.stream(run_id)
        machine.resume(run_id)
        journal.catch_up(ahead)

    assert ahead.state.run.status == DONE


def test_catching_up_forgets_what_a_failover_lost_though_nothing_has_followed(machine, cluster):
    run_id = machine.asking(node("a", effect("a"), "go"))

    with machine.engine() as engine:
        journal = engine._embedding.runtime.journal
        with cluster.failing_over():
            ending_waits(cluster, lambda: engine.pause(run_id))
            ahead = journal.stream(run_id)
            assert ahead.state.run.status == "paused"
        journal.catch_up(ahead)

    assert ahead.state.run.status == "awaiting_input"


def test_a_feed_skips_nothing_after_a_failover_has_taken_the_log_back(machine, cluster):
    run_id, other_id = (machine.asking(node("a", effect(name), "go")) for name in "ab")

    with machine.engine() as engine:
        journal = engine._embedding.runtime.journal
        feed = Feed(journal)
        with cluster.failing_over():
            # As if many rows had come, so that the next position after the failover is lower.
            machine.sql("SET synchronous_commit = off; SELECT setval('positions', 1000000)")
            ending_waits(cluster, lambda: engine.pause(run_id))
            assert feed.read()
        machine.melra("workflow", "cancel", other_id)

        assert "workflow.cancelled" in [entry.event["type"] for entry in feed.read()]


@melra.workflow
def planned_twice() -> None:
    pass


PLANS = {
    "definition": lambda engine: engine.plan(definition(node("a", effect("a"))), run_id="run"),
    "program": lambda engine: engine.start(planned_twice, run_id="run"),
}


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_finding_it_planned_is_no_acknowledgement(machine, cluster, plan):
    with machine.engine() as engine:
        engine._embedding.runtime.ensure_store()
        cluster.lose_standby()
        codes = [ending_waits(cluster, lambda: plan(engine)) for _ in range(2)]
        cluster.release_commits()

    assert codes == ["database_unreachable"] * 2
