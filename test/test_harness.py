"""The harness's own instruments, on which other tests and the benchmark rest."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pymysql
import pytest

from harness.process import wait_until
from harness.remote import query

MEGABYTE = "SELECT REPEAT('x', 1000000)"


def test_relay_counts_connections_and_round_trips(relay):
    with relay.endpoint.connect() as connection:
        before = relay.round_trips
        query(connection, "SELECT 1")
        query(connection, MEGABYTE)
        assert relay.round_trips - before == 2
        assert (relay.connections, relay.open_connections) == (1, 1)
    wait_until(lambda: relay.open_connections == 0, "the connection to close")


def test_relay_caps_bandwidth(relay):
    relay.bandwidth = 4e6
    with relay.endpoint.connect() as connection:
        time.sleep(0.3)  # must earn no credit
        started = time.monotonic()
        query(connection, MEGABYTE)
        assert time.monotonic() - started > 0.24


def test_relay_cuts_one_connection_after_so_many_bytes(relay):
    first, second = relay.endpoint.connect(), relay.endpoint.connect()
    before = relay.bytes_down
    relay.cut(after=300_000)
    with pytest.raises(pymysql.OperationalError):
        query(first, MEGABYTE)
    assert relay.bytes_down - before == 300_000
    query(second, MEGABYTE)

    relay.cut()
    with pytest.raises(pymysql.OperationalError):
        query(second, "SELECT 1")


def test_relay_stalls_only_open_connections(relay):
    with relay.endpoint.connect() as connection, ThreadPoolExecutor() as pool:
        relay.stall(after=1000)
        answer = pool.submit(query, connection, MEGABYTE)
        wait_until(lambda: relay.stalled, "the stall")
        assert relay.endpoint.sql("SELECT 1") == [(1,)]
        assert not answer.done()
        relay.resume()
        assert len(answer.result()[0][0]) == 1_000_000


def test_extra_server_offers_tls(extra_server, certificates, db_on):
    db = db_on(extra_server(tls=certificates.server))
    user = db.create_remote_user(require="SSL")
    assert not user.is_ready()
    assert replace(user, sslmode="require").is_ready()
