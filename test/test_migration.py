"""The SQL of docs/migrating.md moves a database from mysql_fdw."""

from decimal import Decimal

import pytest

from harness import sanitizers
from harness.database import fresh_database
from harness.dumps import dump
from harness.manual import blocks, psql, with_own_server

SIDE_BY_SIDE, IN_PLACE = blocks("docs/migrating.md", "sql")
ORDERS = [(1, "new", Decimal("1.50")), (2, "NEW", Decimal("2.25")), (3, "paid", None)]
TOTALS = "SELECT count(*), sum(total) FROM shop.orders WHERE status = 'new'"


@pytest.fixture
def old(db):
    if not db.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'mysql_fdw'"):
        pytest.skip("needs mysql_fdw")
    if sanitizers.ENABLED:
        pytest.skip("mysql_fdw opens its client library in a way that AddressSanitizer refuses")
    db.create_table("orders", "id INT PRIMARY KEY, status VARCHAR(9) COLLATE utf8mb4_general_ci,"
                    " total DECIMAL(8, 2)", ORDERS)
    db.sql("DROP EXTENSION tidb_fdw CASCADE")
    db.create_server("old", wrapper="mysql_fdw", fetch_size=1000)
    db.import_tables(server="old", into="shop")
    db.sql(f"CREATE VIEW totals AS {TOTALS}")
    assert db.sql("TABLE totals") == [(2, Decimal("3.75"))]
    return db


def assert_moved(db):
    assert db.sql(TOTALS) == [(1, Decimal("1.50"))]
    db.sql("BEGIN; DELETE FROM shop.orders; ROLLBACK")
    assert db.stored("orders") == ORDERS


def test_side_by_side(old):
    assert "(0 rows)" in psql(old, with_own_server(old, SIDE_BY_SIDE))
    assert_moved(old)


def test_in_place(old):
    psql(old, IN_PLACE)
    old.local = old.connect()
    assert_moved(old)
    assert old.sql("TABLE totals") == old.sql(TOTALS)
    assert old.sql("SELECT * FROM tidb_fdw_query('old', 'SELECT 1') AS (one int)") == [(1,)]
    assert old.sql("SELECT source FROM tidb_fdw_splits('shop.orders')")

    with fresh_database(old.postgres, old.server, old.remote_name) as restored:
        restored.sql("DROP EXTENSION tidb_fdw CASCADE")
        restored.sql(dump(old, "--schema-only"))
        assert restored.sql("TABLE public.totals") == old.sql(TOTALS)
