"""Reads share a remote snapshot exactly when local tables would, and hold it no longer."""

import os
import random
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest
from psycopg import errors

from harness.process import LOOPBACK, free_port, wait_until
from harness.remote import query
from harness.remote_servers import TIDB
from test_splits import insert, parallel_scan, plan_nodes, prefer_parallel, split_regions

ROWS = 2000
IDS = [(n,) for n in range(ROWS)]
# The XOR changes nothing, but it keeps the sum local, so that the rows are scanned.
TOTAL = "SELECT sum(amount # 0) FROM accounts"
COM_STMT_PREPARE = b"\x16"


def create_accounts(db):
    """Each holds 1, so the total starts as ROWS."""
    db.remote_sql("CREATE TABLE accounts (id INT PRIMARY KEY, amount INT NOT NULL)")
    insert(db, "accounts", [(n, 1) for n in range(ROWS)])
    split_regions(db, "accounts", range(250, ROWS, 250))
    db.import_tables("accounts")
    return db


def deposit(db):
    """Raise the total by 1."""
    db.remote_sql(f"UPDATE accounts SET amount = amount + 1 WHERE id = {ROWS - 1}")


def log_in_as(db, user):
    db.sql("ALTER USER MAPPING FOR CURRENT_USER SERVER tidb"
           f" OPTIONS (SET username '{user.user}', SET password '{user.password}')")
    return user


@pytest.fixture
def bank(db):
    return create_accounts(db)


@contextmanager
def transfers(db):
    """Keep moving amounts between far-apart rows. Gives a function that waits for one more."""
    stop, moved = threading.Event(), threading.Event()
    connection = db.connect_remote()

    def move():
        rng = random.Random(0)
        while not stop.wait(0.001):
            low, high = rng.randrange(100), ROWS - 1 - rng.randrange(100)
            query(connection, f"UPDATE accounts SET amount = amount + IF(id = {low}, -7, 7)"
                              f" WHERE id IN ({low}, {high})")
            moved.set()

    def wait_for_transfer():
        moved.clear()
        assert moved.wait(10)

    with ThreadPoolExecutor() as pool:
        mover = pool.submit(move)
        try:
            yield wait_for_transfer
        finally:
            stop.set()
            mover.result()


def assert_total_holds(db, scans):
    halves = set()
    with transfers(db) as wait_for_transfer:
        for _ in range(scans):
            wait_for_transfer()
            [(total, half)] = db.sql("SELECT sum(amount # 0), sum(amount) FILTER (WHERE id < 1000)"
                                     " FROM accounts")
            assert total == ROWS
            halves.add(half)
    assert len(halves) == scans


@pytest.mark.tidb_only
def test_parallel_scans_see_one_total_while_amounts_move(bank):
    prefer_parallel(bank)
    assert parallel_scan(bank, TOTAL)["Ranges"] >= 8
    assert_total_holds(bank, 25)


def test_without_a_safe_point_one_connection_reads_everything(extra_server, db_on):
    db = create_accounts(db_on(extra_server(TIDB, safe_point=False)))
    prefer_parallel(db)
    db.sql("SET parallel_leader_participation = off")
    [gather] = plan_nodes(db, TOTAL, "Gather")
    assert gather["Workers Launched"] == 0
    assert_total_holds(db, 5)
    twice = TOTAL.replace("accounts", "(TABLE accounts UNION ALL TABLE accounts) t")
    assert db.value(twice) == 2 * ROWS

    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert db.value(TOTAL) == ROWS
    deposit(db)
    assert db.value(TOTAL) == ROWS
    db.sql("COMMIT")
    assert db.value(TOTAL) == ROWS + 1


def test_workers_need_a_snapshot_that_they_can_share(bank):
    bank.sql("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0")
    assert bool(plan_nodes(bank, TOTAL, "Gather")) == bank.server.is_tidb


def run_with_deposit_at_pause(db, statement):
    """Run a statement that calls pause(). The total rises by 1 during the first call."""
    # Built-in, since the wrapper takes extra care of statements that call users' functions.
    statement = statement.replace("pause()", "length(pg_advisory_xact_lock_shared(1)::text)")
    gate = db.connect()
    gate.execute("SELECT pg_advisory_lock(1)")
    waiting = ("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
               f" AND pid = {db.local.info.backend_pid}")
    with ThreadPoolExecutor() as pool:
        rows = pool.submit(db.sql, statement)
        try:
            wait_until(lambda: rows.done() or gate.execute(waiting).rowcount, "the pause")
            deposit(db)
        finally:
            gate.close()
        return rows.result()


def create_total_function(db, properties, language="plpgsql"):
    body = f"BEGIN RETURN ({TOTAL}); END" if language == "plpgsql" else TOTAL
    db.sql(f"CREATE FUNCTION total() RETURNS bigint LANGUAGE {language} {properties} AS '{body}'")


@pytest.mark.parametrize("statement", [
    f"SELECT ({TOTAL}), pause(), ({TOTAL})",
    f"{TOTAL} UNION ALL SELECT pause() UNION ALL {TOTAL}",
    f"SELECT ({TOTAL} WHERE id >= -g), pause() FROM generate_series(1, 2) g",
    f"SELECT s.*, pause() FROM generate_series(1, 2) g, LATERAL ({TOTAL} WHERE id >= -g) s",
    f"WITH RECURSIVE r(g, s, p) AS (SELECT 0, 0::bigint, 0 UNION ALL SELECT g + 1,"
    f" ({TOTAL} WHERE id >= -g), pause() FROM r WHERE g < 2) SELECT s FROM r",
], ids=["subqueries", "union", "correlated", "lateral", "recursive"])
def test_a_statement_sees_one_snapshot(bank, statement):
    rows = run_with_deposit_at_pause(bank, statement)
    assert [value for row in rows for value in row if value] == [ROWS, ROWS]
    assert bank.value(TOTAL) == ROWS + 1


@pytest.mark.parametrize("language", ["plpgsql", "sql"])
@pytest.mark.parametrize("volatility, later", [("STABLE", ROWS), ("VOLATILE", ROWS + 1)])
def test_only_volatile_functions_see_new_data(bank, language, volatility, later):
    create_total_function(bank, volatility, language)
    assert run_with_deposit_at_pause(bank, "SELECT total(), pause(), total()") == [(ROWS, 0, later)]
    assert bank.value("SELECT total()") == ROWS + 1


@pytest.mark.parametrize("statement", [f"SELECT ({TOTAL}), pause(), total()",
                                       f"SELECT total(), pause(), ({TOTAL})"])
def test_a_stable_function_shares_the_snapshot_of_its_callers_scan(bank, statement):
    create_total_function(bank, "STABLE")
    assert run_with_deposit_at_pause(bank, statement) == [(ROWS, 0, ROWS)]


def test_a_stable_function_in_from_sees_one_snapshot(bank):
    bank.sql(f"CREATE FUNCTION total_from(low int) RETURNS bigint LANGUAGE plpgsql STABLE"
             f" AS 'BEGIN RETURN ({TOTAL} WHERE id >= low); END'")
    assert run_with_deposit_at_pause(
        bank, "SELECT t, pause() FROM generate_series(1, 2) g, total_from(-g) t") == [(ROWS, 0)] * 2


@pytest.mark.parametrize("parallel", [False, pytest.param(True, marks=pytest.mark.tidb_only)])
@pytest.mark.parametrize("level, later", [("READ COMMITTED", ROWS + 1), ("REPEATABLE READ", ROWS),
                                          ("SERIALIZABLE", ROWS)])
def test_isolation_level_decides_what_later_statements_see(bank, level, later, parallel):
    if parallel:
        prefer_parallel(bank)
    bank.sql(f"BEGIN ISOLATION LEVEL {level}")
    bank.sql("SAVEPOINT before_the_first_read")
    assert bank.value(TOTAL) == ROWS
    bank.sql("ROLLBACK TO before_the_first_read")
    deposit(bank)
    assert bank.value(TOTAL) == later
    bank.sql("COMMIT")
    assert bank.value(TOTAL) == ROWS + 1


@pytest.mark.parametrize("setting, launched", [("max_parallel_workers = 0", 0),
                                               ("parallel_leader_participation = off", 2)])
def test_any_set_of_processes_reads_everything(bank, setting, launched):
    prefer_parallel(bank)
    bank.sql(f"SET {setting}")
    [gather] = plan_nodes(bank, "SELECT id FROM accounts", "Gather")
    assert gather["Workers Launched"] == launched
    assert sorted(bank.sql("SELECT id FROM accounts")) == IDS


def test_a_fetch_size_runs_a_parallel_plan_in_the_leader(bank):
    prefer_parallel(bank)
    parallel_scan(bank, "SELECT id FROM accounts")

    # libpq cannot ask for a number of rows, so its idle connection is borrowed.
    def message(kind, body):
        return kind + (len(body) + 4).to_bytes(4, "big") + body

    with socket.socket(fileno=os.dup(bank.local.fileno())) as wire:
        wire.settimeout(30)
        wire.sendall(message(b"P", b"\0SELECT id FROM accounts\0\0\0") + message(b"B", bytes(8))
                     + message(b"E", b"\0" + (300).to_bytes(4, "big")) * 7 + message(b"S", b""))
        replies, kinds, ids = wire.makefile("rb"), [], []
        while (kind := replies.read(1)) not in (b"Z", b""):
            body = replies.read(int.from_bytes(replies.read(4), "big") - 4)
            kinds.append(kind)
            if kind == b"D":
                ids.append((int(body[6:]),))
    assert kinds.count(b"s") == 6  # PortalSuspended
    assert sorted(ids) == IDS


def test_a_rescanned_gather_reads_everything_again_at_one_snapshot(bank):
    prefer_parallel(bank)
    bank.sql("SET enable_material = off")
    statement = f"SELECT s.*, pause() FROM generate_series(1, 3) g LEFT JOIN ({TOTAL}) s ON true"
    [gather] = plan_nodes(bank, statement.replace("pause()", "0"), "Gather")
    assert gather["Actual Loops"] == 3
    later = ROWS if bank.server.is_tidb else ROWS + 1  # snapshot 'none'
    assert run_with_deposit_at_pause(bank, statement) == [(ROWS, 0), (later, 0), (later, 0)]


def test_a_cached_plan_keeps_neither_snapshot_nor_ranges(bank):
    prefer_parallel(bank)
    bank.sql("SET plan_cache_mode = force_generic_plan")
    bank.sql(f"PREPARE total(int) AS {TOTAL} WHERE id >= $1")
    parallel_scan(bank, "EXECUTE total(0)")
    assert bank.value("EXECUTE total(1500)") == 500
    insert(bank, "accounts", [(-5, 10), (10**6, 100)])
    assert bank.value("EXECUTE total(-9)") == ROWS + 110
    assert bank.value("EXECUTE total(NULL)") is None


def test_a_parallel_scan_takes_parameters_from_the_leader(bank):
    prefer_parallel(bank)
    statement = f"{TOTAL} WHERE id >= (SELECT max(id) - 1499 FROM accounts)"
    assert all(scan["Parallel Aware"] for scan in plan_nodes(bank, statement, "Foreign Scan"))
    assert bank.value(statement) == 1500


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_many_open_cursors(bank, level):
    """There are more than connections, so some are spilled, and to disk."""
    cursors = range(12)
    bank.sql(f"SET work_mem = '64kB'; BEGIN ISOLATION LEVEL {level}")
    rows = {}
    for n in cursors:
        bank.sql(f"DECLARE c{n} CURSOR FOR SELECT id, amount FROM accounts")
        rows[n] = bank.sql(f"FETCH 10 FROM c{n}")
        deposit(bank)
    for count in (500, "ALL"):
        for n in cursors:
            rows[n] += bank.sql(f"FETCH {count} FROM c{n}")
    for n in cursors:
        assert sorted((key,) for key, _ in rows[n]) == IDS
        assert sum(amount for _, amount in rows[n]) == ROWS + (level == "READ COMMITTED") * n


def test_a_cursor_outlives_the_savepoint_that_spilled_it(bank):
    bank.sql("SET work_mem = '64kB'; BEGIN ISOLATION LEVEL REPEATABLE READ")
    rows = []
    for n in range(8):
        bank.sql(f"DECLARE c{n} CURSOR FOR SELECT id FROM accounts")
        rows.append(bank.sql(f"FETCH 10 FROM c{n}"))
    bank.sql("SAVEPOINT s")
    assert bank.value(TOTAL) == ROWS
    bank.sql("ROLLBACK TO s")
    for n, first in enumerate(rows):
        assert sorted(first + bank.sql(f"FETCH ALL FROM c{n}")) == IDS


def test_scroll_and_held_cursors_keep_their_rows(bank):
    bank.sql("BEGIN; DECLARE c SCROLL CURSOR WITH HOLD FOR SELECT amount FROM accounts")
    bank.sql("FETCH 10 FROM c")
    deposit(bank)
    bank.sql("MOVE ABSOLUTE 0 IN c; COMMIT")
    assert bank.sql("FETCH ALL FROM c") == [(1,)] * ROWS


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("method", ["hashjoin", "mergejoin", "nestloop"])
def test_foreign_scans_on_both_sides_of_a_join(bank, method, parallel):
    if parallel:
        prefer_parallel(bank)
    bank.sql("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off;"
             f" SET enable_{method} = on")
    assert bank.sql("SELECT count(*), sum(b.id) FROM accounts a JOIN accounts b ON b.id = a.id + 1"
                    " WHERE a.id < 300") == [(300, sum(range(301)))]


def test_errors_caught_in_mid_scan_leave_the_outer_scan_whole(bank):
    bank.sql("""
        CREATE FUNCTION survive(OUT seen int, OUT caught int) LANGUAGE plpgsql AS $$
        DECLARE account record;
        BEGIN
            seen = 0; caught = 0;
            FOR account IN SELECT id FROM accounts LOOP
                seen = seen + 1;
                CONTINUE WHEN seen % 200 <> 0;
                BEGIN
                    PERFORM 1 / (id - 20) FROM accounts;
                EXCEPTION WHEN division_by_zero THEN
                    caught = caught + 1;
                END;
            END LOOP;
        END $$""")
    for level in ("READ COMMITTED", "REPEATABLE READ"):
        bank.sql(f"BEGIN ISOLATION LEVEL {level}")
        assert bank.sql("SELECT * FROM survive()") == [(ROWS, 10)]
        assert bank.value(TOTAL) == ROWS
        bank.sql("COMMIT")


def test_alter_server_waits_for_an_open_cursor(bank):
    bank.sql("BEGIN; DECLARE c CURSOR FOR SELECT id FROM accounts")
    rows = bank.sql("FETCH 10 FROM c")
    bank.sql(f"ALTER SERVER tidb OPTIONS (SET port '{free_port()}', SET host '{LOOPBACK}')")
    assert sorted(rows + bank.sql("FETCH ALL FROM c")) == IDS
    bank.sql("COMMIT")
    with pytest.raises(errors.SqlclientUnableToEstablishSqlconnection):
        bank.sql(TOTAL)


def test_a_worker_cannot_read_outside_a_parallel_scan(bank):
    create_total_function(bank, "STABLE PARALLEL SAFE")
    bank.sql("CREATE TABLE numbers AS SELECT generate_series(1, 1000) n; ANALYZE numbers")
    bank.sql("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;"
             " SET parallel_leader_participation = off")
    with pytest.raises(errors.InvalidTransactionState, match="PARALLEL RESTRICTED"):
        bank.sql("SELECT count(*) FROM numbers WHERE n < total() + n * 0")


def snapshots_held(db, user):
    """How many of the user's connections hold back garbage collection."""
    if db.server.is_tidb:
        condition = "TxnStart <> ''"
    else:
        time.sleep(0.11)  # INNODB_TRX is refreshed only if it was left alone for so long
        condition = "id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx)"
    return len(db.remote_sql("SELECT id FROM information_schema.processlist"
                             f" WHERE user = '{user.user}' AND {condition}"))


@pytest.mark.parametrize("parallel", [False, pytest.param(True, marks=pytest.mark.tidb_only)])
def test_the_snapshot_is_released_at_once(bank, parallel):
    user = log_in_as(bank, bank.create_remote_user())
    create_total_function(bank, "STABLE")
    if parallel:
        prefer_parallel(bank)
    two_scans = f"SELECT ({TOTAL}), ({TOTAL})"
    failing = f"SELECT ({TOTAL}) / (({TOTAL}) - {ROWS})"
    repeatable = "BEGIN ISOLATION LEVEL REPEATABLE READ"
    for statement, held in [
            (two_scans, False), (failing, False),
            ("BEGIN", False), (two_scans, False), ("SELECT total(), total()", False),
            (f"CREATE TABLE copy AS SELECT total(), ({TOTAL})", False),
            (f"DECLARE c CURSOR FOR {two_scans}; FETCH c", True), ("CLOSE c", False),
            ("SAVEPOINT s", False), (failing, False), ("ROLLBACK TO s", False),
            (f"SELECT 1 / (total() - {ROWS})", False), ("ROLLBACK", False),
            (f"{repeatable}; {TOTAL}", True), ("COMMIT", False),
            (f"{repeatable}; {TOTAL}", True), (failing, False), ("ROLLBACK", False)]:
        with suppress(errors.DivisionByZero):
            bank.sql(statement)
        wait_until(lambda: bool(snapshots_held(bank, user)) == held,
                   f"the snapshot to be {'held' if held else 'released'} after {statement}")


@pytest.mark.parametrize("statement", ["SELECT amount FROM accounts WHERE id = {}",
                                       "SELECT sum(amount) FROM accounts WHERE id >= {}",
                                       "SELECT id FROM accounts WHERE id > {} LIMIT 3"])
def test_one_query_costs_one_round_trip(bank, relay, statement):
    bank.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    bank.sql(statement.format(0))
    relay.sent, before = bytearray(), relay.round_trips
    for key in range(1, 11):
        assert bank.sql(statement.format(key))
    assert (relay.round_trips - before, relay.connections) == (10, 1)
    assert b"SELECT" not in relay.sent


def test_rescans_reuse_one_prepared_statement(bank, relay):
    bank.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    relay.sent = bytearray()
    assert bank.value("SELECT sum((SELECT amount FROM accounts WHERE id = g))"
                      " FROM generate_series(1, 50) g") == 50
    assert relay.sent.count(COM_STMT_PREPARE + b"/* tidb_fdw") == 1


def test_statements_that_fall_out_of_the_cache_still_run(bank):
    for size in [*range(1, 80), 1, 2]:
        condition = " OR ".join(f"id = {n}" for n in range(size))
        assert bank.value(f"{TOTAL} WHERE {condition}") == size


@pytest.mark.parametrize("lookup", ["(SELECT amount FROM accounts WHERE id = g % 2000)",
                                    "amount_of(g % 2000)"])
def test_memory_stays_flat_over_rescans(bank, lookup):
    bank.sql("CREATE FUNCTION amount_of(key int) RETURNS int LANGUAGE plpgsql STABLE"
             " AS 'BEGIN RETURN (SELECT amount FROM accounts WHERE id = key); END'")
    # The process's own figure, which takes in what libmariadb allocates.
    bank.sql(r"""CREATE FUNCTION kilobytes() RETURNS int LANGUAGE sql AS $$
                 SELECT substring(pg_read_file('/proc/self/status'), 'RssAnon:\s*(\d+)')::int $$""")
    [(total, sizes)] = bank.sql(
        f"SELECT sum({lookup}), array_agg(kilobytes()) FILTER (WHERE g % 500 = 0)"
        " FROM generate_series(1, 4500) g")
    assert total == 4500
    assert sizes[-1] - sizes[0] < 256  # 64 bytes a rescan
