PAYROLL = """
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
import melra

@dataclass
class Employee:
    id: str
    gross: Decimal

@melra.mutation(approval=True)
def pay(who: Employee) -> None:
    Path("key").write_text(melra.step_key())
    raise ConnectionResetError

@melra.workflow
def payroll() -> None:
    pay(Employee("ada", Decimal("5000.10")))
"""


def test_a_step_is_shown_as_python_and_in_doubt_with_its_key(cli, terminal):
    (cli.work / "payroll.py").write_text(PAYROLL)
    argument = "argument who: Employee(id='ada', gross=Decimal('5000.10'))\n"
    shown = terminal("workflow", "run", "payroll.py:payroll", "--id", "jan", "--input", "rial=ach")
    before = shown.answer("Approve?", "y")
    assert argument in before
    assert "no question named 'rial' has been asked" in before
    after = shown.finish(exit=2).partition("Approve?")[2]
    assert argument in after
    assert f"step key: {(cli.work / 'key').read_text()}\n" in after


LOOKALIKES = """
from decimal import Decimal
import melra

@melra.mutation(approval=True)
def send(number, digits, amount, words, letter, huge) -> None: ...

@melra.workflow
def flow() -> None:
    send(1, "1", Decimal(5), "Decimal('5')", "Dear all,\\nsee C:\\\\x1b", 2**20_000)
"""


def test_no_argument_is_shown_as_another_would_be(cli, terminal):
    (cli.work / "alike.py").write_text(LOOKALIKES)
    shown = terminal("workflow", "run", "alike.py:flow").answer("Approve?", "n")
    for line in (
        "argument number: 1\n",
        "argument digits: '1'\n",
        "argument amount: Decimal('5')\n",
        "argument words: \"Decimal('5')\"\n",
        '│ """Dear all,\n',
        '│ see C:\\\\x1b"""\n',
        "'0x1000",
    ):
        assert line in shown
