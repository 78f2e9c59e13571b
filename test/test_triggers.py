"""Local triggers and check options work on foreign tables."""

from decimal import Decimal

import pytest

from harness.outcomes import fails
from harness.samples import LOCAL, PAIR, pairs, series


def trigger(db, event, body, level="ROW"):
    name = "_".join(f"{event} {level}".lower().split())
    db.sql(f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body}; END$$")
    db.sql(f"CREATE TRIGGER {name} {event} ON t FOR EACH {level} EXECUTE FUNCTION {name}()")


@pytest.mark.tidb_only
def test_a_trigger_that_changes_only_some_vectors(db):
    db.create_table("t", f"{PAIR}, x VECTOR(2)",
                    [(1, 0, "[1,2]"), (2, 0, "[0.1,16777216]"), (3, 0, None)])
    trigger(db, "BEFORE UPDATE",
            "IF NEW.id = 1 THEN NEW.x := ARRAY[3, 4]::real[]; END IF; RETURN NEW")
    assert db.count("UPDATE t SET v = 1") == 3
    assert db.stored() == [(1, 1, "[3,4]"), (2, 1, "[0.1,16777216]"), (3, 1, None)]


def test_before_triggers_change_and_skip_rows(db, size):
    db.create_table("t", f"{PAIR}, note INT")
    trigger(db, "BEFORE INSERT OR UPDATE",
            "NEW.note = NEW.v + 1; RETURN CASE WHEN NEW.id <> 2 THEN NEW END")
    trigger(db, "BEFORE DELETE", "RETURN CASE WHEN OLD.id <> 3 THEN OLD END")
    assert db.count(f"INSERT INTO t (id, v) {series(size)}") == size - 1
    assert db.stored() == [(id, v, v + 1) for id, v in pairs(size) if id != 2]
    assert db.count("UPDATE t SET v = 0") == size - 1
    assert db.count("DELETE FROM t") == size - 2
    assert db.stored() == [(3, 0, 1)]


def test_a_before_trigger_rewrites_only_what_it_changes(db):
    db.remote_sql(f"CREATE TABLE t ({PAIR}, exact DECIMAL(6,4), e ENUM('2', '1'), b BIT(64))")
    db.remote_sql("INSERT INTO t VALUES (1, 1, 1.2345, '1', ~0), (2, 2, 2.3456, '1', ~0)")
    db.sql("CREATE FOREIGN TABLE t (id int, v int, exact numeric(6,1), e text, b bit(64))"
           " SERVER tidb")
    trigger(db, "BEFORE UPDATE", "IF NEW.id = 2 THEN NEW.exact = 7; NEW.e = '2';"
            " NEW.b = 1::bit(64); END IF; RETURN NEW")
    db.sql("UPDATE t SET v = 0")
    assert db.stored() == [(1, 0, Decimal("1.2345"), "1", b"\xff" * 8),
                           (2, 0, 7, "2", (1).to_bytes(8))]


@pytest.mark.parametrize("way", ["insert", "copy"])
def test_a_before_trigger_sees_earlier_rows(db, way):
    db.create_table("t", PAIR)
    trigger(db, "BEFORE INSERT", "NEW.v = (SELECT count(*) * 10 + 10 FROM t); RETURN NEW")
    db.copy("t", [(1, 0), (2, 0), (3, 0)]) if way == "copy" else db.sql(
        f"INSERT INTO t {series(3, 'n, 0')}")
    assert db.stored() == pairs(3)


def test_after_triggers_get_what_was_stored(db):
    db.create_table("t", "id INT PRIMARY KEY AUTO_INCREMENT, v INT")
    db.sql("CREATE TABLE log (place serial, before text, after text)")
    trigger(db, "AFTER INSERT OR UPDATE OR DELETE",
            "INSERT INTO log (before, after) VALUES (OLD::text, NEW::text); RETURN NULL")
    db.sql("INSERT INTO t (v) VALUES (5)")
    db.copy("t (v)", [(7,)])
    db.sql("UPDATE t SET v = 6 WHERE v = 5; DELETE FROM t WHERE v = 6")
    assert db.sql("SELECT before, after FROM log ORDER BY place") == [
        (None, "(1,5)"), (None, "(2,7)"), ("(1,5)", "(1,6)"), ("(1,6)", None)]


def test_a_statement_trigger_sees_all_rows(db, size):
    db.create_table("t", PAIR)
    db.sql("CREATE TABLE log (place serial, total int)")
    trigger(db, "AFTER INSERT OR UPDATE OR DELETE",
            "INSERT INTO log (total) SELECT count(v) FROM t; RETURN NULL", "STATEMENT")
    db.sql(f"INSERT INTO t {series(size)}; UPDATE t SET v = NULL WHERE id > 2 AND {LOCAL};"
           f" DELETE FROM t WHERE {LOCAL}")
    db.copy("t", pairs(size))
    assert db.sql("SELECT total FROM log ORDER BY place") == [(size,), (2,), (0,), (size,)]


def test_check_options_judge_what_was_stored(db):
    db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY, v DECIMAL(4,0))")
    db.sql("CREATE FOREIGN TABLE t (id int, v numeric) SERVER tidb;"
           " CREATE VIEW small AS SELECT * FROM t WHERE v < 10 WITH CHECK OPTION;"
           " INSERT INTO small VALUES (1, 9.4)")
    for statement in ("INSERT INTO small VALUES (2, 1), (3, 9.6)", "UPDATE small SET v = 9.6"):
        with fails("44000"):
            db.sql(statement)
    assert db.stored() == [(1, 9)]
