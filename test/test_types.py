"""Values of every type read back exactly. TYPES_SEED chooses other values."""

import json
import os
import random
import struct
import uuid
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import psycopg
import pytest

SEED = os.environ.get("TYPES_SEED", "1")
COUNT = 300


@pytest.fixture
def rng():
    return random.Random(SEED)


def store(db, columns):
    """Make the remote table t, whose column cN has the Nth remote type and its values."""
    types = ", ".join(f"c{n} {type}" for n, (type, _) in enumerate(columns))
    db.remote_sql(f"CREATE TABLE t (id INT PRIMARY KEY, {types})")
    # The last row is all NULLs.
    rows = [(id, *(values[id] if id < len(values) else None for _, values in columns))
            for id in range(max(len(values) for _, values in columns) + 1)]
    db.remote_sql("INSERT INTO t VALUES " + ", ".join(["%s"] * len(rows)), rows)
    db.import_tables("t")


def declare(db, n, type):
    db.sql(f"ALTER FOREIGN TABLE t ALTER c{n} TYPE {type}")


def assert_reads(db, n, expected, expression="{}"):
    rows = db.sql(f"SELECT {expression.format(f'c{n}')} FROM t ORDER BY id")
    assert [value for value, in rows] == expected + [None] * (len(rows) - len(expected)), f"c{n}"
    assert len(rows) > len(expected)


def assert_reads_as(db, n, type, texts):
    """The column, so declared, holds the very bytes that the type's input function makes."""
    declare(db, n, type)
    different = db.sql(
        f"SELECT c{n}::text, e FROM t FULL JOIN unnest(%s::text[]) WITH ORDINALITY u (e, place)"
        f" ON place = id + 1 WHERE NOT record_image_eq(ROW(c{n}), ROW(e::{type}))",
        [[str(each) for each in texts]])
    assert different == [], f"c{n} as {type}"


def test_integers(db, rng):
    columns = []
    for name, bits in {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32,
                       "BIGINT": 64}.items():
        for sign, low in (("", -2**(bits - 1)), (" UNSIGNED", 0)):
            high = low + 2**bits - 1
            columns.append((name + sign, [low, high, 0, 1, high // 2 + 1, *(
                rng.randint(low, high) >> rng.randrange(bits) for _ in range(COUNT))]))
    columns.append(("YEAR", [0, 1901, 2155]))
    store(db, columns)
    for n, (_, values) in enumerate(columns):
        assert_reads(db, n, values)
        wider = [type for type, bits in (("int2", 15), ("int4", 31), ("int8", 63))
                 if max(values) < 2**bits]
        for type in (*wider, "numeric", "numeric(20)", "numeric(25,3)", "float8", "text"):
            assert_reads_as(db, n, type, values)


def decimal_text(rng, digits, scale):
    """Runs of zeros matter, as numeric stores groups of four digits and drops empty ones."""
    alphabet = rng.choice(["0123456789", "00000001", "09"])
    text = "".join(rng.choices(alphabet, k=rng.randint(1, digits)))
    return format(Decimal((rng.random() < 0.5 and int(text) != 0, [*map(int, text)], -scale)), "f")


def test_decimals(db, rng):
    shapes = [(digits, scale) for digits in range(1, 10) for scale in range(digits + 1)]
    shapes += [(65, 0), (65, 30), (30, 30), (18, 0), (19, 0), (38, 10)]
    shapes += [(digits, rng.randint(0, min(digits, 30))) for digits in range(10, 66, 3)]
    columns = []
    for digits, scale in shapes:
        extremes = [format(Decimal((sign, figures, -scale)), "f") for sign, figures in
                    ((0, [0]), (0, [1]), (1, [1]), (0, [9] * digits), (1, [9] * digits))]
        columns.append((f"DECIMAL({digits},{scale})",
                        extremes + [decimal_text(rng, digits, scale) for _ in range(40)]))
    store(db, columns)
    for n, ((digits, scale), (_, values)) in enumerate(zip(shapes, columns)):
        assert_reads(db, n, values, "{}::text")
        whole = ["int8"] if scale == 0 and digits <= 18 else []
        other = rng.choice(["numeric(70,2)", "numeric(100,31)", "numeric(70,-1)", "float8", "text"])
        for type in (f"numeric({digits},{scale})", "numeric", other, *whole):
            assert_reads_as(db, n, type, values)


def test_floats(db, rng):
    def from_bits(code, bits):
        return struct.unpack(f">{code}", bits.to_bytes(struct.calcsize(code)))[0]

    def finite(code, infinity):
        patterns = [0, 1, infinity - 1, *(rng.randrange(infinity) for _ in range(COUNT))]
        return [from_bits(code, each) * rng.choice([1, -1]) or 0.0 for each in patterns]

    singles, doubles = finite("f", 0xFF << 23), finite("d", 0x7FF << 52)
    store(db, [("FLOAT", singles), ("DOUBLE", doubles)])
    assert_reads(db, 0, singles, "{}::float8")
    assert_reads(db, 1, doubles)
    for n, type, expression, values in ((0, "float8", "{}", singles),
                                        (0, "text", "{}::float4::float8", singles),
                                        (1, "text", "{}::float8", doubles),
                                        (1, "numeric", "{}::float8", doubles)):
        declare(db, n, type)
        assert_reads(db, n, values, expression)


def cut(moment, digits):
    return moment.replace(microsecond=moment.microsecond - moment.microsecond % 10**(6 - digits))


def moments(rng, first, last, digits):
    return [cut(each, digits) for each in
            (first, last, *(first + (last - first) * rng.random() for _ in range(COUNT)))]


@pytest.mark.parametrize("zone, style", [("UTC", "ISO, MDY"), ("America/New_York", "ISO, DMY")])
def test_dates_and_timestamps(db, rng, zone, style):
    days = [each.date() for each in moments(rng, datetime.min, datetime.max, 0)]
    for year in (4, 69, 100, 400, 1582, 1900, 1999, 2000, 2024, 2100):
        days += [date(year, 1, 1), date(year, 3, 1) - timedelta(1), date(year, 3, 1),
                 date(year, 10, 10), date(year, 12, 31)]
    columns = [("DATE", days)]
    for digits in (0, 1, 3, 6):
        columns += [(f"DATETIME({digits})", moments(rng, datetime.min, datetime.max, digits)),
                    (f"TIMESTAMP({digits}) NULL", moments(rng, datetime(1970, 1, 1, 0, 0, 1),
                                                          datetime(2038, 1, 19, 3, 14, 7), digits))]
    store(db, columns)
    db.sql(f"SET TimeZone = '{zone}'; SET DateStyle = '{style}'")
    for n, (remote_type, values) in enumerate(columns):
        is_instant = remote_type.startswith("TIMESTAMP")
        assert_reads(db, n, [each.replace(tzinfo=timezone.utc) for each in values]
                     if is_instant else values)
        for type in ("timestamp", "timestamp(2)"):
            assert_reads_as(db, n, type, values)
        for type in ("timestamptz", "timestamptz(2)"):
            assert_reads_as(db, n, type, [f"{each} +00" for each in values])
        declare(db, n, "text")
        assert_reads(db, n, values, "{}::date" if n == 0 else "{}::timestamp")


def clock_text(microseconds):
    seconds, fraction = divmod(abs(microseconds), 10**6)
    return "{}{:02}:{:02}:{:02}.{:06}".format(
        "-" * (microseconds < 0), seconds // 3600, seconds // 60 % 60, seconds % 60, fraction)


@pytest.mark.parametrize("style", ["postgres", "sql_standard"])
def test_times(db, rng, style):
    day, longest = 86400 * 10**6, (839 * 3600 - 1) * 10**6
    spans = [clock_text(each) for each in (0, 1, -1, day, -day, longest, -longest,
                                           *(rng.randint(-longest, longest) for _ in range(COUNT)))]
    clocks = [clock_text(each) for each in (0, day, *(rng.randrange(day) for _ in range(COUNT)))]
    store(db, [("TIME(6)", spans), ("TIME(6)", clocks)])
    db.sql(f"SET IntervalStyle = {style}; SET TimeZone = 'Asia/Tokyo'")
    for type in ("interval(6)", "interval", "interval(1)", "text"):
        assert_reads_as(db, 0, type, spans)
    for type in ("time", "time(3)"):
        assert_reads_as(db, 1, type, clocks)
    assert_reads_as(db, 1, "timetz", [f"{each}+00" for each in clocks])


# Around the sizes that are copied at once, and those at which a length takes more bytes
LENGTHS = [*range(20), 250, 251, 252, 255, 256, 65535, 65536, 300000]


def test_strings(db, rng):
    def text(alphabet, length):
        return "".join(rng.choices(alphabet, k=length))

    ascii = [chr(code) for code in range(1, 128)]
    mixed = [*"aZ ,'\\\n", "é", "ß", "中", "\ufffd", "😀", "\U0010ffff"]
    long = [text(alphabet, length) for alphabet in (ascii, mixed) for length in LENGTHS]
    # One character that is not ASCII, at each place
    short = [f"{'a' * before}é{'b' * after}" for before in range(10) for after in range(10)]
    short += [text(mixed, rng.randint(0, 20)) for _ in range(COUNT)] + ["😀" * 20]
    chinese = [text("ab中文啊", rng.randint(0, 20)) for _ in range(20)]
    columns = [("LONGTEXT", long), ("VARCHAR(20)", short),
               ("CHAR(20)", [each.rstrip(" ") for each in short]),
               ("VARCHAR(20) CHARACTER SET gbk", chinese),
               ("ENUM('b', '', 'é', '1')", ["é", "", "b"]), ("SET('x', 'é')", ["", "x", "x,é"])]
    store(db, columns)
    for n, (_, values) in enumerate(columns):
        assert_reads(db, n, values)
        for type in ("text", "varchar") + (("char(20)",) if n else ()):
            assert_reads_as(db, n, type, values)
        declare(db, n, "bytea")
        assert_reads(db, n, [each.encode() for each in values])


@pytest.mark.parametrize("bad", [b"\0", b"\xff", b"\xc3", b"\xed\xa0\x80"])
def test_bytes_that_are_no_text_are_noticed_anywhere(db, bad):
    values = [b"a" * before + bad + b"b" * after for before in range(10) for after in range(10)]
    store(db, [("VARBINARY(30)", values)])
    declare(db, 0, "text")
    for id in range(len(values)):
        with pytest.raises(psycopg.errors.CharacterNotInRepertoire, match='column "c0"'):
            db.sql(f"SELECT c0 FROM t WHERE id = {id}")


def test_bytes_and_bits(db, rng):
    blobs = [rng.randbytes(length) for length in LENGTHS]
    ids = [rng.randbytes(16) for _ in range(20)]
    widths = [1, 7, 8, 9, 32, 63, 64]
    bits = [[0, 1, 2**width - 1, *(rng.getrandbits(width) for _ in range(20))] for width in widths]
    store(db, [("LONGBLOB", blobs), ("BINARY(16)", ids), ("BINARY(3)", [b"a", b""]),
               *((f"BIT({width})", values) for width, values in zip(widths, bits))])
    assert_reads(db, 0, blobs)
    assert_reads(db, 1, ids)
    assert_reads(db, 2, [b"a\0\0", b"\0\0\0"])
    assert_reads_as(db, 1, "uuid", [uuid.UUID(bytes=each) for each in ids])
    for n, (width, values) in enumerate(zip(widths, bits), 3):
        digits = [f"{each:0{width}b}" for each in values]
        assert_reads(db, n, digits, "{}::text")
        assert_reads_as(db, n, "varbit", digits)
        assert_reads_as(db, n, "numeric", values)
    assert_reads_as(db, 3, "boolean", bits[0])


def test_json(db):
    values = [json.dumps(each) for each in (
        None, True, 0, -2**63, 2**64 - 1, 0.1, "", "é\n\"\\😀", [], {},
        {"b": [1, {"a": None}], "": "x" * 70000})]
    store(db, [("JSON", values)])
    assert_reads_as(db, 0, "jsonb", values)
    declare(db, 0, "json")
    assert_reads(db, 0, [json.loads(each) for each in values])


def test_a_row_longer_than_a_packet(db):
    """The protocol cuts a row into packets of 16 MB, and TiDB stores none so long."""
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, part LONGTEXT)")
    db.remote_sql("INSERT INTO t VALUES (1, REPEAT('aé', 1000000)), (2, 'b')")
    db.remote_sql(f"CREATE VIEW v AS SELECT id, CONCAT({', '.join(['part'] * 6)}) AS whole FROM t")
    db.sql("CREATE FOREIGN TABLE v (id int, whole text) SERVER tidb")
    assert db.sql("SELECT id, whole = repeat('aé', 6000000), length(whole) FROM v ORDER BY id") \
        == [(1, True, 12000000), (2, False, 6)]


def test_a_latin1_database(latin1):
    db = latin1
    db.remote_sql("CREATE TABLE `café` (id INT, `crème` VARCHAR(3) COMMENT 'brûlée')")
    db.remote_sql("INSERT INTO `café` VALUES (1, 'éÿß'), (2, 'e'), (3, 'É'), (4, '中')")
    db.import_tables()
    assert db.value("SELECT col_description('café'::regclass, 2)") == "brûlée"
    assert db.sql("SELECT crème, octet_length(crème) FROM café WHERE id = 1") == [("éÿß", 3)]
    for clause, ids in (("crème = 'éÿß'", [1]), ("crème LIKE 'é__'", [1]),
                        ("crème IN ('É', 'x')", [3]), ("crème BETWEEN 'f' AND 'é'", [3])):
        query = f"SELECT id FROM café WHERE {clause}"
        assert "Filter:" not in db.explain(query)
        assert db.sql(query) == [(id,) for id in ids]
    with pytest.raises(psycopg.errors.UntranslatableCharacter, match='column "crème"'):
        db.sql("SELECT crème FROM café")


VECTORS = ["[0,-1.5,3.4028235e38]", "[0.1,1e-30,16777216]"]


@pytest.mark.tidb_only
def test_vectors_are_arrays_without_pgvector(db):
    store(db, [("VECTOR(3)", VECTORS), ("VECTOR", ["[]", "[1]"])])
    assert db.sql("SELECT pg_typeof(c0)::text FROM t LIMIT 1") == [("real[]",)]
    assert_reads_as(db, 0, "real[]", [f"{{{each[1:-1]}}}" for each in VECTORS])
    assert_reads(db, 1, [[], [1]])


@pytest.mark.tidb_only
def test_vectors_with_pgvector(db):
    if not db.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("needs pgvector")
    db.sql("CREATE SCHEMA elsewhere; CREATE EXTENSION vector SCHEMA elsewhere")
    store(db, [("VECTOR(3)", VECTORS)])
    assert db.value("SELECT format_type(atttypid, atttypmod) FROM pg_attribute"
                    " WHERE attrelid = 't'::regclass AND attname = 'c0'") == "elsewhere.vector(3)"
    assert_reads_as(db, 0, "elsewhere.vector(3)", VECTORS)
