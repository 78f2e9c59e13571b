"""Each kind of query goes to the server as far as it can, and answers as local tables do."""

import json
from xml.etree import ElementTree

import pytest

from harness.database import fresh_database
from harness.outcomes import fails
from harness.plans import Pushed, fallback_reasons, how_pushed, remote_statements
from harness.twins import (SALES, add_shop, assert_one_query, compare, on_twins, remote_rows,
                           run_plan, same_rows, values_of)

BOTH = "customer c JOIN sale s ON s.customer_id = c.id"
REPORT = f"SELECT region, count(*), sum(amount) FROM {BOTH} GROUP BY 1"
RANKED = ("(SELECT id, customer_id, {} OVER (PARTITION BY customer_id ORDER BY amount DESC, id) n"
          " FROM sale) s")


@pytest.fixture(scope="module")
def shop(postgres, remote):
    with fresh_database(postgres, remote) as db:
        add_shop(db)
        db.sql("CREATE TABLE label AS SELECT 'north' AS region, 'cold' AS word")
        db.create_server("other")
        db.import_tables("customer", server="other", into="other")

        db.sql("CREATE TABLE parted (LIKE sale) PARTITION BY RANGE (id)")
        for name, low, high in [("early", 0, 1000), ("late", 1000, 9999)]:
            db.remote_sql(f"CREATE TABLE {name} LIKE sale")
            db.remote_sql(f"INSERT INTO {name} SELECT * FROM sale"
                          f" WHERE id >= {low} AND id < {high}")
            db.sql(f"CREATE FOREIGN TABLE {name} PARTITION OF parted"
                   f" FOR VALUES FROM ({low}) TO ({high}) SERVER tidb")
        db.sql("CREATE VIEW twin.parted AS TABLE twin.sale")
        yield db


@pytest.fixture
def db(shop):
    yield shop
    shop.sql("ROLLBACK")
    shop.sql("DISCARD ALL")


def cases(statements):
    return pytest.mark.parametrize("statement", statements.values(), ids=statements)


@cases({
    "inner": f"SELECT c.name, s.* FROM {BOTH} WHERE region = 'east'",
    "left": "SELECT c.id, s.id FROM customer c LEFT JOIN sale s"
            " ON s.customer_id = c.id AND quantity = 1 AND c.id > 30",
    "right": "SELECT c.id, s.id FROM customer c RIGHT JOIN sale s ON s.customer_id = c.id"
             " WHERE c.name IS DISTINCT FROM 'c30'",
    "semi": "SELECT * FROM customer c"
            " WHERE EXISTS (SELECT FROM sale WHERE customer_id = c.id AND amount > 240)",
    "anti": "SELECT * FROM sale s WHERE NOT EXISTS (SELECT FROM customer WHERE id = customer_id)",
    "on text": "SELECT count(*) FROM customer a JOIN customer b USING (region)",
    "unequal": "SELECT count(*) FROM customer a JOIN customer b ON a.id < b.id",
    "nested outer": f"SELECT count(*), count(s.id) FROM customer a LEFT JOIN ({BOTH})"
                    " ON c.id = a.id + 1 AND s.quantity > 3",
    "constant below an outer join":
        "SELECT c.id, s.one FROM customer c LEFT JOIN (SELECT customer_id, 1 AS one FROM sale"
        " WHERE amount > 200) s ON s.customer_id = c.id",
    "coalesce below an outer join":
        "SELECT q, count(*) FROM customer c LEFT JOIN (SELECT customer_id,"
        " coalesce(quantity, -1) q FROM sale) s ON s.customer_id = c.id GROUP BY 1",
    "below two outer joins":
        "SELECT x.one, x.two, count(*) FROM customer a LEFT JOIN (SELECT c.id, one, 2 AS two"
        " FROM customer c LEFT JOIN (SELECT customer_id, 1 AS one FROM sale) s"
        " ON s.customer_id = c.id) x ON x.id = a.id - 5 WHERE x.one IS NULL OR a.id > 50"
        " GROUP BY 1, 2",
    "semi join below an outer join":
        "SELECT count(*), sum(s.amount) FROM customer c LEFT JOIN (SELECT * FROM sale WHERE"
        " quantity IN (SELECT id FROM customer WHERE id < 3)) s ON s.customer_id = c.id",
    "subquery below an outer join":
        "SELECT c.id, s.day FROM customer c LEFT JOIN sale s ON s.customer_id = c.id"
        " AND s.amount = (SELECT max(amount) FROM sale WHERE day = s.day)",
    "group": REPORT,
    "having": "SELECT day, max(amount) FROM sale GROUP BY 1 HAVING sum(quantity) > 40",
    "no rows": "SELECT count(*), sum(amount), avg(quantity) FROM sale WHERE amount < 0",
    "filter and distinct": "SELECT count(DISTINCT region), sum(amount) FILTER (WHERE quantity = 2)"
                           f" FROM {BOTH}",
    "digits": "SELECT day, avg(amount), avg(quantity), sum(amount) / count(*) FROM sale GROUP BY 1",
    "distinct": "SELECT DISTINCT region FROM customer",
    "correlated output": "SELECT id, (SELECT max(amount) FROM sale WHERE customer_id = c.id)"
                         " FROM customer c",
    "correlated filter": "SELECT id FROM sale s"
                         " WHERE amount = (SELECT max(amount) FROM sale WHERE day = s.day)",
    "not in": "SELECT id FROM customer WHERE id NOT IN"
              " (SELECT customer_id FROM sale WHERE customer_id IS NOT NULL)",
    "not in nulls": "SELECT count(*) FROM customer WHERE id NOT IN (SELECT customer_id FROM sale)",
    "exists or": "SELECT id FROM customer c WHERE id < 5"
                 " OR EXISTS (SELECT FROM sale WHERE customer_id = c.id AND amount > 245)",
    "inner initplan": "SELECT count(*) FROM (SELECT day FROM sale"
                      " WHERE amount = (SELECT max(amount) FROM sale) GROUP BY 1) x",
    "cte twice": "WITH d AS (SELECT day, sum(amount) s FROM sale GROUP BY 1)"
                 " SELECT count(*) FROM d a JOIN d b ON a.s < b.s",
    "materialized": "WITH d AS MATERIALIZED (SELECT * FROM sale) SELECT sum(amount) FROM d",
    "union": "SELECT id FROM customer UNION SELECT quantity FROM sale",
    "union all": "SELECT id, count(*) FROM (SELECT id FROM customer"
                 " UNION ALL SELECT customer_id FROM sale) x GROUP BY 1",
    "intersect": "SELECT id FROM customer INTERSECT SELECT customer_id FROM sale",
    "except": "SELECT customer_id FROM sale EXCEPT SELECT id FROM customer",
    "partitions": "SELECT day, sum(amount) FROM parted GROUP BY 1",
    "extremes of partitions": "SELECT min(id), max(id) FROM parted",
    "one partition": "SELECT count(*) FROM parted p JOIN customer c ON c.id = customer_id"
                     " WHERE p.id > 1500",
})
def test_one_query(db, statement):
    assert_one_query(compare(db, statement))


@pytest.mark.tidb_only
@cases({
    "window": "SELECT id, sum(amount) OVER (PARTITION BY day ORDER BY id) FROM sale",
    "top of each group": f"SELECT * FROM {RANKED.format('row_number()')} WHERE n <= 2",
    "first of each group": f"SELECT id FROM {RANKED.format('rank()')} WHERE n = 1",
    "top, reversed": f"SELECT count(*) FROM {RANKED.format('dense_rank()')} WHERE 3 > n",
    "top, joined": f"SELECT name, s.id FROM {RANKED.format('row_number()')}"
                   " JOIN customer c ON c.id = customer_id WHERE n < 2",
    "union of texts": "SELECT region FROM customer UNION SELECT name FROM customer",
})
def test_one_query_on_tidb(db, statement):
    assert_one_query(compare(db, statement))


@cases({
    "join": f"SELECT s.id, quantity FROM {BOTH} ORDER BY quantity DESC, s.id LIMIT 7 OFFSET 150",
    "groups": "SELECT quantity, count(*) FROM sale GROUP BY 1 ORDER BY 1",
    "set operation": "SELECT id FROM customer UNION SELECT customer_id FROM sale"
                     " ORDER BY 1 DESC LIMIT 4",
})
def test_order_and_limit(db, statement):
    plan = compare(db, statement, ordered=True)
    assert_one_query(plan)
    assert plan["Node Type"] == "Custom Scan"


def test_the_order_of_a_subquery_survives(db):
    ordered = "(SELECT day, sum(amount) s FROM sale GROUP BY 1 ORDER BY 2 DESC, 1) x"
    for statement in [f"SELECT day FROM {ordered} LIMIT 5",
                      f"SELECT array_agg(day) FROM {ordered}",
                      f"SELECT day, row_number() OVER () FROM {ordered}"]:
        assert remote_rows(compare(db, statement, ordered=True)) <= 90


@pytest.mark.parametrize("statement", [REPORT, "SELECT id FROM customer EXCEPT SELECT id FROM sale",
                                       "SELECT (SELECT count(*) FROM sale WHERE customer_id = c.id)"
                                       " FROM customer c"])
def test_a_connections_first_query(db, statement):
    explain = f"EXPLAIN (VERBOSE, FORMAT JSON) {statement}"
    with db.connect() as fresh:
        first, second = (fresh.execute(explain).fetchone()[0][0]["Plan"] for _ in range(2))
    assert first == second and first["Custom Plan Provider"] == "TiDB Query"


@pytest.mark.parametrize("statement, most_rows", [
    ("SELECT id FROM sale WHERE amount > (SELECT avg(amount) + 120 FROM sale)", 50),
    ("SELECT count(*), (SELECT max(id) FROM customer) FROM sale", 2),
    (f"SELECT word, count FROM label JOIN ({REPORT}) r USING (region)", 7),
    ("SELECT own(quantity), own(count(*)::int) FROM sale GROUP BY quantity", 6),
    ("SELECT day FROM sale GROUP BY 1 UNION ALL SELECT current_date FROM label", 90),
    (f"SELECT s.id FROM {BOTH} WHERE region = 'east' AND own(c.id + s.id) % 2 = 0", 300),
    ("WITH RECURSIVE r(n) AS (SELECT count(*) FROM customer UNION ALL"
     " SELECT n + 1 FROM r WHERE n < 205) TABLE r", 1),
    ("WITH top AS (SELECT day FROM sale GROUP BY 1 ORDER BY sum(amount), 1 LIMIT 3)"
     " SELECT * FROM top a, top b", 3),
])
def test_the_largest_remote_parts_go(db, statement, most_rows):
    plan = compare(db, statement)
    assert not fallback_reasons(plan) and remote_rows(plan) <= most_rows


@pytest.mark.parametrize("condition", ["current_user = 'nobody'", "current_user <> 'nobody'",
                                       "(SELECT count(*) FROM label) = 0",
                                       "EXISTS (SELECT FROM customer WHERE name = 'none')"])
@pytest.mark.parametrize("shape", [
    "SELECT count(*) FROM sale WHERE {}",
    "SELECT count(*) FROM parted WHERE {}",
    f"SELECT count(*) FROM {BOTH} WHERE {{}}",
    "SELECT count(*) FROM (SELECT DISTINCT day FROM sale) x WHERE {}",
    "SELECT count(*) FROM (SELECT id FROM sale UNION ALL SELECT id FROM customer WHERE {}) x",
    "SELECT count(s.id) FROM customer c LEFT JOIN sale s ON s.customer_id = c.id AND {}",
    "SELECT count(s.id) FROM customer c LEFT JOIN (SELECT * FROM sale WHERE {}) s"
    " ON s.customer_id = c.id",
    "SELECT count(*) FROM (SELECT count(*) FROM sale HAVING {}) x",
])
def test_conditions_on_no_column_hold(db, shape, condition):
    compare(db, shape.format(condition))


@pytest.mark.parametrize("statement, reason", [
    ("SELECT own(quantity), count(*) FROM sale GROUP BY 1", "grouping, because of function own("),
    ("SELECT count(*) FROM sale WHERE own(id) > 3", "function own("),
    (f"SELECT count(*) FROM {BOTH} WHERE own(c.id + s.id) > 99", "function own("),
    ("SELECT stddev(amount) FROM sale", "aggregate stddev(numeric)"),
    ("SELECT quantity, count(*) FROM sale GROUP BY ROLLUP (1)", "ROLLUP"),
    ("SELECT DISTINCT ON (day) day, id FROM sale ORDER BY 1, 2", "DISTINCT ON"),
    ("SELECT c.id, s.id FROM customer c FULL JOIN sale s ON customer_id = c.id", "FULL JOIN"),
    ("SELECT id FROM customer EXCEPT ALL SELECT customer_id FROM sale", "EXCEPT ALL"),
    ("SELECT count(*) FROM other.customer JOIN sale USING (id)", "another server"),
    ("SELECT id FROM other.customer INTERSECT SELECT id FROM sale", "another server"),
    ("SELECT generate_series(1, quantity), count(*) FROM sale GROUP BY quantity", "set-returning"),
    ("SELECT count(*) FROM (SELECT id FROM sale FOR UPDATE) s", "FOR UPDATE"),
    ("SELECT count(one) FROM customer c LEFT JOIN (SELECT 1 AS one, coalesce(quantity, 9) q"
     " FROM sale) s ON q = c.id", "an expression below an outer join"),
])
def test_explain_says_what_is_kept_local(db, statement, reason):
    plan = compare(db, statement)
    assert reason in str(values_of(plan, "Kept Local") + remote_statements(plan))
    assert "Kept Local" not in db.explain(statement, "COSTS OFF")


def test_nothing_is_said_to_be_local_that_is_not(db):
    for statement in [REPORT, f"SELECT s.id FROM {BOTH} ORDER BY 1 LIMIT 3",
                      "SELECT * FROM sale ORDER BY id LIMIT 3"]:
        assert "Kept Local" not in db.explain(statement)


@cases({"groups": REPORT, "window": f"SELECT * FROM {RANKED.format('rank()')} WHERE n < 3",
        "set operation": "SELECT id + 1 FROM (SELECT id FROM sale EXCEPT SELECT id FROM customer) x"
                         " ORDER BY own(id)"})
@pytest.mark.parametrize("options", ["VERBOSE", "ANALYZE", "ANALYZE, VERBOSE, BUFFERS"])
def test_explain_in_each_format(db, statement, options):
    [sql] = remote_statements(run_plan(db, statement))
    assert f"Remote SQL: {sql}" in db.explain(statement, options)
    quoted = json.dumps(sql, ensure_ascii=False)
    assert quoted in db.explain(statement, f"{options}, FORMAT YAML")
    tree = ElementTree.fromstring(db.explain(statement, f"{options}, FORMAT XML"))
    assert [node.text for node in tree.findall(".//{*}Remote-SQL")] == [sql]


def test_explain_remote(db):
    assert "Remote Plan" not in db.explain(REPORT)
    db.sql("SET tidb_fdw.explain_remote = on")
    assert "Remote Plan" not in db.explain(REPORT, "COSTS OFF")
    assert ("Join" if db.server.is_tidb else "PRIMARY") in str(run_plan(db, REPORT)["Remote Plan"])


def test_pushdown_can_be_turned_off(db):
    db.sql("SET tidb_fdw.pushdown = off")
    plan = compare(db, REPORT + " HAVING count(*) > 1")
    assert how_pushed(plan) == Pushed.NOT and remote_rows(plan) > SALES


@pytest.mark.parametrize("settings", [
    ["geqo_threshold = 2"],
    ["enable_partitionwise_join = on", "enable_partitionwise_aggregate = on"],
    ["join_collapse_limit = 1", "from_collapse_limit = 1"],
    ["enable_hashjoin = off", "enable_hashagg = off", "enable_sort = off"],
    ["parallel_setup_cost = 0", "parallel_tuple_cost = 0", "min_parallel_table_scan_size = 0"],
    ["jit_above_cost = 0"],
], ids=lambda settings: settings[0].split()[0])
def test_planner_settings(db, settings):
    for setting in settings:
        db.sql(f"SET {setting}")
    plan = compare(db, "SELECT a.quantity, count(*), count(d.id) FROM parted a JOIN parted b"
                       " USING (id) JOIN customer c ON c.id = a.customer_id"
                       " LEFT JOIN customer d ON d.id = b.quantity GROUP BY 1")
    assert_one_query(plan)
    compare(db, "SELECT a.id, b.day FROM parted a JOIN parted b USING (id)")
    compare(db, "SELECT id, count(*) FROM parted GROUP BY 1")


def test_inside_and_around_parallel_plans(db):
    db.sql("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
           " SET min_parallel_table_scan_size = 0")
    plan = compare(db, "SELECT count(*) FROM twin.sale"
                       f" WHERE amount < (SELECT avg(amount) FROM {BOTH})")
    assert values_of(plan, "Workers Launched") and remote_rows(plan) == 1
    plan = compare(db, "SELECT count(*) FROM sale WHERE CASE WHEN id > 5 THEN true"
                       " ELSE 1 / (id - 7) = 0 END")
    assert plan["Actual Rows"] == 1


@pytest.mark.parametrize("tables", [8, 12, 16])
def test_many_tables(db, tables):
    joins = " ".join(f"JOIN customer c{n} ON c{n}.id = c{n - 1}.id + 1" for n in range(1, tables))
    assert_one_query(compare(db, f"SELECT count(*) FROM customer c0 {joins}"))


@pytest.mark.parametrize("mode", ["force_generic_plan", "force_custom_plan"])
def test_parameters(db, mode):
    statement = (f"SELECT day, sum(amount) * {{2}} FROM {BOTH} WHERE region = {{0}}"
                 " AND quantity = ANY ({1}) GROUP BY 1 ORDER BY 1 LIMIT {2}")
    db.sql(f"SET plan_cache_mode = {mode}")
    db.sql("PREPARE report (text, int[], int) AS " + statement.format("$1", "$2", "$3"))
    for values in [("'north'", "'{1,2}'", "3"), ("'north '", "'{0,NULL}'", "5"),
                   ("'Süd'", "'{4}'", "NULL::int")]:
        execute = f"EXECUTE report ({', '.join(values)})"
        same_rows(db.sql(execute), on_twins(db, statement.format(*values)), ordered=True)
        assert_one_query(run_plan(db, execute))
    assert db.sql("EXECUTE report (NULL, '{1}', 1)") == []
    with fails("2201W"):
        db.sql("EXECUTE report ('north', '{1}', -1)")


def test_plpgsql(db):
    db.sql("""CREATE FUNCTION pg_temp.totals() RETURNS SETOF numeric LANGUAGE plpgsql AS $$
              DECLARE r record; total numeric;
              BEGIN
                FOR r IN SELECT day, count(*) n FROM sale GROUP BY 1 ORDER BY 1 LIMIT 12 LOOP
                  BEGIN
                    SELECT sum(amount) + r.n + max(r.n / (r.n - 22)) INTO total FROM sale
                      JOIN customer c ON c.id = customer_id WHERE day = r.day;
                    RETURN NEXT total;
                  EXCEPTION WHEN division_by_zero THEN RETURN NEXT NULL;
                  END;
                END LOOP;
              END $$""")
    compare(db, "SELECT pg_temp.totals()", ordered=True)


@cases({
    "subplan": f"SELECT n, (SELECT sum(amount) FROM {BOTH} WHERE quantity = n)"
               " FROM generate_series(0, 5) n",
    "lateral": "SELECT * FROM generate_series(0, 5) n LEFT JOIN LATERAL (SELECT day, count(*)"
               " FROM sale WHERE quantity = n GROUP BY 1 ORDER BY 2, 1 LIMIT 2) x ON true",
    "initplan": "SELECT (SELECT count(*) FROM sale WHERE amount >"
                " (SELECT min(amount) + n FROM sale WHERE quantity = n))"
                " FROM generate_series(0, 5) n",
})
def test_rescans(db, statement):
    plan = compare(db, statement)
    assert not fallback_reasons(plan) and set(values_of(plan, "Remote Queries")) == {6}


def test_a_rescan_may_fall_back_and_the_next_not(db):
    plan = compare(db, "SELECT (SELECT count(*) FROM sale WHERE amount < n)"
                       " FROM unnest('{5, NaN, 7, Infinity, 9}'::numeric[]) n", ordered=True)
    assert fallback_reasons(plan) and values_of(plan, "Remote Queries") == [3]


def test_falling_back_on_a_cte_that_has_begun(db):
    plan = compare(db, "WITH w AS (SELECT customer_id, sum(amount) AS total FROM sale GROUP BY 1)"
                       " SELECT c.id, (SELECT count(*) FROM w) FROM customer c"
                       " JOIN w ON w.customer_id = c.id"
                       " WHERE w.total < (SELECT count(*) + 'NaN'::numeric FROM w)")
    assert fallback_reasons(plan)


def test_a_cte_that_is_fetched_anyway_is_not_computed_again(db):
    plan = compare(db, "WITH w AS (SELECT day, sum(amount) AS total FROM sale GROUP BY 1)"
                       " SELECT day FROM w WHERE total = (SELECT percentile_disc(1) WITHIN GROUP"
                       " (ORDER BY total) FROM w)")
    assert len(remote_statements(plan)) == 1


def test_a_join_keeps_the_equalities_as_written(db):
    plan = compare(db, "SELECT count(*) FROM customer a, customer b, sale s"
                       " WHERE a.id = b.id AND b.id = s.customer_id")
    [sql] = remote_statements(plan)
    assert "r1.`id` = r2.`id`" in sql and "r2.`id` = r3.`customer_id`" in sql


def test_cursors(db):
    statement = "SELECT day, sum(amount) FROM sale GROUP BY 1 ORDER BY 1"
    rows = on_twins(db, statement)
    db.sql(f"BEGIN; DECLARE back SCROLL CURSOR FOR {statement};"
           f" DECLARE held CURSOR WITH HOLD FOR {statement}")
    assert db.sql("FETCH 2 held") == rows[:2]
    assert db.sql("FETCH LAST back") == rows[-1:]
    assert db.sql("FETCH BACKWARD 2 back") == [rows[-2], rows[-3]]
    db.sql("COMMIT")
    assert db.sql("FETCH ALL held") == rows[2:]


@cases({
    "inside an aggregate": "SELECT sum(id / quantity) FROM sale",
    "remainder": f"SELECT count(*) FROM {BOTH} WHERE s.id % quantity = 1",
    "on top": "SELECT sum(amount) / min(quantity) FROM sale",
    "having": "SELECT day FROM sale GROUP BY 1 HAVING count(*) / min(quantity) > 1",
})
def test_division_by_zero_raises(db, statement):
    assert "TiDB Query" in db.explain(statement)
    with fails("22012"):
        db.sql(statement)


def test_a_guarded_division_does_not_raise(db):
    assert_one_query(compare(db, "SELECT sum(id / nullif(quantity, 0)) FROM sale"))
    assert_one_query(compare(db, "SELECT sum(id / quantity) FROM sale WHERE quantity <> 0"))


def test_a_subquery_with_several_rows_raises(db):
    with fails("21000"):
        db.sql("SELECT (SELECT id FROM sale WHERE customer_id = c.id) FROM customer c")


def test_only_ordering_stays_local_under_a_linguistic_collation(shop, postgres, remote):
    if not postgres.has_icu():
        pytest.skip("needs ICU")
    with fresh_database(postgres, remote, locale="LOCALE_PROVIDER icu ICU_LOCALE 'en-US'") as db:
        add_shop(db)
        assert_one_query(compare(db, "SELECT count(*) FROM customer a JOIN customer b"
                                     " USING (region)"))
        plan = compare(db, REPORT + " ORDER BY 1 LIMIT 4", ordered=True)
        assert remote_rows(plan) == 7
        [reason] = values_of(plan, "Kept Local")
        assert reason.startswith("ORDER BY") and "collation" in reason
