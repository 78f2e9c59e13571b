"""Duplicates are skipped or replaced as asked, and hide no other error."""

import pytest

from harness.outcomes import fails
from harness.samples import PAIR, pairs, series


@pytest.mark.parametrize("clause, option", [("ON CONFLICT DO NOTHING", "error"), ("", "ignore")])
def test_duplicates_can_be_skipped(db, size, clause, option):
    db.create_table("t", "id INT PRIMARY KEY, v SMALLINT NOT NULL UNIQUE", [(2, 20), (1000, 30)],
                    on_conflict=option)
    for bad, sqlstate in (("1e6", "22003"), ("NULL", "23502")):
        with fails(sqlstate):
            db.sql(f"INSERT INTO t {series(size)} UNION ALL SELECT 999, {bad} {clause}")
    assert db.count(f"INSERT INTO t {series(size)} UNION ALL SELECT 1, -1 {clause}") == size - 2
    assert db.stored() == [row for row in pairs(size) if row[0] != 3] + [(1000, 30)]
    assert db.sql(f"INSERT INTO t VALUES (1, 5), (0, 6), (0, 7) {clause} RETURNING *") == [(0, 6)]


def test_copy_counts_only_the_rows_it_stores(db, size):
    db.create_table("t", PAIR, pairs(2), on_conflict="ignore")
    assert db.copy("t", pairs(size)) == size - 2
    assert db.stored() == pairs(size)


def test_skipping_duplicates_hides_no_remote_error(db, size):
    db.create_table("parent", PAIR, pairs(size - 1))
    db.create_table("t", f"{PAIR}, FOREIGN KEY (id) REFERENCES parent (id)", pairs(1))
    with fails("23503"):
        db.sql(f"INSERT INTO t {series(size)} ON CONFLICT DO NOTHING")
    assert db.stored() == pairs(1)


def test_upsert(db, size):
    db.create_table("t", f"{PAIR}, kept INT DEFAULT 7", [(1, 10, 1), (2, 0, 2)],
                    on_conflict="update")
    assert db.count(f"INSERT INTO t (id, v) {series(size)}") == size
    assert db.stored() == [(id, v, id if id < 3 else 7) for id, v in pairs(size)]
    assert db.copy("t", [(id, -v, 0) for id, v in pairs(size + 1)]) == size + 1
    assert db.sql("INSERT INTO t (id, v) VALUES (1, 5) RETURNING *") == [(1, 5, 0)]
    assert db.count("INSERT INTO t VALUES (1, 6, 6) ON CONFLICT DO NOTHING") == 0
    assert db.stored() == [(1, 5, 0), *((id, -v, 0) for id, v in pairs(size + 1)[1:])]


def test_upsert_goes_by_the_key_alone(db, size):
    db.create_table("t", "id INT PRIMARY KEY, v INT UNIQUE", [(1000, 30)], on_conflict="update")
    with fails("23505"):
        db.sql(f"INSERT INTO t {series(size)}")
    assert db.stored() == [(1000, 30)]


@pytest.mark.parametrize("source", ["local", "s"])
@pytest.mark.parametrize("bits", [56, 57, 64])
def test_upsert_of_wide_bits(db, bits, source):
    rows = [(1, 2**(bits - 1)), (2**bits - 2, 258), (3, None)]
    columns = f"k BIT({bits}) PRIMARY KEY, x BIT({bits})"
    db.create_table("s", columns, rows)
    db.create_table("t", columns, [(k, 0) for k, _ in rows], on_conflict="update")
    db.sql("CREATE TABLE local AS TABLE s")
    assert db.count(f"INSERT INTO t TABLE {source}") == 3
    assert db.stored() == db.stored("s")


@pytest.mark.parametrize("twin", ["A", "a "])
def test_upsert_refuses_a_key_that_only_collates_equal(db, twin):
    db.create_table("t", "k VARCHAR(5) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT", [("a", 1)],
                    on_conflict="update")
    with fails("23505"):
        db.sql(f"INSERT INTO t VALUES ('{twin}', 2)")
    assert db.stored() == [("a", 1)]
