"""Runs a case on the foreign tables and on their twins at once, and keeps values as text."""

import json
import select
from contextlib import suppress
from dataclasses import dataclass, field

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus

from harness.process import START_TIMEOUT, wait_until

from .tables import create_local

LOST = "lost"  # in place of a SQLSTATE

# auto_explain gives the plan of the very execution that is compared, in the same round trip.
EXPLAINING = "LOAD 'auto_explain';" + "".join(f"SET auto_explain.log_{each};" for each in (
    "min_duration = 0", "analyze = on", "timing = off", "verbose = on", "format = json",
    "level = notice"))


@dataclass
class Outcome:
    rows: list = field(default_factory=list)
    types: tuple = ()
    written: int = 0
    sqlstate: str = ""
    message: str = ""
    raised_in: str = ""  # the C file
    plan: dict | None = None


class Side:
    def __init__(self, db, schema, setup=""):
        self._session = db.connect()
        self._session.execute(f"SET search_path = {schema}, public; SET jit = off;"
                              f"SET statement_timeout = '30s'; {setup}")
        self._session.add_notice_handler(self._notice)
        self._wire = self._session.pgconn
        self._outcome = Outcome()

    def _notice(self, notice):
        _, found, plan = notice.message_primary.partition("plan:\n")
        if found and not self._outcome.plan:
            self._outcome.plan = json.loads(plan)["Plan"]

    def send(self, script):
        self._outcome = Outcome()
        with suppress(psycopg.OperationalError):  # receive() finds the connection lost
            self._wire.send_query(script.encode())

    def receive(self):
        outcome = self._outcome
        try:
            while result := self._next_result():
                _record(result, outcome)
            if self._wire.transaction_status != TransactionStatus.IDLE:
                self._session.execute("ROLLBACK")
        except psycopg.OperationalError as error:
            outcome.sqlstate, outcome.message = LOST, str(error)
        return outcome

    def run(self, script):
        self.send(script)
        return self.receive()

    def _next_result(self):
        while self._wire.is_busy():  # waits here and not in libpq, so that signals get through
            unsent = [self._wire.socket] if self._wire.flush() else []
            select.select([self._wire.socket], unsent, [])
            self._wire.consume_input()
        return self._wire.get_result()


def _record(result, outcome):
    if result.status == ExecStatus.FATAL_ERROR:
        outcome.sqlstate, outcome.message, outcome.raised_in = (
            (result.error_field(each) or b"").decode(errors="replace") for each in (
                DiagnosticField.SQLSTATE, DiagnosticField.MESSAGE_PRIMARY,
                DiagnosticField.SOURCE_FILE))
        outcome.sqlstate = outcome.sqlstate or LOST
    elif result.status == ExecStatus.TUPLES_OK:
        columns = range(result.nfields)
        outcome.types = tuple(map(result.ftype, columns))
        outcome.rows = [tuple(result.get_value(row, column) for column in columns)
                        for row in range(result.ntuples)]
    else:
        outcome.written += result.command_tuples or 0


class Twins:
    """One local database, with a session for each side."""

    def __init__(self, db, locale):
        self._db, self.locale, self.zone, self.cuts_tables = db, locale, "UTC", False
        create_local(db)
        self.connect()

    def connect(self):
        wait_until(self._db.postgres.is_ready, "PostgreSQL to recover", START_TIMEOUT)
        self.foreign = Side(self._db, "remote", self.settings() + EXPLAINING)
        self.twin = Side(self._db, "twin", f"SET TimeZone = '{self.zone}'")

    def settings(self):
        """Of the foreign side. With a size of 0, even these small tables are cut into ranges."""
        return (f"SET TimeZone = '{self.zone}';"
                f" SET min_parallel_table_scan_size = {0 if self.cuts_tables else 'DEFAULT'};")

    def start_batch(self, zone, cuts_tables):
        self.zone, self.cuts_tables = zone, cuts_tables
        self.foreign.run(self.settings())
        # Rows that were rolled back would pile up in the twin.
        if self.twin.run(f"SET TimeZone = '{zone}'; TRUNCATE target").sqlstate:
            self.connect()  # after a crash in another database

    def run(self, case):
        """The outcomes on the foreign tables and on the twins."""
        self.foreign.send(case.script(twin=False))
        self.twin.send(case.script(twin=True))
        expected, found = self.twin.receive(), self.foreign.receive()
        if LOST in (found.sqlstate, expected.sqlstate):
            self.twin.run("SELECT pg_sleep(1)")  # ends early if the server restarts
            self.connect()
        return found, expected

    def run_widened(self, case):
        """The outcome on the twins if PostgreSQL's integers all had 64 bits."""
        script = case.sql
        for narrow in ("::integer", "::smallint"):
            script = script.replace(narrow, "::bigint")
        self.twin.run("SET search_path = wide, public")
        outcome = self.twin.run(script)
        self.twin.run("SET search_path = twin, public")
        return outcome
