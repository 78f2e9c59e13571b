"""The scratch PostgreSQL server."""

import os
import shutil
import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import pq

from . import sanitizers
from .installation import Installation, Installer
from .process import (LOOPBACK, START_TIMEOUT, capture, daemon, free_port, hand_over,
                      scratch_folder, unprivileged, wait_until)

Connection = psycopg.Connection[tuple[Any, ...]]


@dataclass(frozen=True)
class Postgres:
    port: int
    host: str = LOOPBACK
    user: str = "postgres"

    @classmethod
    def from_environment(cls) -> "Postgres":
        return cls(int(os.environ["PGPORT"]), os.environ["PGHOST"], os.environ["PGUSER"])

    def environment(self) -> dict[str, str]:
        return {"PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": self.user}

    def connect(self, database: str, user: str | None = None) -> Connection:
        """An autocommit connection that prepares a statement only when asked to."""
        return psycopg.connect(host=self.host, port=self.port, user=user or self.user,
                               dbname=database, autocommit=True, prepare_threshold=2**31)

    def is_ready(self) -> bool:
        address = f"host={self.host} port={self.port} user={self.user} dbname=postgres"
        return pq.PGconn.ping(address.encode()) == pq.Ping.OK

    def has_icu(self) -> bool:
        with self.connect("postgres") as connection:
            return bool(connection.execute("SELECT FROM pg_collation"
                                           " WHERE collname = 'und-x-icu'").rowcount)

    def add_libc_locale(self, name: str) -> None:
        """Compile one such as en_US.UTF-8 into the server's LOCPATH."""
        with self.connect("postgres") as connection:
            [(data,)] = connection.execute("SHOW data_directory")
        source, charmap = name.split(".")
        capture(["localedef", "-i", source, "-f", charmap, Path(data).with_name(name)])

    def administer(self, statement: str) -> None:
        # One test's crash restarts the server, and should not fail the next test too.
        wait_until(self.is_ready, "PostgreSQL to recover", START_TIMEOUT)
        with self.connect("postgres") as connection:
            connection.execute(statement)


@contextmanager
def scratch_postgres(installation: Installation, settings: Mapping[str, str],
                     installer: Installer | None = None) -> Iterator[Postgres]:
    """A new server with the extension installed. Its log is kept under build/."""
    # These would send libpq to some other server.
    for name in ("PGHOSTADDR", "PGSERVICE", "PGDATABASE", "PGSSLMODE"):
        os.environ.pop(name, None)

    with scratch_folder() as folder:
        bindir = installation.install_copy(folder / "install", installer)
        server, data, log = Postgres(free_port()), folder / "data", folder / "postgres.log"
        data.mkdir()
        hand_over(data)
        capture(unprivileged([bindir / "initdb", "-D", data, "-U", server.user, "--auth=trust",
                              "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]),
                env={"TZ": "UTC"}, cwd=folder)

        settings = {"listen_addresses": server.host, "port": str(server.port),
                    "unix_socket_directories": "", **settings}
        command = [str(bindir / "postgres"), "-D", str(data),
                   *(f"--{name}={value}" for name, value in settings.items())]
        try:
            with daemon(unprivileged(command), log, server.is_ready, signal.SIGQUIT,
                        {"LOCPATH": str(folder),
                         **sanitizers.server_environment(installation.compiler, folder)}):
                yield server
        finally:
            shutil.copy(log, installation.results)
        sanitizers.check_log(installation.results / log.name)
