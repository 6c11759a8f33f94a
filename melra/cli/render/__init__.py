"""Output for people, on rich. It is imported only when stdout is a terminal."""

from melra.cli.render.crashes import show_crash_report
from melra.cli.render.lists import (
    show_events,
    show_log_report,
    show_runs,
    show_summary,
    show_tasks,
)
from melra.cli.render.runs import show_run
from melra.cli.render.screen import Screen
from melra.cli.render.tasks import show_assessment, show_task


class Pages(Screen):
    """A screen that knows every page."""

    assessment = show_assessment
    crash_report = show_crash_report
    events = show_events
    log_report = show_log_report
    run = show_run
    runs = show_runs
    summary = show_summary
    task = show_task
    tasks = show_tasks
