"""Sections that change what is around a query: its size, its network, its neighbours."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from harness.certificates import Certificates
from harness.process import scratch_folder
from harness.relay import Relay
from harness.remote import Remote
from harness.remote_servers import default_program, scratch_remote

from .contest import contest, query_contest
from .loading import LEDGER, create_ledger, load
from .measure import seconds
from .report import Result
from .tables import NARROW, Table
from .workbench import FETCH_SIZE, Side, Workbench

LATENCY = 0.005
CLIENTS = 32
MANY_TABLES = 2000

SMALL = replace(NARROW, name="thousand_rows", rows=1000)
MEDIUM = replace(NARROW, name="medium", rows=300_000)

LOOKUP = f"SELECT * FROM {MEDIUM.name} WHERE id = 4711"
QUERIES = {
    "lookup": LOOKUP,
    "small join": f"SELECT count(*), sum(m.reading) FROM {SMALL.name} s"
                  f" JOIN {MEDIUM.name} m USING (id) WHERE s.sensor < 100",
    "grouping": f"SELECT sensor, count(*) FROM {MEDIUM.name} GROUP BY 1 ORDER BY 1",
    "scan": f"SELECT sum(hashtextextended(t::text, 0)) FROM {MEDIUM.name} t"}


def _prepare(bench: Workbench) -> list[Table]:
    for table in (SMALL, MEDIUM):
        bench.prepare_with_copy(table)
    return [SMALL, MEDIUM]


@contextmanager
def _sides_through(bench: Workbench, way: Remote, ours: dict[str, object],
                   theirs: dict[str, object]) -> Iterator[tuple[Side, Side]]:
    """Both wrappers with these server options, and another way to the tables."""
    bench.db.create_server("ours", way, "tidb_fdw", **ours)
    bench.db.create_server("theirs", way, "mysql_fdw", fetch_size=FETCH_SIZE, **theirs)
    bench.db.sql("CREATE SCHEMA theirs")
    for table in _prepare(bench):
        bench.db.import_tables(table.name, server="ours", into="ours")
        bench.declare_for_mysql_fdw(table.name, "theirs")
    sides = bench.side("ours"), bench.side("theirs")
    yield sides
    for side in sides:
        side.session.close()
    bench.db.sql("DROP SERVER ours, theirs CASCADE; DROP SCHEMA ours, theirs")


def _first_queries(bench: Workbench, label: str, sides: tuple[Side, Side]) -> Iterator[Result]:
    """Each in a new session, whose own start is not counted."""
    def run(side: Side, sql: str) -> tuple[float, object]:
        with bench.connect(side.name) as session:
            cursor = session.cursor()
            return seconds(partial(cursor.execute, sql)), cursor.fetchall()

    for work, sql in QUERIES.items():
        yield contest(bench, f"{label}: {work}", lambda side: run(side, sql)[1],
                      run(bench.local, sql)[1], lambda side: run(side, sql)[0], sides)


def _later_queries(bench: Workbench, label: str, sides: tuple[Side, Side]) -> Iterator[Result]:
    for work, sql in QUERIES.items():
        yield query_contest(bench, f"{label}: {work}", sql, repeats=20 if sql == LOOKUP else 1,
                            sides=sides)


def first_query(bench: Workbench) -> Iterator[Result]:
    _prepare(bench)
    return _first_queries(bench, "first query", bench.sides)


def latency(bench: Workbench) -> Iterator[Result]:
    label = f"{LATENCY * 1000:g} ms of latency"
    with (Relay(bench.servers.remote, latency=LATENCY) as relay,
          _sides_through(bench, relay.endpoint, {}, {}) as sides):
        yield from _later_queries(bench, label, sides)
        yield from _first_queries(bench, f"{label}, first query", sides)


def tls(bench: Workbench) -> Iterator[Result]:
    """On a further scratch server, since the run's own has no certificate."""
    with scratch_folder() as folder:
        certificates = Certificates(folder)
        with scratch_remote(default_program(), certificates.server) as server:
            server.create_database(bench.db.remote_name)
            create_ledger(server, bench.db.remote_name)
            for table in _prepare(bench):
                load(server, bench.db.remote_name, table)
            with _sides_through(bench, replace(server, sslmode="verify-full"),
                                {"sslrootcert": certificates.ca},
                                {"ssl_ca": certificates.ca}) as sides:
                yield from _later_queries(bench, "TLS", sides)
                yield from _first_queries(bench, "TLS, first query", sides)


def many_clients(bench: Workbench) -> Iterator[Result]:
    def answer(side: Side, sql: str) -> object:
        return side.session.execute(sql).fetchall()

    def timed(side: Side, sql: str) -> float:
        script.write_text(sql)
        each = 500 if sql == LOOKUP else 20 if sql == QUERIES["small join"] else 1
        return side.pgbench(script, "simple",
                            [f"--client={CLIENTS}", f"--transactions={each}"]) / 1000

    _prepare(bench)
    with scratch_folder() as folder:
        script = folder / "script.sql"
        for work, sql in QUERIES.items():
            yield contest(bench, f"{CLIENTS} clients: {work}", partial(answer, sql=sql),
                          answer(bench.local, sql), partial(timed, sql=sql))


def long_lists(bench: Workbench) -> Iterator[Result]:
    _prepare(bench)
    for length in (10_000, 100_000):
        items = ", ".join(map(str, random.Random(length).sample(range(MEDIUM.rows), length)))
        # With the long list on a column that has no index, mysql_fdw takes many minutes.
        for column in ("id", "reading") if length < 100_000 else ("id",):
            yield query_contest(bench, f"{column} IN a list of {length:,}",
                                f"SELECT id FROM {MEDIUM.name} WHERE {column} IN ({items})"
                                " ORDER BY id")


def _create_many_tables(bench: Workbench) -> list[str]:
    """The Nth has the one row N."""
    def create(n: int) -> None:
        with bench.servers.remote.connect(bench.db.remote_name).cursor() as cursor:
            cursor.execute(f"CREATE TABLE IF NOT EXISTS many_{n} ({NARROW.columns})")
            cursor.execute(f"REPLACE INTO many_{n} VALUES ({n}, 0, {n})")
            cursor.connection.close()

    if not bench.db.remote_sql(f"SELECT 1 FROM {LEDGER} WHERE name = 'many'"):
        print(f"Creating {MANY_TABLES} tables")
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(create, range(MANY_TABLES)))
        bench.db.remote_sql(f"INSERT INTO {LEDGER} VALUES ('many')")
    return [f"many_{n}" for n in range(MANY_TABLES)]


def many_tables(bench: Workbench) -> Iterator[Result]:
    def imported(side: Side, names: list[str]) -> object:
        with side.session.transaction(force_rollback=True):
            side.session.execute(
                f'CREATE SCHEMA imported; IMPORT FOREIGN SCHEMA "{bench.db.remote_name}"'
                f" LIMIT TO ({', '.join(names)}) FROM SERVER {side.name} INTO imported")
            return side.session.execute("SELECT count(*) FROM pg_class WHERE relkind = 'f'"
                                        " AND relnamespace = 'imported'::regnamespace").fetchall()

    names = _create_many_tables(bench)
    for number in (MANY_TABLES // 10, MANY_TABLES):
        yield contest(bench, f"IMPORT of {number} tables", partial(imported, names=names[:number]),
                      [(number,)])
    for number in (MANY_TABLES // 20, MANY_TABLES // 2):
        yield from _foreign_partitions(bench, names[:number])


def _foreign_partitions(bench: Workbench, names: list[str]) -> Iterator[Result]:
    columns = "(id bigint, sensor int, reading bigint)"
    for side in bench.sides:
        side.session.execute(f"CREATE TABLE parted {columns} PARTITION BY LIST (id);" + "".join(
            f"CREATE FOREIGN TABLE {name} PARTITION OF parted FOR VALUES IN ({n})"
            f" SERVER {side.name} OPTIONS (dbname '{bench.db.remote_name}');"
            for n, name in enumerate(names)))
    bench.db.sql(f"CREATE TABLE local.parted {columns}; INSERT INTO local.parted"
                 f" SELECT n, 0, n FROM generate_series(0, {len(names) - 1}) n")
    for work, sql in {"scan": "SELECT * FROM parted ORDER BY id",
                      "lookup": "SELECT * FROM parted WHERE id = 47"}.items():
        yield query_contest(bench, f"{len(names)} foreign partitions: {work}", sql)
    for side in (*bench.sides, bench.local):
        side.session.execute("DROP TABLE parted")
