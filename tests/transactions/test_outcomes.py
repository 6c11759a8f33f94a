"""Failures, retries, undoing, methods, and a step that ends its transaction behind MELRA's back."""

import asyncio
import sqlite3
import threading
from contextlib import suppress

import psycopg
import pytest
import sqlalchemy

import melra
from tests.support.documents import definition, node, request
from tests.transactions.shop import ASYNC, PLAIN, execute, insert

on_both = pytest.mark.parametrize("on", ["sqlite", "postgres"])


def rows_of(shop):
    return shop.sql("SELECT step_key, result FROM melra_transactions")


@on_both
def test_its_row_has_the_step_key_and_a_sealed_result(world, shop, on):
    @melra.transaction(shop.connect)
    def issue(db) -> list[str]:
        return [melra.step_key(), "a secret"]

    key, _ = world.run(lambda: issue()).result

    ((stored_key, sealed),) = rows_of(shop)
    assert stored_key == key
    assert b"secret" not in bytes(sealed)


def test_a_failure_to_connect_is_no_doubt(world, shop):
    @melra.transaction(lambda: sqlite3.connect(f"{shop.path}/absent"))
    def sell(db) -> None: ...

    assert "unable to open" in str(world.failure(lambda: sell()))


def test_a_result_that_cannot_be_stored_rolls_back(world, shop):
    results = [1, threading.Lock()]

    @melra.transaction(shop.connect)
    def sell(db):
        insert(db, 1)
        return results.pop()

    world.raises(melra.UsageError, lambda: sell(), match="the result of sell")
    assert shop.sold == []
    assert (world.run(lambda: sell()).result, shop.sold) == (1, [1])


@pytest.mark.parametrize("kind", ["postgres new", "postgres sessions"])
def test_a_serialization_failure_at_commit_is_retried(world, shop, kind):
    shop.sql("""
        CREATE SEQUENCE commits;
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('commits') < 3 THEN RAISE serialization_failure; END IF;
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON sold INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION refuse()""")
    kinds = (psycopg.errors.SerializationFailure, sqlalchemy.exc.OperationalError)

    @melra.transaction(PLAIN[kind](shop), retry_on=kinds, retries=2, backoff=0.01)
    def sell(db) -> None:
        insert(db, 1)
        world.do(melra.step_key())

    world.run(lambda: sell())
    assert (shop.sold, len(world.effects), len({*world.effects})) == ([1], 3, 1)


@pytest.mark.parametrize("kind", ["sqlite shared", "sqlite engine"])
def test_a_commit_that_is_refused_leaves_nothing_open(world, shop, kind):
    shop.sql("CREATE TABLE parent (n PRIMARY KEY)")
    shop.sql("CREATE TABLE child (n REFERENCES parent DEFERRABLE INITIALLY DEFERRED)")
    if callable(connect := PLAIN[kind](shop)):
        connect().execute("PRAGMA foreign_keys = ON")
    else:
        sqlalchemy.event.listen(
            connect, "connect", lambda db, _: db.execute("PRAGMA foreign_keys=1")
        )

    @melra.transaction(connect)
    def sell(db, n: int) -> None:
        insert(db, n)
        execute(db, f"INSERT INTO child SELECT 1 WHERE {n} = 1")

    assert "FOREIGN KEY" in str(world.failure(lambda: sell(1)))
    world.run(lambda: sell(2), run_id="next")
    assert shop.sold == [2]


def test_retry_on_does_not_make_a_lost_reply_a_failure(world, shop):
    class Lossy(sqlite3.Connection):
        is_armed = False

        def commit(self):
            super().commit()
            if self.is_armed:
                raise ConnectionError

    @melra.transaction(
        lambda: shop.connect(factory=Lossy), retry_on=OSError, retries=1, backoff=0.01
    )
    def sell(db) -> int:
        if not world.effects:
            world.do("tried")
            raise melra.Retry
        db.is_armed = True
        return insert(db, 1).lastrowid

    assert (world.run(lambda: sell()).result, shop.sold) == (1, [1])


@pytest.mark.parametrize(("retry_on", "sold"), [(OSError, [1]), (KeyError, [])])
def test_retry_on_applies_to_a_commit_that_was_lost_on_its_way(world, shop, retry_on, sold):
    class Lossy(sqlite3.Connection):
        def commit(self):
            if world.effects == ["tried"]:
                world.do("lost")
                raise ConnectionError
            super().commit()

    @melra.transaction(
        lambda: shop.connect(factory=Lossy), retry_on=retry_on, retries=1, backoff=0.01
    )
    def sell(db) -> None:
        world.do("tried")
        insert(db, 1)

    def body():
        with suppress(ConnectionError):
            sell()

    world.run(body)
    assert shop.sold == sold


def test_a_postgres_connection_that_is_lost_in_the_step_is_a_plain_failure(world, shop):
    @melra.transaction(shop.connect)
    def sell(db) -> None:
        insert(db, 1)
        db.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    assert isinstance(world.failure(lambda: sell()), psycopg.OperationalError)
    assert (shop.sold, rows_of(shop)) == ([], [])


@pytest.mark.parametrize(
    ("kind", "statement", "landed"),
    [
        ("postgres new", "COMMIT", [1]),
        ("postgres new", "COMMIT AND CHAIN; SELECT 1 / 0", [1]),
        ("sqlite engine", "COMMIT", [1]),
    ],
)
def test_sql_that_ends_the_transaction_parks_it_for_a_person(world, shop, kind, statement, landed):
    statements = ["SELECT 1", statement]

    @melra.transaction(PLAIN[kind](shop))
    def sell(db) -> None:
        insert(db, 1)
        execute(db, statements.pop())
        insert(db, 3)

    for _ in range(2):
        wait = world.parked(lambda: sell())
    assert "ended its transaction by itself" in str(wait)
    assert shop.sold == landed

    shop.sql("DELETE FROM sold")
    world.engine.resolve(wait.task_id, melra.NotApplied())
    world.run(lambda: sell())
    assert shop.sold == [1, 3]


@pytest.mark.parametrize("kind", ["postgres new", "postgres engine"])
def test_rollback_as_sql_is_not_sent(world, shop, kind):
    @melra.transaction(PLAIN[kind](shop))
    def sell(db, statement: str) -> None:
        insert(db, 1)
        execute(db, f"{statement}; INSERT INTO sold VALUES (2)")

    for n, refused in enumerate(["ROLLBACK", "SELECT ';'; /* so */ abort", "rollback and chain"]):
        with pytest.raises(melra.UsageError, match="sent ROLLBACK as SQL"):
            world.run(lambda refused=refused: sell(refused), run_id=f"refused-{n}")
    assert shop.sold == []
    harmless = r"SELECT '; abort', E'\'; abort', $a$; abort$a$ -- ; abort" + "\n"
    world.run(lambda: sell(f"SAVEPOINT a; ROLLBACK WORK TO a; {harmless}"))
    assert shop.sold == [1, 2]


def test_nothing_lands_after_sqlite_has_rolled_back_by_itself(world, shop):
    shop.sql("CREATE TABLE strict (n NOT NULL ON CONFLICT ROLLBACK)")

    @melra.transaction(PLAIN["sqlite autocommit, factories"](shop))
    def sell(db, goes_on: bool) -> None:
        with suppress(*[sqlite3.IntegrityError] * goes_on):
            db.execute("INSERT INTO strict VALUES (NULL)")
        insert(db, 1)

    assert isinstance(world.failure(lambda: sell(False)), sqlite3.IntegrityError)
    with pytest.raises(melra.UsageError, match="went on after"):
        world.run(lambda: sell(True), run_id="next")
    assert shop.sold == []


@pytest.mark.parametrize("kind", ["sqlite new", "sqlite engine"])
def test_an_error_on_which_sqlite_rolls_back_may_be_raised_as_another(world, shop, kind):
    shop.sql("CREATE TRIGGER no BEFORE INSERT ON sold BEGIN SELECT RAISE(ROLLBACK, 'no'); END")

    @melra.transaction(PLAIN[kind](shop))
    def sell(db) -> None:
        try:
            insert(db, 1)
        except Exception:
            raise KeyError("sold out") from None

    assert isinstance(world.failure(lambda: sell()), KeyError)
    assert rows_of(shop) == []


def test_a_cached_statement_does_not_land_after_sqlite_has_rolled_back(world, shop):
    shop.sql("CREATE UNIQUE INDEX once ON sold (n)")

    @melra.transaction(shop.shared(isolation_level=None))
    def sell(db) -> None:
        for n in (1, 1, 2):
            with suppress(sqlite3.IntegrityError):
                db.execute("INSERT OR ROLLBACK INTO sold VALUES (?)", [n])

    world.raises(melra.UsageError, lambda: sell(), match="went on after")
    assert shop.sold == []


@on_both
def test_a_savepoint_undoes_a_part(world, shop, on):
    @melra.transaction(shop.connect)
    def sell(db) -> None:
        insert(db, 1), db.execute("SAVEPOINT part"), insert(db, 2), db.execute("ROLLBACK TO part")

    world.run(lambda: sell())
    assert shop.sold == [1]


def test_a_person_who_is_wrong_about_it_cannot_make_it_land_twice(world, shop):
    class Lossy(sqlite3.Connection):
        def commit(self):
            super().commit()
            if world.effects == ["sold"]:
                raise ConnectionError

    def connect():
        if world.effects == ["sold"]:
            raise ConnectionError("the database is away")
        return shop.connect(factory=Lossy)

    @melra.transaction(connect)
    def sell(db) -> int:
        world.do("sold")
        return insert(db, 1).lastrowid

    wait = world.parked(lambda: sell())
    assert "the database is away" in str(wait)
    world.engine.resolve(wait.task_id, melra.NotApplied())
    world.do("back")

    assert (world.run(lambda: sell()).result, shop.sold) == (1, [1])


def test_its_undo_may_be_one(world, shop):
    @melra.transaction(shop.connect)
    def unsell(db, n: int) -> None:
        insert(db, -n)

    @melra.transaction(shop.connect, undo=unsell)
    def sell(db, n: int) -> int:
        insert(db, n)
        return n

    @melra.read
    def ship() -> None:
        raise KeyError

    world.failure(lambda: [sell(5), ship()])
    assert shop.sold == [-5, 5]


def test_a_method_may_take_its_connection_from_self(world, shop):
    class Lossy(sqlite3.Connection):
        losses = 0

        def commit(self):
            super().commit()
            if self.losses:
                self.losses -= 1
                raise ConnectionError

    class Till:
        def __init__(self):
            self.db = shop.kept(shop.connect(factory=Lossy))

        @melra.transaction(lambda self: self.db)
        def refund(self, db, n: int) -> None:
            insert(db, -n)

        @melra.transaction(lambda self: self.db, undo=refund)
        def sell(self, db, n: int, *, times: int = 1) -> int:
            insert(db, n * times)
            db.losses = 1
            return n * times

    def body():
        raise melra.Fail(f"sold {till.sell(2, times=3)}")

    till = Till()
    assert "sold 6" in str(world.failure(body))
    assert shop.sold == [-6, 6]
    assert till.sell.fn(till.db, 4) == 4


def test_a_limit_is_keyed_by_its_arguments_without_the_connection(world, shop):
    limit = melra.Limit("till", concurrency=1, key=lambda n: world.do(f"key {n}"))

    @melra.transaction(shop.connect, limit=limit)
    def sell(db, n: int) -> None:
        insert(db, n)

    world.run(lambda: sell.map([1, 2]))
    assert ({*world.effects}, shop.sold) == ({"key 1", "key 2"}, [1, 2])


def test_it_cannot_run_inside_another_step(world, shop):
    @melra.transaction(shop.connect)
    def sell(db, n: int) -> None:
        insert(db, n)

    @melra.transaction(shop.connect)
    def both(db, is_bare: bool) -> None:
        for n in (1, 2):
            sell.fn(db, n) if is_bare else sell(n)

    world.raises(melra.UsageError, lambda: both(False), match=r"call sell\.fn\(db")
    world.run(lambda: both(True), run_id="next")
    assert shop.sold == [1, 2]


def test_a_definition_can_call_one(machine, world, shop):
    @melra.transaction(shop.connect)
    def sell_by_name(db, n: int) -> int:
        return insert(db, n).lastrowid

    call = {"kind": "python", "action": "call", "function": "sell_by_name", "args": [8]}
    run = world.engine.plan(machine.save(definition(node("sell", request(call)))))
    for wait in world.engine.resume(run.id).waiting:
        world.engine.approve(wait.task_id)

    assert world.engine.resume(run.id).status == "verified_complete"
    assert shop.sold == [8]


@pytest.mark.parametrize("kind", ["sqlite async shared", "postgres async shared"])
def test_an_async_one_that_times_out_rolls_back_and_frees_its_connection(machine, shop, kind):
    async def main():
        async with shop.stack, machine.open_engine(melra.AsyncEngine) as engine:
            connect = await ASYNC[kind](shop)

            @melra.transaction(connect, timeout=0.2)
            async def hang(db) -> None:
                await insert(db, 1)
                await asyncio.Event().wait()

            @melra.transaction(connect)
            async def sell(db) -> None:
                await insert(db, 2)

            @melra.workflow
            async def flow() -> None:
                with pytest.raises(melra.TimedOut):
                    await hang()
                await sell()

            await engine.run(flow)

    asyncio.run(main())
    assert shop.sold == [2]
