"""The section that scans through a relay. On a cluster too, one connection is the ceiling."""

import time
from collections.abc import Iterator
from functools import partial
from statistics import median
from typing import NamedTuple

from harness.relay import Relay

from .measure import full_scan, interleaved
from .report import Result, figure, verdict
from .tables import LINEITEM
from .workbench import Workbench

PROCESSES = 4
TARGET = 3.3
MOST_RUNS = 3  # they are long, and the cap keeps them steady


class Sample(NamedTuple):
    seconds: float
    processes: int
    connections: int


def processes(bench: Workbench) -> Iterator[Result]:
    def sample(wanted: int) -> Sample:
        """In a new session, so that the leader's connections are counted too."""
        with bench.connect("relayed") as session:
            session.execute(f"SET max_parallel_workers_per_gather = {wanted - 1};"
                            " SET tidb_fdw.streams = 1")
            before, started = relay.connections, time.perf_counter()
            used = full_scan(session, LINEITEM)
            return Sample(time.perf_counter() - started, used, relay.connections - before)

    bench.prepare(LINEITEM)
    with Relay(bench.servers.remote) as relay:
        bench.create_server("relayed", relay.endpoint)
        bench.db.import_tables(LINEITEM.name, server="relayed", into="relayed")
        sample(PROCESSES)  # warms up, before the cap makes that slow
        relay.bandwidth = bench.options.bandwidth * 1e6
        one, many = interleaved(min(bench.options.runs, MOST_RUNS),
                                [partial(sample, 1), partial(sample, PROCESSES)], warm_up=False)
    bench.db.sql("DROP SERVER relayed CASCADE")

    slow, fast = (median(each.seconds for each in samples) for samples in (one, many))
    as_planned = all(each.processes == each.connections == wanted
                     for wanted, samples in ((1, one), (PROCESSES, many)) for each in samples)
    work = f"lineitem at {bench.options.bandwidth:g} MB/s a connection"
    yield Result(f"{work}: 1 process", figure(slow, "s"), note=_counts(one))
    yield Result(f"{work}: {PROCESSES} processes", figure(fast, "s"), ratio=f"{slow / fast:.2f}x",
                 target=verdict(f">= {TARGET}x", slow / fast >= TARGET and as_planned),
                 note=_counts(many))


def _counts(samples: list[Sample]) -> str:
    return (f"processes: {min(each.processes for each in samples)};"
            f" connections: {max(each.connections for each in samples)}")
