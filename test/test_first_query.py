"""A session learns about its server and its tables in few round trips, and safely."""

import re

import pytest
from psycopg import errors

from harness.samples import PAIR, pairs

NAMES = [f"t{n}" for n in range(20)]
JOIN = "SELECT count(*) FROM t0 JOIN t1 USING (id) JOIN t2 USING (id)"


def create_pairs(db, names):
    for name in names:
        db.create_table(name, PAIR, pairs(3))
    db.sql("SELECT tidb_fdw_disconnect('tidb')")


def sent_together(relay):
    """The list to which each command is added that came before the answer to the last."""
    def note(payload):
        if last and last[0] == relay.round_trips:
            early.append(payload)
        last[:] = [relay.round_trips]
        return rewrite(payload) if rewrite else payload

    early, last, rewrite = [], [], relay.rewrite
    relay.rewrite, relay.latency = note, 0.05
    return early


@pytest.mark.tidb_only
def test_a_first_lookup_takes_five_round_trips(db, relay):
    """To log in, set up, describe, prepare and run."""
    create_pairs(db, ["t"])
    relay.latency, before = 0.05, relay.round_trips
    assert db.sql("SELECT * FROM t WHERE id = 2") == [(2, 20)]
    assert relay.round_trips - before == 5


def test_a_query_s_tables_are_described_together(db, relay):
    create_pairs(db, NAMES[:3])
    early = sent_together(relay)
    assert db.value(JOIN) == 3
    assert sum(b"SHOW FULL COLUMNS" in payload for payload in early) == 2


def test_a_proxy_gets_one_command_at_a_time(db, relay):
    create_pairs(db, NAMES[:3])
    relay.rewrite = lambda payload: payload.replace(b"CONNECTION_ID()", b"CONNECTION_ID() + 2")
    early = sent_together(relay)
    assert db.value(JOIN) == 3
    assert not [payload for payload in early if b"SHOW INDEX" in payload]


@pytest.mark.parametrize("missing", [0, 7, 19])
def test_each_table_gets_its_own_description(db, missing):
    """Their text is compared in one way and their numbers in another."""
    db.sql("CREATE TABLE parent (n INT, v TEXT) PARTITION BY LIST (n)")
    for n, name in enumerate(NAMES):
        db.remote_sql(f"CREATE TABLE {name} (n INT, v {'INT' if n % 3 else 'TEXT'})")
        db.remote_sql(f"INSERT INTO {name} VALUES ({n}, 10), ({n}, 9)")
        db.sql(f"CREATE FOREIGN TABLE {name} PARTITION OF parent FOR VALUES IN ({n})"
               f" SERVER tidb OPTIONS (dbname '{db.remote_name}')")
    db.remote_sql(f"DROP TABLE t{missing}")

    with pytest.raises(errors.UndefinedTable, match=f"t{missing}"):
        db.sql("TABLE parent")
    assert sorted(db.sql(f"SELECT * FROM parent WHERE v < '5' AND n <> {missing}")) == [
        (n, "10") for n in range(len(NAMES)) if n != missing]


@pytest.mark.parametrize("after", [1, 700, 1500])
def test_no_answer_is_left_for_the_next_query(db, relay, after):
    create_pairs(db, [*NAMES[:3], "other"])
    db.sql("TABLE other")
    relay.stall(after)
    with pytest.raises(errors.QueryCanceled):
        db.sql(f"SET LOCAL statement_timeout = 200; {JOIN}")
    relay.resume()
    assert db.sql("SELECT * FROM other ORDER BY id") == pairs(3)
    assert db.value(JOIN) == 3


@pytest.mark.parametrize("after", [1, 700, 1500])
def test_descriptions_outlast_a_cut(db, relay, after):
    create_pairs(db, [*NAMES[:3], "other"])
    db.sql("TABLE other")
    relay.cut(after)
    assert db.value(JOIN) == 3
    assert relay.connections > 1


def test_a_table_that_wants_no_estimates_gets_none_beside_others(db, relay):
    create_pairs(db, NAMES[:3])
    db.sql("ALTER FOREIGN TABLE t1 OPTIONS (use_remote_estimate 'false')")
    relay.sent = bytearray()
    assert db.value(JOIN) == 3
    assert re.findall(rb"EXPLAIN SELECT 1 FROM \S+`(t.)`", relay.sent) == [b"t0", b"t2"]


def test_setting_up_leaves_no_trace_for_users_sql(db):
    assert db.sql("SELECT * FROM tidb_fdw_query('tidb', 'SELECT LAST_INSERT_ID(), @@autocommit')"
                  " AS t (id int, autocommit int)") == [(0, 1)]
