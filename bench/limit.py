"""The limit of one connection: builds and runs discard.c."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import HarnessError
from harness.process import capture, scratch_folder

from .tables import Table
from .workbench import Workbench


@contextmanager
def discarding_client(bench: Workbench, table: Table) -> Iterator[Callable[[], float]]:
    """Gives a function that has the server send the table, and returns the seconds it took."""
    def discard() -> float:
        rows, elapsed = capture([program, f"SELECT * FROM {table.name}"],
                                env=bench.servers.environment() | bench.db.environment()).split()
        if int(rows) != table.rows:
            raise HarnessError(f"the discarding client got {rows} rows of {table.name}")
        return float(elapsed)

    with scratch_folder() as folder:
        program = folder / "discard"
        capture([*bench.servers.installation.compiler.split(), "-std=gnu23", "-O2", "-o", program,
                 Path(__file__).with_name("discard.c"),
                 *capture(["mariadb_config", "--cflags", "--libs"]).split()])
        yield discard
