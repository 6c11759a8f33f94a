import melra
from tests.support.documents import command, write

CUT = command("echo", "more than fits", fields={"maxOutputChars": 4})


def test_a_body_reads_around_a_cut_field(world):
    assert world.run(lambda: melra.effect(CUT)["exitCode"]).result == 0


def test_a_body_that_reads_a_cut_field_is_suspended(world):
    def body():
        melra.effect(write("out", melra.effect(CUT)["stdout"]))

    world.raises(melra.MelraError, body, match="result_inexact: `stdout` was cut")
    assert (world.now.status, len(world.now.nodes)) == ("suspended", 1)


def test_a_body_cannot_hand_on_the_whole_result(world):
    world.raises(melra.MelraError, lambda: melra.effect(CUT), match="`stdout` was cut")
