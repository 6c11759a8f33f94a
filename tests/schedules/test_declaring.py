"""What is refused, and where."""

from datetime import datetime, timedelta

import pytest

import melra
from melra.engine import schedules
from tests.support.documents import definition, file, node


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "give either `cron`"),
        ({"cron": "0 2 * * *", "every": 5}, "give either `cron`"),
        ({"cron": "61 2 * * *"}, "has a bad minute"),
        ({"cron": "0 0 31 2 *"}, "has a bad day-of-month"),
        ({"cron": "* * */20 * 1L"}, "never comes"),
        ({"cron": "* * * * * *"}, "needs five fields"),
        ({"cron": ""}, "needs five fields"),
        ({"cron": 300}, "For an interval, use `every`"),
        ({"cron": "@daily", "zone": "europe/pariss"}, "The nearest is 'Europe/Paris'"),
        ({"cron": "@daily", "zone": "Europe"}, "is not a time zone"),
        ({"cron": "@daily", "zone": "../zones"}, "is not a time zone"),
        ({"cron": "@daily", "zone": "localtime"}, "the same on every host"),
        ({"cron": "@daily", "zone": None}, "must be a zone's name"),
        ({"every": 60, "zone": "Europe/Paris"}, "does nothing for `every`"),
        ({"every": 0}, "from 1 second"),
        ({"every": 1.5}, "whole seconds"),
        ({"every": True}, "whole seconds"),
        ({"every": float("inf")}, "whole seconds"),
        ({"every": timedelta(days=367)}, "366 days"),
        ({"every": 1, "missed": "some"}, "'latest', 'all' or 'none'"),
        ({"every": 1, "overlap": "no"}, "True or False"),
        ({"cron": print}, "say when"),
    ],
)
def test_a_bad_option_is_refused_where_it_is_declared(options, said):
    with pytest.raises(melra.UsageError, match=said):
        melra.schedule(**options)


def test_only_a_workflow_that_takes_just_its_time_can_be_scheduled():
    def declared(function, **options):
        return melra.schedule(every=timedelta(hours=1))(melra.workflow(**options)(function))

    for unfit in (lambda: None, lambda at, other: None, lambda *, at: None):
        with pytest.raises(melra.UsageError, match=r"Write it as unfit\(at: datetime\)"):
            declared(unfit, name="unfit")
    with pytest.raises(melra.UsageError, match="up to 179"):
        declared(lambda at: None, name="n" * 180)
    with pytest.raises(melra.UsageError, match=r"right above @melra\.workflow"):
        melra.schedule(every=1)(lambda at: None)
    with pytest.raises(melra.UsageError, match="is a method"):

        class Job:
            @melra.schedule(every=1)
            @melra.workflow
            def scheduled_method(self, at: datetime) -> None: ...

    assert schedules.loaded() == {}
    fit = declared(lambda at, other=1: None, name="fit")
    with pytest.raises(melra.UsageError, match="has a schedule already"):
        melra.schedule(every=5)(fit)


def test_a_workflow_that_is_declared_again_with_no_schedule_has_none():
    melra.schedule(every=1)(melra.workflow(name="cell")(lambda at: None))
    assert list(schedules.loaded()) == ["cell"]
    melra.workflow(name="cell")(lambda at: None)
    assert schedules.loaded() == {}


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({}, "schedule: is missing"),
        ({"schedule": {"cron": "0 25 * * *"}}, "schedule.cron: '0 25 * * *' has a bad hour"),
        ({"schedule": {"cron": "@daily", "zone": "Paris"}}, "schedule.zone: 'Paris' is not a"),
        ({"schedule": {"every": 1}, "name": "two words"}, "name: begins the id"),
        ({"schedule": {"every": 1}, "inputs": {"who": {}}}, "inputs.who: needs a default"),
        ({"schedule": {"every": 1}, "inputs": {"at": {"type": "integer"}}}, "make it a string"),
    ],
)
def test_a_worker_does_not_start_with_a_file_that_it_could_not_fire(machine, more, said):
    path = machine.save(definition(node("look", file("stat", "a"))) | {"name": "report"} | more)
    assert said in machine.error("worker", "--schedule", path)
    assert machine.melra("schedule", "list") == {"schedules": []}


def test_two_files_cannot_share_a_name(machine):
    one = definition(node("look", file("stat", "a"))) | {"name": "twin", "schedule": {"every": 1}}
    flags = ["--schedule", machine.save(one), "--schedule", machine.save(one)]
    assert "each have a schedule named twin" in machine.error("worker", *flags)
