"""What the workers run: `melra worker --app flows.py`."""

import os
from dataclasses import dataclass
from datetime import datetime

import httpx
from sqlalchemy import Connection, func, select
from sqlalchemy.exc import OperationalError
from tables import counts, database, reservations, stock

import melra

payments = httpx.Client(base_url=os.environ["SHOP_PROVIDER_URL"], timeout=20, trust_env=False)

# Both hold across all workers.
per_customer = melra.Limit("customer", concurrency=1, key=lambda order: order.customer)
provider = melra.Limit("provider", concurrency=3, rate=20, per=1)


@dataclass
class Order:
    id: str
    customer: str
    card: str
    sku: str
    count: int


class Declined(Exception):
    pass


class Busy(Exception):
    pass


@melra.transaction(database, retry_on=OperationalError, retries=20)
def release(db: Connection, order: Order) -> None:
    db.execute(reservations.delete().where(reservations.c.order_id == order.id))
    this = stock.update().where(stock.c.sku == order.sku)
    db.execute(this.values(units=stock.c.units + order.count))


# Without `retry_on`, a restart of the database would fail the order.
@melra.transaction(database, undo=release, retry_on=OperationalError, retries=20)
def reserve(db: Connection, order: Order) -> Order:
    db.execute(reservations.insert().values(order_id=order.id, units=order.count))
    enough = stock.update().where(stock.c.sku == order.sku, stock.c.units >= order.count)
    if not db.execute(enough.values(units=stock.c.units - order.count)).rowcount:
        raise melra.Fail(f"too little {order.sku} in stock")
    return order


def find_or_void(order: Order) -> melra.Applied[str] | melra.NotApplied:
    """Unless the provider has this charge, it promises to refuse it, however late it comes."""
    reply = payments.post("/find-or-void", json={"reference": melra.step_key(attempt=True)})
    found = reply.raise_for_status().json()["charge"]
    return melra.Applied(found) if found else melra.NotApplied(fenced=True)


@melra.mutation(
    check=find_or_void,
    limit=provider,
    fails_on=Declined,
    retry_on=(Busy, httpx.ConnectError),
    retries=10,
)
def charge(order: Order) -> str:
    body = {"reference": melra.step_key(attempt=True), "order": order.id, "card": order.card}
    reply = payments.post("/charges", json={**body, "cents": 450 * order.count})
    if refusal := {402: Declined, 429: Busy}.get(reply.status_code):
        raise refusal(reply.json()["error"])
    return reply.raise_for_status().json()["charge"]


@melra.workflow(limit=per_customer)
def fulfil(order: Order) -> str:
    reserve(order)
    return charge(order)


@melra.transaction(database, retry_on=OperationalError, retries=20)
def count_stock(db: Connection, at: datetime) -> None:
    db.execute(counts.insert().values(at=at, units=db.scalar(select(func.sum(stock.c.units)))))


@melra.schedule(every=2)  # often enough to watch; "0 2 * * *" would be nightly
@melra.workflow
def stocktaking(at: datetime) -> None:
    count_stock(at)
