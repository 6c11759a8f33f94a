"""Python workflows whose effects are lines in a ledger. An entry is `[ledger, effect]`."""

from pathlib import Path

import melra


def _enter(ledger, effect):
    with open(ledger, "a") as file:
        file.write(f"{effect}\n")


def _look_up(entry):
    ledger, effect = entry
    landed = effect in Path(ledger).read_text().splitlines()
    return melra.Applied(entry) if landed else melra.NotApplied()


@melra.mutation(name="power.refund", check=lambda entry: _look_up([entry[0], f"undo {entry[1]}"]))
def refund(entry):
    _enter(entry[0], f"undo {entry[1]}")


@melra.mutation(name="power.charge", check=_look_up, undo=refund)
def charge(entry):
    _enter(*entry)
    return entry


@melra.mutation(name="power.send")
def send(entry):
    _enter(*entry)


@melra.mutation(name="power.publish", check=_look_up, approval=True)
def publish(entry):
    _enter(*entry)


@melra.mutation(name="power.lose_reply")
def lose_reply(entry):
    _enter(*entry)
    raise ConnectionError("it went through, and the reply was lost")


@melra.read(name="power.fetch")
def fetch(size):
    return "x" * size


@melra.workflow(name="power.order")
def order(ledger):
    # Large enough to spill over several pages.
    fetch(10_000)
    charge([ledger, "charge"])
    melra.ask("Go on?")
    publish([ledger, "publish"])
    send([ledger, "send"])
    fetch(1)


@melra.workflow(name="power.fan_out")
def fan_out(ledger):
    charge.map([[ledger, f"charge {number}"] for number in range(3)], concurrency=2)
    send.map([[ledger, f"send {number}"] for number in range(2)])


@melra.workflow(name="power.regret")
def regret(ledger):
    charge([ledger, "first"])
    lose_reply([ledger, "doubted"])
    charge([ledger, "second"])
    raise melra.Fail("on second thoughts")
