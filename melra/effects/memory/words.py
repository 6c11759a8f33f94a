"""Text as the index holds it: stemmed by SQLite, then hashed, so that no word reaches the disk."""

import re
import unicodedata
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

import apsw

_TERM_BYTES = 6
# These scripts put no spaces between words. Each character is a word, and phrases join them.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_PLAIN = ["remove_diacritics", "2", "categories", "L* N* M* Co So"]
_FILLER = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by
    can could d did do does doing during each for from had has have having he her here hers herself
    him himself his how i if in into is it its itself just ll m me more most my myself of on or
    other our ours re s she should so some such t than that the their theirs them themselves then
    there these they this those to too us ve very was we were what when where which while who whom
    whose why will with would you your yours yourself
    """.split()  # noqa: SIM905
)


class Words(NamedTuple):
    telling: list[str]  # in order
    filler: list[str]  # such as "the": found only by a query that has nothing else


class Vocabulary:
    """A term is hex digits, so nothing that a person writes can be FTS5 syntax."""

    def __init__(self, connection: apsw.Connection, secret: bytes) -> None:
        self._split = connection.fts5_tokenizer("unicode61", _PLAIN)
        self._stem = connection.fts5_tokenizer("porter", ["unicode61", *_PLAIN])
        self._secret = secret
        self._term = lru_cache(maxsize=100_000)(self._hashed_stem)

    def read(self, text: str) -> Words:
        folded = _UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text).casefold())
        words = Words([], [])
        for word in _tokens(self._split, folded):
            (words.filler if word in _FILLER else words.telling).append(self._term(word))
        return words

    def indexed(self, *texts: str) -> str:
        """Filler goes last, so that the phrase "cup tea" finds "a cup of tea"."""
        words = self.read(" ".join(texts))
        return " ".join([*words.telling, *words.filler])

    def _hashed_stem(self, word: str) -> str:
        stem = " ".join(_tokens(self._stem, word)).encode()
        return blake2b(stem, key=self._secret, digest_size=_TERM_BYTES).hexdigest()


def _tokens(tokenizer: "apsw.FTS5Tokenizer", text: str) -> list[str]:
    reason = apsw.FTS5_TOKENIZE_DOCUMENT
    found = tokenizer(text.encode(), reason, None, include_offsets=False, include_colocated=False)
    return list(map(str, found))
