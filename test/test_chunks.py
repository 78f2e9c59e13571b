"""With commit_rows, the first rows of the input stay committed, and the user is told how many."""

import re
from contextlib import nullcontext

import pytest

from harness.outcomes import PAUSE, collect_warnings, fails, paused
from harness.remote_servers import TIDB
from harness.samples import LOCAL, PAIR, pairs, series

TRANSACTION_BYTES = 1_000_000


def chunked(db, chunk, rows=0, columns=PAIR):
    db.create_table("t", columns, pairs(rows))
    db.sql(f"SET tidb_fdw.commit_rows = {chunk}")


def numbers(text):
    return [int(each) for each in re.findall(r"\b\d+\b", text)]


def assert_prefix_stays(db, failure, count):
    assert db.stored() == pairs(count)
    assert count in numbers(failure.detail)


@pytest.fixture
def limited(extra_server, db_on):
    """On a TiDB whose transactions hold 1000 of this table's rows at most."""
    db = db_on(extra_server(TIDB, transaction_bytes=TRANSACTION_BYTES))
    db.create_table("t", "id INT PRIMARY KEY, v TEXT")
    return db


def wide_rows(count):
    return "INSERT INTO t " + series(count, "n, repeat('x', 1000)")


def test_writes_beyond_the_transaction_limit(limited, path):
    db = limited
    db.sql("SET tidb_fdw.commit_rows = 400")
    assert db.count(wide_rows(10_000)) == 10_000
    assert db.copy("t", [(-n, "x" * 1000) for n in range(2000)]) == 2000
    assert db.count(f"UPDATE t SET v = v || 'y' WHERE id <= 1000 AND {path}") == 3000
    assert db.stored(columns="COUNT(*), SUM(LENGTH(v))") == [(12_000, 12_003_000)]
    assert db.count(f"DELETE FROM t WHERE id > 1 AND {path}") == 9999
    assert db.stored(columns="COUNT(*), MAX(id)") == [(2001, 1)]


def test_memory_does_not_grow_with_a_load(db):
    def peak_megabytes():
        status = db.value("SELECT pg_read_file('/proc/self/status')")
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    db.create_table("t", "id INT PRIMARY KEY, v TEXT", commit_rows=2000)
    before = peak_megabytes()
    assert db.count("INSERT INTO t " + series(8000, "n, repeat('x', 10000 + n % 2)")) == 8000
    assert peak_megabytes() - before < 40


def test_an_atomic_write_beyond_the_limit_fails_whole(limited, path):
    db = limited
    with fails("54000") as failure:
        db.sql(wide_rows(2000))
    assert "commit_rows" in failure.hint
    assert db.stored() == []
    db.sql(f"INSERT INTO t {series(2000)}")
    with fails("54000") as failure:
        db.sql(f"UPDATE t SET v = '{'x' * 1000}' WHERE {path}")
    assert "commit_rows" in failure.hint
    assert db.stored(columns="MAX(LENGTH(v))") == [(5,)]


@pytest.mark.parametrize("server, table, setting, stay", [
    (4, None, None, 8), (4, 3, None, 9), (4, 0, None, 0), (4, 3, 7, 7), (4, 3, 0, 0)])
def test_the_setting_beats_the_table_and_that_the_server(db, server, table, setting, stay):
    db.create_table("t", PAIR, **({} if table is None else {"commit_rows": table}))
    db.sql(f"ALTER SERVER tidb OPTIONS (commit_rows '{server}')")
    if setting is not None:
        db.sql(f"SET tidb_fdw.commit_rows = {setting}")
    with fails("23505"):
        db.sql(f"INSERT INTO t {series(9)} UNION ALL SELECT 1, 1")
    assert db.stored() == pairs(stay)


@pytest.mark.parametrize("way", ["insert", "copy"])
@pytest.mark.parametrize("bad, sqlstate", [((1, 1), "23505"), ((0, 10**9), "22003")],
                         ids=["remote", "local"])
def test_a_failure_counts_the_rows_that_stay(db, size, way, bad, sqlstate):
    chunked(db, size, columns="id INT PRIMARY KEY, v MEDIUMINT")
    before, after = pairs(4 * size + 2), pairs(9 * size)[4 * size + 2:]
    with fails(sqlstate) as failure:
        if way == "copy":
            db.copy("t", [*before, bad, *after])
        else:
            db.sql("INSERT INTO t VALUES " + ", ".join(map(str, [*before, bad, *after])))
    assert_prefix_stays(db, failure, 4 * size)


@pytest.mark.parametrize("failing", [1000, 2001, 2500])
def test_a_failure_of_the_source_counts_them_too(db, failing):
    """Just after a boundary, that chunk may be in flight: the count must be right either way."""
    chunked(db, 1000)
    with fails("22012") as failure:
        db.sql(f"INSERT INTO t {series(3000)} WHERE 1 / (n - {failing}) < 2")
    stay = len(db.stored())
    assert stay in (failing // 1000 * 1000, failing // 1000 * 1000 - 1000) and stay < failing
    assert db.stored() == pairs(stay)
    assert not stay or stay in numbers(failure.detail)


def test_an_exception_block_gets_the_count(db):
    chunked(db, 7)
    db.sql(f"""CREATE FUNCTION attempt(OUT detail text) LANGUAGE plpgsql AS $$BEGIN
        INSERT INTO t {series(16)} UNION ALL SELECT 1, 1;
    EXCEPTION WHEN unique_violation THEN GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    END$$""")
    assert 14 in numbers(db.value("SELECT attempt()"))
    assert db.stored() == pairs(14)


def test_a_cancel_counts_the_rows_that_stay(db):
    chunked(db, 1000)
    pid = db.local.info.backend_pid
    with paused(db, f"INSERT INTO t {series(5000)} WHERE n <> 3500 OR {PAUSE}") as outcome:
        db.connect().execute(f"SELECT pg_cancel_backend({pid})")
        with fails("57014") as failure:
            outcome.result()
    assert len(db.stored()) in (2000, 3000)
    assert_prefix_stays(db, failure, len(db.stored()))


def test_a_cancel_during_commit_counts_that_chunk(db, relay):
    def cancel():
        observer.execute(f"SELECT pg_cancel_backend({pid})")

    chunked(db, 200)
    observer, pid = db.connect(), db.local.info.backend_pid
    relay.at_commit(3, cancel)
    with fails("57014") as failure:
        db.sql(f"INSERT INTO t {series(2000)}")
    assert_prefix_stays(db, failure, 600)


@pytest.mark.parametrize("ending", ["ROLLBACK", "ROLLBACK TO s"])
def test_a_rollback_warns_of_the_rows_that_stay(db, ending):
    chunked(db, 500)
    warnings = collect_warnings(db.local)
    db.sql(f"BEGIN; SAVEPOINT s; INSERT INTO t {series(1234)}")
    assert (db.stored(), warnings) == (pairs(1234), [])
    db.sql(ending)
    assert [1234 in numbers(each) for each in warnings] == [True]
    db.sql("COMMIT" if "TO" in ending else "BEGIN; ROLLBACK")
    assert len(warnings) == 1
    assert db.stored() == pairs(1234)


def test_a_commit_gives_no_warning(db):
    chunked(db, 2)
    warnings = collect_warnings(db.local)
    db.sql(f"BEGIN; INSERT INTO t {series(5)}; DELETE FROM t WHERE id = 5")
    assert db.sql("SELECT * FROM t ORDER BY 1") == pairs(4)
    db.sql("COMMIT; BEGIN; ROLLBACK")
    assert (db.stored(), warnings) == (pairs(4), [])


def test_a_connection_lost_during_commit_is_not_replayed(db, relay, size):
    chunked(db, size, columns="id INT, v INT")  # with no key to stop a replay
    relay.at_commit(3, lambda: relay.cut(after=1))
    with fails("08007") as failure:
        db.sql(f"INSERT INTO t {series(5 * size)}")
    assert db.stored() == pairs(3 * size)
    assert 2 * size in numbers(failure.detail)
    assert {size, 3 * size} & {*numbers(failure.text)}


def test_a_connection_lost_within_a_chunk(db, relay):
    chunked(db, 1000, columns="id INT, v INT")
    with paused(db, f"INSERT INTO t {series(5000)} WHERE n <> 2500 OR {PAUSE}") as outcome:
        relay.cut()
    stored = db.stored()  # only once, since a COMMIT that is in doubt may still be at work
    assert stored == pairs(len(stored))
    if error := outcome.exception():
        assert error.sqlstate.startswith("08")
        in_doubt = 1000 if error.sqlstate == "08007" else 0
        assert {len(stored), len(stored) - in_doubt} & {*numbers(error.diag.message_detail)}
    else:
        assert len(stored) == 5000


@pytest.mark.parametrize("columns", [PAIR, "id INT NOT NULL UNIQUE, v INT",
                                     "id INT, v INT, PRIMARY KEY (v, id)"])
@pytest.mark.parametrize("shift", [1000, -1000])
def test_an_update_meets_no_row_twice(db, path, columns, shift):
    chunked(db, 40, 250, columns)
    assert db.count(f"UPDATE t SET id = id + {shift}, v = v + {shift * 10} WHERE {path}") == 250
    assert db.stored() == [(id + shift, v + shift * 10) for id, v in pairs(250)]


def test_an_insert_does_not_read_its_own_chunks(db):
    chunked(db, 500, 5000)
    assert db.count("INSERT INTO t SELECT id + 5000, v + 50000 FROM t") == 5000
    assert db.stored() == pairs(10_000)


def test_a_late_scan_does_not_read_its_statements_chunks(db):
    chunked(db, 2, 3)
    db.sql("INSERT INTO t SELECT n, n * 10 FROM generate_series(4, 9) n"
           " UNION ALL SELECT 10, 70 + 10 * count(*) FROM t")
    assert db.stored() == pairs(10)


def test_a_row_that_fails_a_check_option_is_not_committed(db):
    chunked(db, 2)
    db.sql("CREATE VIEW small AS SELECT * FROM t WHERE id < 4 WITH CHECK OPTION")
    with fails("44000") as failure:
        db.sql(f"INSERT INTO small {series(9)}")
    assert_prefix_stays(db, failure, 2)


@pytest.mark.parametrize("level", ["STATEMENT", "ROW"])
@pytest.mark.parametrize("way", ["insert", "copy"])
def test_after_triggers_see_the_last_chunk(db, way, level):
    chunked(db, 2)
    db.sql("CREATE TABLE log (total int); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
           " AS 'BEGIN INSERT INTO log SELECT count(*) FROM t; RETURN NULL; END';"
           f" CREATE TRIGGER note AFTER INSERT ON t FOR EACH {level} EXECUTE FUNCTION note()")
    db.copy("t", pairs(5)) if way == "copy" else db.sql(f"INSERT INTO t {series(5)}")
    assert db.sql("SELECT DISTINCT total FROM log") == [(5,)]


@pytest.mark.tidb_only
def test_a_write_conflict_is_replayed(db, relay, size):
    def disturb():
        db.remote_sql(f"INSERT INTO t VALUES ({size + 1}, 0)")
        db.remote_sql(f"DELETE FROM t WHERE id = {size + 1}")

    chunked(db, size)
    relay.at_commit(2, disturb)
    assert db.count(f"INSERT INTO t {series(3 * size)}") == 3 * size
    assert db.stored() == pairs(3 * size)


def test_a_failed_update_counts_the_rows_that_stay(db, path):
    chunked(db, 100, 500, "id INT PRIMARY KEY, v INT UNIQUE")
    db.remote_sql("INSERT INTO t VALUES (1000, -3500)")
    with fails("23505") as failure:
        db.sql(f"UPDATE t SET v = -v WHERE id <= 500 AND {path}")
    [(changed,)] = db.remote_sql("SELECT COUNT(*) FROM t WHERE id <= 500 AND v < 0")
    assert changed in (100, 200, 300, 400) and changed in numbers(failure.detail)


def test_a_failed_delete_counts_the_rows_that_stay(db, path):
    chunked(db, 100, 500)
    db.remote_sql("CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES t (id))")
    db.remote_sql("INSERT INTO child VALUES (350)")
    with fails("23503") as failure:
        db.sql(f"DELETE FROM t WHERE {path}")
    assert db.stored() == pairs(500)[300:]
    assert 300 in numbers(failure.detail)


@pytest.mark.parametrize("change", ["UPDATE t SET v = v + 1", "DELETE FROM t"])
def test_a_row_changed_since_it_was_read(db, change):
    chunked(db, 10, 50)
    with paused(db, f"{change} WHERE v > 0 AND (id <> 25 OR {PAUSE})") as outcome:
        db.remote_sql("UPDATE t SET v = -1 WHERE id = 25")
    with fails("40001") as failure:
        outcome.result()
    assert db.stored()[-30:] == [(id, -1 if id == 25 else v) for id, v in pairs(50)[20:]]
    assert 20 in numbers(failure.detail)


def test_conflict_handling_and_returning_in_chunks(db, size):
    chunked(db, size, 3)
    assert db.count(f"INSERT INTO t {series(2 * size)} ON CONFLICT DO NOTHING") == 2 * size - 3
    assert sorted(db.sql("UPDATE t SET v = 0 RETURNING id")) == db.stored(columns="id")
    db.sql("ALTER FOREIGN TABLE t OPTIONS (on_conflict 'update')")
    assert db.sql(f"INSERT INTO t {series(3 * size)} RETURNING *") == db.stored() == pairs(3 * size)


@pytest.mark.parametrize("earlier", ["DELETE FROM t WHERE id = 1", "SELECT * FROM t FOR UPDATE"])
@pytest.mark.parametrize("later", ["INSERT INTO t VALUES (4, 40)", "UPDATE t SET v = 0",
                                   "TRUNCATE t"])
def test_chunks_never_commit_earlier_work(db, earlier, later):
    db.create_table("t", PAIR, pairs(3))
    db.sql(f"BEGIN; {earlier}; SET LOCAL tidb_fdw.commit_rows = 1")
    with fails("25001"):
        db.sql(later)
    db.sql("ROLLBACK")
    assert db.stored() == pairs(3)


def test_a_chunked_statement_does_not_wait_for_its_own_locks(db):
    chunked(db, 2, 3)
    db.sql("SET statement_timeout = '20s'")
    with fails("25001"):
        db.sql("UPDATE t SET v = 0 WHERE id IN (SELECT id FROM t FOR UPDATE)")
    db.sql("BEGIN; UPDATE t SET v = 0")
    assert db.sql("SELECT v FROM t FOR UPDATE") == [(0,)] * 3


@pytest.mark.parametrize("kind, value", [
    ("DATETIME(3)", "2024-01-01 01:02:03.456"), ("TIMESTAMP(1)", "2024-01-01 01:02:03.4"),
    ("DATETIME", "2024-01-01 01:02:03"), ("TIME(2)", "-01:02:03.25"), ("DATE", "2024-01-01"),
    ("YEAR", 0)])
def test_an_unchanged_row_is_known_by_a_key_with_a_time(db, kind, value):
    db.create_table("t", f"v INT, at {kind}, n INT, PRIMARY KEY (at, n)", [(1, value, 1)],
                    commit_rows=1)
    assert db.count(f"UPDATE t SET v = v + 1 WHERE {LOCAL}") == 1
    assert db.stored(columns="v") == [(2,)]


def test_an_unchanged_row_with_zero_dates_is_known(db):
    db.remote_sql("SET sql_mode = ''")
    db.create_table("t", f"{PAIR}, d DATE, at DATETIME(3), ts TIMESTAMP NULL",
                    [(1, 1, *["0000-00-00"] * 3), (2, 2, "2024-00-01", "2024-02-00", None)],
                    commit_rows=1, zero_dates="null")
    assert db.count(f"UPDATE t SET v = v + 1 WHERE {LOCAL}") == 2
    assert db.stored(columns="v") == [(2,), (3,)]


@pytest.mark.tidb_only
def test_an_unchanged_row_with_a_vector_is_known(db):
    db.create_table("t", f"{PAIR}, x VECTOR(2)", [(1, 1, "[1,2]")], commit_rows=1)
    assert db.count(f"UPDATE t SET v = v + 1 WHERE {LOCAL}") == 1
    assert db.stored() == [(1, 2, "[1,2]")]


def test_truncate_does_not_wait_for_its_own_snapshot(db):
    chunked(db, 2, 3)
    db.sql("SET statement_timeout = '20s'")
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
    with nullcontext() if db.server.is_tidb else fails("25001"):
        db.sql("TRUNCATE t")
    assert db.stored() == ([] if db.server.is_tidb else pairs(3))


def test_chunks_never_commit_a_triggers_atomic_write(db):
    db.create_table("t", PAIR, commit_rows=2)
    db.create_table("log", PAIR)
    db.sql("CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
           " AS 'BEGIN INSERT INTO log VALUES (NEW.id, 0); RETURN NEW; END';"
           " CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.id > 2)"
           " EXECUTE FUNCTION note()")
    db.sql(f"BEGIN; DO $$BEGIN INSERT INTO t {series(9)};"
           " EXCEPTION WHEN active_sql_transaction THEN END$$; ROLLBACK")
    assert db.stored("log") == []


def test_atomic_writes_may_follow_chunks(db):
    chunked(db, 2)
    db.sql(f"BEGIN; INSERT INTO t {series(5)}; SET tidb_fdw.commit_rows = 0; DELETE FROM t;"
           " ROLLBACK")
    assert db.stored() == pairs(5)


def test_repeatable_read_cannot_read_after_chunks(db):
    """Its snapshot lacks them, and a transaction must see its own writes."""
    chunked(db, 2, 3)
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t SELECT id + 3, v + 30 FROM t")
    with fails("25001"):
        db.sql("SELECT * FROM t")
    db.sql("ROLLBACK")
    assert db.stored() == pairs(6)


def test_truncate_is_the_remote_one(db):
    chunked(db, 2, 3, "id INT PRIMARY KEY AUTO_INCREMENT, v INT")
    warnings = collect_warnings(db.local)
    db.sql("BEGIN; TRUNCATE t; ROLLBACK")
    assert (db.stored(), len(warnings)) == ([], 1)
    assert db.sql("INSERT INTO t (v) VALUES (0) RETURNING id") == [(1,)]
