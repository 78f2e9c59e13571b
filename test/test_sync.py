"""tidb_fdw_sync and tidb_fdw_verify find what differs, whatever the key, and move only that."""

import pytest

from harness.copies import Copy, Counts, call, last_job
from harness.outcomes import collect_warnings, fails
from harness.samples import PAIR, series

CASELESS = "VARCHAR(20) COLLATE utf8mb4_general_ci"


def test_first_and_later_runs(copy, db):
    copy.create(rows=3000)
    assert copy.sync(range_rows=500) == Counts(inserted=3000)
    assert last_job(db.local).ranges == 6
    copy.assert_equal()
    assert copy.sync() == Counts()

    db.sql("DELETE FROM src WHERE id IN (1, 1500); INSERT INTO src VALUES (-5, 0), (9000, NULL);"
           "UPDATE src SET v = 0 WHERE id = 77; UPDATE dst SET v = NULL WHERE id = 2999;"
           "DELETE FROM dst WHERE id = 2000; INSERT INTO dst VALUES (4000, 1)")
    assert [(key["id"], problem) for key, problem in copy.verify()] == [
        (-5, "missing"), (1, "extra"), (77, "different"), (1500, "extra"), (2000, "missing"),
        (2999, "different"), (4000, "extra"), (9000, "missing")]
    assert copy.sync(range_rows=500) == Counts(inserted=3, updated=2, deleted=3)
    copy.assert_equal()

    db.sql("DELETE FROM src")
    assert copy.sync(range_rows=500) == Counts(deleted=3000)
    assert copy.sync() == Counts()


@pytest.mark.parametrize("create", ["db.create_table", "local"])
def test_both_on_one_side(db, create):
    for name in ("src", "dst"):
        if create == "local":
            db.sql(f"CREATE TABLE {name} ({PAIR})")
        else:
            db.create_table(name, PAIR)
    db.sql(f"INSERT INTO src {series(300)}")
    copy = Copy(db, to_remote=True)
    assert copy.sync(range_rows=100) == Counts(inserted=300)
    db.sql("UPDATE src SET v = 0 WHERE id = 7; UPDATE src SET id = 400 WHERE id = 200")
    assert copy.sync(range_rows=100) == Counts(1, 1, 1)
    copy.assert_equal()


def test_a_first_run_refuses_a_target_with_rows(copy, db):
    copy.create(rows=10)
    with fails("55000", "already holds rows"):
        db.sql(call("dst", "src"))
    copy.sync()
    with fails("55000", "already holds rows"):
        db.sql(call("dst", "src"))
    db.sql("DELETE FROM dst WHERE id > 3")
    db.sql(call("dst", "src", overwrite=True))
    assert len(copy.rows("src")) == 3


def test_columns_that_do_not_match_are_named(copy, db):
    copy.create("id INT PRIMARY KEY, a INT, d DATE", "id INT PRIMARY KEY, b INT, d INT")
    db.sql("INSERT INTO src VALUES (1, 1, NULL)")
    with fails("42804") as failure:
        copy.sync()
    assert failure.detail.splitlines() == [
        'Only the target has column "b".',
        'Column "d" is of type date in the source, but integer in the target.',
        'Only the source has column "a".']
    assert copy.rows("dst") == [] and last_job(db.local) is None


@pytest.mark.parametrize("arguments, sqlstate", [
    ({"target": "src"}, "22023"), ({"target": "pg_tables"}, "42809"), ({"key": "nil"}, "42703"),
    ({"key": ""}, "22023"), ({"key": "id); DROP TABLE dst; --"}, "22023"),
    ({"range_rows": 0}, "22023"), ({"max_errors": -1}, "22023"), ({"lag": "-1 s"}, "22023"),
    ({"lag": "1 s"}, "22023"), ({"atomic": None}, "22004"),
    ({"watermark": "nil", "background": True}, "42703")])
def test_bad_arguments(db, arguments, sqlstate):
    Copy(db, to_remote=False).create(rows=1)
    with fails(sqlstate):
        db.sql(call(**arguments))
    assert last_job(db.local) is None


def test_the_checksum_sees_every_change(copy, db):
    copy.create("id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9)")
    changes = [(("a", "b"), ("A", "b")), (("a", "b"), ("a ", "b")), (("", "b"), (None, "b")),
               (("~", "b"), (None, "b")), (("a", "b"), ("b", "a")), (("ab", "c"), ("a", "bc")),
               (("a,", "b"), ("a", ",b")), ((None, "a"), ("a", None)), (("e", ""), ("é", "")),
               (("x", ""), ("y", "")), (("y", ""), ("x", ""))]
    # The last two, whose values change places, must share a cell.
    db.copy("src", [(10**9, "", ""), *((n, *old) for n, (old, _) in enumerate(changes))])
    copy.sync()
    for group in [*([n] for n in range(len(changes) - 2)), [len(changes) - 2, len(changes) - 1]]:
        for n in group:
            db.sql("UPDATE src SET a = %s, b = %s WHERE id = %s", [*changes[n][1], n])
        assert copy.verify() == [({"id": n}, "different") for n in group]
        assert copy.sync() == Counts(updated=len(group))
    copy.assert_equal()


KEYS = {
    "extreme": ("BIGINT", "BIGINT", "CASE n WHEN 1 THEN -9223372036854775808"
                " WHEN 2 THEN 9223372036854775807 ELSE n - 150 END"),
    "unsigned": ("numeric(20)", "BIGINT UNSIGNED",
                 "CASE WHEN n < 100 THEN n - 1 ELSE 18446744073709551715 - n END"),
    "small": ("smallint", "SMALLINT", "n * 218 - 32768"),
    "huge": ("numeric(65)", "DECIMAL(65)", "(n - 150) * 1e60"),
    "fraction": ("numeric(9,3)", "DECIMAL(9,3)", "n / 8.0 - 9"),
    "float": ("float8", "DOUBLE", "1.1::float8 ^ (n * 9 - 1400)"),
    "date": ("date", "DATE", "date '0001-01-01' + n * n * 40"),
    "timestamp": ("timestamp", "DATETIME(6)",
                  "timestamp '1969-12-31 23:59:59.9999' + n * interval '1 us'"),
    "instant": ("timestamptz", "TIMESTAMP(6)",
                "timestamptz '2024-11-03 04:00Z' + n * interval '61.5 s'"),
    "text": ("text", CASELESS, "chr(CASE n % 3 WHEN 0 THEN 97 WHEN 1 THEN 66 ELSE 233 END) || n"),
    "quotes": ("text", "VARCHAR(20)", r"n || E'''\\\"{,}%$1'"),
    "bytes": ("bytea", "VARBINARY(9)", "int4send(n * 256)"),
    "time": ("interval", "TIME", "(n - 150) * interval '1 hour'"),
}


@pytest.mark.parametrize("kind", KEYS)
def test_kinds_of_key(copy, db, kind):
    local, remote, value = KEYS[kind]
    copy.create_each(f"k {local} PRIMARY KEY, n INT", f"k {remote} PRIMARY KEY, n INT")
    db.sql("SET TimeZone = 'America/New_York'; SET DateStyle = 'SQL, DMY'")
    db.sql(f"INSERT INTO src {series(300, value + ', n')}")
    for statement, counts in [
            ("", Counts(inserted=300)),
            ("UPDATE dst SET n = -n WHERE n % 50 < 3; DELETE FROM dst WHERE n % 50 = 7;"
             "DELETE FROM src WHERE n % 50 = 9", Counts(6, 18, 6))]:
        db.sql(statement)
        db.sql(call(range_rows=40))
        assert db.sql("SELECT inserted, updated, deleted, rejected FROM tidb_fdw_jobs") == [counts]
        copy.assert_equal()


def test_a_crowded_first_column_is_cut_by_the_next(copy, db):
    copy.create("a INT, b INT, c VARCHAR(9), v INT, PRIMARY KEY (a, b, c)", rows=600,
                values="n / 500, least(n, 300), n, n")
    assert copy.sync(range_rows=50) == Counts(inserted=600)
    assert last_job(db.local).ranges >= 12
    db.sql("UPDATE src SET v = 0 WHERE v % 100 = 0; DELETE FROM src WHERE v % 100 = 1")
    assert copy.sync(range_rows=50) == Counts(updated=6, deleted=6)
    copy.assert_equal()


def test_uneven_keys_make_even_commits(db):
    """The keys grow denser and sparser again, and end at the last bigint."""
    copy = Copy(db, to_remote=False)
    copy.create("id BIGINT PRIMARY KEY, v INT", rows=2000, values="(n - 700)::bigint ^ 3, n")
    db.sql(f"INSERT INTO src {series(350, f'{2**63 - 351} + n, n')}")
    assert copy.sync(range_rows=100) == Counts(inserted=2350)
    commits = [rows for rows, in db.sql("SELECT count(*) FROM dst GROUP BY xmin::text")]
    assert max(commits) <= 110 and len(commits) < 40
    copy.assert_equal()


@pytest.mark.tidb_only
def test_a_slow_source_is_read_over_several_streams(db, relay):
    copy = Copy(db, to_remote=False)
    copy.create("id INT PRIMARY KEY, v TEXT", rows=6000, values="n, repeat('x', 200)")
    db.sql("ANALYZE src")
    session = db.connect()
    session.execute("SET min_parallel_table_scan_size = 0")
    relay.sent, relay.bandwidth = bytearray(), 2e5
    session.execute(call(range_rows=1500))
    assert relay.sent.count(b"TABLESAMPLE") == 4 and last_job(session).inserted == 6000


@pytest.mark.parametrize("type, keys", [
    ("timestamp", "'infinity', '-infinity', '2020-01-01'"),
    ("date", "'0044-03-15 BC', '5000000-01-01', '2020-01-01'"),
    ("numeric(9)", "'NaN', 1, 2")])
def test_keys_that_only_postgres_has(db, type, keys):
    db.sql(f"CREATE TABLE src (k {type} PRIMARY KEY, v int);"
           "CREATE TABLE dst (LIKE src INCLUDING ALL);"
           f"INSERT INTO src SELECT unnest(ARRAY[{keys}]::{type}[]), 1")
    copy = Copy(db, to_remote=False)
    assert copy.sync(range_rows=1) == Counts(inserted=3)
    db.sql("UPDATE src SET v = 2")
    assert copy.sync(range_rows=1) == Counts(updated=3)
    copy.assert_equal()


def test_a_key_that_is_spelt_otherwise_remotely(db):
    """The remote text of these keys is not PostgreSQL's, so nor would their hash be."""
    db.create_table("src", "k CHAR(36) PRIMARY KEY, v INT",
                    [(f"ABCDEF00-0000-0000-0000-{n:012}", n) for n in range(100)])
    db.sql("ALTER FOREIGN TABLE src ALTER k TYPE uuid;"
           "CREATE TABLE dst (LIKE src, PRIMARY KEY (k))")
    copy = Copy(db, to_remote=False)
    copy.sync(range_rows=10)
    assert copy.sync(range_rows=10) == Counts()
    copy.assert_equal()


def test_equal_keys_that_look_different(db):
    db.sql("CREATE TABLE src (k numeric); CREATE TABLE dst (k numeric);"
           f"INSERT INTO src {series(100, 'round(n, 2)')}; INSERT INTO dst {series(100, 'n')}")
    copy = Copy(db, to_remote=False)
    assert copy.sync(key="k", overwrite=True, range_rows=10) == Counts(updated=100)
    copy.assert_equal(key="k")


def test_a_char_key_loses_its_trailing_spaces(copy, db):
    copy.create("k VARCHAR(9), v INT", "k CHAR(9), v INT, UNIQUE (v)", rows=100,
                values="n || ' ', n")
    assert copy.sync(key="k", range_rows=10) == Counts(inserted=100)
    assert copy.sync(key="k", range_rows=10) == Counts()


@pytest.fixture(params=["remote", "citext", "collation"])
def caseless(request, db):
    """caseless(constraint) gives a Copy whose target's key k ignores case."""
    def create(constraint):
        copy = Copy(db, to_remote=request.param == "remote")
        type = {"remote": CASELESS, "citext": "citext", "collation": "text COLLATE loose"}
        copy.create("k VARCHAR(20), id INT PRIMARY KEY",
                    f"k {type[request.param]} {constraint}, id INT NOT NULL UNIQUE")
        return copy

    if request.param == "citext":
        db.sql("CREATE EXTENSION citext")
    elif request.param == "collation":
        if not db.postgres.has_icu():
            pytest.skip("needs ICU")
        db.sql("CREATE COLLATION loose"
               " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    return create


@pytest.mark.parametrize("watermark", [None, "id"])
def test_two_keys_that_the_target_holds_equal(caseless, db, watermark):
    copy = caseless("PRIMARY KEY")
    db.sql("INSERT INTO src VALUES ('a', 1), ('b', 2)")
    copy.sync(watermark=watermark)
    db.sql("INSERT INTO src VALUES ('A', 3)")
    with fails("23505", 'keys {"k": "a"} and {"k": "A"} of public.src are equal in public.dst'):
        copy.sync(watermark=watermark)
    assert copy.rows("dst") == ["(a,1)", "(b,2)"]


def test_keys_that_change_their_case(caseless, db):
    copy = caseless("PRIMARY KEY")
    db.sql("INSERT INTO src " + series(40, "'k' || n, n"))
    copy.sync()
    db.sql("UPDATE src SET k = upper(k)")
    assert copy.sync(range_rows=10) == Counts(inserted=40, deleted=40)
    copy.assert_equal()


def test_a_delete_spares_a_key_in_another_case(caseless, db):
    copy = caseless("")
    db.sql("INSERT INTO src VALUES ('a', 1), ('A', 2), ('b', 3), ('B', 4)")
    copy.sync(key="k")
    db.sql("DELETE FROM src WHERE id = 1; UPDATE src SET id = 5 WHERE id = 4")
    assert copy.sync(key="k") == Counts(updated=1, deleted=1)
    copy.assert_equal(key="k")


def test_keys_that_differ_in_trailing_spaces(db):
    copy = Copy(db, to_remote=True)
    copy.create("k VARCHAR(9) PRIMARY KEY")
    db.sql("INSERT INTO src VALUES ('a'), ('a ')")
    with fails("23505", "are equal in") as failure:
        copy.sync()
    assert '"a"' in failure.message and '"a "' in failure.message


def test_a_key_that_nothing_enforces(copy, db):
    copy.create("id INT PRIMARY KEY, a INT, b INT", rows=50, values="n, n / 10, n % 10")
    assert copy.sync(key="A, b", range_rows=7) == Counts(inserted=50)
    db.sql("INSERT INTO dst VALUES (99, 1, 1)")
    assert copy.verify(key="a, b") == [({"a": 1, "b": 1}, "extra")]
    copy.sync(key="a, b")
    copy.assert_equal(key="a, b")

    before = copy.rows("dst")
    for row, sqlstate, message in [("1, 1", "23505", "have the same key"),
                                   ("1, NULL", "22004", "null in its key"),
                                   ("NULL, 1", "22004", "null in its key")]:
        db.sql(f"DELETE FROM src WHERE id = 99; INSERT INTO src VALUES (99, {row})")
        for range_rows in (3, 1000):
            with fails(sqlstate, message):
                copy.sync(key="a, b", range_rows=range_rows)
    assert copy.rows("dst") == before


def test_the_default_key(copy, db):
    copy.create(PAIR, "id INT NOT NULL UNIQUE, v INT", rows=5)
    assert copy.sync() == Counts(inserted=5)
    db.sql("CREATE TABLE loose (id int UNIQUE, v int)")
    with fails("55000", "has no key"):
        copy.sync(target="loose")


@pytest.mark.parametrize("on_conflict, sqlstate", [("update", "23505"), ("ignore", "55000")])
def test_on_conflict_hides_no_row(db, on_conflict, sqlstate):
    db.create_table("dst", PAIR, on_conflict=on_conflict)
    db.sql("CREATE VIEW src (id, v) AS VALUES (1, 1), (1, 2)")
    with fails(sqlstate):
        db.sql(call())


def test_a_view_that_converts_and_filters(copy, db):
    copy.create(PAIR, "id VARCHAR(9) PRIMARY KEY, v DECIMAL(9,1)", rows=200)
    db.sql("CREATE VIEW shaped AS SELECT 'k' || id AS id, round(v / 7.0, 1) AS v FROM src"
           " WHERE v % 20 = 0")
    assert copy.sync("shaped", range_rows=30) == Counts(inserted=100)
    db.sql("UPDATE src SET v = v + 10 WHERE id <= 10; UPDATE src SET v = 0 WHERE id = 100")
    assert copy.sync("shaped", range_rows=30) == Counts(5, 1, 5)
    copy.assert_equal("shaped")


def test_values_that_the_target_rounds_are_moved_once(copy, db):
    copy.create("id DECIMAL(9,1) PRIMARY KEY, v DECIMAL(9,3), w INT",
                "id INT PRIMARY KEY, v DECIMAL(9,1), w VARCHAR(9)", 100, "n + 0.5, n / 8.0, n")
    assert copy.sync(range_rows=30) == Counts(inserted=100)
    assert copy.sync(range_rows=30) == Counts()
    db.sql("INSERT INTO src VALUES (1.7, 0, 0)")
    with fails("23505", "have the same key") as failure:
        copy.sync()
    assert "1.5" in failure.detail and "1.7" in failure.detail


def test_generated_and_identity_columns(copy, db):
    twice = ", twice INT GENERATED ALWAYS AS (v * 2) STORED"
    copy.create_each("id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v int" + twice, PAIR + twice)
    db.sql(f"INSERT INTO src (id, v) OVERRIDING SYSTEM VALUE {series(9, 'n * 2, n')}")
    assert copy.sync() == Counts(inserted=9)
    db.sql("UPDATE src SET v = 0 WHERE id = 4")
    assert copy.sync() == Counts(updated=1)
    copy.assert_equal()
    if not copy.to_remote:
        with fails("428C9", "GENERATED BY DEFAULT"):
            copy.sync(key="v")


def test_a_partitioned_target(copy, db):
    copy.create(rows=200)
    db.sql(f"DROP {'FOREIGN ' * copy.to_remote}TABLE dst")
    if copy.to_remote:
        db.remote_sql("DROP TABLE dst")
        db.remote_sql(f"CREATE TABLE dst ({PAIR}) PARTITION BY HASH (id) PARTITIONS 3")
        db.import_tables("dst")
    else:
        db.sql(f"CREATE TABLE dst ({PAIR}) PARTITION BY RANGE (id);"
               "CREATE TABLE low PARTITION OF dst FOR VALUES FROM (0) TO (100);"
               "CREATE TABLE rest PARTITION OF dst DEFAULT")
    copy.sync(range_rows=70)
    db.sql("UPDATE src SET id = 500 WHERE id = 5; UPDATE src SET v = 0 WHERE id IN (99, 100)")
    assert copy.sync(range_rows=70) == Counts(1, 2, 1)
    copy.assert_equal()


def test_awkward_names_and_many_columns(db):
    names = ["k1", "New", "sum", "a'b", 'c"d', "%s #", "x); --", "\\", "$1",
             *(f"c{n}" for n in range(200))]
    db.remote_sql("CREATE TABLE `s'; %` (" + ", ".join(f"`{name}` INT" for name in names) + ")")
    db.import_tables()
    source, target = '"s\'; %"', '"t""; %s"'
    db.sql(f"CREATE TABLE {target} (LIKE {source}, CHECK (k1 < 3))")
    db.sql(f"INSERT INTO {source} {series(3, ', '.join(['n'] * len(names)))}")
    statement = call(source, target, key='"a\'b", "c""d", "\\"', watermark="%s #", max_errors=1)
    db.sql(statement)
    db.sql(f"UPDATE {source} SET c199 = 0; UPDATE {source} SET \"%s #\" = 9 WHERE k1 = 2")
    db.sql(statement)
    assert db.sql(f"SELECT k1, c199 FROM {target} ORDER BY 1") == [(1, 1), (2, 0)]
    assert db.value("SELECT key FROM tidb_fdw_rejects") == {"a'b": 3, 'c"d': 3, "\\": 3}


@pytest.mark.parametrize("key", ["INT", "VARCHAR(9)"])
def test_a_later_run_moves_few_bytes(copy, db, relay, key):
    def bytes_moved():
        relay.sent, before = bytearray(), relay.bytes_down
        copy.sync()
        return len(relay.sent) + relay.bytes_down - before

    copy.create(f"id {key} PRIMARY KEY, v TEXT", rows=5000, values="n, repeat(md5(n::text), 50)")
    first = bytes_moved()
    db.sql("UPDATE src SET v = 'new' WHERE id::int % 2000 BETWEEN 100 AND 116")
    assert bytes_moved() < first / 20
    copy.assert_equal()


def test_recheck_catches_rows_that_change_meanwhile(db):
    copy = Copy(db, to_remote=False)
    copy.create(rows=20)
    db.sql("""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS
              'BEGIN UPDATE src SET v = v + 1 WHERE id = 1; RETURN NULL; END';
              CREATE TRIGGER meddle AFTER INSERT ON dst EXECUTE FUNCTION meddle()""")
    copy.sync(range_rows=10)
    assert copy.verify() == [({"id": 1}, "different")]
    db.sql("TRUNCATE dst")
    warnings = collect_warnings(db.local)
    assert copy.sync(range_rows=10, recheck=True) == Counts(inserted=20, updated=1)
    copy.assert_equal()
    assert warnings == []

    db.sql("CREATE TRIGGER again AFTER UPDATE ON dst EXECUTE FUNCTION meddle();"
           "UPDATE dst SET v = 0 WHERE id = 1")
    copy.sync(recheck=True)
    assert warnings == ["public.src was still changing after 3 rechecks\n"]
