"""The sections on streams: the scans that PostgreSQL gives no workers."""

import time
from collections.abc import Iterator
from functools import partial

from harness.postgres import Connection
from harness.relay import Relay

from .measure import full_scan, medians, seconds
from .report import Result, comparison, figure, verdict
from .scaling import MOST_RUNS
from .tables import LINEITEM, NARROW, TEXT_HEAVY, Table
from .workbench import FETCH_SIZE, Workbench, digest

MANY = 8
MANY_TARGET = 6
INSERT_TARGET = 3


def _scan(session: Connection, table: Table, streams: int) -> float:
    session.execute(f"SET max_parallel_workers_per_gather = 0; SET tidb_fdw.streams = {streams}")
    return seconds(partial(full_scan, session, table))


def _insert(session: Connection) -> float:
    session.execute("TRUNCATE public.copy; CHECKPOINT")
    started = time.perf_counter()
    session.execute("INSERT INTO public.copy SELECT * FROM lineitem")
    return time.perf_counter() - started


def capped(bench: Workbench) -> Iterator[Result]:
    bench.prepare(LINEITEM)
    runs = min(bench.options.runs, MOST_RUNS)
    work = f"lineitem at {bench.options.bandwidth:g} MB/s a connection"
    with Relay(bench.servers.remote) as relay:
        bench.create_server("relayed", relay.endpoint)
        bench.db.import_tables(LINEITEM.name, server="relayed", into="relayed")
        bench.db.create_server("rival", relay.endpoint, "mysql_fdw", fetch_size=FETCH_SIZE)
        bench.db.sql("CREATE SCHEMA rival")
        bench.declare_for_mysql_fdw(LINEITEM.name, "rival")
        bench.db.sql("CREATE TABLE copy (LIKE relayed.lineitem) WITH (autovacuum_enabled = off)")
        relay.bandwidth = bench.options.bandwidth * 1e6

        with bench.connect("relayed") as session:
            one, many = medians(runs, [partial(_scan, session, LINEITEM, streams)
                                       for streams in (1, MANY)], warm_up=False)
        with bench.connect("rival") as theirs, bench.connect("relayed") as ours:
            times = medians(runs, [partial(_insert, theirs), partial(_insert, ours)], warm_up=False)
            bench.agreed("the copy", lambda side: digest(
                side.session, "public.copy" if side.name == "tidb_fdw" else LINEITEM.name))
    bench.db.sql("DROP SERVER relayed, rival CASCADE; DROP SCHEMA rival; DROP TABLE copy")

    yield Result(f"{work}: 1 stream", figure(one, "s"))
    yield Result(f"{work}: {MANY} streams", figure(many, "s"), ratio=f"{one / many:.2f}x",
                 target=verdict(f">= {MANY_TARGET}x", one / many >= MANY_TARGET))
    yield comparison(f"{work}: INSERT INTO a local table", times[1], times[0], "s", INSERT_TARGET)


def uncapped(bench: Workbench) -> Iterator[Result]:
    for table in (LINEITEM, NARROW, TEXT_HEAVY):
        bench.prepare(table)
        with bench.connect("tidb_fdw") as session:
            one, *others = medians(bench.options.runs, [partial(_scan, session, table, streams)
                                                        for streams in (1, 4, MANY)])
        for streams, taken in zip((4, MANY), others):
            yield Result(f"{table.name}: {streams} streams", figure(taken, "s"),
                         ratio=f"{one / taken:.2f}x", target=verdict(">= 1x", taken <= one),
                         note=f"{figure(one, 's')} for 1 stream")
