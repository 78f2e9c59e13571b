"""Through psqlODBC, foreign tables behave as their local twins."""

from contextlib import ExitStack, closing
from datetime import date, datetime
from decimal import Decimal

import pyodbc
import pytest

from harness.clients import ROWS, add_client_tables, assert_twins_are_equal
from harness.samples import pairs

pyodbc.pooling = False


@pytest.fixture
def connect(db, monkeypatch, tmp_path):
    """connect(schema, **settings) has autocommit off, so the driver sets savepoints as it goes."""
    def connect(schema="public", **settings):
        server = db.postgres
        connection = cleanup.enter_context(closing(pyodbc.connect(
            driver="psqlodbcw.so", server=server.host, port=server.port, uid=server.user,
            database=db.name, pqopt=f"{{options=-csearch_path={schema}}}", **settings)))
        return connection.cursor()

    # The machine's settings would have the driver leave a log in /tmp.
    monkeypatch.setenv("ODBCSYSINI", str(tmp_path))
    add_client_tables(db)
    with ExitStack() as cleanup:
        yield connect


def rows_of(cursor):
    return [tuple(row) for row in cursor]


@pytest.mark.parametrize("prepared", [1, 0], ids=["prepared", "spliced"])
def test_parameters(connect, db, prepared):
    rows = [(n, f"Zoë's \\ {n}", Decimal(n) / 4, n / 8, date(2024, 2, n), datetime(2024, 2, n, 1),
             datetime(2024, 3, n, 2), bytes([0, n]) if n % 3 else None) for n in range(1, 15)]
    answers = []
    for schema in ("public", "twin"):
        cursor = connect(schema, UseServerSidePrepare=prepared)
        cursor.executemany(f"INSERT INTO typed VALUES ({'?, ' * 8}NULL)", rows)
        cursor.commit()
        answers.append([rows_of(cursor.execute(
            "SELECT *, {fn ucase(name)} FROM typed WHERE id <= ? AND name = ? AND price = ?"
            " AND ratio = ? AND day = ? AND seen = ? AND stamp = ? AND day > {d '2024-01-31'}",
            row[:7])) for row in rows])
    assert answers[0] == answers[1]
    assert [answer[:8] for [answer] in answers[0]] == rows
    assert_twins_are_equal(db, "typed")


def test_a_failed_statement_leaves_the_transaction_usable(connect, db):
    cursor = connect()
    assert cursor.execute("DELETE FROM t WHERE id > ?", 2).rowcount == ROWS - 2
    with pytest.raises(pyodbc.IntegrityError, match="23505"):
        cursor.execute("INSERT INTO t VALUES (?, 0), (?, 0)", 9, 1)
    cursor.fast_executemany = True  # sends arrays of parameters
    cursor.executemany("INSERT INTO t VALUES (?, ?)", pairs(300)[2:])
    assert len(db.stored()) == ROWS
    cursor.commit()
    assert db.stored() == pairs(300)


def test_declare_and_fetch_with_writes_between_fetches(connect, db):
    reader = connect(UseDeclareFetch=1, Fetch=100)
    writer = reader.connection.cursor()
    rows = rows_of(reader.execute("SELECT * FROM t").fetchmany(150))
    assert rows_of(writer.execute("SELECT 1 FROM pg_cursors WHERE statement ~ '[*] FROM t'"))
    writer.execute("UPDATE t SET v = ?", 0)
    rows += rows_of(reader.fetchmany(1000))
    writer.commit()
    assert sorted(rows + rows_of(reader)) == pairs(ROWS)
    assert db.stored(columns="DISTINCT v") == [(0,)]


def test_metadata(connect):
    def describe(schema):
        cursor = connect(schema)
        columns = [(each.column_name, each.type_name, each.column_size, each.decimal_digits,
                    each.nullable, each.column_def)
                   for each in cursor.columns("typed", schema=schema)]
        return columns, cursor.execute("SELECT * FROM typed").description

    columns, _ = described = describe("public")
    assert described == describe("twin")
    assert columns[1][:3] == ("name", "varchar", 20)
    tables = connect().tables(schema="public", tableType="FOREIGN TABLE")
    assert [each.table_name for each in tables] == ["t", "typed"]
