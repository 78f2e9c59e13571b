"""The section that joins a foreign table to a small local one."""

import random
from collections.abc import Iterator
from functools import partial

from harness import HarnessError

from .measure import seconds
from .report import Result, comparison
from .tables import LINEITEM, NARROW, Table, order_key
from .workbench import Side, Workbench

KEYS = 1000
ORDERS = 140_000  # a little under lineitem's, so that every key finds rows


def local_keys(bench: Workbench) -> Iterator[Result]:
    rng = random.Random(1)
    yield _join(bench, NARROW, "id", rng.sample(range(NARROW.rows), KEYS))
    yield _join(bench, LINEITEM, "l_orderkey",
                [order_key(n) for n in rng.sample(range(ORDERS), KEYS)])


def _join(bench: Workbench, table: Table, column: str, keys: list[int]) -> Result:
    bench.prepare(table)
    bench.db.sql("CREATE TABLE public.wanted (key bigint) WITH (autovacuum_enabled = off)")
    bench.db.copy("public.wanted", [(key,) for key in keys])
    query = ("SELECT count(DISTINCT key), count(*), sum(hashtextextended(t::text, 0))"
             f" FROM public.wanted JOIN {table.name} t ON {column} = key")

    def answer(side: Side) -> tuple[int, ...]:
        [row] = side.session.execute(query, prepare=False)
        return tuple(row)

    found, rows, _ = bench.agreed(f"the join with {table.name}", answer)
    if found != KEYS:
        raise HarnessError(f"the join with {table.name} found {found} of {KEYS} keys")
    times = bench.compare(lambda side: 1000 * seconds(partial(answer, side)))
    bench.db.sql("DROP TABLE public.wanted")
    return comparison(f"{table.name}: join with {KEYS} local keys", *times, "ms", 5,
                      f"{rows} rows")
