"""Output for people, on rich. It is imported only when there is a terminal."""

from melra.cli.render.batches import show_batch, show_batch_entry
from melra.cli.render.changing import show_fork, show_rehearsal
from melra.cli.render.checkup import show_diagnosis, show_probing
from melra.cli.render.conformance import show_conformance
from melra.cli.render.crashes import show_crash_report
from melra.cli.render.hosts import show_host_at_stake, show_hosts, show_retirement
from melra.cli.render.limits import show_limit, show_limits
from melra.cli.render.lists import (
    show_events,
    show_feed_entry,
    show_runs,
    show_summary,
    show_tasks,
)
from melra.cli.render.runs import show_run
from melra.cli.render.schedules import show_occurrences, show_schedules
from melra.cli.render.screen import Screen
from melra.cli.render.serving import show_clients, show_console, show_link, show_serving
from melra.cli.render.setup import show_setup
from melra.cli.render.talking import show_delivery
from melra.cli.render.tasks import show_assessment, show_task
from melra.cli.render.upkeep import (
    show_backup,
    show_key_export,
    show_log_report,
    show_move,
    show_pruning,
)


class Pages(Screen):
    """A screen that knows every page."""

    assessment = show_assessment
    backup = show_backup
    batch = show_batch
    batch_entry = show_batch_entry
    clients = show_clients
    conformance = show_conformance
    console = show_console
    crash_report = show_crash_report
    delivery = show_delivery
    diagnosis = show_diagnosis
    events = show_events
    feed_entry = show_feed_entry
    fork = show_fork
    host_at_stake = show_host_at_stake
    hosts = show_hosts
    key_export = show_key_export
    limit = show_limit
    limits = show_limits
    link = show_link
    log_report = show_log_report
    move = show_move
    occurrences = show_occurrences
    probing = show_probing
    pruning = show_pruning
    rehearsal = show_rehearsal
    retirement = show_retirement
    run = show_run
    runs = show_runs
    schedules = show_schedules
    serving = show_serving
    setup = show_setup
    summary = show_summary
    task = show_task
    tasks = show_tasks
