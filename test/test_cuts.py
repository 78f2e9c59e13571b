"""A whole query's big tables are cut into ranges, which TiDB reads at the same time."""

import pytest

from harness.relay import COM_QUERY
from harness.samples import PAIR, pairs
from harness.twins import assert_one_query, run_plan

pytestmark = pytest.mark.tidb_only

TOTALS = "SELECT count(*), sum(v) FROM t"


@pytest.fixture
def db(db):
    db.sql("SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 0")
    return db


def branches(db, statement):
    return db.explain(statement).count("SELECT * FROM")


@pytest.mark.parametrize("columns", [PAIR, "id INT, v INT", "id BIGINT UNSIGNED PRIMARY KEY, v INT",
                                     "id INT, v INT, PRIMARY KEY (id, v) CLUSTERED"])
def test_each_row_is_read_once(db, columns):
    db.create_table("t", columns, pairs(100))
    assert branches(db, TOTALS) == 4
    assert_one_query(run_plan(db, TOTALS))
    assert db.sql(TOTALS) == [(100, 50500)]


def test_streams_give_the_number_of_ranges(db):
    db.create_table("t", PAIR, pairs(100), streams=2)
    assert branches(db, TOTALS) == 2
    db.sql("SET tidb_fdw.streams = 1")
    assert branches(db, TOTALS) == 0


def test_what_is_left_whole(db):
    db.create_table("t", PAIR, pairs(100))
    assert branches(db, f"{TOTALS} WHERE id BETWEEN 5 AND 9") == 0
    db.sql("RESET min_parallel_table_scan_size")
    assert branches(db, TOTALS) == 0


def test_a_table_of_several_regions_is_left_to_tidb(db, relay):
    db.create_table("t", PAIR, pairs(100))
    db.remote_sql("SPLIT TABLE t BY (50)")
    relay.sent = bytearray()
    assert [branches(db, TOTALS) for _ in range(3)] == [0, 0, 0]
    assert relay.sent.count(b"TABLESAMPLE") == 1


def test_a_partitioned_table_is_not_sampled(db, relay):
    db.remote_sql(f"CREATE TABLE t ({PAIR}) PARTITION BY HASH (id) PARTITIONS 3")
    db.remote_sql("INSERT INTO t VALUES (1, 10), (2, 20)")
    db.import_tables("t")
    relay.sent = bytearray()
    assert db.sql(TOTALS) == [(2, 30)]
    assert b"EXPLAIN SELECT /*+" in relay.sent and b"TABLESAMPLE" not in relay.sent


def test_a_transaction_sees_its_own_rows(db):
    db.create_table("t", PAIR, pairs(100))
    db.sql("BEGIN; INSERT INTO t VALUES (-5, 1), (500, 2); DELETE FROM t WHERE id = 50")
    assert branches(db, TOTALS) == 4
    assert db.sql(TOTALS) == [(101, 50003)]


def test_a_key_that_has_become_nullable(db):
    db.create_table("t", PAIR, pairs(100))
    db.sql(f"PREPARE totals AS {TOTALS}; EXECUTE totals")
    db.remote_sql("CREATE TABLE new (id INT, v INT)")
    db.remote_sql("INSERT INTO new SELECT NULLIF(id, 7), v FROM t")
    db.remote_sql("RENAME TABLE t TO old, new TO t")
    assert db.sql("EXECUTE totals") == [(100, 50500)]


def test_long_labels_are_not_cut_short(db):
    db.create_table("t", "id INT PRIMARY KEY, e ENUM('b', 'été 😀'), s SET('x', 'yy')",
                    [(n, 1 + n % 2, n % 4) for n in range(40)])
    statement = "SELECT e, s, count(*) FROM t GROUP BY 1, 2"
    assert branches(db, statement) == 4
    assert sorted(db.sql(statement)) == [("b", "", 10), ("b", "yy", 10), ("été 😀", "x", 10),
                                         ("été 😀", "x,yy", 10)]


def test_a_rollup(db):
    db.create_table("t", PAIR, pairs(100))
    db.create_table("sums", PAIR)
    statement = "INSERT INTO sums SELECT id % 2, sum(v) FROM t GROUP BY 1"
    assert branches(db, statement) == 4
    assert db.count(statement) == 2
    assert db.stored("sums") == [(0, 25500), (1, 25000)]


def test_a_query_that_needs_no_cut_is_explained_once(db, relay):
    db.create_table("t", PAIR, pairs(100))
    relay.sent = bytearray()
    for low in (5, 6, 7):
        assert db.value(f"SELECT count(*) FROM t WHERE id >= {low}") == 101 - low
    assert relay.sent.count(b"EXPLAIN SELECT /*+") == 1


def test_cuts_that_spoil_the_joins_are_dropped(db, relay):
    def rewrite(payload):
        """Have the plan with cuts be that of a huge join."""
        if b"EXPLAIN" in payload and b"UNION ALL" in payload:
            return COM_QUERY + b"SELECT 'HashJoin_1' AS id, 1e9 AS estRows"
        return payload

    db.create_table("t", PAIR, pairs(100))
    statement = "SELECT count(*) FROM t a JOIN t b USING (v)"
    assert branches(db, statement) == 8
    relay.rewrite = rewrite
    assert branches(db, statement) == 0
    assert db.sql(statement) == [(100,)]
