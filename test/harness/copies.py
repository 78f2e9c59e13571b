"""The tables `src` and `dst` for tests of tidb_fdw_sync. One is local and the other remote."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from psycopg.rows import namedtuple_row
from psycopg.sql import Literal

from .database import Database
from .postgres import Connection
from .remote import Rows
from .samples import PAIR, series


class Counts(NamedTuple):
    inserted: int = 0
    updated: int = 0
    deleted: int = 0
    rejected: int = 0


def call(source: str = "src", target: str = "dst", **arguments: Any) -> str:
    named = "".join(f", {name} => {Literal(value).as_string(None)}"
                    for name, value in arguments.items())
    tables = ", ".join(Literal(name).as_string(None) for name in (source, target))
    return f"CALL tidb_fdw_sync({tables}{named})"


def last_job(session: Connection, wait: bool = False) -> Any:
    """The row of tidb_fdw_jobs that was started last, or None."""
    query = "SELECT * FROM tidb_fdw_jobs ORDER BY started_at DESC LIMIT 1"
    if wait:
        query = f"SELECT w.* FROM ({query}) j, tidb_fdw_job_wait(j.id, '60 s') w"
    return session.cursor(row_factory=namedtuple_row).execute(query).fetchone()


@dataclass
class Copy:
    db: Database
    to_remote: bool

    def create(self, columns: str = PAIR, target: str = "", rows: int = 0,
               values: str = "n, n * 10") -> None:
        """Columns are in the SQL of both servers. The source gets rows for n from 1 up."""
        for name, own in (("src", columns), ("dst", target or columns)):
            if (name == "dst") == self.to_remote:
                self.db.create_table(name, own)
            else:
                self.db.sql(f"CREATE TABLE {name} ({own})")
        if rows:
            self.db.sql(f"INSERT INTO src {series(rows, values)}")

    def create_each(self, local: str, remote: str) -> None:
        self.create(*((local, remote) if self.to_remote else (remote, local)))

    def sync(self, source: str = "src", **arguments: Any) -> Counts:
        self.db.sql(call(source, **arguments))
        job = last_job(self.db.local, wait=True)
        assert job.state == "succeeded", job
        return Counts(job.inserted, job.updated, job.deleted, job.rejected)

    def rows(self, table: str) -> list[str]:
        """As text, which shows every difference"""
        return sorted(row for row, in self.db.sql(f"SELECT r::text FROM {table} r"))

    def verify(self, source: str = "src", key: str | None = None) -> Rows:
        return self.db.sql("SELECT * FROM tidb_fdw_verify(%s, 'dst', %s) ORDER BY 1", [source, key])

    def assert_equal(self, source: str = "src", key: str | None = None) -> None:
        assert self.rows("dst") == self.rows(source)
        assert self.verify(source, key) == []
