"""Making our table, and pruning it."""

import re
import threading
from functools import partial

import psycopg
import pytest

import melra
from melra.effects.python.transactions.table import POSTGRESQL, SQLITE, Entry
from tests.pipeline.world import RUN
from tests.transactions.shop import insert

ODD = "who's\\%s:é"
on_both = pytest.mark.parametrize("on", ["sqlite", "postgres"])


def selling(connect):
    @melra.transaction(connect)
    def sell(db, n: int) -> None:
        insert(db, n)

    return sell


def test_sessions_that_race_to_make_it_on_postgres_all_land(world, shop):
    together = threading.Barrier(6)

    class Racing(psycopg.Cursor):
        def execute(self, query, *args, **options):
            if "CREATE TABLE" in query:
                together.wait(60)
            return super().execute(query, *args, **options)

    sell = selling(partial(shop.connect, cursor_factory=Racing))
    world.run(lambda: sell.map(range(6)))
    assert shop.sold == [*range(6)]


def test_the_usual_path_on_postgres_is_two_statements_of_ours_and_a_commit(world, shop):
    class Noting(psycopg.Cursor):
        def execute(self, query, *args, **options):
            world.do(query.split()[0])
            return super().execute(query, *args, **options)

    sell = selling(shop.shared(cursor_factory=Noting))
    world.run(lambda: sell(1))
    world.effects.clear()
    world.run(lambda: sell(2), run_id="next")
    assert world.effects == ["BEGIN;", "INSERT", "UPDATE"]


def test_a_postgres_role_that_cannot_make_it_is_given_the_statements(world, shop):
    role = schema = shop.database.schema
    shop.sql(f"""CREATE ROLE {role} LOGIN PASSWORD 'clerk';
        GRANT USAGE ON SCHEMA {schema} TO {role}; GRANT INSERT ON sold TO {role}""")
    sell = selling(partial(shop.connect, user=role, password="clerk"))

    for statement in (r"CREATE TABLE .*?(?=;)", "GRANT .*? TO the_role"):
        error = world.raises(melra.UsageError, lambda: sell(1), match="permission denied")
        shop.sql(re.search(statement, str(error))[0].replace("the_role", role))

    world.run(lambda: sell(1))
    assert shop.sold == [1]


@on_both
def test_pruning_takes_only_old_rows_of_its_own_ended_runs(machine, world, shop, on, monkeypatch):
    def left():
        return sorted(
            bytes(run).decode() for (run,) in shop.sql("SELECT run_id FROM melra_transactions")
        )

    monkeypatch.setattr("melra.api.embedded.transactions._PAGE", 2)
    prune, sell = (
        partial(melra.prune_transactions, world.engine, shop.connect),
        selling(shop.connect),
    )
    assert prune() == 0
    world.run(lambda: [sell(1), sell(2), sell(3)])
    world.run(lambda: [sell(4), melra.ask("Go on?")], run_id=ODD)
    with melra.Engine(machine.root / "another") as another:
        another.run(melra.workflow(name="flow")(lambda: sell(5)), run_id=RUN)
    fence = (POSTGRESQL if shop.database else SQLITE).fence(Entry("an attempt", "a key", RUN))
    shop.sql(fence)

    assert prune(older_than=3600) == 0
    assert prune(older_than=0) == 3
    assert left() == [RUN, RUN, ODD]


def test_pruning_takes_the_rows_of_a_run_that_has_been_pruned_from_the_log(machine, world, shop):
    sell = selling(shop.connect)
    world.run(lambda: sell(1))
    machine.melra("log", "prune", "--older-than", "0s")
    assert world.engine.runs() == []
    assert melra.prune_transactions(world.engine, shop.connect, older_than=0) == 1
