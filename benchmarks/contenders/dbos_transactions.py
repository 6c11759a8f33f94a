"""DBOS's transactions, which take an SQLAlchemy session, with each setting that may be faster."""

import os
from contextlib import contextmanager
from functools import partial

import sqlalchemy
from dbos import DBOS, SQLAlchemyDatasource

from benchmarks.contenders import application
from benchmarks.contenders.dbos import launched
from benchmarks.work import DATABASE_URL


@contextmanager
def chain(*, is_bare, has_own_engine):
    """`is_bare` sends the insert past SQLAlchemy's compiler."""
    url, on_postgres = application.alchemy_url(), DATABASE_URL in os.environ
    bare, compiled = application.insert_statement(), sqlalchemy.text("INSERT INTO sold VALUES (:n)")
    with application.counted() as counting:
        engine = None if has_own_engine else sqlalchemy.create_engine(url)
        source = SQLAlchemyDatasource.create(url, engine=engine)

        # MELRA's runs at the database's default level.
        @source.transaction(isolation_level="READ COMMITTED" if on_postgres else "SERIALIZABLE")
        def sell(number):
            if is_bare:
                source.sql_session().connection().exec_driver_sql(bare, (number,))
            else:
                source.sql_session().execute(compiled, {"n": number})
            return number + 1

        @DBOS.workflow()
        def sales(length):
            number = 0
            for _ in range(length):
                number = sell(number)
            return number

        with launched():
            yield counting(sales)


WAYS = {
    "chain": {
        f"{statement} on {engine}": partial(chain, is_bare=is_bare, has_own_engine=is_own)
        for statement, is_bare in (("text", False), ("driver SQL", True))
        for engine, is_own in (("its own engine", True), ("a plain engine", False))
    }
}
