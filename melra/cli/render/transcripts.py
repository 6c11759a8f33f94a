"""What attempts have logged, and their tracebacks."""

import shlex
from collections.abc import Sequence

from melra.api.lookup import short
from melra.cli.render.screen import Screen, count, local
from melra.shown import Json

_LAST_ATTEMPTS, _LAST_LINES = 5, 20


def show_attempts(screen: Screen, attempts: Sequence[Json]) -> None:
    earlier = len(attempts) - _LAST_ATTEMPTS
    if earlier > 0:
        screen.say()
        screen.say((f"--json has {earlier:,} more before these.", "dim"))
    for attempt in attempts[-_LAST_ATTEMPTS:]:
        name, lines = f"attempt {attempt.get('attempt', 1)}", attempt["log"]
        screen.say()
        screen.say((f"check of {name}" if "isCheck" in attempt else name, "bold"))
        if len(lines) > _LAST_LINES:
            before = count(len(lines) - _LAST_LINES, "line")
            screen.say((f"  --json has {before} before these.", "dim"))
        for line in lines[-_LAST_LINES:]:
            who = f" {line['logger']}:" if "logger" in line else ""
            screen.block(f"{local(line['at'], '%H:%M:%S')} {line['level']}{who} {line['message']}")
        show_traceback(screen, attempt)


def show_traceback(screen: Screen, view: Json) -> None:
    if "traceback" in view:
        screen.block(view["traceback"])


def show_where_logs_are(screen: Screen, run_id: str, node_id: str) -> None:
    command = shlex.join(("melra", "workflow", "logs", short(run_id), node_id))
    screen.say((f"  for what it logged and raised: {command}", "dim"))
