"""A WHERE clause finds in a foreign table what it finds in a local copy.

FILTER_SEED chooses other data and clauses, and FILTER_SHAPES how many for each kind of table.
"""

import os
import random
import re
from collections import Counter
from dataclasses import dataclass

import psycopg
import pytest

from harness.database import fresh_database

SEED = os.environ.get("FILTER_SEED", "1")
SHAPES = int(os.environ.get("FILTER_SHAPES", "120"))
ROWS = 70

TEXTS = ["", " ", "a", "A", "a ", "a  ", " a", "a\t", "a\n", "a\x01", "a b", "a!", "ab", "aB",
         "Ab ", "abc", "b", "B", "z", "~", "\x7f", "%", "_", "a%", "a_c", "\\", "a\\", "a\\b", "'",
         "?", "a?", "0", "1", "01", "1.0", "a,b", "é", "É", "e", "e\u0301", "aé", "ß", "ss", "ÿ",
         "€", "\xa0", "a\u200b", "中", "中文", "啊", "\ufffd", "\uffff", "😀", "😁", "a😀",
         "中文中文", "😀😀😀", "😀😀😁"]
BYTES = [b"", b"\0", b"a", b"A", b"a ", b"a\0", b"a\0\0", b"a\0\0\0", b"ab", b"abc", b"abcd",
         b"1", b"01", b"\x7f", b"\x80", b"\xc3\xa9", b"\xff", b"\xff\xff\xff", b"'", b"\\"]
UUIDS = ["00" * 16, "ff" * 16, "61" + "00" * 15, "61" + "20" * 15, "80" + "01" * 15]
INTEGERS = [0, 1, -1, 2, 3, 7, -7, 10, 24, 70, 99, 100, 1901, 2024, 2155, 2**24 + 1, 2**53 + 1,
            *(sign * 2**bits + step for bits in (7, 8, 15, 16, 23, 31, 32, 63, 64)
              for sign in (1, -1) for step in (-1, 0))]
FRACTIONS = ["0.5", "-0.5", "0.1", "1.5", "1.25", "1.005", "-1.005", "0.001", "0.333", "0.3333",
             "2.50", "99.99", "99.995", "-99.99", "127.5", "-128.5", "255.5", "1e-30", "-1e-30",
             "1e-31", "1e34", "1e64", "1e70", "9223372036854775807.5", "-9223372036854775808.5",
             "9" * 35 + "." + "9" * 30, "9" * 65, "-" + "9" * 65]
FLOATS = ["0", "-0", "1", "-1", "0.1", "0.5", "1.5", "1.25", "0.3", "0.30000000000000004", "7",
          "0.10000000149011612", "16777216", "16777217", "9007199254740992", "1e15", "1e-30",
          "3.4e38", "-3.4e38", "1e39", "1e-46", "1e100", "1e-100"]
DATES = ["0001-01-01", "0069-12-31", "0999-01-01", "1582-10-10", "1969-12-31", "1970-01-01",
         "2000-02-29", "2011-12-30", "2011-12-31", "2018-11-04", "2024-03-10", "2024-11-03",
         "2038-01-19", "9999-12-31"]
# Clocks change on these days in one of ZONES.
MOMENTS = [*DATES, "1970-01-01 00:00:01", "2038-01-19 03:14:07", "2038-01-19 03:14:08",
           "9999-12-31 23:59:59", "2000-02-29 00:00:00.000001", "2000-02-29 00:00:00.4",
           "2000-02-29 00:00:00.5", "2000-02-29 00:00:00.9995", "2000-02-29 00:00:01",
           *(f"{day} {hour:02}:{minute}:00"
             for day in ("2024-03-10", "2024-11-03", "2018-11-04", "2011-12-30")
             for hour in (1, 2, 3, 6, 7, 10) for minute in ("00", "30"))]
ZERO_DATES = ["0000-00-00", "2024-00-00", "2024-03-00", "2024-00-10", "0000-01-01"]
ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "Pacific/Apia", "Asia/Kathmandu"]
CLOCKS = ["00:00:00", "00:00:00.000001", "00:00:00.4", "00:00:00.5", "00:00:01", "12:00:00",
          "23:59:59", "24:00:00"]
DURATIONS = [*CLOCKS, "-00:00:00.5", "-00:00:01", "-12:00:00", "25:00:00", "720:00:00",
             "838:59:59", "-838:59:59"]
# Those that a TIMESTAMP holds
INSTANTS = [each for each in MOMENTS if "1970-01-01" < each < "2038-01-19 03:14:08"]
INFINITIES = ["infinity", "-infinity"]


def integers(bits):
    return [each for each in INTEGERS if -2**(bits - 1) <= each < 2**(bits - 1)]


# The constants of each local type that a family of columns is compared with
CONSTANTS = {
    "integer": {"int2": integers(16), "int4": integers(32), "int8": integers(64),
                "numeric": [*INTEGERS, *FRACTIONS, "NaN", *INFINITIES], "float8": FLOATS},
    "decimal": {"int8": integers(64), "numeric": [*INTEGERS, *FRACTIONS * 2, "NaN", *INFINITIES]},
    "float": {"float8": [*FLOATS, "NaN", *INFINITIES], "float4": FLOATS[:-4],
              "int4": integers(32)},
    "text": {"text": TEXTS, "varchar": TEXTS, "bpchar": TEXTS, "name": TEXTS},
    "bytes": {"bytea": [f"\\x{each.hex()}" for each in BYTES]},
    "uuid": {"uuid": UUIDS},
    "moment": {"date": [*DATES, *INFINITIES, "0001-01-01 BC", "10000-01-01"],
               "timestamp": [*MOMENTS, *INFINITIES],
               "timestamptz": [*MOMENTS, *(f"{each} +00" for each in MOMENTS), *INFINITIES]},
    "duration": {"interval": [*DURATIONS, "1 day", "1 month", "1 day -12:00", "839:00:00"]},
    "clock": {"time": CLOCKS, "interval": DURATIONS},
    "boolean": {"boolean": ["true", "false"]},
}
CASTS = {
    "integer": ["int2", "int4", "int8", "numeric", "numeric(30,1)", "float8", "float4"],
    "decimal": ["numeric", "numeric(70,1)", "float8"],
    "float": ["float8", "float4"],
    "text": ["text", "varchar", "bpchar", "varchar(1)", "char(2)", "name"],
    "moment": ["date", "timestamp", "timestamptz", "timestamp(0)"],
    "clock": ["interval"],
}
NUMBERS = ("integer", "decimal", "float")
COMPARISONS = ["=", "=", "=", "<>", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Column:
    name: str
    remote: str  # a type, or in a view an expression
    family: str
    values: list | None = None
    declared: str | None = None  # if not as imported

    @property
    def has_zero_dates(self):
        return self.family == "moment" and (not self.values or ZERO_DATES[0] in self.values)

    @property
    def key(self):
        """The column as a part of an index."""
        return f"{self.name}(2)" if self.remote in ("TEXT", "BLOB") else self.name


def collations(db):
    wanted = ["utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci", "utf8_bin",
              "utf8_general_ci", "ascii_bin", "latin1_bin", "gbk_bin", "gbk_chinese_ci"]
    if db.server.is_tidb:
        return [*wanted, "utf8mb4_0900_ai_ci", "utf8mb4_0900_bin"]
    return [*wanted, "latin1_swedish_ci", "utf8mb4_nopad_bin", "utf16_bin"]


def texts_in(collation):
    """The TEXTS that the collation's character set holds."""
    charset = collation.split("_")[0]
    if charset == "utf8":
        return [each for each in TEXTS if max(each, default="") <= "\uffff"]
    codec = {"ascii": "ascii", "latin1": "latin1", "gbk": "gbk"}.get(charset, "utf8")
    return [each for each in TEXTS if each.encode(codec, "ignore").decode(codec) == each]


def table_columns(db):
    numbers = INTEGERS + FRACTIONS[:17]
    labels = ["b", "a", "", "1", "0", "é", "Ab", "a b"]
    members = ["", "a", "b", "b,a", "1", "a,1"]
    enum = "ENUM({})".format(", ".join(f"'{each}'" for each in labels))
    return [
        Column("i1", "TINYINT", "integer", INTEGERS),
        Column("u1", "TINYINT UNSIGNED", "integer", INTEGERS),
        Column("i3", "MEDIUMINT", "integer", INTEGERS),
        Column("i4", "INT", "integer", INTEGERS),
        Column("u4", "INT UNSIGNED", "integer", INTEGERS),
        Column("i8", "BIGINT", "integer", INTEGERS),
        Column("u8", "BIGINT UNSIGNED", "integer", INTEGERS),
        Column("yr", "YEAR", "integer", [0, 1901, 1970, 2000, 2001, 2024, 2155]),
        Column("whole", "DECIMAL(18,0)", "integer", INTEGERS, "bigint"),
        Column("flag", "TINYINT(1)", "boolean", [0, 1], "boolean"),
        Column("n4", "DECIMAL(4,2)", "decimal", numbers),
        Column("un", "DECIMAL(12,3) UNSIGNED", "decimal", numbers),
        Column("rounded", "DECIMAL(12,3)", "decimal", numbers, "numeric(12,1)"),
        Column("n65", "DECIMAL(65,30)", "decimal", [*numbers, "1e-30", "9" * 35]),
        Column("f4", "FLOAT", "float", FLOATS[:-4]),
        Column("f8", "DOUBLE", "float", FLOATS),
        Column("wide", "FLOAT", "float", FLOATS[:-4], "float8"),
        Column("fixed", "DOUBLE(8,2)", "float", FLOATS),
        *(Column(f"s_{each}", f"VARCHAR(8) CHARACTER SET {each.split('_')[0]} COLLATE {each}",
                 "text", texts_in(each)) for each in collations(db)),
        Column("ch", "CHAR(4)", "text", TEXTS),
        Column("padded", "VARCHAR(4)", "text", TEXTS, "char(4)"),
        Column("padded_ci", "CHAR(4) COLLATE utf8mb4_general_ci", "text", TEXTS, "char(6)"),
        Column("tx", "TEXT", "text", TEXTS),
        Column("en", enum, "text", labels),
        Column("en_ci", f"{enum} COLLATE utf8mb4_general_ci", "text", labels),
        Column("st", "SET('b', 'a', '1')", "text", members),
        Column("digits", "INT", "text", INTEGERS, "text"),
        Column("bn", "BINARY(3)", "bytes", BYTES),
        Column("vb", "VARBINARY(4)", "bytes", BYTES),
        Column("bl", "BLOB", "bytes", BYTES),
        Column("uu", "BINARY(16)", "uuid", [bytes.fromhex(each) for each in UUIDS], "uuid"),
        Column("da", "DATE", "moment", DATES + ZERO_DATES),
        Column("dt", "DATETIME", "moment", MOMENTS + ZERO_DATES),
        Column("dt6", "DATETIME(6)", "moment", MOMENTS + ZERO_DATES),
        Column("ts", "TIMESTAMP NULL", "moment", INSTANTS),
        Column("ts3", "TIMESTAMP(3) NULL", "moment", INSTANTS + ZERO_DATES[:1]),
        Column("dt_utc", "DATETIME(6)", "moment", MOMENTS, "timestamptz"),
        Column("dt_valid", "DATETIME", "moment", MOMENTS),
        Column("da_valid", "DATE", "moment", DATES),
        Column("da_time", "DATE", "moment", DATES, "timestamp"),
        Column("tm", "TIME", "duration", DURATIONS),
        Column("tm6", "TIME(6)", "duration", DURATIONS),
        Column("clock", "TIME(1)", "clock", CLOCKS, "time"),
        Column("bits", "BIT(9)", "other", [0, 1, 256, 511]),
        Column("js", "JSON", "other", ["null", "1", '"a"', "[]"]),
    ]


VIEW_COLUMNS = [
    Column("total", "i4 + u1 * 1.5", "decimal"),
    Column("third", "n4 / 3", "decimal"),
    Column("ratio", "i1 / 7", "decimal"),
    Column("product", "i1 * i3", "integer"),
    Column("positive", "i4 > 0", "integer"),
    Column("either", "COALESCE(i1, u8)", "decimal"),
    Column("half", "f8 / 2", "float"),
    Column("some_float", "IF(flag, f4, NULL)", "float"),
    Column("joined", "CONCAT(s_utf8mb4_bin, ' ')", "text"),
    Column("lowered", "LOWER(s_utf8mb4_general_ci)", "text"),
    Column("chosen", "CASE WHEN flag THEN 'a' ELSE 'A ' END", "text"),
    Column("spelt", "CONCAT(i1)", "text"),
    Column("label", "en", "text"),
    Column("latin", "s_latin1_bin", "text"),
    Column("head", "LEFT(vb, 2)", "bytes"),
    Column("day", "DATE(ts)", "moment"),
    Column("latest", "COALESCE(ts, dt_utc)", "moment"),
    Column("da", "da", "moment"),
    Column("span", "IF(flag, tm, tm6)", "duration"),
]


def literal(value):
    return "NULL" if value is None else "'{}'".format(str(value).replace("'", "''"))


def array(values):
    return "{%s}" % ",".join(
        "NULL" if each is None else '"%s"' % str(each).replace("\\", "\\\\").replace('"', '\\"')
        for each in values)


class Shape:
    """A random clause, with holes for values."""

    def __init__(self, rng, columns):
        self.rng = rng
        self.holes = []  # of a type, and a function that draws a value
        # Tests of the same column meet in TiDB's range builder and constant propagation.
        self.columns = rng.sample(columns, min(len(columns), rng.choice([1, 1, 2, 3])))
        self.all_columns = columns
        self.template = self.condition(rng.choice([0, 0, 1, 1, 2]))

    def draw(self):
        return [f"{literal(draw())}::{type}" for type, draw in self.holes]

    def with_parameters(self):
        return self.template.format(*(f"${n}::{type}" for n, (type, _) in enumerate(self.holes, 1)))

    def hole(self, type, draw):
        self.holes.append((type, draw))
        return f"{{{len(self.holes) - 1}}}"

    def constants(self, family):
        choices = CONSTANTS[family]
        type = self.rng.choice([*choices, *["text"] * 6 * (family == "text")])
        return type, lambda: None if self.rng.random() < 0.03 else self.rng.choice(choices[type])

    def constant(self, family):
        return self.hole(*self.constants(family))

    def array(self, family):
        type, draw = self.constants(family)
        length = self.rng.choice([0, 1, 2, 2, 3, 3, 5, 250])
        return self.hole(f"{type}[]", lambda: array(draw() for _ in range(length)))

    def pattern(self):
        def draw():
            parts = [self.rng.choice([each, each, each, "_", "%", f"\\{each}"])
                     if each != "\\" else "\\\\" for each in self.rng.choice(TEXTS)]
            return self.rng.choice(["", "", "", "%"]) + "".join(parts) + self.rng.choice(["", "%"])
        return self.hole("text", draw)

    def peer(self, column):
        return self.rng.choice([each for each in self.all_columns if each.family == column.family])

    def term(self, column):
        chance = self.rng.random()
        if chance < 0.1 and column.family in CASTS:
            return f"{column.name}::{self.rng.choice(CASTS[column.family])}"
        if chance < 0.15 and column.family in NUMBERS:
            return f"(- {self.term(column)})"
        if chance < 0.35 and column.family in NUMBERS:
            sides = [self.term(column), self.constant(column.family) if self.rng.random() < 0.7
                     else self.peer(column).name]
            if self.rng.random() < 0.2:
                sides.reverse()
            return "({} {} {})".format(sides[0], self.rng.choice("+-*/%"), sides[1])
        return column.name

    def test(self):
        choice = self.rng.choice
        column = choice(self.columns)
        family, term, maybe_not = column.family, self.term(column), choice(["", "", "NOT "])
        forms = [lambda: f"{term} IS {maybe_not}NULL"]
        if family in CONSTANTS:
            forms += [
                *[lambda: f"{term} {choice(COMPARISONS)} {self.constant(family)}"] * 5,
                lambda: f"{self.constant(family)} {choice(COMPARISONS)} {term}",
                lambda: f"{term} {choice(COMPARISONS)} {self.term(self.peer(column))}",
                lambda: f"{term} IS {maybe_not}DISTINCT FROM {self.constant(family)}",
                lambda: f"{term} IS {maybe_not}DISTINCT FROM {self.peer(column).name}",
                lambda: (f"{term} {maybe_not}BETWEEN {self.constant(family)}"
                         f" AND {self.constant(family)}"),
                lambda: f"{term} {maybe_not}IN ({self.constant(family)}, {self.constant(family)})",
                lambda: f"{term} {choice(['= ANY', '<> ALL'])} ({self.array(family)})",
                lambda: (f"{term} {choice(COMPARISONS)} {choice(['ANY', 'ALL'])}"
                         f" ({self.array(family)})")]
        if family == "text":
            forms += [lambda: f"{term} {maybe_not}LIKE {self.pattern()}"] * 4
        if family == "boolean":
            forms += [lambda: term] * 4
        return choice(forms)()

    def condition(self, depth):
        if depth == 0:
            return self.test()
        form = self.rng.choice(["AND", "AND", "AND", "OR", "OR", "NOT", "IS", "="])
        first = self.condition(depth - 1)
        if form == "NOT":
            return f"NOT ({first})"
        if form == "IS":
            return (f"({first}) IS {self.rng.choice(['', 'NOT '])}"
                    + self.rng.choice(["TRUE", "FALSE", "UNKNOWN"]))
        return f"({first}) {form} ({self.condition(self.rng.randrange(depth))})"


def copy_locally(db, table, columns):
    db.import_tables(table)
    if any(each.has_zero_dates for each in columns):
        db.sql(f"ALTER FOREIGN TABLE {table} OPTIONS (zero_dates 'null')")
    for column in columns:
        db.sql(f"ALTER FOREIGN TABLE {table} ALTER {column.name} DROP NOT NULL")
        if column.declared:
            db.sql(f"ALTER FOREIGN TABLE {table} ALTER {column.name} TYPE {column.declared}")
    db.sql(f"CREATE TABLE local_{table} AS SELECT * FROM {table}")


@pytest.fixture(scope="module")
def hostile(postgres, remote):
    """A database whose remote table `plain` has every type, and no index."""
    rng = random.Random(SEED)
    with fresh_database(postgres, remote) as db:
        columns = table_columns(db)
        db.sql("SET plan_cache_mode = force_generic_plan")
        # This stores zero dates, and clips each value to its column's range.
        db.remote_sql("SET sql_mode = ''")
        db.remote_sql(f"CREATE TABLE plain (id INT, {definitions(columns)})")
        data = [rng.sample((each.values * ROWS)[:max(ROWS, len(each.values))], ROWS - 5)
                + [None] * 5 for each in columns]
        for values in data:
            rng.shuffle(values)
        db.remote_sql("INSERT INTO plain VALUES " + ", ".join(["%s"] * ROWS),
                      list(zip(range(ROWS), *data)))
        yield db


def definitions(columns):
    return ", ".join(f"{each.name} {each.remote}" for each in columns)


def answer(db, query):
    try:
        return sorted(id for id, in db.sql(query))
    except psycopg.DatabaseError as error:
        return error


def failed_in_local_arithmetic(outcome):
    return (isinstance(outcome, (psycopg.errors.NumericValueOutOfRange,
                                 psycopg.errors.DivisionByZero))
            and "Server" not in (outcome.diag.message_detail or ""))


def remote_query(plan):
    return re.split(r"\n *(?:Split Source|Remote Queries|Kept Local): ",
                    plan.partition("Remote SQL: ")[2])[0].strip()


def compare(db, table, columns, shapes, tally):
    """Try random clauses on a table and its copy, and return the differences."""
    rng = random.Random(f"{SEED} {table}")
    differences = []
    for _ in range(shapes):
        shape, zone = Shape(rng, columns), rng.choice(ZONES)
        db.sql(f"DEALLOCATE ALL; SET TimeZone = '{zone}'")
        try:
            db.sql(f"PREPARE generic AS SELECT id FROM {table} WHERE {shape.with_parameters()}")
        except psycopg.errors.UndefinedFunction:  # such as the remainder of floats
            continue
        for run in range(4 if shape.holes else 1):
            values = shape.draw()
            clause = shape.template.format(*values)
            expected = answer(db, f"SELECT id FROM local_{table} WHERE {clause}")
            if isinstance(expected, psycopg.DataError):  # an overflow, or a division by zero
                continue
            query = (f"EXECUTE generic ({', '.join(values)})" if run > 0
                     else f"SELECT id FROM {table} WHERE {clause}")
            found = answer(db, query)
            if failed_in_local_arithmetic(found):  # the order of evaluation is PostgreSQL's choice
                continue
            tally["clauses"] += 1
            if found != expected:
                if isinstance(found, list):
                    names = ", ".join(f"{each.name}::text" for each in shape.columns)
                    wrong = db.sql(f"SELECT {names} FROM local_{table} WHERE id = ANY (%s) LIMIT 3",
                                   [list(set(found) ^ set(expected))])
                    found = f"{len(found)} rows for {len(expected)}, wrong on {wrong}"
                differences.append(f"{table}, {zone}, run {run}: {clause[:400]!r}: {found}")
            elif run == 0 and "Foreign Scan" in (plan := db.explain(query)):
                tally["planned"] += 1
                tally["pushed"] += " WHERE " in remote_query(plan) and "Filter:" not in plan
    return differences


def check(tables, db, least_pushed=0.5):
    tally = Counter()
    differences = [each for table, columns, shapes in tables
                   for each in compare(db, table, columns, shapes, tally)]
    print(dict(tally))
    assert not differences, "\n".join([f"FILTER_SEED={SEED}", *differences[:40]])
    assert tally["pushed"] > tally["planned"] * least_pushed


def test_without_indexes(hostile):
    columns = table_columns(hostile)
    copy_locally(hostile, "plain", columns)
    check([("plain", columns, SHAPES)], hostile)


def test_with_an_index_on_each_column(hostile):
    columns = table_columns(hostile)
    keys = ", ".join(f"KEY ({each.key})" for each in columns if each.remote != "JSON")
    keys += ", KEY (i1, s_utf8mb4_general_ci, n4), KEY (s_utf8mb4_bin, dt), KEY (en, u8)"
    hostile.remote_sql(f"CREATE TABLE indexed (id INT PRIMARY KEY, {definitions(columns)}, {keys})")
    hostile.remote_sql("INSERT INTO indexed SELECT * FROM plain")
    copy_locally(hostile, "indexed", columns)
    check([("indexed", columns, SHAPES)], hostile)


def test_dates_when_zero_dates_are_errors(hostile):
    """Only then are date columns compared as they are."""
    columns = [each for each in table_columns(hostile)
               if each.family == "moment" and not each.has_zero_dates]
    names = ", ".join(each.name for each in columns)
    for table, keys in (("dates", []), ("indexed_dates", columns)):
        hostile.remote_sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, {definitions(columns)}"
                           + "".join(f", KEY ({each.key})" for each in keys) + ")")
        hostile.remote_sql(f"INSERT INTO {table} SELECT id, {names} FROM plain")
        copy_locally(hostile, table, columns)
    # Most casts between these types stay local.
    check([("dates", columns, SHAPES // 4), ("indexed_dates", columns, SHAPES // 4)], hostile, 0.4)


KEYS = {"clustered": ", PRIMARY KEY ({}) /*T![clustered_index] CLUSTERED */)",
        "unique": ", UNIQUE KEY ({}))",
        "partition": ") PARTITION BY KEY ({}) PARTITIONS 5"}


@pytest.mark.parametrize("kind", KEYS)
def test_with_a_key(hostile, kind):
    """Point gets and the pruning of partitions bypass the usual comparisons."""
    candidates = [each for each in table_columns(hostile)
                  if each.family != "other" and (kind != "partition" or each.key == each.name)]
    count = min(len(candidates), max(1, SHAPES // 15))
    tables = []
    for column in random.Random(f"{SEED} {kind}").sample(candidates, count):
        table, type, rows = f"{kind}_{column.name}", column.remote, "plain"
        if kind == "clustered":
            type, rows = type.removesuffix(" NULL"), f"plain WHERE {column.name} IS NOT NULL"
        hostile.remote_sql(f"CREATE TABLE {table} (id INT, {column.name} {type}"
                           + KEYS[kind].format(column.key))
        hostile.remote_sql(f"INSERT IGNORE INTO {table} SELECT id, {column.name} FROM {rows}")
        copy_locally(hostile, table, [column])
        tables.append((table, [column], SHAPES // count))
    check(tables, hostile)


def test_on_a_view(hostile):
    outputs = ", ".join(f"{each.remote} AS {each.name}" for each in VIEW_COLUMNS)
    hostile.remote_sql(f"CREATE VIEW computed AS SELECT id, {outputs} FROM plain")
    copy_locally(hostile, "computed", VIEW_COLUMNS)
    check([("computed", VIEW_COLUMNS, SHAPES)], hostile)


def test_a_plan_for_other_values_is_not_trusted(db):
    """TiDB's cached plan would lack the arm of the OR that was empty at first."""
    db.remote_sql("CREATE TABLE t (id INT, at DATETIME PRIMARY KEY)")
    db.remote_sql("INSERT INTO t VALUES (1, '2020-01-01'), (2, '2025-01-01')")
    db.import_tables()
    query = ("SELECT id FROM t WHERE at >= '{}-01-01' AND at < '{}-01-01'"
             " OR at >= '2023-01-01' AND at >= '2024-01-01'")
    assert answer(db, query.format(2021, 2019)) == [2]
    assert answer(db, query.format(2019, 2021)) == [1, 2]


def test_a_stable_expression_is_pushed_with_each_runs_value(db):
    db.create_table("t", "id INT PRIMARY KEY, at TIMESTAMP(6) NULL")
    db.sql("PREPARE recent AS SELECT id FROM t WHERE at > now() - interval '1 day'")
    db.sql("INSERT INTO t VALUES (1, now() - interval '23 hours')")
    assert answer(db, "EXECUTE recent") == [1]
    db.sql("INSERT INTO t VALUES (2, now() - interval '1 day')")
    assert answer(db, "EXECUTE recent") == [1]
    assert db.explain("EXECUTE recent", "ANALYZE").count("Remote Rows: 1\n") == 1


def test_minus_zero_finds_the_partition_of_zero(db):
    db.remote_sql("CREATE TABLE t (id INT, f DOUBLE) PARTITION BY KEY (f) PARTITIONS 5")
    db.remote_sql("INSERT INTO t VALUES (1, 0), (2, 1)")
    db.import_tables()
    assert answer(db, "SELECT id FROM t WHERE f = '-0'") == [1]


@pytest.mark.tidb_only
def test_text_filters_use_an_index(db):
    names = collations(db)
    db.remote_sql("CREATE TABLE t (id INT, {})".format(", ".join(
        f"s_{each} VARCHAR(8) CHARACTER SET {each.split('_')[0]} COLLATE {each}, KEY (s_{each})"
        for each in names)))
    db.import_tables()
    for name in names:
        tests = ["= 'ab'", "= 'a '", "IN ('a', 'b')", "LIKE 'ab%'"]
        if name.startswith(("utf8", "gbk")):
            tests += ["= '中'", "IN ('中', 'a')", "LIKE '中_'"]
        if name.endswith("_bin") and not name.startswith("gbk"):
            tests += ["COLLATE \"C\" BETWEEN 'a b' AND 'c '"]
        for test in tests:
            query = remote_query(db.explain(f"SELECT 1 FROM t WHERE s_{name} {test}"))
            plan = db.remote_sql(f"EXPLAIN {query}")
            assert any("IndexRangeScan" in step[0] for step in plan), query


def modify(*types):
    return [f"ALTER TABLE t MODIFY v {each}" for each in types]


def add_anew(type, value):
    return ["ALTER TABLE t DROP COLUMN v", f"ALTER TABLE t ADD COLUMN v {type}",
            f"UPDATE t SET v = {value}"]


def swap(type, value):
    return [f"CREATE TABLE new (id INT PRIMARY KEY, v {type}, KEY (v))",
            f"INSERT INTO new SELECT id, {value} FROM t", "RENAME TABLE t TO old, new TO t"]


WORDS = "ELT(id, 'a', 'A', 'a ', 'é', '中', 'B')"
TEXT_TESTS = [("v = $1", "a"), ("v = $1", "中"), ("v = $1", "😀"), ("v <> $1", "a"),
              ("v = ANY ($1)", "{a,é}"), ("v LIKE $1", "a%"), ("v LIKE $1", "_"),
              ('v COLLATE "C" < $1', "a"), ('v COLLATE "C" >= $1', "é"), ("v = $1", "01")]
NUMBER_TESTS = [("v = $1", "1"), ("v = $1::numeric", "1.3"), ("v > $1", "3"), ("v - 5 < $1", "0"),
                ("v::numeric * v * v > $1", "8"), ("v < $1", "24"), ("v IS NULL OR v = $1", "2")]
TIME_TESTS = [("v = $1", "2024-01-02"), ("v > $1", "2024-01-02"), ("v <= $1", "2024-01-02")]
DAYS = "CONCAT('2024-01-0', id)"

# The remote type and values at first, the tests, and the change
CHANGES = {
    "collation": ("VARCHAR(8)", WORDS, TEXT_TESTS, modify("VARCHAR(8) COLLATE utf8mb4_general_ci")),
    "indexed collation": ("VARCHAR(8)", WORDS, TEXT_TESTS,
                          swap("VARCHAR(8) COLLATE utf8mb4_unicode_ci", "v")),
    "to gbk": ("VARCHAR(8)", WORDS, TEXT_TESTS, swap("VARCHAR(8) CHARACTER SET gbk", "v")),
    "from gbk": ("VARCHAR(8) CHARACTER SET gbk", WORDS, TEXT_TESTS,
                 swap("VARCHAR(8)", "IF(id = 6, '😀', CONVERT(v USING utf8mb4))")),
    "from ascii": ("VARCHAR(8) CHARACTER SET ascii", "'a'", TEXT_TESTS, swap("VARCHAR(8)", WORDS)),
    "from utf8": ("VARCHAR(8) CHARACTER SET utf8", WORDS, TEXT_TESTS,
                  swap("VARCHAR(8)", "IF(id = 6, '😀', CONVERT(v USING utf8mb4))")),
    "text to bytes": ("VARCHAR(8)", WORDS, TEXT_TESTS, swap("VARBINARY(8)", "v")),
    "text to enum": ("VARCHAR(8)", WORDS, TEXT_TESTS, add_anew("ENUM('é', 'a')", "id % 2 + 1")),
    "text to integer": ("VARCHAR(8)", "id", TEXT_TESTS, modify("INT")),
    "scale": ("DECIMAL(6,1)", "id", NUMBER_TESTS,
              [*modify("DECIMAL(8,3)"), "UPDATE t SET v = v + 0.26"]),
    "to unsigned": ("INT", "id", NUMBER_TESTS, modify("INT UNSIGNED")),
    "wider": ("SMALLINT UNSIGNED", "id", NUMBER_TESTS, add_anew("INT UNSIGNED", "id * 300000000")),
    "integer to text": ("INT", "id", NUMBER_TESTS, add_anew("VARCHAR(8)", "CONCAT('0', id)")),
    "integer to year": ("INT", "id", NUMBER_TESTS, swap("YEAR", "id")),
    "to double": ("DECIMAL(6,1)", "id", NUMBER_TESTS, swap("DOUBLE", "id + 0.26")),
    "fractions of a second": ("DATETIME", DAYS, TIME_TESTS,
                              swap("DATETIME(3)", "v + INTERVAL 1000 MICROSECOND")),
    "time to text": ("DATETIME", DAYS, TIME_TESTS, swap("VARCHAR(20)", "CONCAT('2024-1-', id)")),
}


def test_a_decimal_that_gains_a_digit(db):
    """The size in a result's header is too vague to show that."""
    db.remote_sql("CREATE TABLE t (id INT, v DECIMAL(1,0) UNSIGNED)")
    db.sql("CREATE FOREIGN TABLE t (id int, v numeric) SERVER tidb")
    query = "SELECT id FROM t WHERE v + 1 = 51 AND v = 50"
    assert answer(db, query) == []
    db.remote_sql("ALTER TABLE t MODIFY v DECIMAL(2,0) UNSIGNED")
    db.remote_sql("INSERT INTO t VALUES (1, 50)")
    assert answer(db, query) == [1]


@pytest.mark.parametrize("change", CHANGES)
def test_a_remote_change_under_a_cached_plan(db, change):
    type, values, tests, statements = CHANGES[change]
    db.remote_sql(f"CREATE TABLE t (id INT PRIMARY KEY, v {type})")
    db.remote_sql("INSERT INTO t (id) VALUES (1), (2), (3), (4), (5), (6)")
    db.remote_sql(f"UPDATE t SET v = {values}")
    db.import_tables()
    # A session each, since the first query to notice the change would put the others right.
    sessions = [db.connect() for _ in tests]
    for session, (clause, _) in zip(sessions, tests):
        session.execute("SET plan_cache_mode = force_generic_plan")
        session.execute(f"PREPARE pushed AS SELECT id FROM t WHERE {clause} ORDER BY id")

    for step in ([], statements):
        for statement in step:
            db.remote_sql(statement)
        db.sql("DROP TABLE IF EXISTS copy; CREATE TABLE copy AS SELECT * FROM t")
        for session, (clause, value) in zip(sessions, tests):
            expected = db.sql(
                f"SELECT id FROM copy WHERE {clause.replace('$1', literal(value))} ORDER BY id")
            assert session.execute(f"EXECUTE pushed ({literal(value)})").fetchall() == expected, \
                (clause, value)
