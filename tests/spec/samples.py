"""A definition, a request and a policy that between them use every key, and ways to spoil them."""

from copy import deepcopy

from melra.spec.compiler import compile_definition
from melra.spec.source import loaded
from tests.support.documents import (
    command,
    definition,
    exists,
    file,
    info,
    node,
    typed,
    undo,
    write,
)

EQUALS = {"type": "result_equals", "path": "platform", "value": {"any": [1, None, True, 0.5]}}
EVIDENCE = [
    EQUALS | {"path": "signal"},
    {"type": "result_contains", "path": "stdout", "value": "é"},
    {"type": "exit_code", "value": 0},
    exists("a"),
    {"type": "file_absent", "path": "b"},
    {"type": "file_hash", "path": "c", "sha256": "ab" * 32},
]
REQUEST = command(
    "git",
    "commit",
    evidence=EVIDENCE,
    fields={"cwd": ".", "env": {"MY_NAME": "x"}, "input": "y", "timeoutMs": 5},
    reconciliation=[exists("a")],
    forbiddenEffects=["destructive"],
    constraints=[],
    budget={"maxSteps": 1, "maxDurationMs": 10, "maxRetries": 0},
    identity={
        "principal": {"kind": "agent", "id": "bot"},
        "onBehalfOf": [{"kind": "human", "id": "ada"}],
    },
)
DEFINITION = definition(
    node("look", info()),
    typed("gate", "approval", forNodeId="change"),
    node("change", REQUEST, "look"),
    typed("if", "condition", sourceNodeId="look", predicate=EQUALS, whenTrue=[write("a")]),
    typed("both", "parallel", branches=[[info()], [file("move", "a", destination="b")]]),
    typed("again", "bounded_loop", body=[info()], maxIterations=2, until=EQUALS),
    typed("save", "checkpoint", "both", "again"),
    undo("change", write("undone"), includePartial=True),
    typed("ask", "human_input", prompt="Which?", choices=["a", "b"], maxLength=5),
    typed("hand", "delegation", assignee="ada", goal="Sign", requiredEvidence=[exists("a")]),
    schemaVersion="1.1.0",
    id="sample",
    version=2,
    description="Every kind of node.",
    budget={"maxDurationMs": 1000},
)
POLICY = {
    "version": "7",
    "allowedCommands": ["git"],
    "allowedDomains": ["*.example.com"],
    "allowLocalhost": False,
    "popups": "allow",
    "mutations": "confirm",
    "preapproved": [{"capability": "file.*", "target": "dist/*"}],
    "approvalTtlMs": 1000,
    "maxFileBytes": 10,
    "deniedTraits": ["network"],
    "capabilities": [
        {
            "id": "files",
            "capability": "file.*",
            "effects": ["read"],
            "validUntil": "2030-01-01T00:00:00Z",
            "maxOperations": 3,
            "provider": {"name": "bank", "amountMax": 1.5},
        }
    ],
    "credentials": {
        "my_api": {"source": {"env": "KEY"}, "inject": {"header": "X-Key"}, "hosts": ["a.test"]}
    },
    "circuitBreaker": {"threshold": 1, "cooldownMs": 1},
    "memoryRetention": {"maxAgeDays": 1, "maxPerScope": 1},
    "sandbox": "off",
    "unhinged": False,
}
REMOVED = object()


def compiled(raw):
    return compile_definition(raw, lambda part, path: [])


def problems(raw):
    """The message at each path."""
    found = compiled(raw)[1]
    assert len({problem.path for problem in found}) == len(found), found
    return {problem.path: problem.message for problem in found}


def places(raw, keys=()):
    """The keys that lead to each value inside `raw`."""
    if isinstance(raw, dict | list):
        for key, item in raw.items() if isinstance(raw, dict) else enumerate(raw):
            yield (*keys, key)
            yield from places(item, (*keys, key))


def changed(raw, keys, value):
    holder = copy = deepcopy(raw)
    for key in keys[:-1]:
        holder = holder[key]
    if value is REMOVED:
        del holder[keys[-1]]
    else:
        holder[keys[-1]] = value
    return copy


def load(file, source):
    with loaded(file, source) as raw:
        return raw
