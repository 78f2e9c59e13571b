"""The sections on tidb_fdw_sync, each beside the plain SQL that it must not fall far behind."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import count

from harness import HarnessError
from harness.postgres import Connection
from harness.relay import Relay

from .measure import medians, seconds
from .report import Result, figure, verdict
from .tables import LINEITEM, NARROW
from .workbench import Workbench, digest

FIRST_TARGET = 1.3
LATER_TARGET = 1.5
BYTES_TARGET = 0.05
CAPPED_TARGET = 5
CAPPED_BANDWIDTH = 1e6
BATCH_ROWS = 1000
BATCH_TARGET = 1.5

# A hundredth of the keys, in three places
CHANGED = " OR ".join(f"l_orderkey BETWEEN {first} AND {first + 2000}"
                      for first in (50_000, 300_000, 550_000))


class Copy:
    """A local copy of lineitem, as the session's search path finds that."""

    def __init__(self, session: Connection) -> None:
        self.session = session
        self.expected = digest(session, "lineitem")

    def fill(self, statement: str) -> float:
        self.session.execute("DROP TABLE IF EXISTS public.copy; CREATE TABLE public.copy"
                             " (LIKE lineitem, PRIMARY KEY (l_orderkey, l_linenumber)); CHECKPOINT")
        return self._run(statement)

    def first_sync(self) -> float:
        return self.fill("CALL public.tidb_fdw_sync('lineitem', 'public.copy')")

    def later_sync(self, changed: str = CHANGED) -> float:
        self.session.execute(f"UPDATE public.copy SET l_quantity = l_quantity + 1 WHERE {changed}")
        return self._run("CALL public.tidb_fdw_sync('lineitem', 'public.copy')")

    def checksums(self) -> float:
        [(columns,)] = self.session.execute(
            "SELECT string_agg(attname, ', ') FROM pg_attribute"
            " WHERE attrelid = 'public.copy'::regclass AND attnum > 0")
        return sum(seconds(partial(self.session.execute,
                                   f"SELECT sum(public.tidb_fdw_hash({columns})) FROM {table}"))
                   for table in ("lineitem", "public.copy"))

    def _run(self, statement: str) -> float:
        elapsed = seconds(partial(self.session.execute, statement))
        if digest(self.session, "public.copy") != self.expected:
            raise HarnessError(f"the copy differs after {statement}")
        return elapsed


def _over(work: str, ours: float, plain: float, target: float | None, note: str) -> Result:
    ratio = ours / plain
    return Result(work, figure(ours, "s"), ratio=f"{ratio:.2f}x",
                  note=f"{note} {figure(plain, 's')}",
                  target=verdict(f"<= {target}x", ratio <= target) if target else "")


def copies(bench: Workbench) -> Iterator[Result]:
    bench.prepare(LINEITEM)
    copy = Copy(bench.connect("tidb_fdw"))
    plain, first = medians(bench.options.runs, [
        partial(copy.fill, "INSERT INTO public.copy TABLE lineitem"), copy.first_sync])
    yield _over("sync: first run, over INSERT ... SELECT", first, plain, FIRST_TARGET, "plain")

    bare, later, scattered = medians(bench.options.runs, [
        copy.checksums, copy.later_sync, partial(copy.later_sync, "l_partkey % 100 = 0")])
    yield _over("sync: 1% changed in three places, over checksums", later, bare, LATER_TARGET,
                "bare")
    yield _over("sync: 1% changed all over, over checksums", scattered, bare, None, "bare")
    yield from _through_relay(bench)


def _through_relay(bench: Workbench) -> Iterator[Result]:
    with Relay(bench.servers.remote) as relay:
        bench.create_server("narrowed", relay.endpoint)
        bench.db.import_tables(LINEITEM.name, server="narrowed", into="narrowed")
        with bench.connect("narrowed") as session:
            copy = Copy(session)
            relay.bandwidth = CAPPED_BANDWIDTH
            marks, times = [relay.bytes_down], []
            for is_first in (True, False):
                times.append(copy.first_sync() if is_first else copy.later_sync())
                marks.append(relay.bytes_down)
    bench.db.sql("DROP SERVER narrowed CASCADE; DROP TABLE public.copy")

    whole, part = marks[1] - marks[0], marks[2] - marks[1]
    yield Result("sync: 1% changed in three places, bytes", figure(part / 1e6, "MB"),
                 ratio=f"{part / whole:.1%}", note=f"first run {figure(whole / 1e6, 'MB')}",
                 target=verdict(f"< {BYTES_TARGET:.0%}", part / whole < BYTES_TARGET))
    ratio = times[0] / times[1]
    yield Result("sync: the same at 1 MB/s a connection", figure(times[1], "s"),
                 ratio=f"{ratio:.2f}x", note=f"first run {figure(times[0], 's')}",
                 target=verdict(f">= {CAPPED_TARGET}x", ratio >= CAPPED_TARGET))


def micro_batches(bench: Workbench) -> Iterator[Result]:
    def append_and_sync(table: str, first: int, rows: int) -> float:
        session.execute(f"INSERT INTO {table} SELECT n, n % 1000, n"
                        f" FROM generate_series({first}, {first + rows - 1}) n")
        elapsed = seconds(partial(
            session.execute,
            f"CALL public.tidb_fdw_sync('{table}', 'public.{table}', watermark => 'id')"))
        [(inserted,)] = session.execute("SELECT inserted FROM public.tidb_fdw_jobs"
                                        f" WHERE target = 'public.{table}'::regclass")
        if inserted != rows:
            raise HarnessError(f"a batch of {rows} rows brought {inserted}")
        return elapsed

    def next_batch(table: str, firsts: Iterator[int]) -> float:
        return append_and_sync(table, next(firsts), BATCH_ROWS)

    session = bench.connect("tidb_fdw")
    session.execute("SET tidb_fdw.commit_rows = 50000")
    sizes = (600_000, 6_000_000) if bench.options.large else (60_000, 600_000)
    with ExitStack() as cleanup:
        for rows in sizes:
            cleanup.enter_context(bench.empty_table(f"log_{rows}", NARROW))
            session.execute(f"CREATE TABLE public.log_{rows} (LIKE log_{rows}, PRIMARY KEY (id))")
            append_and_sync(f"log_{rows}", 0, rows)
        small, large = medians(bench.options.runs, [
            partial(next_batch, f"log_{rows}", count(rows, BATCH_ROWS)) for rows in sizes])
    yield _over(f"sync: {BATCH_ROWS} new rows after {sizes[1]:,}, over {sizes[0]:,}", large, small,
                BATCH_TARGET, "the smaller")
