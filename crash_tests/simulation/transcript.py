"""What happened in a history, as lines. Nothing is formatted unless somebody asks to read it."""

from msgspec.structs import asdict

from crash_tests.simulation import requests
from melra.core import events as ev
from melra.core.values import Reply
from melra.spec.stored import is_template

_UNSHOWN = ("id", "source", "definition_id", "program", "launch")
_SHOWN = ("task_id", "holder", "node_id", "child_id", "topic", "value", "key", "status")


class Transcript:
    def __init__(self):
        self.nicknames = {}  # for ids that are hard to read
        self._entries = []
        self._is_closed = False

    def note(self, who, what, stream_id=None):
        """`what` is a sentence, or the records of a commit, to the run or to `stream_id`."""
        if not self._is_closed:
            self._entries.append((who, what, stream_id))

    def close(self):
        self._is_closed = True

    def __len__(self):
        return len(self._entries)

    def __str__(self):
        text = "\n".join(
            f"{who:>7}  {f'[{stream_id}] ' if stream_id else ''}{line}"
            for who, what, stream_id in self._entries
            for line in _lines(what)
        )
        for name, nickname in self.nicknames.items():
            text = text.replace(name, nickname)
        return text


def _lines(what):
    if isinstance(what, str):
        return [what]
    plans = [_node(each.event) for each in what if isinstance(each.event, ev.NodeAdded)]
    events = [_event(each.event) for each in what if not isinstance(each.event, ev.NodeAdded)]
    return [*plans, f"logs {'; '.join(events)}"] if events else plans


def _node(added):
    plan, given = added.plan, asdict(added.plan) | asdict(added.terms)
    fields = (f"{k}={_brief(value)}" for k, value in given.items() if value and k not in _UNSHOWN)
    return " ".join(("adds", plan.kind, plan.id, *fields))


def _brief(value):
    if isinstance(value, tuple):
        return f"({', '.join(map(_brief, value))})"
    if isinstance(value, Reply):
        return value.text
    if isinstance(value, bytes) and b'"goal"' in value:
        request = requests.summary(value)
        return "$" * is_template(value) + request.goal + "?" * request.questions
    return value.decode() if isinstance(value, bytes) else str(value)


def _event(event):
    words = [event.type.partition(".")[2]]
    words += (_brief(getattr(event, name, None) or "") for name in _SHOWN)
    if isinstance(event, ev.OwnerChanged):
        words = ["claim", str(event.epoch)]
    if isinstance(event, ev.PrecedentNoted):
        words.append(event.precedent.call)
    if isinstance(event, ev.TaskPlanned):
        words.append(f"for {event.place.node}")
    if error := getattr(event, "error", None):
        words.append(f"({error.code})")
    return " ".join(filter(None, words))
