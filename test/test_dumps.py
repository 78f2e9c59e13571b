"""pg_dump and pg_restore of databases that use the wrapper. test_sync_jobs.py covers jobs."""

import pytest

from harness.database import fresh_database
from harness.dumps import dump
from harness.process import capture, scratch_folder
from harness.samples import PAIR, pairs

DEFINITIONS = """
    ALTER SERVER tidb OPTIONS (streams '2', zero_dates 'null');
    ALTER FOREIGN TABLE t OPTIONS (on_conflict 'update'), ALTER id OPTIONS (key 'true');
    CREATE FOREIGN TABLE quoted (s text) SERVER tidb OPTIONS (query $$SELECT 'it''s \\\\ é' AS s$$);
    CREATE TABLE parts (id int NOT NULL, v int) PARTITION BY RANGE (id);
    CREATE TABLE recent PARTITION OF parts DEFAULT;
    ALTER TABLE parts ATTACH PARTITION t FOR VALUES FROM (1) TO (1000);
    INSERT INTO parts VALUES (1000, 1);
    CREATE MATERIALIZED VIEW total AS SELECT sum(v) FROM parts;
    CREATE FUNCTION one() RETURNS int SET tidb_fdw.streams = 1 RETURN (SELECT min(v) FROM t)
"""


@pytest.fixture
def archive():
    with scratch_folder() as folder:
        yield folder / "dump"


@pytest.fixture
def empty(db):
    """Another local database, without the extension"""
    with fresh_database(db.postgres, db.server, db.remote_name) as new:
        new.sql("DROP EXTENSION tidb_fdw CASCADE")
        yield new


def restore(db, archive, *options):
    capture(["pg_restore", "--exit-on-error", *options, "--dbname", db.name, archive])


@pytest.mark.parametrize("option", ["--single-transaction", "--jobs=2"])
def test_definitions_are_restored_and_remote_rows_left_alone(db, relay, empty, archive, option):
    db.create_table("t", PAIR, pairs(300))
    db.sql(DEFINITIONS)
    db.sql(f"GRANT USAGE ON FOREIGN SERVER tidb TO {db.create_role()}")
    connections = relay.connections
    dump(db, "--format=custom", f"--file={archive}")
    assert relay.connections == connections

    restore(empty, archive, option)
    assert dump(empty) == dump(db)
    for query in ("TABLE parts ORDER BY id", "TABLE total", "TABLE quoted", "SELECT one()"):
        assert empty.sql(query) == db.sql(query)

    restore(empty, archive, "--clean", "--if-exists")
    assert db.stored() == pairs(300)


@pytest.mark.parametrize("options", [[], ["--rows-per-insert=40"]], ids=["copy", "inserts"])
def test_foreign_data_is_dumped_and_written_back(db, empty, archive, options):
    db.create_table("t", "id INT PRIMARY KEY, s TEXT, b BLOB, f DOUBLE, d DECIMAL(30, 9),"
                    " at TIMESTAMP(6) NULL, span TIME(3), bits BIT(9)",
                    [(n, f"\\.\t'é\n{n}", bytes([0, n]), n / 7, f"-{n}.000000001",
                      f"2024-03-31 01:30:00.{n}", f"-{n}:00:01.5", n) for n in range(200)]
                    + [(-1, *[None] * 7)])
    rows = db.stored()
    db.sql(f"ALTER DATABASE {db.name} SET timezone = 'Europe/Berlin'")
    dump(db, "--format=custom", f"--file={archive}", "--include-foreign-data=tidb", *options)
    db.remote_sql("DELETE FROM t")
    restore(empty, archive, "--single-transaction")
    assert db.stored() == rows
