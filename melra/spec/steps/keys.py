"""The keys that each kind of step takes."""

METHODS = ("get", "post", "put", "patch", "delete")
TASKS = ("run", *METHODS, "read", "write", "call", "request")
WAITS = ("ask", "sleep", "receive")
GROUPS = ("steps", "parallel")
KINDS = (*TASKS, *WAITS, *GROUPS)

OF_A_BATCH = ("for", "key", "concurrency", "rate", "finish")
# A group gives these to each of its steps that has none of its own.
HANDED_DOWN = ("timeout", "approval", "limit", "repeatable", "retries")
_OF_ANY = ("id", "name", "when", "onFailure", "undo")
_OF_A_TASK = (*_OF_ANY, *HANDED_DOWN, *OF_A_BATCH, "check", "creates", "expect")

BY_KIND: dict[str, tuple[str, ...]] = {
    "run": ("env", "cwd", "stdin", *_OF_A_TASK),
    **dict.fromkeys(METHODS, ("headers", "json", "body", "file", *_OF_A_TASK)),
    "get": ("headers", *_OF_A_TASK),
    "read": ("encoding", *_OF_A_TASK),
    "write": ("content", "encoding", *_OF_A_TASK),
    "call": ("with", *_OF_A_TASK),
    "request": _OF_A_TASK,
    "ask": ("choices", "timeout", *_OF_ANY),
    "sleep": _OF_ANY,
    "receive": ("timeout", *_OF_ANY),
    "steps": (*_OF_ANY, *HANDED_DOWN, *OF_A_BATCH),
    "parallel": (*_OF_ANY, *HANDED_DOWN),
}
IN_AN_UNDO = {
    kind: [key for key in BY_KIND[kind] if key not in ("id", "undo", *OF_A_BATCH)] for kind in TASKS
}
IN_AN_ITEM = {
    kind: [key for key in BY_KIND[kind] if key not in ("onFailure", *OF_A_BATCH)] for kind in KINDS
}
OF_A_CHECK = {"run": ("env", "cwd", "timeout", "exit"), "get": ("headers", "timeout", "status")}

# What people bring from the long form, and from other tools.
HINTS = {
    "if": "Write `when`",
    "uses": "There are no actions; `run` a command, or `call` a Python step",
    "shell": "There is no shell; put the lines in a script, and `run` that",
    "continue-on-error": "Write `onFailure: continue`",
    "working-directory": "Write `cwd`",
    "timeout-minutes": "Write `timeout`, as in 5m",
    "timeoutMs": "Write `timeout`, as in 30s",
    "needs": "Steps run in order. What a definition `needs` goes at its top",
    "dependsOn": "Steps run in order; put those that may run together under `parallel`",
    "args": "Write them in `run`, or for a Python step in `with`",
}
