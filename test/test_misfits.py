"""A value that its remote column cannot hold is an error that names the column."""

import pytest

from harness.outcomes import fails
from harness.samples import series

# Remote type, local type, a value that fits, and those that do not
MISFITS = [
    ("DOUBLE", "float8", "1", ["NaN", "Infinity", "-Infinity"]),
    ("FLOAT", "float8", "1", ["1e39", "1e-50"]),
    ("DECIMAL(4,2)", "numeric", "99.994", ["NaN", "Infinity", "100", "99.995", "1e80"]),
    ("DECIMAL(4,2) UNSIGNED", "numeric", "0", ["-1"]),
    ("TINYINT", "int", "127", ["128", "-129"]),
    ("MEDIUMINT UNSIGNED", "numeric", "16777215.4", ["16777215.5", "-0.5"]),
    ("BIGINT", "numeric", "-9223372036854775808", ["9223372036854775808"]),
    ("BIGINT UNSIGNED", "numeric", "0", ["-1", "18446744073709551616"]),
    ("FLOAT(5,2)", "float8", "-999.99", ["1000", "999.996"]),
    ("INT", "text", "5.", ["5.."]),
    ("DECIMAL(4,1)", "text", "0" * 90 + "1", ["1000"]),
    ("INT", "text", "12", ["12x", "", "x"]),
    ("INT NOT NULL", "int", "0", [None]),
    ("TIMESTAMP NOT NULL", "timestamptz", "2000-01-01", [None, "1969-12-31", "2110-01-01"]),
    ("VARCHAR(3)", "text", "ééé", ["abcd", "abc "]),
    ("TINYTEXT", "text", "a" * 255, ["é" * 128]),
    ("VARCHAR(3) CHARACTER SET ascii", "text", "a", ["é"]),
    ("VARCHAR(3) CHARACTER SET utf8", "text", "é", ["😀"]),
    ("VARBINARY(2)", "bytea", "ab", ["abc"]),
    ("BIT(3)", "varbit", "101", ["1111"]),
    ("ENUM('a', 'b')", "text", "a", ["c", "", "1", "0x1", "a ", "A", ","]),
    ("SET('a', 'b')", "text", "a,b", ["a,c", "1"]),
    ("DATE", "date", "9999-12-31", ["infinity", "10000-01-01", "0001-01-01 BC"]),
    ("DATE", "text", "2024-02-29", ["2023-02-29"]),
    ("DATETIME", "text", "2024-00-00 00:00:00", ["2024-01-01 25:00:00"]),
    ("DATETIME", "timestamp", "2000-01-01", ["-infinity", "9999-12-31 23:59:59.9"]),
    ("TIME", "interval", "838:59:59", ["839:00:00", "1 month", "40 days"]),
    ("YEAR", "int", "2024", ["24", "99", "1900", "2156"]),
    ("JSON", "text", "{}", ["{"]),
]


@pytest.fixture
def misfits(db):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, {})".format(
        ", ".join(f"c{n} {remote}" for n, (remote, *_) in enumerate(MISFITS))))
    db.sql("CREATE FOREIGN TABLE t (id int, {}) SERVER tidb".format(
        ", ".join(f"c{n} {local}" for n, (_, local, *_) in enumerate(MISFITS))))
    return db


def accepted_misfits(write):
    """Those that write(column, value) stores, or refuses without naming the column."""
    wrong = []
    for n, (remote_type, _, _, values) in enumerate(MISFITS):
        for value in values:
            try:
                with fails(("22", "23"), rf"\bc{n}\b"):
                    write(n, value)
            except AssertionError as error:
                wrong.append(f"{value!r} as {remote_type}: {error}")
    return "\n".join(wrong)


def test_an_inserted_misfit_names_its_column(misfits, size):
    def write(n, value):
        misfits.remote_sql("DELETE FROM t")
        misfits.copy("t", [*rows, (size, *good[:n], value, *good[n + 1:])])

    good = [value for _, _, value, _ in MISFITS]
    rows = [(id, *good) for id in range(size)]
    assert misfits.copy("t", rows) == size
    wrong = accepted_misfits(write)
    assert not wrong, wrong
    assert misfits.stored() == []


def test_an_updated_misfit_names_its_column(misfits, path):
    def write(n, value):
        literal = "NULL" if value is None else f"'{value}'"
        if path != "TRUE":  # rows that differ are sent as a list
            literal = f"CASE id WHEN 1 THEN {literal} ELSE c{n} END"
        misfits.sql(f"UPDATE t SET c{n} = {literal} WHERE {path}")

    misfits.copy("t", [(id, *(value for _, _, value, _ in MISFITS)) for id in range(3)])
    before = misfits.stored()
    wrong = accepted_misfits(write)
    assert not wrong, wrong
    assert misfits.stored() == before


def test_a_computed_misfit(db, path):
    row = (1, 24, 100, 2000, 5, 5, 1)
    db.create_table("t", "id INT PRIMARY KEY, v INT, small TINYINT, y YEAR, u BIGINT UNSIGNED,"
                    " w INT UNSIGNED, d DECIMAL(4,2) UNSIGNED", [row])
    for assignment in ("small = small + 100", "y = v", "u = u - 6", "u = -v", "w = w - 6",
                       "d = d - 2"):
        with fails("22", rf"\b{assignment.split()[0]}\b"):
            db.sql(f"UPDATE t SET {assignment} WHERE {path}")
    with fails("22003"):
        db.sql(f"UPDATE t SET v = v + 2147483647 WHERE {path}")
    assert db.stored() == [row]


@pytest.mark.tidb_only
@pytest.mark.parametrize("number", ["12345678901234567890123", "0.1234567890123456789012", "1e400"])
def test_json_numbers_that_would_change(db, size, number):
    db.create_table("t", "id INT PRIMARY KEY, doc JSON")
    rows = [(n, f'["{number}", 0.1, 18446744073709551615]') for n in range(size)]
    with fails("22", r"\bdoc\b"):
        db.copy("t", [*rows, (size, f'{{"a": [{number}]}}')])
    assert db.copy("t", rows) == size


def nested(depth, inner=""):
    return "[" * depth + inner + "]" * depth


@pytest.mark.tidb_only
@pytest.mark.parametrize("declared, local, fitting, refused", [
    ("VECTOR(2)", "float8[]", ["{1e-45,-3.4028235e38}"],
     ["{1,2,3}", "{}", "{1,NaN}", "{1,-Infinity}", "{1,NULL}", "{1,1e39}", "{1,1e-50}"]),
    ("VECTOR", "real[]", ["{}", "{" + "1," * 16382 + "1}"],
     ["{{1},{2}}", "[2:2]={1}", "{" + "1," * 16383 + "1}"]),
    ("VECTOR", "text", [" [ 1 , 2E1 ] ", "[.5,1.,01,+1.e2]"],
     ["[1]x", "[1,]", "[1 2]", "[0x1]", "[1", "{1x", "", "null"]),
    ("JSON", "text",
     [nested(101, " "), nested(100, "1"), '{"%s": 1}' % ("\\u0041" * 65535),
      '["%s"]' % ("k" * 70000), r'["\ud83d\ude00\\ud800", 1e23]'],
     [r'"\ud800"', r'"\udc00x"', r'"\ud800\u0041"', "9.999999999999999e22",
      '{"%s": 1}' % ("\\u00e9" * 32768), nested(102), nested(101, "1"),
      '[{"%s" : 1}]' % ("\\n" * 65536)]),
], ids=["fixed vector", "free vector", "vector from text", "json"])
def test_vectors_and_documents(db, path, declared, local, fitting, refused):
    db.remote_sql(f"CREATE TABLE t (id INT PRIMARY KEY, held {declared})")
    db.sql(f"CREATE FOREIGN TABLE t (id int, held {local}) SERVER tidb")
    assert db.copy("t", list(enumerate(fitting))) == len(fitting)
    before = db.stored()
    for value in refused:
        for write in (f"INSERT INTO t VALUES (9, '{value}')",
                      f"UPDATE t SET held = '{value}' WHERE {path}"):
            with fails(("22", "54"), 'column "held"'):
                db.sql(write)
    assert db.stored() == before


@pytest.mark.tidb_only
def test_vector_elements_are_rounded_once(db):
    elements = "{7.038531e-26,3.4028235677973366e38,7.0064923216240854e-46,-0,16777217}"
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, v VECTOR)")
    db.sql("CREATE FOREIGN TABLE t (id int, v text) SERVER tidb")
    db.sql(f"INSERT INTO t VALUES (1, '{elements}'); ALTER FOREIGN TABLE t ALTER v TYPE real[]")
    assert db.value("SELECT v::text FROM t") == db.value(f"SELECT '{elements}'::real[]::text")


@pytest.mark.tidb_only
def test_a_row_over_the_size_limit(db, size):
    db.create_table("t", "id INT PRIMARY KEY, title TEXT, body LONGTEXT")
    with fails("54000", r"\bbody\b"):
        db.sql("INSERT INTO t " + series(size, f"n, 'a', repeat('x', (n / {size}) * 7000000)"))
    assert db.stored() == []
    db.sql("INSERT INTO t (id) VALUES (1)")
    with fails("54000", r"\bbody\b"):
        db.sql("UPDATE t SET body = repeat('x', 7000000)")


def test_rounding_is_allowed(db, size):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(4,1), at DATETIME(1))")
    db.sql("CREATE FOREIGN TABLE t (id int, n numeric, at timestamp) SERVER tidb")
    db.sql("INSERT INTO t " + series(size, "n, -0.25, '2020-12-31 23:59:59.96'"))
    assert db.sql("SELECT DISTINCT n::text, at::text FROM t") == [("-0.3", "2021-01-01 00:00:00")]


def test_a_rounded_key_is_found_again(db):
    db.remote_sql("CREATE TABLE t (at DATETIME, span TIME(1), PRIMARY KEY (at, span))")
    db.sql("CREATE FOREIGN TABLE t (at timestamp, span interval) SERVER tidb")
    assert db.sql("INSERT INTO t VALUES ('1999-12-31 23:59:58.5', '-00:00:01.25')"
                  " RETURNING at::text, span::text") == [("1999-12-31 23:59:59", "-00:00:01.3")]


def test_a_label_added_since_the_last_write(db, path):
    db.create_table("t", "id INT PRIMARY KEY, e ENUM('a')")
    db.sql("INSERT INTO t VALUES (1, 'a')")
    db.remote_sql("ALTER TABLE t MODIFY e ENUM('a', 'b')")
    db.sql(f"UPDATE t SET e = 'b' WHERE {path}")
    assert db.stored() == [(1, "b")]
