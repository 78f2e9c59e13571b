"""What psycopg offers beyond the plain statements that all other tests send through it."""

from datetime import datetime, timedelta, timezone
from decimal import Decimal

import pytest
from psycopg.types.json import Jsonb

from harness.clients import ROWS, add_client_tables, assert_twins_are_equal
from harness.outcomes import fails
from harness.samples import pairs


@pytest.fixture
def session(db):
    """With psycopg's own defaults: no autocommit, and statements prepared at their sixth run."""
    add_client_tables(db)
    session = db.connect()
    session.autocommit, session.prepare_threshold = False, 5
    return session


def typed_row(n):
    seen = datetime(2024, 2, 29, 23, 59, 59, 999000) + timedelta(hours=n)
    return (2**40 + n, f"né {n}", Decimal(n * 125).scaleb(-2), n / 7, seen.date(), seen,
            seen.replace(tzinfo=timezone.utc), bytes([0, n % 256]), {"n": [n, None]})


def test_binary_parameters_and_results(session):
    rows = [typed_row(n) for n in range(12)]
    cursor = session.cursor(binary=True)
    cursor.executemany(f"INSERT INTO typed VALUES ({', '.join(['%b'] * 9)})",
                       [(*row[:-1], Jsonb(row[-1])) for row in rows])
    session.commit()
    query = ("SELECT * FROM typed WHERE (id, name, price, ratio, day, seen, stamp, data)"
             f" = ({', '.join(['%b'] * 8)})")
    for row in rows:
        assert cursor.execute(query, row[:-1]).fetchall() == [row]


def test_binary_copy_both_ways(session, db):
    """A value built from the wire has the very bytes that PostgreSQL's input would give it."""
    def copy_out(table):
        statement = f"COPY (SELECT * FROM {table} ORDER BY id) TO STDOUT (FORMAT binary)"
        with session.cursor().copy(statement) as copy:
            return b"".join(map(bytes, copy))

    db.copy("twin.typed", [(*row[:-1], Jsonb(row[-1])) for row in map(typed_row, range(300))])
    data = copy_out("twin.typed")
    with session.cursor().copy("COPY typed FROM STDIN (FORMAT binary)") as copy:
        copy.write(data)
    session.commit()
    assert copy_out("typed") == data
    assert_twins_are_equal(db, "typed")


def test_a_pipeline_is_one_transaction_whose_statements_see_each_other(session, db):
    session.autocommit = True
    with fails("23505"), session.pipeline():
        session.execute("DELETE FROM t WHERE id = %s", [1])
        session.execute("INSERT INTO t VALUES (%s, 0)", [2])
    assert db.stored() == pairs(ROWS)

    with session.pipeline():
        session.execute("UPDATE t SET v = 0 WHERE id <= %s", [3])
        zeros = session.execute("SELECT count(*) FROM t WHERE v = %s", [0])
    assert zeros.fetchall() == [(3,)]
    assert db.stored()[:4] == [(1, 0), (2, 0), (3, 0), (4, 40)]


def test_named_cursors_scroll_over_streams_and_outlive_a_commit(session, db):
    cursor = session.cursor("rows", scrollable=True, withhold=True)
    with cursor:
        first = cursor.execute("SELECT * FROM t WHERE v > %s", [0]).fetchmany(1500)
        session.execute("UPDATE t SET v = 0")
        session.commit()
        rows = first + cursor.fetchall()
        assert sorted(rows) == pairs(ROWS)
        cursor.scroll(0, "absolute")
        assert cursor.fetchall() == rows
    assert db.stored(columns="DISTINCT v") == [(0,)]
