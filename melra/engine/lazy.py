"""What a request needs and a body's step does not: every operation's model, and the predicates.

They are slow to import, so that waits for the first use of any name here. All come at once, so that
a task which is under way has nothing left to import. After that each is a plain attribute.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "ASK_THE_ORIGIN",
    "CommandSucceeds",
    "Custom",
    "FilePredicate",
    "HttpOperation",
    "Request",
    "ResourceMatches",
    "ResultPredicate",
    "Semantic",
    "classify",
    "concealed",
    "decode_predicates",
    "decode_request",
    "encode_request",
    "is_throttled",
    "missing_verifier",
    "needs_result",
    "observes_world",
    "path_of",
    "read_request",
    "values_of",
    "verifier_file",
    "verify",
    "wait_out",
]

if TYPE_CHECKING:
    from melra.effects.http.adapter import classify
    from melra.effects.http.model import HttpOperation
    from melra.effects.http.throttling import is_throttled, wait_out
    from melra.engine.secrecy import concealed, values_of
    from melra.evidence.caches import ASK_THE_ORIGIN
    from melra.evidence.custom import missing_verifier, verifier_file
    from melra.evidence.predicates import (
        CommandSucceeds,
        Custom,
        FilePredicate,
        ResourceMatches,
        ResultPredicate,
        Semantic,
    )
    from melra.evidence.verifiers import needs_result, observes_world, path_of, verify
    from melra.spec.request import (
        Request,
        decode_predicates,
        decode_request,
        encode_request,
        read_request,
    )
else:
    _MODULES = {
        "effects.http.adapter": ("classify",),
        "effects.http.model": ("HttpOperation",),
        "effects.http.throttling": ("is_throttled", "wait_out"),
        "engine.secrecy": ("concealed", "values_of"),
        "evidence.caches": ("ASK_THE_ORIGIN",),
        "evidence.custom": ("missing_verifier", "verifier_file"),
        "evidence.predicates": (
            "CommandSucceeds",
            "Custom",
            "FilePredicate",
            "ResourceMatches",
            "ResultPredicate",
            "Semantic",
        ),
        "evidence.verifiers": ("needs_result", "observes_world", "path_of", "verify"),
        "spec.request": (
            "Request",
            "decode_predicates",
            "decode_request",
            "encode_request",
            "read_request",
        ),
    }

    def __getattr__(wanted: str) -> object:
        if wanted not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {wanted!r}")
        for path, names in _MODULES.items():
            module = import_module(f"melra.{path}")
            globals().update({name: getattr(module, name) for name in names})
        return globals()[wanted]
