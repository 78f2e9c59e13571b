"""Watching how statements end: their errors and warnings, and pausing them on the way."""

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import psycopg

from .database import Database
from .postgres import Connection
from .process import wait_until

# SQL that is true, and that waits while inside paused().
PAUSE = "(pg_advisory_xact_lock_shared(1)::text = '')"


@dataclass
class Failure:
    message: str = ""
    detail: str = ""
    hint: str = ""
    context: str = ""

    @property
    def text(self) -> str:
        return "\n".join((self.message, self.detail, self.hint, self.context))


@contextmanager
def fails(sqlstate: str | tuple[str, ...] = "", match: str = "") -> Iterator[Failure]:
    """The block must end in a PostgreSQL error whose SQLSTATE starts so. Then fills the Failure.

    The pattern may be found in any part of the error.
    """
    failure = Failure()
    try:
        yield failure
    except psycopg.Error as error:
        parts = error.diag
        failure.message, failure.detail = parts.message_primary or "", parts.message_detail or ""
        failure.hint, failure.context = parts.message_hint or "", parts.context or ""
        found = error.sqlstate or ""
        assert found and found != "XX000" and found.startswith(sqlstate), f"{found}: {error}"
        assert re.search(match, failure.text), f"{match} is not in: {error}"
    else:
        raise AssertionError("there was no error")


def collect_warnings(session: Connection) -> list[str]:
    """A list that grows by the message and detail of each WARNING from now on."""
    def note(notice: psycopg.errors.Diagnostic) -> None:
        if notice.severity_nonlocalized == "WARNING":
            warnings.append(f"{notice.message_primary}\n{notice.message_detail or ''}")

    warnings: list[str] = []
    session.add_notice_handler(note)
    return warnings


@contextmanager
def paused(db: Database, statement: str) -> Iterator["Future[int]"]:
    """Run the block while the statement waits in PAUSE. The future gives its row count."""
    gate = db.connect()
    gate.execute("SELECT pg_advisory_lock(1)")
    waiting = ("SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
               f" AND pid = {db.local.info.backend_pid}")
    with ThreadPoolExecutor() as pool, gate:
        outcome = pool.submit(db.count, statement)
        wait_until(lambda: outcome.done() or gate.execute(waiting).rowcount, "the pause")
        assert not outcome.done(), f"it ended without pausing: {outcome.result()}"
        yield outcome
