"""The shop's own database, SQLite or PostgreSQL. As a script, it makes the tables."""

import os

from sqlalchemy import Column, DateTime, Integer, MetaData, Table, Text, create_engine, select

database = create_engine(os.environ["SHOP_DATABASE_URL"], pool_pre_ping=True)
metadata = MetaData()

stock = Table("stock", metadata, Column("sku", Text, primary_key=True), Column("units", Integer))
# These two have no unique key, so that a step which landed twice would show.
reservations = Table("reservations", metadata, Column("order_id", Text), Column("units", Integer))
counts = Table("counts", metadata, Column("at", DateTime(timezone=True)), Column("units", Integer))

if __name__ == "__main__":
    with database.begin() as db:
        metadata.create_all(db)
        if not db.scalar(select(stock.c.sku)):
            db.execute(stock.insert().values(sku="tea", units=100))
