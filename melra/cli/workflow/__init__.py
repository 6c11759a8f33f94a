"""`melra workflow`: planning, driving and looking at runs."""

from melra.cli.declaring import group
from melra.cli.workflow import (
    changing,
    continuing,
    expanding,
    logs,
    looking,
    starting,
    stopping,
    talking,
)


@group(
    {
        "Start": (starting.run, starting.enqueue, starting.plan, starting.validate),
        "Continue": (
            continuing.resume,
            continuing.advance,
            continuing.retry,
            continuing.move,
            continuing.rehost,
        ),
        "Talk": (talking.send, talking.follow),
        "Change": (changing.replay, changing.fork),
        "Stop": (stopping.pause, stopping.suspend, stopping.cancel, stopping.abandon),
        "Look": (
            looking.list_,
            looking.inspect,
            logs.logs,
            looking.events,
            looking.graph,
            expanding.expand,
        ),
    }
)
def workflow() -> None:
    """Plan, drive and inspect workflow runs.

    RUN is a run's id; a generated one may be cut to a unique prefix. Commands that drive a run exit
    3 if it awaits approval, 4 if it awaits input, 5 if it was paused or suspended, 2 if it failed
    in whole or in part, was cancelled or needs recovery, and otherwise 0.

    \b
    melra workflow run release.yaml --id release-42
    melra workflow inspect release-42
    """
