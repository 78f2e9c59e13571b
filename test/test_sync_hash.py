"""tidb_fdw_hash runs remotely, and gives the same value there as in PostgreSQL."""

import random

import pytest

from harness.copies import Copy, Counts

RANDOM = random.Random(1)
TEXTS = ["", " ", "a", "A ", "~", "1:a,b", "é", "\\'\"\n"]
FLOATS = [0, 1, -1.5, 0.1, *(digits * 10.0**power for power in range(-6, 14)
                             for digits in (1, -1.25, RANDOM.uniform(1, 10)))]
MOMENTS = ["1970-01-01 00:00:01", "2024-02-29 23:59:59.999999", "2038-01-01 00:00:00.5"]

# The remote type, the local one if it is not as imported, and values
COLUMNS = [
    ("TINYINT", "", [-128, 0, 127]), ("TINYINT", "boolean", [0, 1]),
    ("INT(8) ZEROFILL", "", [0, 42]), ("INT", "numeric(12,2)", [-1, 0]),
    ("BIGINT", "", [-2**63, 2**63 - 1]), ("BIGINT UNSIGNED", "", [0, 2**64 - 1]),
    ("YEAR", "", [0, 1901, 2155]), ("INT", "text", [-1, 0]),
    ("DECIMAL(9,3)", "", [0, "-0.001", "1.5", 999999]), ("DECIMAL(9,3)", "numeric", [0, "1.5"]),
    ("DECIMAL(40,30)", "", [0, "-0." + "0" * 29 + "1"]), ("DECIMAL(6,2) ZEROFILL", "", [0, "1.5"]),
    ("DECIMAL(65)", "", [0, "9" * 65]), ("DECIMAL(65,30)", "", [0, "-1.5"]),
    ("FLOAT", "", FLOATS), ("DOUBLE", "", FLOATS),
    ("CHAR(9)", "", TEXTS), ("VARCHAR(9)", "", TEXTS + ["😀"]), ("LONGTEXT", "", ["é" * 70000]),
    ("VARCHAR(9) COLLATE utf8mb4_general_ci", "", TEXTS), ("TEXT CHARACTER SET latin1", "", TEXTS),
    ("VARCHAR(9) CHARACTER SET gbk", "", ["汉字", "a"]),
    ("BINARY(3)", "", [b"", b"\xff"]), ("BLOB", "", [b"", bytes(range(256))]),
    ("BINARY(16)", "uuid", [bytes(range(240, 256))]),
    ("CHAR(36)", "uuid", ["abcdef00-0000-0000-0000-000000000001"]),
    ("BIT(1)", "", [0, 1]), ("BIT(64)", "", [0, 5, 2**64 - 1]),
    ("DATE", "", ["0001-01-01", "0999-12-31", "9999-12-31"]), ("DATE", "timestamp", ["2020-01-02"]),
    ("DATETIME", "", ["0001-01-01", "9999-12-31 23:59:59"]), ("DATETIME(6)", "", MOMENTS),
    ("TIMESTAMP(6) NULL", "", MOMENTS),
    ("TIME", "", ["-838:59:59", "00:00:00", "24:00:00"]), ("TIME(6)", "", ["-00:00:00.5"]),
    ("TIME(3)", "time", ["00:00:00", "23:59:59.999"]),
]
DOCUMENTS = ["null", "1", '"é\\n\\""', "[]", "{}", '{"b": 1, "aa": [true, {"z": null, "": 1.5}]}']


def assert_same_hashes(db, column):
    query = f"SELECT id % 1000, sum(tidb_fdw_hash({column}, id, {column})) FROM {{}} GROUP BY 1"
    plan = db.explain(query.format("t"), "VERBOSE, ANALYZE")
    assert "MD5(" in plan and "Ran Locally" not in plan, plan
    here, there = (dict(db.sql(query.format(table))) for table in ("twin", "t"))
    assert [db.value(f"SELECT {column}::text FROM twin WHERE id = {id}")
            for id in here if here[id] != there[id]] == []


def store(db, columns):
    length = max(len(values) for *_, values in columns) + 1
    db.create_table(
        "t", "id INT PRIMARY KEY" + "".join(f", c{n} {each[0]}" for n, each in enumerate(columns)),
        [(id, *(values[id] if id < len(values) else None for *_, values in columns))
         for id in range(length)])
    for n, (_, local, _) in enumerate(columns):
        if local:
            db.sql(f"ALTER FOREIGN TABLE t ALTER c{n} TYPE {local}")
    db.sql("CREATE TABLE twin AS TABLE t; SET TimeZone = 'Asia/Kathmandu'")


def test_each_type(db):
    store(db, COLUMNS)
    failures = []
    for n, (remote, local, _) in enumerate(COLUMNS):
        try:
            assert_same_hashes(db, f"c{n}")
        except AssertionError as error:
            failures.append(f"{remote} {local}: {error}")
    assert not failures, "\n".join(failures)
    assert_same_hashes(db, ", ".join(f"c{n}" for n in range(len(COLUMNS))))


@pytest.mark.tidb_only
def test_what_only_tidb_spells_alike(db):
    store(db, [("JSON", "", DOCUMENTS), ("VECTOR", "", ["[1,-2.5]", "[1e-7,0.1,3e9]", "[]"]),
               ("ENUM('b', 'é')", "", ["b", "é"]), ("SET('x', 'y')", "", ["", "x,y"]),
               ("DOUBLE", "", [5e-324, -1.25e-20, 1e20, 1.7976931348623157e308])])
    for n in range(5):
        assert_same_hashes(db, f"c{n}")


@pytest.mark.tidb_only
def test_floats_whose_digits_may_lie_halfway_between_two(db):
    rng = random.Random(1)
    doubles = [1e23, *(float(f"{rng.randrange(-99999, 99999)}e{rng.randrange(12, 25)}")
                       for _ in range(300))]
    vectors = [str([rng.randrange(2**24, 2**30) for _ in range(20)]) for _ in range(20)]
    store(db, [("DOUBLE", "", doubles), ("VECTOR", "", vectors)])
    for n in range(2):
        assert_same_hashes(db, f"c{n}")


def test_a_row_that_only_seems_to_differ_is_left_alone(db):
    db.create_table("src", "id INT PRIMARY KEY, v JSON", [(1, "[1e30,   1e-30]")])
    db.sql("ALTER FOREIGN TABLE src ALTER v TYPE jsonb;"
           "CREATE TABLE dst (LIKE src, PRIMARY KEY (id))")
    copy = Copy(db, to_remote=False)
    copy.sync()
    assert len({db.value(f"SELECT sum(tidb_fdw_hash(v)) FROM {t}") for t in ("src", "dst")}) == 2
    assert copy.sync() == Counts()
    copy.assert_equal()


def test_no_setting_hides_a_digit(db):
    db.sql("SET extra_float_digits = -5")
    assert db.value("SELECT tidb_fdw_hash('{1.001}'::real[]) <> tidb_fdw_hash('{1.002}'::real[])")


@pytest.mark.parametrize("kind, value", [("DATE", "2024-01-31"), ("DECIMAL(6,3)", "1.5")])
def test_a_keys_hash_beside_a_test_for_equality(db, kind, value):
    db.create_table("t", f"k {kind} PRIMARY KEY", [(value,)])
    db.sql("CREATE TABLE twin AS TABLE t")
    expected = db.value("SELECT tidb_fdw_key_hash(k) FROM twin")
    statement = f"SELECT k FROM t WHERE k = '{value}' AND tidb_fdw_key_hash(k) = {expected}"
    assert db.sql(statement) == db.sql("TABLE twin")
