"""`melra hosts`, and retiring a host that is gone."""

import pytest

from melra.api import hosts
from melra.engine.runtime import Runtime
from melra.engine.settings import Settings
from melra.errors import Refused
from tests.cli.terminal import Terminal
from tests.engine.harness import DONE
from tests.support.documents import definition, info, node
from tests.support.machine import until

PARKED = "recovery_required"


def others(host):
    return [each for each in host.melra("hosts")["hosts"] if not each["isThisHost"]]


def kill_before(gate, fleet, machine, other):
    """Gives the dead host, as the other sees it."""
    process = fleet.held_at(f"before-{gate}", machine, "fleet_checked")
    process.kill()
    process.wait()
    return until(lambda: next((each for each in others(other) if not each["alive"]), None))


def test_workers_settle_what_a_retired_host_has_left(fleet, machine, other):
    name = kill_before("one", fleet, machine, other)["name"]
    other.app_worker()
    other.reaches("run", PARKED)
    listing = other.melra("hosts")
    assert (listing["hosts"][0]["name"], listing["hosts"][0]["inDoubt"]) == (name, 1)
    assert [each["command"] for each in listing["next"]] == [f"melra hosts retire {name}"]
    assert "add --yes" in other.error("hosts", "retire", name)
    assert (fleet.ledger, other.status("run")) == ([], PARKED)

    assert other.melra("hosts", "retire", name, "--yes")["retiredIn"] == ["run"]

    other.reaches("run")
    assert fleet.ledger == ["one", "two"]
    assert other.melra("log", "verify")["ok"]


def test_it_asks_is_safe_to_repeat_and_covers_nothing_later(fleet, machine, other):
    name = kill_before("one", fleet, machine, other)["name"]
    for answer, exit, retired in (("n", 1, False), ("y", 0, True)):
        terminal = Terminal(other, ("hosts", "retire", name), 80)
        assert "1 task running" in terminal.answer("Is it gone for good?", answer)
        terminal.finish(exit)
        terminal.close()
        assert others(other)[0]["retired"] is retired
    assert other.melra("hosts", "retire", name, "--yes")["retiredIn"] == []

    assert not kill_before("two", fleet, machine, other)["retired"]

    assert (other.finish("fleet_checked"), fleet.ledger) == (PARKED, ["one"])


def test_what_a_host_starts_while_a_person_is_being_asked_is_not_covered(fleet, machine, other):
    name = kill_before("one", fleet, machine, other)["name"]
    with Runtime(Settings.from_environment(other.env)) as runtime:
        shown = hosts.retirable(runtime.journal, name)
        kill_before("two", fleet, machine, other)
        with pytest.raises(Refused, match="has just started more work"):
            hosts.retire(runtime, shown, "test")
    assert "workflow.host_retired" not in other.event_types("run")


def test_a_host_that_drives_a_task_is_not_retired_nor_is_this_one(fleet, machine, other):
    fleet.held_at("before-one", machine, "fleet_checked")
    (host,) = others(other)
    assert (host["alive"], host["running"]) == (True, 1)
    assert "has a live process" in other.error("hosts", "retire", host["name"], "--yes")
    assert "is this host" in machine.error("hosts", "retire", host["name"], "--yes")
    assert "host_not_found" in other.error("hosts", "retire", "nobody", "--yes")
    fleet.open_gate("before-one")
    other.reaches("run", DONE)


def test_a_host_lives_while_any_of_its_workers_does_even_after_a_cut(machine, other):
    def records():
        return other.sql("SELECT count(*) FROM events WHERE substr(stream, 1, 5) = ' host'")[0][0]

    first = machine.worker_process()
    until(lambda: records() == 1)
    second = machine.worker_process()
    until(lambda: records() == 2)
    second.kill()
    second.wait()
    machine.proxy.cut_all()
    machine.let_workers_look()

    until(lambda: others(other)[0]["alive"])
    first.kill()
    until(lambda: not others(other)[0]["alive"])
    assert records() == 2


def test_it_prints_the_command_for_each_run_that_is_pinned_there(machine, other):
    path = machine.save(definition(node("look", info())))
    machine.melra("workflow", "enqueue", path, "--id", "local")
    (host,) = others(other)
    assert host["pinned"] == 1

    (step,) = other.melra("hosts", "retire", host["name"])["next"]

    other.melra(*step["command"].split()[1:])
    other.worker()
    other.reaches("local")
