"""Each fault says whether it struck: a cut that is aimed at a commit may find none."""

import signal
import time
from functools import partial

from crash_tests.world.ledger import Entry
from tests.postgres.hosts import ABOUT_A_TASK
from tests.support.machine import until
from tests.support.proxy import Cut

# Long enough for another worker to try a run again, and to find its lock free.
_ABSENCE_SECONDS = 0.8
_AIMING_SECONDS = 1.0
# Intents and outcomes, claims and releases, and any at all.
_COMMITS = (ABOUT_A_TASK, ABOUT_A_TASK, b',"owner",', b"")


def _within(seconds, condition):
    deadline = time.monotonic() + seconds
    until(lambda: condition() or time.monotonic() > deadline)
    return bool(condition())


def _next_to_begin_an_effect(fleet, chance, hosts=None):
    by_name = {host.name: host for host in hosts or fleet.hosts}
    seen = len(fleet.ledger.rows(Entry.BEGUN))

    def begun():
        return [name for _, name in fleet.ledger.rows(Entry.BEGUN)[seen:] if name in by_name]

    return by_name[begun()[-1] if _within(_AIMING_SECONDS, begun) else chance.choice([*by_name])]


def kill(fleet, chance):
    host = _next_to_begin_an_effect(fleet, chance)
    time.sleep(chance.uniform(0, 0.06))
    host.stop(signal.SIGKILL)
    host.start()
    return until(host.is_up)


def lose_host(fleet, chance):
    passing = [host for host in fleet.hosts if host not in fleet.lasting]
    return until(fleet.replace(_next_to_begin_an_effect(fleet, chance, passing)).is_up)


def freeze(fleet, chance, *, cut_off=False):
    host = _next_to_begin_an_effect(fleet, chance)
    host.worker.send_signal(signal.SIGSTOP)
    if cut_off:
        host.proxy.cut_all()  # A transaction that it has open stays so.
    time.sleep(_ABSENCE_SECONDS)
    host.worker.send_signal(signal.SIGCONT)
    return True


def freeze_and_cut_off(fleet, chance):
    """To every other host it looks dead, and yet its effects will land."""
    return freeze(fleet, chance, cut_off=True)


def cut_connections(fleet, chance):
    host = _next_to_begin_an_effect(fleet, chance)
    for proxy in host.proxies:
        proxy.block()
    time.sleep(chance.uniform(0, _ABSENCE_SECONDS))
    for proxy in host.proxies:
        proxy.unblock()
    return True


def cut_commit(how, fleet, chance):
    """Of the store, and of the application's database."""

    def cuts():
        return sum(each.proxy.cuts for each in fleet.hosts)

    before, holding = cuts(), chance.choice(_COMMITS)
    for each in fleet.hosts:
        each.proxy.cut_next_commit(how, holding)
        each.books_proxy.cut_next_commit(how)
    has_struck = _within(_AIMING_SECONDS, lambda: cuts() > before)
    time.sleep(chance.uniform(0, _ABSENCE_SECONDS))
    for proxy in (proxy for each in fleet.hosts for proxy in each.proxies):
        proxy.cut_next_commit(None)
        proxy.deliver_held_commits()
    return has_struck


def restart_server(how, fleet, chance):
    _next_to_begin_an_effect(fleet, chance)
    fleet.cluster.stop(how)
    fleet.cluster.start()
    return True


def start_while_server_is_down(fleet, chance):
    host = _next_to_begin_an_effect(fleet, chance)
    fleet.cluster.stop()
    host.stop(signal.SIGKILL)
    said = len(host.log.read_text())
    host.start()
    until(lambda: "database_unreachable" in host.log.read_text()[said:])
    fleet.cluster.start()
    until(lambda: host.is_up() or host.worker.poll() is not None)
    return True


def weaken_commits_and_crash(fleet, chance):
    fleet.cluster.configure(synchronous_commit="off", wal_writer_delay="10s")
    for _ in range(3):
        _next_to_begin_an_effect(fleet, chance)
    restart_server(signal.SIGQUIT, fleet, chance)
    fleet.cluster.configure(synchronous_commit=None, wal_writer_delay=None)
    return True


def cancel_waits_and_fail_over(fleet, chance):
    """Whatever stopped waiting for the standby could be read for a while, and is then lost."""
    _next_to_begin_an_effect(fleet, chance)
    ended = 0
    with fleet.cluster.failing_over():
        deadline = time.monotonic() + _AIMING_SECONDS
        while time.monotonic() < deadline:
            how = "pg_terminate_backend" if chance.random() < 0.1 else "pg_cancel_backend"
            ended += fleet.cluster.end_waits(how)
    return ended > 0


def fill_lock_table(fleet, chance):
    _next_to_begin_an_effect(fleet, chance)
    with fleet.cluster.lock_table_full():
        time.sleep(chance.uniform(0, _ABSENCE_SECONDS))
    return True


FAULTS = (
    kill,
    lose_host,
    freeze,
    freeze_and_cut_off,
    cut_connections,
    *(partial(cut_commit, how) for how in Cut),
    *(partial(restart_server, how) for how in (signal.SIGINT, signal.SIGQUIT)),
    start_while_server_is_down,
    weaken_commits_and_crash,
    cancel_waits_and_fail_over,
    fill_lock_table,
)
