"""INSERT ... SELECT runs inside TiDB where that is exact, and through PostgreSQL otherwise."""

import datetime
import re

import pytest

from harness.outcomes import fails
from harness.plans import executed, fallback_reasons
from harness.samples import PAIR, pairs
from harness.twins import add_shop, on_twins, run_plan, same_rows
from test_chunks import numbers

pytestmark = pytest.mark.tidb_only

COPY = "INSERT INTO t TABLE s"


class Wire:
    """What is sent to the server."""

    def __init__(self, db, relay):
        self.db, self.relay = db, relay

    def run(self, statement):
        """Return the row count."""
        self.relay.sent, self.before = bytearray(), self.relay.bytes_down
        return self.db.count(statement)

    @property
    def statements(self):
        return len(re.findall(rb"INSERT INTO \S+ \([^)]*\) SELECT", self.relay.sent))

    @property
    def has_rows(self):
        return bool(re.search(rb"LOAD DATA|INSERT INTO \S+ \([^)]*\) VALUES", self.relay.sent))

    def remotely(self, statement):
        count = self.run(statement)
        assert self.statements == 1 and not self.has_rows
        return count

    def by_rows(self, statement):
        count = self.run(statement)
        assert self.statements == 0 and self.has_rows
        return count


@pytest.fixture
def wire(db, relay):
    return Wire(db, relay)


def tables(db, rows=100, target=PAIR, present=(), **options):
    db.create_table("s", PAIR, pairs(rows))
    db.create_table("t", target, present, **options)


def test_rollups(db, wire):
    add_shop(db)
    db.create_table("t", "day DATE, region VARCHAR(10), sales BIGINT, total DECIMAL(14, 1)")
    db.sql("CREATE TABLE twin.t (LIKE t)")
    for select in [
            "SELECT day, region, count(*), sum(amount) FROM sale LEFT JOIN customer c"
            " ON c.id = customer_id GROUP BY 1, 2",
            "SELECT date_trunc('month', day), region, sum(sales), sum(total) FROM t GROUP BY 1, 2",
            "SELECT day, 'top', n, amount FROM (SELECT *, row_number() OVER (PARTITION BY day"
            " ORDER BY amount, id) n FROM sale) x WHERE n <= 2",
            "SELECT day, NULL, id, amount FROM sale WHERE amount = (SELECT max(amount) FROM sale)",
            "SELECT day, 'a', 1, 2 FROM sale UNION SELECT current_date, name, id, 2 FROM customer",
            "WITH d AS (SELECT DISTINCT day FROM sale) SELECT a.day, 'b', 0, 0 FROM d a"
            " JOIN d b ON a.day = b.day + 80"]:
        before = len(db.stored())
        count = wire.remotely(f"INSERT INTO t {select}")
        on_twins(db, f"INSERT INTO t {select}")
        same_rows(db.sql("TABLE t"), db.sql("TABLE twin.t"))
        assert count == len(db.stored()) - before > 0


def test_explain_shows_the_statement_and_writes_nothing(db):
    tables(db)
    db.sql("SET tidb_fdw.explain_remote = on")
    text = db.explain(COPY)
    assert re.search(r"Remote SQL: INSERT INTO \S+`t` \(`id`, `v`\) SELECT", text)
    assert "Remote Plan: Insert" in text and db.stored() == []
    plan = run_plan(db, COPY)
    assert "Foreign Scan" not in [node["Node Type"] for node in executed(plan)]
    assert db.stored() == pairs(100)


def test_parameters_and_row_counts(db, wire):
    tables(db)
    db.sql("SET plan_cache_mode = force_generic_plan;"
           " PREPARE part (int, int) AS INSERT INTO t SELECT * FROM s WHERE id BETWEEN $1 AND $2")
    for low, high in [(1, 30), (31, 30), (31, 100)]:
        assert wire.remotely(f"EXECUTE part ({low}, {high})") == high - low + 1
    assert db.stored() == pairs(100)
    wire.remotely("DO $$ DECLARE n int = 7; BEGIN INSERT INTO t SELECT -id, n FROM s WHERE id <= n;"
                  " GET DIAGNOSTICS n = ROW_COUNT; ASSERT FOUND AND n = 7; END $$")


@pytest.mark.parametrize("chunk", [0, 30])
@pytest.mark.parametrize("option, clause, count, second", [
    ("ignore", "", 98, 0), ("error", "ON CONFLICT DO NOTHING", 98, 0), ("update", "", 100, 20)])
def test_conflicts(db, wire, chunk, option, clause, count, second):
    tables(db, present=[(1, 10), (2, 0)], on_conflict=option, commit_rows=chunk)
    assert wire.run(f"{COPY} {clause}") == count
    assert wire.statements and not wire.has_rows
    assert db.stored() == [(1, 10), (2, second), *pairs(100)[2:]]


def test_an_upsert_of_groups(db, wire):
    tables(db, present=[(0, 0), (9, 9)], on_conflict="update")
    assert wire.remotely("INSERT INTO t SELECT id % 2, count(*) FROM s GROUP BY 1") == 2
    assert db.stored() == [(0, 50), (1, 50), (9, 9)]


def test_a_duplicate_leaves_nothing(db):
    tables(db, present=[(70, 0)])
    with fails("23505", "70"):
        db.sql(COPY)
    assert db.stored() == [(70, 0)]


def test_a_duplicate_of_the_least_bigint_is_not_taken_for_a_tripwire(db):
    for name in "st":
        db.create_table(name, "id BIGINT PRIMARY KEY, v INT", [(-2**63, 0)])
    with fails("23505"):
        db.sql(COPY)


def test_rollback_and_savepoints(db, wire):
    tables(db)
    db.sql("BEGIN")
    wire.remotely("INSERT INTO t SELECT * FROM s WHERE id <= 10")
    db.sql("SAVEPOINT before_select")
    wire.remotely("INSERT INTO t SELECT * FROM s WHERE id > 10")
    assert (db.value("SELECT count(*) FROM t"), db.stored()) == (100, [])
    with fails("23505"):
        db.sql(COPY)
    db.sql("ROLLBACK TO before_select; COMMIT")
    db.sql("BEGIN; INSERT INTO t SELECT * FROM s WHERE id > 10; ROLLBACK")
    assert db.stored() == pairs(10)


@pytest.mark.parametrize("earlier", ["SELECT", "DELETE FROM s WHERE id = 0"])
@pytest.mark.parametrize("condition", ["TRUE", "id + 5000 NOT IN (SELECT id FROM s)",
                                       "id <= (SELECT max(v) FROM s)"])
def test_into_its_own_source(db, wire, earlier, condition):
    tables(db, 5000)
    db.sql(f"BEGIN; {earlier}")
    count = wire.remotely(f"INSERT INTO s SELECT id + 5000, v + 50000 FROM s WHERE {condition}")
    assert wire.relay.bytes_down - wire.before < 10_000
    db.sql("COMMIT")
    assert count == 5000 and db.stored("s") == pairs(10_000)


def test_an_open_cursor_does_not_see_it(db, wire):
    tables(db)
    db.sql("BEGIN; INSERT INTO t VALUES (0, 0); DECLARE c CURSOR FOR TABLE t")
    wire.remotely(COPY)
    assert db.sql("FETCH ALL c") == [(0, 0)]


@pytest.mark.parametrize("select", ["SELECT v FROM s ORDER BY id DESC",
                                    "SELECT v FROM (SELECT * FROM s ORDER BY id DESC) x"])
def test_defaults_and_generated_keys_follow_the_order(db, wire, select):
    tables(db, target="id INT AUTO_INCREMENT PRIMARY KEY, v INT, a INT DEFAULT 7, b INT DEFAULT 7")
    db.sql("ALTER FOREIGN TABLE t ALTER b SET DEFAULT 8")
    wire.run(f"INSERT INTO t (v) {select}")
    assert wire.statements or "(SELECT" in select
    assert [row[1:] for row in db.stored()] == [(v, 7, 8) for _, v in reversed(pairs(100))]


@pytest.mark.parametrize("timing, rows", [
    ("BEFORE INSERT ON t FOR EACH ROW", 100), ("AFTER INSERT ON t FOR EACH ROW", 100),
    ("BEFORE INSERT ON t", 1), ("AFTER INSERT ON t", 1)])
def test_triggers_fire(db, timing, rows):
    tables(db)
    db.sql("CREATE TABLE log (id int); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"
           " AS 'BEGIN INSERT INTO log VALUES (NEW.id); RETURN NEW; END';"
           f" CREATE TRIGGER note {timing} EXECUTE FUNCTION note()")
    assert db.count(COPY) == 100
    assert (db.value("SELECT count(*) FROM log"), db.stored()) == (rows, pairs(100))


@pytest.mark.parametrize("statement, reason", [
    (f"{COPY} RETURNING id", None),
    ("INSERT INTO t SELECT s.* FROM s JOIN generate_series(1, 100) n ON n = id", None),
    ("INSERT INTO t TABLE other.s", None),
    ("INSERT INTO t SELECT id, v + (random() * 0)::int FROM s", "function random()"),
    ("INSERT INTO checked TABLE s", "check option"),
])
def test_what_must_go_by_rows(db, wire, statement, reason):
    tables(db)
    db.create_server("other")
    db.import_tables("s", server="other", into="other")
    db.sql("CREATE VIEW checked AS SELECT * FROM t WHERE v > 0 WITH CHECK OPTION")
    assert not reason or reason in db.explain(statement)
    assert wire.by_rows(statement) == 100
    assert db.stored() == pairs(100)


def test_another_mapping_reads_the_source(db, wire):
    tables(db)
    role, user = db.create_role(), db.create_remote_user()
    db.sql(f"CREATE VIEW seen AS TABLE s; GRANT ALL ON seen, t TO {role};"
           f" CREATE USER MAPPING FOR {role} SERVER tidb"
           f" OPTIONS (username '{user.user}', password '{user.password}'); SET ROLE {role}")
    assert wire.by_rows("INSERT INTO t TABLE seen") == 100


@pytest.mark.parametrize("engine", ["auto", "tiflash"])
@pytest.mark.parametrize("column, value, sqlstate, match", [
    ("TINYINT", "v", "22003", 'column "v"'),
    ("INT UNSIGNED", "500 - v", "22003", 'column "v"'),
    ("DECIMAL(4, 1)", "v", "22003", "numeric field overflow"),
    ("VARCHAR(3)", "v::text", "22001", "too long"),
    ("ENUM('10', '20')", "v::text", "22", 'column "v"'),
    ("INT NOT NULL", "nullif(v, 500)", "23502", "v"),
    ("INT", "v / (id - 50)", "22012", "division by zero"),
])
def test_a_misfit_gives_its_own_error_and_no_row_stays(db, engine, column, value, sqlstate, match):
    """With TiFlash the server is not strict, and would clip the value."""
    tables(db, target=f"id INT PRIMARY KEY, v {column}")
    db.sql(f"ALTER SERVER tidb OPTIONS (engine '{engine}'); BEGIN; SAVEPOINT s")
    with fails(sqlstate, match):
        db.sql(f"INSERT INTO t SELECT id, {value} FROM s")
    db.sql("ROLLBACK TO s; COMMIT")
    assert db.stored() == []


def test_what_only_postgresql_can_store_goes_by_rows_once(db):
    tables(db, target="id INT, v VARCHAR(4)")
    plan = run_plan(db, "INSERT INTO t SELECT id, v::text || '  ' FROM s")
    assert fallback_reasons(plan)
    assert db.stored() == [(n, f"{v}  "[:4]) for n, v in pairs(100)]


@pytest.mark.parametrize("level, rows", [("READ COMMITTED", 50), ("REPEATABLE READ", 100)])
def test_isolation(db, wire, level, rows):
    tables(db)
    db.sql(f"BEGIN ISOLATION LEVEL {level}; SELECT FROM s WHERE id = 1")
    db.remote_sql("DELETE FROM s WHERE id > 50")
    assert wire.remotely(COPY) == rows
    db.sql("COMMIT")
    assert db.stored() == pairs(rows)


def test_an_upsert_under_repeatable_read_minds_other_writers(db):
    tables(db, present=[(1, 10)], on_conflict="update")
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM s WHERE id = 1")
    db.remote_sql("UPDATE t SET v = 0")
    with fails("40001"):
        db.sql(f"{COPY}; COMMIT")
    assert db.stored() == [(1, 0)]


KEYS = {
    "integer": ("k BIGINT PRIMARY KEY", lambda n: (n - 500) ** 3),
    "unsigned": ("k BIGINT UNSIGNED PRIMARY KEY", lambda n: 2 ** 64 - n),
    "text": ("k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY",
             lambda n: f"{'aBé?'[n % 4]}'\\{n}"),
    "bytes": ("k VARBINARY(9) PRIMARY KEY", lambda n: b"\xfe" + n.to_bytes(2, "little")),
    "time": ("k DATETIME(3) PRIMARY KEY",
             lambda n: datetime.datetime(2024, 1, 1) + datetime.timedelta(milliseconds=n)),
    "two columns": ("k INT, PRIMARY KEY (k, id)", lambda n: n % 3),
    "not clustered": ("k INT, PRIMARY KEY (id) NONCLUSTERED", lambda n: n),
    "none": ("k INT", lambda n: None),
}


@pytest.mark.parametrize("key, value", KEYS.values(), ids=KEYS)
def test_ranges_on_each_kind_of_key(db, wire, key, value):
    db.create_table("s", f"id INT, {key}", [(n, value(n)) for n in range(1, 1001)])
    db.create_table("t", "id INT, v INT", commit_rows=100)
    assert wire.run("INSERT INTO t SELECT id, id * 10 FROM s") == 1000
    assert 10 <= wire.statements <= 11 and not wire.has_rows
    assert db.stored() == pairs(1000)


@pytest.mark.parametrize("select, rows, ranges", [
    ("SELECT * FROM s WHERE id % 4 = 0", 250, 3),
    ("SELECT s.id, u.v FROM u JOIN s ON u.id = s.id % 10", 900, 10),
    ("SELECT s.id, u.v FROM s LEFT JOIN u USING (id)", 1000, 10),
    ("SELECT u.id, s.v FROM u LEFT JOIN s ON s.id = u.id * 200", 10, 1),
    ("SELECT * FROM s WHERE NOT EXISTS (SELECT FROM u WHERE id = s.id)", 990, 10),
    ("SELECT * FROM s WHERE id < 0", 0, 0),
])
def test_ranges_of_filters_and_joins(db, wire, select, rows, ranges):
    tables(db, 1000, "id INT, v INT", commit_rows=100)
    db.create_table("u", PAIR, pairs(10))
    assert wire.run(f"INSERT INTO t {select}") == rows
    assert ranges <= wire.statements <= ranges + 1 and not wire.has_rows
    assert db.stored() == sorted(db.sql(select))


@pytest.mark.parametrize("select", [
    "SELECT id, sum(v) FROM s GROUP BY 1", "SELECT DISTINCT * FROM s", "TABLE s LIMIT 100",
    "SELECT id, 10 * rank() OVER (ORDER BY id) FROM s", "TABLE s UNION TABLE s",
    "TABLE seen", "TABLE q", "SELECT * FROM s WHERE NOT EXISTS (SELECT FROM t WHERE id < s.id)",
    "SELECT * FROM s WHERE NOT EXISTS (SELECT FROM alias WHERE id < s.id)"])
def test_chunks_that_need_one_snapshot_go_by_rows(db, wire, select):
    tables(db, commit_rows=10)
    db.remote_sql("CREATE VIEW seen AS SELECT * FROM s WHERE NOT EXISTS (SELECT 1 FROM t)")
    db.import_tables("seen")
    for name, option in [("q", "query 'SELECT * FROM seen'"), ("alias", "table_name 'T'")]:
        db.sql(f"CREATE FOREIGN TABLE {name} (id int, v int) SERVER tidb OPTIONS ({option})")
    assert wire.by_rows(f"INSERT INTO t {select}") == 100
    assert db.stored() == pairs(100)


@pytest.mark.parametrize("engine", ["auto", "tiflash"])
@pytest.mark.parametrize("value, sqlstate", [
    ("CASE id WHEN 35 THEN 10 ELSE v END", "23505"), ("CASE id WHEN 35 THEN -1 ELSE v END", "22"),
    ("v + 0 / (id - 35)", "22012")])
def test_a_failed_range_counts_the_rows_that_stay(db, engine, value, sqlstate):
    tables(db, target="id INT PRIMARY KEY, v INT UNSIGNED UNIQUE", commit_rows=10)
    db.sql(f"ALTER SERVER tidb OPTIONS (engine '{engine}')")
    with fails(sqlstate) as failure:
        db.sql(f"INSERT INTO t SELECT id, {value} FROM s")
    stay = len(db.stored())
    assert stay in (20, 30) and db.stored() == pairs(stay) and stay in numbers(failure.detail)


@pytest.mark.parametrize("engine", ["auto", "tiflash"])
def test_a_range_that_meets_a_zero_date_says_so(db, engine):
    db.remote_sql("SET sql_mode = ''")
    db.create_table("s", "id INT PRIMARY KEY, d DATE", [(1, "0000-00-00")], engine=engine)
    db.create_table("t", PAIR, commit_rows=10)
    with fails("22008", "is made from a zero date"):
        db.sql("INSERT INTO t SELECT id, d - date '2000-01-01' FROM s")


def test_a_cancel_counts_the_ranges_that_stay(db, relay):
    def cancel():
        observer.execute(f"SELECT pg_cancel_backend({pid})")

    tables(db, commit_rows=10)
    observer, pid = db.connect(), db.local.info.backend_pid
    relay.at_commit(3, cancel)
    with fails("57014") as failure:
        db.sql(COPY)
    assert db.stored() == pairs(30) and 30 in numbers(failure.detail)


def test_a_range_is_replayed_after_a_conflict(db, wire):
    def disturb():
        db.remote_sql("INSERT INTO t VALUES (15, 0)")
        db.remote_sql("DELETE FROM t WHERE id = 15")
        db.remote_sql("DELETE FROM s WHERE id IN (16, 99)")

    tables(db, commit_rows=10)
    wire.relay.at_commit(2, disturb)
    assert wire.run(COPY) == 98
    assert db.stored() == db.stored("s") and wire.statements > 10


def test_a_source_that_is_altered_between_ranges(db, relay):
    tables(db, commit_rows=10)
    other, commits = db.connect_remote(), []

    def alter(payload):
        commits.append(payload.endswith(b"COMMIT"))
        if sum(commits) == 2 and b"BEGIN" in payload:
            other.query("ALTER TABLE s MODIFY v VARCHAR(9)")
        return payload

    relay.rewrite = alter
    with fails("40001", "altered") as failure:
        db.sql(COPY)
    assert db.stored() == pairs(20) and 20 in numbers(failure.detail)
