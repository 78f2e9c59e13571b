"""Work can be watched and slowed from other sessions, and gives way to TiDB's other clients."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pytest
from psycopg.rows import namedtuple_row

from harness.outcomes import PAUSE, collect_warnings, fails, paused
from harness.process import wait_until
from harness.remote import unique_name
from harness.samples import LOCAL, PAIR, pairs, series
from test_snapshots import log_in_as
from test_splits import parallel_scan, prefer_parallel

ROWS = 2000
SCAN = f"SELECT * FROM t WHERE {LOCAL}"


@pytest.fixture(autouse=True)
def _tables(db):
    db.create_table("t", PAIR, pairs(ROWS))
    db.create_table("u", PAIR)


def progress(session, condition="datname = current_database()"):
    with session.cursor(row_factory=namedtuple_row) as cursor:
        return cursor.execute(f"SELECT * FROM tidb_fdw_progress WHERE {condition}").fetchall()


def throttle(session, pid, rate):
    return session.execute("SELECT tidb_fdw_throttle(%s, %s)", [pid, rate]).fetchone()[0]


def seconds(db, statement):
    start = time.monotonic()
    db.sql(statement)
    return time.monotonic() - start


@contextmanager
def running(db, statement, until):
    """Run the block once the view has such a row. What still runs after it is cancelled."""
    observer = db.connect()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(db.count, statement)
        try:
            wait_until(lambda: progress(observer, f"datname = current_database() AND {until}"),
                       until)
            yield observer, outcome
        finally:
            if not outcome.done():
                db.local.cancel()


def plain_text(db, relay):
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    relay.sent = bytearray()


@pytest.mark.parametrize("statement", [
    SCAN,
    "SELECT v, count(*) FROM t GROUP BY v",
    "SELECT * FROM tidb_fdw_query('tidb', 'SELECT id FROM t') q (id int)",
    f"SELECT id FROM t WHERE id % 2 = 0 AND {LOCAL} UNION ALL SELECT id FROM t WHERE id % 2 = 1",
    "ANALYZE t",
    f"INSERT INTO u {series(ROWS)}",
    "INSERT INTO u TABLE t",
    "SET tidb_fdw.commit_rows = 500; INSERT INTO u TABLE t",
    "UPDATE t SET v = v + 1",
    "DELETE FROM t",
    "DO $$ BEGIN FOR i IN 0..199 LOOP PERFORM FROM t WHERE id > 10 * i AND id <= 10 * i + 10;"
    " END LOOP; END $$",
])
def test_the_rate_holds_for_the_whole_statement(db, statement):
    db.sql(f"SET tidb_fdw.max_rows_per_second = {ROWS}")
    assert 0.9 < seconds(db, statement) < 5


def test_a_copy_pays_once_for_each_row(db):
    db.sql(f"SET tidb_fdw.max_rows_per_second = {ROWS // 3}")
    assert 2.8 < seconds(db, f"INSERT INTO u {SCAN}") < 5.5
    assert db.stored("u") == pairs(ROWS)


def test_a_limit_changes_no_result(db):
    db.remote_sql("CREATE TABLE keyless (n INT)")
    db.import_tables("keyless")
    db.sql("SET tidb_fdw.max_rows_per_second = 5000")
    assert db.count("UPDATE t SET v = -v WHERE id > 10") == ROWS - 10
    assert db.count("DELETE FROM t WHERE v < 0") == ROWS - 10
    assert db.count("INSERT INTO keyless SELECT id FROM t") == 10
    assert db.count("DELETE FROM keyless WHERE n > 1") == 9
    assert (db.stored(), db.stored("keyless")) == (pairs(10), [(1,)])


def test_batches_that_are_held_back_are_paced_too(db):
    db.sql("BEGIN; INSERT INTO u VALUES (0, 0); SET tidb_fdw.max_rows_per_second = 1000")
    assert seconds(db, "INSERT INTO u SELECT n, 0 FROM u, generate_series(1, 1000) n") > 0.9


def test_a_throttled_write_is_sent_evenly(db, relay):
    plain_text(db, relay)
    db.sql("SET tidb_fdw.max_rows_per_second = 500")
    db.copy("u", pairs(300))
    assert relay.sent.count(b"INSERT INTO") == 6
    assert db.stored("u") == pairs(300)


def test_workers_share_the_rate_and_one_row_of_the_view(db):
    prefer_parallel(db)
    db.sql("SET tidb_fdw.pushdown = off; SET parallel_leader_participation = off")
    ranges = parallel_scan(db, "SELECT * FROM t")["Ranges"]
    db.sql(f"SET tidb_fdw.max_rows_per_second = {ROWS // 2}")
    start = time.monotonic()
    with running(db, "SELECT * FROM t", "ranges_done > 1") as (observer, outcome):
        [row] = progress(observer)
        assert outcome.result() == ROWS
    assert time.monotonic() - start > 1.8
    assert (row.pid, row.ranges_total) == (db.local.info.backend_pid, ranges)
    assert row.percent == pytest.approx(100 * row.ranges_done / ranges, abs=1) and row.rows > 0


def test_throttle_lifts_a_limit_for_one_statement(db):
    db.sql("SET tidb_fdw.max_rows_per_second = 2")
    with running(db, SCAN, "rows > 0") as (observer, outcome):
        assert progress(observer)[0].max_rows_per_second == 2
        assert throttle(observer, db.local.info.backend_pid, 0)
        assert outcome.result(timeout=5) == ROWS
    assert seconds(db, "SELECT * FROM t WHERE id < 3") > 0.4


def test_throttle_slows_a_statement_that_had_no_limit(db):
    with paused(db, f"SELECT * FROM t WHERE id + 0 * random() <> 100 OR {PAUSE}") as outcome:
        assert throttle(db.connect(), db.local.info.backend_pid, ROWS)
        start = time.monotonic()
    assert outcome.result() == ROWS
    assert time.monotonic() - start > 0.7


def test_throttle_leaves_an_idle_session_alone(db):
    throttle(db.connect(), db.local.info.backend_pid, 1)
    db.sql("SET statement_timeout = '20s'")
    assert db.count(SCAN) == ROWS


def test_a_sleeping_statement_obeys_its_timeout(db):
    db.sql("SET tidb_fdw.max_rows_per_second = 1; SET statement_timeout = '300ms'")
    for statement in (SCAN, f"INSERT INTO u {series(50)}"):
        with fails("57014"):
            db.sql(statement)
    assert db.stored("u") == []


def test_throttle_needs_the_rights_of_cancel(db):
    owner, other = db.create_role(), db.create_role()
    target, stranger = db.connect(owner).info.backend_pid, db.connect(other)
    assert throttle(db.connect(owner), target, 5)
    with fails("42501", "pg_signal_backend"):
        throttle(stranger, target, 5)
    db.sql(f"GRANT pg_signal_backend TO {other}")
    assert throttle(stranger, target, 5)
    with fails("42501", "superusers"):
        throttle(stranger, db.local.info.backend_pid, 5)

    warnings = collect_warnings(db.local)
    assert not throttle(db.local, 0, 5) and "not a PostgreSQL backend" in warnings[0]
    with fails("22023"):
        throttle(db.local, target, -1)


def test_progress_of_a_cursor(db):
    observer = db.connect()
    db.sql(f"BEGIN; DECLARE c CURSOR FOR {SCAN}")
    assert progress(observer) == []
    db.sql("MOVE 500 IN c")
    [row] = progress(observer)
    assert (row.relation, row.operation, row.rows_committed) == ("t", "scan", None)
    assert 250 <= row.rows <= 500 and 0 < row.percent < 100
    db.sql("MOVE ALL IN c")
    [row] = progress(observer)
    assert (row.rows, row.bytes, row.ranges_done, row.percent) == (ROWS, 9 * ROWS, 1, 100)
    db.sql("CLOSE c")
    assert progress(observer) == []


def test_progress_of_a_chunked_load(db):
    db.sql("SET tidb_fdw.commit_rows = 100")
    with paused(db, f"INSERT INTO u {series(500)} WHERE n <> 350 OR {PAUSE}"):
        [row] = progress(db.connect())
        assert (row.relation, row.operation, row.rows) == ("u", "insert", 300)
        assert row.bytes > 0 and row.rows_committed in (200, 300)


@pytest.mark.tidb_only
def test_progress_of_insert_select_in_ranges(db):
    db.sql("SET tidb_fdw.commit_rows = 500; SET tidb_fdw.max_rows_per_second = 10")
    with running(db, "INSERT INTO u TABLE t", "rows > 0") as (observer, _):
        [row] = progress(observer)
        assert (row.ranges_done, row.rows, row.rows_committed) == (1, 500, 500)
        assert db.stored("u") == pairs(500)


@pytest.mark.tidb_only
def test_progress_counts_a_replayed_chunk(db, relay):
    def disturb():
        db.remote_sql("INSERT INTO u VALUES (1, 0)")
        db.remote_sql("DELETE FROM u")

    db.sql("SET tidb_fdw.commit_rows = 10")
    relay.at_commit(1, disturb)
    with paused(db, f"INSERT INTO u {series(50)} WHERE n <> 35 OR {PAUSE}"):
        [row] = progress(db.connect())
        assert (row.retries, row.rows) == (1, 30)


def test_only_the_own_role_and_monitors_see_details(db):
    role = db.create_role()
    db.sql(f"BEGIN; DECLARE c CURSOR FOR {SCAN}; MOVE c")
    stranger = db.connect(role)
    [row] = progress(stranger)
    assert (row.pid, row.datname) == (db.local.info.backend_pid, db.name)
    assert set(row[3:]) == {None}
    for granted in ("pg_read_all_stats", db.postgres.user):
        db.connect().execute(f"GRANT {granted} TO {role}")
        assert progress(stranger)[0].rows == 1
        db.connect().execute(f"REVOKE {granted} FROM {role}")


def test_more_scans_than_the_view_holds(db):
    db.sql("BEGIN")
    for n in range(40):
        db.sql(f"DECLARE c{n} CURSOR FOR SELECT * FROM t WHERE id < 4; MOVE c{n}")
    assert len(progress(db.local)) == 32
    db.sql("MOVE ALL IN c0; DECLARE last CURSOR FOR SELECT * FROM t; MOVE 3 IN last")
    assert sorted(row.rows for row in progress(db.local)) == [1] * 31 + [3]
    assert db.sql("FETCH ALL FROM c39") == pairs(3)[1:]


@pytest.mark.parametrize("statement", [
    f"BEGIN; SELECT 1 / (id - 100) FROM t WHERE {LOCAL}",
    f"BEGIN; INSERT INTO u {series(200, 'n, 1 / (n - 100)')}",
    f"BEGIN; DO $$ BEGIN PERFORM 1 / (id - 100) FROM t WHERE {LOCAL};"
    " EXCEPTION WHEN division_by_zero THEN END $$",
])
def test_an_error_leaves_no_row(db, statement):
    with suppress(psycopg.errors.DivisionByZero):
        db.sql(statement)
    assert progress(db.connect()) == []


def test_a_terminated_backend_leaves_no_row(db):
    pid = db.local.info.backend_pid
    db.sql("SET tidb_fdw.max_rows_per_second = 1")
    with running(db, SCAN, "rows > 0") as (observer, outcome):
        observer.execute("SELECT pg_terminate_backend(%s, 10000)", [pid])
        assert "administrator command" in str(outcome.exception())
    assert progress(observer) == []


def test_a_crash_leaves_no_row(db):
    def has_recovered():
        with suppress(psycopg.OperationalError):
            return progress(db.connect()) == []

    db.sql(f"BEGIN; DECLARE c CURSOR FOR {SCAN}; MOVE c")
    assert len(progress(db.connect())) == 1
    os.kill(db.local.info.backend_pid, signal.SIGKILL)
    wait_until(has_recovered, "recovery", 60)
    session = db.connect()
    session.execute(f"BEGIN; DECLARE c CURSOR FOR {SCAN}; MOVE c")
    assert [row.pid for row in progress(db.connect())] == [session.info.backend_pid]


@pytest.mark.parametrize("event", ["TidbConnect", "TidbReceive", "TidbCommit", "TidbThrottle"])
def test_wait_events(db, relay, event):
    if event != "TidbConnect":
        db.sql(SCAN)
    if event == "TidbThrottle":
        db.sql("SET tidb_fdw.max_rows_per_second = 1")
    elif event == "TidbCommit":
        relay.at_commit(1, relay.stall)
    else:
        relay.stall(new_connections=True)
    observer, pid = db.connect(), db.local.info.backend_pid
    shown = event if db.local.info.server_version >= 170000 else "Extension"
    with ThreadPoolExecutor() as pool:
        pool.submit(db.sql, "INSERT INTO u VALUES (1, 1)" if event == "TidbCommit" else SCAN)
        try:
            wait_until(lambda: observer.execute(
                "SELECT FROM pg_stat_activity WHERE pid = %s AND wait_event = %s",
                [pid, shown]).rowcount, shown)
        finally:
            db.local.cancel()
            relay.resume()


def test_remote_statements_name_the_backend(db, relay):
    plain_text(db, relay)
    db.copy("u", pairs(300))
    db.sql("TABLE u; UPDATE u SET v = 0; SELECT tidb_fdw_execute('tidb', 'DO 1')")
    for start in ("LOAD DATA", "UPDATE", "DO 1", "SELECT `id`, `v`"):
        assert f"/* tidb_fdw pid={db.local.info.backend_pid} */ {start}".encode() in relay.sent

    prefer_parallel(db)
    db.sql("SET parallel_leader_participation = off; TABLE t")
    assert f"/* tidb_fdw pid={db.local.info.backend_pid} worker=".encode() in relay.sent


@pytest.mark.tidb_only
def test_lookups_keep_tidbs_cached_point_get(db):
    for n in range(1, 21):
        assert db.value(f"SELECT v FROM t WHERE id = {n}") == 10 * n
    summary = db.remote_sql(
        "SELECT plan, plan_cache_hits FROM information_schema.statements_summary_history"
        " WHERE table_names = %s AND query_sample_text LIKE '%%WHERE `id` = %%'",
        [f"{db.remote_name}.t"])
    assert all("Point_Get" in plan for plan, _ in summary)
    assert sum(hits for _, hits in summary) >= 18


def test_only_big_scans_have_low_priority(db, relay):
    def is_lowered(statement):
        relay.sent = bytearray()
        db.sql(statement)
        return b"LOW_PRIORITY SQL_NO_CACHE" in relay.sent

    plain_text(db, relay)
    db.copy("u", pairs(12000))
    db.sql("SET max_parallel_workers_per_gather = 0; ANALYZE u")
    assert is_lowered("TABLE u") == db.server.is_tidb
    for statement in ("TABLE t", "TABLE u LIMIT 5", "SELECT * FROM u WHERE id = 1",
                      "SELECT * FROM u FOR UPDATE"):
        assert not is_lowered(statement)
    db.sql("RESET max_parallel_workers_per_gather")
    prefer_parallel(db)
    assert is_lowered("TABLE t") == db.server.is_tidb


def remote_value(db, expression):
    return db.value(f"SELECT * FROM tidb_fdw_query('tidb', 'SELECT {expression}') q (v text)")


@pytest.mark.tidb_only
def test_resource_group_and_replica_read(db):
    group = f"{unique_name()} `x"
    quoted = "`" + group.replace("`", "``") + "`"
    db.sql(f"ALTER SERVER tidb OPTIONS (resource_group '{group}', replica_read ' Follower')")
    with fails("42704", '"resource_group"'):
        db.sql(SCAN)
    db.remote_sql(f"CREATE RESOURCE GROUP {quoted} RU_PER_SEC = 100000")
    try:
        assert remote_value(db, "CURRENT_RESOURCE_GROUP()") == group
        assert remote_value(db, "@@tidb_replica_read") == "follower"
    finally:
        db.remote_sql(f"DROP RESOURCE GROUP {quoted}")


def test_refused_options_draw_one_warning_each(db, relay):
    def refuse(packet):
        refused = packet.startswith((b"\x03SET RESOURCE GROUP", b"\x03SET tidb_replica_read"))
        return b"\xff" + (1227).to_bytes(2, "little") + b"#42000not here" if refused else None

    plain_text(db, relay)
    relay.answer = refuse
    prefer_parallel(db)
    db.sql("ALTER SERVER tidb OPTIONS (resource_group 'default', replica_read 'follower')")
    warnings = collect_warnings(db.local)
    for _ in range(2):
        assert db.count("TABLE t") == ROWS
        db.sql("SELECT tidb_fdw_disconnect('tidb')")
    assert [warning.split('"')[1] for warning in warnings] == ["resource_group", "replica_read"]
    assert ("not here" if db.server.is_tidb else "not TiDB") in warnings[0]
    with fails("22023", "closest-replicas"):
        db.sql("ALTER SERVER tidb OPTIONS (SET replica_read 'nearest')")


def test_connections_are_listed_and_closed(db):
    def states():
        return db.sql("SELECT DISTINCT state FROM tidb_fdw_connections() WHERE server = 'tidb'")

    assert db.value("SELECT tidb_fdw_disconnect('tidb')") == 1
    number = int(remote_value(db, "CONNECTION_ID()"))
    assert db.sql("SELECT server, mapped_role, host, port, connection_id, state, outdated"
                  " FROM tidb_fdw_connections()") == [
        ("tidb", db.postgres.user, db.server.host, db.server.port, number, "idle", False)]
    db.create_server("other")
    assert db.value("SELECT tidb_fdw_disconnect('other')") == 0
    assert db.value("SELECT tidb_fdw_disconnect('tidb')") == 1 and states() == []
    wait_until(lambda: not db.remote_sql(
        "SELECT 1 FROM information_schema.processlist WHERE id = %s", [number]), "its end")

    warnings = collect_warnings(db.local)
    db.sql("BEGIN; INSERT INTO u VALUES (1, 10); SELECT tidb_fdw_disconnect('tidb')")
    assert states() == [("in transaction",)] and "in use" in warnings[0]
    db.sql(f"COMMIT; BEGIN; DECLARE c CURSOR FOR {SCAN}; MOVE c")
    db.sql("SELECT tidb_fdw_disconnect('tidb')")
    assert db.count("MOVE ALL IN c") == ROWS - 1 and db.stored("u") == pairs(1)
    with fails("42704"):
        db.sql("SELECT tidb_fdw_disconnect('none')")


def test_alter_user_mapping_reaches_an_open_transaction(db):
    user, session = db.create_remote_user(), db.connect()
    db.sql("CREATE FOREIGN TABLE who (name text) SERVER tidb"
           " OPTIONS (query 'SELECT CURRENT_USER() AS name')")
    session.execute("BEGIN")
    assert session.execute("TABLE who").fetchone()[0].startswith(db.server.user)
    log_in_as(db, user)
    assert session.execute("TABLE who").fetchone()[0].startswith(user.user)
    assert session.execute("SELECT count(*) FILTER (WHERE outdated), count(*)"
                           " FROM tidb_fdw_connections()").fetchone() == (1, 2)
    session.execute("COMMIT")
    assert session.execute("SELECT outdated FROM tidb_fdw_connections()").fetchall() == [(False,)]
