"""A change that would replace a file says so, and one that was cleared as harmless stays so."""

import pytest

from melra.effects.file import renaming
from tests.effects.bench import tree
from tests.support.documents import file, write

MOVE = file("move", "a", destination="b")
REPLACES = ("replaces-existing-file",)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (write("new"), ("mutate", "medium", ())),
        (write("b"), ("mutate", "medium", REPLACES)),
        (file("move", "a", destination="new"), ("mutate", "medium", ())),
        (MOVE, ("destructive", "high", REPLACES)),
        (file("move", "a", destination="dangling"), ("destructive", "high", REPLACES)),
        (file("mkdir", "."), ("mutate", "medium", ())),
    ],
)
def test_it_is_classified_by_what_is_there(bench, document, expected):
    bench.make(a="", b="")
    (bench.work / "dangling").symlink_to("nowhere")
    found = bench.classify(document).classification
    assert (found.effect, found.risk, found.traits) == expected


def test_a_request_that_forbids_destruction_moves_onto_nothing(machine):
    for name in "ab":
        (machine.work / name).write_text(name)
    task = machine.task(MOVE | {"forbiddenEffects": ["destructive"]}, "--yes", exit=4)["task"]
    assert task["policyDecision"]["reason"] == "effect_forbidden_by_request"
    assert (machine.work / "b").read_text() == "b"


@pytest.mark.parametrize("has_the_flag", [True, False])
def test_a_harmless_move_spares_a_file_that_appears_at_the_last_moment(
    bench, monkeypatch, has_the_flag
):
    def just_before_it_lands(attempt):
        def begin(begin=attempt.begin_with_others):
            begin()
            bench.make(b="precious")

        attempt.begin_with_others = begin

    if not has_the_flag:
        monkeypatch.setattr(renaming, "_rename", None)
    bench.make(a="moved")
    ended = bench.failure(MOVE, prepare=just_before_it_lands)
    assert (ended.fault.code, ended.no_effect) == ("file_appeared", True)
    assert tree(bench.work) == {"a": "moved", "b": "precious"}

    bench.perform(MOVE)
    bench.perform(file("move", "b", destination="c"))
    assert tree(bench.work) == {"c": "moved"}
