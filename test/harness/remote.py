"""How to reach a remote server: TiDB, or MariaDB in its place."""

import os
import secrets
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pymysql

Rows = list[tuple[Any, ...]]

if TYPE_CHECKING:
    RemoteConnection = pymysql.Connection[pymysql.cursors.Cursor]
else:
    RemoteConnection = pymysql.Connection


def unique_name() -> str:
    """A name for a database or user. Its length is fixed, as psql's column widths follow it."""
    return f"tidb_fdw_{secrets.token_hex(6)}"


def query(connection: RemoteConnection, statement: str, parameters: Any = None) -> Rows:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
        return list(cursor.fetchall())


@dataclass(frozen=True)
class Remote:
    host: str
    port: int
    user: str = "root"
    password: str = field(default="", repr=False)
    sslmode: str = ""  # empty for the wrapper's default

    @classmethod
    def from_environment(cls) -> "Remote":
        get = os.environ.get
        return cls(os.environ["TIDB_HOST"], int(get("TIDB_PORT") or 4000),
                   get("TIDB_USER") or "root", get("TIDB_PASSWORD", ""), get("TIDB_SSLMODE", ""))

    def environment(self) -> dict[str, str]:
        return {"TIDB_HOST": self.host, "TIDB_PORT": str(self.port), "TIDB_USER": self.user,
                "TIDB_PASSWORD": self.password, "TIDB_SSLMODE": self.sslmode}

    def connect(self, database: str | None = None, local_infile: bool = False) -> RemoteConnection:
        """An autocommit connection, in utf8mb4 and UTC."""
        password = self.password.encode().decode("latin-1")  # PyMySQL sends it as Latin-1
        return pymysql.connect(host=self.host, port=self.port, user=self.user,
                               password=password, database=database,
                               charset="utf8mb4", init_command="SET time_zone = '+00:00'",
                               autocommit=True, local_infile=local_infile, ssl=self._tls())

    def _tls(self) -> Any:
        if self.sslmode not in ("require", "verify-ca", "verify-full"):
            return None
        context = ssl.create_default_context()
        context.check_hostname = self.sslmode == "verify-full"
        if self.sslmode == "require":
            context.verify_mode = ssl.CERT_NONE
        return context

    def sql(self, statement: str, parameters: Any = None) -> Rows:
        """Run one statement on a connection of its own."""
        with self.connect() as connection:
            return query(connection, statement, parameters)

    def is_ready(self) -> bool:
        try:
            return bool(self.sql("SELECT 1"))
        except pymysql.OperationalError:
            return False

    @cached_property
    def version(self) -> str:
        return str(self.sql("SELECT VERSION()")[0][0])

    @property
    def is_tidb(self) -> bool:
        return "TiDB" in self.version

    def create_database(self, name: str) -> None:
        """With TiDB's default collation, so that MariaDB behaves alike."""
        self.sql(f"CREATE DATABASE `{name}` CHARACTER SET utf8mb4 COLLATE utf8mb4_bin")

    @contextmanager
    def scratch_database(self) -> Iterator[str]:
        name = unique_name()
        try:
            self.create_database(name)
            yield name
        finally:
            self.sql(f"DROP DATABASE IF EXISTS `{name}`")
