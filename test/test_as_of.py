"""The setting tidb_fdw.as_of."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness.outcomes import fails
from test_passthrough import execute, query, query_table
from test_splits import insert, parallel_scan, prefer_parallel, split_regions

OLD = [(1, 10), (2, 20), (3, 30)]
NEW = [(1, 11), (4, 40)]
ALL = "SELECT * FROM t ORDER BY id"
tidb_only = pytest.mark.tidb_only


def current_tso(db):
    """A TSO whose millisecond holds no commit."""
    time.sleep(0.01)
    tso = db.remote_sql("SHOW MASTER STATUS")[0][1]
    time.sleep(0.01)
    return int(tso)


def go_to(db, value):
    db.sql("SELECT set_config('tidb_fdw.as_of', %s, false)", [str(value)])


@pytest.fixture
def then(db):
    """A TSO at which t held OLD. It now holds NEW."""
    db.create_table("t", "id INT PRIMARY KEY, n INT", OLD)
    tso = current_tso(db)
    db.remote_sql("DELETE FROM t")
    insert(db, "t", NEW)
    return tso


@tidb_only
def test_ways_to_name_the_time(db, then):
    moment = datetime.fromtimestamp(0, timezone.utc) + timedelta(milliseconds=then >> 18)
    tokyo = moment + timedelta(hours=9)
    db.sql("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'ISO, DMY'")
    for value in [then, f" {then} ", moment.isoformat(), f"{moment:%Y-%m-%d %H:%M:%S.%f} UTC",
                  f"{tokyo:%Y-%m-%d %H:%M:%S.%f}", f"{tokyo:%d/%m/%Y %H:%M:%S.%f}"]:
        go_to(db, value)
        assert db.sql(ALL) == OLD, value
        go_to(db, "")
        assert db.sql(ALL) == NEW

    db.sql("BEGIN")
    seconds = (db.value("SELECT now()") - moment).total_seconds()
    for value in [f"{seconds} seconds ago", f"-{seconds}s"]:
        go_to(db, value)
        assert db.sql(ALL) == OLD, value


@tidb_only
@pytest.mark.parametrize("start", ["SELECT", "BEGIN ISOLATION LEVEL REPEATABLE READ",
                                   "ALTER SERVER tidb OPTIONS (snapshot 'none')"])
def test_every_kind_of_read(db, then, start):
    query_table(db, "SELECT SUM(n) AS id FROM t")
    db.sql(start)
    db.sql("PREPARE lookup AS SELECT n FROM t WHERE id = $1")
    db.sql("SET plan_cache_mode = force_generic_plan")
    for value, n, total in [("", 11, 51), (then, 10, 60)] * 2:
        go_to(db, value)
        assert db.value("EXECUTE lookup (1)") == n
        assert db.value("TABLE q") == total
        assert query(db, "SELECT SUM(n) FROM t") == [(total,)]
        assert db.value("SELECT sum(a.n) FROM t a JOIN t b USING (id)") == total


@tidb_only
def test_cursor_keeps_its_time(db, then):
    db.sql(f"BEGIN; DECLARE new CURSOR FOR {ALL}; SET LOCAL tidb_fdw.as_of = '{then}';"
           f" DECLARE old CURSOR FOR {ALL}")
    assert db.sql("FETCH ALL new") == NEW
    go_to(db, "")
    assert db.sql("FETCH ALL old") == OLD


@tidb_only
def test_parallel_workers(db):
    db.create_table("t", "id INT PRIMARY KEY, n INT", [(n, 1) for n in range(2000)])
    split_regions(db, "t", range(250, 2000, 250))
    go_to(db, current_tso(db))
    db.remote_sql("DROP TABLE t")
    prefer_parallel(db)
    db.sql("SET parallel_leader_participation = off")
    statement = "SELECT id FROM t WHERE n = 1"
    assert parallel_scan(db, statement)["Ranges"] > 1
    assert sorted(db.sql(statement)) == [(n,) for n in range(2000)]


@tidb_only
def test_each_time_has_its_own_description(db):
    times = []
    for kind, value in [("VARCHAR(9) COLLATE utf8mb4_general_ci", "1"), ("INT", 2),
                        ("VARCHAR(9) CHARACTER SET gbk", "3")]:
        db.remote_sql("DROP TABLE IF EXISTS t")
        db.remote_sql(f"CREATE TABLE t (id INT PRIMARY KEY, v {kind}, KEY (v))")
        insert(db, "t", [(1, value)])
        times.append(current_tso(db))
    db.sql("CREATE FOREIGN TABLE t (id int, v text) SERVER tidb")
    for value, found in [(times[0], "1"), ("", "3"), (times[1], "2"), (times[0], "1")] * 2:
        go_to(db, value)
        statement = "SELECT v FROM t WHERE v IN ('1', '02', '2', '3')"
        assert ("Filter:" in db.explain(statement)) == (found == "2")
        assert db.sql(statement) == [(found,)]


@tidb_only
@pytest.mark.parametrize("start", ["BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ",
                                   "BEGIN; SET tidb_fdw.commit_rows = 1"])
def test_insert_restores_rows(db, then, start):
    db.remote_sql("ALTER TABLE t MODIFY n BIGINT")
    db.sql(start)
    go_to(db, then)
    assert db.sql("INSERT INTO t SELECT * FROM t WHERE id > 1 ORDER BY id RETURNING *") == OLD[1:]
    assert db.sql(ALL) == OLD
    db.sql("COMMIT")
    assert db.stored() == sorted(OLD[1:] + NEW)

    db.sql("ALTER FOREIGN TABLE t OPTIONS (on_conflict 'update'); INSERT INTO t SELECT * FROM t")
    assert db.stored() == OLD + [(4, 40)]


@tidb_only
def test_past_hides_the_transactions_writes(db, then):
    db.sql("BEGIN; DELETE FROM t")
    go_to(db, then)
    assert db.count("INSERT INTO t SELECT * FROM t") == 3
    db.sql("COMMIT")
    assert db.stored() == OLD


@tidb_only
def test_dropped_table_is_imported_and_restored(db, then):
    db.remote_sql("DROP TABLE t")
    db.create_table("u", "id INT PRIMARY KEY, n INT")
    go_to(db, then)
    db.import_tables(into="old")
    db.sql("ANALYZE old.t; INSERT INTO u TABLE old.t")
    assert db.stored("u") == OLD
    with fails("42P01"):
        db.sql("TABLE u")


@tidb_only
def test_other_writes_and_locks_are_refused(db, then):
    go_to(db, then)
    for statement in ["UPDATE t SET n = 0", "DELETE FROM t", "TRUNCATE t", "TABLE t FOR UPDATE",
                      "TABLE t FOR SHARE"]:
        with fails("25006", "while tidb_fdw.as_of is set"):
            db.sql(statement)
    with fails("25006", "while tidb_fdw.as_of is set"):
        execute(db, "DELETE FROM t")
    assert db.stored() == NEW


@tidb_only
@pytest.mark.parametrize("value, state, match", [
    ("2999-01-01", "22023", "in the future"), ("tomorrow", "22023", "in the future"),
    (2**62, "22023", "in the future"), ("1999-01-01", "55000", "tidb_gc_life_time")])
def test_times_that_the_server_lacks(db, then, value, state, match):
    go_to(db, value)
    with fails(state, match):
        db.sql(ALL)
    go_to(db, "")
    assert db.sql(ALL) == NEW


@pytest.mark.parametrize("value", ["garbage", "2024-13-45", "12", "1900-01-01", "infinity",
                                   "-infinity", "9" * 30, "0" * 18, "long ago"])
def test_garbage_never_reads_the_present(db, value):
    db.create_table("t", "id INT PRIMARY KEY, n INT", NEW)
    with fails("22", "tidb_fdw.as_of"):
        go_to(db, value)

    # Here the library is not loaded yet, so nothing can check the value.
    session = db.connect()
    session.execute(f"SET tidb_fdw.as_of = '{value}'")
    for _ in range(2):
        with fails("22", "tidb_fdw.as_of"):
            session.execute(ALL)
    session.execute("RESET tidb_fdw.as_of")
    assert session.execute(ALL).fetchall() == NEW


def test_other_servers_have_no_past(db):
    if db.server.is_tidb:
        pytest.skip("needs a server other than TiDB")
    db.create_table("t", "id INT PRIMARY KEY, n INT", NEW)
    go_to(db, "1 second ago")
    with fails("0A000", "only TiDB"):
        db.sql(ALL)
