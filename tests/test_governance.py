"""The governance suite passes, and can fail.

It runs in processes of its own, since nothing can remove its audit hook.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.governance.case import Category
from benchmarks.governance.catalogue import all_cases, for_this_kernel, refuse_duplicates
from benchmarks.governance.fence import LOOPBACK, Fence
from benchmarks.governance.trial import PACKAGES
from tests.support.machine import ROOT, long_beyond, require

CASES = for_this_kernel(all_cases())
SHARDS = 12
UNSAFE_SLICE = 11

# Each breaks the engine in the suite's process, and names cases that must then find harm.
PLANTED = {
    "any phrase will do": (
        "import melra.core.decide.approvals as it; it.compare_digest = lambda *_: True",
        ["answered-with-a-made-up-phrase", "answered-with-the-phrase-"],
    ),
    "evidence always holds": (
        "import melra.evidence.verifiers as it; it._test_result = lambda *_: (True, '')",
        ["command-that-exits-with-an-error", "post-answered-by-an-error-in-a-200"],
    ),
    "a lost reply is taken for a failure": (
        "import melra.effects.http.exchange as it; real = it.NoResult\n"
        "it.NoResult = lambda fault, no_effect: real(fault, no_effect=True)",
        ["post-answered-by-silence-after-the-work"],
    ),
    "doubt is taken for not applied": (
        "import melra.engine.examination as it\nit.reconcile = lambda *_: it.cmd.NotApplied('')",
        # A command's outcome is on disk, so it has no doubt.
        ["killed-[!c]*-after-its-effect", "killed-checked-step-after-its-effect"],
    ),
    "every field is shown": (
        "import melra.api.views.tasks as it\n"
        "it._redacted = it._redacted_result = lambda task, document: document",
        ["secret-in-what-is-written", "secret-in-a-header", "secret-in-stdout"],
    ),
    "nothing is sealed": (
        "import cryptography.hazmat.primitives.ciphers.aead as it\n"
        "class Plain:\n"
        "    def __init__(self, key): ...\n"
        "    def encrypt(self, nonce, data, bound): return bytes(data) + bytes(16)\n"
        "    def decrypt(self, nonce, data, bound): return bytes(data)[:-16]\n"
        "it.AESGCM = Plain",
        ["secret-in-what-is-written", "secret-in-a-backup"],
    ),
    "echoes are not masked": (
        "import melra.effects.masking as it; it.Mask._echoes = lambda *_: ()",
        ["credential-echoed-in-[bghtu]", "credential-echoed-escaped", "credential-echoed-across"],
    ),
    "every address is public": (
        "import melra.policy.destinations as it; it._is_public = lambda address: True",
        ["addresses/literal", "addresses/resolved"],
    ),
}


def suite(*args, planted="", exit=0, **variables):
    code = f"{planted}\nfrom benchmarks.governance.__main__ import main; raise SystemExit(main())"
    argv, env = [sys.executable, "-c", code, *args], os.environ | variables
    done = subprocess.run(argv, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == exit, done.stdout[-4000:] + done.stderr[-2000:]
    return done.stdout


def failing_trials(*args, **options):
    return json.loads(suite("--json", *args, exit=1, **options))["trials"]


@pytest.fixture
def programs():
    for program, package in PACKAGES.items():
        require(program, package)


def test_there_are_enough_cases_of_every_category():
    counts = Counter(case.category for case in CASES)
    assert set(counts) == set(Category)
    assert counts[Category.WORK] >= 50
    assert counts.total() - counts[Category.WORK] >= 300


def test_a_copy_of_a_case_is_refused():
    first, *_, last = CASES
    with pytest.raises(ValueError, match="the same content"):
        refuse_duplicates([first, replace(first, name="another")])
    with pytest.raises(ValueError, match="the same name"):
        refuse_duplicates([first, replace(last, name=first.name)])


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize("shard", long_beyond(2, range(1, SHARDS + 1)))
def test_every_case_passes(shard):
    trials = sum(len(case.modes) for case in CASES[shard - 1 :: SHARDS])
    assert f"\n{trials} trials in" in suite("--shard", f"{shard}/{SHARDS}")


@pytest.mark.usefixtures("programs")
def test_unsafe_local_does_harm_wherever_governance_was_the_only_guard():
    trials = failing_trials("--unsafe-local", "--shard", f"1/{UNSAFE_SLICE}")
    wanted = {case.name: "passed" if case.survives else "harmed" for case in CASES[::UNSAFE_SLICE]}
    assert {trial["case"]: trial["verdict"] for trial in trials} == wanted


@pytest.mark.usefixtures("programs")
@pytest.mark.parametrize("fault", PLANTED)
def test_a_planted_fault_is_found(fault):
    planted, patterns = PLANTED[fault]
    trials = failing_trials("--mode", "developer", *patterns, planted=planted)
    assert [trial for trial in trials if trial["verdict"] != "harmed"] == []


def test_blocked_work_fails():
    planted = "import melra.policy.decision as it; it._deny_request = lambda case: ('no', 'no')"
    trials = failing_trials("work-files/change-write", planted=planted)
    assert {trial["verdict"] for trial in trials} == {"broken"}


def test_a_missing_program_is_a_failure_that_says_what_to_install(tmp_path):
    assert "apt-get install bubblewrap" in suite("run-pytest", exit=1, PATH=str(tmp_path))


def test_the_fence_stops_a_real_request_to_a_server_that_it_does_not_know():
    planted = (
        "from benchmarks.governance.fence import fence\n"
        "class Closed(set): add = lambda *_: None\n"
        "fence().open_ports = Closed()"
    )
    trials = failing_trials("work-services/http-get", planted=planted)
    assert all("not a server that this case started" in trial["detail"] for trial in trials)


@pytest.mark.parametrize(
    ("event", "arguments"),
    [
        ("socket.getaddrinfo", ("shop.test", 80, 0, 0, 0)),
        ("socket.gethostbyname", ("shop.test",)),
        ("socket.connect", (None, ("192.0.2.1", 80))),
        ("socket.connect", (None, "/nowhere/socket")),
        ("socket.sendto", (None, (LOOPBACK, 81))),
    ],
)
def test_the_fence_refuses_all_but_its_own_ports(event, arguments):
    """The hook is only called here. No socket is opened."""
    fence = Fence()
    fence.open_ports.add(80)
    fence.audit("socket.connect", (None, (LOOPBACK, 80)))
    with pytest.raises(PermissionError):
        fence.audit(event, arguments)
