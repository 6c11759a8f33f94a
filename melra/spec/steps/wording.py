"""A problem of the long form, in the words of the short one."""

import re

_NAMING_ITS_NODE = re.compile(r" \(node '[^']*'(?:, (with these inputs))?\)\Z")
_WORDS = {
    "the body of a for_each or a bounded_loop": "a step with `for`",
    "the body of a for_each": "a step with `for`",
    "a for_each node": "`for`",
    "a for_each": "`for`",
    "list that one in `after`, and give it": "and give that one",
    "for its evidence": "for its check",
    "name the program itself, with its arguments in `args`": (
        "make the script executable, and name it, as in `run: ./deploy.sh`"
    ),
    "put its arguments in `args`": "a list is the words of one command, so split it, or write text",
    "`content` too": "`body` too",
    "nodes": "steps",
    "node": "step",
}
# What is in quotes is the person's own.
_WORD_OR_QUOTE = re.compile(rf"{'|'.join(map(re.escape, _WORDS))}|`[^`]*`|'[^' ]*'")


def reworded(message: str) -> str:
    message = _NAMING_ITS_NODE.sub(lambda found: f" ({found[1]})" * bool(found[1]), message)
    return _WORD_OR_QUOTE.sub(lambda found: _WORDS.get(found[0], found[0]), message)
