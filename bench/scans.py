"""Sections that read a whole table."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from typing import NamedTuple

from .limit import discarding_client
from .measure import cpu_seconds, full_scan, interleaved, seconds
from .report import Result, comparison, figure
from .tables import LINEITEM, NARROW, TEXT_HEAVY, Table
from .workbench import Side, Workbench


class Sample(NamedTuple):
    seconds: float
    cpu_seconds: float = 0
    processes: int = 0


def lineitem(bench: Workbench) -> Iterator[Result]:
    return _scan(bench, LINEITEM, time_target=3, cpu_target=6)


def narrow(bench: Workbench) -> Iterator[Result]:
    return _scan(bench, NARROW, time_target=2, cpu_target=2)


def text_heavy(bench: Workbench) -> Iterator[Result]:
    return _scan(bench, TEXT_HEAVY, time_target=2, cpu_target=2)


def _scan(bench: Workbench, table: Table, time_target: float,
          cpu_target: float) -> Iterator[Result]:
    def sample(side: Side) -> Sample:
        cpu, started = cpu_seconds(side.session), time.perf_counter()
        processes = full_scan(side.session, table)
        return Sample(time.perf_counter() - started, cpu_seconds(side.session) - cpu, processes)

    bench.prepare(table)
    contenders: list[Callable[[], Sample]] = [partial(sample, side) for side in bench.sides]
    with discarding_client(bench, table) as discard:
        samples = interleaved(bench.options.runs, [*contenders, lambda: Sample(discard())])
    ours, theirs, limit = (Sample._make(map(median, zip(*each))) for each in samples)

    yield comparison(f"{table.name}: full scan", ours.seconds, theirs.seconds, "s", time_target,
                     f"{table.rows:,} rows; processes: {ours.processes:g}")
    yield Result(f"{table.name}: the limit", ratio=f"{theirs.seconds / limit.seconds:.2f}x",
                 note=f"{figure(limit.seconds, 's')} for a client that discards the rows")
    yield comparison(f"{table.name}: backend CPU per row", ours.cpu_seconds / table.rows * 1e9,
                     theirs.cpu_seconds / table.rows * 1e9, "ns", cpu_target)


def refresh(bench: Workbench) -> Iterator[Result]:
    def sample(side: Side) -> float:
        # Or the WAL of earlier runs would start a checkpoint in the middle of a later one.
        side.session.execute("CHECKPOINT")
        return seconds(partial(side.session.execute, "REFRESH MATERIALIZED VIEW snapshot"))

    bench.prepare(LINEITEM)
    for side in bench.sides:
        side.session.execute("CREATE MATERIALIZED VIEW snapshot WITH (autovacuum_enabled = off)"
                             " AS SELECT * FROM lineitem WITH NO DATA")
    times = bench.compare(sample)
    bench.check_rows("snapshot", LINEITEM.rows)
    for side in bench.sides:
        side.session.execute("DROP MATERIALIZED VIEW snapshot")
    yield comparison("lineitem: REFRESH MATERIALIZED VIEW", *times, "s", 2.5)
