"""Finding a ROLLBACK in a step's SQL before it is sent.

It would take the attempt's row away, and what follows it in the same string would land with none.
"""

import re

_MENTION = re.compile(r"rollback|abort", re.IGNORECASE)
_QUOTED_OR_COMMENT = re.compile(
    r"""
    --[^\n]* | /\*.*?\*/ | "[^"]*" | '[^']*'
    | (?<![\w$]) (?: [eE]'(?:[^'\\]|\\.|'')*+' | (\$(?:[^\W\d]\w*)?\$).*?\1 )
    """,
    re.DOTALL | re.VERBOSE,
)
_ROLLBACK = re.compile(
    r"(?:^|;)\s*(?:rollback|abort)\b(?!\s+(?:(?:work|transaction)\s+)?to\b)", re.IGNORECASE
)


def rolls_back(sql: str) -> bool:
    """The whole transaction, and not to a savepoint."""
    return bool(_MENTION.search(sql) and _ROLLBACK.search(_QUOTED_OR_COMMENT.sub(" ", sql)))
