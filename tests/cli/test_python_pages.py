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
