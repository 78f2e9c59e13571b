"""ORDER BY with LIMIT, and long lists, give in a foreign table what they give in a local copy."""

import random
from itertools import product

import psycopg
import pytest

import test_filters
from harness.samples import PAIR
from test_filters import (CONSTANTS, SEED, SHAPES, VIEW_COLUMNS, ZONES, array, copy_locally,
                          definitions, literal, remote_query, table_columns)

hostile = test_filters.hostile

ORDERS = ["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]
LIST_LENGTHS = [100, 101, 1500]


@pytest.fixture(scope="module", params=["plain", "indexed", "required", "computed"])
def twins(request, hostile):
    """The name of a table or view that has a local copy, and its columns."""
    table, columns = request.param, table_columns(hostile)
    keys = ", ".join(f"KEY ({each.key})" for each in columns if each.remote != "JSON")
    if table == "indexed":
        hostile.remote_sql(
            f"CREATE TABLE indexed (id INT PRIMARY KEY, {definitions(columns)}, {keys})")
        hostile.remote_sql("INSERT INTO indexed SELECT * FROM plain")
    elif table == "required":
        # Its zero dates are NULL locally, though no remote value is.
        columns = [each for each in columns if each.name in ("i4", "u8", "yr", "f8", "ch", "da")]
        hostile.remote_sql("CREATE TABLE required (id INT PRIMARY KEY" + "".join(
            f", {each.name} {each.remote} NOT NULL, KEY ({each.key})" for each in columns) + ")")
        hostile.remote_sql(
            f"INSERT INTO required SELECT id, {', '.join(each.name for each in columns)} FROM plain"
            f" WHERE {' AND '.join(f'{each.name} IS NOT NULL' for each in columns)}")
    elif table == "computed":
        columns = VIEW_COLUMNS
        outputs = ", ".join(f"{each.remote} AS {each.name}" for each in columns)
        hostile.remote_sql(f"CREATE VIEW computed AS SELECT id, {outputs} FROM plain")
    copy_locally(hostile, table, columns)
    return table, columns


def sent(db, query):
    """The remote SQL of a query that has run."""
    return remote_query(db.explain(query, "ANALYZE, COSTS OFF"))


def differs(db, query, table="t"):
    return db.sql(query.replace("{}", table)) != db.sql(query.replace("{}", f"local_{table}"))


def create_twins(db, columns, rows):
    db.create_table("t", columns, rows)
    db.sql("CREATE TABLE local_t AS SELECT * FROM t")


def sort_key(column, order):
    return f"""{column.name}{' COLLATE "C"' * (column.family == "text")} {order}"""


def test_each_column_in_each_order(hostile, twins):
    table, columns = twins
    rng = random.Random(f"{SEED} {table}")
    queries = [f"SELECT id FROM {{}} ORDER BY {sort_key(column, order)}, id"
               f" LIMIT {rng.randint(1, 8)} OFFSET {rng.randrange(50)}"
               for column in columns for order in ORDERS]
    assert [each for each in queries if differs(hostile, each, table)] == []
    pushed = sum(" ORDER BY " in sent(hostile, each.format(table)) for each in queries)
    assert pushed > len(queries) * 0.4


def test_random_keys_with_a_filter(hostile, twins):
    table, columns = twins
    rng = random.Random(f"{SEED} {table}")
    for _ in range(SHAPES // 3):
        keys = ", ".join(sort_key(each, rng.choice(ORDERS)) for each in rng.sample(columns, 2))
        query = (f"SELECT id FROM {{}} WHERE {rng.choice(columns).name} IS NOT NULL"
                 f" ORDER BY {keys}, id {rng.choice(ORDERS)} LIMIT {rng.randrange(40)}")
        assert not differs(hostile, query, table), query


@pytest.mark.parametrize("clause, remote_end", [
    ("ORDER BY id LIMIT 3", "ORDER BY `id` LIMIT 3"),
    ("ORDER BY id DESC LIMIT 3 OFFSET 4", "ORDER BY `id` DESC LIMIT 7"),
    ("ORDER BY v NULLS FIRST, id LIMIT 3", "ORDER BY `v`, `id` LIMIT 3"),
    ("ORDER BY v, id LIMIT 3", "ORDER BY `v` IS NULL, `v`, `id` LIMIT 3"),
    ("ORDER BY v DESC, id LIMIT 3", "ORDER BY `v` IS NULL DESC, `v` DESC, `id` LIMIT 3"),
    ("ORDER BY id LIMIT (SELECT 2) OFFSET (SELECT 1)", "ORDER BY `id` LIMIT 3"),
    ("ORDER BY id LIMIT 2 FOR UPDATE", "ORDER BY `id` LIMIT 2 FOR UPDATE"),
    ("ORDER BY id LIMIT ALL OFFSET 5", "`t`"),
    ("ORDER BY id LIMIT 9223372036854775807 OFFSET 5", "`t`"),
    ("ORDER BY id LIMIT 1000000", "`t`"),
    ("ORDER BY ~id LIMIT 3", "`t`"),
    ("WHERE id::text ~ '5$' ORDER BY id LIMIT 2", "`t`"),
    # The filter fails to be written only once its value is known.
    ("WHERE v < (SELECT 'NaN'::numeric) ORDER BY id DESC LIMIT 3", "`t`"),
])
def test_what_is_sent(db, clause, remote_end):
    create_twins(db, PAIR, [(n, n % 7 or None) for n in range(1, 30)])
    assert not differs(db, f"SELECT * FROM {{}} {clause}")
    assert sent(db, f"SELECT * FROM t {clause}").endswith(remote_end)


@pytest.mark.parametrize("query", [
    "SELECT v FROM {} ORDER BY v FETCH FIRST 1 ROW WITH TIES",
    "SELECT DISTINCT v FROM {} ORDER BY v LIMIT 3",
    "SELECT DISTINCT ON (v) v, id FROM {} ORDER BY v, id LIMIT 3",
    "SELECT id, count(*) OVER () FROM {} ORDER BY id LIMIT 3",
    "SELECT id, generate_series(5, id) FROM {} ORDER BY 1, 2 LIMIT 3",
    "SELECT id FROM {} UNION ALL SELECT v FROM {} ORDER BY 1 DESC LIMIT 12",
    "SELECT * FROM (SELECT * FROM {} ORDER BY id LIMIT 9) first WHERE v = 1",
    "SELECT * FROM generate_series(0, 4) n,"
    " LATERAL (SELECT id FROM {} WHERE v > n ORDER BY v DESC, id LIMIT n OFFSET 4 - n) top",
])
def test_a_limit_among_other_steps(db, query):
    create_twins(db, PAIR, [(n, n % 7 or None) for n in range(1, 30)])
    assert not differs(db, query)


def test_parameters_of_a_cached_plan(db):
    create_twins(db, PAIR, [(n, n % 7 or None) for n in range(1, 30)])
    db.sql("SET plan_cache_mode = force_generic_plan")
    for table in ("t", "local_t"):
        db.sql(f"PREPARE page_{table} AS SELECT * FROM {table} WHERE id > $1"
               " ORDER BY v DESC, id LIMIT $2 OFFSET $3")
    for values in ("0, 3, 0", "9, 3, 0", "0, 3, 20", "0, 0, 0", "0, NULL, 2", "0, 2, NULL"):
        assert not differs(db, f"EXECUTE page_{{}} ({values})"), values
    assert sent(db, "EXECUTE page_t (0, 3, 20)").endswith(" LIMIT 23")
    with pytest.raises(psycopg.errors.InvalidRowCountInLimitClause):
        db.sql("EXECUTE page_t (0, -1, 5)")
    with pytest.raises(psycopg.errors.InvalidRowCountInResultOffsetClause):
        db.sql("EXECUTE page_t (0, 5, -1)")


def test_text_is_sorted_remotely_only_by_code_point(db):
    texts = ["b", "B", "a ", "a", "a\t", "A", "é", "z", *("x" * 5000 + each for each in "cab")]
    create_twins(db, "id INT PRIMARY KEY, s TEXT COLLATE utf8mb4_general_ci", [*enumerate(texts)])
    linguistic = [("und-x-icu", False)] if db.postgres.has_icu() else []
    for collation, is_pushed in [("C", db.server.is_tidb), *linguistic]:
        for limit in range(1, len(texts)):
            query = f'SELECT id FROM {{}} ORDER BY s COLLATE "{collation}" LIMIT {limit}'
            assert not differs(db, query), query
        assert (" LIMIT " in sent(db, query.format("t"))) == is_pushed
    assert not differs(db, "SELECT id FROM {} ORDER BY s USING ~>~ LIMIT 3")


@pytest.mark.parametrize("change, first", [
    (["ALTER TABLE t MODIFY v INT NULL", "INSERT INTO t VALUES (4, NULL)"], (2, 4)),
    (["ALTER TABLE t MODIFY v VARCHAR(9) NOT NULL"], (2, 3)),
], ids=["nullable", "text"])
def test_a_remote_change_under_a_cached_order(db, change, first):
    db.create_table("t", "id INT PRIMARY KEY, v INT NOT NULL", [(1, 10), (2, 9), (3, 100)])
    db.sql("ALTER FOREIGN TABLE t ALTER v DROP NOT NULL")
    # Each session has to notice for itself.
    sessions = [db.connect(), db.connect()]
    for session, order, before in zip(sessions, ("ASC", "DESC"), (2, 3)):
        session.execute(f"PREPARE top AS SELECT id FROM t ORDER BY v {order} LIMIT 1")
        assert session.execute("EXECUTE top").fetchall() == [(before,)]
    for statement in change:
        db.remote_sql(statement)
    assert tuple(each.execute("EXECUTE top").fetchone()[0] for each in sessions) == first


def test_the_first_rows_include_own_writes(db):
    db.create_table("t", f"{PAIR}, KEY (v)", [(1, 10), (2, 20), (3, 30)])
    query = "SELECT id FROM t ORDER BY v NULLS FIRST LIMIT 2"
    assert db.sql(query) == [(1,), (2,)]
    db.sql("BEGIN; DELETE FROM t WHERE id = 1; INSERT INTO t VALUES (4, 25)")
    assert db.sql(query) == [(2,), (4,)]


def test_long_lists_on_each_column(hostile, twins):
    """Past 100 values a list is written differently, and past 200 as literals."""
    table, columns = twins
    rng = random.Random(f"{SEED} {table}")
    differences, pushed, count = [], 0, 0
    for column in (each for each in columns if each.family in CONSTANTS):
        for test in ("{} = ANY ({})", "{} <> ALL ({})", "({} = ANY ({})) IS NULL"):
            type, pool = rng.choice(list(CONSTANTS[column.family].items()))
            # A part of the pool, or nearly every row would match.
            pool = rng.sample(pool, min(len(pool) // 2, 12)) + [None] * (rng.random() < 0.2)
            values = array(rng.choices(pool, k=rng.choice(LIST_LENGTHS)))
            clause = test.format(column.name, f"{literal(values)}::{type}[]")
            query = f"SELECT id FROM {{}} WHERE {clause} ORDER BY id"
            hostile.sql(f"SET TimeZone = '{rng.choice(ZONES)}'")
            if differs(hostile, query, table):
                differences.append(f"{test.format(column.name, type)}: {pool}")
            pushed += " IN (" in sent(hostile, query.replace("{}", table))
            count += 1
    assert differences == []
    assert pushed > count * 0.4


@pytest.mark.parametrize("column, value", [("id", "n"), ("v", "n"), ("s", "'k' || n")])
def test_more_values_than_a_statement_has_placeholders(db, column, value):
    rows = [(n, n if n % 5 else None, f"{'kK'[n % 7 == 0]}{n}") for n in range(0, 150000, 501)]
    create_twins(db, f"{PAIR}, s VARCHAR(9) COLLATE utf8mb4_general_ci, KEY (s)", rows)
    values = f"ARRAY(SELECT {value} FROM generate_series(0, 140000, 2) n)"
    for test in (f"{column} = ANY ({values})", f"{column} <> ALL ({values})"):
        query = f"SELECT id FROM {{}} WHERE {test} ORDER BY id DESC LIMIT 50"
        assert not differs(db, query)
        assert sent(db, query.format("t")).endswith(" LIMIT 50")


@pytest.mark.parametrize("operator", ["IN", "NOT IN"])
def test_a_long_list_in_a_write(db, operator, path):
    create_twins(db, PAIR, [(n, n if n % 5 else None) for n in range(400)])
    values = ", ".join(map(str, range(0, 900, 3)))
    for change in ("UPDATE {} SET v = v + 1", "DELETE FROM {}"):
        statement = f"{change} WHERE v {operator} ({values}) AND {path}"
        assert db.count(statement.format("t")) == db.count(statement.format("local_t"))
        assert not differs(db, "SELECT * FROM {} ORDER BY id")


@pytest.mark.parametrize("order", ["s", "s DESC", "s NULLS FIRST", "s DESC NULLS LAST"])
def test_first_rows_by_indexed_text(db, order):
    """Spaces and control characters are where the index's order is not PostgreSQL's."""
    texts = [None, *("".join(letters) for length in range(4)
                     for letters in product("\t !a\u00e9", repeat=length))]
    db.create_table("words", "id INT PRIMARY KEY, s VARCHAR(5), KEY (s)", list(enumerate(texts)))
    db.sql("CREATE TABLE copied AS TABLE words")
    statement = f'SELECT id FROM {{}} WHERE id % {{}} = 0 ORDER BY {order} LIMIT {{}} OFFSET 1'
    assert ("REGEXP_SUBSTR" in db.explain(statement.format("words", 1, 3))) == db.server.is_tidb
    for step, limit in product((1, 3, 1000), (0, 1, 2, 5, 31, 32, 63, 100, 155, 200)):
        assert (db.sql(statement.format("words", step, limit))
                == db.sql(statement.format("copied", step, limit)))
