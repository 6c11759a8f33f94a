"""The times of a timing, above all around changes of the clock."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from melra.core.schedules import Timing
from melra.spec import cron

HOUR, MINUTE = 3_600_000, 60_000


def at(text):
    return cron.time_of(datetime.fromisoformat(text).replace(tzinfo=UTC))


def between(text, zone, after, through):
    timing = Timing(text, None, zone)
    found = list(cron.times(timing, (after, through)))
    assert list(cron.times(timing, (after, through), newest_first=True)) == found[::-1]
    return found


# A zone, one of its changes in UTC, and a daily time that it skips or repeats.
SKIPS = [
    ("Europe/Paris", "2026-03-29T01:00", "30 2"),
    ("America/New_York", "2026-03-08T07:00", "0 2"),
    ("Australia/Lord_Howe", "2025-10-04T15:30", "15 2"),
    ("America/Santiago", "2025-09-07T04:00", "0 0"),
    ("America/Nuuk", "2025-03-30T01:00", "30 23"),
    ("Antarctica/Troll", "2025-03-30T01:00", "0 2"),
]
# With when the clock first shows that time.
REPEATS = [
    ("Europe/Paris", "2025-10-26T01:00", "30 2", "2025-10-26T00:30"),
    ("America/New_York", "2025-11-02T06:00", "0 1", "2025-11-02T05:00"),
    ("Australia/Lord_Howe", "2026-04-04T15:00", "45 1", "2026-04-04T14:45"),
    ("America/Santiago", "2026-04-05T03:00", "30 23", "2026-04-05T02:30"),
    ("America/Havana", "2025-11-02T05:00", "0 0", "2025-11-02T04:00"),
]
CHANGES = [each[:2] for each in (*SKIPS, *REPEATS)]


@pytest.mark.parametrize(
    ("zone", "change", "daily", "fires"), [*((*each, each[1]) for each in SKIPS), *REPEATS]
)
def test_a_daily_time_fires_once_wherever_one_starts_to_look(zone, change, daily, fires):
    text, change, fires = f"{daily} * * *", at(change), at(fires)
    days = between(text, zone, change - 60 * HOUR, change + 60 * HOUR)
    assert len(days) == 5
    assert days[2] == fires
    for start in range(change - 3 * HOUR, change + 3 * HOUR, 5 * MINUTE):
        assert cron.next_time(Timing(text, None, zone), start) == days[2 if start < fires else 3]


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@pytest.mark.parametrize(
    ("text", "shows"),
    [
        ("*/15 * * * *", lambda wall: wall.minute % 15 == 0),
        ("0 * * * *", lambda wall: wall.minute == 0),
        ("*/20 0-3 * * *", lambda wall: wall.minute % 20 == 0 and wall.hour <= 3),
        ("*/10 3 * * *", lambda wall: wall.minute % 10 == 0 and wall.hour == 3),
    ],
)
def test_a_time_with_a_star_fires_whenever_the_clock_shows_it(zone, change, text, shows):
    after, through = at(change) - 26 * HOUR, at(change) + 26 * HOUR
    instants = range(after + 5 * MINUTE, through + 1, 5 * MINUTE)
    shown = [each for each in instants if shows(cron.moment(each).astimezone(ZoneInfo(zone)))]
    assert between(text, zone, after, through) == shown


def test_times_that_one_change_skips_together_fire_once():
    change = at("2026-03-29T01:00")
    found = between("0,30 2,3 * * *", "Europe/Paris", change - HOUR, change + HOUR)
    assert found == [change, change + 30 * MINUTE]


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu"])
@pytest.mark.parametrize(("hour", "minute"), [(0, 0), (23, 59)])
def test_no_rare_time_is_jumped_over_far_from_utc(zone, hour, minute):
    found = between(f"{minute} {hour} 29 2 *", zone, at("2001-01-01"), at("2021-01-01"))
    years = range(2004, 2021, 4)
    assert found == [
        cron.time_of(datetime(year, 2, 29, hour, minute, tzinfo=ZoneInfo(zone))) for year in years
    ]


def test_an_interval_is_counted_from_the_epoch():
    every = timedelta(minutes=7) // timedelta(milliseconds=1)
    assert list(cron.times(Timing(None, every, "UTC"), (every, 3 * every))) == [
        2 * every,
        3 * every,
    ]
    assert cron.next_time(Timing(None, every, "UTC"), 10 * every + 1) == 11 * every
