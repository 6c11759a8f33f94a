"""Each limit's terms, holders and waiters. The counts load no stream, and nothing is written."""

from contextlib import suppress

from melra.core.limits import THE_RUN, LimitTerms
from melra.core.state import State
from melra.errors import LogDamaged, NotFound
from melra.log.journal import Journal
from melra.log.limits import declared_limits
from melra.log.lines import FOREVER, PermitRow
from melra.log.projections import allowance_label, limit_label
from melra.log.store import Reader, StreamKind
from melra.shown import Json, present, timestamp

_Counts = dict[tuple[int, bool], tuple[int, int]]


def list_limits(journal: Journal, most: int) -> Json:
    """Those with the most waiters come first."""
    with journal.read() as reader:
        declared, counts = (
            declared_limits(journal.keys, reader),
            reader.count_permits(journal.now()),
        )
    views = [_head(journal, terms, counts) for terms in declared]
    views.sort(key=lambda view: (-view["waiting"], view["name"]))
    return {"limits": views[:most], "truncated": len(views) > most}


def inspect_limit(journal: Journal, name: str, most: int, *, reveal: bool) -> Json:
    now = journal.now()
    with journal.read() as reader:
        declared = {terms.name: terms for terms in declared_limits(journal.keys, reader)}
        if name not in declared:
            message = f"no limit is {name!r:.220}; `melra limits` lists those that have been used"
            raise NotFound("limit_not_found", message)
        head = _head(journal, declared[name], reader.count_permits(now))
        rows = reader.permits_of(limit_label(journal.keys, name), now, most)
        places = [(row, _place(reader, row)) for row in rows]
    if reveal:
        _add_keys(journal, places)
    return head | {
        "holders": [view for row, view in places if row.until is not None],
        "waiters": [view for row, view in places if row.until is None],
        "truncated": len(rows) < head["held"] + head["started"] + head["waiting"],
    }


def _head(journal: Journal, terms: LimitTerms, counts: _Counts) -> Json:
    label = limit_label(journal.keys, terms.name)
    (held, for_a_place), (started, for_a_start) = (
        counts.get((label, is_rate), (0, 0)) for is_rate in (False, True)
    )
    return present(
        name=terms.name,
        concurrency=terms.concurrency,
        rate=terms.rate,
        perMs=terms.per_ms if terms.rate else None,
        held=held,
        started=started,
        waiting=for_a_place + for_a_start,
    )


def _place(reader: Reader, row: PermitRow) -> Json:
    stream = reader.stored_stream(row.stream)
    run = stream if stream and stream.kind == StreamKind.RUN else None
    return present(
        workflowId=run and run.id,
        workflowStatus=run and run.status,
        taskId=None if row.holder == THE_RUN else row.holder,
        of="rate" if row.is_rate else "concurrency",
        priority=-row.rank or None,
        until=timestamp(row.until) if row.until not in (None, FOREVER) and row.until else None,
    )


def _add_keys(journal: Journal, places: list[tuple[PermitRow, Json]]) -> None:
    by_stream: dict[str, list[tuple[PermitRow, Json]]] = {}
    for place in places:
        by_stream.setdefault(place[0].stream, []).append(place)
    for stream_id, its in by_stream.items():
        with suppress(LogDamaged):  # It may well be what holds the line up, so it stays listed.
            state = journal.stream(stream_id).state
            for row, view in its:
                view |= present(key=_key_of(journal, state, row))


def _key_of(journal: Journal, state: State, row: PermitRow) -> str | None:
    ticket, permits = state.tickets.get(row.holder), state.permits.get(row.holder, ())
    demands = (*(ticket.demands if ticket else ()), *(each.demand for each in permits))
    its = (each for each in demands if allowance_label(journal.keys, each) == row.allowance)
    return next((each.key for each in its), None)
