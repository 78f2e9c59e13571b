"""Reads outlast faults at one snapshot, a cancel stops only its own query, and restrictions
cost only features."""

import os
import threading
import time
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from harness.process import wait_until
from harness.relay import COM_QUERY, Relay, error_payload
from harness.remote import query
from harness.remote_servers import MARIADB, TIDB, default_program, scratch_remote
from test_faults import SLOW, Scene, point_at
from test_splits import insert, prefer_parallel
from test_streams import ALL, ITEMS, ROWS, create_items, prefer_streams, scan_of

COM_STMT_PREPARE = b"\x16"
BYTES = ROWS * 45
REGION_UNAVAILABLE = 9005


@pytest.fixture(params=["one_stream", "streams", "parallel"])
def items(request, db):
    create_items(db)
    (prefer_parallel if request.param == "parallel" else prefer_streams)(db)
    if request.param == "one_stream":
        db.sql("SET tidb_fdw.streams = 1")
    return db


def refuse(relay, text, code, times=None):
    """Answer the commands that hold the text with an error. Returns the list of them."""
    def answer(payload):
        if (payload[:1] in (COM_QUERY, COM_STMT_PREPARE) and text in payload
                and len(refused) != times):
            refused.append(payload)
            return error_payload(code)
        return None

    refused = []
    relay.answer = answer
    return refused


def test_a_range_goes_on_after_a_cut(items, relay):
    for after in range(BYTES // 10, BYTES, BYTES // 5):
        relay.cut(after)
        assert sorted(items.sql(ALL)) == ITEMS, after
    relay.cut(BYTES // 2)
    scan = scan_of(items)
    assert scan["Remote Rows"] == ROWS


def test_explain_counts_retries(db, relay):
    create_items(db)
    prefer_streams(db)
    refuse(relay, b"`id` >=", REGION_UNAVAILABLE, times=2)
    assert scan_of(db)["Retries"] == 2


@pytest.mark.tidb_only
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_a_scan_waits_for_its_server_and_keeps_its_snapshot(db, relay, isolation):
    create_items(db)
    prefer_streams(db)
    db.sql(f"BEGIN ISOLATION LEVEL {isolation}; DECLARE c CURSOR FOR {ALL}")
    first = db.sql("FETCH 10 FROM c")
    relay.kill()
    db.remote_sql("DELETE FROM items WHERE id % 2 = 0")
    threading.Timer(1, relay.revive).start()
    assert sorted(first + db.sql("FETCH ALL FROM c")) == ITEMS
    db.sql("COMMIT")


@pytest.mark.tidb_only
@pytest.mark.parametrize("limit, error", [("tidb_fdw.retry_timeout", "08001"),
                                          ("statement_timeout", "57014")])
def test_the_wait_is_bounded(db, relay, limit, error):
    create_items(db)
    prefer_streams(db)
    db.sql(f"BEGIN; DECLARE c CURSOR FOR {ALL}; FETCH c; SET {limit} = '500ms'")
    relay.kill()
    started = time.monotonic()
    with pytest.raises(psycopg.Error) as caught:
        db.sql("FETCH ALL FROM c")
    assert caught.value.sqlstate == error
    assert 0.5 <= time.monotonic() - started < 5


def test_the_tries_are_bounded(db, relay):
    create_items(db)
    refused = refuse(relay, b"`body` FROM", REGION_UNAVAILABLE)
    with pytest.raises(errors.InsufficientResources):
        db.sql(ALL)
    assert len(refused) == 6

    refused.clear()
    db.sql("SET tidb_fdw.retry_timeout = 0")
    with pytest.raises(errors.InsufficientResources):
        db.sql(ALL)
    assert len(refused) == 1


def test_a_scan_moves_to_the_host_that_is_left(items):
    with Relay(items.server, bandwidth=1e6) as first, Relay(items.server, bandwidth=1e6) as last:
        point_at(items, first.endpoint.port, last.endpoint.port)
        first.stall(after=BYTES // 20)
        killer = threading.Thread(
            target=lambda: (wait_until(lambda: first.stalled, "the scan"), first.kill()))
        killer.start()
        assert sorted(items.sql(ALL)) == ITEMS
        killer.join()


@pytest.mark.tidb_only
def test_other_rows_the_second_time_are_an_error(db, relay):
    create_items(db)
    db.remote_sql("CREATE VIEW noise AS SELECT RAND() AS x, body FROM items")
    db.import_tables("noise")
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    relay.cut(BYTES // 2)
    with pytest.raises(errors.ConnectionFailure, match="could not resume"):
        db.sql("SELECT * FROM noise")


@pytest.mark.tidb_only
def test_a_range_of_partitions_without_a_key_is_checked_whole(db, relay):
    """Their hidden row ids can repeat, so the order does not vouch for the rows."""
    def retry_on_twin(payload):
        return payload.replace(b"`items`", b"`twin`") if relay.connections > before else payload

    for name, ending in (("items", "a"), ("twin", "b")):
        db.remote_sql(f"CREATE TABLE {name} (id INT, body TEXT)"
                      " PARTITION BY HASH (id) PARTITIONS 2")
        insert(db, name, [(id, body + ending) for id, body in ITEMS])
    db.import_tables("items")
    prefer_streams(db)
    db.sql("SET tidb_fdw.streams = 2")
    before = relay.connections
    relay.rewrite = retry_on_twin
    relay.limit = 1
    relay.cut(BYTES // 20)
    with pytest.raises(errors.ConnectionFailure, match="could not resume"):
        db.sql(ALL)


def test_a_whole_query_is_retried_before_its_first_row(db, relay):
    create_items(db)
    statement = "SELECT count(*) FROM items"
    assert "TiDB Query" in db.explain(statement)
    relay.answer = lambda payload: (relay.cut() if payload.startswith(COM_STMT_PREPARE)
                                    and relay.connections < 3 else None)
    assert "Ran Locally" not in db.explain(statement, "ANALYZE")
    assert relay.connections == 3


def test_a_read_in_a_transaction_that_has_written_is_not_retried(items, relay):
    items.sql("BEGIN; DELETE FROM items WHERE id = 0")
    relay.cut(BYTES // 2)
    with pytest.raises(errors.ConnectionFailure):
        items.sql(ALL)


@pytest.mark.tidb_only
@pytest.mark.parametrize("text", [b"tidb_retry_limit", b"tidb_session_alias", b"max_execution_time",
                                  b"SHOW MASTER STATUS", b"TABLESAMPLE"])
def test_a_restriction_costs_no_streams(db, relay, text):
    refused = refuse(relay, text, 1227)
    create_items(db)
    prefer_streams(db)
    assert scan_of(db)["Streams"] == 4
    assert sorted(db.sql(ALL)) == ITEMS
    assert db.count("UPDATE items SET body = 'x' WHERE id = 1") == 1
    assert refused


@pytest.mark.tidb_only
def test_without_tidb_snapshot_one_connection_reads(db, relay):
    refuse(relay, b"tidb_snapshot", 1227)
    create_items(db)
    prefer_streams(db)
    assert sorted(db.sql(ALL)) == ITEMS
    assert relay.connections == 1


def test_a_setting_that_results_depend_on_is_not_done_without(db, relay):
    refuse(relay, b"time_zone", 1227)
    with pytest.raises(errors.InsufficientPrivilege):
        create_items(db)


def test_a_cancel_that_reaches_another_server_kills_nothing(db):
    """The second connection reaches another server, where the id may be anybody's."""
    scene = Scene(db)
    program = TIDB if db.server.is_tidb else MARIADB
    if program == TIDB and default_program() != TIDB:
        pytest.skip("needs tidb-server on PATH")
    with scratch_remote(program) as other, Relay(db.server) as balancer:
        other.sql(f"CREATE USER {scene.user.user} IDENTIFIED BY '{scene.user.password}'")
        point_at(db, balancer.endpoint.port)
        with scene.running(SLOW, scene.queries) as outcome:
            balancer.servers, balancer.sent = [other], bytearray()
            scene.signal("pg_cancel_backend")
            with pytest.raises(errors.QueryCanceled):
                outcome.result(10)
        assert balancer.connections == 2 and b"KILL" not in balancer.sent
        for number in scene.queries():
            db.remote_sql(f"KILL QUERY {number}")


@pytest.mark.tidb_only
def test_a_cancel_finds_a_session_whose_id_has_changed(db, relay):
    """As after TiProxy has moved it: the id that it was told is now a stranger's."""
    scene, stranger = Scene(db), db.connect_remote()
    [(number,)] = query(stranger, "SELECT CONNECTION_ID()")
    relay.rewrite = lambda payload: payload.replace(b"CONNECTION_ID()", str(number).encode())
    relay.sent = bytearray()
    with scene.running(SLOW, scene.queries) as outcome:
        [ours] = scene.queries()
        scene.signal("pg_cancel_backend")
        with pytest.raises(errors.QueryCanceled):
            outcome.result(10)
    scene.wait_until_idle()
    assert relay.sent.count(b"KILL") == 1 and f"QUERY {ours}".encode() in relay.sent


def test_connections_have_keepalives(db, relay):
    db.create_table("kept", "id INT PRIMARY KEY")
    db.sql("TABLE kept")

    def timers():
        """Of the open sockets that lead to the relay; see proc(5). 02 is the keepalive's."""
        sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
        return [each[5].split(":") for each in sockets
                if each[2].endswith(f":{relay.endpoint.port:04X}") and each[3] == "01"]

    wait_until(lambda: {kind for kind, _ in timers()} == {"02"}, "the keepalive timer")
    assert all(int(ticks, 16) <= 30 * os.sysconf("SC_CLK_TCK") for _, ticks in timers())
