"""Starting scratch TiDB and MariaDB servers, and choosing the one that a run uses."""

import json
import os
import shutil
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import pymysql

from . import HarnessError
from .certificates import Identity
from .process import (LOOPBACK, capture, daemon, free_port, hand_over, scratch_folder,
                      unprivileged)
from .remote import Remote

TIDB = "tidb-server"
TIDB_WITH_SPLITS = "tidb-server-splits"
MARIADB = "mariadbd"

HOW_TO_GET_TIDB = """\
  MariaDB stands in for TiDB, without shared snapshots or regions. To use a TiDB, either
  - install TiUP (https://tiup.io) and run `tiup install tidb`, or put a tidb-server on PATH; or
  - set TIDB_HOST, and TIDB_PORT, TIDB_USER and TIDB_PASSWORD, to a running one."""


def default_program() -> str:
    return TIDB if shutil.which(TIDB) else MARIADB


@contextmanager
def scratch_remote(program: str, tls: Identity | None = None, safe_point: bool = True,
                   transaction_bytes: int | None = None) -> Iterator[Remote]:
    """A new server, which offers TLS if given an identity. Only TiDB limits transactions."""
    server = Remote(LOOPBACK, free_port())
    with (scratch_folder() as folder,
          _mariadb(program, server, folder, tls) if program == MARIADB
          else _tidb(program, server, folder, tls, transaction_bytes)):
        if safe_point and server.is_tidb:
            _allow_snapshots(server)
        yield server


@contextmanager
def restartable_tidb() -> Iterator[tuple[Remote, Callable[[], None]]]:
    """A new TiDB, and a function that kills it and returns once it is back with its data."""
    def restart() -> None:
        running.close()
        running.enter_context(_tidb(TIDB, server, folder, None, None))

    server = Remote(LOOPBACK, free_port())
    with scratch_folder() as folder, ExitStack() as running:
        restart()
        _allow_snapshots(server)
        yield server, restart


def _allow_snapshots(server: Remote) -> None:
    """tidb_snapshot needs this row, which only a cluster's garbage collector writes."""
    server.sql("INSERT IGNORE INTO mysql.tidb"
               " VALUES ('tikv_gc_safe_point', '20200101-00:00:00 +0000', '')")


def _tidb(program: str, server: Remote, folder: Path, tls: Identity | None,
          transaction_bytes: int | None) -> AbstractContextManager[int]:
    settings: dict[str, object] = {
        "host": server.host, "port": server.port, "socket": folder / "socket",
        "store": "unistore", "path": folder / "data",
        "temp-dir": folder / "temp", "tmp-storage-path": folder / "spill",
        "enable-telemetry": False, "status.report-status": False, "log.level": "warn"}
    if tls:
        settings |= {"security.ssl-ca": tls.ca, "security.ssl-cert": tls.cert,
                     "security.ssl-key": tls.key}
    if transaction_bytes:
        settings["performance.txn-total-size-limit"] = transaction_bytes
    config = folder / "tidb.toml"
    config.write_text("".join(f"{name} = {json.dumps(value, default=str)}\n"
                              for name, value in settings.items()))
    return daemon([program, "-config", config], folder / "tidb.log", server.is_ready,
                  signal.SIGKILL, env={"TMPDIR": str(folder)})


def _mariadb(program: str, server: Remote, folder: Path,
             tls: Identity | None) -> AbstractContextManager[int]:
    home = folder / "mariadb"
    home.mkdir()
    hand_over(home)
    options = ["--no-defaults", f"--datadir={home}/data", f"--tmpdir={home}", "--skip-name-resolve"]
    capture(unprivileged(["mariadb-install-db", *options, "--skip-test-db",
                          "--auth-root-authentication-method=normal"]), cwd=folder)

    options += [f"--bind-address={server.host}", f"--port={server.port}", f"--socket={home}/socket",
                "--character-set-server=utf8mb4", "--max-allowed-packet=64M",
                "--innodb-buffer-pool-size=1G", "--innodb-flush-log-at-trx-commit=0"]
    if tls:
        options += [f"--ssl-ca={tls.ca}", f"--ssl-cert={tls.cert}", f"--ssl-key={tls.key}"]
    return daemon(unprivileged([program, *options]), folder / "mariadb.log", server.is_ready,
                  signal.SIGKILL)


@contextmanager
def chosen_remote() -> Iterator[Remote]:
    """The server at TIDB_HOST, else a scratch TiDB, else a scratch MariaDB. Prints which."""
    if os.environ.get("TIDB_HOST"):
        yield _announced(Remote.from_environment(), "from TIDB_HOST")
    else:
        program = default_program()
        with scratch_remote(program) as server:
            yield _announced(server, f"a scratch {shutil.which(program)}")


def _announced(server: Remote, origin: str) -> Remote:
    address = f"{server.host}:{server.port} ({origin})"
    try:
        print(f"Remote: {server.version} at {address}")
    except pymysql.Error as error:
        raise HarnessError(f"cannot use the server at {address}: {error}") from None
    if not server.is_tidb:
        print(HOW_TO_GET_TIDB)
    return server
