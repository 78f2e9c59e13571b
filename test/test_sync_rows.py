"""tidb_fdw_sync with rows that the target refuses, and with micro-batches."""

import time

import pytest

from harness.copies import Copy, Counts, last_job
from harness.outcomes import fails
from harness.remote_servers import TIDB
from harness.samples import series

UNIQUE = "id INT PRIMARY KEY, v INT UNIQUE"


def rejects(db):
    return db.sql("SELECT (key->'id')::int, sqlstate FROM tidb_fdw_rejects ORDER BY 1")


@pytest.mark.parametrize("atomic", [False, True])
def test_refused_rows(copy, db, atomic):
    copy.create("id INT PRIMARY KEY, v INT, w TEXT",
                "id INT PRIMARY KEY, v SMALLINT NOT NULL, w VARCHAR(3)", 300, "n, n, 'ok'")
    db.sql("UPDATE src SET v = 99999 WHERE id = 120; UPDATE src SET v = NULL WHERE id = 150;"
           "UPDATE src SET w = 'long' WHERE id = 250")
    with fails("2", r'''key is {"id": 1[25]0}(.|\n)*max_errors'''):
        copy.sync(range_rows=100, atomic=atomic)
    job = last_job(db.local)
    assert job.state == "failed" and "key is" in job.error
    assert job.inserted == len(copy.rows("dst")) == (0 if atomic else 100)

    with fails("22001", '{"id": 250}'):
        copy.sync(range_rows=100, atomic=atomic, max_errors=2)
    assert copy.sync(range_rows=100, atomic=atomic, max_errors=3).rejected == 3
    assert rejects(db) == [(120, "22003"), (150, "23502"), (250, "22001")]
    assert len(copy.rows("dst")) == 297

    db.sql("UPDATE src SET v = 1 WHERE id IN (120, 150); UPDATE src SET w = 'long' WHERE id = 9")
    assert copy.sync(atomic=atomic, max_errors=3) == Counts(inserted=2, rejected=2)
    assert rejects(db) == [(9, "22001"), (250, "22001")]


@pytest.mark.parametrize("watermark", [None, "id"])
@pytest.mark.parametrize("value, sqlstate", [
    ("CASE v WHEN 0 THEN 1e300 ELSE v END::float8", "22003"),
    ("CASE v WHEN 0 THEN 'NaN' ELSE v::numeric END", "0A000"), ("v * v / v", "22012")],
    ids=["overflow", "nan", "view"])
def test_a_value_that_cannot_be_converted(copy, db, watermark, value, sqlstate):
    def sync(**arguments):
        return copy.sync("shaped", watermark=watermark, range_rows=20, **arguments)

    copy.create(rows=60)
    db.sql(f"CREATE VIEW shaped AS SELECT id, {value} AS v FROM src;"
           "UPDATE src SET v = 0 WHERE id = 30")
    with fails(sqlstate, 'key is {"id": 30}'):
        sync()
    assert sync(max_errors=1) == Counts(inserted=39, rejected=1)

    db.sql("UPDATE src SET v = 0 WHERE id = 60; INSERT INTO src VALUES (61, 0), (62, 1)")
    bad = [60, 61] if watermark else [30, 60, 61]
    assert sync(max_errors=3) == Counts(inserted=1, rejected=len(bad))
    assert rejects(db) == [(30, sqlstate), (60, sqlstate), (61, sqlstate)]
    db.sql("UPDATE src SET v = 1 WHERE v = 0")
    assert copy.sync("shaped") == Counts(inserted=2, updated=1)
    copy.assert_equal()


@pytest.mark.parametrize("rows", [9, 3000])
def test_a_value_that_cannot_be_read(db, rows):
    copy = Copy(db, to_remote=False)
    copy.create_each("id int PRIMARY KEY, v date", "id INT PRIMARY KEY, v DATE")
    db.sql(f"INSERT INTO src {series(rows, 'n, current_date')}")
    db.remote_sql("SET sql_mode = ''")
    db.remote_sql("UPDATE src SET v = '0000-00-00' WHERE id = 5")
    assert copy.sync(max_errors=9) == Counts(inserted=rows - 1, rejected=1)
    db.sql("UPDATE dst SET v = NULL WHERE id <> 7")
    assert copy.sync(max_errors=9) == Counts(updated=rows - 2, rejected=1)
    assert rejects(db) == [(5, "22008")]


@pytest.mark.parametrize("atomic", [False, True])
def test_a_clash_that_stays(copy, db, atomic):
    copy.create(target=UNIQUE, rows=20, values="n, least(n, 19)")
    assert copy.sync(atomic=atomic, max_errors=1) == Counts(inserted=19, rejected=1)
    assert [sqlstate for _, sqlstate in rejects(db)] == ["23505"]


def test_a_refusal_in_a_range_of_many_commits(copy, db):
    copy.create("id VARCHAR(9) PRIMARY KEY, v INT", "id VARCHAR(9) PRIMARY KEY, v SMALLINT", 400,
                "n, CASE n WHEN 390 THEN 99999 END")
    assert copy.sync(range_rows=5, max_errors=1) == Counts(inserted=399, rejected=1)
    assert copy.verify() == [({"id": "390"}, "missing")]


@pytest.mark.parametrize("value", ["31 - v", "v + 1"], ids=["swapped", "shifted"])
def test_unique_values_that_move(copy, db, value):
    copy.create(target=UNIQUE, rows=30, values="n, n")
    copy.sync()
    db.sql(f"UPDATE src SET v = {value}")
    copy.sync(range_rows=10)
    copy.assert_equal()


def test_swapped_values_start_no_cascade(copy, db):
    copy.create(target=UNIQUE, rows=2, values="n, n")
    copy.sync()
    on_target = db.remote_sql if copy.to_remote else db.sql
    on_target("CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES dst (id) ON DELETE CASCADE)")
    on_target("INSERT INTO child VALUES (1), (2)")
    db.sql("UPDATE src SET v = 3 - v")
    with fails("23505"):
        copy.sync()
    assert len(on_target("SELECT * FROM child")) == 2


@pytest.mark.parametrize("timing", ["", "INITIALLY DEFERRED"])
def test_a_row_waits_for_the_one_that_it_refers_to(db, timing):
    copy = Copy(db, to_remote=False)
    copy.create(target=f"id int PRIMARY KEY, v int REFERENCES dst {timing}", rows=30,
                values="n, CASE n WHEN 5 THEN 99 ELSE 30 END")
    assert copy.sync(range_rows=10, max_errors=1) == Counts(inserted=29, rejected=1)
    assert rejects(db) == [(5, "23503")]


@pytest.mark.tidb_only
def test_a_full_transaction_is_no_fault_of_a_row(db_on, extra_server):
    db = db_on(extra_server(TIDB, transaction_bytes=2**20))
    copy = Copy(db, to_remote=True)
    copy.create("id INT PRIMARY KEY, v TEXT", rows=300, values="n, repeat('x', 9000)")
    with fails("54000", "range_rows"):
        copy.sync(max_errors=1000)
    assert copy.sync(range_rows=50) == Counts(inserted=300)


def test_micro_batches(copy, db):
    copy.create(rows=100)
    assert copy.sync(watermark="v") == Counts(inserted=100)
    assert copy.sync(watermark="v") == Counts()

    # One has the very value of the mark.
    db.sql("INSERT INTO src VALUES (101, 1000), (-1, 1001), (102, NULL);"
           "DELETE FROM src WHERE id = 5; UPDATE src SET v = 0 WHERE id = 6")
    assert copy.sync(watermark="v") == Counts(inserted=2)
    db.sql("UPDATE src SET v = 2000 WHERE id = 7")
    assert copy.sync(watermark="v") == Counts(updated=1)
    assert copy.sync() == Counts(1, 1, 1)
    copy.assert_equal()


def test_a_micro_batch_reads_only_new_rows(copy, db, relay):
    copy.create("id INT PRIMARY KEY, v TEXT", rows=5000, values="n, md5(n::text)")
    copy.sync(watermark="id")
    db.sql(f"INSERT INTO src {series(100, '5000 + n, n')}")
    size, trips = relay.bytes_down, relay.round_trips
    assert copy.sync(watermark="id") == Counts(inserted=100)
    assert relay.bytes_down - size < 20000 and relay.round_trips - trips < 50


def test_a_small_micro_batch_reads_the_source_once(db, relay):
    copy = Copy(db, to_remote=False)
    copy.create(rows=10)
    copy.sync(watermark="v")
    db.sql(f"UPDATE src SET v = 200 WHERE id = 3; INSERT INTO src {series(9, '10 + n, 100 + n')}")
    relay.sent = bytearray()
    assert copy.sync(watermark="v") == Counts(inserted=9, updated=1)
    assert relay.sent.count(b"`v` >= ") == 1 and last_job(db.local).read_from == "200"
    copy.assert_equal()


@pytest.mark.parametrize("rows, width", [(10_500, 1), (300, 1000)], ids=["many", "wide"])
def test_a_backlog(copy, db, rows, width):
    copy.create("id INT PRIMARY KEY, v TEXT", rows=1)
    copy.sync(watermark="id")
    db.sql("INSERT INTO src " + series(rows, f"1 + n, repeat('x', {width})"))
    db.sql(f"SET work_mem = '{'64kB' if width > 1 else '4MB'}'")
    assert copy.sync(watermark="id", recheck=True) == Counts(inserted=rows)
    assert last_job(db.local).read_from == str(1 + rows)
    copy.assert_equal()


def test_a_micro_batch_s_row_waits_for_a_later_one(db):
    copy = Copy(db, to_remote=False)
    copy.create(target="id int PRIMARY KEY, v int REFERENCES dst", rows=1, values="1, 1")
    copy.sync(watermark="id")
    db.sql("INSERT INTO src VALUES (2, 4), (3, 99), (4, 1)")
    assert copy.sync(watermark="id", max_errors=1) == Counts(inserted=2, rejected=1)


def test_a_late_row_with_a_time(copy, db):
    """Nothing but the job keeps a row from landing twice here."""
    copy.create_each("id int, at timestamp", "id INT, at DATETIME(6)")
    db.sql("INSERT INTO src VALUES (1, now() - interval '1 day'), (2, now()), (3, '2999-01-01')")
    arguments = {"key": "id", "watermark": "at", "lag": "5 min"}
    assert copy.sync(**arguments) == Counts(inserted=3)
    db.sql("INSERT INTO src VALUES (4, now() - interval '4 min'), (5, now() - interval '1 hour')")
    assert copy.sync(**arguments) == Counts(inserted=1)
    assert copy.sync(**arguments) == Counts()
    assert copy.sync(**arguments | {"lag": "2 hours"}) == Counts(inserted=1)
    copy.assert_equal(key="id")


def test_a_late_row_with_a_number(copy, db):
    def batch():
        return copy.sync(watermark="id", lag="1 s").inserted, last_job(db.local).read_from

    copy.create(rows=10)
    assert batch() == (10, None)
    time.sleep(1)
    late = db.connect()
    late.execute("BEGIN; INSERT INTO src VALUES (11, 0)")
    db.sql("INSERT INTO src VALUES (12, 0)")
    assert batch() == (1, "10")
    late.execute("COMMIT")
    time.sleep(1)
    assert batch() == (1, "12")
    copy.assert_equal()


def test_a_failed_micro_batch_keeps_its_mark(copy, db):
    copy.create(target="id INT PRIMARY KEY, v SMALLINT", rows=5)
    copy.sync(watermark="id")
    db.sql("INSERT INTO src VALUES (6, 99999), (7, 0), (8, 99999)")
    with fails("22003"):
        copy.sync(watermark="id")
    assert copy.sync(watermark="id", max_errors=2) == Counts(inserted=1, rejected=2)

    # Only the one at the mark is met again.
    db.sql("UPDATE src SET v = 0 WHERE id > 5")
    assert copy.sync(watermark="id") == Counts(inserted=1)
    assert rejects(db) == [(6, "22003")]
    assert copy.sync() == Counts(inserted=1)
    assert rejects(db) == []


def test_a_watermark_must_have_an_order(copy):
    copy.create("id INT PRIMARY KEY, v TEXT")
    with fails("42804", "must be an integer"):
        copy.sync(watermark="v")
