"""Outside Python, a step's values are ordinary JSON and never the log's own encoding."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

import pytest
from pydantic import BaseModel, SecretStr

import melra
from melra.api.views.operation import operation_view
from melra.values import codec, outside
from melra.values.plain import as_plain
from melra.values.spelling import spelled
from tests.support.documents import definition, node, request


class Tier(Enum):
    GOLD = "gold"


class Contact(BaseModel):
    mail: str
    copies: int = 1


@dataclass
class Invoice:
    total: Decimal
    tier: Tier


INVOICE, AS_JSON = Invoice(Decimal("19.90"), Tier.GOLD), {"total": "19.90", "tier": "gold"}


@melra.read
def plain_draft() -> Invoice:
    return INVOICE


@melra.read
def plain_is_same(invoice: Invoice) -> bool:
    return invoice == INVOICE


def call(function, *args):
    return request({"kind": "python", "action": "call", "function": function, "args": list(args)})


@pytest.mark.parametrize(
    ("value", "annotation", "plain"),
    [
        (INVOICE, Invoice, AS_JSON),
        (Contact(mail="a@b"), Contact, {"mail": "a@b", "copies": 1}),
        ({1: (2, 3)}, dict[int, tuple[int, int]], {"1": [2, 3]}),
        ({"$": "x"}, dict[str, str], {"$": "x"}),
        ({2, 1}, set[int], [1, 2]),
        (2**70, int, 2**70),
        (float("inf"), float, "inf"),
        (b"text", bytes, "text"),
        (UUID(int=0), UUID, str(UUID(int=0))),
        (Path("a/b"), Path, "a/b"),
        (date(2030, 1, 2), date, "2030-01-02"),
        (datetime(2030, 1, 2, tzinfo=UTC), datetime, "2030-01-02T00:00:00Z"),
        (timedelta(seconds=90), timedelta, "PT90S"),
    ],
    ids=repr,
)
def test_a_value_is_shown_as_the_json_from_which_it_can_be_made_again(value, annotation, plain):
    assert as_plain(codec.encode(value, codec.ANY_CLASS, "it")) == plain
    assert outside.from_json(plain, annotation, "it") == value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (INVOICE, "Invoice(total=Decimal('19.90'), tier=Tier('GOLD'))"),
        ({1: 9000, "1": 5}, "dict([[1, 9000], ['1', 5]])"),
        ((b"\xff", {2}), "(b'\\xff', set([2]))"),
        ({"plain": [1]}, "{'plain': [1]}"),
    ],
    ids=repr,
)
def test_whoever_approves_is_shown_every_class_and_key(value, text):
    assert spelled(codec.encode(value, codec.ANY_CLASS, "it")) == text


def test_a_large_argument_is_shown_whole_on_one_line():
    numbers = list(range(30_000))
    assert spelled(numbers) == repr(numbers)


@pytest.mark.parametrize("typed", [{"$": "object", "v": "x"}, {"$": 1}, {"$": "date", "v": 1}])
def test_a_persons_own_dollar_is_left_alone(typed):
    assert as_plain(typed) == spelled(typed) == typed


def test_what_json_cannot_spell_keeps_its_tag():
    assert as_plain(codec.encode({1: 9000, "1": 5}, codec.ANY_CLASS, "it"))["$"] == "dict"
    assert as_plain(codec.encode([b"\xff"], codec.ANY_CLASS, "it")) == [{"$": "bytes", "v": "/w=="}]


def test_an_expression_reads_a_steps_result_and_passes_it_to_another(engine):
    nodes = [
        node("draft", call("plain_draft")),
        node("same", call("plain_is_same", "${{ nodes.draft.result.value }}")),
    ]
    outputs = {"total": "nodes.draft.result.value.total", "same": "nodes.same.result.value"}
    run = engine.resume(engine.plan(definition(*nodes, outputs=outputs)).id)
    assert run.result == {"total": "19.90", "same": True}


def test_a_python_runs_arguments_and_results_are_shown_plain(engine, cli):
    @melra.workflow
    def billing() -> Invoice:
        plain_is_same(invoice := plain_draft())
        return invoice

    engine.run(billing, run_id="r")
    nodes = cli.inspect("r", "--reveal")["nodes"]
    assert nodes["plain_draft#1"]["result"] == {"value": AS_JSON}
    assert nodes["plain_is_same#1"]["request"]["operation"]["kwargs"] == {"invoice": AS_JSON}
    assert cli.melra("workflow", "resume", "r")["outputs"] == {"result": AS_JSON}


def test_a_definition_may_be_a_typed_model(engine):
    class Pause(BaseModel):
        id: str
        type: str = "sleep"
        durationMs: int
        when: str | None = None

    @dataclass
    class Plan:
        name: str
        nodes: list[Pause]

    run = engine.plan(Plan("typed", [Pause(id="nap", durationMs=1)]))
    assert (run.name, engine.resume(run.id).status) == ("typed", "verified_complete")


class Login(BaseModel):
    user: str
    password: SecretStr


def test_a_secret_reaches_a_step_but_no_page(engine, cli):
    login, got = Login(user="ada", password="hunter2"), []

    @melra.mutation(approval=True)
    def sign_in(login: Login) -> Login:
        got.append(login.password.get_secret_value())
        return login

    @melra.workflow
    def signing() -> Login:
        return sign_in(melra.ask("Who?", returns=Login))

    engine.run(signing, run_id="r")
    engine.answer("r", "ask", login)
    (wait,) = engine.resume("r").waiting
    state = engine.get("r")._state
    pages = [wait, operation_view(state, state.task(wait.task_id))]
    engine.approve(wait.task_id)
    assert (engine.resume("r").result, got) == (login, ["hunter2"])
    pages += [cli.inspect("r", "--reveal"), cli.melra("inspect", wait.task_id, "--reveal")]
    for page in (*pages, cli.melra("workflow", "resume", "r")):
        assert "**********" in str(page)
        assert "hunter2" not in str(page)


def test_a_decimal_keeps_its_digits_in_an_answer_and_in_a_result_typed_by_hand(engine, cli):
    @melra.mutation
    def total_up() -> list[Decimal]:
        raise ConnectionResetError

    @melra.workflow
    def totalling():
        return [str(each) for each in melra.ask("?", returns=list[Decimal]) + total_up()]

    engine.run(totalling, run_id="r")
    cli.melra("workflow", "resume", "r", "--input", "ask=[10.50]", exit=2)
    task_id = engine.get("r").waiting[0].task_id
    cli.melra("resolve", task_id, "--as", "applied", "--result", "[1.000000000000000001]")
    assert engine.resume("r").result == ["10.50", "1.000000000000000001"]


def test_a_requests_number_is_refused_for_a_decimal_unless_it_is_stored_already(engine):
    def declare(annotation):
        def plain_pay(amount: annotation) -> str:
            return repr(amount)

        melra.read(plain_pay)

    paying = definition(node("pay", call("plain_pay", 10.5)), outputs={"paid": "nodes.pay.result"})
    declare(float)
    planned = engine.plan(paying)
    declare(Decimal)
    with pytest.raises(melra.MelraError, match="write it as text"):
        engine.plan(paying)
    assert engine.resume(planned.id).result == {"paid": {"value": "Decimal('10.5')"}}
