"""The tables that queries read and write. Those that are read all have the same columns."""

import random
from dataclasses import dataclass

TEXTS = ["a", "", " ", "A", "a ", "a  ", " a", "a\t", "ab", "aB", "Ab ", "b", "B", "a b", "a,b,,c",
         "é", "É", "e", "e\u0301", "ß", "ss", "İ", "Σς", "中文", "😀", "😁", "a😀", "1", "01", "-7",
         "%", "a_", "\\", "it's", "null", "Z"]
LATIN_TEXTS = [each for each in TEXTS if max(each, default="") <= "ÿ"]
LABELS = ["b", "a", "", "1", "0", "é", "Ab"]
ENUM = "ENUM({})".format(", ".join(f"'{each}'" for each in LABELS))
INTEGERS = [1, 0, -1, 2, 3, 5, -5, 7, -7, 10, 15, 25, -25]
NATURALS = [each for each in INTEGERS if each >= 0]
DECIMALS = ["1.5", "0", "1", "-1", "2", "0.5", "-0.5", "2.5", "-2.5", "0.05", "0.1", "1.25", "3",
            "-0.04", "99.95", "1234.56", "0.333333", "1.005", "-1.005", "0.000001"]
FLOATS = ["1.5", "0", "1", "-1", "0.1", "0.5", "-0.5", "2.5", "-2.5", "0.3", "3", "1234.56",
          "0.30000000000000004", "0.00001"]
DATES = ["2024-03-10", "2024-11-03", "2024-04-07", "2024-10-06", "2018-11-04", "2018-02-18",
         "2024-01-31", "2024-02-29", "2023-12-31", "2024-01-01", "2021-01-03", "2024-12-30",
         "2000-02-29", "1999-12-31", "1970-01-02"]
# Clocks change at these times, local or UTC, in New York, on Lord Howe Island or in São Paulo.
CHANGES = ["2024-03-10 02:30:00", "2024-03-10 06:59:59.999999", "2024-03-10 07:00:00",
           "2024-11-03 01:30:00", "2024-11-03 05:30:00", "2024-11-03 06:30:00",
           "2024-04-07 01:45:00", "2024-04-06 14:45:00", "2024-04-06 15:15:00",
           "2024-10-06 02:15:00", "2024-10-05 15:30:00", "2018-11-04 00:30:00",
           "2018-11-04 03:00:00", "2018-02-17 23:30:00", "2018-02-18 02:30:00"]
INSTANTS = [*CHANGES, *DATES[::2], "2023-12-31 23:59:59.5", "2024-01-01 00:00:00.000001",
            "2024-02-29 12:00:00.25", "2024-01-31 18:30:00", "2024-06-30 13:05:09.123456"]
MOMENTS = [*INSTANTS, "1969-12-31 23:59:59.5", "1950-06-15 08:00:00", "2050-07-01 12:00:00"]
FAR_DATES = ["0001-01-01", "0069-12-31", "0999-01-01", "1582-10-10", "1883-11-18", "1900-03-01",
             "2038-01-19", "9999-12-31"]
DURATIONS = ["01:00:00", "00:00:00", "00:00:00.5", "-00:00:01", "12:30:15", "24:00:00", "25:00:00",
             "-12:00:00", "23:59:59.999999"]
DOCUMENTS = ['{"a": 1, "b": "x"}', '{"a": "a ", "b": null}', '{"a": "A", "A": 2}', '{"a": "a"}',
             '{"a": {"b": "é", "c": [1, 2]}}', '{"a": [1, "a", null], "b": true}', '{"a": null}',
             '{"a": 1.5, "b": "null"}', '{"a": "", "b": "😀"}', '{"a": "q\\"\\\\\\n", "b": -7}',
             '{"0": "zero", "a b": 1, "a.b": 2}', '[1, {"a": 2}, "b"]', "{}", "[]", '"a"', "1",
             "null", '{"a": {"bb": 1, "c": 2}, "b": false}']


def limits(bits):
    return [-2**(bits - 1), 2**(bits - 1) - 1]


def nines(precision, scale):
    largest = "9" * (precision - scale) + "." + "9" * scale
    return [largest, "-" + largest]


@dataclass(frozen=True)
class Column:
    name: str
    remote: str
    kind: str
    values: list
    extremes: list = ()
    form: object = ""  # see expressions.Expr


COLUMNS = [
    Column("k", "INT", "int", [0, 1, 2, 3, 4, 5]),
    Column("i2", "SMALLINT", "int", INTEGERS, limits(16)),
    Column("i4", "INT", "int", INTEGERS, limits(32)),
    Column("i8", "BIGINT", "int", INTEGERS, [*limits(64), 2**53 + 1]),
    Column("u4", "INT UNSIGNED", "int", NATURALS, [2**32 - 1, 2**31]),
    Column("u8", "BIGINT UNSIGNED", "num", NATURALS, [2**64 - 1, 2**63], 0),
    Column("d0", "DECIMAL(10,0)", "num", INTEGERS, nines(10, 0), 0),
    Column("d2", "DECIMAL(12,2)", "num", DECIMALS, nines(12, 2), 2),
    Column("d6", "DECIMAL(20,6)", "num", DECIMALS, nines(20, 6), 6),
    Column("d20", "DECIMAL(50,20)", "num", DECIMALS, [*nines(50, 20), "0." + "0" * 19 + "1"], 20),
    # No huge negative ones, which would cancel in a sum and leave only its rounding error.
    Column("f4", "FLOAT", "float", FLOATS, ["1e30", "1e-30", "16777216"]),
    Column("f8", "DOUBLE", "float", FLOATS, ["1e100", "1e-100", "1e15", "9007199254740992"]),
    Column("s", "VARCHAR(8)", "text", TEXTS),
    Column("ci", "VARCHAR(8) COLLATE utf8mb4_general_ci", "text", TEXTS),
    Column("uni", "VARCHAR(8) COLLATE utf8mb4_unicode_ci", "text", TEXTS),
    Column("lat", "VARCHAR(8) CHARACTER SET latin1", "text", LATIN_TEXTS),
    Column("ch", "CHAR(8)", "text", TEXTS),
    Column("txt", "TEXT", "text", TEXTS, ["x" * 1100 + "a", "x" * 1100 + "b"]),
    Column("e", ENUM, "text", LABELS),
    Column("d", "DATE", "date", [*DATES, "1969-12-31"], FAR_DATES),
    Column("dt0", "DATETIME", "stamp", MOMENTS, [*FAR_DATES, "9999-12-31 23:59:59"]),
    Column("dt6", "DATETIME(6)", "stamp", MOMENTS, [*FAR_DATES, "9999-12-31 23:59:59.999999"]),
    Column("ts0", "TIMESTAMP", "instant", INSTANTS, ["1970-01-01 00:00:01", "2038-01-19 03:14:07"]),
    Column("ts6", "TIMESTAMP(6)", "instant", INSTANTS, ["2038-01-19 03:14:07.999999"]),
    Column("tm", "TIME(6)", "span", DURATIONS, ["838:59:59", "-838:59:59"]),
    Column("j", "JSON", "json", DOCUMENTS, ['{"a": 18446744073709551615, "b": 1e100}']),
]

# Rows and indexes
TABLES = {"a": (24, ["k", "s", "d", "ts6"]), "b": (16, ["ci", "d2", "i4, k", "dt0"]),
          "c": (9, []), "extremes": (12, ["u8", "i8"]), "nothing": (0, [])}
LOCAL_TABLE = "here"  # has the rows of c, and is local on both sides


@dataclass(frozen=True)
class Target:
    """A column of the table `target`. Its twin needs help where the imported type is wider."""
    name: str
    remote: str
    kinds: tuple  # those that PostgreSQL assigns to it
    check: str = ""
    stored: str = "{}"  # what the remote column keeps of a value
    shown: str = "{}"


NUMBERS, TIMES = ("int", "num", "float"), ("date", "stamp", "instant")
YEARS = ">= '0001-01-01' AND {0} < '10000-01-01'"
EPOCH = ">= '1970-01-01 00:00:01+00' AND {0} < '2038-01-19 03:14:08+00'"
HOURS = "BETWEEN '-838:59:59' AND '838:59:59'"
TARGETS = [
    Target("i4", "INT", NUMBERS),
    Target("i1", "TINYINT", NUMBERS, "BETWEEN -128 AND 127"),
    Target("i2", "SMALLINT", NUMBERS),
    Target("i8", "BIGINT", NUMBERS),
    Target("u4", "INT UNSIGNED", NUMBERS, f"BETWEEN 0 AND {2**32 - 1}"),
    Target("u8", "BIGINT UNSIGNED", NUMBERS, f"BETWEEN 0 AND {2**64 - 1}"),
    Target("required", "INT NOT NULL DEFAULT 7", ("int",)),
    Target("d1", "DECIMAL(4,1)", NUMBERS),
    Target("d2", "DECIMAL(18,2)", NUMBERS),
    Target("d20", "DECIMAL(60,20)", NUMBERS),
    Target("f4", "FLOAT", NUMBERS, shown="{} + 0::real"),  # MariaDB stores no minus zero
    Target("f8", "DOUBLE", NUMBERS, shown="{} + 0"),
    Target("s2", "VARCHAR(2)", ("text", "int")),
    Target("s", "VARCHAR(60)", ("text", "bool", "span", *NUMBERS, *TIMES)),
    Target("ci", "VARCHAR(60) COLLATE utf8mb4_general_ci", ("text",)),
    Target("ch", "CHAR(20)", ("text",), stored="rtrim({})::varchar"),
    Target("txt", "TEXT", ("text", "json", "num")),
    Target("e", ENUM, ("text", "int"), "IN " + ENUM.removeprefix("ENUM")),
    Target("d", "DATE", TIMES, YEARS),
    Target("dt0", "DATETIME", TIMES, YEARS),
    Target("dt3", "DATETIME(3)", TIMES, YEARS),
    Target("dt6", "DATETIME(6)", TIMES, YEARS),
    Target("ts0", "TIMESTAMP NULL", TIMES, EPOCH),
    Target("ts6", "TIMESTAMP(6) NULL", TIMES, EPOCH),
    Target("tm0", "TIME", ("span",), HOURS, shown="extract(epoch FROM {})"),
    Target("tm6", "TIME(6)", ("span",), HOURS, shown="extract(epoch FROM {})"),
    Target("j", "JSON", ("json",)),
]
UNIQUE_TARGET = Target("uniq", "BIGINT UNIQUE", ("int",))


def create_remote(db, seed):
    rng = random.Random(seed)
    for table, (count, indexes) in TABLES.items():
        required = ("k", "i4", "s", "d2", "d") if table == "b" else ()
        definitions = [f"{each.name} {each.remote} {'NOT NULL' * (each.name in required) or 'NULL'}"
                       for each in COLUMNS] + [f"KEY ({each})" for each in indexes]
        db.remote_sql(f"CREATE TABLE {table} (id INT PRIMARY KEY, {', '.join(definitions)})")
        columns = [_values(rng, each, count, table == "extremes", each.name not in required)
                   for each in COLUMNS]
        if rows := list(zip(range(1, count + 1), *columns)):
            db.remote_sql(f"INSERT INTO {table} VALUES " + ", ".join(["%s"] * count), rows)
    db.remote_sql("CREATE TABLE target ({})".format(
        ", ".join(f"{each.name} {each.remote}" for each in (*TARGETS, UNIQUE_TARGET))))


def _values(rng, column, count, extreme, nullable):
    # Half of the texts come from the first few, which differ only by case and spaces.
    pool = column.values + column.values[:8] * (3 if column.kind == "text" else 0)
    values = list(column.extremes) if extreme else []
    values += [None if nullable and rng.random() < 0.15 else rng.choice(pool)
               for _ in range(count - len(values))]
    return rng.sample(values, count)


def create_local(db):
    """The schemas `remote`, `twin`, and `wide`, which is `twin` with every integer a bigint."""
    db.import_tables(into="remote")
    db.sql("CREATE SCHEMA twin; CREATE SCHEMA wide")
    widened = ", ".join(f"{each.name}::bigint" if each.kind == "int" else each.name
                        for each in COLUMNS)
    for table in (*TABLES, "target"):
        db.sql(f"ALTER FOREIGN TABLE remote.{table} ALTER j TYPE jsonb")  # text on MariaDB
        db.sql(f"CREATE TABLE twin.{table} (LIKE remote.{table} INCLUDING DEFAULTS)")
    for table in TABLES:
        db.sql(f"INSERT INTO twin.{table} SELECT * FROM remote.{table}; ANALYZE twin.{table};"
               f"CREATE VIEW wide.{table} AS SELECT id::bigint, {widened} FROM twin.{table}")
    db.sql(f"CREATE TABLE {LOCAL_TABLE} AS TABLE twin.c; ANALYZE {LOCAL_TABLE}")
    db.sql(f"ALTER TABLE twin.target ADD UNIQUE ({UNIQUE_TARGET.name}), " + ", ".join(
        f"ADD CHECK ({each.name} {each.check.format(each.name)})"
        for each in TARGETS if each.check))
