from benchmarks import batch
from benchmarks.bench import Bench


def test_both_sides_of_the_batch_send_the_same_requests(tmp_path):
    for side in ("melra", "httpx"):
        found = batch.measure(Bench(directory=tmp_path), 3, side, 2, True)
        assert (found["users"], found["POST"], found["GET"]) == (3, 3, 3)
