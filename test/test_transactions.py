"""Remote writes commit and roll back with the local transaction, and lose nobody's update."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import pymysql
import pytest
from psycopg import errors

from harness.outcomes import PAUSE, collect_warnings, fails, paused
from harness.process import wait_until
from harness.relay import Relay
from harness.remote import query
from harness.samples import LOCAL, PAIR, pairs, series
from test_splits import parallel_scan, prefer_parallel, split_regions

ROWS = "SELECT * FROM t ORDER BY 1"
INCREMENTS = int(os.environ.get("WRITES_INCREMENTS", "200"))
LEVELS = ["READ COMMITTED", "REPEATABLE READ"]


@pytest.fixture(autouse=True)
def _table(db):
    db.create_table("t", PAIR, pairs(3))
    # So that a lock left behind fails a test, and does not hang it
    db.sql(f"ALTER DATABASE {db.name} SET statement_timeout = '40s'; SET statement_timeout = '40s'")


def new_rows(count, after=100):
    return f"INSERT INTO t {series(count, f'{after} + n, 0')}"


def is_locked(db, id):
    try:
        db.remote_sql("BEGIN")
        db.remote_sql(f"SELECT * FROM t WHERE id = {id} FOR UPDATE NOWAIT")
        return False
    except pymysql.OperationalError as error:
        assert error.args[0] in (1205, 3572)  # MariaDB's code for NOWAIT, and TiDB's
        return True
    finally:
        db.remote_sql("ROLLBACK")


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
def test_writes_end_with_the_transaction(db, size, level, ending):
    db.sql(f"BEGIN ISOLATION LEVEL {level}")
    assert db.sql(ROWS) == pairs(3)
    db.sql(new_rows(size))
    db.sql(f"UPDATE t SET v = 0 WHERE id = 1; DELETE FROM t WHERE id = 2 AND {LOCAL}")
    changed = [(1, 0), (3, 30), *((101 + n, 0) for n in range(size))]
    assert (db.sql(ROWS), db.stored()) == (changed, pairs(3))
    db.sql(ending)
    assert db.sql(ROWS) == db.stored() == (changed if ending == "COMMIT" else pairs(3))
    assert not is_locked(db, 1)


def test_a_local_error_undoes_rows_already_sent(db):
    with fails("22012"):
        db.sql(f"INSERT INTO t {series(60_000, '100 + n, 1 / (60000 - n)')}")
    db.sql("INSERT INTO t VALUES (4, 40)")
    assert db.stored() == pairs(4)


def test_a_deferred_local_constraint_undoes_remote_writes(db):
    db.sql("CREATE TABLE once (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    db.sql("BEGIN; DELETE FROM t; INSERT INTO once VALUES (1), (1)")
    with fails("23505"):
        db.sql("COMMIT")
    assert db.stored() == pairs(3)


@pytest.mark.parametrize("level", LEVELS)
def test_savepoints(db, size, level):
    db.sql(f"BEGIN ISOLATION LEVEL {level}; SAVEPOINT untouched; SAVEPOINT first;"
           " DELETE FROM t; ROLLBACK TO first; INSERT INTO t VALUES (4, 40);"
           f" SAVEPOINT a; SAVEPOINT b; {new_rows(size)}; RELEASE b;"
           " SAVEPOINT c; UPDATE t SET v = 0; ROLLBACK TO c")
    assert db.sql(ROWS)[:5] == [*pairs(4), (101, 0)]
    db.sql("ROLLBACK TO a; DELETE FROM t; ROLLBACK TO a")
    assert db.sql(ROWS) == pairs(4)
    db.sql("SAVEPOINT d; INSERT INTO t VALUES (5, 50); COMMIT")
    assert db.stored() == pairs(5)


def test_exception_blocks(db, size):
    db.sql(f"""DO $$BEGIN
        FOR i IN 4..9 LOOP
            BEGIN
                INSERT INTO t VALUES (i, i * 10);
                CASE i
                WHEN 7 THEN {new_rows(size)} UNION ALL SELECT 1, 1;
                WHEN 8 THEN {new_rows(size)}; RAISE division_by_zero;
                WHEN 9 THEN INSERT INTO t {series(size, f'100 + n, 1 / ({size} - n)')};
                ELSE END CASE;
            EXCEPTION WHEN unique_violation OR division_by_zero THEN END;
        END LOOP;
        INSERT INTO t VALUES (7, 70);
    END$$""")
    assert db.stored() == pairs(7)


def test_rows_of_a_refused_insert_can_be_written_at_once(db):
    """TiDB unlocks their keys in the background, which is late only while it is busy."""
    def write(first):
        db.connect().execute(f"""
            DO $$ BEGIN FOR n IN {first} .. {first + 149} LOOP
                INSERT INTO t VALUES (n * 3, 0);
                BEGIN
                    INSERT INTO t VALUES (n * 3 + 1, 0), (n * 3 + 2, 0), ({first // 1000}, 0);
                EXCEPTION WHEN unique_violation THEN
                    INSERT INTO t VALUES (n * 3 + 1, 1), (n * 3 + 2, 1);
                END;
                COMMIT;
            END LOOP; END $$""")

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, (1000, 2000, 3000)))
    assert db.sql("SELECT count(*), sum(v) FROM t WHERE id > 3") == [(1350, 900)]


def test_an_exception_inside_a_running_insert_spares_its_rows(db):
    """The outer statement's buffer may be sent while the inner block is open."""
    db.create_table("u", PAIR)
    db.sql("""CREATE FUNCTION attempt(n int) RETURNS int LANGUAGE plpgsql AS $$BEGIN
        INSERT INTO u VALUES (n, 0);
        PERFORM count(*) FROM t;
        RETURN 1 / 0;
    EXCEPTION WHEN division_by_zero THEN RETURN n * 10;
    END$$""")
    values = "n, CASE n % 5000 WHEN 0 THEN attempt(n) ELSE n * 10 END"
    db.sql(f"INSERT INTO t {series(30_000, values)} WHERE n > 3")
    assert (db.stored(), db.stored("u")) == (pairs(30_000), [])


def test_a_procedure_commits_as_it_goes(db):
    db.sql("""DO $$DECLARE r record; BEGIN
        FOR r IN SELECT * FROM t ORDER BY id LOOP
            UPDATE t SET v = 0 WHERE id = r.id;
            IF r.id = 2 THEN ROLLBACK; ELSE COMMIT; END IF;
        END LOOP;
    END$$""")
    assert db.stored() == [(1, 0), (2, 20), (3, 0)]


def test_a_read_only_transaction_cannot_write(db):
    db.sql("SET default_transaction_read_only = on")
    for statement in (new_rows(1), "DELETE FROM t", "TRUNCATE t"):
        with fails("25006"):
            db.sql(statement)
    assert db.stored() == pairs(3)


# What a transaction sees

@pytest.mark.parametrize("level", LEVELS)
def test_a_cached_parallel_plan_sees_own_writes(db, level):
    db.remote_sql("INSERT INTO t VALUES " + ", ".join(map(str, pairs(2000)[3:])))
    split_regions(db, "t", [500, 1000, 1500])
    prefer_parallel(db)
    db.sql("PREPARE total AS SELECT count(v # 0) FROM t")
    parallel_scan(db, "EXECUTE total")
    db.sql(f"BEGIN ISOLATION LEVEL {level}")
    assert db.value("EXECUTE total") == 2000
    db.sql("DELETE FROM t WHERE id % 2 = 0")
    assert db.value("EXECUTE total") == 1000
    db.sql("SET parallel_leader_participation = off")
    assert db.value("EXECUTE total") == db.value("SELECT count(v # 0) FROM t") == 1000
    db.sql("ROLLBACK")
    assert db.value("EXECUTE total") == 2000


def test_two_open_scans_both_see_own_writes(db):
    db.sql(f"BEGIN; {new_rows(3000)}; DECLARE c CURSOR FOR SELECT id FROM t")
    first = db.sql("FETCH 2 FROM c")
    assert db.value("SELECT count(*) FROM t a JOIN t b USING (id)") == 3003
    db.sql("DELETE FROM t")
    assert len({*first, *db.sql("FETCH ALL FROM c")}) == 3003


def test_a_cursor_does_not_see_later_writes(db):
    db.sql(f"BEGIN; INSERT INTO t VALUES (4, 40); DECLARE c CURSOR FOR {ROWS}; DELETE FROM t")
    assert db.sql("FETCH ALL FROM c") == pairs(4)


@pytest.mark.parametrize("earlier", [
    "UPDATE t SET v = v",
    pytest.param("SET tidb_fdw.commit_rows = 9", marks=pytest.mark.tidb_only)])
def test_a_cursor_does_not_see_a_later_truncate(db, earlier):
    """PostgreSQL refuses it only if the cursor reads the very same foreign table."""
    db.import_tables(into="other")
    db.sql(f"BEGIN; {earlier}; DECLARE c CURSOR FOR TABLE other.t; TRUNCATE t")
    assert sorted(db.sql("FETCH ALL FROM c")) == pairs(3)
    assert db.sql("TABLE other.t") == []


def test_a_statement_does_not_see_its_own_writes(db):
    db.sql(new_rows(29_997))
    assert db.count("INSERT INTO t SELECT id + 100000, v FROM t") == 30_000
    assert db.count(f"UPDATE t SET id = id + 200000 WHERE id % 10 = 1 AND {LOCAL}") == 6002
    assert db.stored(columns="COUNT(*), MAX(id)") == [(60_000, 330_091)]


@pytest.mark.parametrize("earlier", ["SELECT 1", "UPDATE t SET v = v"])
def test_a_late_scan_does_not_see_its_statements_writes(db, path, earlier):
    db.sql(f"BEGIN; {earlier}")
    assert db.sql(f"WITH gone AS (DELETE FROM t WHERE {path} RETURNING id)"
                  " SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM t)") == [(3, 3)]


def test_an_unread_with_query_does_not_see_its_statements_writes(db, path):
    """PostgreSQL runs it last."""
    db.create_table("u", PAIR)
    db.sql("BEGIN; INSERT INTO t VALUES (4, 40);"
           f" WITH saved AS (INSERT INTO u SELECT * FROM t) DELETE FROM t WHERE {path}; COMMIT")
    assert (db.stored(), db.stored("u")) == ([], pairs(4))


def test_a_rescan_that_would_see_its_statements_writes_is_refused(db):
    update = "UPDATE t SET v = (SELECT sum(v) FROM {} o WHERE o.id <= t.id) RETURNING v"
    db.sql("BEGIN; INSERT INTO t VALUES (4, 40); SAVEPOINT s")
    with fails("0A000", "MATERIALIZED"):
        db.sql(update.format("t"))
    db.sql("ROLLBACK TO s")
    assert sorted(db.sql("WITH was AS MATERIALIZED (TABLE t) " + update.format("was"))) \
        == [(10,), (30,), (60,), (100,)]


def test_lookups_do_not_meet_a_row_again_under_its_new_key(db):
    db.remote_sql("INSERT INTO t VALUES " + ", ".join(map(str, pairs(5000)[3:])))
    db.sql("ANALYZE t; SET enable_hashjoin = off; SET enable_mergejoin = off;"
           " SET enable_material = off")
    update = "UPDATE t SET {} FROM (VALUES (1), (-1), (2)) k (n) WHERE id = n"
    assert "`id` = ?" in db.explain(update.format("id = -id"))
    assert sorted(db.sql(update.format("v = 0") + " RETURNING id")) == [(1,), (2,)]
    with fails("0A000"):
        db.sql(update.format("id = -id") + " RETURNING id")
    assert db.count(update.format("id = -id")) == 2


def test_a_rescan_does_not_see_its_statements_writes(db):
    last = "(SELECT count(*) FROM t WHERE id > -n)"
    db.sql("INSERT INTO t " + series(30_000, f"100 + n, CASE n % 10000 WHEN 0 THEN {last} END"))
    assert db.remote_sql("SELECT v FROM t WHERE id > 100 AND v IS NOT NULL") == [(3,)] * 3


@pytest.mark.parametrize("level, seen", [
    pytest.param("READ COMMITTED", 0, marks=pytest.mark.tidb_only), ("REPEATABLE READ", 30)])
def test_reads_after_a_write_keep_the_isolation_level(db, level, seen):
    db.sql(f"BEGIN ISOLATION LEVEL {level}; DELETE FROM t WHERE id = 1; SELECT * FROM t")
    db.remote_sql("UPDATE t SET v = 0 WHERE id = 3")
    assert db.sql(ROWS) == [(2, 20), (3, seen)]


def test_the_first_write_keeps_the_snapshot(db):
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
    db.remote_sql("UPDATE t SET v = 0 WHERE id = 3")
    db.sql("INSERT INTO t VALUES (4, 40)")
    assert db.sql(ROWS) == pairs(4)
    db.sql("COMMIT")
    assert db.stored() == [(1, 10), (2, 20), (3, 0), (4, 40)]


# Other writers

@pytest.mark.parametrize("strength", ["UPDATE", "SHARE"])
def test_row_locks_last_to_the_end(db, strength):
    db.sql("BEGIN")
    assert db.sql(f"SELECT * FROM t WHERE id = 2 FOR {strength}") == [(2, 20)]
    assert [is_locked(db, id) for id in (1, 2)] == [False, True]
    db.sql("COMMIT")
    assert not is_locked(db, 2)


def test_a_locking_read_gives_the_row_that_it_waited_for(db):
    other = db.connect()
    other.execute("BEGIN; UPDATE t SET v = 0 WHERE id = 1")
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(db.sql, "SELECT v FROM t WHERE id = 1 FOR UPDATE")
        assert not wait([rows], 0.3).done
        other.execute("COMMIT")
    assert rows.result() == [(0,)]


def test_no_update_is_lost(db):
    def add(session):
        for _ in range(INCREMENTS):
            session.execute("UPDATE t SET v = plus_one(v) WHERE id = 1")

    db.sql("CREATE FUNCTION plus_one(v int) RETURNS int LANGUAGE plpgsql"
           " AS 'BEGIN RETURN v + 1; END'; UPDATE t SET v = 0")
    with ThreadPoolExecutor() as pool:
        list(pool.map(add, [db.connect(), db.connect()]))
    assert db.stored()[0] == (1, 2 * INCREMENTS)


@pytest.mark.tidb_only
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("change", ["UPDATE t SET v = v + 1", "DELETE FROM t"])
def test_changing_a_row_changed_since_the_snapshot(db, path, level, change):
    db.sql(f"BEGIN ISOLATION LEVEL {level}; SELECT * FROM t")
    db.remote_sql("UPDATE t SET v = 0 WHERE id = 1")
    with fails("40001"):
        db.sql(f"INSERT INTO t VALUES (4, 40); {change} WHERE v = 10 AND {path}; COMMIT")
    db.sql("ROLLBACK")
    assert db.sql(ROWS) == [(1, 0), (2, 20), (3, 30)]


@pytest.mark.tidb_only
@pytest.mark.parametrize("change", ["UPDATE t SET v = 10 WHERE id = 1",
                                    f"UPDATE t SET v = 10 WHERE id < 3 AND {LOCAL}",
                                    "INSERT INTO t VALUES (1, 10), (4, 40)"])
def test_a_write_of_the_snapshots_own_value_conflicts_too(db, change):
    db.sql("ALTER FOREIGN TABLE t OPTIONS (on_conflict 'update')")
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
    db.remote_sql("UPDATE t SET v = 0 WHERE id = 1")
    with fails("40001"):
        db.sql(f"{change}; COMMIT")
    assert db.stored() == [(1, 0), (2, 20), (3, 30)]


@pytest.mark.tidb_only
def test_locking_a_row_changed_since_the_snapshot(db):
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM t")
    db.remote_sql("UPDATE t SET v = 0 WHERE id = 1")
    with fails("40001"):
        db.sql("SELECT * FROM t WHERE id = 1 FOR UPDATE; INSERT INTO t VALUES (4, 40); COMMIT")
    assert len(db.stored()) == 3


def test_a_duplicate_can_be_caught_under_repeatable_read(db, size):
    """Left to itself, an optimistic transaction reports it only at COMMIT."""
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s")
    with fails("23505"):
        db.sql(f"{new_rows(size)} UNION ALL SELECT 1, 1")
    db.sql("ROLLBACK TO s; INSERT INTO t VALUES (4, 40); COMMIT")
    assert db.stored() == pairs(4)


def test_a_deadlocks_victim_cannot_commit(db):
    def cross(session, mine, theirs):
        try:
            session.execute(f"UPDATE t SET v = {mine} WHERE id = {theirs}")
        except errors.DeadlockDetected:
            with fails(("08", "25", "40")):
                session.execute("ROLLBACK TO s; INSERT INTO t VALUES (4, 40); COMMIT")
            session.execute("ROLLBACK")
            return None
        session.execute("COMMIT")
        return mine

    sessions = [db.connect(), db.connect()]
    for id, session in enumerate(sessions, 1):
        session.execute(f"BEGIN; UPDATE t SET v = {id} WHERE id = {id}; SAVEPOINT s")
    with ThreadPoolExecutor() as pool:
        [winner] = filter(None, pool.map(cross, sessions, [1, 2], [2, 1]))
    assert db.stored() == [(1, winner), (2, winner), (3, 30)]


# Failures

@pytest.mark.parametrize("noticed_by", [None, ROWS, "INSERT INTO t VALUES (5, 50)"])
def test_a_lost_transaction_cannot_commit(db, relay, noticed_by):
    db.sql("CREATE TABLE here (id int)")
    db.sql("BEGIN; INSERT INTO here VALUES (1); INSERT INTO t VALUES (4, 40); SAVEPOINT s")
    relay.cut()
    for _ in range(2 if noticed_by else 0):  # the second time, a new connection would work
        with fails(("08", "25", "40")):
            db.sql(noticed_by)
        db.sql("ROLLBACK TO s")
    with fails(("08", "25", "40")):
        db.sql("COMMIT")
    assert (db.sql("SELECT * FROM here"), db.sql(ROWS)) == ([], pairs(3))


def test_a_connection_lost_between_transactions_is_replaced(db, relay):
    db.sql("INSERT INTO t VALUES (4, 40)")
    relay.cut()
    db.sql("INSERT INTO t VALUES (5, 50)")
    assert db.stored() == pairs(5)


def test_a_connection_lost_during_commit(db, relay):
    db.sql("CREATE TABLE here (id int)")
    db.sql("BEGIN; INSERT INTO here VALUES (1); UPDATE t SET v = v + 1 WHERE id = 1")
    relay.at_commit(1, lambda: relay.cut(after=1))
    with fails("08007", '"tidb"'):
        db.sql("COMMIT")
    assert (db.sql("SELECT * FROM here"), db.sql(ROWS)[0]) == ([], (1, 11))


def test_a_wait_for_a_lock_obeys_the_timeout(db, path):
    holder = db.connect_remote()
    query(holder, "BEGIN")
    query(holder, "SELECT * FROM t WHERE id = 3 FOR UPDATE")
    db.sql("SET statement_timeout = '300ms'")
    with fails("57014"):
        db.sql(f"UPDATE t SET v = 0 WHERE {path}")
    db.sql("RESET statement_timeout")
    query(holder, "ROLLBACK")
    db.sql("UPDATE t SET v = v + 1")
    assert db.stored() == [(1, 11), (2, 21), (3, 31)]


@pytest.mark.parametrize("signal", ["pg_cancel_backend", "pg_terminate_backend"])
def test_an_interrupted_load_leaves_nothing(db, signal):
    db.sql("BEGIN; DELETE FROM t WHERE id = 1")
    pid = db.local.info.backend_pid
    with paused(db, f"{new_rows(60_000)} WHERE n < 60000 OR {PAUSE}") as outcome:
        db.connect().execute(f"SELECT {signal}({pid})")
        with pytest.raises(errors.OperationalError, match="due to"):
            outcome.result()
    wait_until(lambda: not is_locked(db, 1), "the locks to go")
    assert db.stored() == pairs(3)


@pytest.fixture
def second(db):
    """A relay to the server `second`, which has the table other.u."""
    db.remote_sql(f"CREATE TABLE u ({PAIR})")
    with Relay(db.server) as relay:
        db.create_server("second", relay.endpoint)
        db.import_tables("u", server="second", into="other")
        yield relay


@pytest.mark.usefixtures("second")
def test_two_servers_end_together(db):
    move = "BEGIN; INSERT INTO other.u SELECT * FROM t; DELETE FROM t"
    db.sql(f"{move}; ROLLBACK")
    assert (db.stored(), db.stored("u")) == (pairs(3), [])
    db.sql(f"{move}; COMMIT")
    assert (db.stored(), db.stored("u")) == ([], pairs(3))


def test_a_failure_between_two_commits_says_which_stands(db, relay, second):
    def cut_the_later():
        if committed:
            relay.cut()
            second.cut()
            raise ConnectionAbortedError
        committed.append(True)

    committed = []
    db.sql("BEGIN; INSERT INTO other.u VALUES (1, 1); DELETE FROM t")
    for each in (relay, second):
        each.at_commit(1, cut_the_later)
    warnings = collect_warnings(db.local)
    with fails("08") as failure:
        db.sql("COMMIT")
    assert (db.stored(), db.stored("u")) in [([], []), (pairs(3), [(1, 1)])]
    assert ('"second"' if db.stored("u") else '"tidb"') in failure.detail + "".join(warnings)


def test_a_local_commit_that_fails_last_warns(db):
    db.sql("CREATE TABLE here (id int)")
    other = db.connect()
    skew = "BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO here SELECT count(*) FROM here"
    db.sql(f"{skew}; DELETE FROM t")
    other.execute(f"{skew}; COMMIT")
    warnings = collect_warnings(db.local)
    with fails("40001"):
        db.sql("COMMIT")
    assert (db.stored(), ['"tidb"' in each for each in warnings]) == ([], [True])


def test_prepare_transaction_is_refused(db):
    db.sql("BEGIN; DELETE FROM t")
    with fails("0A000", "PREPARE"):
        db.sql("PREPARE TRANSACTION 'x'")
    assert db.sql(ROWS) == pairs(3)
    assert not is_locked(db, 1)


def test_changing_the_server_keeps_the_open_transaction(db):
    db.sql("BEGIN; INSERT INTO t VALUES (4, 40); ALTER SERVER tidb OPTIONS (connect_timeout '9');"
           " INSERT INTO t VALUES (5, 50)")
    assert (db.sql(ROWS), db.stored()) == (pairs(5), pairs(3))
    db.sql("COMMIT")
    assert db.stored() == pairs(5)


@pytest.mark.tidb_only
def test_a_load_that_tidb_starts_over(db):
    """TiDB does so when a lock that it has waited for was that of a commit."""
    db.remote_sql("INSERT INTO t VALUES (150, 1)")
    db.remote_sql("BEGIN")
    db.remote_sql("DELETE FROM t WHERE id = 150")
    with ThreadPoolExecutor() as pool:
        load = pool.submit(db.count, new_rows(500))
        wait_until(lambda: db.server.sql("SELECT 1 FROM information_schema.tidb_trx"
                                         " WHERE state = 'LockWaiting'"), "the load to wait")
        db.remote_sql("COMMIT")
        assert load.result() == 500
    assert db.stored() == [*pairs(3), *((101 + n, 0) for n in range(500))]
