"""Finding the memories that answer a query, best first.

FTS5 scores words and phrases by BM25. The best matches are weighted by how much of the query they
cover, and lend some of their score to the turns around them, since an answer seldom repeats the
question's words. Last, each score is weighted by its speaker, confidence and age.
"""

from collections import defaultdict
from collections.abc import Iterator
from heapq import merge
from itertools import accumulate, islice, pairwise

from melra.effects.memory.shelf import EVERYTHING, Shelf, Where
from melra.policy.grants import DAY_MS

MAX_TERMS = 64
_CANDIDATES = 100
# Scoring takes about 2 µs for each memory that holds a term.
_MAX_SCORED = 2_000

_COVERAGE_POWER = 1.5
# By distance in the episode. A reply follows what it answers, so later turns get more.
_LENT = {-2: 0.15, -1: 0.3, 1: 0.5, 2: 0.25}
_LENT_TO_EPISODE = 0.3
_NAMED_SPEAKER = 1.5
_NO_CONFIDENCE = 0.5
_BRAND_NEW = 0.1
_HALF_LIFE_MS = 7 * DAY_MS


def search(shelf: Shelf, query: str, where: Where, limit: int, now: int) -> list[tuple[int, float]]:
    """Numbers, and their scores as a share of the best."""
    words = shelf.vocabulary.read(query)
    terms = words.telling or words.filler
    scores = _matches(shelf, terms, where, limit)
    scores = _with_context(shelf, _by_coverage(shelf, scores, set(terms)), where)
    found = EVERYTHING.among(list(scores))
    columns = "number, speaker, confidence, created_at"
    rows = shelf.execute(f"SELECT {columns} FROM memories WHERE {found.sql}", *found.values)
    asked = set(words.telling)
    for number, speaker, confidence, created_at in rows:
        is_named = speaker and not asked.isdisjoint(speaker.split())
        freshness = 1 + _BRAND_NEW * 0.5 ** (max(0, now - created_at) / _HALF_LIFE_MS)
        trust = _NO_CONFIDENCE + (1 - _NO_CONFIDENCE) * confidence
        scores[number] *= (_NAMED_SPEAKER if is_named else 1) * trust * freshness
    best = sorted(scores, key=lambda number: (scores[number], number), reverse=True)[:limit]
    return [(number, scores[number] / scores[best[0]]) for number in best]


def _matches(shelf: Shelf, terms: list[str], where: Where, limit: int) -> dict[int, float]:
    """Memories that hold only its commonest terms are scored if the others are too few."""
    counts, wanted = _counts(shelf, terms), max(_CANDIDATES, 2 * limit)
    known = sorted(counts, key=counts.__getitem__)[:MAX_TERMS]
    if not known:
        return {}
    totals = accumulate(map(counts.__getitem__, known))
    rare = set(known[: max(1, sum(total <= _MAX_SCORED for total in totals))])
    phrases = _phrases(terms, set(known))
    telling = _any_of([each for each in phrases if not rare.isdisjoint(each)])
    common = _any_of([each for each in phrases if rare.isdisjoint(each)])
    if not common:
        return _best(shelf, [telling], where, wanted)
    # BM25 counts each phrase that a query names, so the two cases cannot share one.
    cases = [f"{telling} AND {common}", f"{telling} NOT {common}"]
    found = _best(shelf, cases, where, wanted)
    if len(found) < limit:
        found |= _best(shelf, [f"{common} NOT {telling}"], where, wanted)
    return found


def _counts(shelf: Shelf, terms: list[str]) -> dict[str, int]:
    found = (
        shelf.execute("SELECT term, doc FROM terms WHERE term = ?", t) for t in dict.fromkeys(terms)
    )
    return {term: count for rows in found for term, count in rows}


def _phrases(terms: list[str], known: set[str]) -> list[tuple[str, ...]]:
    pairs = (pair for pair in pairwise(terms) if known.issuperset(pair))
    return [*((term,) for term in sorted(known)), *list(dict.fromkeys(pairs))[:MAX_TERMS]]


def _any_of(phrases: list[tuple[str, ...]]) -> str:
    either = " OR ".join(f'"{" ".join(phrase)}"' for phrase in phrases)
    return either and f"({either})"


def _best(shelf: Shelf, cases: list[str], where: Where, wanted: int) -> dict[int, float]:
    sql = (
        "SELECT bm25(words) AS badness, -number AS age FROM words "
        f"CROSS JOIN memories ON number = words.rowid WHERE words MATCH ? AND {where.sql} "
        "ORDER BY badness, age LIMIT ?"
    )
    ranked = merge(*(shelf.execute(sql, case, *where.values, wanted) for case in cases))
    return {-age: -badness for badness, age in islice(ranked, wanted)}


def _by_coverage(shelf: Shelf, scores: dict[int, float], terms: set[str]) -> dict[int, float]:
    """Left to itself, BM25 puts a short text with two of the words above one with all three."""
    texts = (shelf.execute("SELECT name, value FROM words WHERE rowid = ?", n)[0] for n in scores)
    held = [len(terms.intersection(" ".join(each).split())) for each in texts]
    most = max(held, default=1)
    pairs = zip(scores.items(), held, strict=True)
    return {number: score * (count / most) ** _COVERAGE_POWER for (number, score), count in pairs}


def _with_context(shelf: Shelf, scores: dict[int, float], where: Where) -> dict[int, float]:
    total: dict[int, float] = defaultdict(float, scores)
    best_in: dict[bytes, float] = defaultdict(float)
    episodes = {}
    for lender, number, episode, distance in _neighbours(shelf, list(scores), where):
        total[number] += _LENT.get(distance, 0) * scores[lender]
        best_in[episode] = max(best_in[episode], scores[lender])
        episodes[number] = episode
    for number, episode in episodes.items():
        total[number] += _LENT_TO_EPISODE * best_in[episode]
    return total


def _neighbours(
    shelf: Shelf, numbers: list[int], where: Where
) -> Iterator[tuple[int, int, bytes, int]]:
    lenders = EVERYTHING.among(numbers)
    sql = f"""
        SELECT lender, number, episode, sequence - turn
        FROM (SELECT number AS lender, episode AS its_episode, sequence AS turn
              FROM memories WHERE {lenders.sql})
        CROSS JOIN memories INDEXED BY turns
        ON episode = its_episode AND sequence BETWEEN turn + {min(_LENT)} AND turn + {max(_LENT)}
        WHERE {where.sql}
    """
    yield from shelf.execute(sql, *lenders.values, *where.values)
