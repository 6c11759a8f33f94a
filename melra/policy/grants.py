"""Grants: which of them covers an operation, and whether it has anything left."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from melra.core.values import Classification, Effect, Spend
from melra.policy.model import Grant, Policy, ProviderLimits
from melra.policy.patterns import covers, matches

DAY_MS = 24 * 60 * 60 * 1000
_MILLION = 1_000_000
_NOT_GRANTED = "capability_not_granted"

Denial = tuple[str, str]  # a reason, and its detail


class Usage(NamedTuple):
    """What has been used of a grant, by its id."""

    operations: Callable[[str], int] = lambda grant_id: 0
    millionths_today: Callable[[str], int] = lambda grant_id: 0


def millionths(amount: float) -> int:
    return round(Decimal(str(amount)) * _MILLION)


def find_grant(
    policy: Policy, operation: Classification, principal: str, now: int, usage: Usage
) -> tuple[str | None, Denial | None]:
    if not policy.capabilities:
        return None, None
    wanted = f"{operation.capability} ({operation.effect}) on {operation.target}"
    denial = _NOT_GRANTED, f"no grant in `capabilities` gives {principal} {wanted}"
    for grant in policy.capabilities:
        if _fits(grant, operation, principal) and grant.policy_version in (None, policy.version):
            if (lack := _lack(grant, operation, now, usage)) is None:
                return grant.id, None
            denial = lack
    return None, denial


def _fits(grant: Grant, operation: Classification, principal: str) -> bool:
    return (
        covers(grant.capability, grant.target, operation)
        and operation.effect in grant.effects
        and matches(grant.principal, principal)
    )


def _lack(grant: Grant, operation: Classification, now: int, usage: Usage) -> Denial | None:
    if grant.valid_until and grant.valid_until.timestamp() * 1000 <= now:
        return "capability_expired", f"grant {grant.id} ended at {grant.valid_until}"
    if grant.max_operations is not None and usage.operations(grant.id) >= grant.max_operations:
        spent = f"grant {grant.id} has used its {grant.max_operations} operations"
        return _NOT_GRANTED, f"{spent}; raise its maxOperations"
    if grant.provider is None or operation.effect is Effect.READ:
        return None
    excess = _excess(grant.provider, operation.spend, lambda: usage.millionths_today(grant.id))
    return (_NOT_GRANTED, f"grant {grant.id} {excess}") if excess else None


def _excess(limits: ProviderLimits, spend: Spend | None, so_far: Callable[[], int]) -> str | None:
    # Otherwise leaving `spend` out would be a way round every limit.
    if spend is None or spend.provider != limits.name:
        return f"is for operations whose `spend` names the provider {limits.name!r}"
    if limits.account not in (None, spend.account):
        return f"is for operations whose `spend` names the account {limits.account!r}"
    amount = _amount(spend.millionths)
    if limits.amount_max is not None and spend.millionths > millionths(limits.amount_max):
        return f"has an amountMax of {_amount(millionths(limits.amount_max))}, not {amount}"
    if (
        limits.daily_max is not None
        and (left := millionths(limits.daily_max) - so_far()) < spend.millionths
    ):
        return f"has {_amount(max(0, left))} left of the last 24 hours' dailyMax, not {amount}"
    return None


def _amount(millionths: int) -> str:
    return f"{(Decimal(millionths) / _MILLION).normalize():f}"
