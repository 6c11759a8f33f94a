"""Running an id that the store knows never begins that run anew, whatever it has lost."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import melra


@pytest.fixture
def charges():
    return []


@pytest.fixture
def finished(engine, charges):
    charge = melra.mutation(name="charge_once")(lambda: charges.append("charged"))
    flow = melra.workflow(name="known")(lambda: charge())
    engine.run(flow, run_id="r")
    return flow


@pytest.mark.both_stores
@pytest.mark.parametrize(
    ("loss", "code"),
    [
        ("DELETE FROM events WHERE stream = 'r'", "log_damaged"),
        ("DELETE FROM streams WHERE id = 'r'", "projection_missing"),
    ],
)
def test_one_that_has_lost_rows_is_refused(machine, engine, finished, charges, loss, code):
    machine.sql(loss)

    with pytest.raises(melra.MelraError) as refusal:
        engine.run(finished, run_id="r")

    assert (refusal.value.code, charges) == (code, ["charged"])


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_one_that_has_ended_is_given_without_its_lock(cluster, database, engine, finished, charges):
    with ThreadPoolExecutor() as pool, psycopg.connect(cluster.url()) as other:
        other.execute(f'SELECT FROM "{database.schema}".streams FOR UPDATE')
        found = pool.submit(engine.run, finished, run_id="r").result(60)

    assert (found.status, charges) == ("verified_complete", ["charged"])
