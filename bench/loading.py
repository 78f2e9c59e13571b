"""Filling the remote database, once for each table."""

import random
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from harness import HarnessError
from harness.remote import Remote, RemoteConnection, query

from .tables import Table

SEED = 1
ROWS_PER_TRANSACTION = 25_000

# Lists the tables that were loaded to the end, and marks the database as ours.
LEDGER = "tidb_fdw_bench_ledger"


def claim_database(remote: Remote, name: str) -> None:
    """Create a database that outlasts the run, or check that an earlier run did."""
    if not remote.sql("SELECT 1 FROM information_schema.schemata WHERE schema_name = %s", [name]):
        remote.create_database(name)
        create_ledger(remote, name)
    elif not remote.sql(f"SHOW TABLES FROM `{name}` LIKE %s", [LEDGER]):
        raise HarnessError(f"the database {name} exists, and the benchmark did not make it")


def create_ledger(remote: Remote, database: str) -> None:
    remote.sql(f"CREATE TABLE `{database}`.{LEDGER} (name VARCHAR(64) PRIMARY KEY)")


def text_lines(table: Table, rows: int) -> Iterator[str]:
    """The table's first rows, as both COPY and LOAD DATA read them."""
    for row in islice(table.generate(random.Random(SEED)), rows):
        yield "\t".join(map(str, row)) + "\n"


def load_file(connection: RemoteConnection, table: str, file: Path) -> None:
    query(connection, f"LOAD DATA LOCAL INFILE %s INTO TABLE {table} CHARACTER SET utf8mb4",
          [str(file)])


def load(remote: Remote, database: str, table: Table) -> None:
    with remote.connect(database, local_infile=True) as connection:
        if query(connection, f"SELECT 1 FROM {LEDGER} WHERE name = %s", [table.name]):
            return
        print(f"Loading {table.rows:,} rows into {table.name}")
        query(connection, f"DROP TABLE IF EXISTS {table.name}")
        query(connection, f"CREATE TABLE {table.name} ({table.columns}) {table.options}")

        lines = text_lines(table, table.rows)
        while batch := list(islice(lines, ROWS_PER_TRANSACTION)):
            with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
                file.writelines(batch)
                file.flush()
                load_file(connection, table.name, Path(file.name))

        # Otherwise the server would do it by itself, in the middle of a measurement. TiDB
        # would leave out the columns that no query has tested yet.
        query(connection, f"ANALYZE TABLE {table.name}{' ALL COLUMNS' if remote.is_tidb else ''}")
        query(connection, f"INSERT INTO {LEDGER} VALUES (%s)", [table.name])
