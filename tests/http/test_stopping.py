import signal

from tests.engine.harness import finish
from tests.http.test_refusals import ABSENT, CREATED, pay, slow_down
from tests.support.documents import node
from tests.support.machine import until


def test_nothing_is_sent_after_an_interrupt_that_came_during_the_baseline(machine, provider):
    run_id = machine.plan(node("pay", pay(provider, [CREATED], [slow_down(20), ABSENT])))
    driver = machine.start(run_id)
    until(lambda: provider.count("GET"))
    driver.send_signal(signal.SIGINT)
    assert (finish(driver)[0], provider.count("POST")) == (130, 0)
    assert machine.resume(run_id)["status"] == "verified_complete"
    assert provider.count("POST") == 1
