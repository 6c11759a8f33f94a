"""Loads CSV files into SQLite: `python etl.py FOLDER DATABASE`.

Reading and upserting are safe to repeat, so after a crash they simply are. Appending to the audit
table is not, so it is a mutation, and its check looks for its own key.
"""

import csv
import sqlite3
import sys
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import melra

SCHEMA = """
CREATE TABLE IF NOT EXISTS sales (id TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS loads (key TEXT PRIMARY KEY, rows INTEGER NOT NULL);
"""


@dataclass
class Sale:
    id: str
    amount: Decimal


def connect(database: Path) -> closing[sqlite3.Connection]:
    connection = sqlite3.connect(database, timeout=30)
    connection.executescript(SCHEMA)
    return closing(connection)


@melra.read
def list_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.csv"))


@melra.read(retries=2)
def extract(file: Path) -> list[Sale]:
    with file.open(newline="", encoding="utf-8-sig") as lines:
        return [Sale(row["id"], Decimal(row["amount"])) for row in csv.DictReader(lines)]


@melra.idempotent(retries=2)
def upsert(database: Path, sales: list[Sale]) -> int:
    rows = [(sale.id, int(sale.amount * 100)) for sale in sales]
    with connect(database) as connection, connection:
        connection.executemany("INSERT OR REPLACE INTO sales VALUES (?, ?)", rows)
    return len(rows)


def was_audited(database: Path, rows: int) -> melra.Applied[None] | melra.NotApplied:
    # A transaction dies with its process, so a row that is absent now will never appear.
    with connect(database) as connection:
        found = connection.execute("SELECT 1 FROM loads WHERE key = ?", [melra.step_key()])
        return melra.Applied(None) if found.fetchone() else melra.NotApplied()


@melra.mutation(check=was_audited)
def audit(database: Path, rows: int) -> None:
    with connect(database) as connection, connection:
        connection.execute("INSERT INTO loads VALUES (?, ?)", [melra.step_key(), rows])


@melra.workflow
def load_file(job: tuple[Path, Path]) -> int:
    file, database = job
    return upsert(database, [sale for sale in extract(file) if sale.amount > 0])


@melra.workflow
def etl(folder: Path, database: Path) -> int:
    jobs = [(file, database) for file in list_files(folder)]
    rows = sum(load_file.map(jobs, key=lambda job: job[0].name))
    audit(database, rows)
    return rows


if __name__ == "__main__":
    folder, database = (Path(argument).absolute() for argument in sys.argv[1:])
    with melra.Engine() as engine:
        run = engine.run(etl, folder, database, run_id=f"etl-{folder.name}")
        print(f"{run.result} rows")
