"""A PostgreSQL database joined to a remote one by the foreign server `tidb`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import pymysql
from psycopg import sql

from .postgres import Connection, Postgres
from .remote import Remote, RemoteConnection, Rows, query, unique_name


class Database:
    """Whatever its methods open or create ends with it."""

    def __init__(self, postgres: Postgres, server: Remote, remote_name: str,
                 cleanup: ExitStack, locale: str = "") -> None:
        self.postgres, self.server = postgres, server
        self.name, self.remote_name = unique_name(), remote_name
        # Roles and users go last, once nothing depends on them.
        self._accounts = cleanup.enter_context(ExitStack())
        self._cleanup = cleanup

        # FORCE also ends the backends' remote transactions, which would block the remote DROP.
        cleanup.callback(postgres.administer, f"DROP DATABASE IF EXISTS {self.name} WITH (FORCE)")
        postgres.administer(f"CREATE DATABASE {self.name}"
                            + (f" TEMPLATE template0 {locale}" if locale else ""))
        self.local = self.connect()
        self.remote = self.connect_remote()

    def environment(self) -> dict[str, str]:
        return {"PGDATABASE": self.name, "REMOTE_DB": self.remote_name}

    def connect(self, role: str | None = None) -> Connection:
        """A further PostgreSQL session, in autocommit."""
        connection = self.postgres.connect(self.name, role)
        self._cleanup.callback(connection.close)
        return connection

    def connect_remote(self) -> RemoteConnection:
        """A further remote session, in autocommit."""
        connection = self.server.connect(self.remote_name)
        self._cleanup.callback(_close, connection)
        return connection

    def sql(self, statement: str | sql.Composed, parameters: Any = None) -> Rows:
        """Run a statement in PostgreSQL, and return its rows if it has any."""
        cursor = self.local.execute(statement, parameters)
        return [] if cursor.description is None else cursor.fetchall()

    def value(self, statement: str, parameters: Any = None) -> Any:
        """The only value that a PostgreSQL query returns."""
        [(value,)] = self.sql(statement, parameters)
        return value

    def explain(self, statement: str, options: str = "VERBOSE, COSTS OFF") -> str:
        return "\n".join(line for line, in self.sql(f"EXPLAIN ({options}) {statement}"))

    def remote_sql(self, statement: str, parameters: Any = None) -> Rows:
        return query(self.remote, statement, parameters)

    def create_server(self, name: str, through: Remote | None = None, wrapper: str = "tidb_fdw",
                      **options: object) -> None:
        """Add a foreign server for the remote database, and map the current user.

        `through` gives another way in: a relay's endpoint, or a user from create_remote_user().
        """
        remote = through or self.server
        defaults: dict[str, object] = {"host": remote.host, "port": remote.port}
        if wrapper == "tidb_fdw":
            defaults |= {"dbname": self.remote_name, "sslmode": remote.sslmode or None}
        self.sql(f"CREATE EXTENSION IF NOT EXISTS {wrapper}")
        self.sql(f"CREATE SERVER {name} FOREIGN DATA WRAPPER {wrapper}"
                 + self._options(defaults | options))
        self.sql(f"CREATE USER MAPPING FOR CURRENT_USER SERVER {name}"
                 + self._options({"username": remote.user, "password": remote.password}))

    def import_tables(self, *tables: str, server: str = "tidb", into: str = "public",
                      **options: object) -> None:
        """Import the remote tables named, or all of them."""
        names = ", ".join(sql.Identifier(table).as_string(self.local) for table in tables)
        limit = f"LIMIT TO ({names})" if tables else ""
        self.sql(f"CREATE SCHEMA IF NOT EXISTS {into}")
        self.sql(f'IMPORT FOREIGN SCHEMA "{self.remote_name}" {limit} FROM SERVER {server}'
                 f" INTO {into}" + self._options(options))

    def create_table(self, name: str, columns: str, rows: Sequence[tuple[Any, ...]] = (),
                     **options: object) -> None:
        """Make and fill a remote table, and import it with these table options."""
        self.remote_sql(f"CREATE TABLE {name} ({columns})")
        if rows:
            self.remote_sql(f"INSERT INTO {name} VALUES " + ", ".join(["%s"] * len(rows)), rows)
        self.import_tables(name)
        if options:
            self.sql(f"ALTER FOREIGN TABLE {name}" + self._options(options))

    def stored(self, table: str = "t", columns: str = "*") -> Rows:
        """What the remote server has committed, in the order of the first column."""
        return self.remote_sql(f"SELECT {columns} FROM {table} ORDER BY 1")

    def count(self, statement: str) -> int:
        """Run a statement in PostgreSQL, and return the row count that it reports."""
        return self.local.execute(statement).rowcount

    def copy(self, target: str, rows: Iterable[Sequence[Any]]) -> int:
        """Send rows by COPY FROM STDIN, and return the row count that it reports."""
        cursor = self.local.cursor()
        with cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return cursor.rowcount

    def create_role(self) -> str:
        """A PostgreSQL role that may log in, and is no superuser."""
        name = unique_name()
        self._accounts.callback(self.postgres.administer, f"DROP ROLE IF EXISTS {name}")
        self.sql(f"CREATE ROLE {name} LOGIN")
        return name

    def create_remote_user(self, privileges: str = "ALL", require: str = "NONE") -> Remote:
        """A remote user with a password, and with privileges on this database alone."""
        user = replace(self.server, user=unique_name(), password=unique_name())
        self._accounts.callback(self.server.sql, f"DROP USER IF EXISTS {user.user}")
        self.remote_sql(
            f"CREATE USER {user.user} IDENTIFIED BY '{user.password}' REQUIRE {require}")
        self.remote_sql(f"GRANT {privileges} ON `{self.remote_name}`.* TO {user.user}")
        return user

    def _options(self, options: Mapping[str, object]) -> str:
        """An OPTIONS clause, leaving out what is None."""
        items = [f"{name} {sql.Literal(str(value)).as_string(self.local)}"
                 for name, value in options.items() if value is not None]
        return f" OPTIONS ({', '.join(items)})" if items else ""


def _close(connection: RemoteConnection) -> None:
    with suppress(pymysql.Error):  # a test may have closed it
        connection.close()


@contextmanager
def fresh_database(postgres: Postgres, server: Remote, remote_name: str | None = None,
                   locale: str = "") -> Iterator[Database]:
    """A new pair of databases, or a new local one for a remote database that the caller owns.

    `locale` holds options of PostgreSQL's CREATE DATABASE.
    """
    with ExitStack() as cleanup:
        remote_name = remote_name or cleanup.enter_context(server.scratch_database())
        database = Database(postgres, server, remote_name, cleanup, locale)
        database.create_server("tidb")
        yield database
