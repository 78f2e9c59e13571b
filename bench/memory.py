"""The section that watches a backend's size during a scan."""

from collections.abc import Iterator

from .measure import full_scan, memory_bytes
from .report import Result, figure, verdict
from .tables import LARGE_LINEITEM, LINEITEM, Table
from .workbench import Workbench

TARGET_MB = 32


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
