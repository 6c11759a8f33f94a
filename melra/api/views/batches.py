"""What a command on many runs has found, and what it has done."""

from collections import Counter
from enum import StrEnum

from melra.api.selecting import Selection
from melra.shown import Json


class Outcome(StrEnum):
    DONE = "done"  # The command was carried out. The status says how the run has fared.
    SKIPPED = "skipped"  # It has changed since it was listed, and was not touched.
    ERROR = "error"
    INTERRUPTED = "interrupted"


def batch_view(selection: Selection, entries: list[Json]) -> Json:
    outcomes = Counter(entry["outcome"] for entry in entries)
    done = Counter(entry["status"] for entry in entries if entry["outcome"] is Outcome.DONE)
    return {
        **_head(selection),
        "outcomes": {str(outcome): outcomes[outcome] for outcome in Outcome},
        "statuses": dict(done.most_common()),
        "notReached": len(selection.matches) - len(entries),
        "workflows": entries,
    }


def selection_view(selection: Selection) -> Json:
    runs = [{"id": match.id, "status": match.status} for match in selection.matches]
    return {**_head(selection), "dryRun": True, "workflows": runs}


def _head(selection: Selection) -> Json:
    return {"matched": len(selection.matches), "passedOver": selection.passed_over}
