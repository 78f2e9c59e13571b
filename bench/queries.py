"""Sections of whole queries, and of INSERTs that select, which should run inside TiDB."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

from pymysql.cursors import SSCursor

from harness import HarnessError
from harness.plans import Pushed, fallback_reasons, how_pushed
from harness.postgres import Connection
from harness.remote import RemoteConnection, Rows

from .measure import interleaved, seconds
from .report import Result, comparison, figure, verdict
from .rival import Rival, Trial
from .tables import Table
from .tpch_tables import KEYS, TABLE_NAME, Schema
from .workbench import Workbench
from .writes import target_like

SLOW = 2  # seconds, from which mysql_fdw is timed only once
WHOLLY_PUSHED, SPEEDUP, TPCH_OVERHEAD, ROLLUP_OVERHEAD = 20, 3, 1.25, 1.2

# Without these, PostgreSQL would take hours over the correlated subqueries.
LOCAL_INDEXES = {"lineitem": ["l_partkey, l_suppkey"], "orders": ["o_custkey"]}

DAILY = """day DATE, mode CHAR(10), flag CHAR(1), items BIGINT NOT NULL,
    quantity DECIMAL(15, 2) NOT NULL, revenue DECIMAL(18, 4) NOT NULL,
    PRIMARY KEY (day, mode, flag)"""
GROUPED = """SELECT l_shipdate, l_shipmode, l_returnflag, count(*), sum(l_quantity),
    sum(l_extendedprice * (1 - l_discount))
    FROM lineitem GROUP BY l_shipdate, l_shipmode, l_returnflag"""


def _read(file: str) -> dict[str, str]:
    text = Path(__file__).with_name(file).read_text()
    return dict(re.findall(r"^-- name: (\S+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))


TPCH, DASHBOARD = _read("tpch.sql"), _read("dashboard.sql")


@dataclass(frozen=True)
class Timing:
    result: Result
    pushed: Pushed
    ours: float
    theirs: float | None
    direct: float


def _prepare(bench: Workbench, schema: Schema, texts: Iterable[str]) -> None:
    """Give both wrappers the tables that the queries name, and copy those into `local`."""
    for name in sorted(set(TABLE_NAME.findall(" ".join(texts)))):
        table = schema.tables[name]
        bench.prepare(table, compared=not bench.options.skip_mysql_fdw)
        copy = f"local.{table.name}"
        if bench.db.value("SELECT to_regclass(%s)", [copy]):
            continue
        copied = bench.db.count(f"CREATE UNLOGGED TABLE {copy} AS TABLE tidb_fdw.{table.name}")
        if copied != table.rows:
            raise HarnessError(f"{table.name} does not have {table.rows} rows")
        for columns in (KEYS[name], *LOCAL_INDEXES.get(name, [])):
            bench.db.sql(f"CREATE INDEX ON {copy} ({columns})")
        bench.db.sql(f"VACUUM ANALYZE {copy}")


def _direct(connection: RemoteConnection, *statements: str) -> float:
    """The remote server's own time. Rows are dropped unparsed, as they are in our time."""
    def run() -> None:
        for statement in statements:
            with connection.cursor(SSCursor) as cursor:
                cursor.execute(statement)

    return seconds(run)


def _medians(bench: Workbench, contenders: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Of contenders that have each had an untimed run."""
    samples = interleaved(bench.options.runs, list(contenders.values()), warm_up=False)
    return {name: median(each) for name, each in zip(contenders, samples)}


def _explain(session: Connection, sql: str) -> tuple[Pushed, str]:
    """Run a statement, and say how much of it the remote server did."""
    [(explained,)] = session.execute(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {sql}")
    plan = explained[0]["Plan"]
    pushed = how_pushed(plan)
    return pushed, ": ".join([pushed.value, *fallback_reasons(plan)[:1]])


def _time_query(bench: Workbench, rival: Rival | None, work: str, sql: str, expected: Rows,
                directly: bool) -> Timing:
    session = bench.sides[0].session
    # By repr, since Decimals of different scales are equal.
    if repr(found := session.execute(sql).fetchall()) != repr(expected):
        raise HarnessError(f"{work} gave {len(found)} rows, starting {found[:2]}; local tables"
                           f" give {len(expected)}, starting {expected[:2]}")
    pushed, how = _explain(session, sql)
    trial = rival.attempt(sql, expected) if rival else Trial(None)

    contenders: dict[str, Callable[[], float]] = {
        "ours": partial(seconds, partial(session.execute, sql))}
    if directly:
        contenders["direct"] = partial(_direct, bench.db.remote, sql)
        contenders["direct"]()
    if rival and trial.seconds and trial.seconds < SLOW:
        contenders["theirs"] = partial(seconds, partial(rival.session.execute, sql))
    times = _medians(bench, contenders)

    ours, theirs, direct = times["ours"], times.get("theirs", trial.seconds), times.get("direct", 0)
    own = f"TiDB {figure(direct, 's')}" if directly else ""
    note = "; ".join(filter(None, [own, how, trial.note]))
    result = (comparison(work, ours, theirs, "s", note=note) if theirs
              else Result(work, figure(ours, "s"), note=note))
    print("", *filter(None, [work, result.ours, result.theirs, note]), sep="  ")
    return Timing(result, pushed, ours, theirs, direct)


def _time_queries(bench: Workbench, label: str, queries: dict[str, str],
                  directly: bool) -> list[Timing]:
    chosen = {name: text for name, text in queries.items()
              if not bench.options.queries or name in bench.options.queries}
    schema = Schema(bench.options.scale)
    _prepare(bench, schema, chosen.values())
    local = bench.local.session
    rival = None if bench.options.skip_mysql_fdw else Rival(bench)
    timings = []
    for name, text in chosen.items():
        sql = schema.sql(text).replace(":fraction", f"{0.0001 / bench.options.scale:.10f}")
        timings.append(_time_query(bench, rival, label + name, sql, local.execute(sql).fetchall(),
                                   directly))
    return timings


def _mean(section: str, timings: list[Timing]) -> Iterator[Result]:
    if pairs := [(each.ours, each.theirs) for each in timings if each.theirs]:
        ours, theirs = map(geometric_mean, zip(*pairs))
        yield comparison(f"{section}: geometric mean", ours, theirs, "s", SPEEDUP,
                         f"of {len(pairs)} queries")


def _overhead(work: str, ours: float, direct: float, limit: float, *notes: str) -> Result:
    return Result(work, figure(ours, "s"), ratio=f"{ours / direct:.2f}x",
                  target=verdict(f"<= {limit}x", ours / direct <= limit),
                  note="; ".join([f"TiDB {figure(direct, 's')}", *notes]))


def tpch(bench: Workbench) -> Iterator[Result]:
    if not (timings := _time_queries(bench, "TPC-H Q", TPCH, directly=True)):
        return
    yield from (each.result for each in timings)
    section = f"TPC-H at scale {bench.options.scale:g}"
    whole = sum(each.pushed is Pushed.WHOLLY for each in timings)
    target = verdict(f">= {WHOLLY_PUSHED}", whole >= WHOLLY_PUSHED)
    yield Result(f"{section}: wholly pushed", f"{whole} of {len(timings)}",
                 target=target if len(timings) == len(TPCH) else "")
    yield from _mean(section, timings)
    yield _overhead(f"{section}: total over TiDB's own", sum(each.ours for each in timings),
                    sum(each.direct for each in timings), TPCH_OVERHEAD)


def dashboard(bench: Workbench) -> Iterator[Result]:
    timings = _time_queries(bench, "dashboard: ", DASHBOARD, directly=False)
    for each in timings:
        target = verdict(">= 1x", each.theirs >= each.ours) if each.theirs else ""
        yield replace(each.result, target=target)
    yield from _mean("dashboard", timings)


def rollup(bench: Workbench) -> Iterator[Result]:
    schema = Schema(bench.options.scale)
    orders, lineitem = schema.tables["orders"], schema.tables["lineitem"]
    for table in (orders, lineitem):
        bench.prepare(table, compared=False)
    yield _insert(bench, "lineitem by day", replace(lineitem, columns=DAILY), schema.sql(GROUPED))
    yield _insert(bench, "copy of orders", orders, f"SELECT * FROM {orders.name}")


def _insert(bench: Workbench, work: str, like: Table, select: str) -> Result:
    def sample(run: Callable[[], float]) -> float:
        target.clear()
        elapsed = run()
        target.check(expected, work)
        return elapsed

    session, sql = bench.sides[0].session, f"INSERT INTO target {select}"
    direct = partial(_direct, bench.db.remote, "BEGIN", sql, "COMMIT")
    with target_like(bench, like) as target:
        direct()
        expected = target.digest()
        target.clear()
        _, how = _explain(session, sql)
        times = _medians(bench, {
            "ours": partial(sample, partial(seconds, partial(session.execute, sql))),
            "direct": partial(sample, direct)})
    return _overhead(f"rollup: {work}, over TiDB's own", times["ours"], times["direct"],
                     ROLLUP_OVERHEAD, f"{expected[0][0]:,} rows", how)
