"""Whatever a server sends, a statement ends in rows or an ordinary error, and the backend lives.

A relay damages one reply in each case. FUZZ_SEED, FUZZ_CASES and FUZZ_FIRST choose the cases.
"""

import itertools
import os
import struct
from collections import Counter
from random import Random

import psycopg
import pytest
from psycopg import errors

from harness.damage import (CELLS, DECLARATIONS, EDGE_BYTES, NUMBERS, damage, random_traits,
                            spoil_bytes)
from harness.database import fresh_database
from harness.process import START_TIMEOUT, wait_until
from harness.protocol import COLUMN_TRAITS, COM_EXECUTE, Kind, ReplyRelay, join_cells, split_cells
from test_splits import split_regions

SEED = os.environ.get("FUZZ_SEED", "1")
FIRST = int(os.environ.get("FUZZ_FIRST", 0))
CASES = int(os.environ.get("FUZZ_CASES", 40))
VALUES_PER_CASE = 2  # for each local type

# The greeting, the login, and the two queries that set a connection up
LOGIN_REPLIES = 4

WIDE = """id INT PRIMARY KEY, big BIGINT UNSIGNED DEFAULT 7, amount DECIMAL(12, 2) DEFAULT 1.5,
          ratio DOUBLE, code VARCHAR(20) DEFAULT 'it''s' COMMENT 'a note', bytes VARBINARY(9),
          day DATE DEFAULT '2020-02-29', moment DATETIME(3), span TIME, bits BIT(5) DEFAULT b'101',
          mood ENUM('low', 'high'), doc JSON, KEY (code), UNIQUE KEY (day, big)"""
PARALLEL = ("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;"
            " SET min_parallel_table_scan_size = 0; SET max_parallel_workers = 0")

SCENES = {
    "login": ["SELECT id FROM wide WHERE id = 1"],
    "scan": ["SELECT * FROM wide WHERE code > 'a' AND amount < 9 AND mood = 'low' AND ratio > 0"
             " AND moment > '2000-01-01' AND bytes <> '' ORDER BY id LIMIT 5"],
    "snapshot": ["BEGIN ISOLATION LEVEL REPEATABLE READ; DECLARE c CURSOR FOR TABLE wide; FETCH c",
                 "TABLE named", "FETCH ALL c", "COMMIT"],
    "whole_query": ["SELECT a.code, sum(a.amount), avg(b.big), max(b.day), count(*)"
                    " FROM wide a JOIN wide b USING (id) GROUP BY 1 ORDER BY 1"],
    "key_join": ["SELECT * FROM (VALUES (1), (2), (3)) AS v (id) LEFT JOIN long USING (id)"],
    "estimates": ["EXPLAIN (VERBOSE) SELECT * FROM guessed JOIN pg_am ON code = amname::text"
                  " WHERE amount > 1", "ANALYZE wide"],
    "splits": ["SELECT * FROM tidb_fdw_splits('named')", PARALLEL, "SELECT sum(id # 0) FROM long"],
    "streams": ["SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 0",
                "SELECT sum(id # 0) FROM long"],
    "verify": ["SELECT * FROM tidb_fdw_verify('wide', 'twin')"],
    "import": ["BEGIN; CREATE SCHEMA s",
               "IMPORT FOREIGN SCHEMA {database} FROM SERVER tidb INTO s", "ROLLBACK"],
    "passthrough": ["TABLE asked", "SELECT * FROM tidb_fdw_query('tidb', 'SELECT id, code FROM"
                    " wide') AS t (id int, code text)",
                    "SELECT tidb_fdw_execute('tidb', 'SELECT * FROM wide')"],
    "insert": ["BEGIN", "INSERT INTO written SELECT * FROM twin RETURNING *", "SAVEPOINT s",
               "INSERT INTO written (id, big) SELECT n, n FROM generate_series(100, 400) n",
               "ROLLBACK TO s", "COMMIT"],
    "change": ["BEGIN", "INSERT INTO written SELECT * FROM wide",
               "UPDATE written SET amount = amount + 1 WHERE id < 4",
               "UPDATE written SET code = md5(code)::char(5) WHERE id # 0 < 4 RETURNING *",
               "DELETE FROM written WHERE id # 0 > 2", "COMMIT"],
    "chunks": ["SET tidb_fdw.commit_rows = 5", "INSERT INTO written SELECT * FROM wide",
               "DELETE FROM written WHERE id > 2"],
}


@pytest.fixture(scope="module")
def shop(postgres, remote):
    with fresh_database(postgres, remote) as db:
        db.create_table("wide", WIDE, [
            (n, 2**63 + n, n / 4, n / 3, f"é{n}", b"\xff\0", f"2024-02-{n:02}",
             "2024-01-01 10:00:00.5", "-30:00:01", n, "low", '{"a": [1]}') for n in range(1, 13)])
        db.create_table("written", WIDE)
        db.create_table("named", "name VARCHAR(9), day DATE, tag VARBINARY(4),"
                                 " PRIMARY KEY (name, day, tag)",
                        [(name, "2024-01-01", b"\1") for name in "abcdef"])
        db.remote_sql("CREATE TABLE numbers (id INT PRIMARY KEY)")
        db.remote_sql("INSERT INTO numbers VALUES " + ", ".join(f"({n})" for n in range(2000)))
        split_regions(db, "named", [(name, "2024-01-01", b"\1") for name in "ce"])
        split_regions(db, "numbers", [500, 1000])
        db.sql("""CREATE TABLE twin AS TABLE wide; ALTER TABLE twin ADD PRIMARY KEY (id);
            CREATE FOREIGN TABLE long (id int) SERVER tidb OPTIONS (table_name 'numbers');
            CREATE FOREIGN TABLE guessed (code text, amount numeric(12, 2)) SERVER tidb
                OPTIONS (table_name 'wide', use_remote_estimate 'true');
            CREATE FOREIGN TABLE asked (id int, day date) SERVER tidb
                OPTIONS (query 'SELECT id, day FROM wide')""")
        # A false connection id must not let the client kill a query of somebody else.
        user = db.create_remote_user()
        db.sql("ALTER USER MAPPING FOR CURRENT_USER SERVER tidb"
               f" OPTIONS (SET username '{user.user}', SET password '{user.password}')")
        db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable'"
               + (")" if remote.is_tidb else ", snapshot 'none')"))
        yield db


def administer(db, statement):
    """In a session of its own, since a crash ends all others."""
    with db.postgres.connect(db.name) as session:
        session.execute(statement)


def lead_through(db, relay):
    administer(db, f"ALTER SERVER tidb OPTIONS (SET host '{relay.endpoint.host}',"
                   f" SET port '{relay.endpoint.port}')")


def outcome_of(session, statements):
    """'done', 'error', or else what is wrong."""
    try:
        for statement in statements:
            session.execute(statement)
    except psycopg.Error as error:
        if session.broken:
            return "the backend died"
        if error.sqlstate in (None, "XX000") or "statement timeout" in str(error):
            return f"{error.sqlstate}: {error}"
        return "error"
    return "done"


def play(db, scene):
    """In a new backend, which has nothing cached."""
    statements = [each.format(database=db.remote_name) for each in SCENES[scene]]
    db.remote_sql("DELETE FROM written")
    session = db.postgres.connect(db.name)
    try:
        outcome = outcome_of(session, ["SET statement_timeout = '20s'", *statements])
        if not session.broken and outcome_of(session, ["ROLLBACK"]) != "done":
            outcome = "the backend could not roll back"
        if session.broken:
            wait_until(lambda: has_recovered(db), "PostgreSQL to recover", START_TIMEOUT)
        return outcome
    finally:
        session.close()


def has_recovered(db):
    """Just after a crash, the server still takes connections that it is about to end."""
    try:
        administer(db, "SELECT pg_sleep(0.5)")
    except psycopg.OperationalError:
        return False
    return True


class Saboteur:
    """Damages the reply of that number, among those to the login or those after it."""

    def __init__(self, at_login, number=None, rng=None):
        self.at_login, self.number, self.rng = at_login, number, rng
        self.replies, self.deed = 0, None

    def __call__(self, reply):
        if self.at_login == (reply.position < LOGIN_REPLIES):
            self.replies += 1
            if self.replies - 1 == self.number:
                name, data = damage(self.rng, reply)
                self.deed = f"{name} of the reply to {reply.request[:60]!r}"
                return data
        return reply.framed()


@pytest.mark.parametrize("scene", SCENES)
def test_damaged_replies(shop, scene):
    outcomes, faults = Counter(), []
    with ReplyRelay(shop.server) as relay:
        lead_through(shop, relay)
        relay.rewrite = rehearsal = Saboteur(scene == "login")
        assert play(shop, scene) == "done"

        for case in range(FIRST, FIRST + CASES):
            rng = Random(f"{SEED} {scene} {case}")
            relay.rewrite = saboteur = Saboteur(scene == "login", case % rehearsal.replies, rng)
            outcome = play(shop, scene)
            outcomes[outcome] += 1
            if outcome not in ("done", "error"):
                faults.append(f"case {case}, {saboteur.deed}: {outcome[:200]}")
    assert not faults, "\n".join(faults)
    assert outcomes["error"] >= CASES // 20


@pytest.mark.parametrize("columns, values, scene", [
    *((["Type"], DECLARATIONS, scene) for scene in ("scan", "whole_query", "insert")),
    (["IF(column_type"], DECLARATIONS, "import"),
    *((["estRows", "rows", "Cardinality", "n"], NUMBERS, scene)
      for scene in ("estimates", "key_join", "splits")),
    (["id", "(SELECT"], NUMBERS, "splits"),
])
def test_absurd_catalog_answers(shop, columns, values, scene):
    """Each value in turn fills the columns of those names, or whose expressions start so."""
    def is_chosen(definition):
        name = split_cells(definition)[4].decode()
        return any(name.startswith(each) if "(" in each else name == each for each in columns)

    def rewrite(reply):
        chosen = [is_chosen(payload) for kind, payload in reply.packets if kind is Kind.COLUMN]
        data = reply.framed([
            (kind, join_cells([value if hit else cell
                               for hit, cell in zip(chosen, split_cells(payload))])
             if kind is Kind.TEXT_ROW else payload) for kind, payload in reply.packets])
        if data != reply.framed():
            changed.add(value)
        return data

    changed, outcomes = set(), {}
    with ReplyRelay(shop.server, hangs_up=False) as relay:
        relay.rewrite = rewrite
        lead_through(shop, relay)
        for value in values:
            outcomes[value] = play(shop, scene)
    assert changed == set(values)
    assert [each for each in outcomes.items() if each[1] not in ("done", "error")] == []


def test_a_table_with_no_columns_is_an_error(shop):
    def rewrite(reply):
        is_listing = any(kind is Kind.COLUMN and split_cells(payload)[4] == b"Field"
                         for kind, payload in reply.packets)
        return reply.framed([(kind, payload) for kind, payload in reply.packets
                             if not (is_listing and kind is Kind.TEXT_ROW)])

    with ReplyRelay(shop.server, hangs_up=False) as relay:
        relay.rewrite = rewrite
        lead_through(shop, relay)
        with shop.postgres.connect(shop.name) as session, pytest.raises(errors.UndefinedColumn):
            session.execute("EXPLAIN SELECT DISTINCT count(*) OVER () FROM wide a"
                            " LEFT JOIN wide b ON true")


def test_every_shortened_row_is_an_error(shop):
    def rewrite(reply):
        sizes.extend(len(payload) for kind, payload in reply.packets if kind is Kind.BINARY_ROW)
        return reply.framed([(kind, payload[:keep] if kind is Kind.BINARY_ROW else payload)
                             for kind, payload in reply.packets])

    sizes, keep, statement = [], None, "SELECT count(wide) FROM wide WHERE id = 1"
    with ReplyRelay(shop.server, hangs_up=False) as relay:
        relay.rewrite = rewrite
        lead_through(shop, relay)
        with shop.postgres.connect(shop.name) as session:
            assert session.execute(statement).fetchall() == [(1,)]
            for keep in range(sizes[-1]):
                # libmariadb takes an empty packet for the end of the connection.
                with pytest.raises(errors.ProtocolViolation if keep else errors.ConnectionFailure):
                    session.execute(statement)


LOCAL_TYPES = ["smallint", "integer", "bigint", "numeric", "numeric(12,2)", "numeric(20)",
               "numeric(3,6)", "real", "float8", "boolean", "date", "timestamp", "timestamptz(6)",
               "time", "timetz", "interval", "interval hour", "text", "varchar(3)", "char(3)",
               "name", "bytea", "bit(5)", "varbit", "uuid", "jsonb", "real[]", "short_text"]

# By the protocol's numbers for types
WIDTHS = {1: 1, 2: 2, 13: 2, 3: 4, 9: 4, 4: 4, 5: 8, 8: 8}
DATE_TYPES, TIME_TYPE, DECIMAL_TYPES = (7, 10, 12), 11, (0, 246)
FITTING_TYPES = {"smallint": [1, 2, 3], "integer": [3, 8], "bigint": [8], "numeric": [8, 246],
                 "real": [4], "float8": [4, 5], "date": DATE_TYPES, "timestamp": DATE_TYPES,
                 "timestamptz": DATE_TYPES, "interval": [TIME_TYPE], "time": [TIME_TYPE],
                 "timetz": [TIME_TYPE], "boolean": [1], "bit": [16], "varbit": [16]}


def random_value(rng, wire_type, scale):
    """Mostly of the right shape for the type, with parts that may be out of range."""
    def part(*usual):
        return rng.choice(usual if rng.random() < 0.85 else EDGE_BYTES)

    def digits(count):
        return "".join(rng.choices(rng.choice(["0", "09", "0123456789"]), k=count))

    if wire_type in WIDTHS:
        return bytes(part(0, 0, 1, 0x7f, 0xff) for _ in range(WIDTHS[wire_type]))
    clock = struct.pack("<BBBI", part(0, 23), part(0, 59), part(0, 59),
                        rng.choice([0, 0, 1, 999_999, 10**6, 2**32 - 1]))
    if wire_type in DATE_TYPES:
        value = struct.pack("<HBB", rng.choice([0, 1, 2023, 2024, 9999, 65535]), part(1, 2, 12, 13),
                            part(1, 28, 29, 31)) + clock[:rng.choice([0, 3, 7, 7])]
    elif wire_type == TIME_TYPE:
        value = struct.pack("<BI", part(0, 1), rng.choice([0, 0, 34, 65535, 2**32 - 1])) + clock
    elif wire_type in DECIMAL_TYPES:
        value = (rng.choice(["", "-"]) + digits(rng.choice([0, 1, 1, 4, 5, 10, 65, 252, 253]))
                 + (f".{digits(scale)}" if scale else "")).encode()
    else:
        value = rng.choice([rng.choice(CELLS) or b"", b"[1,2]", rng.randbytes(rng.choice([1, 16])),
                            "".join(rng.choices("aé€😀 ", k=rng.choice([3, 15, 4100]))).encode()])
    return join_cells([spoil_bytes(rng, value) if rng.random() < 0.2 else value])


def random_result(rng, reply, local_type):
    """The reply's header with another type, and a row to go with it."""
    charset, length, wire_type, flags, scale = COLUMN_TRAITS.unpack(random_traits(rng))
    if rng.random() < 0.6:
        wire_type = rng.choice(FITTING_TYPES.get(local_type.split("(")[0], [253]))
    traits = COLUMN_TRAITS.pack(charset, length, wire_type, flags, scale)
    row = b"\0\0" + random_value(rng, wire_type, scale)
    count, (_, column), end_of_columns, *_, end = reply.packets
    return reply.framed([count, (Kind.COLUMN, column[:-len(traits)] + traits), end_of_columns,
                         (Kind.BINARY_ROW, spoil_bytes(rng, row) if rng.random() < 0.1 else row),
                         end])


@pytest.mark.parametrize("local_type", LOCAL_TYPES)
def test_random_values(shop, local_type):
    """A value that is accepted must be valid: its type reads its text back as the same value."""
    administer(shop, f"""DROP FOREIGN TABLE IF EXISTS one; DROP DOMAIN IF EXISTS short_text;
        CREATE DOMAIN short_text AS text CHECK (length(VALUE) < 9);
        CREATE FOREIGN TABLE one (id {local_type}) SERVER tidb OPTIONS (table_name 'wide')""")
    cases = itertools.count(FIRST)
    accepted = 0

    def rewrite(reply):
        if reply.request[:1] != COM_EXECUTE or reply.packets[0] != (Kind.COUNT, b"\x01"):
            return reply.framed()
        return random_result(Random(f"{SEED} {local_type} {next(cases)}"), reply, local_type)

    with ReplyRelay(shop.server, hangs_up=False) as relay:
        relay.rewrite = rewrite
        lead_through(shop, relay)
        with shop.postgres.connect(shop.name) as session:
            session.execute("SET statement_timeout = '20s'")
            for _ in range(CASES * VALUES_PER_CASE):
                try:
                    rows = session.execute("SELECT id::text, pg_catalog.record_send(ROW(id))"
                                           " FROM (TABLE one OFFSET 0) AS t").fetchall()
                except psycopg.Error as error:
                    assert error.sqlstate and error.sqlstate[:2] not in ("XX", "57"), error
                    continue
                for text, image in rows:
                    accepted += 1
                    if text != "NaN":  # which has many images
                        assert session.execute(f"SELECT record_send(ROW(%s::text::{local_type}))",
                                               [text]).fetchall() == [(image,)], text
    assert accepted or CASES < 500
