"""A join with local rows sends their keys in batches, and answers as local tables do.

Each foreign table in the schema `public` has a copy in `twin`. Nothing is ever analyzed.
"""

import datetime
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.database import fresh_database
from harness.process import wait_until
from test_splits import plan_nodes

ROWS = 30_000
FIRST_DAY = datetime.date(1990, 1, 1)

COLUMNS = """id INT NOT NULL, grp INT, part INT NOT NULL,
             code VARCHAR(20) COLLATE utf8mb4_general_ci, day DATE, amount DECIMAL(12, 2),
             plain INT"""
INDEXES = ", PRIMARY KEY (id), KEY (grp, part), KEY (code), KEY (day), KEY (amount)"

# Wrong by far: the planner expects a row or two.
UNDERESTIMATED = "(SELECT {} AS id FROM unforeseen({}) n) l"


def code(n):
    """Neighbours differ only in ways that a remote collation may overlook."""
    return ("key{}", "KEY{}", "key{} ", "kéy{}", "k'\\{}")[n % 5].format(n // 5)


def row(n):
    values = [n // 7, n % 7, code(n), FIRST_DAY + datetime.timedelta(n // 2), n / 4, n]
    if n % 50 == 0:
        values = [None, n % 7, None, None, None, None]
    return (n, *values)


def fill(db, name, indexes=INDEXES, rows=ROWS):
    db.create_table(name, COLUMNS + indexes,
                    [row(n) for n in range(1, rows + 1)])
    db.sql(f"CREATE SCHEMA IF NOT EXISTS twin; CREATE TABLE twin.{name} AS TABLE {name}")


def add_local_rows(db):
    """`wanted` has 1500 rows: some twice, some NULL, and some that match nothing."""
    rng = random.Random(1)
    numbers = rng.sample(range(1, ROWS + 3000), 1200)
    db.sql("CREATE TABLE wanted (id bigint, grp int, part smallint, code text, day date,"
           " amount numeric, plain int) WITH (autovacuum_enabled = off)")
    db.copy("wanted", map(row, numbers + rng.choices(numbers, k=300)))
    db.sql("CREATE FUNCTION unforeseen(int) RETURNS SETOF int LANGUAGE plpgsql STABLE ROWS 2"
           " AS 'BEGIN RETURN QUERY SELECT generate_series(1, $1); END'")


@pytest.fixture(scope="module")
def shop(postgres, remote):
    """Shared by the tests that leave its tables as they were."""
    with fresh_database(postgres, remote) as db:
        fill(db, "item")
        fill(db, "heap", indexes="")
        db.remote_sql("CREATE VIEW seen AS SELECT * FROM item")
        db.import_tables("seen")
        db.create_server("other")
        db.import_tables("item", server="other", into="other")
        db.sql("CREATE VIEW twin.seen AS TABLE twin.item; CREATE INDEX ON twin.item (id)")
        add_local_rows(db)
        yield db


@pytest.fixture
def db(shop):
    yield shop
    shop.sql("ROLLBACK")
    shop.sql("DISCARD ALL")


def on_twins(db, statement):
    db.sql("SET search_path = twin, public")
    rows = db.sql(statement)
    db.sql("RESET search_path")
    return rows


def check_answer(db, statement):
    rows = Counter(db.sql(statement))
    assert rows and rows == Counter(on_twins(db, statement))


def keyed_scans(db, statement):
    return [scan for scan in plan_nodes(db, statement, "Foreign Scan") if "Keys Sent" in scan]


def check(db, statement):
    """Compare the answers, and return the statement's only scan that was given keys."""
    check_answer(db, statement)
    [scan] = keyed_scans(db, statement)
    return scan


JOINS = {
    "inner": "SELECT l.id, f.* FROM wanted l JOIN {table} f ON {on}",
    "left": "SELECT l.*, f.id FROM wanted l LEFT JOIN {table} f ON {on} AND f.part + l.part <> 4",
    "exists": "SELECT * FROM wanted l WHERE EXISTS (SELECT FROM {table} f WHERE {on})",
    "exists locally": "SELECT * FROM {table} f WHERE EXISTS (SELECT FROM wanted l WHERE {on})",
    "anti": "SELECT * FROM wanted l WHERE NOT EXISTS (SELECT FROM {table} f WHERE {on})",
}


@pytest.mark.parametrize("table", ["item", "heap", "seen"])
@pytest.mark.parametrize("key", ["id", "code", "day", "amount", "grp part", "code day"])
def test_each_kind_of_join_fetches_only_matching_rows(db, table, key):
    on = " AND ".join(f"f.{column} = l.{column}" for column in key.split())
    for join in JOINS.values():
        scan = check(db, join.format(table=table, on=on))
        assert 1000 < scan["Keys Sent"] <= 1200
        assert scan["Ranges"] == (1 if table != "item" else 12 if key == "grp part" else 2)
        assert scan["Remote Rows"] < (8000 if key == "grp part" and table != "item" else 2400)


@pytest.mark.parametrize("local", [
    "(VALUES (1), (2), (2), (NULL), (-5)) l (id)",
    "unnest(ARRAY[5, 7, NULL, 7]) l (id)",
    "generate_series(1, 20000, 20) l (id)",
    "(WITH w AS MATERIALIZED (TABLE wanted) SELECT id + 1 AS id FROM w) l",
    "(SELECT max(id) AS id FROM wanted GROUP BY part) l",
    "(SELECT id FROM wanted ORDER BY id LIMIT 40) l",
    "(SELECT id FROM wanted WHERE part = 1 UNION ALL SELECT 3) l",
    "(SELECT coalesce(b.id, 9) AS id FROM wanted a LEFT JOIN wanted b ON a.id = b.id + 1"
    " WHERE a.part = 3) l",
    "(SELECT id * 2 AS id FROM other.item WHERE id BETWEEN 10 AND 90) l",
    UNDERESTIMATED.format("n * 3", 900),
])
def test_any_local_side_takes_one_query(db, local):
    scan = check(db, f"SELECT l.id, f.code FROM {local} LEFT JOIN item f ON f.id = l.id")
    assert scan["Ranges"] == (2 if "MATERIALIZED" in local else 1)
    assert scan["Remote Rows"] <= scan["Keys Sent"]


@pytest.mark.parametrize("statement", [
    "SELECT * FROM item WHERE id IN (SELECT id FROM wanted)",
    "SELECT * FROM wanted WHERE code IN (SELECT code FROM item WHERE part < 6)",
    "SELECT count(*), sum(f.amount) FROM item f JOIN wanted USING (id)",
    "SELECT f.id FROM item f RIGHT JOIN wanted l USING (id) ORDER BY 1",
    "SELECT f.id FROM item f JOIN wanted l ON f.id + 1 = l.id WHERE md5(f.code) > '4'",
    "SELECT f.id FROM item f JOIN wanted l ON f.id = l.amount * 4",
    "SELECT f.id FROM item f JOIN wanted l ON f.code = l.code::char(12)::text",
    "SELECT l.id FROM wanted l LEFT JOIN item f ON f.id = l.id WHERE f.plain IS NULL",
    "SELECT l.id, f.one FROM wanted l LEFT JOIN (SELECT *, 1 AS one FROM item) f USING (id)",
])
def test_other_ways_to_write_a_join(db, statement):
    assert check(db, statement)["Remote Rows"] <= 1200


@pytest.mark.parametrize("statement", [
    "SELECT f.id, l.id FROM item f LEFT JOIN wanted l USING (id)",
    "SELECT f.id, l.id FROM item f FULL JOIN wanted l USING (id)",
    "SELECT id FROM item f WHERE NOT EXISTS (SELECT FROM wanted l WHERE l.id = f.id)",
    "SELECT f.id FROM item f JOIN wanted l ON initcap(f.code) = initcap(l.code)",
])
def test_keys_are_not_sent_where_they_could_lose_rows(db, statement):
    check_answer(db, statement)
    assert not keyed_scans(db, statement)


def test_a_chain_of_joins_sends_keys_at_each_step(db):
    statement = ("SELECT l.id, a.id, b.id FROM wanted l LEFT JOIN item a ON a.id = l.id"
                 " LEFT JOIN other.item b ON b.id = a.grp WHERE l.part = 2")
    check_answer(db, statement)
    assert [scan["Ranges"] for scan in keyed_scans(db, statement)] == [1, 1]


def test_a_volatile_local_side_runs_once(db):
    db.sql("CREATE TEMP SEQUENCE s")
    statement = ("SELECT l.id, f.id FROM (SELECT nextval('s') AS id FROM generate_series(1, 99)) l"
                 " JOIN item f USING (id)")
    assert sorted(db.sql(statement)) == [(n, n) for n in range(1, 100)]
    assert keyed_scans(db, statement)


def test_no_keys_need_no_query(db):
    scan = check(db, "SELECT l.id, f.id FROM wanted l LEFT JOIN item f USING (code)"
                     " WHERE l.code IS NULL")
    assert scan["Ranges"] == 0


def test_the_first_query_of_a_connection_shows_its_keys(db):
    plan = "\n".join(line for line, in db.connect().execute(
        "EXPLAIN SELECT f.code FROM wanted l JOIN item f ON f.id = l.id + 1"))
    assert "TiDB Key Join" in plan and "Keys: (l.id + 1)" in plan and "`id` IN (?, ...)" in plan


@pytest.mark.parametrize("table, on", [("item", "f.id = l.id"), ("heap", "f.id = l.id"),
                                       ("item", "f.grp = l.id / 7 AND f.part = l.id % 7"),
                                       ("heap", "f.id = l.id AND f.plain = l.id + 0")])
def test_far_more_keys_than_expected_read_the_table_once(db, table, on):
    local = UNDERESTIMATED.format("n", 100_000)
    scan = check(db, f"SELECT count(*), sum(f.id) FROM {local} JOIN {table} f ON {on}")
    assert (scan["Ranges"], scan["Keys Sent"], scan["Remote Rows"]) == (1, 0, ROWS)


@pytest.mark.parametrize("key, queries", [("n", 1), ("n % 2500", 3)])
def test_a_million_local_rows_take_bounded_memory(db, key, queries):
    session = db.connect()
    peak = r"SELECT substring(pg_read_file('/proc/self/status'), 'VmHWM:\s*(\d+)')::int"
    session.execute("SET work_mem = '1MB'; SELECT FROM item LIMIT 1")
    [(before,)] = session.execute(peak)
    [([explained],)] = session.execute(
        "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT f.code"
        f" FROM {UNDERESTIMATED.format(key, 10**6)} LEFT JOIN item f USING (id)")
    [(after,)] = session.execute(peak)
    assert explained["Plan"]["Actual Rows"] == 10**6
    assert f"'Ranges': {queries}, 'Keys Sent'" in str(explained)
    assert after - before < 24 * 1024


@pytest.mark.parametrize("on, odd, queries", [
    ("f.day = l.day", "day) VALUES ('infinity'", 2),
    ("f.day = l.day", "day) VALUES ('-infinity'", 1),
    ("f.amount = l.amount", "amount) VALUES ('NaN'", 2),
    ("f.grp = l.grp AND f.part = l.amount", "grp, amount) VALUES (2000, 'NaN'", 5),
])
def test_a_key_with_no_remote_form_loses_and_doubles_no_row(db, on, odd, queries):
    db.sql("CREATE TEMP TABLE l AS SELECT * FROM wanted")
    if "part" in on:
        db.sql("UPDATE l SET amount = part")
    db.sql(f"INSERT INTO l ({odd}); ANALYZE l")
    scan = check(db, f"SELECT l.id, f.id FROM l LEFT JOIN item f ON {on}")
    assert scan["Ranges"] == queries and scan["Remote Rows"] >= ROWS


def test_long_keys_make_smaller_batches(db):
    db.sql("CREATE TEMP TABLE l AS SELECT code FROM wanted WHERE part = 1"
           " UNION ALL SELECT 'key' || n || repeat('x', 100000) FROM generate_series(1, 25) n")
    assert check(db, "SELECT f.id FROM l JOIN item f USING (code)")["Ranges"] == 3


@pytest.mark.parametrize("join", [
    "wanted l JOIN item f USING (id) WHERE l.part = g",
    "wanted l JOIN item f ON f.id = l.id + g",
    "wanted l JOIN item f USING (id) WHERE f.part <> g",
    "wanted l LEFT JOIN item f ON f.id = l.id AND f.part + l.part > g",
    "wanted l LEFT JOIN item f USING (id) WHERE l.part = g",
    "(SELECT * FROM wanted l WHERE part = g AND NOT EXISTS (SELECT FROM item WHERE id = l.id)) f",
])
def test_rescans_follow_their_parameters(db, join):
    statement = f"SELECT g, (SELECT sum(f.id) FROM {join}) FROM generate_series(0, 7) g"
    assert check(db, statement)["Ranges"] <= 16


def test_a_rescan_after_an_early_stop_starts_over(db):
    check(db, "SELECT g, (SELECT count(*) FROM (SELECT FROM wanted JOIN seen USING (id)"
              " LIMIT g * 400) s) FROM generate_series(1, 5) g")


def test_a_cached_plan_keeps_no_keys(db):
    db.sql("SET plan_cache_mode = force_generic_plan;"
           " PREPARE found(int[]) AS SELECT id FROM unnest($1) l (id) JOIN item USING (id)")
    for keys in ([1, 2], [], [7], list(range(1, 2500))):
        assert sorted(db.sql(f"EXECUTE found(ARRAY{keys}::int[])")) == [(key,) for key in keys]
    assert keyed_scans(db, "EXECUTE found('{1}')")


JOINED = "SELECT f.id, f.plain FROM wanted JOIN item f USING (id)"


def test_a_cursor_scrolls(db):
    db.sql(f"BEGIN; DECLARE c SCROLL CURSOR FOR {JOINED}")
    rows = db.sql("FETCH 3 FROM c") + db.sql("FETCH ALL FROM c")
    assert Counter(rows) == Counter(on_twins(db, JOINED))
    assert db.sql("FETCH BACKWARD ALL FROM c") == rows[::-1]


@pytest.mark.parametrize("fetched", [0, 3])
@pytest.mark.parametrize("has_written", [False, True])
def test_a_cursor_does_not_see_later_writes(db, has_written, fetched):
    db.sql("BEGIN; SET LOCAL work_mem = '64kB'")
    if has_written:
        db.sql("INSERT INTO item (id, part) VALUES (-1, 0)")
    assert "TiDB Key Join" in db.explain(f"DECLARE c CURSOR FOR {JOINED}")
    db.sql(f"DECLARE c CURSOR FOR {JOINED}")
    rows = db.sql(f"FETCH {fetched} FROM c")
    db.sql(f"UPDATE item SET plain = -1 WHERE id > {ROWS - 1000}")
    assert Counter(rows + db.sql("FETCH ALL FROM c")) == Counter(on_twins(db, JOINED))


@pytest.mark.parametrize("write", [
    "UPDATE item f SET plain = -f.id FROM wanted l WHERE f.id = l.id",
    "UPDATE item f SET code = 'key5999' FROM wanted l WHERE f.code = l.code RETURNING f.id",
    "UPDATE item f SET id = -f.id FROM wanted l WHERE f.id = abs(l.id) RETURNING f.id",
    "DELETE FROM item f USING wanted l WHERE f.code = l.code",
    "DELETE FROM heap WHERE id IN (SELECT id FROM wanted) AND id < 3000",
    "INSERT INTO item (id, part) SELECT DISTINCT id, 0 FROM wanted l"
    " WHERE NOT EXISTS (SELECT FROM item WHERE id = l.id)",
])
def test_writes_that_join(db, write):
    table = "heap" if "heap" in write else "item"
    if table == "heap" and not db.server.is_tidb:
        pytest.skip("needs TiDB's row ids")
    db.sql("BEGIN")
    assert "TiDB Key Join" in db.explain(write)
    count = db.count(write)
    db.sql("SET LOCAL search_path = twin, public")
    assert db.count(write) == count > 0
    assert Counter(db.sql(f"TABLE public.{table}")) == Counter(db.sql(f"TABLE twin.{table}"))


def test_a_local_row_that_changes_meanwhile_is_joined_again(db):
    db.sql("CREATE TABLE stock AS SELECT n AS id, 0 AS held FROM generate_series(1, 3) n")
    update = "UPDATE stock s SET held = held + f.plain FROM item f WHERE f.id = s.id"
    assert "TiDB Key Join" in db.explain(update)
    other = db.connect()
    other.execute("BEGIN; UPDATE stock SET held = 100 WHERE id < 3;"
                  " UPDATE stock SET id = 9 WHERE id = 3")
    with ThreadPoolExecutor() as pool:
        count = pool.submit(db.count, update)
        wait_until(lambda: other.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount > 0,
                   "the update to wait")
        other.execute("COMMIT")
    assert count.result() == 2
    assert sorted(db.sql("TABLE stock")) == [(1, 101), (2, 102), (9, 0)]


def test_a_partitioned_target_is_still_updated(db):
    db.sql("BEGIN; CREATE TABLE p (id int, v int) PARTITION BY RANGE (id);"
           " CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (5);"
           " CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (8)")
    update = "UPDATE p SET v = f.plain FROM item f WHERE f.id = p.id"
    assert "Foreign Scan" in db.explain(update)
    assert sorted(db.sql(update + " RETURNING p.*")) == [(1, 1), (8, 8)]


def test_batches_share_one_snapshot(db_on, remote):
    db = db_on(remote)
    fill(db, "item", ", PRIMARY KEY (id)", rows=25_000)
    statement = "SELECT plain FROM generate_series(1, 2500) id JOIN item USING (id)"
    assert check(db, statement)["Ranges"] == 3
    db.sql(f"BEGIN; DECLARE c CURSOR FOR {statement}")
    rows = db.sql("FETCH 1 FROM c")
    db.remote_sql("UPDATE item SET plain = 0 WHERE id <= 2500")
    assert Counter(rows + db.sql("FETCH ALL FROM c")) == Counter(on_twins(db, statement))


def test_a_key_column_that_has_changed_its_type_is_compared_locally(db_on, remote):
    db = db_on(remote)
    fill(db, "item", ", PRIMARY KEY (id)", rows=5000)
    db.sql("PREPARE found AS SELECT id FROM (VALUES (7), (8)) l (plain) JOIN item USING (plain)")
    assert keyed_scans(db, "EXECUTE found")
    db.remote_sql("ALTER TABLE item MODIFY plain VARCHAR(9)")
    assert sorted(db.sql("EXECUTE found")) == [(7,), (8,)]
    assert [scan["Keys Sent"] for scan in keyed_scans(db, "EXECUTE found")] == [0]


def random_join(rng):
    """Local rows and two or three more relations, in any order, joined in any way."""
    sides = ["(SELECT *, coalesce(plain, 3) AS extra FROM wanted WHERE id % 9 = 0)"] + rng.choices(
        ["(SELECT *, 14 AS extra FROM item)", "(SELECT *, plain AS extra FROM heap)",
         "(SELECT *, id + 1 AS extra FROM seen WHERE part <> 2)",
         "(SELECT *, 21 AS extra FROM wanted WHERE part = 0)"], k=rng.randint(2, 3))
    tables = f"{sides[0]} t0"
    for n, side in enumerate(sides[1:], 1):
        column = rng.choice(["id", "code", "plain", "amount"])
        other = rng.choice([column, "extra"]) if column in ("id", "plain") else column
        on = f"ON t{n}.{column} = t{rng.randrange(n)}.{other}" + rng.choice(
            ["", "", f" AND t{n}.part = t0.part", f" AND t{n}.part >= t0.part"])
        tables = rng.choice([f"{tables} JOIN {side} t{n} {on}",
                             f"{tables} LEFT JOIN {side} t{n} {on}",
                             f"{side} t{n} RIGHT JOIN ({tables}) {on}" if n > 1 else
                             f"{side} t{n} RIGHT JOIN {tables} {on}"])
    last = len(sides) - 1
    where = rng.choice(["TRUE", f"t{last}.extra IS NULL", "t1.id IN (SELECT grp FROM item)",
                        f"NOT EXISTS (SELECT FROM item WHERE plain = t{last}.extra)"])
    outputs = ", ".join(f"t{n}.id, t{n}.extra" for n in range(len(sides)))
    return f"SELECT {outputs} FROM {tables} WHERE {where}"


def test_random_joins(db):
    rng = random.Random(int(os.environ.get("JOINS_SEED", 1)))
    keyed = 0
    for _ in range(40):
        statement = random_join(rng)
        assert Counter(db.sql(statement)) == Counter(on_twins(db, statement)), statement
        keyed += "TiDB Key Join" in db.explain(statement)
    assert keyed >= 20
