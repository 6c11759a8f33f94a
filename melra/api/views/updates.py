"""What a run has emitted, as it is shown outside Python."""

from msgspec import json

from melra.core.events import Emitted
from melra.evidence.redaction import scrub
from melra.shown import Json, present
from melra.values.plain import as_plain


def update_view(offset: int, update: Emitted, *, reveal: bool) -> Json:
    """A value is the run's output. Even revealed, what has the type of a secret is masked."""
    view = present(
        offset=offset,
        topic=update.topic if reveal else scrub(update.topic),
        nodeId=update.node_id,
        attempt=update.attempt,
    )
    return view | {"value": as_plain(json.decode(update.value))} if reveal else view
