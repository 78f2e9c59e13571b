"""Jobs are killed at random points while the source changes. Then one call makes the tables equal.

SYNC_SEED chooses other runs, and SYNC_RUNS their number, over both directions. PostgreSQL is
crashed, and so is a scratch TiDB. Where there is none, connections are cut instead.
"""

import os
import random
import shutil
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psycopg
import pymysql
import pytest

from harness.copies import call, last_job
from harness.process import wait_until
from harness.relay import Relay
from harness.remote import query
from harness.remote_servers import TIDB, restartable_tidb

SEED = os.environ.get("SYNC_SEED", "1")
RUNS = int(os.environ.get("SYNC_RUNS", "8"))
ROWS = 600
KILLS = ["cancel", "terminate", "crash", "remote crash"]

# The key's columns, and its values for a number
SHAPES = {
    "number": ("id BIGINT", lambda n: f"{(n - 100)**3}"),
    "text": ("id VARCHAR(9)", lambda n: f"'{'kKé'[n % 3]}{n}'"),
    "pair": ("day DATE, id INT", lambda n: f"'2024-01-0{1 + n % 3}', {n}"),
}

# Besides those that a kill causes: a value of u is taken by a row that has changed since its range
EXPECTED = ("57014", "57P01", "08", "23505", "40001")


@pytest.fixture(scope="module")
def fragile(remote):
    """A remote server, and a function that breaks it for a moment"""
    if remote.is_tidb and shutil.which(TIDB):
        with restartable_tidb() as pair:
            yield pair
    else:
        with Relay(remote) as relay:
            yield relay.endpoint, relay.cut


class Arena:
    """It keeps no connection, since none would last."""

    def __init__(self, db, to_remote, break_remote):
        self.db, self.to_remote, self.break_remote = db, to_remote, break_remote
        for shape, (key, _) in SHAPES.items():
            names = ", ".join(column.split()[0] for column in key.split(", "))
            columns = f"{key}, n INT, u BIGINT UNIQUE, v VARCHAR(9), PRIMARY KEY ({names})"
            db.create_table(f"far_{shape}", columns)
            db.sql(f"CREATE TABLE near_{shape} ({columns})")
        self.bystanders = self.remote_sessions()

    def remote_sessions(self):
        return set(self.db.server.sql("SELECT id FROM information_schema.processlist"
                                      " WHERE id <> CONNECTION_ID() AND user = %s",
                                      [self.db.server.user]))

    def await_quiet(self):
        """A write or COMMIT whose client is gone can still land."""
        wait_until(lambda: self.remote_sessions() <= self.bystanders, "remote sessions to end", 120)

    def connect(self):
        wait_until(self.db.postgres.is_ready, "PostgreSQL to recover", 120)
        return self.db.postgres.connect(self.db.name)

    def tables(self, shape):
        return (f"near_{shape}", f"far_{shape}")[::1 if self.to_remote else -1]

    def on_table(self, table, *statements):
        """Run them where the table is stored, and return the last one's rows."""
        if table.startswith("far"):
            with self.db.server.connect(self.db.remote_name) as session:
                return [query(session, each) for each in statements][-1]
        with self.connect() as session:
            cursor = [session.execute(each) for each in statements][-1]
            return cursor.fetchall() if cursor.description else []

    def rows(self, table):
        return self.on_table(table, f"SELECT * FROM {table} ORDER BY n")

    def change(self, rng, shape, length):
        """Delete, add or alter a stretch of the source's rows."""
        source, first = self.tables(shape)[0], rng.randrange(-length, ROWS)
        stretch = f"n BETWEEN {first} AND {first + length}"
        text = rng.choice(["NULL", "''", "'a'", "'A'", "'a '"])
        values = ", ".join(f"({SHAPES[shape][1](n)}, {n}, {rng.getrandbits(60)}, {text})"
                           for n in range(first, first + length + 1))
        delete = f"DELETE FROM {source} WHERE {stretch}"
        kind = rng.choice(["delete", "insert", "insert", "update", "hand on"])
        self.on_table(source, *{
            "delete": [delete],
            "insert": [delete, f"INSERT INTO {source} VALUES {values}"],
            "update": [f"UPDATE {source} SET v = {text} WHERE {stretch}"],
            "hand on": [f"UPDATE {source} SET u = NULL WHERE u = {first % 3}",
                        f"UPDATE {source} SET u = {first % 3} WHERE n = {first}"]}[kind])

    @contextmanager
    def changing(self, rng, shape):
        def keep_changing():
            while not quiet.wait(0.02):
                # The rows of a change that was cut off may land during the next.
                with suppress(psycopg.OperationalError, pymysql.OperationalError,
                              pymysql.IntegrityError):
                    self.change(rng, shape, rng.randrange(10))

        quiet = threading.Event()
        with ThreadPoolExecutor() as pool:
            writer = pool.submit(keep_changing)
            try:
                yield
            finally:
                quiet.set()
            writer.result()

    def attempt(self, statement, kill, ranges, delay):
        """Start a job, and kill it so long after so many ranges. Return whether that ended it."""
        def is_due():
            job = last_job(killer)
            if job == before:
                return outcome.done() and outcome.result()
            return job.ranges >= ranges or job.state != "running"

        with self.connect() as client, self.connect() as killer, ThreadPoolExecutor() as pool:
            before, pid = last_job(killer), client.info.backend_pid
            outcome = pool.submit(client.execute, statement)
            wait_until(is_due, "the job to get on", 120)
            time.sleep(delay)
            job = last_job(killer)
            if kill == "cancel":
                killer.execute(f"SELECT tidb_fdw_job_cancel({job.id})")
            elif kill == "terminate":
                killer.execute("SELECT pg_terminate_backend(%s)", [job.pid])
            elif kill == "remote crash":
                self.break_remote()
            else:
                os.kill(pid, signal.SIGKILL)
                with pytest.raises(psycopg.OperationalError):
                    killer.execute("SELECT pg_sleep(60)")
            with suppress(psycopg.OperationalError, psycopg.errors.UniqueViolation):
                outcome.result()
        with self.connect() as session:
            job = last_job(session, wait=True)
        # TiDB 8.5.3 can panic when a write is killed, which is one more crash.
        if not self.db.server.is_ready():
            self.break_remote()
        assert job.state != "running" and (job.sqlstate or "08").startswith(EXPECTED), job
        return job.state != "succeeded" and job.sqlstate != "23505"


@pytest.mark.parametrize("to_remote", [False, True], ids=["from_remote", "to_remote"])
def test_killed_jobs(db_on, fragile, to_remote):
    arena = Arena(db_on(fragile[0]), to_remote, fragile[1])
    ended = Counter()
    for run in range(RUNS // 2):
        rng = random.Random(f"{SEED} {to_remote} {run}")
        shape, kill = rng.choice(list(SHAPES)), KILLS[run % len(KILLS)]
        source, target = arena.tables(shape)
        while len(arena.rows(source)) < ROWS / 2:
            arena.change(rng, shape, ROWS // 2)
        if rng.random() < 0.3:
            arena.on_table(target, f"DELETE FROM {target}")

        # A job that ends before its kill does not count, so the next is killed sooner.
        arguments = {"range_rows": rng.choice([10, 20, 60])}
        ranges, delay = rng.randrange(6), rng.uniform(0, 0.05)
        while True:
            for _ in range(3):
                arena.change(rng, shape, ROWS // 5)
            statement = call(source, target, **arguments, background=rng.random() < 0.5,
                             atomic=ranges == 0 and rng.random() < 0.3, recheck=rng.random() < 0.3)
            with arena.changing(random.Random(rng.random()), shape):
                is_killed = arena.attempt(statement, kill, ranges, delay)
            arena.await_quiet()
            if is_killed:
                break
            ranges, delay = ranges // 2, delay / 2

        with arena.connect() as session:
            job = last_job(session)
            ended[kill, "after a commit" if job.ranges else "before any"] += 1
            session.execute(call(source, target, **arguments))
        assert arena.rows(target) == arena.rows(source), f"run {run}: {kill} of {statement}"
    print(sorted(ended.items()))
