"""The measuring tools work, at tiny sizes and with no peers. No speed is asserted."""

import json
import socket
import time
from xml.etree import ElementTree

import pytest

from benchmarks import crashes, peers, queues, serving, talking
from benchmarks.bench import Bench, parser_for, stored_bytes
from benchmarks.comparison import FORMS, LIMIT, OURS, Entry, compare, fastest_ways, rows_of
from benchmarks.crowd import table as crowd
from benchmarks.inside import PLANNING
from benchmarks.relay import Relay
from benchmarks.report import Limit, at_least, at_most, print_limits, print_table
from benchmarks.work import check_result

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def bench(tmp_path):
    return Bench(directory=tmp_path)


@pytest.fixture
def results():
    rates = {OURS: [900, 1200, 9000], "A&B": [400], "C": [100], LIMIT: [4800]}
    seconds = {OURS: [0.5], "A&B": [2.0], "C": [1.0]}
    return {
        "machine": {"system": "Linux", "cores": 2},
        "versions": {"ours": {"melra": "1"}},
        "settings": {},
        "rounds": 3,
        "methods": [{"shape": "chain", "contender": "C", "way": "w", "syncs_per_step": None}],
        "rows": [
            compare(FORMS["chain"], "Chain", "steps/s", rates, 2.5, 4),
            compare(FORMS["chain-async"], "Chain", "steps/s", rates | {OURS: [600]}, 1.5, 4),
            compare(FORMS["start-up"], "Up", "s", seconds, 2.5, 4),
        ],
    }


def test_the_chain_of_transactions_leaves_a_row_for_each_step(bench):
    work = {"contender": "ours_transactions", "shape": "chain", "way": "connection", "size": 2}
    assert bench.measure("timed", **work)["seconds"] > 0


def test_a_queue_is_drained_by_a_worker_in_another_process(bench):
    assert queues.with_workers(bench, None, 1, "drain", "ours", next(iter(queues.WAYS)), 2) > 0


@pytest.mark.parametrize("way", ["plain", pytest.param("async", marks=pytest.mark.long)])
@pytest.mark.parametrize(
    "name",
    [
        *("children", "trips_apart", "tokens", "loop", "history"),
        *(pytest.param(name, marks=pytest.mark.long) for name in ("trips", "paced")),
    ],
)
def test_runs_that_talk_give_right_results_and_the_figure_that_is_judged(bench, name, way):
    row = talking.rows_for(talking.parser().parse_args(["--per-history=2"]))[name]
    assert talking.sampled(row, 3, None, (bench, "ours", way))[row.judged or "ms to load"] > 0


def test_a_backlog_of_one_key_lets_another_key_in(bench):
    with queues.filled(bench, None, size=3, keys=1) as take:
        assert take(2)["stranger"] > 0


@pytest.mark.parametrize(
    ("contender", "shape", "delay"),
    [("ours", "fan_out", 0.001), ("definitions", "fan_out", 0), ("definitions", "runs", 0)],
)
def test_a_measurement_does_its_work_in_a_store_of_its_own(bench, contender, shape, delay):
    work = {"contender": contender, "shape": shape, "way": "mutations", "size": 2}
    with bench.folder() as folder:
        found = bench.measure_in(folder, "timed", **work, sync_delay_seconds=delay)
        assert stored_bytes(folder) > 0
    assert found.keys() == {"seconds", "megabytes", "warm_megabytes"}
    assert not folder.exists()


@pytest.mark.parametrize(
    ("contender", "shape", "skipped"),
    [("ours", "chain", [PLANNING]), ("ours", "runs", [PLANNING]), ("definitions", "fan_out", [])],
)
def test_every_stage_of_the_profile_is_one_that_a_step_still_passes(
    bench, contender, shape, skipped
):
    found = bench.measure("staged", contender=contender, shape=shape, size=4)
    assert [stage for stage, seconds in found["stages"].items() if not seconds] == skipped
    assert sum(found["stages"].values()) < found["busy"]


def test_rows_are_measured_alone_and_without_peers(tmp_path):
    names = ["chain-async", "map-async", "runs-start", "runs-async", "start-up-policy"]
    targets = {name: peers.TARGETS[name] for name in names}
    rows = rows_of(Bench(scale=0.001, directory=tmp_path), targets, others=[])
    assert [(row["form"], row["ratio"]) for row in rows] == [(FORMS[n].label, None) for n in names]


def test_a_peer_does_a_shape_its_fastest_way_and_once_for_all_our_forms(bench):
    measured = []

    def measure(entry):
        measured.append((entry.name, entry.contender))
        return {"reads": 4, "mutations": 2}[entry.way]

    peer = fastest_ways("P", "ours", bench, ["fan_out"], measure)
    assert list(peer) == [Entry("P", "fan_out", "ours", "reads", bench)]
    measured.clear()
    rows = rows_of(bench, {"map": (0.5, 1), "map-async": (1, 2)}, peer, measure)
    assert [(row["ratio"], row["holds"]) for row in rows] == [(0.5, True), (0.5, False)]
    assert measured == [(OURS, "ours"), (OURS, "ours_async"), ("P", "ours")]


def test_the_relay_holds_back_a_reply_and_passes_on_a_close():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Relay(listener.getsockname()[1], 0.05) as relay,
        socket.create_connection(("127.0.0.1", relay.port), timeout=30) as client,
    ):
        client.sendall(b"?")
        with listener.accept()[0] as server:
            assert server.recv(1) == b"?"
            began = time.monotonic()
            server.sendall(b"!")
        assert client.recv(1) == b"!"
        assert time.monotonic() - began >= 0.05
        assert client.recv(1) == b""


def test_a_wave_of_writes_leaves_its_files(bench):
    work = {"contender": "definitions", "shape": "fan_out", "way": "writes in a wave", "size": 2}
    with bench.folder() as folder:
        bench.measure_in(folder, "timed", **work)
        assert sorted(path.read_text() for path in folder.glob("2-*.out")) == ["1", "2"]


@pytest.mark.long
def test_reads_are_timed_during_each_long_advance(tmp_path):
    limits = serving.long_advance(Bench(scale=0.02, directory=tmp_path))
    assert [limit.measured > 0 for limit in limits] == [True] * 4


def test_a_killed_pipeline_with_a_check_completes_with_no_duplicate(bench):
    trial = crashes.kill_and_recover(bench, 0.015, length=8, contender="ours", kind="checked")
    assert (trial.duplicates, trial.completed) == (0, True)


@pytest.mark.parametrize(("mutations", "faults"), [("confirm", 0), ("deny", 3)])
def test_the_load_on_a_server_counts_what_went_wrong(tmp_path, monkeypatch, mutations, faults):
    (policy := tmp_path / "policy.json").write_text(json.dumps({"mutations": mutations}))
    monkeypatch.setattr(serving, "GOVERNED", ["env", f"MELRA_POLICY={policy}", *serving.GOVERNED])
    *counts, growth, _ = serving.under_load(Bench(scale=6 / serving.TASKS, directory=tmp_path))
    assert [limit.measured for limit in counts] == [faults] * 3
    assert growth.measured >= 1


def test_each_governed_call_is_timed_beside_an_ungoverned_one(tmp_path):
    rows = serving.cost_of_governing(Bench(scale=0.001, directory=tmp_path))
    assert [(len(before), len(after)) for _, before, after in rows] == [(1, 1)] * 3


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("asleep", {"runs": 3, "body": "plain", "seconds": 0.01}),
        ("asking", {"runs": 3, "body": "async", "seconds": 0.01}),
    ],
)
def test_a_waiting_crowd_is_measured_once_it_has_settled(bench, name, case):
    (found,) = crowd.measure(bench, name, **case, settle_seconds=0)
    assert found["percent"] >= 0
    assert found["threads"] > found["more_threads"]


@pytest.mark.parametrize(
    ("body", "reply", "has_worker"), [("async", "answer", False), ("plain", "approval", True)]
)
def test_a_reply_is_timed_up_to_the_step_after_it(bench, body, reply, has_worker):
    case = {"body": body, "reply": reply, "has_worker": has_worker, "history": 1, "samples": 2}
    (found,) = crowd.measure(bench, "after_a_reply", **case)
    assert [delay > 0 for delay in found["delays"]] == [True, True]


@pytest.mark.parametrize(
    ("part", "figures"),
    [
        ("inside", 3),
        ("behind", 2),
        ("failed", 1),
        ("large", 5),
        pytest.param("waiting", 8, marks=pytest.mark.long),
        pytest.param("replies", 16, marks=pytest.mark.long),
    ],
)
def test_a_row_of_the_crowd_has_a_figure_for_each_case(tmp_path, part, figures):
    row = crowd.PARTS[part](Bench(scale=0.001, directory=tmp_path))
    assert len({(case, limit.what) for case, limit, _ in row.figures}) == figures


@pytest.mark.parametrize(("is_binding", "verdict"), [(True, "BROKEN"), (False, "missed")])
def test_a_row_of_the_crowd_is_as_good_as_its_worst_case(
    bench, monkeypatch, capsys, is_binding, verdict
):
    limits = [at_most("ms", 1, 5), Limit("MB", 9, 8, is_binding=is_binding), at_most("ms", 4, 5)]
    row = crowd.Row("Some work", [crowd.Figure("A case", limit) for limit in limits])
    monkeypatch.setitem(crowd.PARTS, "some", lambda bench: row)
    assert crowd.report(bench, ["some"]) is not is_binding
    assert f"| Some work | 4 ms, 9 MB |    5, 8 | {verdict}: MB |" in capsys.readouterr().out


def test_a_wrong_result_or_a_failed_process_stops_the_tool(bench):
    with pytest.raises(SystemExit, match="wrong result"):
        check_result("runs", 2, [3, 3])
    with pytest.raises(SystemExit, match="unheard_of"):
        bench.measure("ways", contender="unheard_of")


def test_rounds_are_interleaved():
    order = []
    Bench(rounds=2).interleaved("abc", order.append)
    assert "".join(order) == "abcbca"


def test_ratios_are_of_medians_against_the_fastest_peer(results):
    verdicts = [(row["fastest_peer"], row["ratio"], row["holds"]) for row in results["rows"]]
    assert verdicts == [("A&B", 3, True), ("A&B", 1.5, True), ("C", 2, False)]


def test_one_result_gives_the_table_the_json_and_the_chart(results, tmp_path, capsys):
    peers.publish(results, tmp_path / "out.json", tmp_path / "out.svg")
    printed = capsys.readouterr().out
    assert "1,200 (900 to 9,000)" in printed
    assert "BROKEN  Up, no policy file, against C: 2.00, at least 2.5" in printed
    assert json.loads((tmp_path / "out.json").read_text()) == results
    bars = ElementTree.parse(tmp_path / "out.svg").iter(f"{SVG}rect")
    assert [round(float(bar.get("width"))) for bar in bars] == [110, 55, 37, 9, 440, 110, 440, 220]

    peers.publish(results, peers.STDOUT)
    assert json.loads(capsys.readouterr().out) == results


def test_a_table_is_aligned_markdown(capsys):
    print_table("T", ["Work", "n"], [["a", 1234.5678], ["b", 0.5]])
    lines = capsys.readouterr().out.splitlines()[2:6]
    assert lines == ["| Work |     n |", "| ---- | ----: |", "| a    | 1,235 |", "| b    |  0.50 |"]


def test_one_broken_limit_fails_the_whole():
    assert print_limits([at_least("a", 2, 2), at_most("b", 2, 2)])
    assert not print_limits([at_least("a", 3, 2), at_most("b", 3, 2)])


@pytest.mark.parametrize(
    ("unchecked", "checked", "holds"),
    [
        ((0, 5, True), (0, 0, False), True),
        ((1, 0, False), (0, 0, False), False),
        ((0, 1, False), (0, 0, False), False),
        ((0, 0, False), (0, 5, True), False),
    ],
)
def test_a_duplicate_a_missing_effect_or_parking_despite_a_check_fails(unchecked, checked, holds):
    trials = {
        crashes.UNCHECKED: [crashes.Trial(*unchecked, seconds=1)],
        crashes.CHECKED: [crashes.Trial(*checked, seconds=1)],
    }
    assert crashes.print_trials(trials, seed=1) is holds


@pytest.mark.parametrize("option", ["--scale=0", "--scale=nan", "--rounds=1.5", "--dir=/no/such"])
def test_a_bad_option_is_refused_by_name(option, capsys):
    with pytest.raises(SystemExit):
        parser_for("", rounds=1).parse_args([option])
    assert f"argument {option.partition('=')[0]}:" in capsys.readouterr().err
