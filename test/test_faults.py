"""Interrupts stop the remote query promptly, and a broken network never cuts a result short."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import replace

import psycopg
import pymysql
import pytest
from psycopg import errors

from harness.outcomes import fails
from harness.process import LOOPBACK, free_port, wait_until
from harness.relay import Relay
from test_snapshots import IDS, ROWS, TOTAL, create_accounts, log_in_as
from test_splits import plan_nodes, prefer_parallel

# The aim is 0.2, which a loaded machine can miss. What is interrupted would take far longer.
PROMPT_SECONDS = 3
TIMEOUT_SECONDS = 0.5
SLOW = "SELECT * FROM slow"
STREAM = "SELECT count(id # 0) FROM endless"


class Scene:
    """Accounts, a view that sleeps and one that streams, read by a remote user of their own."""

    def __init__(self, db):
        self.db = create_accounts(db)
        db.remote_sql("CREATE VIEW slow AS SELECT SLEEP(60) AS id FROM accounts WHERE id < 2")
        db.remote_sql("CREATE VIEW endless AS SELECT a.id FROM accounts a, accounts b, accounts c")
        db.import_tables("slow", "endless")
        self.user = log_in_as(db, db.create_remote_user())
        self._observer = db.connect()

    def connections(self, condition="TRUE"):
        return [number for number, in self.db.remote_sql(
            "SELECT id FROM information_schema.processlist"
            f" WHERE user = '{self.user.user}' AND {condition}")]

    def queries(self):
        """The connections on which a scan of one of the views is running."""
        return self.connections("command = 'Execute'")

    def signal(self, function):
        self._observer.execute(f"SELECT {function}({self.db.local.info.backend_pid})")

    def wait_until_idle(self):
        wait_until(lambda: not self.queries(), "the remote query to stop")

    @contextmanager
    def running(self, statement, under_way):
        """Give the statement's future, once `under_way` holds."""
        with ThreadPoolExecutor() as pool:
            outcome = pool.submit(self.db.sql, statement)
            try:
                wait_until(lambda: outcome.done() or under_way(), "the statement to get under way")
                yield outcome
            finally:
                if not outcome.done():
                    self.signal("pg_terminate_backend")


@pytest.fixture
def scene(db):
    return Scene(db)


@pytest.fixture(params=["cancel", "statement_timeout"])
def interrupt(request):
    """interrupt(scene, statement, under_way) checks that the statement ends promptly."""
    def run(scene, statement, under_way):
        if request.param == "statement_timeout":
            scene.db.sql(f"SET statement_timeout = '{TIMEOUT_SECONDS}s'")
            due = time.monotonic() + TIMEOUT_SECONDS
        with scene.running(statement, under_way) as outcome:
            if request.param == "cancel":
                due = time.monotonic()
                scene.signal("pg_cancel_backend")
            with pytest.raises(errors.QueryCanceled, match="canceling statement due to"):
                outcome.result(TIMEOUT_SECONDS + PROMPT_SECONDS)
            print(f"returned after {(time.monotonic() - due) * 1000:.0f} ms")  # see pytest -rP
        scene.db.sql("RESET statement_timeout")

    return run


@pytest.fixture
def tls_scene(extra_server, certificates, db_on):
    scene = Scene(db_on(extra_server(tls=certificates.server)))
    scene.db.sql("ALTER SERVER tidb OPTIONS (sslmode 'verify-full',"
                 f" sslrootcert '{certificates.ca}')")
    return scene


@contextmanager
def silent_port(backlog_full=False):
    """A port that never greets, or with a full backlog never even accepts."""
    with socket.create_server((LOOPBACK, 0), backlog=0) as listener, socket.socket() as filler:
        if backlog_full:
            filler.connect(listener.getsockname())
        yield listener.getsockname()[1]


def point_at(db, *ports):
    hosts = ", ".join(f"{LOOPBACK}:{port}" for port in ports)
    db.sql(f"ALTER SERVER tidb OPTIONS (SET host '{hosts}')")


def is_waiting(db):
    """A function that tells whether the session waits inside the wrapper."""
    observer = db.connect()
    statement = ("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Extension'"
                 f" AND pid = {db.local.info.backend_pid}")
    return lambda: observer.execute(statement).rowcount


@pytest.mark.parametrize("statement", [SLOW, STREAM], ids=["waiting", "streaming"])
@pytest.mark.parametrize("transport", ["scene", "tls_scene"], ids=["plain", "tls"])
def test_interrupt_stops_the_query(request, interrupt, transport, statement):
    scene = request.getfixturevalue(transport)
    interrupt(scene, statement, scene.queries)
    scene.wait_until_idle()
    assert scene.db.value(TOTAL) == ROWS


@pytest.mark.parametrize("view", ["slow", "endless"])
def test_interrupt_stops_the_queries_of_all_workers(scene, interrupt, view):
    prefer_parallel(scene.db)
    statement = f"SELECT count(id # 0) FROM ({' UNION ALL '.join([f'TABLE {view}'] * 3)}) t"
    assert plan_nodes(scene.db, statement, "Gather", analyze=False)
    interrupt(scene, statement, lambda: len(scene.queries()) == 3)
    scene.wait_until_idle()
    assert scene.db.value(TOTAL) == ROWS


@pytest.mark.parametrize("new_connections", [False, True], ids=["one_connection", "all"])
@pytest.mark.parametrize("transport", ["scene", "tls_scene"], ids=["plain", "tls"])
def test_interrupt_on_a_stalled_network(request, interrupt, transport, new_connections):
    scene = request.getfixturevalue(transport)
    with Relay(scene.db.server) as relay:
        point_at(scene.db, relay.endpoint.port)
        assert scene.db.value(TOTAL) == ROWS
        relay.stall(after=20_000, new_connections=new_connections)
        interrupt(scene, STREAM, lambda: relay.stalled)
        relay.resume()
        scene.wait_until_idle()
        assert scene.db.value(TOTAL) == ROWS


@pytest.mark.parametrize("backlog_full", [False, True], ids=["no_greeting", "no_accept"])
def test_interrupt_while_connecting(scene, interrupt, backlog_full):
    with silent_port(backlog_full) as port:
        point_at(scene.db, port)
        interrupt(scene, TOTAL, is_waiting(scene.db))


def test_interrupt_during_the_tls_handshake(tls_scene, interrupt):
    with Relay(tls_scene.db.server) as relay:
        point_at(tls_scene.db, relay.endpoint.port)
        relay.stall(after=200, new_connections=True)  # past the greeting, short of a certificate
        interrupt(tls_scene, TOTAL, lambda: relay.stalled)
        relay.resume()
        assert tls_scene.db.value(TOTAL) == ROWS


def test_the_snapshot_survives_a_cancel_under_a_savepoint(scene):
    db = scene.db
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert db.value(TOTAL) == ROWS
    db.remote_sql("DELETE FROM accounts WHERE id = 5")
    db.sql("SAVEPOINT s")
    with scene.running(SLOW, scene.queries) as outcome, pytest.raises(errors.QueryCanceled):
        scene.signal("pg_cancel_backend")
        outcome.result(PROMPT_SECONDS)
    db.sql("ROLLBACK TO s")
    try:
        assert db.value(TOTAL) == ROWS
    except errors.ConnectionFailure:
        assert not db.server.is_tidb  # a transaction goes with a connection that is given up


@pytest.mark.parametrize("statement", [SLOW, STREAM], ids=["waiting", "streaming"])
def test_terminating_the_backend_stops_the_query(scene, statement):
    with scene.running(statement, scene.queries) as outcome:
        scene.signal("pg_terminate_backend")
        with pytest.raises(psycopg.OperationalError, match="administrator command"):
            outcome.result(PROMPT_SECONDS)
    wait_until(lambda: not scene.connections(), "the remote connections to end")


@pytest.mark.parametrize("begin", ["BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ"])
def test_limit_abandons_a_big_stream(scene, begin):
    scene.db.sql(f"SET statement_timeout = '20s'; {begin}")
    for _ in range(3):
        # The local filter keeps the LIMIT from being pushed.
        assert len(scene.db.sql("SELECT id FROM endless WHERE random() < 2 LIMIT 5")) == 5
        scene.wait_until_idle()
    assert scene.db.value(TOTAL) == ROWS


def test_a_local_error_abandons_a_big_stream(scene):
    """Its clean-up has to wait for the server, while PostgreSQL is releasing resources."""
    failing = "count(1 / (id & 0)) FROM endless"
    scene.db.sql(f"DO 'BEGIN PERFORM {failing}; EXCEPTION WHEN division_by_zero THEN END'")
    scene.wait_until_idle()
    with pytest.raises(errors.DivisionByZero):
        scene.db.sql(f"SELECT {failing}")
    scene.wait_until_idle()
    assert scene.db.value(TOTAL) == ROWS


@pytest.mark.parametrize("statement", [SLOW, STREAM], ids=["waiting", "streaming"])
def test_a_query_killed_remotely_is_an_error(scene, statement):
    def kill():
        """TiDB forgets a KILL that comes just as the statement starts."""
        for number in scene.queries():
            scene.db.remote_sql(f"KILL QUERY {number}")
        return wait([outcome], timeout=2).done

    with scene.running(statement, scene.queries) as outcome:
        wait_until(kill, "the statement to end")
        with pytest.raises(errors.QueryCanceled, match="interrupted"):
            outcome.result()


def test_a_connection_killed_in_mid_scan_is_an_error(scene):
    scene.db.sql("SET statement_timeout = '20s'; BEGIN")
    scene.db.sql("DECLARE c CURSOR FOR SELECT id FROM endless; FETCH c")
    scene.db.remote_sql(f"KILL CONNECTION {scene.queries()[0]}")
    with pytest.raises(psycopg.OperationalError, match="lost connection|interrupted"):
        scene.db.sql("MOVE ALL IN c")


@pytest.mark.parametrize("statement", [TOTAL, f"SELECT least(({TOTAL}), ({TOTAL}))"],
                         ids=["one_query", "snapshot"])
def test_dead_idle_connections_are_replaced(scene, relay, statement):
    assert scene.db.value(statement) == ROWS
    relay.cut()
    assert scene.db.value(statement) == ROWS

    for number in scene.connections():
        with suppress(pymysql.Error):  # the one that was cut may only now have gone
            scene.db.remote_sql(f"KILL CONNECTION {number}")
    assert scene.db.value(statement) == ROWS


def test_a_lost_connection_never_moves_the_snapshot(scene, relay):
    scene.db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert scene.db.value(TOTAL) == ROWS
    scene.db.remote_sql("DELETE FROM accounts WHERE id = 5")
    relay.cut()
    if scene.db.server.is_tidb:
        assert scene.db.value(TOTAL) == ROWS
    else:
        with pytest.raises(errors.ConnectionFailure):
            scene.db.sql(TOTAL)


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("transport", ["scene", "tls_scene"], ids=["plain", "tls"])
def test_a_cut_gives_all_rows_or_an_error(request, transport, parallel):
    db = request.getfixturevalue(transport).db
    if parallel:
        prefer_parallel(db)
        db.sql("SET parallel_leader_participation = off")
    rng, failures = random.Random(1), 0
    with Relay(db.server) as relay:
        point_at(db, relay.endpoint.port)
        assert sorted(db.sql("SELECT id FROM accounts")) == IDS
        size = relay.bytes_down
        for _ in range(24):
            # Half of them fall among the logins and the queries that come before the rows.
            after = rng.randrange(1, rng.choice([size, size // 10]))
            relay.cut(after)
            try:
                assert sorted(db.sql("SELECT id FROM accounts")) == IDS, after
            except psycopg.OperationalError as error:
                assert error.sqlstate in ("08001", "08006"), (after, error)
                failures += 1
    assert (failures == 0) == parallel  # ranges are resumed; a lone query is not


def test_a_host_list_skips_dead_hosts(db):
    create_accounts(db)
    with Relay(db.server) as last, silent_port() as silent:
        with Relay(db.server) as first:
            point_at(db, free_port(), first.endpoint.port, silent, last.endpoint.port)
            db.sql("ALTER SERVER tidb OPTIONS (connect_timeout '2')")
            assert db.value(TOTAL) == ROWS
            assert (first.connections, last.connections) == (1, 0)
        assert db.value(TOTAL) == ROWS
        assert last.connections == 1


@pytest.mark.parametrize("backlog_full", [False, True], ids=["no_greeting", "no_accept"])
def test_connect_timeout(db, backlog_full):
    create_accounts(db)
    with silent_port(backlog_full) as port:
        point_at(db, port)
        db.sql("ALTER SERVER tidb OPTIONS (connect_timeout '1'); SET statement_timeout = '20s'")
        started = time.monotonic()
        with pytest.raises(errors.SqlclientUnableToEstablishSqlconnection,
                           match="timeout expired") as caught:
            db.sql(TOTAL)
        assert 1 <= time.monotonic() - started < 1 + PROMPT_SECONDS
    assert f"port {port}" in caught.value.diag.message_detail


def test_connect_timeout_does_not_limit_a_query(db):
    db.remote_sql("CREATE VIEW nap AS SELECT SLEEP(1.3) AS slept")
    db.import_tables()
    db.sql("ALTER SERVER tidb OPTIONS (connect_timeout '1')")
    assert db.value("SELECT slept FROM nap") == 0


def test_remote_errors_keep_their_text_and_get_a_sqlstate(db):
    create_accounts(db)
    db.remote_sql("CREATE VIEW overflow AS SELECT id + 9223372036854774000 AS id FROM accounts")
    db.remote_sql("CREATE VIEW ambiguous AS SELECT (SELECT id FROM accounts b WHERE b.id >= a.id)"
                  " AS id FROM accounts a")
    db.create_server("forbidden", db.create_remote_user("INSERT"))
    db.create_server("mistyped", replace(db.create_remote_user(), password="wrong"))
    db.create_server("closed", replace(db.server, host=LOOPBACK, port=free_port()))
    for column, server, table, sqlstate, text in [
            ("id", "tidb", "missing", "42P01", "missing' doesn't exist"),
            ("nothing", "tidb", "accounts", "42703", "Unknown column 'nothing'"),
            ("id", "tidb", "overflow", "22003", "BIGINT value is out of range"),
            ("id", "tidb", "ambiguous", "21000", "Subquery returns more than 1 row"),
            ("id", "forbidden", "accounts", "42501", "SELECT command denied"),
            ("id", "mistyped", "accounts", "28P01", "Access denied for user"),
            ("id", "closed", "accounts", "08001", "Can't connect")]:
        db.sql(f"CREATE FOREIGN TABLE t ({column} bigint) SERVER {server}"
               f" OPTIONS (table_name '{table}')")
        with pytest.raises(psycopg.Error) as caught:
            db.sql("SELECT * FROM t")
        assert caught.value.sqlstate == sqlstate, caught.value
        assert text in caught.value.diag.message_primary
        assert f'"{server}"' in str(caught.value)
        db.sql("DROP FOREIGN TABLE t")
        assert db.value(TOTAL) == ROWS


def test_interrupted_writes_leave_the_server_up(extra_server, db_on):
    """A KILL that came just after its statement would crash TiDB 8.5.3, so it is a scratch one."""
    db = db_on(extra_server())
    db.create_table("t", "id INT")
    for milliseconds in range(30, 60, 3):
        with fails("57014"):
            db.sql(f"SET LOCAL statement_timeout = {milliseconds}; DO 'BEGIN LOOP"
                   " INSERT INTO t SELECT generate_series(1, 40); END LOOP; END'")
    assert db.stored() == []
