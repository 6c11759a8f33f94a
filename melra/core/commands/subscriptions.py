"""The command for a subscriber's own stream."""

from melra.core.commands.base import Command
from melra.core.events import SubscriptionKept


class KeepSubscription(Command):
    event: SubscriptionKept
    follows: SubscriptionKept | None  # if the stream ends otherwise, another worker was first
