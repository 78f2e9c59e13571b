"""The section that puts tables of unusual shapes through each feature."""

import json
import random
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from .clients import read_through_clients
from .contest import contest, query_contest
from .measure import seconds
from .report import Result
from .tables import NARROW, WORDS, Row, Table, prose
from .workbench import Side, Workbench, digest

LOOKUPS = 50
WRITTEN_ROWS = 1000  # mysql_fdw sends a statement for each
WRITTEN_SHARE = 10  # or a tenth of a table that has fewer, and longer, rows

WIDE_TYPES = ("INT", "VARCHAR(20)", "DECIMAL(12, 2)", "DATE")


def _keyed(rng: random.Random) -> Iterator[Row]:
    return ((key, rng.randrange(20)) for key in count(1))


def _wide(rng: random.Random) -> Iterator[Row]:
    for row in _keyed(rng):
        values = [(rng.randrange(10**6), rng.choice(WORDS), rng.randrange(10**6) / 100,
                   f"2024-03-{rng.randint(1, 31):02}") for _ in range(50)]
        yield (*row, *(value for group in values for value in group))[:200]


def _long_values(rng: random.Random) -> Iterator[Row]:
    text = prose(rng, WORDS)
    return ((*row, text(10**6, 10**6)) for row in _keyed(rng))


def _documents(rng: random.Random) -> Iterator[Row]:
    text = prose(rng, WORDS)
    return ((*row, json.dumps({"title": text(10, 60), "price": rng.randrange(10**5) / 4 + 0.125,
                               "tags": rng.sample(WORDS, 4), "owner": {"id": rng.randrange(999)}}))
            for row in _keyed(rng))


def _string_keys(rng: random.Random) -> Iterator[Row]:
    text = prose(rng, WORDS)
    return ((uuid.UUID(int=rng.getrandbits(128)), sensor, text(20, 80))
            for _, sensor in _keyed(rng))


# Each starts with the columns id and sensor.
KEYED = "id BIGINT PRIMARY KEY, sensor INT NOT NULL"
SHAPES = [
    replace(NARROW, name="ten_rows", rows=10),
    Table("wide", 20_000, ", ".join([KEYED, *(f"c{n} {WIDE_TYPES[n % 4]}" for n in range(198))]),
          _wide),
    Table("long_values", 50, f"{KEYED}, body MEDIUMTEXT", _long_values),
    Table("documents", 100_000, f"{KEYED}, body JSON", _documents),
    Table("string_keys", 300_000, "id CHAR(36) PRIMARY KEY, sensor INT NOT NULL, body VARCHAR(80)",
          _string_keys),
    replace(NARROW, name="partitions", rows=300_000,
            options="PARTITION BY HASH (id) PARTITIONS 1000")]
HUGE = replace(NARROW, name="ten_million", rows=10_000_000)


def every_feature(bench: Workbench) -> Iterator[Result]:
    for table in [*SHAPES, HUGE] if bench.options.large else SHAPES:
        if bench.options.queries and table.name not in bench.options.queries:
            continue
        bench.prepare_with_copy(table)
        yield from read_through_clients(bench, table)
        yield from _queries(bench, table)
        if table is not HUGE:
            yield from _writes(bench, table)


def _queries(bench: Workbench, table: Table) -> Iterator[Result]:
    name = table.name
    key = bench.db.value(f"SELECT max(id) FROM local.{name}")
    yield query_contest(bench, f"{name}: prepared lookup", f"SELECT * FROM {name} WHERE id = %s",
                        [key], LOOKUPS)
    yield query_contest(bench, f"{name}: first rows", f"SELECT * FROM {name} ORDER BY id LIMIT 5")
    yield query_contest(bench, f"{name}: grouping",
                        f"SELECT sensor, count(*) FROM {name} GROUP BY 1 ORDER BY 1")


def _writes(bench: Workbench, table: Table) -> Iterator[Result]:
    def timed(side: Side, before: list[str], statement: str) -> float:
        bench.db.remote_sql("DELETE FROM target")
        for each in before:
            bench.sides[0].session.execute(each)
        return seconds(partial(side.session.execute, statement))

    def answer(side: Side, before: list[str], statement: str) -> object:
        timed(side, before, statement)
        return digest(bench.sides[0].session, "target")

    rows = WRITTEN_ROWS if table.rows > WRITTEN_ROWS else max(10, table.rows // WRITTEN_SHARE)
    insert = f"INSERT INTO target SELECT * FROM local.{table.name} ORDER BY id LIMIT {rows}"
    with bench.empty_table("target", table):
        bench.db.sql("CREATE TABLE local.target (LIKE tidb_fdw.target)")
        for statement in (insert, "UPDATE target SET sensor = sensor + 1",
                          "DELETE FROM target WHERE sensor % 2 = 0"):
            before = [] if statement == insert else [insert]
            bench.local.session.execute("; ".join(["TRUNCATE target", *before, statement]))
            yield contest(bench, f"{table.name}: {statement.split()[0]} among {rows} rows",
                          partial(answer, before=before, statement=statement),
                          digest(bench.local.session, "target"),
                          partial(timed, before=before, statement=statement))
        bench.db.sql("DROP TABLE local.target")
