"""The sections that watch a backend's size, during a scan and during a load."""

import shutil
from collections.abc import Iterator
from functools import partial

import psycopg

from harness import HarnessError
from harness.database import Database, fresh_database
from harness.remote_servers import TIDB, scratch_remote

from .measure import full_scan, memory_bytes, seconds
from .report import Result, figure, verdict
from .tables import LARGE_LINEITEM, LINEITEM, Table
from .workbench import Workbench

TARGET_MB = 32
LOAD_TARGET_MB = 64

TRANSACTION_BYTES = 20_000_000
ROW_BYTES = 400
ROWS_AT_LIMIT = TRANSACTION_BYTES // ROW_BYTES
# Made on the fly, as a local table's pages would count towards the backend's size.
LOAD = (f"INSERT INTO big SELECT n, rpad('', {ROW_BYTES}, md5(n::text))"
        " FROM (SELECT generate_series(1, {}) AS n) AS numbers")


def growth(bench: Workbench) -> Iterator[Result]:
    for table in (LINEITEM, LARGE_LINEITEM):
        work = f"backend growth at {table.rows:,} rows"
        if table is LARGE_LINEITEM and not bench.options.large:
            yield Result(work, note="not measured without --large")
            continue
        bench.prepare(table)
        default = _megabytes(bench, "tidb_fdw", table)
        alone = _megabytes(bench, "tidb_fdw", table, workers=False)
        worst = max(default, alone)
        yield Result(work, figure(worst, "MB"), figure(_megabytes(bench, "mysql_fdw", table), "MB"),
                     target=verdict(f"<= {TARGET_MB} MB", worst <= TARGET_MB),
                     note=f"default plan {figure(default, 'MB')}; no workers {figure(alone, 'MB')}")


def _megabytes(bench: Workbench, schema: str, table: Table, workers: bool = True) -> float:
    """A new backend's peak resident size, less its size before it loaded the wrapper."""
    with bench.connect(schema) as session:
        if not workers:
            session.execute("SET max_parallel_workers_per_gather = 0")
        before = memory_bytes(session, "VmRSS")
        full_scan(session, table)
        return (memory_bytes(session, "VmHWM") - before) / 1e6


def chunked_load(bench: Workbench) -> Iterator[Result]:
    """On a TiDB of its own, since the limit is fixed when a server starts."""
    work = "backend growth, loading 10x the transaction limit"
    if not shutil.which(TIDB):
        yield Result(work, note=f"not measured without {TIDB} on PATH")
        return

    rows = 10 * ROWS_AT_LIMIT
    with (scratch_remote(TIDB, transaction_bytes=TRANSACTION_BYTES) as server,
          fresh_database(bench.servers.postgres, server) as db):
        db.remote_sql("CREATE TABLE big (id INT PRIMARY KEY, body TEXT NOT NULL)")
        db.import_tables()
        _check_limit(db)

        session = db.connect()
        before = memory_bytes(session, "VmRSS")
        session.execute(f"SET tidb_fdw.commit_rows = {ROWS_AT_LIMIT // 5}")
        elapsed = seconds(partial(session.execute, LOAD.format(rows)))
        grown = (memory_bytes(session, "VmHWM") - before) / 1e6
        if db.remote_sql(f"SELECT COUNT(*), SUM(body = RPAD('', {ROW_BYTES}, MD5(id))), MAX(id)"
                         " FROM big") != [(rows, rows, rows)]:
            raise HarnessError("the chunked load did not store the rows it was given")

    yield Result(work, figure(grown, "MB"),
                 target=verdict(f"<= {LOAD_TARGET_MB} MB", grown <= LOAD_TARGET_MB),
                 note=f"{rows * ROW_BYTES / 1e6:g} MB in {figure(elapsed, 's')}")


def _check_limit(db: Database) -> None:
    """A tenth of the load must already be too much for one transaction."""
    try:
        db.sql(LOAD.format(ROWS_AT_LIMIT))
    except psycopg.Error as error:
        if "commit_rows" not in (error.diag.message_hint or ""):
            raise
    else:
        raise HarnessError("TiDB's transaction limit is not in force")
