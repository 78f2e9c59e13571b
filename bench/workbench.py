"""What every section works with: loaded tables, and a session for each wrapper."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from harness import HarnessError
from harness.database import fresh_database
from harness.postgres import Connection
from harness.process import Command, capture
from harness.remote import Remote
from harness.servers import Servers

from .loading import claim_database, create_ledger, load, text_lines
from .measure import medians
from .tables import Table

T = TypeVar("T")

FETCH_SIZE = 10_000


@dataclass(frozen=True)
class Side:
    """One wrapper. Its foreign tables are in the schema of its name, first on the search path."""
    name: str
    session: Connection
    environment: dict[str, str]

    def client(self, command: Command) -> str:
        """Run psql or pgbench against these tables."""
        return capture(command, env=self.environment)

    def pgbench(self, script: Path, protocol: str, options: Sequence[str]) -> float:
        """The milliseconds that one client takes for each run of the script."""
        output = self.client(["pgbench", "--no-vacuum", "--random-seed=1", *options,
                              f"--protocol={protocol}", f"--file={script}"])
        [per_second] = re.findall(r"^tps = ([\d.]+)", output, re.MULTILINE)
        return 1000 / float(per_second)


class Workbench:
    def __init__(self, servers: Servers, options: Namespace, cleanup: ExitStack) -> None:
        self.servers, self.options = servers, options
        self._prepared: set[str] = set()

        if options.reuse:
            claim_database(servers.remote, options.reuse)
        self.db = cleanup.enter_context(
            fresh_database(servers.postgres, servers.remote, options.reuse))
        if not options.reuse:
            create_ledger(servers.remote, self.db.remote_name)

        self.create_server("tidb_fdw", servers.remote)
        self.db.create_server("mysql_fdw", wrapper="mysql_fdw", fetch_size=FETCH_SIZE)
        self.db.sql("CREATE SCHEMA tidb_fdw; CREATE SCHEMA mysql_fdw; CREATE SCHEMA local")
        self.local = self.side("local")
        self.sides = (self.side("tidb_fdw"), self.side("mysql_fdw"))

    def create_server(self, name: str, through: Remote) -> None:
        """With default options, but for the one without which MariaDB is read serially."""
        self.db.create_server(name, through,
                              snapshot=None if self.servers.remote.is_tidb else "none")

    def connect(self, schema: str) -> Connection:
        session = self.db.connect()
        session.execute(f"SET search_path = {schema}")
        return session

    def side(self, name: str) -> Side:
        environment = self.servers.environment() | self.db.environment()
        environment["PGOPTIONS"] = f"{os.environ.get('PGOPTIONS', '')} -c search_path={name}"
        return Side(name, self.connect(name), environment)

    def prepare(self, table: Table, compared: bool = True) -> None:
        """Load a table, give it to both wrappers, and check that they read the same rows."""
        if table.name in self._prepared:
            return
        self._prepared.add(table.name)
        load(self.servers.remote, self.db.remote_name, table)
        self._declare(table.name)
        if compared:
            self.check_rows(table.name, table.rows)

    def prepare_with_copy(self, table: Table) -> None:
        """Load a table for both wrappers, and put the same rows into the schema `local`."""
        self.prepare(table, compared=False)
        if self.db.value("SELECT to_regclass(%s)", [f"local.{table.name}"]):
            return
        self.db.sql(f"CREATE UNLOGGED TABLE local.{table.name} (LIKE tidb_fdw.{table.name})")
        with self.db.local.cursor().copy(f"COPY local.{table.name} FROM STDIN") as copy:
            for line in text_lines(table, table.rows):
                copy.write(line)

    @contextmanager
    def empty_table(self, name: str, like: Table) -> Iterator[None]:
        """A remote table for both wrappers to write, which --reuse does not keep."""
        self.db.remote_sql(f"DROP TABLE IF EXISTS {name}")
        self.db.remote_sql(f"CREATE TABLE {name} ({like.columns}) {like.options}")
        self._declare(name)
        yield
        self.db.sql(f"DROP FOREIGN TABLE tidb_fdw.{name}, mysql_fdw.{name}")
        self.db.remote_sql(f"DROP TABLE {name}")

    def _declare(self, table: str) -> None:
        self.db.import_tables(table, server="tidb_fdw", into="tidb_fdw")
        self.declare_for_mysql_fdw(table, "mysql_fdw")

    def declare_for_mysql_fdw(self, table: str, server: str) -> None:
        """In the schema of the server's name."""
        # The same column types, so that both do the same work and give comparable answers.
        # But no text: with such a column, mysql_fdw 2.8 ends a scan of TiDB after 1024 rows.
        columns = ", ".join(
            f"{name} {'varchar' if kind == 'text' else kind}" for name, kind in self.db.sql(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
                " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
                [f"tidb_fdw.{table}"]))
        self.db.sql(f"CREATE FOREIGN TABLE {server}.{table} ({columns}) SERVER {server}"
                    f" OPTIONS (dbname '{self.db.remote_name}')")

    def check_rows(self, relation: str, rows: int) -> None:
        """Both sides must hold that many rows in the relation, and the same ones."""
        if self.agreed(relation, lambda side: digest(side.session, relation))[0] != rows:
            raise HarnessError(f"{relation} does not have {rows} rows")

    def agreed(self, what: str, answer: Callable[[Side], T]) -> T:
        ours, theirs = map(answer, self.sides)
        if ours != theirs:
            raise HarnessError(f"answers differ for {what}: tidb_fdw {ours}, mysql_fdw {theirs}")
        return ours

    def compare(self, measure: Callable[[Side], float]) -> tuple[float, float]:
        """The medians for tidb_fdw and for mysql_fdw."""
        ours, theirs = medians(self.options.runs, [partial(measure, side) for side in self.sides])
        return ours, theirs

    def describe(self) -> str:
        packed = self.db.value("SELECT mysql_fdw_version()")
        version = f"{packed // 10000}.{packed // 100 % 100}.{packed % 100}"
        return (f"{self.servers.installation.version}, {self.servers.remote.version}\n"
                f"mysql_fdw {version} with fetch_size {FETCH_SIZE}; {os.cpu_count()} cores;"
                f" medians of {self.options.runs} warm runs; answers equal unless noted")


def digest(session: Connection, relation: str) -> tuple[int, int]:
    """The number of rows and a hash of all their values, in any order."""
    [(rows, total)] = session.execute(
        f"SELECT count(*), sum(hashtextextended(t::text, 0)) FROM {relation} AS t")
    return rows, total
