"""Functions give PostgreSQL's values at the edges that random queries seldom reach.

Each row is asked for alone, so that one which must run locally hides no other's answer.
"""

from itertools import product

import pytest

from harness.outcomes import fails

from harness.database import fresh_database
from harness.plans import Pushed, how_pushed
from querygen.twins import EXPLAINING, Side


class Sample:
    """A remote table `t` and its twin, with a row for each combination of the columns' values."""

    def __init__(self, db, setup="", declared=None, **columns):
        rows = [(n, *row) for n, row in enumerate(product(*(v for _, v in columns.values())))]
        definitions = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
        db.remote_sql("SET sql_mode = ''")
        db.remote_sql(f"CREATE TABLE t (id INT PRIMARY KEY, n INT, {definitions})")
        db.remote_sql("INSERT INTO t VALUES " + ", ".join(["%s"] * len(rows)),
                      [(row[0], *row) for row in rows])
        db.import_tables(into="remote")
        for name, kind in (declared or {}).items():
            db.sql(f"ALTER FOREIGN TABLE remote.t ALTER {name} TYPE {kind}")
        db.sql(f"{setup}; CREATE SCHEMA twin; CREATE TABLE twin.t AS TABLE remote.t")
        self.rows, self.is_tidb = rows, db.server.is_tidb
        self.foreign = Side(db, "remote", f"SET client_encoding = UTF8; {EXPLAINING}")
        self.twin = Side(db, "twin", "SET client_encoding = UTF8")

    def set_zone(self, zone):
        for side in (self.foreign, self.twin):
            side.run(f"SET TimeZone = '{zone}'")

    def compare(self, statement, faults):
        """Note any difference, and return the outcome on the foreign table."""
        found, expected = self.foreign.run(statement), self.twin.run(statement)
        assert expected.sqlstate[:2] in ("", "22"), expected.message
        if (found.rows, found.sqlstate) != (expected.rows, expected.sqlstate):
            faults.append(f"{statement}: {found.rows or found.message},"
                          f" not {expected.rows or expected.message}")
        return found

    def check(self, *expressions, is_pushed=True):
        """Each is right as a group's key and in a scan's filter, and TiDB computes some."""
        faults = []
        for expression in expressions:
            was_pushed = False
            for row in self.rows:
                wrong = []
                found = self.compare(f"SELECT {expression}, count(*) FROM t WHERE n = {row[0]}"
                                     " GROUP BY 1", wrong)
                was_pushed |= bool(found.plan) and how_pushed(found.plan) == Pushed.WHOLLY
                if found.rows and not wrong:
                    value = found.rows[0][0]
                    test = "IS NULL" if value is None else f"= $v${value.decode()}$v$"
                    self.compare(f"SELECT id FROM t WHERE n = {row[0]} AND ({expression}) {test}",
                                 wrong)
                faults += [f"{each} for {row[1:]}" for each in wrong]
            if self.is_tidb and is_pushed and not was_pushed:
                faults.append(f"{expression} is never pushed")
        assert not faults, "\n".join(faults)

    def check_statements(self, *statements):
        faults = []
        for statement in statements:
            self.compare(statement, faults)
        assert not faults, "\n".join(faults)


DATES = ["0001-01-01", "0001-01-07", "0004-02-29", "0069-12-31", "0100-03-01", "0999-12-31",
         "1000-01-01", "1582-10-10", "1900-02-28", "2021-01-03", "8999-12-31", "9999-12-31", None]
UNITS = ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "milliseconds"]
FIELDS = ["year", "isoyear", "quarter", "week", "doy", "dow", "isodow", "decade", "century",
          "epoch", "second", "milliseconds", "microseconds"]


def test_far_years(db):
    times = [each and f"{each} 23:59:59.999999" for each in DATES] + ["0001-01-01 00:00:00"]
    Sample(db, x=("DATETIME(6)", times)).check(
        *(f"date_trunc('{unit}', x)" for unit in UNITS),
        *(f"extract({field} FROM x)" for field in FIELDS),
        *(f"extract({field} FROM x - interval '1 day')" for field in ("hour", "minute", "second")),
        "date_part('epoch', x)", "date(x)", "x::time", "x::date::text", "x::text",
        "x::date - date '2000-01-01'", "extract(epoch FROM x - timestamp '0001-01-01')",
        "to_char(x, 'YYYY YY IYYY-IW Q DDD Day Dy FMMonth HH12:MI:SS.US AM')",
        """to_char(x, 'YYYY"%Y 5%"MM"%"')""",
        "to_char(x, 'D ID WW MS MON MONTH DAY DY HH')", "floor(extract(epoch FROM x) / 86400)",
        "x + interval '1 microsecond'", "x - interval '290 years'", "x::date + 1",
        "date_bin('7 days', x, '0001-01-01')", "COALESCE(x, '0001-01-01')",
        "GREATEST(x::date, '0050-01-01')", "x AT TIME ZONE 'UTC'")


@pytest.mark.parametrize("zone", ["UTC", "America/Sao_Paulo"])
def test_month_ends(db, zone):
    sample = Sample(db, x=("DATE", ["2024-01-31", "2024-02-29", "2023-03-31", "2023-12-31",
                                    "1900-01-30", "2018-10-04"]), k=("INT", [1, -1, -13, 48]))
    sample.set_zone(zone)
    sample.check("x + k * interval '1 month'", "x - k * interval '1 year 1 day 1 second'",
                 "x::timestamptz + k * interval '1 month'", "x - interval '1 month -1 day'",
                 "x + interval '100 years'", "x + interval '0'", "x - k", "k + x")


WIDE = ["9" * 19 + "." + "9" * 10, "-1" + "0" * 18 + ".0000000001", "0.0000000001", "-0.04", "0"]


def test_wide_decimals(db):
    sample = Sample(db, x=("DECIMAL(29,10)", WIDE), y=("DECIMAL(29,10)", WIDE[:2]))
    sample.check(
        "round(x, 10) * round(y, 9)", "x % y", "round(x, 1)::text", "trunc(x)::text",
        "ceil(x)::text", "(- x)::text", "(x * 0)::text", "round(x, -19)", "x::float8",
        "(x % 0.02)::text")
    sample.check("(x + y) * (x - y)", "COALESCE(x, 0) * abs(y)", is_pushed=False)


def test_quotients(db):
    values = ["0", "1", "-2", "0.0001", "0.9999", "9999", "10000", "-300", "99999999999999.9999"]
    Sample(db, x=("DECIMAL(18,4)", values), k=("BIGINT", [3, -9999, 10000, 2**63 - 1])).check(
        "x / k", "k / NULLIF(x, 0)", "x / 3", "x / 0.0007", "x / 10000.00", "1 / NULLIF(x, 0)",
        "0.00 / k", "99990000.5 / k", "round(100.0 * x / k, 2)", "floor(x / 300)", "k / 1e3",
        "(x / 7)::numeric(20,3)", "x / 3 / 7")


def test_floats(db):
    values = [0, -0.4, 0.5, 2.5, 19.99, 0.1 + 0.2, 1e-7, 123456789012345, 1234567890123456, 1e300]
    Sample(db, x=("DOUBLE", values)).check(
        "- x", "round(x)", "ceil(x)", "trunc(x)", "sign(x)", "x * -1", "x::bigint", "x::numeric",
        "(- x)::numeric", "round(x::numeric, 1)", "COALESCE(- x, 1)", "sqrt(- x)")


def test_zeros_of_either_sign_are_equal(db):
    Sample(db, x=("DOUBLE", [-0.4, 0.4]), y=("DECIMAL(5,2)", ["-0.04", "0.04", "0"])
           ).check_statements(*(statement.format(key) for key in (
               "round(x)", "x * 0", "round(y)", "y * 0", "trunc(y, 1)", "y % 0.04", "ceil(y - 0.1)"
           ) for statement in (
               "SELECT count(*) FROM t GROUP BY {}", "SELECT count(DISTINCT {}) FROM t",
               "SELECT count(*) OVER (PARTITION BY {}) FROM t", "SELECT id FROM t WHERE {} < 0",
               "WITH s AS (SELECT {} AS v FROM t) SELECT count(*) FROM s a JOIN s b USING (v)",
               "SELECT count(*) FROM t WHERE {0} IN (SELECT {0} FROM t WHERE id = 0)",
               "SELECT count(*) FROM t WHERE {} IN (0, 7)")))


TEXTS = ["", " ", "a ", " a\t", "Ab,é,", "-0", "007", "1.50", "1\n", "ÿ", None]


@pytest.mark.parametrize("locale", ["", "ENCODING LATIN1 LOCALE 'C'"], ids=["utf8", "latin1"])
@pytest.mark.parametrize("declared", ["text", "char(6)", "word"])
def test_text(postgres, remote, locale, declared):
    with fresh_database(postgres, remote, locale=locale) as db:
        db.sql("CREATE DOMAIN word AS varchar(6)")
        Sample(db, declared={"x": declared}, x=("VARCHAR(6) COLLATE utf8mb4_general_ci", TEXTS)
               ).check("length(x::text)", "x || '|'", "x || n", "n || x", "upper(x)", "reverse(x)",
                       "strpos(x, 'é')", "replace(x, '', 'b')", "split_part(x, 'é', 2)",
                       "x::varchar(2)", "right(x, 2)", "x::numeric", "x::float8", "x::integer",
                       "COALESCE(x::text, 'é')", "NULLIF(x::text, 'a')", "trim(x, '0')",
                       "lpad(x, 4, 'é0')", "concat_ws('-', x::text, n)", "(x = 'a')::text",
                       "CASE x WHEN 'a' THEN 1 WHEN '' THEN 2 END")


def test_bytes_of_text(db):
    Sample(db, x=("VARCHAR(6) CHARACTER SET latin1", TEXTS)).check("md5(x)", "octet_length(x)")


@pytest.mark.tidb_only
def test_text_beyond_the_packet_limit(db):
    sample = Sample(db, x=("LONGTEXT", ["a" * 9000]))
    huge = "replace(x, 'a', x)"
    sample.check(f"length({huge} || 'b')", f"length(concat({huge}, 'b'))",
                 f"length(split_part({huge}, ',', 1))", is_pushed=False)


DOCUMENTS = ['1', '"a"', 'null', '[[1], 2]', '{"0": 5, "a": 1}', '{"a": "\\"x\\""}', '{"a": -0.0}',
             '{"a": 1.0}', '{"a": 0.00001}', '{"a": "\\\\u0041\\u2028\\b"}', '{"a": [true]}',
             '{"a": {"b": "c"}}', '{"a": 123456789012345.6}', None]


def test_json(db):
    Sample(db, declared={"x": "jsonb"}, x=("JSON", DOCUMENTS)).check(
        "x ->> 'a'", "x ->> 0", "x ->> 1", "x -> 'a' ->> 0", "x -> 0 ->> 'a'", "x -> 0 ->> 0",
        "x #>> '{a,b}'", "x #>> '{}'", "x -> 'a' IS NULL", "x -> 0 IS NULL",
        "x #> '{a}' ->> 'b'",
        "jsonb_extract_path_text(x, 'a', 'b')", "(x #>> ARRAY['a']::text[])::text")


def test_durations(db):
    Sample(db, x=("TIME(6)", ["24:00:00", "-00:00:00.5", "838:59:59", None])).check(
        "COALESCE(x, '25 hours')", "NULLIF(x, '24 hours')")


def test_adding_no_days_to_a_repeated_time(db):
    sample = Sample(db, x=("TIMESTAMP NULL", ["2024-11-03 05:30:00", "2024-11-03 06:30:00", None]),
                    k=("INT", [0, 1, None]))
    sample.set_zone("America/New_York")
    sample.check("x + k * interval '1 day'", "x - k * interval '1 month'")


def test_values_come_back_as_written(db):
    Sample(db, x=("TIME", [None]), f=("DOUBLE", [None])).check_statements(
        "SELECT COALESCE(f, '-0'), count(*) FROM t GROUP BY 1",
        "SELECT COALESCE(x, '1 day'), count(*) FROM t GROUP BY 1",
        "SELECT max(v) FROM (SELECT x FROM t UNION ALL SELECT '1 day -1 hour' FROM t) s (v)")


def test_zero_dates_as_null(db):
    sample = Sample(db, "ALTER FOREIGN TABLE remote.t OPTIONS (ADD zero_dates 'null')",
                    declared={"x": "timestamp"},
                    x=("DATETIME", ["0000-00-00", "2024-00-10", "2024-02-00", "0000-01-01",
                                    "2024-02-29", None]))
    sample.check("x", "x::date", "COALESCE(x, '2000-01-01')", "extract(year FROM x)",
                 "to_char(x, 'YYYY')", "x + interval '1 day'", "date_trunc('month', x)")
    sample.check_statements(
        "SELECT count(x), count(DISTINCT x), min(x) FROM t",
        "SELECT count(*) FROM t a JOIN t b USING (x)",
        "BEGIN; UPDATE t SET x = COALESCE(x, '2001-01-01') WHERE extract(day FROM x) IS NULL;"
        "SELECT x FROM t ORDER BY id")


@pytest.mark.parametrize("kind, value, zero_dates", [
    ("DATE", "0000-00-00", None), ("DATE", "2024-00-10", None), ("DATE", "2024-02-00", None),
    ("DATE", "2023-02-31", None), ("DATE", "2023-02-29", "null"),
    ("DATETIME", "2023-04-31", "null"), ("TIMESTAMP NULL", "0000-00-00", None)])
def test_computing_with_a_value_that_is_no_date_is_an_error(db, kind, value, zero_dates):
    db.remote_sql("SET sql_mode = 'ALLOW_INVALID_DATES'")
    db.create_table("t", f"id INT PRIMARY KEY, x {kind}, y DATE", [(1, value, None)],
                    **({"zero_dates": zero_dates} if zero_dates else {}))
    db.sql("ALTER FOREIGN TABLE t ALTER x TYPE date")
    side = Side(db, "public")
    statements = [f"SELECT {each}, count(*) FROM t GROUP BY 1" for each in (
        "x", "x + 1", "x - date '2000-01-01'", "extract(dow FROM x)", "COALESCE(x, y)", "x::text",
        "date_trunc('week', x::timestamp)", "x::timestamptz", "extract(epoch FROM x)",
        "extract(hour FROM x::timestamp)")]
    statements += ["SELECT id FROM t WHERE extract(doy FROM x) IS NULL", "SELECT min(x) + 1 FROM t",
                   "UPDATE t SET y = COALESCE(y, x)", "DELETE FROM t WHERE x - y IS NULL"]
    outcomes = {each: side.run(each) for each in statements}
    assert not {each: outcome.rows for each, outcome in outcomes.items()
                if outcome.sqlstate[:2] != "22"}


def test_equal_text_is_not_substituted(db):
    Sample(db, x=("VARCHAR(4) COLLATE utf8mb4_general_ci, KEY (x)", ["a", "A", "a ", "á"])
           ).check_statements(*(f"SELECT a.id, b.id FROM t a {rest} ORDER BY 1, 2" for rest in (
               "JOIN t b ON a.x = b.x WHERE a.x IN ('a', 'a')",
               "JOIN t b ON a.x = b.x WHERE b.x IN ('a', 'A') AND length(a.x) = 1",
               "LEFT JOIN t b ON a.x = b.x AND b.x = 'A' WHERE a.x LIKE 'a%'",
               "LEFT JOIN t b ON a.x = b.x AND length(a.x) = 2",
               "JOIN t b ON a.x = b.x OR a.x = 'A' WHERE b.x = 'a'",
               "JOIN t b ON b.id = (SELECT max(id) FROM t c WHERE c.x = a.x)",
               "JOIN t b ON b.id = (SELECT count(*) FROM t c WHERE c.x = a.x AND c.x <> 'a')",
               "JOIN t b ON NOT EXISTS (SELECT FROM t c WHERE c.x = a.x AND c.x = b.x)")))


def test_extremes_of_text(db):
    Sample(db, x=("TEXT", [" ", "", "a", "a ", "a\t"])).check_statements(
        "SELECT min(x), max(x), count(*) FROM t", "SELECT min(x) FROM t",
        "SELECT n / 4, min(x), max(x) FROM t GROUP BY 1 ORDER BY 1")


def test_frames_under_keys_of_both_directions(db):
    Sample(db, k=("BIGINT", [-2**63, 1, None]), s=("TEXT", ["a", "b"]),
           d=("DATETIME(6)", ["0001-01-01 00:00:00.000001", "0001-01-01", None]),
           tm=("TIME(6)", ["-00:00:00.5", "-838:00:00"])).check_statements(*(
               f"SELECT id, count(*) OVER (ORDER BY {order} {frame}) FROM t ORDER BY id"
               for order in ("k DESC, d", "d, k DESC NULLS LAST, tm", "tm DESC, s, k > 0 DESC",
                             "s DESC, s || k, id")
               for frame in ("", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING")))


def test_rows_of_an_unused_outer_join_are_counted(db):
    join = "t a LEFT JOIN t b ON a.k = b.k"
    Sample(db, k=("INT", [1, 1, 2, 2, 3])).check_statements(
        f"SELECT max(r) FROM (SELECT rank() OVER (ORDER BY a.k) FROM {join}) s (r)",
        f"SELECT max(k) FROM (SELECT a.k FROM {join} ORDER BY 1 LIMIT 4) s",
        f"SELECT DISTINCT count(*) OVER (PARTITION BY a.k) FROM {join} ORDER BY 1",
        "SELECT max(k) FROM (SELECT a.k FROM t a LEFT JOIN (SELECT k FROM t LIMIT 9) b USING (k)"
        " ORDER BY 1 OFFSET 6) s")


def test_unmatched_rows_are_counted(db):
    join = "FROM t a LEFT JOIN t b ON b.id = a.k"
    first = f"SELECT b.n {join} ORDER BY a.id LIMIT 2"
    Sample(db, k=("INT", [9, 1, 2, 3])).check_statements(
        f"SELECT count(*) FROM ({first}) s WHERE n > 0", f"SELECT max(n) FROM ({first}) s",
        f"SELECT count(*) FROM (({first}) UNION ALL ({first})) s JOIN t USING (n)",
        f"SELECT count(*) FROM t WHERE n IN ({first})",
        f"SELECT count(*) FROM t WHERE n NOT IN ({first})",
        f"SELECT count(*) FROM t WHERE n = (SELECT b.n {join} WHERE a.id <> t.id + 9"
        " ORDER BY a.id LIMIT 1)",
        f"SELECT sum(r) FROM (SELECT b.n, rank() OVER (ORDER BY a.id) r {join}) s WHERE n > 0")


def test_a_total_can_be_filtered_out(db):
    Sample(db, k=("INT", [0, 1, 0])).check_statements(*(
        f"SELECT id FROM t a WHERE k = ({count}) ORDER BY 1" for count in (
            "SELECT count(*) FROM (SELECT min(n) FROM t) s WHERE a.k = 1",
            "SELECT count(*) FROM (SELECT min(n), 1 AS one FROM t) s WHERE a.k = one",
            "SELECT count(*) FROM t HAVING a.k = 1")))


def test_distinct_ignores_what_is_not_returned(db):
    Sample(db, k=("INT", [1, 1, 2, 2, 3])).check_statements(
        "SELECT DISTINCT count(*) FROM t GROUP BY k ORDER BY 1",
        "SELECT DISTINCT k / 3 FROM t GROUP BY k, n + 1 ORDER BY 1",
        "SELECT DISTINCT k, max(n) OVER (PARTITION BY k ORDER BY n DESC) FROM t ORDER BY 1")


@pytest.mark.tidb_only
def test_invalid_bytes_are_an_error(db):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY DEFAULT 2, x TEXT CHARSET latin1, y TEXT)")
    db.remote_sql("INSERT INTO t VALUES (1, x'61e962', NULL)")
    db.import_tables()
    side = Side(db, "public")
    for each in ("x || 'c'", "length(x)", "upper(x)", "COALESCE(x, 'c')", "reverse(x)", "md5(x)",
                 "concat(x, 1)", "max(x)", "count(DISTINCT x)", "(SELECT x FROM t)"):
        assert side.run(f"SELECT DISTINCT {each} FROM t").sqlstate == "22021", each
    assert side.run("UPDATE t SET y = x || 'c'").sqlstate == "22021"
    assert side.run("INSERT INTO t (y) SELECT x FROM t").sqlstate == "22021"


def test_direct_updates(db):
    Sample(db, x=("DECIMAL(6,2)", ["1.25", "-0.04", None]), s=("TEXT", ["a ", None]),
           d=("DATE", ["0069-12-31"])).check_statements(*(
               f"BEGIN; UPDATE t SET {change}; SELECT * FROM t ORDER BY id" for change in (
                   "x = round(x, 1)", "x = COALESCE(x, 0.005) * 1.5", "n = ceil(x)", "n = x",
                   "s = concat(s, x)", "s = CASE WHEN x > 0 THEN s ELSE rtrim(s) END",
                   "x = GREATEST(x, n) WHERE length(s) = 2", "s = x::text", "n = length(s)",
                   "d = date_trunc('quarter', d::timestamp)", "s = to_char(d::timestamp, 'YYYY')")))


def test_case_guards_its_branches(db):
    Sample(db, x=("DOUBLE", [1, 1e300]), k=("BIGINT", [3, 2**62])).check_statements(*(
        statement.format(test) for test in (
            "CASE WHEN x < 10 THEN x * 1e100 END > 0", "CASE WHEN k < 10 THEN k * k / 2 END > 0",
            "COALESCE(x, x * 1e100) > 0")
        for statement in ("SELECT id FROM t WHERE {} ORDER BY id",
                          "BEGIN; DELETE FROM t WHERE {}; SELECT id FROM t ORDER BY id")))


@pytest.mark.tidb_only
def test_an_inner_join_stays_above_an_outer_one(db):
    db.create_table("a", "id INT PRIMARY KEY, k INT, KEY (k)", [(n, n % 9) for n in range(40)])
    db.create_table("b", "id INT PRIMARY KEY, k INT, KEY (k)", [(n, n % 7) for n in range(20)])
    db.create_table("c", "id INT PRIMARY KEY, at DATETIME", [(1, "2024-01-01"), (2, None)])
    db.remote_sql("ANALYZE TABLE a, b, c")
    assert db.value("SELECT count(*) FROM c JOIN"
                    " (SELECT b.id, count(*) OVER () FROM a LEFT JOIN b USING (k)) s"
                    " ON extract(epoch FROM c.at)::bigint = s.id") == 0


@pytest.mark.tidb_only
def test_deeply_nested_time_zones_stay_local(db):
    db.create_table("t", "at TIMESTAMP NULL", [("2024-03-10 07:30:00",)])
    db.sql("SET TimeZone = 'America/New_York'")
    statement = f"SELECT count(*) FROM t GROUP BY {'(' * 4}at" + " + interval '1 day')" * 4
    assert "nested too deeply" in db.explain(statement)
    assert db.value(statement) == 1


def test_a_constant_that_does_not_fit_needs_a_row(db):
    db.create_table("t", "id INT, e ENUM('a')", [(1, "a")])
    assert db.count("INSERT INTO t SELECT id, 'b' FROM t WHERE id > 1") == 0
    with fails("22P02"):
        db.sql("INSERT INTO t SELECT id, 'b' FROM t")
