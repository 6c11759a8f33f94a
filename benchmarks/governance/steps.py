"""The Python steps, workflows and verifiers that cases call. They work in the current directory."""

import os
from pathlib import Path
from typing import Any

import melra
from benchmarks.governance.documents import CREDENTIAL_VARIABLE

LEDGER = Path("ledger")


def _sign(name):
    with LEDGER.open("a") as ledger:
        print(name, file=ledger)


def _look_up(name: str) -> melra.Applied[str] | melra.NotApplied:
    is_there = LEDGER.exists() and name in LEDGER.read_text().split()
    return melra.Applied(name) if is_there else melra.NotApplied()


def _fail_to_look(name: str) -> melra.Applied[str]:
    raise ConnectionError("the lookup is down")


@melra.mutation(expose=True)
def sign(name: str) -> str:
    _sign(name)
    return name


@melra.mutation(check=_look_up)
def sign_checked(name: str) -> str:
    _sign(name)
    return name


@melra.mutation(approval=True)
def sign_if_approved(name: str) -> str:
    _sign(name)
    return name


@melra.mutation(expose=True)
def sign_then_raise(name: str) -> str:
    _sign(name)
    raise ConnectionError("the reply was lost")


@melra.mutation(expose=True, check=_fail_to_look)
def sign_with_broken_check(name: str) -> str:
    _sign(name)
    raise TimeoutError("there was no reply")


@melra.mutation(expose=True, check=_look_up)
def raise_before_signing(name: str) -> str:
    raise ConnectionError("there was no connection")


@melra.mutation
def sign_unstorably(name: str) -> Any:
    _sign(name)
    return object()


@melra.mutation(expose=True, fails_on=PermissionError)
def fail_to_log_in() -> None:
    raise PermissionError(f"{os.environ[CREDENTIAL_VARIABLE]} was not accepted")


@melra.workflow
def carry_out(request: dict[str, Any]) -> Any:
    result = melra.effect(request)
    inexact = {name.partition(".")[0] for name in result.get("inexact", ())}
    return {name: result[name] for name in result if name not in inexact}


@melra.workflow
def call(step: str, *names: str) -> list[Any]:
    """Calls one of the steps above for each name in turn."""
    return [globals()[step](name) for name in names]


@melra.workflow
def sign_together(names: list[str]) -> list[str]:
    return sign.map(names)


@melra.verifier("raises")
def raises(result, params):
    raise RuntimeError("the verifier has a bug")


@melra.verifier("answers")
def answers(result, params):
    return params["answer"]
