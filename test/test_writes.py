"""Each kind of write stores just what it was given, or fails and stores nothing."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import date
from decimal import Decimal

import pytest

from harness.outcomes import fails
from harness.samples import LOCAL, PAIR, pairs, series


# INSERT and COPY

def test_insert_and_copy(db):
    db.create_table("t", PAIR)
    for count in (0, 1, 2, 99, 100, 101, 2500):
        for write in (lambda: db.count(f"INSERT INTO t {series(count)}"),
                      lambda: db.copy("t", pairs(count))):
            assert write() == count
            assert db.stored() == pairs(count)
            db.remote_sql("DELETE FROM t")


@pytest.mark.parametrize("way", ["insert", "copy"])
def test_rows_are_buffered(db, relay, way):
    db.create_table("t", PAIR)
    before = relay.round_trips
    db.copy("t", pairs(5000)) if way == "copy" else db.sql(f"INSERT INTO t {series(5000)}")
    assert relay.round_trips - before < 50
    assert db.stored() == pairs(5000)


@pytest.mark.tidb_only
@pytest.mark.parametrize("version, loads, prepares", [
    ("8.0.11-TiDB-v7.5.1", False, False), ("8.0.11-TiDB-v8.0.0", True, False),
    ("8.0.11-TiDB-v8.1.0", True, True), ("5.7.99", False, False)])
def test_an_older_tidb_gets_only_what_is_safe_there(db, relay, version, loads, prepares):
    """Its LOAD DATA would ignore ROLLBACK, and its cached plans would not hold off DDL."""
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    relay.rewrite = lambda packet: packet.replace(b"VERSION()", f"'{version}'".encode())
    db.create_table("t", PAIR)
    relay.sent = bytearray()
    db.copy("t", pairs(300))
    assert (b"LOAD DATA" in relay.sent) == loads
    assert bool(re.search(rb"\x16/\*[^*]*\*/ SELECT \* FROM", relay.sent)) == prepares
    assert db.stored() == pairs(300)


def test_a_server_that_refuses_load_data_is_asked_once(db, relay):
    def refuse(packet):
        if b"*/ LOAD DATA" not in packet:
            return None
        refused.append(packet)
        return b"\xff" + (1148).to_bytes(2, "little") + b"#42000not allowed"

    refused = []
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    db.create_table("t", PAIR)
    relay.answer = refuse
    db.copy("t", pairs(600)[:300])
    db.copy("t", pairs(600)[300:])
    assert (len(refused), db.stored()) == (1, pairs(600))


def test_wide_rows_outgrow_a_packet(db):
    """Together they pass max_allowed_packet, and are too few to be cut up by count."""
    db.create_table("t", "id INT PRIMARY KEY, v LONGTEXT")
    db.sql("INSERT INTO t " + series(70, "n, repeat('x', 1000000)"))
    assert db.stored(columns="COUNT(*), SUM(LENGTH(v))") == [(70, 70_000_000)]


def test_names_and_layout_may_differ(db, size):
    db.remote_sql("CREATE TABLE `a ``b` (`the ``v` INT, x INT DEFAULT 7, `key` INT PRIMARY KEY)")
    db.sql("CREATE FOREIGN TABLE t (gone int, id int OPTIONS (column_name 'key'),"
           " v int OPTIONS (column_name 'the `v')) SERVER tidb OPTIONS (table_name 'a `b');"
           " ALTER FOREIGN TABLE t DROP gone")
    db.sql(f"INSERT INTO t {series(size)}")
    db.sql(f"UPDATE t SET v = v + 1 WHERE {LOCAL}; DELETE FROM t WHERE id = 1 AND {LOCAL}")
    assert db.stored("`a ``b`") == [(v + 1, 7, id) for id, v in pairs(size)[1:]]


@pytest.mark.parametrize("repeated", ["3", "1000"], ids=["in the input", "in the table"])
def test_a_duplicate_fails_the_whole_insert(db, size, repeated):
    db.create_table("t", PAIR, [(1000, 0)])
    with fails("23505", f"'{repeated}'"):
        db.sql(f"INSERT INTO t {series(size)} UNION ALL SELECT {repeated}, 1")
    with fails("23505", f"'{repeated}'"):
        db.copy("t", [*pairs(size), (repeated, 1)])
    assert db.stored() == [(1000, 0)]


def test_remote_constraints(db, size):
    """TiDB's LOAD DATA would not check them."""
    db.create_table("parent", PAIR, pairs(size - 1))
    db.create_table("t", "id INT PRIMARY KEY, v INT, FOREIGN KEY (id) REFERENCES parent (id)")
    with fails("23503"):
        db.sql(f"INSERT INTO t {series(size)}")
    assert db.stored() == []
    db.sql(f"INSERT INTO t {series(size - 1)}")
    with fails("23503"):
        db.sql("DELETE FROM parent")
    assert db.stored("parent") == pairs(size - 1)


def test_a_row_for_no_remote_partition(db, size):
    db.remote_sql(f"CREATE TABLE t ({PAIR}) PARTITION BY RANGE (id)"
                  f" (PARTITION p VALUES LESS THAN ({size}))")
    db.import_tables()
    with fails(match="partition"):
        db.sql(f"INSERT INTO t {series(size)}")
    assert db.stored() == []


@pytest.fixture
def parted(db):
    """Two foreign partitions with their columns in different orders, and a local one."""
    db.create_table("zero", "id INT PRIMARY KEY, part INT")
    db.create_table("one", "part INT, id INT PRIMARY KEY")
    db.sql("CREATE TABLE p (id int, part int) PARTITION BY LIST (part);"
           " ALTER TABLE p ATTACH PARTITION zero FOR VALUES IN (0);"
           " ALTER TABLE p ATTACH PARTITION one FOR VALUES IN (1);"
           " CREATE TABLE two PARTITION OF p FOR VALUES IN (2)")
    return db


@pytest.mark.parametrize("way", ["insert", "copy"])
def test_partition_routing(parted, size, way):
    db, rows = parted, [(n, n % 3) for n in range(1, 3 * size + 1)]
    assert len(rows) == (db.copy("p", rows) if way == "copy"
                         else db.count(f"INSERT INTO p {series(len(rows), 'n, n % 3')}"))
    assert db.stored("zero") == rows[2::3]
    assert db.stored("one", "id, part") == rows[0::3]
    assert db.sql("SELECT * FROM two ORDER BY 1") == rows[1::3]


def test_changing_partitions(parted, path):
    db = parted
    assert db.sql(f"INSERT INTO p {series(6, 'n, n % 3')} RETURNING id, tableoid::regclass::text") \
        == [(n, ["zero", "one", "two"][n % 3]) for n in range(1, 7)]
    assert db.count(f"DELETE FROM p WHERE id > 3 AND {path}") == 3
    assert db.count(f"UPDATE p SET id = id + 10 WHERE {path}") == 3
    assert db.sql("SELECT * FROM p ORDER BY 1") == [(11, 1), (12, 2), (13, 0)]


def test_rows_have_no_ctid(parted):
    db = parted
    db.sql(f"INSERT INTO p {series(6, 'n, n % 3')}")
    for statement in ("DELETE FROM zero WHERE ctid NOT IN (SELECT min(ctid) FROM zero GROUP BY id)",
                      "DELETE FROM p a USING p b WHERE a.id = b.id AND a.ctid < b.ctid",
                      "SELECT ctid FROM two UNION ALL SELECT ctid FROM zero"):
        with fails("0A000", "have no ctid"):
            db.sql(statement)
    assert len(db.sql("SELECT ctid FROM p WHERE part = 2")) == 2
    assert len(db.sql("SELECT * FROM p FOR UPDATE")) == 6


def test_an_update_of_partitions_pruned_at_run_time(parted, path):
    parted.sql("INSERT INTO p VALUES (1, 0), (2, 1); SET plan_cache_mode = force_generic_plan;"
               f" PREPARE u (int) AS UPDATE p SET id = id + 10 WHERE part = $1 AND {path};"
               " EXECUTE u (1)")
    assert parted.sql("SELECT * FROM p ORDER BY 1") == [(1, 0), (12, 1)]


@pytest.mark.parametrize("option", ["ignore", "update"])
def test_a_moving_row_is_not_lost_to_a_conflict(parted, option):
    parted.sql(f"ALTER FOREIGN TABLE one OPTIONS (on_conflict '{option}');"
               " INSERT INTO p VALUES (1, 1), (1, 2)")
    with fails("23505"):
        parted.sql("UPDATE p SET part = 1 WHERE part = 2")


def test_a_row_moves_into_a_foreign_partition(parted):
    parted.sql("INSERT INTO p VALUES (1, 2); UPDATE p SET part = 1 WHERE part = 2")
    assert parted.stored("one", "id, part") == parted.sql("SELECT * FROM p") == [(1, 1)]


def test_two_writes_in_one_statement(db, size):
    db.create_table("t", PAIR, pairs(size))
    db.create_table("archive", PAIR)
    assert size == db.count("WITH gone AS (DELETE FROM t RETURNING *)"
                            " INSERT INTO archive SELECT * FROM gone")
    assert (db.stored(), db.stored("archive")) == ([], pairs(size))
    db.sql("WITH unread AS (INSERT INTO t SELECT * FROM archive) SELECT 1")
    assert db.stored() == pairs(size)


def test_a_prepared_write_takes_new_parameters(db, path):
    db.create_table("t", PAIR)
    db.sql("SET plan_cache_mode = force_generic_plan;"
           " PREPARE i (int, int) AS INSERT INTO t VALUES ($1, $2);"
           f" PREPARE u (int, int) AS UPDATE t SET v = $2 WHERE id = $1 AND {path};"
           f" PREPARE d (int) AS DELETE FROM t WHERE id = $1 AND {path}")
    calls = ["i (1, 1)", "i (2, NULL)", "i (3, 3)", "u (1, NULL)", "u (2, 5)", "d (3)",
             "u (NULL, 9)", "d (NULL)"]
    assert [db.count(f"EXECUTE {call}") for call in calls] == [1] * 6 + [0] * 2
    assert db.stored() == [(1, None), (2, 5)]


def test_explain_writes_nothing(db):
    db.create_table("t", PAIR, pairs(2))
    for statement in ("INSERT INTO t VALUES (3, 3)", "UPDATE t SET v = 0", "DELETE FROM t",
                      f"UPDATE t SET v = 0 WHERE {LOCAL}", f"DELETE FROM t WHERE {LOCAL}"):
        assert statement.split()[0] in db.explain(statement)
    assert db.stored() == pairs(2)


# UPDATE, DELETE and TRUNCATE

def test_update_and_delete(db, path):
    db.create_table("t", PAIR, pairs(2500))
    assert db.count(f"UPDATE t SET v = v + id WHERE id > 100 AND {path}") == 2400
    assert db.count(f"UPDATE t SET v = v WHERE id <= 7 AND {path}") == 7
    assert db.count(f"DELETE FROM t WHERE id > 1200 AND {path}") == 1300
    assert db.count(f"DELETE FROM t WHERE id < 0 AND {path}") == 0
    assert db.stored() == [(id, v + id * (id > 100)) for id, v in pairs(1200)]


@pytest.mark.parametrize("statement", ["UPDATE t SET v = v + 1", "DELETE FROM t"])
def test_changes_take_few_round_trips(db, relay, statement, path):
    db.create_table("t", PAIR, pairs(3000))
    assert ("`id` IN (?)" in db.explain(f"{statement} WHERE {path}")) == (path == LOCAL)
    trips, received = relay.round_trips, relay.bytes_down
    assert db.count(f"{statement} WHERE {path}") == 3000
    assert relay.round_trips - trips < 100
    assert path == LOCAL or relay.bytes_down - received < 15_000


def test_assignments_read_the_old_row(db, path):
    """MySQL's own rule is that each sees those before it."""
    db.create_table("t", "id INT PRIMARY KEY, a INT, b INT", [(1, 2, 3)])
    db.sql(f"UPDATE t SET a = b, b = a WHERE {path}")
    assert db.stored() == [(1, 3, 2)]


def test_an_update_leaves_other_columns_alone(db, path):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, v INT, exact DECIMAL(6,4),"
                  " unseen INT NOT NULL)")
    db.remote_sql("INSERT INTO t VALUES (1, 1, 1.2345, 7), (2, 2, 2.3456, 8)")
    db.sql("CREATE FOREIGN TABLE t (id int, v int, exact numeric(6,1)) SERVER tidb")
    db.sql(f"UPDATE t SET v = -v WHERE {path}")
    assert db.stored() == [(1, -1, Decimal("1.2345"), 7), (2, -2, Decimal("2.3456"), 8)]


def test_a_change_filters_as_postgresql_does(db, path):
    db.create_table("t", "id INT PRIMARY KEY, s VARCHAR(5) COLLATE utf8mb4_general_ci",
                    [(1, "a"), (2, "A"), (3, "a "), (4, "á")])
    assert db.count(f"UPDATE t SET s = 'b' WHERE s = 'A' AND {path}") == 1
    assert db.count(f"DELETE FROM t WHERE s = 'a' AND {path}") == 1
    assert db.stored() == [(2, "b"), (3, "a "), (4, "á")]


KEYS = {
    "last": ("v INT, k INT PRIMARY KEY", "n"),
    "composite": ("j INT DEFAULT 1, v INT, k INT, PRIMARY KEY (j, k)", "n"),
    "nonclustered": ("v INT, k INT, PRIMARY KEY (k) /*T![clustered_index] NONCLUSTERED */", "n"),
    "unique": ("u INT UNIQUE, v INT, k INT NOT NULL UNIQUE", "n"),
    "unsigned": ("v INT, k BIGINT UNSIGNED PRIMARY KEY", "18446744073709551615 - n"),
    "least": ("v INT, k BIGINT PRIMARY KEY", "abs(n - 99) * 2 - (n < 99)::int - 2::numeric ^ 63"),
    "zerofill": ("j INT(4) ZEROFILL DEFAULT 1, v INT, k BIGINT ZEROFILL, PRIMARY KEY (j, k)", "n"),
    "decimal": ("v INT, k DECIMAL(40,20) PRIMARY KEY", "1e18 + n * 1e-20"),
    "float": ("v INT, k FLOAT PRIMARY KEY", "n * 0.1"),
    "double": ("v INT, k DOUBLE PRIMARY KEY", "n / 3::float8"),
    "text": ("v INT, k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY", r"'É''\' || n || ' '"),
    "prefix": ("v INT, k TEXT NOT NULL, PRIMARY KEY (k(4))", "n || repeat('x', 9)"),
    "bytes": ("v INT, k VARBINARY(8) PRIMARY KEY", "int4send(n * 255)"),
    "bits": ("v INT, k BIT(12) PRIMARY KEY", "n::bit(12)"),
    "enum": ("v INT, j INT AUTO_INCREMENT, k ENUM('2', '1'), PRIMARY KEY (j, k)", "1 + n % 2"),
    "date": ("v INT, k DATE PRIMARY KEY", "date '2024-02-01' + n"),
    "instant": ("v INT, k TIMESTAMP(6) PRIMARY KEY",
                "timestamptz '2024-11-03 06:00+00' + n * interval '1 us'"),
    "time": ("v INT, k TIME(3) PRIMARY KEY", "(n - 9) * interval '1 ms'"),
    "row id": ("v INT, k INT", "n % 2"),
}


@pytest.mark.parametrize("kind", KEYS)
def test_rows_are_found_by_key(db, kind):
    columns, key = KEYS[kind]
    if kind == "row id" and not db.server.is_tidb:
        pytest.skip("needs TiDB")
    db.create_table("t", columns)
    db.sql("SET TimeZone = 'America/New_York'")
    db.sql(f"INSERT INTO t (v, k) {series(200, f'n, {key}')}")
    before = db.stored(columns="v, k")
    assert db.count(f"UPDATE t SET v = v + 1000 WHERE v > 50 AND {LOCAL}") == 150
    assert db.count(f"UPDATE t SET v = 0 WHERE v = 1 AND {LOCAL}") == 1
    assert db.count(f"DELETE FROM t WHERE v % 2 = 1 AND {LOCAL}") == 99
    assert db.stored(columns="v, k") == [(0, before[0][1]), *(
        (v + 1000 * (v > 50), k) for v, k in before[1::2])]


def test_an_update_may_change_the_key(db, size, path):
    db.create_table("t", PAIR, pairs(size))
    assert db.count(f"UPDATE t SET id = id + 1000 WHERE {path}") == size
    with fails("23505"):
        db.sql(f"UPDATE t SET id = 1001 WHERE id > 1002 AND {path}")
    assert db.stored() == [(id + 1000, v) for id, v in pairs(size)]


def test_an_update_into_a_unique_value_is_an_error(db, size, path):
    db.create_table("t", "id INT PRIMARY KEY, v INT UNIQUE", pairs(size))
    with fails("23505"):
        db.sql(f"UPDATE t SET v = CASE id WHEN 3 THEN 10 ELSE -v END WHERE id > 1 AND {path}")
    assert db.stored() == pairs(size)


def test_columns_marked_as_key(db):
    db.create_table("t", "k INT, v INT", [(1, 1), (2, 2), (2, 3), (4, 4)])
    db.sql("ALTER FOREIGN TABLE t ALTER k OPTIONS (key 'true')")
    assert db.count(f"UPDATE t SET v = 0 WHERE v = 1 AND {LOCAL}") == 1
    assert db.count(f"DELETE FROM t WHERE v = 4 AND {LOCAL}") == 1
    for statement in ("UPDATE t SET v = 9", "DELETE FROM t"):
        with fails("21000", "key"):
            db.sql(f"{statement} WHERE v <= 2 AND {LOCAL}")
    assert db.sql("SELECT * FROM t ORDER BY 2") == [(1, 0), (2, 2), (2, 3)]


@pytest.mark.parametrize("chunk", [0, 10])
@pytest.mark.parametrize("charset", ["utf8mb4 COLLATE utf8mb4_general_ci", "latin1", "gbk"])
def test_marked_keys_that_are_equal_only_under_their_collation(db, chunk, charset):
    rows = list(enumerate(["a", "A", "a ", "é"], 1))
    db.create_table("t", f"v INT, k VARCHAR(2) CHARACTER SET {charset}", rows, commit_rows=chunk)
    db.sql("ALTER FOREIGN TABLE t ALTER k OPTIONS (key 'true')")
    assert db.count(f"UPDATE t SET v = v + 10 WHERE {LOCAL}") == 4
    assert db.stored() == [(v + 10, k) for v, k in rows]


@pytest.mark.parametrize("chunk", [0, 10])
def test_rows_that_share_a_marked_key_do_not_get_each_others_values(db, chunk):
    db.create_table("t", "v INT, k INT", [(1, 7), (2, 7)], commit_rows=chunk)
    db.sql("ALTER FOREIGN TABLE t ALTER k OPTIONS (key 'true')")
    with fails("21000", "key"):
        db.sql(f"UPDATE t SET v = v + 10 WHERE {LOCAL}")
    assert db.stored() == [(1, 7), (2, 7)]


@pytest.mark.parametrize("chunk, condition", [(0, LOCAL), (5, LOCAL), (5, "TRUE")])
def test_a_marked_key_that_is_null_is_not_passed_over(db, chunk, condition):
    """The repeated key makes up for it in the count of rows."""
    db.create_table("t", "v INT, k INT", [(1, None), (2, 2), (3, 2)], commit_rows=chunk)
    db.sql("ALTER FOREIGN TABLE t ALTER k OPTIONS (key 'true')")
    with fails("22004", "key"):
        db.sql(f"UPDATE t SET v = v + 10 WHERE v < 3 AND {condition}")
    assert db.stored(columns="v") == [(1,), (2,), (3,)]


@pytest.mark.tidb_only
@pytest.mark.parametrize("chunk", [0, 2])
def test_json_is_no_key(db, chunk):
    """Its text, as a literal, would find the row that holds that text as a string."""
    rows = [("7", 1), ('"7"', 2)]
    db.create_table("t", "k JSON, v INT", rows, commit_rows=chunk)
    db.sql("ALTER FOREIGN TABLE t ALTER k OPTIONS (key 'true')")
    for write in ("UPDATE t SET v = 0", "DELETE FROM t"):
        with fails("0A000", match='column "k"'):
            db.sql(f"{write} WHERE v = 1 AND {LOCAL}")
    assert db.count("INSERT INTO t VALUES ('[]', 3) ON CONFLICT DO NOTHING") == 1
    assert sorted(db.stored()) == sorted([*rows, ("[]", 3)])


def test_a_key_that_the_foreign_table_leaves_out(db):
    db.remote_sql("CREATE TABLE t (a INT, b INT, v INT, PRIMARY KEY (a, b))")
    db.remote_sql("INSERT INTO t VALUES (1, 1, 1), (1, 2, 2)")
    db.sql("CREATE FOREIGN TABLE t (a int, v int) SERVER tidb")
    assert db.count(f"DELETE FROM t WHERE v = 1 AND {LOCAL}") == 1
    assert db.stored() == [(1, 2, 2)]


def test_no_key_is_a_clear_error(db):
    """Row ids may repeat across partitions."""
    db.remote_sql("CREATE TABLE t (k INT UNIQUE, v INT) PARTITION BY HASH (k) PARTITIONS 2")
    db.import_tables()
    db.sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    for statement in ("UPDATE t SET v = 9", "DELETE FROM t"):
        with fails(match="key"):
            db.sql(f"{statement} WHERE {LOCAL}")
    assert db.count("DELETE FROM t WHERE k = 1") == 1
    assert db.stored() == [(2, 2)]


@pytest.mark.parametrize("rows", [3, 3000])
def test_a_join_that_matches_a_row_twice_changes_it_once(db, rows):
    db.create_table("t", PAIR, pairs(rows))
    db.sql(f"CREATE TABLE twice (id) AS {series(2 * rows, f'n % {rows} + 1')}")
    assert db.count("UPDATE t SET v = v + 1 FROM twice WHERE twice.id = t.id") == rows
    assert db.stored() == [(id, v + 1) for id, v in pairs(rows)]
    assert sorted(db.sql("DELETE FROM t USING twice WHERE twice.id = t.id AND t.id < 3"
                         " RETURNING t.id")) == [(1,), (2,)]
    assert db.count("DELETE FROM t USING twice WHERE twice.id = t.id") == rows - 2
    assert db.stored() == []


@pytest.mark.parametrize("join", ["hashjoin", "mergejoin", "nestloop"])
def test_an_update_joined_to_foreign_tables(db, join):
    db.create_table("t", PAIR, pairs(150))
    db.sql("SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_nestloop = off;"
           f" SET enable_{join} = on; SET jit = off")
    assert db.count("UPDATE t SET v = o.v FROM t o WHERE o.id = t.id - 1") == 149
    assert db.stored() == [(id, max(10, v - 10)) for id, v in pairs(150)]


def test_truncate_can_be_rolled_back(db):
    db.create_table("t", PAIR, pairs(3))
    db.create_table("u", PAIR, pairs(3))
    db.sql("BEGIN; INSERT INTO u VALUES (4, 4); TRUNCATE t")
    assert db.sql("SELECT * FROM t") == []
    db.sql("ROLLBACK")
    assert db.stored() == db.stored("u") == pairs(3)
    db.sql("TRUNCATE t, u")
    assert db.stored() == db.stored("u") == []


def test_writes_can_be_forbidden(db):
    db.create_table("t", PAIR, pairs(1))
    db.sql("ALTER SERVER tidb OPTIONS (updatable 'false', truncatable 'false')")
    for statement in ("INSERT INTO t VALUES (2, 2)", "UPDATE t SET v = 0", "DELETE FROM t",
                      "TRUNCATE t"):
        with fails("55000", "does not allow"):
            db.sql(statement)
    with fails("55000", "does not allow"):
        db.copy("t", [(2, 2)])
    db.sql("ALTER FOREIGN TABLE t OPTIONS (updatable 'true'); INSERT INTO t VALUES (2, 20)")
    assert db.stored() == pairs(2)


# What the remote server fills in

DEFAULTS = r"""id INT PRIMARY KEY, n DECIMAL(5,2) DEFAULT -1.5, s VARCHAR(9) DEFAULT 'it''s \\',
    word VARCHAR(9) DEFAULT 'NULL', d DATE DEFAULT '2020-02-29', b BIT(3) DEFAULT b'101',
    e ENUM('x', 'y') NOT NULL DEFAULT 'y', nothing INT"""
DEFAULT_VALUES = (Decimal("-1.50"), "it's \\", "NULL", date(2020, 2, 29), b"\5", "y", None)


@pytest.mark.parametrize("copied", [True, False])
def test_omitted_columns_take_remote_defaults(db, size, copied):
    db.remote_sql(f"CREATE TABLE t ({DEFAULTS}, at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP)")
    db.import_tables(import_default=copied)
    db.sql(f"INSERT INTO t (id) {series(size, 'n')}")
    db.copy("t (id)", [(-n,) for n in range(size)])
    assert [(row[1:-1], row[-1].year > 2020) for row in db.stored()] \
        == [(DEFAULT_VALUES, True)] * 2 * size


def test_import_copies_constant_defaults(db, path):
    db.create_table("t", DEFAULTS)
    db.sql(f"INSERT INTO t VALUES (1{', DEFAULT' * 7}), (2, NULL, 'a', 'b', NULL, NULL, 'x', 1)")
    assert db.stored() == [(1, *DEFAULT_VALUES), (2, None, "a", "b", None, None, "x", 1)]
    db.sql(f"UPDATE t SET (n, s, word, d, b, e, nothing) = ({', '.join(['DEFAULT'] * 7)})"
           f" WHERE {path}")
    assert db.stored() == [(1, *DEFAULT_VALUES), (2, *DEFAULT_VALUES)]


def test_a_required_column_cannot_be_omitted(db, size):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, needed INT NOT NULL)")
    db.sql("CREATE FOREIGN TABLE t (id int) SERVER tidb")
    with fails("23502", "needed"):
        db.sql(f"INSERT INTO t {series(size, 'n')}")
    assert db.stored() == []


@pytest.mark.parametrize("kind", ["AUTO_INCREMENT",
                                  pytest.param("AUTO_RANDOM", marks=pytest.mark.tidb_only)])
def test_generated_keys(db, size, kind):
    db.create_table("t", f"id BIGINT PRIMARY KEY {kind}, v INT")
    db.sql(f"INSERT INTO t (v) {series(size, 'n')}; INSERT INTO t {series(size, 'NULL, -n')}")
    db.copy("t", [(None, 0)] * size)
    db.sql("INSERT INTO t DEFAULT VALUES")
    assert db.stored(columns="COUNT(*), MIN(id) > 0") == [(3 * size + 1, 1)]

    db.remote_sql("DELETE FROM t")
    # Zero is a value like any other, though MySQL takes it as a request for one.
    returned = db.sql("INSERT INTO t VALUES (NULL, 1), (0, 2), (NULL, 3), (900000, 4), (NULL, 5)"
                      " RETURNING v, id")
    assert returned == db.stored(columns="v, id")
    assert (returned[1], returned[3]) == ((2, 0), (4, 900000))


def test_remote_generated_columns(db, size, path):
    db.create_table("t", f"{PAIR}, a INT AS (v + 1) VIRTUAL, b INT AS (v * 2) STORED")
    db.sql(f"INSERT INTO t (id, v) {series(size)}")
    assert db.sql(f"UPDATE t SET v = 4 WHERE id = 1 AND {path} RETURNING *") == [(1, 4, 5, 8)]
    assert db.sql("INSERT INTO t VALUES (0, 1, DEFAULT, DEFAULT) RETURNING *") == [(0, 1, 2, 2)]
    for statement in ("INSERT INTO t VALUES (-1, 1, 5, 5)", f"UPDATE t SET b = 1 WHERE {path}"):
        with fails(match="generated"):
            db.sql(statement)
    assert db.stored()[2:] == [(id, v, v + 1, v * 2) for id, v in pairs(size)[1:]]


def test_local_defaults_and_generated_columns(db, size, path):
    db.remote_sql(f"CREATE TABLE t ({PAIR}, doubled INT)")
    db.sql("CREATE FOREIGN TABLE t (id serial, v int,"
           " doubled int GENERATED ALWAYS AS (v * 2) STORED) SERVER tidb")
    db.sql(f"INSERT INTO t (v) {series(size, 'n * 10')}; UPDATE t SET v = v + 1 WHERE {path}")
    assert db.stored() == [(id, v + 1, 2 * v + 2) for id, v in pairs(size)]


def test_an_update_of_only_a_column_that_both_sides_generate(db, path):
    db.remote_sql("CREATE TABLE t (doubled INT AS (v * 2) STORED, id INT PRIMARY KEY, v INT)")
    db.remote_sql("INSERT INTO t (id, v) VALUES (1, 10), (2, 20)")
    db.sql("CREATE FOREIGN TABLE t (id int, v int,"
           " doubled int GENERATED ALWAYS AS (v * 2) STORED) SERVER tidb")
    assert db.count(f"UPDATE t SET doubled = DEFAULT WHERE {path}") == 2
    assert db.stored() == [(20, 1, 10), (40, 2, 20)]


@pytest.mark.tidb_only
def test_do_nothing_needs_a_column_that_is_not_generated(db):
    db.create_table("t", "one INT AS (1) VIRTUAL")
    with fails(match="generated"):
        db.sql("INSERT INTO t DEFAULT VALUES ON CONFLICT DO NOTHING")


def test_returning_gives_what_was_stored(db, size, path):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(6,1), c CHAR(4), d INT DEFAULT 7)")
    db.sql("CREATE FOREIGN TABLE t (id int, n numeric, c text, d int) SERVER tidb")
    returned = db.sql("INSERT INTO t (id, n, c) " + series(size, "n, 1.26, 'a '") + " RETURNING *")
    assert returned == db.stored() == [(n, Decimal("1.3"), "a", 7) for n in range(1, size + 1)]
    returned = db.sql(f"UPDATE t SET id = -id, n = n + 0.06 WHERE {path} RETURNING *")
    assert sorted(returned) == db.stored() == [(n, Decimal("1.4"), "a", 7) for n in range(-size, 0)]
    assert sorted(db.sql(f"DELETE FROM t WHERE {path} RETURNING t.*")) == sorted(returned)


def test_returning_without_a_key(db):
    db.create_table("t", "v INT, at DATETIME DEFAULT CURRENT_TIMESTAMP")
    assert db.sql("INSERT INTO t (v) VALUES (1), (1) RETURNING v + 1") == [(2,), (2,)]
    with fails(match="key"):
        db.sql("INSERT INTO t (v) VALUES (2) RETURNING at")
    assert db.stored(columns="v") == [(1,), (1,)]


def test_returning_old_and_new(db, path):
    if db.local.info.server_version < 180000:
        pytest.skip("needs PostgreSQL 18")
    db.create_table("t", PAIR, pairs(1))
    assert db.sql(f"UPDATE t SET v = 5 WHERE {path} RETURNING old.v, new.v") == [(10, 5)]
    assert db.sql(f"DELETE FROM t WHERE {path} RETURNING old.v, new.v") == [(5, None)]


# A remote table that changes

def test_a_remote_alter_between_writes(db, size):
    def write(first, text):
        return db.count("INSERT INTO t " + series(size, f"{first} + n, '{text}'"))

    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(2))")
    db.sql("CREATE FOREIGN TABLE t (id int, s text) SERVER tidb")
    write(0, "ab")
    db.remote_sql("ALTER TABLE t MODIFY s VARCHAR(5)")
    db.remote_sql("ALTER TABLE t ADD extra INT DEFAULT 7 FIRST")
    assert write(1000, "abcde") == size
    db.remote_sql("DELETE FROM t WHERE id > 1000")
    db.remote_sql("ALTER TABLE t MODIFY s VARCHAR(3)")
    with fails("22001"):
        write(2000, "abcde")
    assert db.stored(columns="id, s, extra") == [(n, "ab", 7) for n in range(1, size + 1)]


@pytest.mark.parametrize("change", [
    ["DROP TABLE t", "CREATE TABLE t (id INT PRIMARY KEY, v YEAR)"],
    ["CREATE TABLE u (id INT PRIMARY KEY, v YEAR, w INT)", "RENAME TABLE t TO gone, u TO t"],
    ["ALTER TABLE t RENAME COLUMN v TO x", "ALTER TABLE t RENAME COLUMN y TO v"],
], ids=["dropped", "swapped", "renamed"])
def test_a_remote_table_replaced_between_writes(db, change):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, v INT, y YEAR)")
    db.sql("CREATE FOREIGN TABLE t (id int, v int) SERVER tidb")
    for id in range(3):
        db.sql(f"INSERT INTO t VALUES ({id}, 24)")
    for statement in change:
        db.remote_sql(statement)
    # The server would store 2024.
    with fails("22008"):
        db.sql("INSERT INTO t VALUES (9, 24)")


@pytest.mark.tidb_only
def test_a_write_holds_off_ddl_before_it_sends_a_row(db):
    db.create_table("t", PAIR)
    for id in range(3):
        db.sql(f"INSERT INTO t VALUES ({id}, 0)")
    db.sql("BEGIN; INSERT INTO t " + series(0))
    with ThreadPoolExecutor() as pool:
        alter = pool.submit(db.remote_sql, "ALTER TABLE t ADD w INT")
        finished = wait([alter], timeout=1.5).done
        db.sql("COMMIT")
        alter.result()
    assert not finished


def test_a_remote_key_that_is_dropped(db):
    db.create_table("t", "k INT NOT NULL, v INT, UNIQUE KEY u (k)", [(1, 1)])
    db.sql(f"UPDATE t SET v = 2 WHERE {LOCAL}")
    db.remote_sql("ALTER TABLE t DROP INDEX u")
    db.remote_sql("INSERT INTO t VALUES (1, 3)")
    db.sql(f"DO $$BEGIN DELETE FROM t WHERE v = 2 AND {LOCAL}; EXCEPTION WHEN OTHERS THEN END$$")
    assert (1, 3) in db.stored()
