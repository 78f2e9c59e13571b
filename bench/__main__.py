"""Measures tidb_fdw beside mysql_fdw, and prints each result beside its target."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from harness import HarnessError
from harness.installation import Installation
from harness.process import run_main
from harness.servers import running_servers

from . import (chart, clients, keys, lookup, memory, queries, scaling, scans, settings, shapes,
               soak, streams, sync, writes)
from .report import Result, print_report
from .workbench import Workbench

SECTIONS: dict[str, Callable[[Workbench], Iterator[Result]]] = {
    "scan": scans.lineitem,
    "clients": clients.lineitem,
    "refresh": scans.refresh,
    "lookup": lookup.by_key,
    "keys": keys.local_keys,
    "narrow": scans.narrow,
    "text": scans.text_heavy,
    "scaling": scaling.processes,
    "capped": streams.capped,
    "streams": streams.uncapped,
    "memory": memory.growth,
    "load": writes.bulk_load,
    "insert": writes.single_rows,
    "update": writes.joined_update,
    "chunks": memory.chunked_load,
    "tpch": queries.tpch,
    "dashboard": queries.dashboard,
    "rollup": queries.rollup,
    "sync": sync.copies,
    "batches": sync.micro_batches,
    "shapes": shapes.every_feature,
    "lists": settings.long_lists,
    "tables": settings.many_tables,
    "first": settings.first_query,
    "latency": settings.latency,
    "tls": settings.tls,
    "crowd": settings.many_clients,
    "soak": soak.mixed_work,
}
DEFAULT_SECTIONS = [name for name in SECTIONS if name != "soak"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/run bench", description=__doc__,
                                     epilog='With make: make bench BENCH="scan --runs 3"')
    parser.add_argument("sections", nargs="*", metavar="SECTION",
                        help=f"any of {', '.join(SECTIONS)} (default: all but soak)")
    parser.add_argument("--runs", type=int, default=5, metavar="N",
                        help="timed runs behind each median (default: %(default)s)")
    parser.add_argument("--bandwidth", type=float, default=10, metavar="MB",
                        help="the relay's cap in MB/s for each connection (default: %(default)s)")
    parser.add_argument("--write-rows", type=int, default=100_000, metavar="N",
                        help="rows that load and update write in a run (default: %(default)s)")
    parser.add_argument("--large", action="store_true",
                        help="use millions of rows in memory, batches and shapes; takes minutes")
    parser.add_argument("--scale", type=float, default=0.1, metavar="S",
                        help="TPC-H's scale, for tpch, dashboard and rollup (default: %(default)s)")
    parser.add_argument("--queries", type=lambda text: text.split(","), default=[], metavar="LIST",
                        help="only these of tpch, dashboard and shapes, such as 17,wide")
    parser.add_argument("--skip-mysql-fdw", action="store_true",
                        help="leave mysql_fdw out of tpch and dashboard")
    parser.add_argument("--duration", type=int, default=600, metavar="S",
                        help="seconds for which soak runs (default: %(default)s)")
    parser.add_argument("--rate", type=int, default=0, metavar="N",
                        help="soak's transactions a second, over all clients (default: no limit)")
    parser.add_argument("--chart", type=Path, metavar="FILE",
                        help="draw the headline ratios into this SVG file")
    parser.add_argument("--reuse", metavar="DATABASE",
                        help="keep the data in this database at TIDB_HOST, for later runs")
    arguments = parser.parse_args(sys.argv[1:] or shlex.split(os.environ.get("BENCH", "")))

    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]}; there are: {', '.join(SECTIONS)}")
    if min(arguments.runs, arguments.bandwidth, arguments.write_rows) <= 0:
        parser.error("--runs, --bandwidth and --write-rows must be positive")
    if arguments.duration < 10 or arguments.rate < 0:
        parser.error("--duration must be at least 10, and --rate must not be negative")
    if not 0.01 <= arguments.scale <= 100:
        parser.error("--scale must be from 0.01 to 100")
    names = [*queries.TPCH, *queries.DASHBOARD,
             *(table.name for table in (*shapes.SHAPES, shapes.HUGE))]
    if unknown := [name for name in arguments.queries if name not in names]:
        parser.error(f"no query is named {unknown[0]}; there are: {', '.join(names)}")
    if arguments.reuse and not os.environ.get("TIDB_HOST"):
        parser.error("--reuse needs TIDB_HOST, as a scratch server ends with the run")
    if arguments.reuse and not re.fullmatch(r"\w+", arguments.reuse, re.ASCII):
        parser.error("--reuse takes a name of letters, digits and underscores")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    installation = Installation()
    if not (installation.path("SHAREDIR") / "extension" / "mysql_fdw.control").exists():
        raise HarnessError(f"mysql_fdw is not installed for {installation.version}")

    results: list[Result] = []
    with running_servers(settings={}) as servers, ExitStack() as cleanup:
        bench = Workbench(servers, arguments, cleanup)
        for name in dict.fromkeys(arguments.sections) or DEFAULT_SECTIONS:
            print(f"Measuring {name}")
            results += SECTIONS[name](bench)
        print_report(bench.describe(), results)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(results))
    return 0


run_main(main)
