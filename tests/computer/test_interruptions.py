"""Before the first event a stop has no effect. After it there is doubt, and nothing stays held."""

import threading
from contextlib import closing
from pathlib import Path

import pytest

from melra.disk import FileLock
from melra.effects.attempt import CANCELLED
from melra.effects.computer.gestures import lock_path
from melra.effects.computer.link import Driver
from tests.computer.desk import ACROSS_PAD, NOTE, ON_PAD, Panel, button, computer, frozen
from tests.support.documents import node
from tests.support.machine import is_alive, last_task, until


@pytest.fixture
def after(monkeypatch):
    """Calls `act(driver)` once, after the driver has obeyed that order for the first time."""

    def arrange(order, act):
        obey = getattr(Driver, order)

        def obey_and_act(driver, *args, **options):
            monkeypatch.setattr(Driver, order, obey)
            answer = obey(driver, *args, **options)
            act(driver)
            return answer

        monkeypatch.setattr(Driver, order, obey_and_act)

    return arrange


@pytest.fixture
def cancelled_after(bench, after):
    def perform(order, document):
        def prepare(attempt):
            after(order, lambda driver: attempt.stop_when(lambda: CANCELLED))

        return bench.failure(document, prepare=prepare)

    return perform


def test_a_cancel_before_the_first_event_has_no_effect(cancelled_after, panel):
    failure = cancelled_after("check_input", computer("click", target=button("Save")))

    assert (failure.fault, failure.no_effect, panel.received) == (CANCELLED, True, [])


def test_a_cancelled_drag_is_doubt_and_lets_go(cancelled_after, desk, panel):
    failure = cancelled_after("button", computer("drag", **ACROSS_PAD))

    assert (failure.fault, failure.no_effect) == (CANCELLED, False)
    assert not desk.holds_anything
    assert panel.received == [["down", 40, 230], ["up", 40, 230]]


def test_cancelled_typing_stops_and_gives_the_keyboard_back(cancelled_after, desk, panel):
    layout = desk.keyboard_layout

    failure = cancelled_after("write", computer("type", text="日本語"))

    assert (failure.no_effect, panel.note) == (False, "日")
    assert desk.keyboard_layout == layout


def test_a_driver_that_is_killed_in_a_drag_is_followed_by_one_that_lets_go(
    bench, after, desk, panel
):
    after("button", lambda driver: driver._process.kill())

    failure = bench.failure(computer("drag", **ACROSS_PAD))

    assert (failure.fault.code, failure.no_effect) == ("desktop_driver_died", False)
    assert not desk.holds_anything


def test_typing_stops_when_another_window_takes_the_keyboard(bench, after, panel):
    def open_a_window(driver):
        panel.order("cover")
        until(lambda: not panel.order("report")["active"])

    after("write", open_a_window)

    failure = bench.failure(computer("type", text="secret"))

    assert (failure.fault.code, failure.no_effect, panel.note) == ("focus_lost", False, "s")
    assert failure.fault.message.endswith("after 1 of 6 characters")


def test_keys_do_not_overtake_a_click_that_the_window_manager_holds_back(bench, after, desk, panel):
    def prepare(attempt):
        after(
            "click",
            lambda driver: threading.Timer(0.3, attempt.stop_when, [lambda: CANCELLED]).start(),
        )

    with frozen(desk.manager):
        failure = bench.failure(computer("type", target=NOTE, text="a"), prepare=prepare)

    until(lambda: not desk.holds_anything)
    assert (failure.no_effect, panel.received) == (False, [])


def test_a_slow_application_still_reads_borrowed_keys_rightly(bench, after, panel):
    text, pause = "".join(map(chr, range(0x4E00, 0x4E40))), frozen(panel.process)

    def freeze_for_a_while(driver):
        pause.__enter__()
        threading.Timer(0.6, pause.__exit__, [None] * 3).start()

    after("write", freeze_for_a_while)

    bench.perform(computer("type", text=text))

    assert panel.note == text


def test_a_click_on_a_busy_application_succeeds_once_it_is_delivered(bench, panel):
    with frozen(panel.process):
        result = bench.perform(computer("click", **ON_PAD))

    assert (result["success"], panel.received) == (True, [["down", 40, 230], ["up", 40, 230]])


def test_a_hung_display_times_out_with_no_effect_and_leaves_no_process(bench, desk, monkeypatch):
    drivers, enter = [], Driver.__enter__
    monkeypatch.setattr(Driver, "__enter__", lambda it: drivers.append(it) or enter(it))

    with frozen(desk.server):
        failure = bench.failure(computer("click", **ON_PAD, timeoutMs=300))

    assert (failure.fault.code, failure.no_effect) == ("timed_out", True)
    assert not is_alive(drivers[0]._process.pid)


def test_a_display_that_is_lost_in_mid_action_is_doubt(bench, after, own_desk):
    def end_the_server(driver):
        own_desk.server.terminate()
        own_desk.server.wait()

    after("write", end_the_server)

    failure = bench.failure(computer("type", text="secret"))

    assert (failure.fault.code, failure.no_effect) == ("display_lost", False)


def test_waiting_for_a_turn_counts_towards_the_timeout(bench, desk, panel):
    with closing(FileLock.acquire(lock_path(bench.home, desk.variables["DISPLAY"] + ".0"))):
        failure = bench.failure(computer("click", **ON_PAD, timeoutMs=50))

    assert (failure.fault.code, failure.no_effect, panel.received) == ("timed_out", True, [])
    assert "behind another task's input" in failure.fault.message


def drivers_of(engine):
    threads = Path(f"/proc/{engine.pid}/task").glob("*/children")
    return [int(pid) for each in threads for pid in each.read_text().split()]


def test_typing_that_a_kill_interrupts_is_parked_and_never_repeated(machine, desk, panel):
    machine.env |= desk.variables
    text = "plain, then 語"
    layout, run_id = desk.keyboard_layout, machine.plan(node("write", computer("type", text=text)))
    # The driver then waits for the panel, once it has borrowed a key.
    with frozen(panel.process):
        engine = machine.spawn("workflow", "resume", run_id, "--yes")
        until(lambda: desk.keyboard_layout != layout)
        (driver,) = drivers_of(engine)
        assert "plain" not in Path(f"/proc/{driver}/cmdline").read_text()
        engine.kill()
        until(machine.no_attempt_is_running)

    run = machine.resume(run_id, exit=2)

    assert run["status"] == "recovery_required"
    assert (panel.note, desk.keyboard_layout) == ("plain, then ", layout)
    assert "plain" not in str(machine.melra("inspect", last_task(run, "write")))


def test_a_driver_that_is_stuck_does_not_outlive_its_engine(machine, own_desk):
    panel = Panel(own_desk)
    machine.env |= own_desk.variables
    run_id = machine.plan(node("save", computer("click", target=button("Save"))))
    with frozen(panel.process):
        engine = machine.spawn("workflow", "resume", run_id, "--yes")
        (driver,) = until(lambda: drivers_of(engine))
        until(lambda: "xa11y" in Path(f"/proc/{driver}/maps").read_text())
        engine.kill()
        # Well short of the 25 s after which D-Bus itself might give up.
        until(lambda: not is_alive(driver), seconds=20)

    assert machine.resume(run_id)["status"] == "verified_complete"
    assert panel.received == [["clicked", "Save"]]
