"""A payload opens only under its key, at its place, for its purpose."""

import pytest

from melra.log.sealing import Keys
from tests.support.documents import write

KEYS, OTHER_KEYS = Keys(b"k" * 32), Keys(b"o" * 32)
PLACE = ("run", 12, "task.started")


def test_a_payload_opens_where_it_was_sealed():
    sealed = KEYS.seal(b"a secret", *PLACE)
    assert b"a secret" not in sealed
    assert Keys(b"k" * 32).unseal(sealed, *PLACE) == b"a secret"


@pytest.mark.parametrize(
    "place",
    [
        ("other", 12, "task.started"),
        ("run", 13, "task.started"),
        ("run", 12, "task.settled"),
        ("run1", 2, "task.started"),
    ],
)
def test_a_payload_does_not_open_in_another_stream_position_or_purpose(place):
    assert KEYS.unseal(KEYS.seal(b"a secret", *PLACE), *place) is None


def test_a_payload_does_not_open_under_another_key():
    assert OTHER_KEYS.unseal(KEYS.seal(b"a secret", *PLACE), *PLACE) is None


def test_a_payload_does_not_open_with_any_byte_changed_or_cut_off():
    sealed = KEYS.seal(b"a secret", *PLACE)
    for at in range(len(sealed)):
        changed = sealed[:at] + bytes([sealed[at] ^ 1]) + sealed[at + 1 :]
        assert KEYS.unseal(changed, *PLACE) is None
        assert KEYS.unseal(sealed[:at], *PLACE) is None


def test_the_same_bytes_never_seal_the_same_way_twice():
    assert len({KEYS.seal(b"a secret", *PLACE) for _ in range(100)}) == 100


def test_the_digests_and_ids_that_are_shown_depend_on_the_key(machine):
    def shown(home):
        machine.env["MELRA_HOME"] = str(machine.root / home)
        task = machine.task({**write("pin", "1234"), "requestKey": "1234"}, exit=3)["task"]
        return {task["id"], task["approval"]["actionDigest"]}

    assert shown("first") == shown("first")
    assert shown("first").isdisjoint(shown("second"))
