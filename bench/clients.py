"""Reading a whole table into each kind of client."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from harness.jdbc import compile_client, run_client
from harness.process import scratch_folder

from .contest import contest
from .measure import seconds
from .report import Result
from .tables import LINEITEM, Table
from .workbench import FETCH_SIZE, Side, Workbench


def lineitem(bench: Workbench) -> Iterator[Result]:
    bench.prepare_with_copy(LINEITEM)
    return read_through_clients(bench, LINEITEM)


def _psql(side: Side, arguments: list[str], output: Path | str = os.devnull) -> float:
    command = ["psql", "-XAtq", "--set=ON_ERROR_STOP=1", f"--output={output}", *arguments]
    return seconds(partial(side.client, command))


def read_through_clients(bench: Workbench, table: Table) -> Iterator[Result]:
    """Each time includes the session's first connection to the remote server."""
    def printed(side: Side, arguments: list[str]) -> int:
        _psql(side, arguments, folder / "rows")
        with (folder / "rows").open("rb") as lines:
            return sum(map(hash, lines))

    def jdbc(side: Side) -> list[str]:
        return run_client(folder, bench.db, "timed", {
            "currentSchema": side.name, "defaultRowFetchSize": str(FETCH_SIZE),
            "options": f"-c bench.relation={table.name}"})

    select = f"SELECT * FROM {table.name}"
    fetches = ["-c", f"FETCH {FETCH_SIZE} FROM rows"] * (table.rows // FETCH_SIZE + 1)
    ways = {"psql": ["-c", select],
            "COPY TO": ["-c", f"COPY ({select}) TO STDOUT"],
            "a cursor": ["-c", "BEGIN", "-c", f"DECLARE rows CURSOR FOR {select}", *fetches,
                         "-c", "COMMIT"]}
    with scratch_folder() as folder:
        for way, arguments in ways.items():
            yield contest(bench, f"{table.name}: through {way}",
                          partial(printed, arguments=arguments), printed(bench.local, arguments),
                          partial(_psql, arguments=arguments))
        compile_client(folder)
        yield contest(bench, f"{table.name}: through JDBC", lambda side: jdbc(side)[0],
                      jdbc(bench.local)[0], lambda side: float(jdbc(side)[1]))
