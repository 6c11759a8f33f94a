import json
from collections import Counter

from click.testing import CliRunner

from crash_tests import campaigns
from crash_tests.__main__ import main
from crash_tests.tally import Breach, Tally, Violation


def test_a_violation_is_counted_in_the_table_and_the_json_and_exits_2(monkeypatch):
    broken = Tally(5, 7, 3, Counter(why=1), [Violation(Breach.DUPLICATE, "[b]seed 9")])
    tallies = [("kills", broken), ("races", Tally(2, 2, 2))]
    monkeypatch.setattr(campaigns, "run", lambda *args, **options: tallies)
    done = CliRunner().invoke(main, ["--json"])
    report = json.loads(done.stdout)
    assert done.exit_code == 2
    assert [report[key] for key in ("crashPoints", "duplicates", "completed", "parked")] == [
        9,
        1,
        5,
        1,
    ]
    assert ["duplicates", "1", "0"] in [line.split() for line in done.stderr.splitlines()]
    assert "[b]seed 9" in done.stderr


def test_the_table_of_every_long_campaign_cuts_no_word(monkeypatch):
    tallies = [
        (name, Tally(each.long, each.long, each.long)) for name, each in campaigns.CAMPAIGNS.items()
    ]
    monkeypatch.setattr(campaigns, "run", lambda *args, **options: tallies)
    table = CliRunner().invoke(main, []).output
    assert [name for name in campaigns.CAMPAIGNS if name not in table] == []
    assert "…" not in table


def test_a_long_campaign_is_shared_out_with_no_seed_lost(monkeypatch):
    small = campaigns.CAMPAIGNS["histories"]._replace(long=40)
    monkeypatch.setitem(campaigns.CAMPAIGNS, "histories", small)
    assert dict(campaigns.run(["histories"], 3, long=True, jobs=1)) == {
        "histories": small.run(40, 3)
    }
