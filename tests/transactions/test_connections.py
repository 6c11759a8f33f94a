"""Every kind of `connect` commits, rolls back, settles doubt, and keeps a step from committing."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass

import psycopg
import pytest
from sqlalchemy import Integer, orm

import melra
from melra.effects.python.transactions import protocol, sqlite
from melra.effects.python.transactions.link import at_once
from melra.loops import resolved
from tests.transactions.shop import ASYNC, PLAIN, execute, insert


@dataclass
class Sale:
    n: int


async def end(db, how):
    is_disabled = "sqlite" in type(db).__module__ and await sqlite.mode_of(db) is True
    await resolved(db.execute(how) if is_disabled else getattr(db, how)())


async def act(db, n, then):
    await resolved(insert(db, n))
    if "rollback" in then:
        await end(db, "rollback")
    if "again" in then:
        await resolved(insert(db, n))
    if "commit" in then:
        await end(db, "commit")
    if "raise" in then:
        raise KeyError(n)
    return Sale(n)


def cut_commits(monkeypatch):
    """The commit of 20 lands and its reply is lost. That of 21 is lost on its way."""
    land, cuts = protocol.land, [20, 21]

    async def cut(link, entry, step):
        own = link.commit

        async def commit():
            link.commit = own
            if cuts.pop(0) == 20:
                await own()
            raise ConnectionError("cut")

        link.commit = commit if cuts else own
        return await land(link, entry, step)

    monkeypatch.setattr(protocol, "land", cut)


@pytest.mark.parametrize("kind", [*PLAIN, *ASYNC])
def test_a_kind_of_connect(machine, shop, kind, monkeypatch):
    def plain(db, n: int, then: str = "") -> Sale:
        return at_once(act(db, n, then))

    async def awaited(db, n: int, then: str = "") -> Sale:
        return await act(db, n, then)

    async def scenario(engine):
        connect = await resolved((PLAIN | ASYNC)[kind](shop))
        sell = melra.transaction(connect, name="sell")(awaited if kind in ASYNC else plain)

        @melra.workflow
        async def many() -> list[Sale]:
            return await sell.map(range(4))

        @melra.workflow
        async def one(n: int, then: str = "") -> str:
            try:
                return repr(await resolved(sell(n, then)))
            except Exception as error:
                return f"{type(error).__name__}: {error}"

        async def said(*args):
            return (await engine.run(one, *args)).result

        assert (await engine.run(many)).result == [*map(Sale, range(4))]
        assert await said(10, "raise") == "KeyError: 10"
        assert await said(11, "rollback, raise") == "KeyError: 11"
        assert "tried to commit" in await said(12, "commit")
        assert "rolled back by itself" in await said(13, "rollback")
        assert "Leave that to MELRA" in await said(14, "rollback, again, commit")
        cut_commits(monkeypatch)
        assert await said(20) == "Sale(n=20)"
        assert await said(21) == "ConnectionError: cut"
        assert await said(22) == "Sale(n=22)"
        assert shop.sold == [0, 1, 2, 3, 20, 22]
        if kind in ASYNC:
            assert await melra.prune_transactions(engine, connect, older_than=0) == 6

    async def main():
        async with shop.stack, machine.open_engine(melra.AsyncEngine) as engine:
            await scenario(engine)

    asyncio.run(main())


def selling(connect, **options):
    @melra.transaction(connect, **options)
    def sell(db, n: int) -> int:
        insert(db, n)
        return n

    return sell


@pytest.mark.parametrize("on", ["sqlite", "postgres"])
def test_new_connections_are_closed_and_a_shared_one_is_left_as_it_was(world, shop, on):
    made, shared = [], shop.shared()

    def connect():
        made.append(shop.connect())
        return made[-1]

    first, second = selling(connect, name="first"), selling(shared, name="second")
    world.run(lambda: [first(1), first(2), second(3)])

    assert len(made) == 4  # two of them to learn, once, that they are new
    for db in made:
        with pytest.raises((sqlite3.Error, psycopg.Error), match="closed"):
            db.execute("SELECT 1")
    insert(shared(), 4), shared().rollback(), insert(shared(), 5), shared().commit()
    assert shop.sold == [1, 2, 3, 5]


def test_a_rollback_that_was_put_off_works_again_afterwards(world, shop):
    shared = shop.shared()

    @melra.transaction(shared)
    def give_up(db) -> None:
        db.execute("ROLLBACK")
        raise KeyError

    assert isinstance(world.failure(lambda: give_up()), KeyError)
    insert(shared(), 1), shared().execute("ROLLBACK")
    assert not shared().in_transaction


@pytest.mark.parametrize("on", ["sqlite", "postgres"])
def test_a_connection_that_is_in_a_transaction_is_refused_and_left_alone(world, shop, on):
    insert((shared := shop.shared())(), 9)
    sell = selling(shared)

    world.raises(melra.UsageError, lambda: sell(1), match="already in a transaction")

    assert shop.sold == []
    shared().commit()
    world.run(lambda: sell(1))
    assert shop.sold == [1, 9]


def test_a_postgres_connection_keeps_its_isolation_level(world, shop):
    (shared := shop.shared())().isolation_level = psycopg.IsolationLevel.SERIALIZABLE

    @melra.transaction(shared)
    def level(db) -> str:
        return execute(db, "SHOW transaction_isolation").fetchone()[0]

    assert world.run(lambda: level()).result == "serializable"


def test_a_session_is_flushed_in_the_transaction(world, shop):
    class Base(orm.DeclarativeBase):
        pass

    class Sold(Base):
        __tablename__ = "sold"
        n = orm.mapped_column(Integer, primary_key=True)

    @melra.transaction(orm.sessionmaker(shop.engine("pysqlite")))
    def sell(session, n: int) -> None:
        session.add(Sold(n=n))

    world.run(lambda: sell(7))
    assert shop.sold == [7]


@pytest.mark.parametrize(
    ("connect", "why"),
    [
        (lambda shop: lambda: "shop.db", "has given a str"),
        (ASYNC["sqlite async new"], "is async, and its caller is not"),
        (ASYNC["sqlite async engine"], "is async, and its caller is not"),
        (lambda shop: orm.sessionmaker(), "bound to one engine"),
        (lambda shop: lambda: orm.Session(shop.engine("pysqlite")), "has given a Session"),
    ],
)
def test_what_cannot_serve_is_refused_with_a_remedy(world, shop, connect, why):
    sell = selling(connect(shop))
    world.raises(melra.UsageError, lambda: sell(1), match=why)
    assert shop.sold == []


def test_a_plain_connection_is_refused_for_an_async_step(world, shop):
    @melra.transaction(shop.connect)
    async def sell(db) -> None:
        insert(db, 1)

    async def body():
        await sell()

    world.raises(melra.UsageError, body, match="would block the loop")


def test_a_bad_declaration_is_refused_at_once(shop):
    with closing(shop.connect()) as db:
        for declare, why in [
            (lambda: melra.transaction(db), "must be a function that gives"),
            (lambda: melra.transaction("shop.db"), "must be a function that gives"),
            (lambda: melra.transaction(shop.connect, check=bool), "has a check of its own"),
            (lambda: melra.transaction(shop.connect, retrys=1), "has no retrys="),
            (lambda: melra.transaction(shop.connect, name="a")(lambda: 1), r"def a\(db, "),
            (lambda: selling(lambda self: db), "must be a method"),
        ]:
            with pytest.raises(melra.UsageError, match=why):
                declare()


def test_a_decorator_with_no_connect_says_so():
    def sell(db, n: int) -> None: ...

    with pytest.raises(melra.UsageError, match=r"@melra.transaction\(connect\)"):
        melra.transaction(sell)


def test_declaring_one_imports_no_driver():
    code = """if True:
        import sys, melra
        melra.transaction(lambda: None, name="step")(lambda db: None)
        print(*{"sqlite3", "psycopg", "sqlalchemy", "anyio"} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
