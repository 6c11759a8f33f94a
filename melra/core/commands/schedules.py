"""Commands for a schedule's own stream."""

from melra.core.commands.base import Command
from melra.core.schedules import ScheduleTerms


class DeclareSchedule(Command):
    terms: ScheduleTerms


class PauseSchedule(Command):
    by: str


class ResumeSchedule(Command):
    by: str


class RemoveSchedule(Command):
    by: str


class SettleSchedule(Command):
    """Under these terms, each occurrence until then has been fired or passed over."""

    terms: ScheduleTerms
    through: int
