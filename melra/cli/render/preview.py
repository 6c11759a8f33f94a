"""A run's plan: every change that it would make, for one approval."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from melra.cli.render.holdups import span
from melra.cli.render.screen import Piece, Screen, count
from melra.cli.render.values import spelled
from melra.engine.preview import Asking
from melra.shown import Json

_MAX_LINES, _MAX_LINE_CHARS = 10, 200
# They bound an operation, and do not say what it does.
_DETAILS = ("timeoutMs", "maxOutputChars", "maxResponseBytes", "appendNewline")
_MARKS = {
    Asking.NOW: ("+", "bold green"),
    Asking.IN_ITS_TURN: ("?", "bold yellow"),
    Asking.WHEN_KNOWN: ("?", "bold yellow"),
    Asking.ALREADY: ("✓", "green"),
    Asking.NEVER: ("✓", "green"),
    Asking.DENIED: ("✗", "bold red"),
}
_REMARKS = {
    Asking.IN_ITS_TURN: "asked about in its turn",
    Asking.ALREADY: "approved already",
    Asking.NEVER: "the policy lets it run unasked",
}
_REPLACES = {True: "replaces the file", "maybe": "replaces any file that is there"}
# A name such as `item."Full Name"`, in JSON. With no comma or colon, it cannot pass for a field.
_EXPRESSION, _ESCAPED_NAME = re.compile(r"\$\{\{.*?\}\}"), re.compile(r'\.\\"([^"\\,:]+)\\"')
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


class PlanPage:
    """Unless it is `in_full`, long contents are cut. A command's line or a URL never is."""

    def __init__(self, screen: Screen, *, in_full: bool = False) -> None:
        self._screen, self._in_full = screen, in_full

    def heading(self, view: Json, words: str) -> None:
        where = (f"  in {view['workspace']}", "dim")
        self._screen.say(f"{words} ", (view["name"], "bold"), where)

    def changes(self, changes: Iterable[Json]) -> None:
        """An undo stands beneath what it undoes, if that is shown."""
        entries: list[list[Json]] = []
        by_place: dict[tuple[str, int | None], list[Json]] = {}
        for change in changes:
            if entry := by_place.get((change.get("undoes", ""), change.get("undoesStep"))):
                entry.append(change)
            else:
                entries.append(entry := [change])
                by_place[change["node"], None] = by_place[change["node"], change["step"]] = entry
        for change, *undos in entries:
            self._title(change)
            self._action(change, "    ")
            self.undos(undos, "    ")

    def undos(self, changes: Iterable[Json], indent: str = "  ") -> None:
        for change in changes:
            self._action(change, indent, ("undo: ", "dim"))

    def tally(self, changes: Sequence[Json]) -> None:
        def number(*askings: Asking, undos: bool = False) -> int:
            return sum(
                each.get("count", 1) if not undos else 1
                for each in changes
                if each["asked"] in askings and ("undoes" in each) == undos
            )

        now, undos = number(Asking.NOW), number(Asking.NOW, undos=True)
        known = [count(n, noun) for n, noun in ((now, "change"), (undos, "undo")) if n]
        later = sum(each["asked"] in (Asking.IN_ITS_TURN, Asking.WHEN_KNOWN) for each in changes)
        said = f"To approve: {' and '.join(known)}." if known else "Nothing to approve yet."
        if not (known or later):
            said = "Nothing to approve." if changes else "It would change nothing."
        self._screen.say()
        self._screen.prose((said, "bold"), f" To be asked about later: {later:,}." * bool(later))
        if faulty := sum(map(_is_faulty, changes)):
            self._screen.prose(
                (f"As things stand, there is a problem in {count(faulty, 'step')}.", "red")
            )

    def _title(self, change: Json) -> None:
        undone = change.get("undoes", "").removesuffix(".start")  # as a group's first node is named
        name = f"undo {undone}" if undone else change["place"]
        name += f": {change['stepId']}" if "stepId" in change else ""
        # The short form makes a goal, and then an id, of the action's own words.
        is_news = not _words(change["goal"]) <= _words(f"{name} {change['action']} to undo")
        goal = f"  {change['goal']}" * is_news
        self._screen.say()
        mark = _MARKS[Asking.DENIED if _is_faulty(change) else change["asked"]]
        self._screen.prose(mark, " ", (name, "bold"), (goal, "dim"))

    def _action(self, change: Json, indent: str, label: Piece = "") -> None:
        say, inner = self._screen.say, indent + "  " * bool(label)
        is_grave = change.get("effect") == "destructive"
        notes = f"  ({', '.join(_notes(change))})" if _notes(change) else ""
        say(indent, label, (change["action"], "red" if is_grave else "cyan"), (notes, "dim"))
        for remark in _remarks(change):
            say(inner, (remark, "red" if change["asked"] == Asking.DENIED else "yellow"))
        fields = dict(change["fields"])
        if "diff" in change:
            self._lines(inner, change["diff"] or ["(it has this content already)"], is_diff=True)
            if not self._in_full:
                del fields["content"]
        terms = {name: term for name, term in change["terms"].items() if term is not True}
        if isinstance(limits := terms.get("limit"), list):
            terms["limit"] = ", ".join(map(_limit, limits))
        self._fields(inner, fields | terms)
        for check in change["checks"]:
            say(inner, ("check: ", "dim"), check)
        # An undo's items add nothing to those above it, but for its own details.
        if change.get("samples") and (self._in_full or not label):
            say(inner, ("such as:", "dim"))
            for sample in change["samples"]:
                self._sample(f"{inner}  ", sample, change)

    def _sample(self, indent: str, sample: Json, change: Json) -> None:
        """Only what its item has filled in."""
        differing = {k: v for k, v in sample["fields"].items() if v != change["fields"].get(k)}
        if sample["action"] == change["action"] and len(differing) == 1:
            self._fields(indent, {f"{sample['item']}, {k}": v for k, v in differing.items()})
        else:
            self._screen.say(indent, (f"{sample['item']}: ", "dim"), sample["action"])
            self._fields(f"{indent}  ", differing)
        for check in sample["checks"] if self._in_full or "choosesItsCheck" in sample else ():
            self._screen.say(f"{indent}  ", ("check: ", "dim"), check)

    def _fields(self, indent: str, fields: Json) -> None:
        for name, value in fields.items():
            if name in _DETAILS and not self._in_full:
                continue
            text = self._text_of(value, len(indent) + len(name))
            if "\n" in text or len(text) > _MAX_LINE_CHARS:
                self._screen.say(indent, (f"{name}:", "dim"))
                self._lines(indent, text.removesuffix("\n").split("\n"))
            else:
                self._screen.say(indent, (f"{name}: ", "dim"), text)

    def _text_of(self, value: Any, taken: int) -> str:
        if isinstance(value, str) and value and ("\n" in value or value == value.strip()):
            return value
        inline = json.dumps(value, ensure_ascii=False)
        text = inline if taken + len(": ") + len(inline) <= self._screen.width else spelled(value)
        return _EXPRESSION.sub(lambda found: _ESCAPED_NAME.sub(r'."\1"', found[0]), text)

    def _lines(self, indent: str, lines: Sequence[str], *, is_diff: bool = False) -> None:
        """Each is marked, so that none can pass for a line of ours."""
        shown = lines if self._in_full else lines[:_MAX_LINES]
        for line in shown:
            kept = line if self._in_full else line[:_MAX_LINE_CHARS]
            lost = f" … {count(len(line) - len(kept), 'more character')}" * (kept != line)
            style = _DIFF_STYLES.get(line[:1], "") if is_diff else ""
            mark = (f"{indent}│ ", "dim")
            self._screen.say(mark, (kept, style), (lost, "yellow"), multiline=True)
        if more := len(lines) - len(shown):
            self._screen.say(indent, (f"… {count(more, 'more line')}", "yellow"))


def _limit(limit: Json) -> str:
    at_once, rate = limit.get("concurrency"), limit.get("rate")
    sizes = [f"{at_once} at a time"] * bool(at_once)
    sizes += [f"{rate}/{span(limit.get('perMs', 1000))}"] * bool(rate)
    return f"{' and '.join(sizes)} ({limit['name']})"


def _is_faulty(change: Json) -> bool:
    """What is wrong with a table that an earlier step may write is no problem yet."""
    is_excused = change["asked"] == Asking.DENIED or "tableMayBeChangedBy" in change
    return "fault" in change and not is_excused


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _notes(change: Json) -> list[str]:
    replaces = None if change["action"].startswith("restore ") else change.get("replaces")
    return [
        *["destructive"] * (change.get("effect") == "destructive"),
        *change.get("traits", ()),
        *([_REPLACES[replaces]] if replaces else []),
        *["repeatable"] * change["terms"].get("repeatable", False),
    ]


def _for_which(change: Json) -> str:
    if (number := change.get("count")) is None:
        return "for each item"
    if skipped := change.get("skipped"):
        return f"for {number:,} of {count(number + skipped, 'item')}"
    return f"for each of {count(number, 'item')}"


def _remarks(change: Json) -> list[str]:
    remarks = ["this is not as it was when you approved it"] * change["differs"]
    if "leadsTo" in change:
        remarks.append(f"that leads to {change['leadsTo']}")
    scope = list(change["conditions"])
    if change["isForEach"]:
        scope.insert(0, _for_which(change))
    if scope:
        remarks.append(", ".join(scope))
    if writer := change.get("tableMayBeChangedBy"):
        remarks.append(f"asked about when its items are known, since {writer} may change them")
    elif change["asked"] == Asking.WHEN_KNOWN:
        awaits = change["awaits"]
        until = f"the result of {', '.join(awaits)}" if awaits else "it"
        remarks.append(f"asked about when {until} is known")
    elif change["asked"] in _REMARKS and change.get("count") != 0:
        remarks.append(_REMARKS[change["asked"]])
    if fault := change.get("fault"):
        remarks.append(f"{'denied' if change['asked'] == Asking.DENIED else 'for now'}: {fault}")
    return remarks
