"""Sections that write. Every run must leave the remote table as LOAD DATA would have."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import HarnessError
from harness.process import scratch_folder
from harness.remote import Rows, query

from .loading import load_file, text_lines
from .measure import medians, seconds, shuffled_medians
from .report import Result, comparison, rate, rate_comparison, verdict
from .tables import LINEITEM, NARROW, Table
from .workbench import Side, Workbench

# mysql_fdw sends a statement for each row, and would take minutes over all of them.
MYSQL_FDW_SHARE = 50
COMMIT_ROWS = 50_000
BARE_TARGET = 1.2
SINGLE_ROWS = 1000

SINGLE_SCRIPT = """\\set n :n + 1
INSERT INTO target VALUES (:n, 7, :n)
"""


class Target:
    """The remote table that a section writes, and a folder for files of rows."""

    def __init__(self, bench: Workbench, folder: Path) -> None:
        self._bench, self.folder = bench, folder
        self._columns = ", ".join(name for name, *_ in bench.db.remote_sql("DESCRIBE target"))

    def clear(self) -> None:
        self._bench.db.remote_sql("TRUNCATE TABLE target")

    def load(self, file: Path) -> float:
        """Replace the rows by a bare LOAD DATA, and return the seconds that it took."""
        def transaction() -> None:
            query(connection, "BEGIN")
            load_file(connection, "target", file)
            query(connection, "COMMIT")

        self.clear()
        db = self._bench.db
        with db.server.connect(db.remote_name, local_infile=True) as connection:
            return seconds(transaction)

    def digest(self) -> Rows:
        """By the remote server, so that no wrapper checks its own work."""
        return self._bench.db.remote_sql(
            f"SELECT COUNT(*), SUM(CRC32(CONCAT_WS('|', {self._columns}))) FROM target")

    def digest_of(self, file: Path) -> Rows:
        self.load(file)
        return self.digest()

    def check(self, expected: Rows, what: str) -> None:
        if (found := self.digest()) != expected:
            raise HarnessError(f"{what} left the count and hash {found}, not {expected}")

    def create_source(self, name: str, table: Table, rows: int) -> Path:
        """Put the table's first rows into a local table, and into the file returned."""
        file = self.folder / name
        file.write_text("".join(text_lines(table, rows)), encoding="utf-8")
        self._bench.db.sql(f"CREATE TABLE {name} (LIKE tidb_fdw.target); COPY {name} FROM '{file}'")
        self._bench.db.sql(f"VACUUM ANALYZE {name}")
        return file

    def export(self, name: str, select: str) -> Path:
        """A file with the rows of a local query."""
        file = self.folder / name
        with (self._bench.db.local.cursor().copy(f"COPY ({select}) TO STDOUT") as copy,
              file.open("wb") as output):
            output.writelines(copy)
        return file


@contextmanager
def target_like(bench: Workbench, like: Table) -> Iterator[Target]:
    with bench.empty_table("target", like), scratch_folder() as folder:
        yield Target(bench, folder)


def _sizes(bench: Workbench) -> tuple[int, int]:
    """How many rows tidb_fdw and mysql_fdw get."""
    rows: int = bench.options.write_rows
    return rows, max(1, rows // MYSQL_FDW_SHARE)


def bulk_load(bench: Workbench) -> Iterator[Result]:
    def sample(side: Side, statement: str, expected: Rows) -> float:
        target.clear()
        elapsed = seconds(partial(side.session.execute, statement))
        target.check(expected, f"{side.name}'s {statement}")
        return elapsed

    ours, theirs = bench.sides
    chunked = Side(ours.name, bench.connect(ours.name), ours.environment)
    chunked.session.execute(f"SET tidb_fdw.commit_rows = {COMMIT_ROWS}")
    many, few = _sizes(bench)
    with target_like(bench, LINEITEM) as target:
        file = target.create_source("many_lineitems", LINEITEM, many)
        whole = target.digest_of(file)
        part = target.digest_of(target.create_source("few_lineitems", LINEITEM, few))
        insert = "INSERT INTO target SELECT * FROM public.{}_lineitems"
        ways = {"INSERT ... SELECT": insert.format("many"), "COPY": f"COPY target FROM '{file}'"}
        cases = [(way, side) for side in (ours, chunked) for way in ways]
        contenders: list[Callable[[], float]] = [
            partial(target.load, file), partial(sample, theirs, insert.format("few"), part),
            *(partial(sample, side, ways[way], whole) for way, side in cases)]
        bare, slow, *times = shuffled_medians(bench.options.runs, contenders)

    yield Result("lineitem: bare LOAD DATA", ratio=f"{many / bare / (few / slow):.2f}x",
                 note=f"{rate(many / bare)} for {many:,} rows; mysql_fdw gets {few:,}")
    for (way, side), elapsed in zip(cases, times):
        if side is chunked:
            yield rate_comparison(f"lineitem: {way}, commit_rows {COMMIT_ROWS:,}",
                                  many / elapsed, few / slow, 50)
        else:
            yield rate_comparison(f"lineitem: {way}", many / elapsed, few / slow, 40)
            yield Result(f"lineitem: {way}, time over LOAD DATA's", ratio=f"{elapsed / bare:.2f}x",
                         target=verdict(f"<= {BARE_TARGET}x", elapsed / bare <= BARE_TARGET))


def single_rows(bench: Workbench) -> Iterator[Result]:
    def sample(side: Side, protocol: str) -> float:
        target.clear()
        each = side.pgbench(script, protocol, ["--define=n=0", f"--transactions={SINGLE_ROWS}"])
        target.check(expected, f"{side.name}'s single-row INSERT")
        return each

    with target_like(bench, NARROW) as target:
        script = target.folder / "insert.sql"
        script.write_text(SINGLE_SCRIPT)
        expected = target.digest_of(
            target.export("rows", f"SELECT n, 7, n FROM generate_series(1, {SINGLE_ROWS}) n"))
        for protocol in ("simple", "prepared"):
            yield comparison(f"narrow: single-row INSERT, {protocol} protocol",
                             *bench.compare(partial(sample, protocol=protocol)), "ms", 1)


def joined_update(bench: Workbench) -> Iterator[Result]:
    def contender(target: Target, side: Side, rows: int) -> Callable[[], float]:
        # The remote table is no larger, or mysql_fdw would pay for reading rows that it leaves.
        changes = f"{side.name}_changes"
        before = target.create_source(changes, NARROW, rows)
        expected = target.digest_of(
            target.export("after", f"SELECT id, sensor, reading + sensor + 1 FROM {changes}"))

        def sample() -> float:
            target.load(before)
            elapsed = seconds(partial(
                side.session.execute, "UPDATE target t SET reading = t.reading + c.sensor + 1"
                f" FROM public.{changes} c WHERE c.id = t.id"))
            target.check(expected, f"{side.name}'s UPDATE")
            return elapsed

        return sample

    many, few = _sizes(bench)
    with target_like(bench, NARROW) as target:
        ours, theirs = medians(bench.options.runs, [
            contender(target, side, rows) for side, rows in zip(bench.sides, (many, few))])
    yield rate_comparison("narrow: UPDATE joined to a local table", many / ours, few / theirs, 20,
                          f"{many:,} rows; mysql_fdw gets {few:,}")
