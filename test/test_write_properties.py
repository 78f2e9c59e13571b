"""Random values survive a write, and random transactions act as on a local table.

WRITES_SEED chooses others.
"""

import json
import os
import random
import struct
import uuid
from datetime import datetime

import psycopg
import pytest

from harness.samples import LOCAL
from test_types import clock_text, decimal_text, moments

SEED = os.environ.get("WRITES_SEED", "1")
TRANSACTIONS = 60

# Whatever means something to a quoted string or to LOAD DATA
PIECES = [*"aZ ,;'\"`\\\t\n\r\x1a%_?é中😀", "\\N", "NULL", "\\0", "\\.", "--", "/*"]


def kinds(rng):
    """Remote type, local type (None: as imported), and a function that gives a value's text."""
    def integer(low, high):
        return lambda: rng.choice([low, high, 0, rng.randint(low, high), rng.randint(low, high)])

    def real(code, infinity):
        def value():
            bits = rng.choice([1, infinity - 1, rng.randrange(infinity), rng.randrange(infinity)])
            [number] = struct.unpack(f">{code}", bits.to_bytes(struct.calcsize(code)))
            return number * rng.choice([1, -1])
        return value

    def text():
        return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 3, 10])))

    def blob(length):
        return "\\x" + bytes(rng.choice([rng.randrange(256), *b"\0\t\n\\'N"])
                             for _ in range(length)).hex()

    def one_of(values, form="{}"):
        return lambda: form.format(rng.choice(values))

    def document(depth=2):
        if not depth:
            return rng.choice([None, True, text(), rng.randint(-2**63, 2**64 - 1), 0.1, -2.5])
        return rng.choice([document(0), [document(depth - 1)], {text(): document(depth - 1)}])

    for name, bits in {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INT": 32,
                       "BIGINT": 64}.items():
        yield name, None, integer(-2**(bits - 1), 2**(bits - 1) - 1)
        yield f"{name} UNSIGNED", None, integer(0, 2**bits - 1)
    yield "YEAR", None, one_of([0, 1901, 2000, 2155])
    for remote in ("TINYINT(1)", "BIT(1)"):
        yield remote, "boolean", one_of("tf")
    for shape in ((1, 0), (4, 4), (15, 2), (19, 0), (30, 30), (65, 0), (65, 30)):
        yield f"DECIMAL{shape}", None, lambda shape=shape: decimal_text(rng, *shape)
    yield "FLOAT", None, real("f", 0xFF << 23)
    yield "DOUBLE", None, real("d", 0x7FF << 52)

    for remote in ("VARCHAR(40)", "TEXT", "VARCHAR(40) COLLATE utf8mb4_general_ci"):
        yield remote, None, text
    yield "BLOB", "text", text
    yield "CHAR(40)", None, lambda: text().rstrip(" ")
    yield "CHAR(40)", "char(40)", text
    # The second byte of the last one is a backslash.
    yield "VARCHAR(9) CHARACTER SET gbk", None, one_of(["a", "中文", "乗"])
    yield "ENUM('b', '', 'é', '1', 'it''s')", None, one_of(["b", "", "é", "1", "it's"])
    yield "SET('x', 'é')", None, one_of(["", "x", "é", "x,é"])
    for remote in ("VARBINARY(20)", "LONGBLOB"):
        yield remote, None, lambda: blob(rng.randint(0, 20))
    yield "BINARY(4)", None, lambda: blob(4)
    for remote in ("BINARY(16)", "CHAR(36)"):
        yield remote, "uuid", lambda: uuid.UUID(bytes=rng.randbytes(16))
    for width in (1, 7, 9, 64):
        yield f"BIT({width})", None, lambda width=width: f"{rng.getrandbits(width):0{width}b}"

    yield "DATE", None, one_of(moments(rng, datetime.min, datetime.max, 0))
    for digits in (0, 3, 6):
        yield f"DATETIME({digits})", None, one_of(moments(rng, datetime.min, datetime.max, digits))
        yield f"TIMESTAMP({digits}) NULL", None, one_of(moments(
            rng, datetime(1970, 1, 1, 0, 0, 1), datetime(2038, 1, 19, 3, 14, 7), digits), "{}+00")
    yield "DATETIME(6)", "timestamptz", one_of(moments(rng, datetime.min, datetime.max, 6), "{}+00")
    longest = (839 * 3600 - 1) * 10**6
    yield "TIME(6)", None, lambda: clock_text(integer(-longest, longest)())
    yield "TIME(6)", "time", lambda: clock_text(integer(0, 86400 * 10**6)())
    yield "JSON", "jsonb", lambda: json.dumps(document())
    yield "TEXT", "int[]", one_of(["{}", "{1,NULL}", "{{1},{2}}"])
    yield "TEXT", "float8", real("d", 0x7FF << 52)
    yield "TEXT", "date[]", one_of(["{2024-02-01}"])
    yield "TEXT", "interval", one_of(["-1 days -02:00:00", "1 mon"])
    yield "VECTOR", None, one_of(["{}", "{0.1}", "{-1.5,1e-30,3.4028235e38}"])


@pytest.mark.parametrize("way", ["insert few", "insert many", "copy", "update", "constants"])
def test_every_type_round_trips(db, way):
    rng = random.Random(SEED)
    columns = [kind for kind in kinds(rng) if db.server.is_tidb or kind[0] != "VECTOR"]
    names = [f"c{n}" for n in range(len(columns))]
    db.create_table("t", "id INT PRIMARY KEY, " + ", ".join(
        f"{name} {remote}" for name, (remote, _, _) in zip(names, columns)))
    for name, (_, local, _) in zip(names, columns):
        if local:
            db.sql(f"ALTER FOREIGN TABLE t ALTER {name} TYPE {local}")
    count = 20 if way == "constants" else 300
    rows = [(id, *(None if rng.random() < 0.05 else str(value()) for _, _, value in columns))
            for id in range(count)]
    db.sql("CREATE TABLE twin (LIKE t)")
    db.copy("twin", rows)

    # None of these may reach what is sent.
    db.sql("SET TimeZone = 'America/New_York'; SET DateStyle = 'SQL, DMY';"
           " SET IntervalStyle = iso_8601; SET extra_float_digits = -3; SET bytea_output = escape")
    if way == "copy":
        db.copy("t", rows)
    elif way.startswith("insert"):
        step = 10 if way == "insert few" else count
        for low in range(0, count, step):
            db.sql(f"INSERT INTO t SELECT * FROM twin WHERE id >= {low} AND id < {low + step}")
    else:
        db.sql("INSERT INTO t (id) SELECT id FROM twin")
        if way == "update":
            db.sql(f"UPDATE t SET {', '.join(f'{name} = twin.{name}' for name in names)}"
                   " FROM twin WHERE twin.id = t.id")
        else:
            for id, *values in rows:
                db.sql(f"UPDATE t SET {', '.join(f'{name} = %s' for name in names)}"
                       f" WHERE id = {id}", values)

    db.sql("RESET ALL; CREATE TABLE back AS SELECT * FROM t")
    wrong = {(remote, local): different for name, (remote, local, _) in zip(names, columns) if (
        different := db.sql(f"SELECT twin.{name}::text, back.{name}::text FROM twin FULL JOIN back"
                            f" USING (id) WHERE twin.{name} IS DISTINCT FROM back.{name} LIMIT 2"))}
    assert not wrong, str(wrong)


def random_statement(rng):
    """A statement on the table {t}, whose result does not depend on the order of its rows."""
    def condition():
        low = rng.randrange(400)
        return rng.choice([f"id = {low}", f"id BETWEEN {low} AND {low + rng.choice([5, 150])}",
                           f"v % 7 = {rng.randrange(7)}", f"s = {word()}", "v IS NULL",
                           f"s > {word()} AND id < {low}"]) + rng.choice(["", f" AND {LOCAL}"])

    def word():
        return rng.choice(["'a'", "'A'", "'a '", "''", "'é'", "'\\'", "NULL"])

    low = rng.randrange(400)
    rows = (f"SELECT n, nullif(n % 50, 3), {word()}"
            f" FROM generate_series({low}, {low + rng.choice([0, 4, 130])}) n")
    assignment = rng.choice(["v = v + 1", f"s = {word()}", "v = length(s), s = (v % 9)::text",
                             "v = NULL", "s = s || 'xy'", "v = 100 / (v - 7)"])
    returning = rng.choice(["", "", " RETURNING *"])
    return rng.choice([
        f"INSERT INTO {{t}} {rows}{returning}",
        f"INSERT INTO {{t}} {rows} ON CONFLICT DO NOTHING{returning}",
        f"INSERT INTO {{t}} SELECT * FROM ({rows}) r WHERE n NOT IN (SELECT id FROM {{t}})",
        f"UPDATE {{t}} SET {assignment} WHERE {condition()}{returning}",
        f"UPDATE {{t}} SET {assignment} WHERE {condition()}{returning}",
        f"UPDATE {{t}} SET id = -1 - id WHERE id >= 0 AND {condition()}{returning}",
        f"UPDATE {{t}} SET v = g / 2 FROM generate_series({low}, {low + 250}) g WHERE id = g / 2",
        f"DELETE FROM {{t}} WHERE {condition()}{returning}",
        f"DELETE FROM {{t}} WHERE id < 0{returning}",
        f"SELECT * FROM {{t}} WHERE {condition()}" + rng.choice(["", " FOR UPDATE"]),
        "TRUNCATE {t}" if rng.random() < 0.1 else "SELECT count(*), sum(v) FROM {t}"])


def test_random_transactions_match_a_local_twin(db):
    def outcome(statement):
        """The error's class, since which of two bad rows comes first is up to the plan."""
        db.sql("SAVEPOINT attempt")
        try:
            cursor = db.local.execute(statement)
        except (psycopg.DataError, psycopg.IntegrityError) as error:
            db.sql("ROLLBACK TO attempt; RELEASE attempt")
            return error.sqlstate[:2]
        db.sql("RELEASE attempt")
        return cursor.statusmessage, cursor.description and sorted(cursor.fetchall())

    rng = random.Random(SEED)
    db.create_table("t", "id INT PRIMARY KEY, v INT, s VARCHAR(6) COLLATE utf8mb4_general_ci")
    db.sql("CREATE TABLE twin (LIKE t, PRIMARY KEY (id))")
    for _ in range(TRANSACTIONS):
        history = [f"BEGIN ISOLATION LEVEL {rng.choice(['READ COMMITTED', 'REPEATABLE READ'])}"]
        db.sql(history[0])
        depth = 0
        for _ in range(rng.randint(1, 12)):
            if rng.random() < 0.25:
                step = rng.choice(["SAVEPOINT", "ROLLBACK TO", "RELEASE"]) if depth else "SAVEPOINT"
                depth += (step == "SAVEPOINT") - (step == "RELEASE")
                history.append(f"{step} s")
                db.sql(history[-1])
            else:
                history.append(random_statement(rng))
                ours, theirs = (outcome(history[-1].format(t=table)) for table in ("t", "twin"))
                assert ours == theirs, "\n".join(history)
        db.sql(rng.choice(["COMMIT", "COMMIT", "ROLLBACK"]))
        assert db.stored() == db.sql("SELECT * FROM twin ORDER BY 1"), "\n".join(history)
