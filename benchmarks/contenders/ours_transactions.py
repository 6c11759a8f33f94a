"""`@melra.transaction`, with its defaults and each kind of `connect`."""

from contextlib import closing, contextmanager
from functools import partial

import sqlalchemy
from sqlalchemy.orm import sessionmaker

import melra
from benchmarks.contenders import application
from benchmarks.contenders.ours import open_engine


@contextmanager
def chain_of(connect, insert):
    @melra.transaction(connect)
    def sell(db, number: int) -> int:
        insert(db, number)
        return number + 1

    @melra.workflow
    def sales(length: int) -> int:
        number = 0
        for _ in range(length):
            number = sell(number)
        return number

    with application.counted() as counting, open_engine() as engine:
        yield counting(lambda size: engine.run(sales, size).result)


@contextmanager
def on_a_connection():
    statement = application.insert_statement()
    with (
        closing(application.connect()) as shared,
        chain_of(lambda: shared, lambda db, number: db.execute(statement, [number])) as work,
    ):
        yield work


def through_alchemy(wrap):
    statement = sqlalchemy.text("INSERT INTO sold VALUES (:number)")
    connect = wrap(sqlalchemy.create_engine(application.alchemy_url()))
    return chain_of(connect, lambda db, number: db.execute(statement, {"number": number}))


WAYS = {
    "chain": {
        "connection": on_a_connection,
        "engine": partial(through_alchemy, lambda engine: engine),
        "sessionmaker": partial(through_alchemy, sessionmaker),
    }
}
