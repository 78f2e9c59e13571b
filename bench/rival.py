"""mysql_fdw on whole queries, where it may fail, answer wrongly or take hours."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from math import isclose
from threading import Timer
from time import perf_counter

import psycopg
import pymysql

from harness.process import wait_until
from harness.remote import Rows

from .workbench import Workbench

PATIENCE = 20  # seconds
SELF = "tidb_fdw_bench_connection"


@dataclass(frozen=True)
class Trial:
    seconds: float | None  # None if there is no answer to count
    note: str = ""


class Rival:
    def __init__(self, bench: Workbench) -> None:
        self._bench = bench
        bench.db.remote_sql(f"CREATE OR REPLACE VIEW {SELF} AS SELECT CONNECTION_ID() AS id")
        bench.db.sql(f"CREATE FOREIGN TABLE IF NOT EXISTS mysql_fdw.{SELF} (id bigint)"
                     f" SERVER mysql_fdw OPTIONS (dbname '{bench.db.remote_name}')")
        self._connect()

    def _connect(self) -> None:
        self.session = self._bench.connect("mysql_fdw")
        [(self._remote_id,)] = self.session.execute(f"SELECT id FROM {SELF}")

    def _stop(self) -> None:
        """mysql_fdw neither heeds a cancel while it waits, nor ends its remote query."""
        remote = self._bench.servers.remote
        self.session.cancel()
        with suppress(pymysql.OperationalError):  # it has just gone
            remote.sql(f"KILL {'TIDB ' * remote.is_tidb}{self._remote_id}")

    def _start_again(self) -> None:
        self.session.close()
        running = f"SELECT 1 FROM information_schema.processlist WHERE id = {self._remote_id}"
        wait_until(lambda: not self._bench.db.remote_sql(running), "mysql_fdw's query to end", 120)
        self._connect()

    def attempt(self, sql: str, expected: Rows) -> Trial:
        watchdog = Timer(PATIENCE, self._stop)
        started = perf_counter()
        watchdog.start()
        cursor, failure = self.session.cursor(), ""
        try:
            cursor.execute(sql)
        except psycopg.Error as error:
            failure = " ".join(str(error).split())[:70]
        finally:
            elapsed = perf_counter() - started
            watchdog.cancel()
            watchdog.join()

        if elapsed >= PATIENCE:
            self._start_again()
            return Trial(PATIENCE, "mysql_fdw stopped")
        if failure:
            self._start_again()
            return Trial(None, f"mysql_fdw: {failure}")
        rows = cursor.fetchall()
        if rows == expected:
            return Trial(elapsed)
        if len(rows) == len(expected) and all(all(map(_near, *two)) for two in zip(rows, expected)):
            return Trial(elapsed, "mysql_fdw has other digits")
        return Trial(None, "mysql_fdw answers wrongly")


def _near(a: object, b: object) -> bool:
    if isinstance(a, (Decimal, float)) and isinstance(b, (Decimal, float)):
        return isclose(a, b, rel_tol=1e-6, abs_tol=1e-4)  # MySQL divides to four more places
    return a == b
