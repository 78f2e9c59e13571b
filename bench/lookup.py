"""The section that reads single rows by key, with pgbench."""

from collections.abc import Iterator
from functools import partial

from harness import HarnessError
from harness.process import scratch_folder

from .report import Result, comparison
from .tables import LINEITEM, order_key
from .workbench import Side, Workbench

QUERY = "SELECT * FROM lineitem WHERE l_orderkey = {} AND l_linenumber = 1"
ORDERS = 140_000  # a little under the table's, so that every lookup finds a row
SECONDS = 1

# The key is tables.order_key(n).
SCRIPT = f"""\\set n random(0, {ORDERS})
\\set key :n / 8 * 32 + :n % 8 + 1
{QUERY.format(":key")}
"""


def by_key(bench: Workbench) -> Iterator[Result]:
    bench.prepare(LINEITEM)
    with scratch_folder() as folder:
        script = folder / "lookup.sql"
        script.write_text(SCRIPT)
        for protocol in ("simple", "prepared"):
            for n in range(0, ORDERS + 1, ORDERS // 100):
                _check(bench, order_key(n), protocol)
            times = bench.compare(partial(Side.pgbench, script=script, protocol=protocol,
                                          options=[f"--time={SECONDS}"]))
            yield comparison(f"lineitem: key lookup, {protocol} protocol", *times, "ms", 4)


def _check(bench: Workbench, key: int, protocol: str) -> None:
    def answer(side: Side) -> list[object]:
        if protocol == "simple":
            return list(side.session.execute(QUERY.format(key)))
        return list(side.session.execute(QUERY.format("%s::bigint"), [key], prepare=True))

    if len(bench.agreed(f"order {key}", answer)) != 1:
        raise HarnessError(f"order {key} does not have one first line")
