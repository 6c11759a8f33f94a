"""A user's database with one table of effects, and every kind of `connect` for it."""

import sqlite3
import sys
from contextlib import AsyncExitStack, closing
from functools import partial

import aiosqlite
import psycopg
import psycopg_pool
import sqlalchemy
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import sessionmaker

from melra.loops import resolved


class Shop:
    def __init__(self, folder, database=None):
        self.path, self.database = str(folder / "shop.db"), database
        self.stack = AsyncExitStack()
        if database:
            self.options = f"-c search_path={database.schema}"
            self.url = database.cluster.url()
            database.sql(f"CREATE SCHEMA {database.schema}")
        self.sql("CREATE TABLE sold (n INTEGER)")

    def connect(self, **options):
        if self.database:
            kind = options.pop("factory", psycopg.Connection)
            return kind.connect(self.url, options=self.options, **options)
        return sqlite3.connect(self.path, check_same_thread=False, **options)

    def sql(self, statement):
        if self.database:
            return self.database.sql(statement)
        with closing(self.connect(isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    @property
    def sold(self):
        return sorted(n for (n,) in self.sql("SELECT n FROM sold"))

    def kept(self, thing, close="close"):
        async def end():
            await resolved(getattr(thing, close)())

        self.stack.push_async_callback(end)
        return thing

    def shared(self, **options):
        db = self.kept(self.connect(**options))
        return lambda: db

    def engine(self, driver, make=sqlalchemy.create_engine, **options):
        if not self.database:
            return self.kept(make(f"sqlite+{driver}:///{self.path}", **options), "dispose")
        arguments = {"options": self.options}
        if driver == "asyncpg":
            arguments = {"server_settings": {"search_path": self.database.schema}}
        url = self.url.replace("postgresql", f"postgresql+{driver}", 1)
        return self.kept(make(url, connect_args=arguments, **options), "dispose")

    def async_engine(self, driver):
        return self.engine(driver, create_async_engine)


def execute(db, statement):
    is_alchemy = type(db).__module__.startswith("sqlalchemy")
    return db.execute(sqlalchemy.text(statement) if is_alchemy else statement)


def insert(db, n):
    return execute(db, f"INSERT INTO sold VALUES ({n})")


def _odd_sqlite(shop):
    db = shop.connect(isolation_level=None)
    db.row_factory, db.text_factory = lambda cursor, row: {"row": row}, bytes
    return db


def _pool(shop):
    pool = psycopg_pool.ConnectionPool(
        shop.url, kwargs={"options": shop.options}, **_TWO, open=True
    )
    return shop.kept(pool).connection


async def _async_pool(shop):
    options = {"kwargs": {"options": shop.options}, **_TWO, "open": False}
    await (pool := psycopg_pool.AsyncConnectionPool(shop.url, **options)).open()
    return shop.kept(pool).connection


async def _shared_aiosqlite(shop):
    db = shop.kept(await aiosqlite.connect(shop.path))
    return lambda: db


def _async_psycopg(shop):
    return partial(psycopg.AsyncConnection.connect, shop.url, options=shop.options)


async def _shared_async_psycopg(shop):
    db = shop.kept(await _async_psycopg(shop)())
    return lambda: db


_TWO = {"min_size": 1, "max_size": 2}
PLAIN = {
    "sqlite new": lambda shop: shop.connect,
    "sqlite shared": lambda shop: shop.shared(),
    "sqlite autocommit, factories": lambda shop: partial(_odd_sqlite, shop),
    "sqlite closing": lambda shop: lambda: closing(shop.connect()),
    "sqlite engine": lambda shop: shop.engine("pysqlite"),
    "sqlite sessions": lambda shop: sessionmaker(
        shop.engine("pysqlite", isolation_level="AUTOCOMMIT")
    ),
    "postgres new": lambda shop: shop.connect,
    "postgres shared, autocommit": lambda shop: shop.shared(autocommit=True, row_factory=dict_row),
    "postgres pool": _pool,
    "postgres engine": lambda shop: shop.engine("psycopg", isolation_level="AUTOCOMMIT"),
    "postgres sessions": lambda shop: sessionmaker(shop.engine("psycopg")),
    "postgres psycopg2": lambda shop: shop.engine("psycopg2"),
}
ASYNC = {
    "sqlite async new": lambda shop: partial(aiosqlite.connect, shop.path),
    "sqlite async shared": _shared_aiosqlite,
    "sqlite async engine": lambda shop: shop.async_engine("aiosqlite"),
    "postgres async new": _async_psycopg,
    "postgres async shared": _shared_async_psycopg,
    "postgres async pool": _async_pool,
    "postgres async engine": lambda shop: shop.async_engine("psycopg"),
    "postgres async sessions": lambda shop: async_sessionmaker(shop.async_engine("asyncpg")),
}


def _with_autocommit(mode):
    """From Python 3.12, sqlite3 has these modes too."""
    name, option = f"autocommit={mode}", {"autocommit": mode}
    PLAIN[f"sqlite {name}"] = lambda shop: shop.shared(**option)
    PLAIN[f"sqlite engine, {name}"] = lambda shop: shop.engine("pysqlite", connect_args=option)
    ASYNC[f"sqlite async {name}"] = lambda shop: partial(aiosqlite.connect, shop.path, **option)


if sys.version_info >= (3, 12):
    _with_autocommit(True)
    _with_autocommit(False)
