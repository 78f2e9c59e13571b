"""The option `engine`. There is no TiFlash node, so plans are made for hypothetical replicas."""

from itertools import product

import pytest

from harness.outcomes import fails
from harness.plans import remote_statements
from harness.remote_servers import TIDB
from harness.samples import PAIR, pairs
from harness.twins import run_plan

pytestmark = pytest.mark.tidb_only

READS = ["SELECT * FROM s", "SELECT count(*) FROM s a JOIN s b USING (v)",
         "SELECT count(*) FROM s a WHERE EXISTS (SELECT FROM s WHERE v = a.id)"]
ROLLUP = "INSERT INTO t SELECT id % 3, count(*) FROM s GROUP BY 1"


def add_tables(db):
    db.create_table("s", PAIR, pairs(100))
    db.create_table("t", "id INT PRIMARY KEY, v TINYINT")


@pytest.fixture
def db(db):
    add_tables(db)
    return db


@pytest.fixture
def replicated(extra_server, db_on):
    """A hypothetical replica belongs to one session, and init_connect is not run for root."""
    db = db_on(extra_server(TIDB))
    add_tables(db)
    user = db.create_remote_user()
    db.sql("ALTER USER MAPPING FOR CURRENT_USER SERVER tidb"
           f" OPTIONS (SET username '{user.user}', SET password '{user.password}')")
    db.remote_sql("SET GLOBAL init_connect = %s",
                  [f"ALTER TABLE {db.remote_name}.s SET HYPO TIFLASH REPLICA 1;"
                   " SET tidb_enforce_mpp = ON"])
    db.sql("SET tidb_fdw.explain_remote = on")
    return db


def use(db, engine):
    db.sql(f"ALTER SERVER tidb OPTIONS (engine '{engine}')")


@pytest.mark.parametrize("engine, hint", [("auto", None), ("tikv", "TIKV"), ("tiflash", "TIFLASH")])
def test_each_read_has_the_hint(db, engine, hint):
    use(db, engine)
    for statement in [*READS, ROLLUP]:
        [sql] = remote_statements(run_plan(db, statement))
        reads = sql.count(".`s`") - sql.count(".`s` w")
        assert sql.count(f"READ_FROM_STORAGE({hint or ''}") == (reads if hint else 0)
    assert db.stored() == [(0, 33), (1, 34), (2, 33)]


@pytest.mark.parametrize("engine", ["tikv", "tiflash"])
def test_the_server_follows_the_hint(replicated, engine):
    use(replicated, engine)
    for statement in [*READS, ROLLUP]:
        text = replicated.explain(statement)
        assert ("[tiflash]" in text) == (engine == "tiflash") and "unused" not in text


def test_explain_says_when_strict_mode_leaves_a_replica_unused(replicated):
    assert "[tiflash]" in replicated.explain(READS[1])
    text = replicated.explain(ROLLUP)
    assert "[tiflash]" not in text and "a replica is unused because sql_mode is strict" in text
    assert "unused" not in replicated.explain("INSERT INTO s TABLE t")


@pytest.mark.parametrize("engine", ["auto", "tikv"])
def test_only_tiflash_leaves_strict_mode(db, relay, engine):
    use(db, engine)
    db.sql("DELETE FROM t")
    relay.sent = bytearray()
    db.sql(ROLLUP)
    assert b"sql_mode" not in relay.sent


@pytest.mark.parametrize("ending, in_block", [
    *product(["success", "clipped", "duplicate"], [False, True]), ("cancel", False)])
def test_the_connection_is_strict_afterwards(db, relay, ending, in_block):
    """A direct UPDATE leaves the check of its values to the server."""
    def watch(payload):
        if b"sql_mode" in payload:
            modes.append(b"STRICT" in payload)
        return payload

    use(db, "tiflash")
    modes = []
    db.sql("INSERT INTO t VALUES (-1, 100)")
    db.remote_sql("BEGIN PESSIMISTIC")
    db.remote_sql("INSERT INTO t VALUES (1001, 0)")  # for the cancelled statement to wait on
    if in_block:
        db.sql("BEGIN; UPDATE t SET v = 101; SAVEPOINT s")
    relay.rewrite = watch
    if ending == "success":
        db.sql(ROLLUP)
    else:
        outputs, sqlstate = {"clipped": ("id, v", "22003"), "duplicate": ("-1, 0", "23505"),
                             "cancel": ("id + 1000, 0", "57014")}[ending]
        limit = 2000 if ending == "cancel" else 0
        with fails(sqlstate):
            db.sql(f"SET LOCAL statement_timeout = {limit}; INSERT INTO t SELECT {outputs} FROM s")
        if in_block:
            db.sql("ROLLBACK TO s")
    with fails("22003"):
        db.sql("UPDATE t SET v = v + 100 WHERE id = -1")
    assert modes[0] is False
