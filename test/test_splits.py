"""A parallel scan reads each row of any table exactly once, wherever its ranges come from."""

import datetime
import json
import random
import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from harness.remote_servers import TIDB_WITH_SPLITS

INT64_MIN, INT64_MAX, UINT64_MAX = -2**63, 2**63 - 1, 2**64 - 1
CLUSTERED = "/*T![clustered_index] CLUSTERED */"
RECORDED = json.loads(Path(__file__).with_name("recorded_splits.json").read_text())


def prefer_parallel(db):
    """Make the smallest scan worth workers."""
    db.sql("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
           " SET min_parallel_table_scan_size = 0")
    if not db.server.is_tidb:
        db.sql("ALTER SERVER tidb OPTIONS (snapshot 'none')")


def plan_nodes(db, statement, node_type, analyze=True):
    def walk(node):
        yield node
        for child in node.get("Plans", []):
            yield from walk(child)

    [explained] = db.value(f"EXPLAIN (ANALYZE {analyze}, FORMAT JSON) {statement}")
    return [node for node in walk(explained["Plan"]) if node["Node Type"] == node_type]


def parallel_scan(db, statement, analyze=True):
    """The statement's only foreign scan, which must be a parallel one."""
    [scan] = plan_nodes(db, statement, "Foreign Scan", analyze)
    assert scan["Parallel Aware"]
    return scan


def insert(db, target, rows):
    with db.remote.cursor() as cursor:
        cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join(['%s'] * len(rows[0]))})",
                           rows)


def split_regions(db, table, points):
    if points and db.server.is_tidb:
        db.remote_sql(f"SPLIT TABLE {table} BY {', '.join(['%s'] * len(points))}",
                      [as_tuple(point) for point in points])


def as_tuple(key):
    return key if isinstance(key, tuple) else (key,)


@dataclass
class Table:
    """Its key is a, or a and b, and so on. The column n numbers its rows."""

    types: list
    keys: list
    points: list  # where regions start
    primary_key: str | None = CLUSTERED
    options: str = ""

    def create(self, db, name="t"):
        names = "abc"[:len(self.types)]
        columns = [f"{column} {kind}" for column, kind in zip(names, self.types)] + ["n INT"]
        if self.primary_key is not None:
            columns.append(f"PRIMARY KEY ({', '.join(names)}) {self.primary_key}")
        db.remote_sql("SET sql_mode = 'ALLOW_INVALID_DATES'")
        db.remote_sql(f"CREATE TABLE {name} ({', '.join(columns)}) {self.options}")
        insert(db, name, [(*as_tuple(key), n) for n, key in enumerate(self.keys)])
        split_regions(db, name, self.points)
        db.import_tables(name)


def text(collation):
    return f"VARCHAR(20) CHARACTER SET {collation.partition('_')[0]} COLLATE {collation}"


NUMBERS = list(range(400))
QUARTERS = [100, 200, 300]
SPELLINGS = ["e", "E", "é", "e ", "È"]
AWKWARD = ["", "\0", "\t", " a", "'", "''", "?", "\\", "\\'", "a", "a\0", "a\t", "a b", "é", "😀"]
BYTES = [b"", b"\0", b"\0\0", b" ", b"'", b"?", b"\\", b"a", b"a ", b"\x80", b"\xff", b"\xff\xff"]
CHINESE = ["a", "B", "啊", "吧", "从", "的", "一", "丁", "中", "座", "丂"]
DATES = ["0000-00-00", "0000-01-01", "1000-01-01", "2020-00-00", "2020-01-00", "2020-01-01",
         "2020-02-29", "2020-02-31", "2020-03-01", "2021-00-05", "2021-06-01", "9999-12-31"]
MOMENTS = [f"2021-10-31 0{hour}:30:00.00000{digit}" for hour in range(3) for digit in range(4)]
DECIMALS = [Decimal(f"{sign}{10**30}.{n:020}") for sign in "+-" for n in range(20)]
EXTREMES = [INT64_MIN, INT64_MIN + 1, -1, 0, 1, INT64_MAX - 1, INT64_MAX]
UNSIGNED = [0, 1, INT64_MAX - 1, INT64_MAX, 2**63, 2**63 + 1, UINT64_MAX - 1, UINT64_MAX]
RANGE_PARTITIONS = ("PARTITION BY RANGE (a) (PARTITION low VALUES LESS THAN (150),"
                    " PARTITION gap VALUES LESS THAN (151),"
                    " PARTITION high VALUES LESS THAN MAXVALUE)")

TABLES = {
    "integer": Table(["INT"], [n - 150 for n in NUMBERS], [-100, 0, 100]),
    "int64_extremes": Table(["BIGINT"], EXTREMES, EXTREMES[1:]),
    "int64_extremes_in_one_region": Table(["BIGINT"], EXTREMES, []),
    "unsigned": Table(["BIGINT UNSIGNED"], UNSIGNED, UNSIGNED[1::2]),
    "unsigned_in_one_region": Table(["BIGINT UNSIGNED"], UNSIGNED, []),
    "one_region": Table(["INT"], NUMBERS, []),
    "skewed": Table(["BIGINT"], NUMBERS + [2**40, 2**62], [2**30, 2**50]),
    "string": Table([text("utf8mb4_bin")], AWKWARD, AWKWARD[1:]),
    "latin1": Table([text("latin1_bin")], ["a", "z", "ß", "é", "ÿ"], ["z", "é"]),
    "gbk_bin": Table([text("gbk_bin")], CHINESE, CHINESE[1:]),
    "gbk_chinese_ci": Table([text("gbk_chinese_ci")], CHINESE, CHINESE[1:]),
    "binary": Table(["VARBINARY(8)"], BYTES, BYTES[1:]),
    "decimal": Table(["DECIMAL(60, 20)"], DECIMALS, DECIMALS[3::4]),
    "date": Table(["DATE"], DATES, ["1000-01-01", "2019-01-01", "2020-02-29", "2020-12-31"]),
    "timestamp": Table(["TIMESTAMP(6)"], MOMENTS, MOMENTS[1::2]),
    "composite": Table(["INT", "INT", "INT"], [(n // 100, n // 10 % 10, n % 10) for n in NUMBERS],
                       [(0, 5, 5), (0, 5, 7), (0, 8, 0), (1, 0, 0), (3, 2, 1)]),
    # Each region starts with another spelling of what the collation takes for one value.
    "composite_case_insensitive": Table(
        [text("utf8mb4_general_ci"), "INT"],
        [(word, n) for n in range(50) for word in ("d", SPELLINGS[n % 5], "F")],
        [("e", 11), ("e", 22), ("e", 33), ("e", 44), ("f", 5)]),
    # Neither of these second columns can be compared with a literal.
    "composite_with_enum": Table(["INT", "ENUM('z', 'a', 'm')"],
                                 [(n, label) for n in range(9) for label in "zam"],
                                 [(2, "a"), (2, "m"), (5, "z")]),
    "composite_with_float": Table(["INT", "FLOAT"], [(n // 10, n / 7) for n in NUMBERS],
                                  [(3, 5), (20, 29)]),
    "no_key": Table(["INT"], [7] * 400, QUARTERS, primary_key=None),
    "nonclustered": Table(["VARCHAR(9)"], [str(n) for n in NUMBERS], QUARTERS,
                          primary_key="/*T![clustered_index] NONCLUSTERED */"),
    "range_partitions": Table(["INT"], [n for n in NUMBERS if n != 150], QUARTERS,
                              options=RANGE_PARTITIONS),
    "hash_partitions": Table(["INT"], NUMBERS, QUARTERS,
                             options="PARTITION BY HASH (a) PARTITIONS 3"),
    "partitions_without_key": Table(["INT"], NUMBERS, QUARTERS, primary_key=None,
                                    options="PARTITION BY HASH (a) PARTITIONS 3"),
}


def splits(db, table="t"):
    """The source, and the clauses."""
    rows = db.sql("SELECT split, source, clause FROM tidb_fdw_splits(%s)", [table])
    assert [number for number, _, _ in rows] == list(range(1, len(rows) + 1))
    [source] = {source for _, source, _ in rows}
    return source, [clause for _, _, clause in rows]


def assert_read_once(db, count, table="t"):
    statement = f"SELECT n FROM {table}"
    # MariaDB has no hidden row id to split by.
    if db.server.is_tidb or db.remote_sql(f"SHOW INDEX FROM {table}"):
        parallel_scan(db, statement, analyze=False)
    assert sorted(db.sql(statement)) == [(n,) for n in range(count)], splits(db, table)


@pytest.fixture
def prototype(extra_server, db_on):
    """A database on the server that has SHOW TABLE SPLITS."""
    db = db_on(extra_server(TIDB_WITH_SPLITS))
    prefer_parallel(db)
    return db


@pytest.mark.parametrize("kind", TABLES)
def test_each_row_is_read_once(db, kind):
    prefer_parallel(db)
    TABLES[kind].create(db)
    assert_read_once(db, len(TABLES[kind].keys))
    if db.server.is_tidb:
        assert len(splits(db)[1]) > 1


@pytest.mark.tidb_only
@pytest.mark.parametrize("definition", [
    "(a BIGINT PRIMARY KEY AUTO_RANDOM, n INT) PRE_SPLIT_REGIONS = 2",
    "(a BIGINT UNSIGNED PRIMARY KEY AUTO_RANDOM, n INT) PRE_SPLIT_REGIONS = 2",
    "(n INT) SHARD_ROW_ID_BITS = 4 PRE_SPLIT_REGIONS = 2",
])
def test_scattered_keys_are_read_once(db, definition):
    prefer_parallel(db)
    db.remote_sql(f"CREATE TABLE t {definition}")
    for start in NUMBERS[::10]:  # each transaction takes a shard of its own
        insert(db, "t (n)", [(n,) for n in range(start, start + 10)])
    db.import_tables()
    assert_read_once(db, len(NUMBERS))
    assert "REGIONS" in splits(db)[0]


@pytest.mark.tidb_only
def test_regions_that_start_with_a_zero_date_are_read_once(db):
    prefer_parallel(db)
    Table(["INT", "DATE"], [(n, date) for n in range(4) for date in DATES],
          [(1, "2019-01-01"), (1, "2020-03-01"), (2, "0000-00-00"), (3, "2020-12-31")]).create(db)
    assert_read_once(db, 4 * len(DATES))


def test_empty_table(db):
    prefer_parallel(db)
    TABLES["integer"].create(db)
    db.sql("PREPARE scan AS SELECT n FROM t")
    parallel_scan(db, "EXECUTE scan")  # an empty table would not get this plan
    db.remote_sql("DELETE FROM t")
    assert parallel_scan(db, "EXECUTE scan")["Remote Rows"] == 0
    assert splits(db) == ("one range", [None])


def test_view_is_one_range_even_in_a_parallel_append(db):
    prefer_parallel(db)
    TABLES["integer"].create(db)
    db.remote_sql("CREATE VIEW v AS SELECT n + 400 AS n FROM t")
    db.import_tables("v")
    assert splits(db, "v") == ("one range", [None])

    both = "SELECT n FROM (SELECT n::bigint FROM t UNION ALL SELECT n FROM v) u"
    [view] = [scan for scan in plan_nodes(db, both, "Foreign Scan") if scan["Alias"] == "v"]
    assert (view["Parallel Aware"], view["Split Source"], view["Ranges"]) == (True, "one range", 1)
    assert sorted(db.sql(both)) == [(n,) for n in range(800)]


# Few distinct values, so that bounds often share their first columns.
RANDOM_VALUES = {
    "TINYINT": lambda rng: rng.choice([-128, -1, 0, 1, 127]),
    "BIGINT": lambda rng: rng.choice([*EXTREMES, rng.randint(INT64_MIN, INT64_MAX)]),
    "BIGINT UNSIGNED": lambda rng: rng.choice([*UNSIGNED, rng.randint(0, UINT64_MAX)]),
    "DECIMAL(60, 20)": lambda rng: rng.choice(DECIMALS),
    "VARBINARY(8)": lambda rng: rng.choice(BYTES),
    "DATETIME(6)": lambda rng: datetime.datetime(2020, 1, rng.randint(1, 3), 0, 0, 0,
                                                 rng.randint(0, 3)),
    text("utf8mb4_bin"): lambda rng: rng.choice(AWKWARD) + rng.choice(["", " ", "x"]),
    text("utf8mb4_general_ci"): lambda rng: rng.choice(SPELLINGS + AWKWARD),
    text("utf8mb4_unicode_ci"): lambda rng: rng.choice(SPELLINGS + AWKWARD + ["ß", "ss"]),
    text("gbk_chinese_ci"): lambda rng: rng.choice(CHINESE + ["A", "b", "a "]),
}


def create_random_table(db, name, seed):
    """Return its values of n, sorted."""
    rng = random.Random(seed)
    types = rng.choices(list(RANDOM_VALUES), k=rng.randint(1, 3))
    keys = [tuple(RANDOM_VALUES[kind](rng) for kind in types) for _ in range(150)]
    Table(types, keys[:1], []).create(db, name)

    # Only the server knows which keys are equal.
    db.remote_sql(f"INSERT IGNORE INTO {name} VALUES {', '.join(['%s'] * 120)}",
                  [(*key, n) for n, key in enumerate(keys[1:121], start=1)])
    # One at a time, since equal points in one SPLIT leave a region that covers nothing.
    for point in rng.sample(keys, rng.randint(0, 12)):
        split_regions(db, name, [point])
    return sorted(db.remote_sql(f"SELECT n FROM {name}"))


def test_random_keys_and_split_points(db):
    prefer_parallel(db)
    for seed in range(20):
        table = f"seed_{seed}"
        expected = create_random_table(db, table, seed)
        parallel_scan(db, f"SELECT n FROM {table}", analyze=False)
        assert sorted(db.sql(f"SELECT n FROM {table}")) == expected, (seed, splits(db, table))


@pytest.mark.parametrize("table, source", [
    pytest.param(Table(["INT"], NUMBERS, NUMBERS[10::10]), "TABLESAMPLE REGIONS",
                 marks=pytest.mark.tidb_only),
    pytest.param(Table(["INT"], NUMBERS, QUARTERS), "TABLESAMPLE REGIONS, key steps",
                 marks=pytest.mark.tidb_only),
    (Table(["INT"], NUMBERS, []), "key steps"),
    (Table(["VARCHAR(9)"], [str(n) for n in NUMBERS], []), "one range"),
])
def test_function_and_explain_agree_on_the_source(db, table, source):
    prefer_parallel(db)
    table.create(db)
    shown_source, clauses = splits(db)
    scan = parallel_scan(db, "SELECT n FROM t")
    assert shown_source == scan["Split Source"] == source
    assert parallel_scan(db, "SELECT n FROM t", analyze=False)["Split Source"] == source
    assert (scan["Ranges"], scan["Remote Rows"]) == (len(clauses), len(NUMBERS))

    parts = [db.remote_sql(f"SELECT n FROM t WHERE {clause or 'TRUE'}") for clause in clauses]
    assert sorted(n for part in parts for n, in part) == NUMBERS
    assert max(map(len, parts)) <= 2 * len(NUMBERS) / len(parts)


@pytest.mark.tidb_only
def test_ranges_follow_the_regions(db):
    Table(["VARCHAR(9)"], list("abcdefgh"), ["c", "f"]).create(db)
    assert [db.remote_sql(f"SELECT MIN(a), MAX(a) FROM t WHERE {clause}")
            for clause in splits(db)[1]] == [[("a", "b")], [("c", "e")], [("f", "h")]]


@pytest.mark.tidb_only
def test_excluded_regions_are_not_read(db):
    prefer_parallel(db)
    db.sql("SET max_parallel_workers_per_gather = 1")
    Table(["INT"], NUMBERS, NUMBERS[5::5]).create(db)
    whole = parallel_scan(db, "SELECT a FROM t")
    part = parallel_scan(db, "SELECT a FROM t WHERE a >= 100 AND a < 200")
    assert (whole["Ranges"], whole["Remote Rows"]) == (80, 400)
    assert part["Ranges"] <= 21
    assert part["Remote Rows"] == 100
    assert part["Remote Bytes"] * 4 == whole["Remote Bytes"] > 0


def test_filters_combine_with_ranges(db):
    prefer_parallel(db)
    Table(["INT"], NUMBERS, QUARTERS).create(db)
    db.sql("CREATE TABLE copy AS SELECT * FROM t")
    for condition in ["a >= 100", "a > 100 AND a <= 300", "a < 50 OR a > 350", "a <> 200",
                      "a < 50 OR n > 350", "a % 2 = 0", "a > 1000", "a IN (0, 100, 101, 399)"]:
        expected = sorted(db.sql(f"SELECT n FROM copy WHERE {condition}"))
        assert sorted(db.sql(f"SELECT n FROM t WHERE {condition}")) == expected, condition
    assert parallel_scan(db, "SELECT n FROM t WHERE a < 50 OR n > 350")["Remote Rows"] == 99


@pytest.mark.parametrize("kind", ["integer", "int64_extremes", "unsigned", "string", "no_key",
                                  "composite_case_insensitive", "range_partitions",
                                  "partitions_without_key"])
def test_prototype_splits_read_each_row_once(prototype, kind):
    """The list omits a region that starts at INT64_MAX, as one of int64_extremes does."""
    TABLES[kind].create(prototype)
    source, clauses = splits(prototype)
    scan = parallel_scan(prototype, "SELECT n FROM t")
    assert source == scan["Split Source"] == "SHOW TABLE SPLITS"
    assert scan["Ranges"] == len(clauses) == len(prototype.remote_sql("SHOW TABLE t SPLITS"))
    assert_read_once(prototype, len(TABLES[kind].keys))


@pytest.mark.parametrize("options", ["", "PARTITION BY HASH (a) PARTITIONS 3"])
def test_prototype_doubles_no_rows(prototype, options):
    """Only a plain table scan obeys TABLESPLIT, and each of these invites another plan."""
    db = prototype
    Table(["INT", "INT"], [(n, n) for n in NUMBERS], [(n, 0) for n in QUARTERS],
          options=options).create(db)
    db.remote_sql("CREATE INDEX by_n ON t (n)")
    db.sql("CREATE TABLE copy AS SELECT * FROM t")
    # The children of an Append are split even where an index would serve.
    db.sql("CREATE VIEW twice AS SELECT * FROM t UNION ALL SELECT * FROM t")
    db.sql("SET enable_parallel_append = off")
    for statement in ["SELECT 1 FROM {}", "SELECT n FROM {}", "SELECT max(a # 0) FROM {}",
                      "SELECT a FROM {} ORDER BY a # 0", "SELECT n FROM {} WHERE n > 5",
                      "SELECT a FROM {} WHERE n IN (7, 250)", "SELECT n FROM {} WHERE n = 7",
                      "SELECT n FROM {} WHERE (a = 7 AND b = 7) OR (a = 250 AND b = 250)"]:
        expected = db.sql(statement.format("(TABLE copy UNION ALL TABLE copy) c"))
        assert sorted(db.sql(statement.format("twice"))) == sorted(expected), statement
        scans = plan_nodes(db, statement.format("twice"), "Foreign Scan", analyze=False)
        assert {scan["Split Source"] for scan in scans} == {"SHOW TABLE SPLITS"}, statement


def test_prototype_doubles_no_rows_from_its_plan_cache(prototype):
    TABLES["integer"].create(prototype)
    prototype.remote_sql("SET GLOBAL tidb_enable_non_prepared_plan_cache = ON")
    try:
        prototype.sql("ALTER SERVER tidb OPTIONS (connect_timeout '60')")  # to log in anew
        assert_read_once(prototype, len(NUMBERS))
    finally:
        prototype.remote_sql("SET GLOBAL tidb_enable_non_prepared_plan_cache = DEFAULT")


def test_prototype_does_not_split_a_view(prototype):
    TABLES["integer"].create(prototype)
    prototype.remote_sql("CREATE VIEW v AS SELECT n FROM t")
    prototype.import_tables("v")
    assert splits(prototype, "v") == ("one range", [None])
    assert splits(prototype)[0] == "SHOW TABLE SPLITS"


def test_prototype_lists_splits_at_the_snapshot(prototype):
    """TRUNCATE gives the table a new id, whose splits would match none of the old rows."""
    TABLES["integer"].create(prototype)
    prototype.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert_read_once(prototype, len(NUMBERS))
    prototype.remote_sql("TRUNCATE t")
    insert(prototype, "t", [(n, n) for n in range(300)])
    split_regions(prototype, "t", QUARTERS)
    assert_read_once(prototype, len(NUMBERS))
    prototype.sql("COMMIT")
    assert_read_once(prototype, 300)


def replay_splits(db, relay, rows):
    """Make any server pass for the prototype, whose list is `rows` and whose splits are empty."""
    listing = " UNION ALL ".join(
        "SELECT " + ", ".join(f"{db.remote.escape(value)} AS `{name}`"
                              for name, value in zip(RECORDED["columns"], row))
        for row in rows)
    rules = [(r"SHOW TABLE .* SPLITS", f"{listing} ORDER BY `START`"),
             (r"SELECT CONNECTION_ID\(\).*", "SELECT CONNECTION_ID(), 1, VERSION()"),
             (r"SET NAMES .*", "SET NAMES utf8mb4"),
             (r"TABLESAMPLE REGIONS\(\)", "REFUSED BY THE RELAY"),
             (r"LOW_PRIORITY ", ""),
             (r"TABLESPLIT\(.*?\)", "WHERE FALSE")]

    def rewrite(payload):
        for pattern, replacement in rules:
            payload = re.sub(pattern.encode(), replacement.encode(), payload)
        return payload

    relay.rewrite, relay.sent = rewrite, bytearray()
    prefer_parallel(db)
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable')")
    TABLES["one_region"].create(db)


@pytest.mark.parametrize("kind", RECORDED["answers"])
def test_recorded_splits(db, relay, kind):
    rows = RECORDED["answers"][kind]
    replay_splits(db, relay, rows)

    # The last END of a table or partition may stop short, and must give way to its true end.
    last_starts = {partition: start for _, start, _, partition, *_ in rows}.values()
    expected = [f"TABLESPLIT('{start}', '{start[:18] + '5f73' if start in last_starts else end}')"
                for _, start, end, *_ in rows]
    assert splits(db) == ("SHOW TABLE SPLITS", expected)

    assert parallel_scan(db, "SELECT n FROM t")["Split Source"] == "SHOW TABLE SPLITS"
    asked = re.findall(r"52592:ON[^\0]*? USE INDEX \(\) (TABLESPLIT\(.*?\))",
                       relay.sent.decode("latin-1"))
    assert sorted(asked) == sorted(expected)


@pytest.mark.parametrize("start", ["", "not hex at all, but long enough", "7480"])
def test_garbled_splits_are_not_used(db, relay, start):
    first, second, *rest = RECORDED["answers"]["integer"]
    replay_splits(db, relay, [first, [second[0], start, *second[2:]], *rest])
    assert splits(db)[0] == "key steps"
    assert_read_once(db, len(NUMBERS))


@pytest.mark.tidb_only
@pytest.mark.parametrize("key", ["PRIMARY KEY", ""])
def test_many_partitions_are_ranges(db, key):
    parts = ", ".join(f"PARTITION `p {n}` VALUES IN ({n})" for n in range(40))
    db.remote_sql(f"CREATE TABLE t (id INT, v INT {key and ', PRIMARY KEY (id, v)'})"
                  f" PARTITION BY LIST (v) ({parts})")
    rows = [(n, n % 40) for n in range(4000)]
    db.remote_sql("INSERT INTO t VALUES " + ", ".join(["%s"] * len(rows)), rows)
    db.import_tables("t")
    prefer_parallel(db)
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    assert db.sql("SELECT DISTINCT source FROM tidb_fdw_splits('t')") == [("partitions",)]

    # The ranges are those of the snapshot.
    db.remote_sql("ALTER TABLE t DROP PARTITION `p 7`")
    assert "Split Source: partitions" in db.explain("TABLE t")
    assert sorted(db.sql("TABLE t")) == rows
    assert sorted(db.sql("SELECT * FROM t WHERE id > 99")) == rows[100:]
