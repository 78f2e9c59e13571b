"""A statement never changes or locks the rows that it has written itself."""

import psycopg
import pytest

from harness.samples import LOCAL, PAIR, pairs

NEW = "WITH n AS (INSERT INTO t VALUES (9, 10) RETURNING id, v)"
BEFORE_DELETE = "CREATE TRIGGER adds BEFORE DELETE ON t EXECUTE FUNCTION add_by_trigger();"

# These must work. {path} decides whether an UPDATE or DELETE can be pushed whole.
EXACT = [
    "WITH d AS (DELETE FROM t WHERE {path})"
    " INSERT INTO t SELECT n, n FROM generate_series(10, 40000) n",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t VALUES (9, 1) RETURNING *",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t VALUES (9, 1) ON CONFLICT DO NOTHING",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t SELECT id + 10, v FROM t",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t SELECT * FROM other",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t VALUES (9, query_locally())",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO t"
    " SELECT n, count_other() FROM generate_series(10, 12) n",
    "WITH u AS (UPDATE t SET v = 0 WHERE {path}) INSERT INTO t VALUES (9, 1) RETURNING *",
    "WITH d AS (DELETE FROM t WHERE v = 0 AND {path}) UPDATE t SET v = 0 WHERE id = 1",
    "WITH i AS (INSERT INTO t SELECT * FROM other) DELETE FROM t WHERE {path}",
    "WITH u AS (UPDATE t SET v = v - 5 WHERE id = 1 AND {path})"
    " UPDATE t SET v = v + 5 WHERE id = 2 RETURNING v",
    NEW + " UPDATE t SET v = (SELECT id FROM n) WHERE v = 10 AND {path}",
    "WITH d AS (DELETE FROM t WHERE id = 1 RETURNING id)"
    " DELETE FROM t WHERE id = (SELECT id + 1 FROM d) AND {path}",
    "WITH u AS (UPDATE t SET v = 0 WHERE id = 9 AND {path} RETURNING id)"
    " INSERT INTO t SELECT 9, 1 WHERE NOT EXISTS (TABLE u)",
    "WITH j AS (SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE)"
    " UPDATE t SET v = 0 FROM j WHERE t.id = j.id AND {path} RETURNING t.id",
    "WITH d AS (DELETE FROM t WHERE {path}) INSERT INTO shouted VALUES (9, 1) RETURNING *",
    "WITH d AS (DELETE FROM t WHERE id = (SELECT max(id) FROM t) AND {path})"
    " INSERT INTO t VALUES (9, 1) RETURNING *",
    "WITH u AS (UPDATE t SET v = 0 WHERE id = (SELECT 2) AND {path})"
    " UPDATE t SET v = 1 WHERE id = 3",
    "WITH k AS MATERIALIZED (SELECT 9 AS id),"
    " d AS (DELETE FROM t WHERE id <= (TABLE k) AND {path})"
    " INSERT INTO t SELECT id, 1 FROM k RETURNING *",
    "INSERT INTO t SELECT n, stable_max() FROM generate_series(10, 12) n",
    "DO $$DECLARE r record; BEGIN FOR r IN SELECT id FROM t WHERE {path} FOR UPDATE LOOP"
    " UPDATE t SET v = 0 WHERE id = r.id; INSERT INTO t VALUES (r.id + 10, 1); END LOOP; END$$",
]

# These find their rows only after a write.
EXACT_OR_REFUSED = [
    NEW + " UPDATE t SET v = 0 FROM n WHERE t.v = n.v AND {path}",
    NEW + " DELETE FROM t WHERE id <= (SELECT id FROM n) AND {path}",
    NEW + " DELETE FROM t USING n WHERE t.id <= n.id AND {path}",
    NEW + " SELECT * FROM t WHERE id <= (SELECT id FROM n) AND {path} FOR UPDATE",
    NEW + " SELECT * FROM t WHERE id <= (SELECT id FROM n) AND {path}",
    NEW + " SELECT count(*) FROM t WHERE id <= (SELECT id FROM n) AND {path}",
    NEW + " INSERT INTO t SELECT id + 20, v FROM t WHERE id <= (SELECT id FROM n) AND {path}",
    "WITH i AS (INSERT INTO t SELECT id + 20, v FROM t WHERE {path})"
    " INSERT INTO t VALUES (9, 1) RETURNING *",
    "DELETE FROM t WHERE id <= (SELECT add_row()) AND {path}",
    "UPDATE t SET v = (SELECT add_row()) WHERE {path}",
    "SELECT * FROM t WHERE id <= (SELECT add_row()) AND {path}",
    "SELECT count(*) FROM t WHERE id <= (SELECT add_row()) AND {path}",
    "INSERT INTO t SELECT n, stable_max() FROM generate_series(10, 12) n RETURNING *",
    "DECLARE c CURSOR FOR SELECT stable_max(); INSERT INTO t TABLE other; FETCH ALL c",
    BEFORE_DELETE + " DELETE FROM t WHERE {path}",
    "DECLARE c CURSOR FOR SELECT * FROM t WHERE {path} FOR UPDATE;"
    " INSERT INTO t VALUES (9, 1); FETCH ALL c",
]


@pytest.fixture
def db(db):
    db.create_table("t", PAIR, pairs(3))
    db.create_table("other", PAIR, [(7, 7), (8, 8)])
    db.sql("CREATE SCHEMA twin; CREATE TABLE twin.t (LIKE t, PRIMARY KEY (id));"
           " INSERT INTO twin.t TABLE t; CREATE VIEW twin.shouted AS TABLE twin.t")
    db.sql(f"CREATE FOREIGN TABLE shouted (id int, v int) SERVER tidb OPTIONS"
           f" (dbname '{db.remote_name}', table_name '{'T' if db.server.is_tidb else 't'}')")
    for signature, body in {
            "add_row() RETURNS int": "INSERT INTO t VALUES (9, 1); RETURN 9",
            "add_by_trigger() RETURNS trigger": "INSERT INTO t VALUES (9, 1); RETURN NULL",
            "stable_max() RETURNS int STABLE": "RETURN (SELECT max(id) FROM t)",
            "query_locally() RETURNS int": "RETURN (SELECT count(*) FROM pg_am WHERE false)",
            "count_other() RETURNS int": "RETURN (SELECT count(*) FROM other);"
                                         " EXCEPTION WHEN division_by_zero THEN RETURN 0"}.items():
        db.sql(f"CREATE FUNCTION {signature} LANGUAGE plpgsql AS $$BEGIN {body}; END$$")
    return db


def outcome(db, schema, begin, statement):
    """What it answers and what it leaves."""
    db.sql(f"{begin}; SET LOCAL search_path = {schema}, public")
    try:
        cursor = db.local.execute(statement)
        while cursor.nextset():
            pass
        answer = cursor.statusmessage, cursor.description and sorted(cursor.fetchall())
        return answer, sorted(db.sql("TABLE t"))
    except psycopg.errors.FeatureNotSupported as error:
        assert "as it was when the query began" in str(error)
        return "refused"
    finally:
        db.sql("ROLLBACK")


@pytest.mark.parametrize("statement", EXACT + EXACT_OR_REFUSED)
def test_as_on_a_local_table(db, statement):
    for level in ("READ COMMITTED", "REPEATABLE READ"):
        for before in ("", "; UPDATE other SET v = v + 1"):
            for path in ("TRUE", LOCAL):
                begin, text = f"BEGIN ISOLATION LEVEL {level}{before}", statement.format(path=path)
                allowed = [outcome(db, "twin", begin, text)]
                if statement in EXACT_OR_REFUSED:
                    allowed.append("refused")
                assert outcome(db, "public", begin, text) in allowed, (begin, text)


@pytest.fixture
def keys(db):
    """A local table with more keys than one remote query takes."""
    db.remote_sql("INSERT INTO t VALUES " + ", ".join(f"({n}, 0)" for n in range(4, 30000)))
    db.sql("INSERT INTO twin.t SELECT generate_series(4, 29999), 0")
    db.sql("CREATE TABLE keys AS SELECT generate_series(4, 29999, 20) AS id; ANALYZE keys")
    db.sql("SET work_mem = 64")
    return db


@pytest.mark.parametrize("statement", [
    "WITH d AS (DELETE FROM t USING keys WHERE t.id = keys.id RETURNING t.*)"
    " INSERT INTO t SELECT id, v + 1 FROM d",
    "WITH u AS (UPDATE t SET v = 5 FROM keys WHERE t.id = keys.id RETURNING t.id)"
    " INSERT INTO t SELECT id + 100000, 1 FROM u",
    "WITH u AS (UPDATE t SET v = 5 FROM keys WHERE t.id = keys.id)"
    " INSERT INTO t VALUES (100000, 1) RETURNING id",
    "DECLARE c CURSOR FOR SELECT t.id FROM keys JOIN t USING (id) ORDER BY 1 FOR UPDATE OF t;"
    " FETCH 1 c; UPDATE t SET v = 1 WHERE id = 1; FETCH ALL c"])
def test_a_join_by_keys(keys, statement):
    assert "Key Join" in keys.explain(statement.split(";")[0])
    assert outcome(keys, "public", "BEGIN", statement) == outcome(keys, "twin", "BEGIN", statement)


def test_a_join_that_starts_early_locks_only_its_rows(keys):
    keys.sql("BEGIN; WITH u AS (UPDATE t SET v = 5 FROM keys WHERE t.id = keys.id AND keys.id < 99)"
             " INSERT INTO t VALUES (100000, 1) RETURNING id")
    assert keys.remote_sql("SELECT id FROM t WHERE id = 15001 FOR UPDATE NOWAIT")


@pytest.mark.tidb_only
@pytest.mark.parametrize("name, other_case", [("été", "ÉTÉ"), ("заказы", "Заказы"), ("i", "İ")])
def test_names_that_differ_in_case_beyond_ascii(db, name, other_case):
    db.remote_sql(f"CREATE TABLE `{name}` (id INT PRIMARY KEY, `{name}s` INT)")
    for local, remote in (("a", name), ("b", other_case)):
        db.sql(f"CREATE FOREIGN TABLE {local} (id int, v int OPTIONS (column_name '{remote}s'))"
               f" SERVER tidb OPTIONS (table_name '{remote}')")
    db.sql("INSERT INTO b VALUES (1, 1)")
    db.sql("WITH d AS (DELETE FROM a) INSERT INTO b VALUES (2, 2) RETURNING id")
    assert db.sql("TABLE a") == [(2, 2)]
