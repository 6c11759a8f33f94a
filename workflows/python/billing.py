"""Bills four customers against a local provider: `python billing.py`.

One card is declined, which is a known failure. For another the reply is lost, which is doubt, and
the check settles it by asking the provider. Nobody is charged twice.
"""

import json
import os
import urllib.error
import urllib.request
from dataclasses import dataclass
from decimal import Decimal

import melra


@dataclass
class Invoice:
    customer: str
    card: str
    total: Decimal


class CardDeclined(Exception):
    pass


def post(path: str, **body: str) -> dict[str, str]:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(os.environ["PROVIDER_URL"] + path, json.dumps(body).encode(), 10) as reply:
        return dict(json.load(reply))


def find_charge(invoice: Invoice) -> melra.Applied[str] | melra.NotApplied:
    found = post("/lookup", reference=melra.step_key())
    return melra.Applied(found["id"]) if found else melra.NotApplied()


@melra.mutation(check=find_charge, fails_on=CardDeclined)
def charge(invoice: Invoice) -> str:
    try:
        amount = str(invoice.total)
        return post("/charge", card=invoice.card, amount=amount, reference=melra.step_key())["id"]
    except urllib.error.HTTPError as error:
        if error.code == 402:
            raise CardDeclined(f"{invoice.customer}'s card was declined") from error
        raise


@melra.workflow
def bill(invoices: list[Invoice]) -> dict[str, str]:
    outcomes = charge.map(invoices, key=lambda invoice: invoice.customer, return_exceptions=True)
    return {
        invoice.customer: str(outcome) if isinstance(outcome, Exception) else "paid"
        for invoice, outcome in zip(invoices, outcomes, strict=True)
    }


INVOICES = [
    Invoice("alpha", "good-1", Decimal("19.90")),
    Invoice("bravo", "bad-2", Decimal("5.00")),
    Invoice("charlie", "flaky-3", Decimal("42.00")),
    Invoice("delta", "good-4", Decimal("7.25")),
]

if __name__ == "__main__":
    from provider import serving

    with serving() as provider, melra.Engine() as engine:
        os.environ["PROVIDER_URL"] = provider.url
        for customer, outcome in engine.run(bill, INVOICES).result.items():
            print(f"{customer}: {outcome}")
        print(f"the provider made {len(provider.charges)} charges")
