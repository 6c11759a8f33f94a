"""The options with which a run is launched, and a workflow that is known only by its name."""

import re
from collections.abc import Mapping
from typing import Self
from uuid import UUID

from msgspec.structs import replace

from melra.core.limits import Launch
from melra.effects.python.declaration import Duration, invalid, milliseconds

MAX_PRIORITY = 1_000_000_000
MAX_LABELS, MAX_LABEL_CHARS = 32, 200
Labels = Mapping[str, str | int | UUID]
_REFERENCE = re.compile(r"[^\s:][^:\n]{0,999}:\w[\w.:-]{0,199}")


class WorkflowName:
    """`module:name`, for `enqueue` in a process that does not have the code."""

    def __init__(self, reference: str) -> None:
        is_text = isinstance(reference, str) and reference.isprintable()
        if not (is_text and _REFERENCE.fullmatch(reference)):
            raise invalid(
                f"{reference!r:.80} names no workflow; write it as in 'shop.flows:fulfil'"
            )
        self._launch = Launch(reference=reference)

    def __repr__(self) -> str:
        return f"<melra workflow {self._launch.reference}>"

    def options(
        self,
        *,
        delay: Duration | None = None,
        priority: int | None = None,
        timeout: Duration | None = None,
        labels: Labels | None = None,
        detached: bool | None = None,
    ) -> Self:
        """As `Workflow.options`."""
        other = type(self)(self._launch.reference or "")
        other._launch = with_options(self._launch, delay, priority, timeout, labels, detached)
        return other


def with_options(
    launch: Launch | None,
    delay: Duration | None,
    priority: int | None,
    timeout: Duration | None,
    labels: Labels | None,
    detached: bool | None = None,
) -> Launch:
    """What is not given stays as it was."""
    launch = launch or Launch()
    if delay is not None:
        launch = replace(launch, delay_ms=milliseconds(delay, "delay"))
    if priority is not None:
        if type(priority) is not int or abs(priority) > MAX_PRIORITY:
            wanted = f"a whole number within {MAX_PRIORITY:,} of 0"
            raise invalid(f"priority must be {wanted}, not {priority!r:.80}")
        launch = replace(launch, priority=priority)
    if timeout is not None:
        if not (timeout_ms := milliseconds(timeout, "timeout")):
            raise invalid("timeout must be more than 0")
        launch = replace(launch, timeout_ms=timeout_ms)
    if labels is not None:
        launch = replace(
            launch, labels=checked_labels(dict(launch.labels) | dict(checked_labels(labels)))
        )
    if detached is not None:
        if type(detached) is not bool:
            raise invalid(f"detached must be True or False, not {detached!r:.80}")
        launch = replace(launch, is_detached=detached)
    return launch


def checked_labels(labels: object) -> tuple[tuple[str, str], ...]:
    if not isinstance(labels, Mapping) or len(labels) > MAX_LABELS:
        wanted = f"a dict of up to {MAX_LABELS}, as in {{'customer': 'c42'}}"
        raise invalid(f"labels must be {wanted}, not {labels!r:.80}")
    for name, value in labels.items():
        is_value = isinstance(value, str | int | UUID) and not isinstance(value, bool)
        texts = (
            (name, str(value)) if is_value and isinstance(name, str) and "=" not in name else ("",)
        )
        if not all(0 < len(text) <= MAX_LABEL_CHARS and text.isprintable() for text in texts):
            raise invalid(
                f"the label {name!r:.80} must be a name with no =, and a str, an int or a UUID, "
                f"each of 1 to {MAX_LABEL_CHARS} printable characters"
            )
    return tuple(sorted((name, str(value)) for name, value in labels.items()))
