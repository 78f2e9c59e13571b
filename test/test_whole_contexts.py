"""Whole queries keep to privileges and snapshots, and cope with odd or changing tables."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.outcomes import PAUSE, fails, paused
from harness.plans import Pushed, fallback_reasons, how_pushed
from harness.process import wait_until
from harness.samples import PAIR, pairs
from harness.twins import assert_one_query, remote_rows, run_plan, values_of
from test_as_of import current_tso, go_to

tidb_only = pytest.mark.tidb_only

JOINED = "SELECT count(*), sum(u.v) FROM t JOIN u USING (id)"
TOTAL = [(100, 50500)]


@pytest.fixture
def db(db):
    db.create_table("t", PAIR, pairs(100))
    db.create_table("u", PAIR, pairs(100))
    return db


def add_role(db, grants="", user=None):
    """A role with a user mapping of its own."""
    role, user = db.create_role(), user or db.create_remote_user()
    db.sql(f"CREATE USER MAPPING FOR {role} SERVER tidb"
           f" OPTIONS (username '{user.user}', password '{user.password}')")
    if grants:
        db.sql(f"GRANT {grants} TO {role}")
    return role


def pushed(db, statement):
    assert_one_query(run_plan(db, statement))
    return db.sql(statement)


def test_table_and_column_privileges(db):
    role = add_role(db, "SELECT ON t")
    db.sql(f"GRANT SELECT (id) ON u TO {role}; SET ROLE {role}")
    assert pushed(db, "SELECT count(*) FROM t JOIN u USING (id)") == [(100,)]
    for statement in [JOINED, "SELECT v FROM t UNION SELECT v FROM u",
                      "SELECT (SELECT max(v) FROM u WHERE id = t.id) FROM t",
                      "WITH w AS MATERIALIZED (TABLE u) SELECT count(*) FROM w",
                      "INSERT INTO t SELECT id + 100, 0 FROM u"]:
        for prefix in ("", "EXPLAIN "):
            with fails("42501"):
                db.sql(prefix + statement)


def test_a_view_is_read_as_its_owner(db):
    reader = db.create_role()
    db.sql(f"CREATE VIEW report AS {JOINED}; GRANT SELECT ON report TO {reader}; SET ROLE {reader}")
    assert pushed(db, "TABLE report") == TOTAL
    db.sql("RESET ROLE; ALTER VIEW report SET (security_invoker)")
    db.sql(f"SET ROLE {reader}")
    with fails("42"):
        db.sql("TABLE report")


@pytest.mark.parametrize("statement", [
    "SELECT count(*) FROM t JOIN seen USING (id)",
    "SELECT count(*) FROM (SELECT id FROM t INTERSECT SELECT id FROM seen) x",
    "SELECT count(*) FROM t WHERE v = (SELECT max(v) FROM seen WHERE id = t.id)"])
def test_each_table_is_read_through_its_own_mapping(db, statement):
    """The plan is made for the view's owner, and then run by a role that cannot read u."""
    user = db.create_remote_user("INSERT")
    db.remote_sql(f"GRANT SELECT ON t TO {user.user}")
    db.sql("CREATE VIEW seen AS TABLE u")
    role = add_role(db, "SELECT ON t, seen", user)
    db.sql(f"SET plan_cache_mode = force_generic_plan; PREPARE cached AS {statement}")
    assert pushed(db, "EXECUTE cached") == [(100,)]

    db.sql(f"SET ROLE {role}")
    assert db.value("EXECUTE cached") == db.value(statement) == 100
    assert "user mapping" in str(fallback_reasons(run_plan(db, "EXECUTE cached")))
    assert not any("`t`" in sql and "`u`" in sql
                   for sql in values_of(run_plan(db, statement), "Remote SQL"))


def test_a_cached_plan_takes_the_new_roles_mapping(db):
    role = add_role(db, "SELECT ON t, u", db.create_remote_user("INSERT"))
    db.sql(f"PREPARE cached AS {JOINED}")
    assert pushed(db, "EXECUTE cached") == TOTAL
    db.sql(f"SET ROLE {role}")
    with fails("42501"):
        db.sql("EXECUTE cached")


@pytest.mark.parametrize("most", ["9999", "Infinity"], ids=["remotely", "locally"])
def test_a_cursor_keeps_the_mapping_that_it_was_opened_with(db, most):
    db.sql(f"""CREATE FUNCTION open_report() RETURNS refcursor SECURITY DEFINER LANGUAGE plpgsql
               AS $$ DECLARE c refcursor = 'c'; BEGIN OPEN c FOR {JOINED}
               WHERE t.v < current_setting('my.most')::numeric; RETURN c; END $$""")
    db.sql(f"SET my.most = 9999; SET ROLE {db.create_role()}; BEGIN; SELECT open_report()")
    db.sql(f"SET my.most = '{most}'")
    assert db.sql("FETCH ALL c") == TOTAL


@pytest.fixture(params=["barrier", "row security"])
def guarded(db, request):
    """The current role can see `seen`, which hides the row whose v is 770."""
    if request.param == "barrier":
        db.sql("CREATE VIEW seen WITH (security_barrier) AS SELECT t.* FROM t"
               " WHERE NOT EXISTS (SELECT FROM u WHERE u.id = t.id AND u.v = 770)")
    else:
        db.sql("CREATE TABLE seen (LIKE t) PARTITION BY LIST (id);"
               " ALTER TABLE seen ATTACH PARTITION t DEFAULT;"
               " ALTER TABLE seen ENABLE ROW LEVEL SECURITY")
        db.sql("CREATE POLICY most ON seen USING (id::text !~ '^77$')")
    db.sql("CREATE FUNCTION peek(int) RETURNS bool COST 0.001 IMMUTABLE LANGUAGE plpgsql"
           " AS 'BEGIN ASSERT $1 <> 770; RETURN true; END'")
    db.sql(f"SET ROLE {add_role(db, 'SELECT ON seen, u')}")
    return db


@pytest.mark.parametrize("condition", ["peek(s.v)", "1 / (s.v - 770) < 2",
                                       "(SELECT 1 FROM u WHERE s.v = 770) IS NULL",
                                       "CASE WHEN s.v = 770 THEN s.v ELSE 0 END::bigint"
                                       " * 9223372036854775807 = 0"])
def test_hidden_rows_stay_hidden(guarded, condition):
    for source in ["seen s", "seen s JOIN u USING (id)"]:
        statement = f"SELECT count(*) FROM {source} WHERE {condition}"
        assert guarded.value(statement) == 99
        assert not fallback_reasons(run_plan(guarded, statement))


def test_a_report_on_a_barrier_view_is_pushed(db):
    db.sql("CREATE VIEW seen WITH (security_barrier) AS SELECT * FROM t WHERE v <> 770")
    assert pushed(db, "SELECT count(*), max(u.v) FROM seen JOIN u USING (id)") == [(99, 1000)]


def test_own_writes_are_seen(db):
    assert pushed(db, JOINED) == TOTAL
    db.sql("BEGIN; DELETE FROM t WHERE id > 2; SAVEPOINT s; UPDATE u SET v = 1")
    assert pushed(db, JOINED) == [(2, 2)]
    db.sql("ROLLBACK TO s")
    assert pushed(db, JOINED) == [(2, 30)]


@pytest.mark.parametrize("earlier", ["SELECT", "INSERT INTO t VALUES (0, 0)"])
@pytest.mark.parametrize("prefix", ["", "WITH u AS MATERIALIZED (TABLE u)"])
def test_a_cursor_does_not_see_later_writes(db, earlier, prefix):
    db.sql(f"BEGIN; {earlier}; DECLARE c CURSOR FOR {prefix} {JOINED}; DELETE FROM u")
    assert db.sql("FETCH ALL c") == TOTAL


def test_a_cursor_that_cannot_be_read_before_a_write_fails(db):
    db.sql(f"BEGIN; INSERT INTO t VALUES (0, 0); DECLARE c CURSOR FOR {JOINED}"
           " WHERE u.v <= (SELECT max(v) FROM u); DELETE FROM u")
    with fails("0A000", "as it was when the query began"):
        db.sql("FETCH ALL c")


@tidb_only
def test_the_parts_of_a_statement_share_a_snapshot(db):
    statement = (f"CREATE TABLE seen AS SELECT count(*) FROM t UNION ALL SELECT 100 WHERE {PAUSE}"
                 " UNION ALL SELECT count(*) FROM t JOIN u USING (id)")
    assert db.explain(statement).count("TiDB Query") == 2
    with paused(db, statement) as outcome:
        db.remote_sql("DELETE FROM t")
    assert outcome.result() == 3 and db.sql("TABLE seen") == [(100,)] * 3


def test_repeatable_read_keeps_its_snapshot(db):
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t WHERE id = 1")
    db.remote_sql("DELETE FROM u")
    assert pushed(db, JOINED) == TOTAL
    assert db.sql(f"{JOINED} WHERE t.v < 'Infinity'::numeric") == TOTAL
    db.sql("COMMIT")
    assert pushed(db, JOINED) == [(0, None)]


@tidb_only
def test_as_of(db):
    then = current_tso(db)
    db.remote_sql("DELETE FROM t")
    db.remote_sql("ALTER TABLE u MODIFY v SMALLINT")
    assert pushed(db, JOINED) == [(0, None)]
    go_to(db, then)
    assert pushed(db, JOINED) == TOTAL
    db.sql(f"BEGIN; DECLARE c CURSOR FOR {JOINED}; SET tidb_fdw.as_of = ''")
    assert db.sql("FETCH ALL c") == TOTAL


def test_query_tables(db):
    db.sql("CREATE FOREIGN TABLE q (id int, v int) SERVER tidb"
           " OPTIONS (query 'SELECT id, v FROM u WHERE id <= 10 AND ''?'' <> '''' -- why')")
    assert pushed(db, "SELECT count(*), sum(q.v) FROM t JOIN q USING (id)") == [(10, 550)]


def add_dates(db, **options):
    db.remote_sql("SET sql_mode = ''")
    db.create_table("d", "id INT PRIMARY KEY, day DATE",
                    [(1, "2024-01-05"), (2, "0000-00-00"), (3, "2024-00-05"), (4, None)], **options)


def test_zero_dates_as_null(db):
    add_dates(db, zero_dates="null")
    assert pushed(db, "SELECT count(day), min(day)::text FROM d") == [(1, "2024-01-05")]
    assert sorted(pushed(db, "SELECT count(*) FROM d GROUP BY day")) == [(1,), (3,)]
    assert pushed(db, "SELECT count(*) FROM d a JOIN d b USING (day)") == [(1,)]


@pytest.mark.parametrize("statement", [
    "SELECT min(day) FROM d", "SELECT day FROM d JOIN t USING (id)",
    pytest.param("SELECT count(*) FROM d GROUP BY extract(year FROM day)", marks=tidb_only),
    pytest.param("SELECT max(day + 1) FROM d", marks=tidb_only)])
def test_zero_dates_as_errors(db, statement):
    add_dates(db)
    assert "TiDB Query" in db.explain(statement)
    with fails("22", 'column "day" of foreign table "d"') as failure:
        db.sql(statement)
    assert "zero_dates" in failure.hint


@pytest.mark.parametrize("statement", ["SELECT u.v FROM t JOIN u USING (id)",
                                       "SELECT max(v) FROM u", "SELECT DISTINCT v FROM u"])
def test_a_misfit_names_its_table_and_column(db, statement):
    db.sql("ALTER FOREIGN TABLE u ALTER v TYPE smallint")
    db.remote_sql("UPDATE u SET v = 70000 WHERE id = 9")
    with fails("22003", 'column "v" of foreign table "u"') as failure:
        db.sql(statement)
    assert "70000" in failure.text


def test_a_remote_alter_under_a_cached_description(db):
    db.create_table("w", "v VARCHAR(9)", [("a",), ("A",), ("a ",), ("b",)])
    db.sql("PREPARE cached AS SELECT count(*) FROM (SELECT DISTINCT v FROM w) x")
    assert pushed(db, "EXECUTE cached") == [(4,)]
    db.remote_sql("ALTER TABLE w MODIFY v VARCHAR(9) COLLATE utf8mb4_general_ci")
    assert db.value("EXECUTE cached") == 4

    db.sql("PREPARE highest AS SELECT max(v) FROM t")
    assert pushed(db, "EXECUTE highest") == [(1000,)]
    db.remote_sql("ALTER TABLE t MODIFY v VARCHAR(9)")
    assert db.value("EXECUTE highest") == 1000


def test_a_dropped_column(db):
    assert pushed(db, JOINED) == TOTAL
    db.remote_sql("ALTER TABLE u DROP v")
    with fails("42703", "v"):
        db.sql(JOINED)
    assert pushed(db, "SELECT count(*) FROM t JOIN u USING (id)") == [(100,)]
    db.remote_sql("ALTER TABLE u ADD v INT DEFAULT 2")
    assert pushed(db, JOINED) == [(100, 200)]


def test_a_failure_on_the_server_falls_back(db, relay):
    relay.rewrite = lambda payload: payload.replace(b" JOIN ", b" JOIN JOIN ")
    assert db.sql(JOINED) == TOTAL
    plan = run_plan(db, JOINED)
    assert how_pushed(plan) == Pushed.FELL_BACK and remote_rows(plan) == 200
    assert "syntax" in fallback_reasons(plan)[0]


ENDLESS = "SELECT max(a.v + b.v + c.v + d.v + e.v) FROM t a, t b, t c, t d, t e"


def running(db):
    return db.remote_sql("SELECT id FROM information_schema.processlist WHERE info LIKE %s"
                         " AND id <> CONNECTION_ID()", [f"%MAX(%{db.remote_name}%"])


def test_a_timeout_stops_the_remote_query(db):
    db.sql("SET statement_timeout = '500ms'")
    start = time.monotonic()
    with fails("57014"):
        db.sql(ENDLESS)
    assert time.monotonic() - start < 10
    try:
        wait_until(lambda: not running(db), "the remote query to end")
    finally:
        for (connection,) in running(db):
            db.remote_sql(f"KILL {connection}")
    db.sql("RESET statement_timeout")
    assert pushed(db, JOINED) == TOTAL


def test_a_query_that_is_killed_remotely_is_not_run_again(db):
    db.sql("SET statement_timeout = '20s'")
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(db.sql, ENDLESS)
        wait_until(lambda: running(db), "the remote query")
        time.sleep(0.2)
        db.remote_sql(f"KILL QUERY {running(db)[0][0]}")
        with fails("57014", "interrupted"):
            outcome.result()
