"""Seeded runs of scans and writes, each with a fault: the exact result or a truthful error.

FAULT_SEED (1), FAULT_RUNS (40) and FAULT_FIRST (0) choose the runs. TiDB is restarted only
if FAULT_RESTARTS gives the share of runs that do so; they then all use a scratch one.
"""

import os
import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pymysql

from harness.database import fresh_database
from harness.process import wait_until
from harness.relay import Relay
from harness.remote_servers import restartable_tidb
from test_faults import point_at
from test_snapshots import log_in_as
from test_streams import ALL, ITEMS, ROWS, create_items, prefer_streams

SEED = os.environ.get("FAULT_SEED", "1")
RUNS = int(os.environ.get("FAULT_RUNS", 40))
FIRST = int(os.environ.get("FAULT_FIRST", 0))
RESTARTS = float(os.environ.get("FAULT_RESTARTS", 0))

SCANS = ["streams", "one stream", "cursor", "parallel", "repeatable read"]
WRITES = ["atomic", "chunks"]
FAULTS = ["cut", "cut", "cut all", "stall", "relay killed", "cancel", "worker terminated"]

WRITTEN = 1500
CHUNK = 200
LOST = {"08001", "08006"}
IN_DOUBT = "08007"
# About what the server sends for each kind of work
SCAN_BYTES = ROWS * 47
WRITE_BYTES = {"atomic": 400, "chunks": 1200}


class Rig:
    """A session that reaches the server through two relays."""

    def __init__(self, db, restart, cleanup):
        self.db, self.restart = db, restart
        create_items(db)
        db.create_table("target", "id INT PRIMARY KEY, body TEXT")
        db.sql(f"CREATE TABLE source AS {ALL} WHERE id < {WRITTEN} ORDER BY id")
        self.user = log_in_as(db, db.create_remote_user())
        self.relays = [cleanup.enter_context(Relay(db.server)) for _ in range(2)]
        point_at(db, *(relay.endpoint.port for relay in self.relays))
        prefer_streams(db)
        db.sql("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
               " SET statement_timeout = '120s'")
        self.observer = db.connect()
        self.pid = db.local.info.backend_pid
        self.pool = cleanup.enter_context(ThreadPoolExecutor())

    def prepare(self, work, rng):
        db = self.db
        db.sql(f"SET max_parallel_workers_per_gather = {2 if work == 'parallel' else 0};"
               f" SET tidb_fdw.streams = {1 if work == 'one stream' else rng.randint(2, 6)};"
               f" SET tidb_fdw.commit_rows = {CHUNK if work == 'chunks' else 0}")
        if rng.random() < 0.3:
            db.sql("SELECT tidb_fdw_disconnect('tidb')")
        if work in WRITES:
            db.remote_sql("DELETE FROM target")

    def do(self, work):
        db = self.db
        if work in WRITES:
            return db.count("INSERT INTO target SELECT * FROM source")
        if work == "cursor":
            db.sql(f"BEGIN; DECLARE c CURSOR FOR {ALL}")
            return [row for _ in range(5) for row in db.sql(f"FETCH {ROWS // 4} FROM c")]
        if work == "repeatable read":
            db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
        return db.sql(ALL)

    def strike(self, fault, relay, rng):
        """Call while the relay holds the statement up."""
        if fault == "stall":
            time.sleep(rng.uniform(0, 0.2))
        elif fault == "cut all":
            for each in self.relays:
                each.cut()
        elif fault == "relay killed":
            relay.kill()
        elif fault == "restart":
            self.restart()
            self.db.remote.ping(reconnect=True)
        elif fault == "cancel":
            if rng.random() < 0.5:
                relay.resume()
                time.sleep(rng.uniform(0, 0.02))
            self.observer.execute(f"SELECT pg_cancel_backend({self.pid})")
        elif fault == "worker terminated":
            self.observer.execute("SELECT pg_terminate_backend(pid) FROM (SELECT pid FROM"
                                  f" pg_stat_activity WHERE leader_pid = {self.pid} LIMIT 1) w")

    def run(self, work, fault, rng):
        """Return the result or the error, and whether the fault came in time."""
        size = WRITE_BYTES.get(work, SCAN_BYTES // 2)
        after = rng.randrange(1, rng.choice([size, min(size, 8000)]))
        if fault == "restart" and work in SCANS:
            after += 8000  # until it has a snapshot, a statement does not wait for a server
        for relay in self.relays:
            (relay.cut if fault == "cut" else relay.stall)(after)
        marks = [relay.bytes_down + after for relay in self.relays]

        outcome = self.pool.submit(self.do, work)
        wait_until(lambda: outcome.done() or any(relay.stalled for relay in self.relays),
                   "the statement to end or stall", 130)
        struck = next((relay for relay in self.relays if relay.stalled), None)
        if struck and not outcome.done():
            self.strike(fault, struck, rng)
        for relay in self.relays:
            relay.resume()
        error = outcome.exception()

        was_struck = any(relay.bytes_down >= mark for relay, mark in zip(self.relays, marks))
        for relay in self.relays:
            relay.spare()
        if struck and fault == "relay killed":
            struck.kill()
            struck.revive()
        self.end_transaction()
        return error or outcome.result(), was_struck

    def end_transaction(self):
        """A cancel that came too late for the statement may still meet this one."""
        try:
            self.db.sql("SELECT")
        except (psycopg.errors.QueryCanceled, psycopg.errors.InFailedSqlTransaction):
            pass
        self.db.local.rollback()

    def leftovers(self):
        """What the backend or the server holds beyond the backend's idle connections."""
        own = self.db.sql("SELECT connection_id, state FROM tidb_fdw_connections()")
        idle = {number for number, state in own if state == "idle"}
        holds = "txnstart <> ''" if self.db.server.is_tidb else "FALSE"
        remote = self.db.remote_sql(f"SELECT id, command, {holds} FROM"
                                    " information_schema.processlist WHERE user = %s",
                                    [self.user.user])
        left = [each for each in own if each[0] not in idle]
        left += [each for each in remote if each[0] not in idle or each[1] != "Sleep" or each[2]]
        try:
            self.db.remote_sql("BEGIN")
            self.db.remote_sql(f"SELECT id FROM target WHERE id IN (0, {CHUNK}, {WRITTEN - 1})"
                               " FOR UPDATE NOWAIT")
        except pymysql.OperationalError as error:
            left.append(error)
        self.db.remote_sql("ROLLBACK")
        return left


def check_scan(fault, result):
    if not isinstance(result, Exception):
        assert sorted(result) == ITEMS
    else:
        expected = {"cancel": "57014", "worker terminated": "57P01"}
        assert result.sqlstate == expected.get(fault), result


def check_write(work, fault, result, stored):
    assert stored == ITEMS[:len(stored)]
    if not isinstance(result, Exception):
        assert result == len(stored) == WRITTEN
        return

    assert result.sqlstate in ({"57014", IN_DOUBT} if fault == "cancel" else {*LOST, IN_DOUBT})
    assert fault != "stall", result
    if work == "atomic":
        assert len(stored) in ((0, WRITTEN) if result.sqlstate == IN_DOUBT else (0,)), result
    else:
        told = re.findall(r"(\d+) rows have been committed|to (\d+) may or may not", str(result))
        assert len(stored) in [int(sure or doubtful) for sure, doubtful in told] or (
            not told and not stored), result


def test_fault_runs(postgres, remote):
    outcomes = Counter()
    with ExitStack() as cleanup:
        server, restart = cleanup.enter_context(restartable_tidb()) if RESTARTS else (remote, None)
        rig = Rig(cleanup.enter_context(fresh_database(postgres, server)), restart, cleanup)
        for number in range(FIRST, FIRST + RUNS):
            rng = random.Random(f"{SEED}/{number}")
            fault = "restart" if rng.random() < RESTARTS else rng.choice(FAULTS)
            work = "parallel" if fault == "worker terminated" else rng.choice(SCANS + WRITES * 2)
            print(f"run {number}: {work}, {fault}")

            rig.prepare(work, rng)
            result, was_struck = rig.run(work, fault, rng)
            wait_until(lambda: not rig.leftovers(), "all to be released", 20)
            if work in WRITES:
                check_write(work, fault, result, rig.db.stored("target"))
            else:
                check_scan(fault, result)
            outcomes["scan" if work in SCANS else work, fault if was_struck else "missed",
                     getattr(result, "sqlstate", "exact")] += 1

    print(*(f"{count:5} {', '.join(key)}" for key, count in sorted(outcomes.items())), sep="\n")
