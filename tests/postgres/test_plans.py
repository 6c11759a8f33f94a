"""The server keeps each plan that it made while the tables were small."""

import melra
from tests.support.machine import until

RUNS = 300
_READ = """SELECT indexrelname, idx_scan, idx_tup_read FROM pg_stat_user_indexes
           WHERE schemaname = current_schema"""


@melra.mutation(limit=melra.Limit("planned-step", concurrency=4))
def touch(number: int) -> None:
    pass


@melra.workflow(limit=melra.Limit("planned-run", concurrency=1, key=lambda number: number))
def planned_while_small(number: int) -> None:
    touch(number)


def test_no_statement_reads_more_rows_as_the_store_grows(machine):
    with machine.open_engine() as engine:
        handles = [engine.enqueue(planned_while_small, number) for number in range(RUNS)]
        engine.work()
        assert {handle.wait().status for handle in handles} == {"verified_complete"}

    def read():
        found = {name: (scans, rows) for name, scans, rows in machine.sql(_READ)}
        return found if found["queue_pkey"][0] >= RUNS else None

    assert {name: rows for name, (_, rows) in until(read).items() if rows > 100 * RUNS} == {}
