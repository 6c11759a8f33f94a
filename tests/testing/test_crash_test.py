"""`melra.testing.crash_test` finds each kind of fault, and none where there is none."""

import os

import pytest

import melra
from melra.testing import copies, crash_test
from tests.testing import flows


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("MELRA_HOME", str(tmp_path / "home"))
    for name in ("MELRA_WORKSPACE", "MELRA_POLICY"):
        monkeypatch.delenv(name, raising=False)
    return work


def found(report):
    return [(finding.kind, finding.node) for finding in report.findings]


def test_a_sound_step_completes_everywhere_though_its_keys_times_and_paths_vary(workspace):
    report = crash_test(flows.one, "keyed", real_effects=True)
    assert report.completed == report.crash_points == report["crashPoints"] >= 8
    assert (report.findings, report.parks, report.not_compared, report.untried) == ([], [], [], 0)
    assert not os.listdir(workspace)
    assert not (workspace.parent / "home").exists()


@pytest.mark.parametrize(
    ("step", "kind", "says"),
    [
        ("appends", "not_repeatable", "./ledger has `a` twice, not once"),
        ("tokens", "not_repeatable", "./ledger has 1 more of its lines"),
        ("peeks", "not_repeatable", "marked as a read"),
        ("creates", "not_repeatable", 'status has `"failed"`'),
        ("denies", "check_lies", "said NotApplied"),
        ("affirms", "check_lies", "./ledger is missing"),
        ("misreports", "check_lies", 'the result has `"other"` in place of `"a"`'),
    ],
)
def test_a_faulty_step_is_named_with_what_went_wrong(step, kind, says):
    report = crash_test(flows.one, step, real_effects=True, max_points=3)
    assert found(report) == [(kind, f"{step}#1")]
    assert says in report.findings[0].detail


@pytest.mark.parametrize(
    ("workflow", "kind"),
    [
        (flows.random_argument, "body_not_deterministic"),
        (flows.random_result, "body_not_deterministic"),
        (flows.works_in_its_body, "outcome_differs"),
        (flows.leans_on_memory, "resume_fails"),
    ],
)
def test_a_faulty_body_is_found(workflow, kind):
    assert kind in {each.kind for each in crash_test(workflow, real_effects=True).findings}


def test_parking_is_counted_and_explained_and_is_no_finding():
    report = crash_test(flows.one, "unchecked", real_effects=True)
    assert report.findings == []
    assert 0 < report.parked == report.crash_points - report.completed
    assert [(park.node, "`check`" in park.detail) for park in report.parks] == [
        ("unchecked#1", True)
    ]


def test_an_undo_with_no_check_parks():
    report = crash_test(flows.gives_up, real_effects=True)
    assert (report.findings, [park.node for park in report.parks]) == ([], ["undoable#1:undo"])
    assert (report.status, report.error) == (
        "failed",
        "workflow_failed: the workflow failed itself",
    )


def test_the_order_of_concurrent_writes_is_no_difference():
    report = crash_test(flows.fans_out, real_effects=True, max_points=8)
    assert (report.crash_points, report.completed, report.findings) == (8, 8, [])
    assert report.untried > 0


def test_a_database_is_compared_by_its_rows():
    report = crash_test(flows.one, "upserts", real_effects=True, max_points=3)
    assert (report.findings, report.not_compared) == ([], [])


def test_what_varies_with_no_crash_is_reported_as_not_compared():
    report = crash_test(flows.one, "rolls", real_effects=True, max_points=3)
    assert (report.findings, report.not_compared) == ([], ["the numbers in ./a"])


def test_long_timers_are_skipped_and_approvals_and_answers_given():
    report = crash_test(flows.waits, real_effects=True, answers={"which": "b"})
    assert (report.completed, report.findings) == (report.crash_points, [])


def test_observe_sees_a_world_beyond_the_files(tmp_path, monkeypatch):
    monkeypatch.setenv("REMOTE", str(remote := tmp_path / "remote"))

    def take():
        lines = remote.read_text().split()
        remote.unlink()
        return lines

    report = crash_test(flows.one, "appends", setup=flows.install_remote, observe=take)
    assert found(report) == [("not_repeatable", "appends#1")]
    assert '`observe` saw has `["a", "a"]`' in report.findings[0].detail


def test_a_link_into_the_workspace_leads_to_the_copy(workspace):
    (workspace / "real").write_text("")
    (workspace / "ledger").symlink_to(workspace / "real")
    assert found(crash_test(flows.one, "appends", real_effects=True, max_points=2))
    assert (workspace / "real").read_text() == ""


@pytest.mark.parametrize(
    ("workflow", "options", "code", "says"),
    [
        (flows.fans_out, {"real_effects": False}, "crashtest_not_allowed", "real_effects=True"),
        (flows.fans_out, {"setup": lambda: None}, "crashtest_code_not_importable", "top level"),
        (flows.fans_out, {"setup": flows.broken_setup}, "crashtest_setup_failed", "no fakes today"),
        (flows.fans_out, {"max_points": 0}, "option_invalid", "max_points"),
        (flows.waits, {}, "crashtest_run_waits", "answers="),
        (flows.has_a_typo, {}, "workflow_bug", "KeyError"),
    ],
)
def test_what_cannot_be_tested_is_refused_with_the_remedy(workflow, options, code, says):
    with pytest.raises(melra.MelraError) as refused:
        crash_test(workflow, **{"real_effects": True, **options})
    assert refused.value.code == code
    assert says in refused.value.message


def test_a_huge_workspace_is_refused_but_an_environment_in_it_does_not_count(workspace):
    (workspace / "env").mkdir()
    with open(workspace / "env" / "big", "wb") as sparse:
        sparse.truncate(copies.MAX_BYTES + 1)
    with pytest.raises(melra.UsageError, match="smaller workspace"):
        crash_test(flows.fans_out, real_effects=True)
    (workspace / "env" / "pyvenv.cfg").touch()
    assert crash_test(flows.fans_out, real_effects=True, max_points=2).crash_points == 2


@pytest.mark.long
def test_a_trial_takes_back_the_permits_of_its_dead_process_and_skips_a_rates_wait():
    report = crash_test(flows.limited, real_effects=True)
    assert report.completed == report.crash_points >= 30
    assert (report.findings, report.parks, report.untried) == ([], [], 0)
