"""Users' own remote SQL: query tables, tidb_fdw_query() and tidb_fdw_execute()."""

import time
from decimal import Decimal

import pytest
from psycopg import sql

from harness.outcomes import PAUSE, fails, paused
from harness.process import wait_until
from test_splits import insert, prefer_parallel

ROWS = [(1, "a", 10), (2, "A", 20), (3, "a ", 30), (4, None, 40)]
TOTAL = "(SELECT * FROM tidb_fdw_query('tidb', 'SELECT SUM(n) FROM t') AS q (n int))"


@pytest.fixture
def db(db):
    db.create_table("t", "id INT PRIMARY KEY, s VARCHAR(20) COLLATE utf8mb4_general_ci, n INT",
                    ROWS)
    return db


@pytest.fixture
def other(db):
    """The name of a second remote database, whose t holds only the id 99."""
    with db.server.scratch_database() as name:
        db.remote_sql(f"CREATE TABLE {name}.t (id INT)")
        db.remote_sql(f"INSERT INTO {name}.t VALUES (99)")
        yield name
        db.sql("ROLLBACK")


def query_table(db, text, columns="id int", name="q", options=""):
    literal = sql.Literal(text).as_string(db.local)
    db.sql(f"CREATE FOREIGN TABLE {name} ({columns}) SERVER tidb"
           f" OPTIONS (query {literal} {options})")


def query(db, text, columns="id int"):
    return db.sql(f"SELECT * FROM tidb_fdw_query('tidb', %s) AS q ({columns})", [text])


def execute(db, text):
    return db.value("SELECT tidb_fdw_execute('tidb', %s)", [text])


def ids(db, source):
    return [row[0] for row in db.sql(f"SELECT id FROM {source} ORDER BY 1")]


def test_filters_and_columns_go_around_the_query(db):
    query_table(db, "SELECT id, s, n * 2 AS twice FROM t", "id int, s text, twice bigint")
    statement = "SELECT id FROM q WHERE twice > 40"
    plan = db.explain(statement)
    assert "SELECT `id`, `twice` FROM (SELECT id, s, n * 2 AS twice FROM t) q WHERE" in plan
    assert "Filter:" not in plan
    assert sorted(db.sql(statement)) == [(3,), (4,)]
    assert db.value("SELECT count(*) FROM q") == 4


def test_filters_on_computed_columns_are_exact(db):
    columns = ("id int, s text, joined text, third numeric, mean numeric, ratio float8, day date,"
               " moment timestamp, missing int, mixed numeric, nothing text")
    query_table(db, "SELECT t.id, t.s, CONCAT(t.s, '') joined, t.n / 3 third,"
                    " AVG(t.n / 7) OVER (ORDER BY t.id) mean, t.n / 3e0 ratio,"
                    " DATE('2024-01-30') + INTERVAL t.id DAY day,"
                    " FROM_UNIXTIME(t.n / 3) moment, u.id missing,"
                    " IF(t.id = 1, 1, t.n / 8) mixed, NULL nothing"
                    " FROM t LEFT JOIN t u ON u.id = t.id + 2", columns)
    db.sql("CREATE TABLE copy AS TABLE q")
    for column in [declaration.split()[0] for declaration in columns.split(",")]:
        values = db.sql(f"SELECT quote_literal({column}) FROM copy WHERE {column} IS NOT NULL")
        conditions = [f"{column} {op} {value}" for value, in values for op in ("=", "<>", ">")]
        for condition in conditions + [f"{column} IS NULL"]:
            assert ids(db, f"q WHERE {condition}") == ids(db, f"copy WHERE {condition}"), condition
    for condition in ["s = 'a'", "third = 3.3333", "day > '2024-02-01'", "missing IS NULL"]:
        assert "Filter:" not in db.explain(f"SELECT id FROM q WHERE {condition}"), condition


@pytest.mark.parametrize("text", [
    "SELECT id FROM t;", " \n SELECT id FROM t ; ;\n", "SELECT id FROM t -- it's all?",
    "SELECT id FROM t; # done;", "/* a ( */ SELECT id -- b '\n FROM t /* c; */ ; --",
    "select id from t where 1--1", "(SELECT id FROM t WHERE id < 3) UNION (SELECT id FROM t)",
    "WITH t2 AS (SELECT id FROM t) SELECT * FROM t2",
    "SELECT id, REPLACE(s, 'a', 'b') `for update`, INSERT(s, 1, 1, 'x') `into` FROM t",
    "SELECT /*+ USE_INDEX(t) */ id FROM t WHERE @update IS NULL",
])
def test_ways_to_write_a_query(db, text):
    query_table(db, text)
    assert ids(db, "q WHERE id > 0") == [1, 2, 3, 4]
    columns = "id int, a text, b text" if "REPLACE" in text else "id int"
    assert sorted(row[0] for row in query(db, text, columns)) == [1, 2, 3, 4]


def test_text_stays_text(db):
    text = r"""SELECT id, 'it''s ? \' ); -- é' AS `a?``;`, "%s @a := \\" AS b FROM t"""
    expected = (2, "it's ? ' ); -- é", "%s @a := \\")
    query_table(db, text, 'id int, "a?`;" text, b text')
    assert db.sql("SELECT * FROM q WHERE id = %s", [2]) == [expected]
    assert expected in query(db, text, "id int, a text, b text")


REFUSED = [
    "COMMIT", "ROLLBACK", "BEGIN", "SET time_zone = '+01:00'", "USE mysql", "DELETE FROM t",
    "LOCK TABLES t READ", "CREATE TABLE u (id INT)", "CALL p()", "DO 1",
    "LOAD DATA LOCAL INFILE 'none' INTO TABLE t", "SELECT 1; COMMIT", "SELECT ?",
    "SELECT @a := 1", "SELECT 1 INTO @a", "SELECT LAST_INSERT_ID(5)",
    "SELECT 1 INTO OUTFILE '/nonexistent/none'", "SELECT id FROM t FOR UPDATE",
    "SELECT id FROM t FOR /**/ SHARE", "SELECT id FROM t LOCK IN SHARE MODE",
    "SELECT get_lock ('a', 1)", "SELECT `GET_LOCK`('a', 1)", "SELECT NEXT VALUE FOR s",
    "SELECT /*+ set_var(sql_mode = '') */ 1", "SELECT 1 /*!50000 FOR UPDATE */",
    "SELECT 1 /*T! FOR UPDATE */", "WITH a AS (SELECT 1) DELETE FROM t",
    "EXPLAIN ANALYZE UPDATE t SET n = 0", "EXPLAIN ANALYZE INSERT t (id) VALUES (9)",
]
MALFORMED = ["", " ; -- ", "SELECT 'a", "SELECT 'a\\", "SELECT `a", "SELECT 1 /* a",
             "SELECT 1) a, (SELECT 2", "SELECT (1"]


def test_what_would_change_the_connection_is_refused(db):
    db.sql("BEGIN; INSERT INTO t (id) VALUES (5); SAVEPOINT s")
    for text in REFUSED + MALFORMED:
        for use in (query, query_table):
            with fails("42601" if text in MALFORMED else "0A000", "remote"):
                use(db, text)
            db.sql("ROLLBACK TO s")
    assert ids(db, "t") == [1, 2, 3, 4, 5]
    db.sql("ROLLBACK")
    assert db.stored() == ROWS


def test_remote_errors_leave_the_transaction_usable(db):
    db.sql("BEGIN; INSERT INTO t (id) VALUES (5); SAVEPOINT s")
    for text, state in [("SELECT FROM", "42601"), ("SELECT id FROM nowhere", "42P01"),
                        ("SELECT id, n FROM t", "42804"), ("SELECT s FROM t", "22")]:
        with fails(state):
            query(db, text)
        db.sql("ROLLBACK TO s")
    with fails("42703", "aliases in the remote SQL"):
        query(db, "SELECT nothing FROM t")
    db.sql("ROLLBACK TO s; COMMIT")
    assert len(db.stored()) == 5


def test_query_table_is_read_only(db):
    with fails("22023", "cannot be used together"):
        query_table(db, "SELECT id FROM t", options=", table_name 't'")
    with fails("0A000", "not a query"):
        query_table(db, "SHOW TABLES")
    query_table(db, "SELECT id FROM t", options=", updatable 'true'")
    for write in ["INSERT INTO q VALUES (9)", "UPDATE q SET id = 9", "DELETE FROM q", "TRUNCATE q"]:
        with fails("55000", "does not allow"):
            db.sql(write)
    with fails("55000", "does not allow"):
        db.copy("q", [(9,)])
    with fails("42809", "cannot lock"):
        db.sql("SELECT * FROM q FOR UPDATE")
    assert db.count("DELETE FROM t USING q WHERE t.id = q.id + 1") == 3


def test_estimates_analyze_and_one_range(db):
    insert(db, "t", [(n, "x", n % 7) for n in range(5, 1001)])
    db.remote_sql("ANALYZE TABLE t")
    query_table(db, "SELECT id, n FROM t WHERE id > 4", "id int, n int")
    assert 500 <= db.value("EXPLAIN (FORMAT JSON) TABLE q")[0]["Plan"]["Plan Rows"] <= 1100
    db.sql("ANALYZE q")
    assert db.value("SELECT reltuples FROM pg_class WHERE relname = 'q'") == 996
    assert db.value("SELECT n_distinct FROM pg_stats WHERE tablename = 'q' AND attname = 'n'") == 7
    prefer_parallel(db)
    assert db.sql("SELECT source FROM tidb_fdw_splits('q')") == [("one range",)]
    assert db.value("SELECT count(*) FROM (SELECT id FROM q UNION ALL SELECT id FROM t) u") == 1996


def test_query_follows_a_remote_alter(db):
    query_table(db, "SELECT * FROM t", "id int, n numeric")
    assert ids(db, "q WHERE n = 10") == [1]
    db.remote_sql("ALTER TABLE t MODIFY n VARCHAR(30)")
    db.remote_sql("UPDATE t SET n = '10.00000000000000000001' WHERE id = 2")
    assert ids(db, "q WHERE n = 10") == [1]


@pytest.mark.parametrize("start", ["SELECT", "BEGIN; UPDATE t SET n = 0"])
def test_names_resolve_in_dbname(db, other, start):
    query_table(db, "SELECT id FROM t")
    query_table(db, "SELECT id FROM t", name="elsewhere", options=f", dbname '{other}'")
    db.sql(start)
    for _ in range(2):
        assert ids(db, "q") == [1, 2, 3, 4]
        assert ids(db, "elsewhere") == [99]
        assert query(db, "SELECT MAX(id) FROM t") == [(4,)]
    assert db.sql("SELECT max(q.id), max(e.id) FROM q, elsewhere e") == [(4, 99)]


def test_without_dbname(db, other):
    db.sql(f"ALTER SERVER tidb OPTIONS (DROP dbname); CREATE SCHEMA {other}")
    query_table(db, "SELECT id FROM t", name=f"{other}.q")
    query_table(db, f"SELECT id FROM {other}.t", name="qualified")
    query_table(db, "SELECT id FROM t", name="lost")
    for _ in range(2):
        with fails("3F000", "No database selected(?s:.*)dbname"):
            query(db, "SELECT id FROM t")
        with fails("3F000", "Unknown database 'public'"):
            ids(db, "lost")
        assert ids(db, "qualified") == [99]
        assert query(db, f"SELECT id FROM {other}.t") == [(99,)]
        assert ids(db, f"{other}.q") == [99]
    with fails("3F000"):
        execute(db, "DELETE FROM t")


def test_insert_does_not_read_its_own_rows_through_a_query(db):
    query_table(db, "SELECT id FROM t")
    db.sql("BEGIN; INSERT INTO t (id) VALUES (5)")
    assert db.count("INSERT INTO t (id) SELECT generate_series(100, 40000)"
                    " UNION ALL SELECT -id FROM q") == 39901 + 5


def test_function_returns_typed_rows_in_order(db):
    assert query(db, "SELECT id, id / 4, s FROM t WHERE id > 2 ORDER BY id DESC",
                 "a bigint, b numeric, c text") == [(4, 1, None), (3, Decimal("0.75"), "a ")]
    assert query(db, "SELECT id FROM t WHERE FALSE") == []
    with fails("42601", "column definition list"):
        db.sql("SELECT tidb_fdw_query('tidb', 'SELECT 1')")


def test_function_runs_reports(db):
    assert query(db, "SHOW TABLES", "name text") == [("t",)]
    assert "PRIMARY KEY" in query(db, "SHOW CREATE TABLE t", "name text, definition text")[0][1]
    columns = ", ".join(f"c{n} text" for n in range(5 if db.server.is_tidb else 10))
    plan = query(db, "EXPLAIN SELECT * FROM t", columns)
    assert any("t" in row or "table:t" in row for row in plan)


def test_function_spills_a_large_result(db):
    insert(db, "t", [(n, "x", n) for n in range(5, 501)])
    db.sql("SET work_mem = '64kB'")
    [explained] = db.value("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM tidb_fdw_query("
                           "'tidb', 'SELECT a.id, b.s FROM t a, t b') AS q (id int, s text)")
    assert explained["Plan"]["Actual Rows"] == 250000
    assert explained["Plan"]["Temp Written Blocks"] > 0


@pytest.mark.parametrize("first", [TOTAL, "(SELECT sum(n) FROM t)"])
@pytest.mark.parametrize("second", [TOTAL, "(SELECT sum(n) FROM t)", "(TABLE q)"])
def test_one_snapshot_for_the_statement(db, first, second):
    query_table(db, "SELECT SUM(n) AS n FROM t", "n int")
    with paused(db, f"CREATE TABLE seen AS SELECT {first} a, {PAUSE} p, {second} b") as outcome:
        db.remote_sql("UPDATE t SET n = n + 1")
    assert outcome.result() == 1
    assert db.sql("SELECT a, b FROM seen") == [(100, 100)]
    assert db.value(f"SELECT {TOTAL}") == 104


@pytest.mark.parametrize("level, total", [("READ COMMITTED", 101), ("REPEATABLE READ", 100)])
def test_function_in_a_transaction(db, level, total):
    db.sql(f"BEGIN ISOLATION LEVEL {level}")
    assert db.value(f"SELECT {TOTAL}") == 100
    db.remote_sql("UPDATE t SET n = n + 1 WHERE id = 1")
    assert db.value(f"SELECT {TOTAL}") == total
    db.sql("INSERT INTO t VALUES (5, '', 1000)")
    assert db.value(f"SELECT {TOTAL}") == total + 1000


def test_each_statement_of_a_loop_has_its_own_snapshot(db):
    db.sql(f"""DO $$ BEGIN FOR i IN 0..20 LOOP
                   ASSERT {TOTAL} = 100 + 4 * i;
                   PERFORM tidb_fdw_execute('tidb', 'UPDATE t SET n = n + 1');
               END LOOP; END $$""")
    assert db.stored(columns="SUM(n)") == [(184,)]


def test_execute_commits_at_once_and_counts(db):
    db.sql("BEGIN; INSERT INTO t (id) VALUES (5)")
    assert execute(db, "CREATE TABLE u (id INT PRIMARY KEY, s VARCHAR(9));") == 0
    assert execute(db, "INSERT INTO u VALUES (1, 'é?'), (2, ';') -- two") == 2
    assert db.stored("u") == [(1, "é?"), (2, ";")]
    for text in ["COMMIT", "SET time_zone = '+05:00'", "USE mysql", "SET @a = 1",
                 "SELECT * FROM u", "ANALYZE TABLE u"]:
        assert execute(db, text) == 0
    assert query(db, "SELECT @@time_zone, @a, MAX(id) FROM t", "z text, a text, id int") == [
        ("+00:00", None, 5)]
    db.sql("ROLLBACK")
    assert db.stored() == ROWS
    assert execute(db, "DELETE FROM u") == 2
    assert execute(db, "DROP TABLE u") == 0


def test_execute_errors(db):
    for text, state, match in [
            ("INSERT INTO t (id) VALUES (1)", "23505", "Duplicate"), (";", "42601", "empty"),
            ("BEGIN", "0A000", "transaction open"), ("DO 1; DELETE FROM t", "", ""),
            ("LOAD DATA LOCAL INFILE 'none' INTO TABLE t", "0A000", "local files")]:
        with fails(state, match):
            execute(db, text)
    db.sql("BEGIN READ ONLY")
    with fails("25006"):
        execute(db, "DELETE FROM t")
    assert db.stored() == ROWS


def test_execute_does_not_hang_on_the_callers_locks(db):
    db.create_server("twin")
    db.sql("BEGIN; UPDATE t SET n = 0 WHERE id = 1; SAVEPOINT s; SET statement_timeout = '20s'")
    assert execute(db, "UPDATE t SET n = 0 WHERE id = 2") == 1
    with fails("55P03", "this transaction's own"):
        execute(db, "UPDATE t SET n = 7 WHERE id = 1")
    for text in ["ALTER TABLE t ADD x INT", "/* a */ drop table t", "TRUNCATE t",
                 "CREATE INDEX n ON t (n)", "/*!40000 ALTER TABLE t ADD x INT */"]:
        db.sql("ROLLBACK TO s")
        with fails("25001", "Commit first"):
            db.sql("SELECT tidb_fdw_execute('twin', %s)", [text])
    db.sql("ROLLBACK TO s; COMMIT")
    assert db.stored(columns="id, n") == [(1, 0), (2, 0), (3, 30), (4, 40)]
    assert execute(db, "ALTER TABLE t ADD x INT") == 0


@pytest.mark.parametrize("call", [query, execute])
def test_cancel_stops_the_remote_statement(db, call):
    text = f"SELECT SLEEP(30) AS {db.name}"
    db.sql("SET statement_timeout = '500ms'")
    start = time.monotonic()
    with fails("57014", "may or may not" if call is execute else ""):
        call(db, text)
    assert time.monotonic() - start < 10
    wait_until(lambda: not db.remote_sql(
        "SELECT 1 FROM information_schema.processlist WHERE info = %s",
        [f"/* tidb_fdw pid={db.local.info.backend_pid} */ {text}"]), "the kill")
    db.sql("RESET statement_timeout")
    assert ids(db, "t") == [1, 2, 3, 4]


def test_execute_leaves_no_connection_behind(db):
    for _ in range(5):
        execute(db, "DO 1")
    wait_until(lambda: db.remote_sql("SELECT COUNT(*) FROM information_schema.processlist"
                                     " WHERE db = DATABASE()") == [(1,)], "connections to close")


@pytest.mark.parametrize("call", [
    "* FROM tidb_fdw_query('tidb', 'SELECT COUNT(*) FROM t') q (n int)",
    "tidb_fdw_execute('tidb', 'DELETE FROM t')"])
def test_privileges(db, call):
    role, reader = db.create_role(), db.create_remote_user("SELECT")
    session = db.connect(role)
    for state, match, remedy in [
            ("42501", "function", f"GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA public TO {role}"),
            ("42501", "foreign server", f"GRANT USAGE ON FOREIGN SERVER tidb TO {role}"),
            ("42704", "user mapping", f"CREATE USER MAPPING FOR {role} SERVER tidb OPTIONS"
             f" (username '{reader.user}', password '{reader.password}')")]:
        with fails(state, match):
            session.execute(f"SELECT {call}")
        db.sql(remedy)
    if "DELETE" in call:
        with fails("42501", reader.user):
            session.execute(f"SELECT {call}")
    else:
        assert session.execute(f"SELECT {call}").fetchall() == [(4,)]


def test_server_must_be_ours(db):
    db.sql("CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w")
    for server, state in [("s", "55000"), ("nowhere", "42704")]:
        with fails(state):
            db.sql("SELECT tidb_fdw_execute(%s, 'DO 1')", [server])
