"""The top-level command, and all that is under it."""

import click

from melra.cli import (
    clients,
    completion,
    conformance,
    console,
    crashtest,
    deciding,
    doctor,
    hosts,
    key,
    launch,
    limits,
    log,
    policy,
    probe,
    schedule,
    serve,
    setup,
    tasks,
    watch,
    worker,
    workflow,
)
from melra.cli.declaring import alias, command, group
from melra.cli.session import Session
from melra.version import __version__


@command()
def version(session: Session) -> None:
    """Print the version.

    \b
    melra version
    """
    session.show(
        {"product": "MELRA", "version": __version__}, lambda screen: screen.say(__version__)
    )


@group(
    {
        "Do work": (workflow.workflow, tasks.run, worker.worker, schedule.schedule),
        "Serve agents": (
            setup.setup,
            alias("init", setup.setup),
            launch.launch,
            serve.serve,
            clients.clients,
            conformance.conformance,
        ),
        "Decide": (
            deciding.approve,
            deciding.reject,
            console.console,
            deciding.judge,
            deciding.resolve,
        ),
        "Look": (
            tasks.status,
            watch.watch,
            tasks.list_,
            tasks.inspect,
            alias("export", tasks.inspect),
            limits.limits,
        ),
        "Check and maintain": (
            doctor.doctor,
            probe.probe,
            policy.policy,
            crashtest.crashtest,
            hosts.hosts,
            log.log,
            key.key,
        ),
        "Other": (completion.completion, version),
    },
    shows_unsafe=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Each command's --help has examples.",
)
@click.version_option(__version__, message="%(version)s")
def melra() -> None:
    """Durable workflows for steps that must not happen twice.

    \b
    melra workflow run release.yaml    plan a workflow and drive it
    melra workflow resume RUN          continue it after a wait or a crash
    melra status                       see what needs you

    On a terminal the output is for people; piped, or with --json, it is one JSON document.
    """
