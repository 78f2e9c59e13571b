"""One backend reads several ranges at once, and runs the scans below an Append side by side."""

import time

import pytest
from psycopg import errors

from harness.process import wait_until
from harness.relay import Relay
from test_faults import point_at
from test_snapshots import log_in_as
from test_splits import insert, plan_nodes, prefer_parallel, split_regions

ROWS = 8000
ITEMS = [(n, f"{n:040}") for n in range(ROWS)]
ALL = "SELECT * FROM items"


def create_items(db, name="items", rows=ITEMS):
    db.remote_sql(f"CREATE TABLE {name} (id INT PRIMARY KEY, body TEXT)")
    insert(db, name, rows)
    split_regions(db, name, range(1000, len(rows), 1000))
    db.import_tables(name)


def prefer_streams(db):
    """Make any scan of 1000 rows worth streams, and none worth workers."""
    db.sql("SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 0")
    if not db.server.is_tidb:
        db.sql("ALTER SERVER tidb OPTIONS (snapshot 'none')")


@pytest.fixture
def items(db):
    create_items(db)
    prefer_streams(db)
    return db


def scan_of(db, statement=ALL):
    [scan] = plan_nodes(db, statement, "Foreign Scan")
    return scan


def has_spilled(db):
    return db.value("SELECT count(*) FROM pg_ls_tmpdir()") > 0


def test_insert_select_reads_each_row_once(items, relay):
    items.sql("CREATE TABLE copy (LIKE items)")
    scan = scan_of(items, f"INSERT INTO copy {ALL}")
    assert (scan["Streams"], relay.connections) == (4, 4)
    assert scan["Ranges"] >= 8
    assert items.sql("SELECT * FROM copy ORDER BY id") == ITEMS


def test_the_setting_beats_the_table_and_the_table_the_server(items):
    items.sql("ALTER SERVER tidb OPTIONS (streams '2')")
    assert scan_of(items)["Streams"] == 2
    items.sql("ALTER FOREIGN TABLE items OPTIONS (streams '5')")
    assert scan_of(items)["Streams"] == 5
    items.sql("SET tidb_fdw.streams = 1")
    assert "Streams" not in scan_of(items)
    assert sorted(items.sql(ALL)) == ITEMS
    with pytest.raises(errors.Error, match="streams"):
        items.sql("ALTER SERVER tidb OPTIONS (SET streams '0')")


@pytest.mark.parametrize("statement", ["SELECT * FROM items WHERE id = 7", ALL, f"{ALL} LIMIT 5"])
def test_small_scans_stay_one_round_trip(db, relay, statement):
    create_items(db)
    db.sql(statement)
    before = relay.round_trips
    db.sql(statement)
    assert (relay.round_trips - before, relay.connections) == (1, 1)


@pytest.mark.tidb_only
def test_a_cursor_keeps_one_snapshot_and_piles_nothing_up(db, relay):
    rows = [(n, f"{n:04000}") for n in range(ROWS)]
    create_items(db, rows=rows)
    prefer_streams(db)
    db.sql(f"SET work_mem = '64kB'; BEGIN; DECLARE c CURSOR FOR {ALL}")
    first = db.sql("FETCH 10 FROM c")
    db.remote_sql("DELETE FROM items WHERE id % 100 = 0")
    time.sleep(0.5)
    assert relay.open_connections == 4
    assert relay.bytes_down < ROWS * 4000 * 0.6 and not has_spilled(db)
    assert sorted(first + db.sql("FETCH ALL FROM c")) == rows
    db.sql("CLOSE c")
    assert db.sql("SELECT DISTINCT state FROM tidb_fdw_connections()") == [("idle",)]


@pytest.mark.parametrize("width", [10, 3000, 40_000])
def test_streams_over_tls(extra_server, certificates, db_on, width):
    db = db_on(extra_server(tls=certificates.server))
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'require')")
    rows = [(n, "x" * (width if n % 7 == 0 else n % 50)) for n in range(2000)]
    create_items(db, rows=rows)
    prefer_streams(db)
    db.sql("SET statement_timeout = '60s'")
    assert scan_of(db)["Streams"] == 4
    assert sorted(db.sql(ALL)) == rows
    assert len(db.sql(" UNION ALL ".join(f"{ALL} WHERE id BETWEEN {n} AND {n + 14}"
                                         for n in range(0, 70, 7)))) == 150


@pytest.mark.tidb_only
@pytest.mark.parametrize("width", [40, 2000])
def test_tidb_buffers_fewer_rows_if_they_are_long(db, relay, width):
    rows = [(n, "x" * width) for n in range(2000)]
    create_items(db, rows=rows)
    prefer_streams(db)
    relay.sent = bytearray()
    assert sorted(db.sql(ALL)) == rows
    assert (b"tidb_max_chunk_size" in relay.sent) == (width == 2000)


def test_a_parallel_plan_that_gets_no_workers_streams(db):
    create_items(db)
    prefer_parallel(db)
    db.sql("SET max_parallel_workers = 0")
    scan = scan_of(db)
    assert (scan["Parallel Aware"], scan["Streams"], scan["Actual Rows"]) == (True, 4, ROWS)


@pytest.mark.parametrize("limit", [1, 2])
@pytest.mark.parametrize("parallel", [False, True])
def test_a_server_that_refuses_more_leaves_fewer(db, relay, parallel, limit):
    create_items(db)
    (prefer_parallel if parallel else prefer_streams)(db)
    # A connection that has just been closed would count until the relay notices.
    db.sql("SELECT tidb_fdw_disconnect('tidb')")
    wait_until(lambda: relay.open_connections == 0, "the import's connection to close")
    relay.limit = limit
    assert sorted(db.sql(ALL)) == ITEMS
    assert db.value("SELECT count(*) FROM items a JOIN items b ON a.id = b.id"
                    " AND random() < 2 WHERE a.body || random() <> ''") == ROWS
    assert relay.most_open == limit


def test_connections_are_bounded(items, relay):
    items.sql("BEGIN")
    firsts = []
    for n in range(12):
        items.sql(f"DECLARE c{n} CURSOR FOR {ALL}")
        firsts.append(items.sql(f"FETCH c{n}"))
    for n, first in enumerate(firsts):
        assert sorted(first + items.sql(f"FETCH ALL FROM c{n}")) == ITEMS
    assert 8 < relay.most_open <= 16


def test_a_rescan_starts_over(items):
    counts = "SELECT (SELECT count(*) FROM items WHERE id + random() * 0 >= n) FROM"
    assert items.sql(f"{counts} generate_series(0, 2) n") == [(ROWS - n,) for n in range(3)]
    found = "SELECT (SELECT id FROM items WHERE id + random() * 0 = n LIMIT 1) FROM"
    assert items.sql(f"{found} (VALUES (5), (7000)) v(n)") == [(5,), (7000,)]


def test_an_error_stops_every_stream(items):
    user = log_in_as(items, items.create_remote_user())
    with pytest.raises(errors.DivisionByZero):
        items.sql("SELECT body, 1 / (id - 1500 + (random() * 0)::int) FROM items")
    wait_until(lambda: not items.remote_sql(
        "SELECT id FROM information_schema.processlist"
        f" WHERE user = '{user.user}' AND command = 'Execute'"), "the queries to stop")
    assert sorted(items.sql(ALL)) == ITEMS


@pytest.mark.parametrize("commit_rows", [0, 500])
def test_a_scan_does_not_meet_its_own_statement_s_rows(items, commit_rows):
    items.sql(f"SET tidb_fdw.commit_rows = {commit_rows}")
    assert items.count(f"INSERT INTO items SELECT id + {ROWS}, body FROM items"
                       " WHERE random() < 2") == ROWS


def test_after_a_write_the_scan_runs_in_the_transaction(items):
    items.sql("BEGIN; DELETE FROM items WHERE id = 0")
    scan = scan_of(items)
    assert "Streams" not in scan and scan["Actual Rows"] == ROWS - 1


def test_ranges_are_spread_over_the_hosts(items):
    with Relay(items.server) as first, Relay(items.server) as dead, Relay(items.server) as last:
        dead.kill()
        point_at(items, first.endpoint.port, dead.endpoint.port, last.endpoint.port)
        assert sorted(items.sql(ALL)) == ITEMS
        assert (first.connections, last.connections) == (2, 2)
        assert min(first.bytes_down, last.bytes_down) > ROWS


def create_parts(db, count):
    """A partitioned table, with one remote table for each 100 rows."""
    db.sql("CREATE TABLE parts (id int, body text) PARTITION BY RANGE (id)")
    for n in range(count):
        create_items(db, f"part{n}", ITEMS[n * 100:n * 100 + 100])
        db.sql(f"ALTER TABLE parts ATTACH PARTITION part{n}"
               f" FOR VALUES FROM ({n * 100}) TO ({n * 100 + 100})")
    db.sql("SET tidb_fdw.pushdown = off")
    if not db.server.is_tidb:
        db.sql("ALTER SERVER tidb OPTIONS (snapshot 'none')")


def test_append_runs_its_scans_side_by_side(db):
    db.remote_sql("CREATE VIEW nap AS SELECT SLEEP(1) AS slept")
    db.import_tables()
    prefer_streams(db)
    db.sql("SET tidb_fdw.pushdown = off")
    statement = " UNION ALL ".join(["SELECT * FROM nap"] * 4)
    db.sql("RESET min_parallel_table_scan_size")
    assert db.explain(statement).count("Async Foreign Scan") == 4
    started = time.monotonic()
    assert db.sql(statement) == [(0,)] * 4
    assert time.monotonic() - started < 3


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN; DELETE FROM part0 WHERE id < 0"])
def test_many_partitions_take_turns(db, relay, begin):
    create_parts(db, 12)
    db.sql(begin)
    scans = plan_nodes(db, "SELECT * FROM parts", "Foreign Scan")
    assert [(scan["Async Capable"], scan["Actual Rows"]) for scan in scans] == [(True, 100)] * 12
    assert sorted(db.sql("SELECT * FROM parts")) == ITEMS[:1200]
    assert relay.most_open <= 4


def test_an_append_is_rescanned_and_abandoned(db):
    create_parts(db, 6)
    assert db.sql("SELECT (SELECT count(*) FROM parts WHERE id % 100 < n),"
                  " (SELECT id FROM parts WHERE body::int = n * 150 LIMIT 1)"
                  " FROM generate_series(1, 3) n") == [(6 * n, 150 * n) for n in (1, 2, 3)]


def test_an_append_survives_the_loss_of_its_connections_to_other_queries(db, relay):
    create_parts(db, 3)
    relay.limit = 2
    db.sql("CREATE FUNCTION others() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM parts'")
    assert db.value("SELECT sum(CASE WHEN id % 50 = 0 THEN others() END) FROM parts") == 1800
