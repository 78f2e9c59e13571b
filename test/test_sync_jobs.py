"""The life of a tidb_fdw_sync job: transactions, failures, background workers, rights, dumps."""

import re
import time
from contextlib import contextmanager

import pytest

from harness.copies import Copy, Counts, call, last_job
from harness.database import fresh_database
from harness.installation import Installation
from harness.outcomes import PAUSE, fails, paused
from harness.postgres import scratch_postgres
from harness.process import capture, scratch_folder, wait_until
from harness.samples import PAIR, pairs
from harness.servers import NO_DURABILITY

# It pauses in its third range.
SLOW = {"source": "slow", "range_rows": 10}


def create_slow(copy):
    copy.create(rows=40)
    copy.db.sql(f"""CREATE FUNCTION gate(id int, v int) RETURNS int STABLE LANGUAGE plpgsql AS $$
                    BEGIN IF id = 25 THEN PERFORM {PAUSE}; END IF; RETURN v; END $$;
                    CREATE VIEW slow AS SELECT id, gate(id, v) AS v FROM src""")


@pytest.fixture
def pull(db):
    """A Copy from the remote server, with the view `slow`"""
    copy = Copy(db, to_remote=False)
    create_slow(copy)
    return copy


@contextmanager
def held_in_background(db, session=None):
    """Run the block, which is given the job, while its worker waits in PAUSE."""
    with db.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(1)")
        (session or db.local).execute(call(**SLOW, background=True))
        job = last_job(gate)
        wait_until(lambda: gate.execute(
            f"SELECT FROM pg_locks WHERE pid = {job.pid} AND locktype = 'advisory'").rowcount,
            "the pause", 30)
        yield job


def count(session, table="dst"):
    return session.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_a_cancelled_run_resumes(copy, db):
    create_slow(copy)
    other = db.connect()
    with paused(db, call(**SLOW)) as outcome:
        job = last_job(other)
        assert (job.state, job.pid, job.inserted) == ("running", db.local.info.backend_pid, 20)
        assert count(other) == 20
        assert other.execute("SELECT ranges_done, ranges_total, rows_committed FROM"
                             " tidb_fdw_progress WHERE operation = 'sync'").fetchall() == [
                                 (2, 4, 20)]
        for arguments in ({}, {"background": True}, {"source": "slow", "atomic": True}):
            with fails("55006", "already being synchronized"):
                other.execute(call(**arguments, overwrite=True))
        assert other.execute(f"SELECT tidb_fdw_job_cancel({job.id})").fetchone() == (True,)
        with fails("57014"):
            outcome.result()
    job = last_job(other)
    assert (job.state, job.pid, job.inserted, job.sqlstate) == ("cancelled", None, 20, "57014")
    assert db.value(f"SELECT tidb_fdw_job_cancel({job.id})") is False
    assert copy.sync(**SLOW) == Counts(inserted=20)
    copy.assert_equal()


def test_a_foreground_call_reports_progress(pull, db):
    notices = []
    db.local.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with paused(db, call(**SLOW)):
        time.sleep(5)
    assert re.match(r"job 1 so far: \d+ inserted", notices[0])
    assert notices[-1] == "job 1 succeeded: 40 inserted, 0 updated, 0 deleted, 0 set aside"


def test_an_atomic_run_shows_nothing_until_its_end(copy, db):
    create_slow(copy)
    other = db.connect()
    with paused(db, call(**SLOW, atomic=True)) as outcome:
        assert count(other) == 0 and last_job(other).state == "running"
        other.execute("UPDATE src SET v = 0 WHERE id IN (1, 40)")
    outcome.result()
    assert db.sql("SELECT * FROM dst ORDER BY 1") == pairs(40)


def test_in_a_transaction_block(copy, db):
    copy.create(rows=30)
    db.sql("SET tidb_fdw.commit_rows = 5")
    db.sql("BEGIN")
    with fails("25001", "atomic => true"):
        db.sql(call())
    db.sql("ROLLBACK; BEGIN")
    assert copy.sync(atomic=True, range_rows=10) == Counts(inserted=30)
    assert copy.sync(atomic=True) == Counts()
    assert (db.value("SHOW tidb_fdw.commit_rows"), db.value("SHOW jit")) == ("5", "on")
    db.sql("ROLLBACK")
    assert copy.rows("dst") == [] and last_job(db.local) is None


def test_in_procedures_and_functions(copy, db):
    copy.create(target="id INT PRIMARY KEY, v SMALLINT", rows=30)
    db.sql(f"""DO $$ DECLARE n int; BEGIN
                   FOR n IN SELECT generate_series(1, 2) LOOP
                       UPDATE src SET v = n;
                       {call(range_rows=10)};
                       ASSERT (SELECT sum(v) FROM dst) = 30 * n;
                   END LOOP;
                   COMMIT;
               END $$""")
    db.sql(f"""CREATE FUNCTION attempt() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
                   {call(atomic=True, range_rows=1)};
                   RETURN 'done';
               EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE;
               END $$;
               UPDATE src SET v = id * 1100""")
    assert db.sql("SELECT attempt(), (SELECT sum(v) FROM dst)") == [("22003", 60)]
    db.sql("UPDATE src SET v = 7")
    assert db.value("SELECT attempt()") == "done"
    copy.assert_equal()


@pytest.mark.parametrize("background", [False, True])
def test_another_default_isolation(copy, db, background):
    copy.create(rows=30)
    db.sql(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable;"
           "SET default_transaction_isolation = serializable")
    assert copy.sync(range_rows=10, background=background) == Counts(inserted=30)
    db.sql("UPDATE src SET v = 0 WHERE id % 10 = 0")
    assert copy.sync(range_rows=10, background=background) == Counts(updated=3)
    assert db.value("SHOW transaction_isolation") == "serializable"


@pytest.mark.parametrize("background", [False, True])
def test_a_failed_commit_is_recorded(db, background):
    copy = Copy(db, to_remote=False)
    copy.create(target="id int PRIMARY KEY, v int REFERENCES dst INITIALLY DEFERRED", rows=3)
    if background:
        db.sql(call(atomic=True, background=True))
    else:
        with fails("23503"):
            db.sql(call(atomic=True))
    job = last_job(db.local, wait=True)
    assert (job.state, job.sqlstate, job.inserted) == ("failed", "23503", 0)


@pytest.mark.parametrize("at", [b"INSERT", b"COMMIT"])
def test_a_lost_connection_is_recorded(db, relay, at):
    def cut(payload):
        if at in payload and len(db.stored("dst")) == 20:
            relay.cut()
        return payload

    db.sql("ALTER SERVER tidb OPTIONS (ADD sslmode 'disable')")
    copy = Copy(db, to_remote=True)
    copy.create(rows=40)
    relay.rewrite = cut
    with fails("08") as failure:
        copy.sync(range_rows=10)
    job = last_job(db.local)
    assert (job.state, job.inserted) == ("failed", 20) and job.error.startswith(failure.message)
    relay.rewrite = None
    assert copy.sync() == Counts(inserted=20)


def test_a_table_that_takes_the_target_s_name_is_spared(pull, db):
    other = db.connect()
    db.sql(f"CREATE TABLE innocent ({PAIR})")
    with held_in_background(db):
        other.pgconn.send_query(b"ALTER TABLE dst RENAME TO old;"
                                b"ALTER TABLE innocent RENAME TO dst")
        wait_until(lambda: db.sql("SELECT FROM pg_locks WHERE NOT granted"
                                  f" AND pid = {other.info.backend_pid}"), "the rename to wait")
    assert last_job(db.local, wait=True).error == "public.dst was dropped or renamed during the run"
    assert count(db.local) == 0


def test_a_background_job_outlives_its_client(copy, db):
    create_slow(copy)
    client = db.connect()
    with held_in_background(db, client) as job:
        client.close()
        assert db.sql(f"SELECT state, inserted FROM tidb_fdw_job_wait({job.id}, '50 ms')") == [
            ("running", 20)]
    job = last_job(db.local, wait=True)
    assert (job.state, job.pid, job.inserted, job.ranges) == ("succeeded", None, 40, 4)
    copy.assert_equal()


@pytest.mark.parametrize("stop, state", [("tidb_fdw_job_cancel(id)", "cancelled"),
                                         ("pg_terminate_backend(pid)", "interrupted")])
def test_stopping_a_background_job(copy, db, stop, state):
    create_slow(copy)
    with held_in_background(db):
        assert db.value(f"SELECT {stop} FROM tidb_fdw_jobs")
        job = last_job(db.local, wait=True)
    assert (job.state, job.inserted) == (state, 20)
    assert copy.sync(**SLOW, background=True) == Counts(inserted=20)


def test_a_background_job_starts_at_commit(pull, db):
    db.sql("BEGIN")
    db.sql(call(background=True))
    for statement, sqlstate in [("SELECT tidb_fdw_job_wait(1)", "25001"),
                                (call("slow", background=True), "55006")]:
        with fails(sqlstate), db.local.transaction():
            db.sql(statement)
    db.sql("ROLLBACK")
    wait_until(lambda: not db.sql("SELECT FROM pg_stat_activity WHERE backend_type"
                                  " = 'tidb_fdw sync'"), "the worker to leave")
    assert count(db.local) == 0 and last_job(db.local) is None

    db.sql(f"{call(background=True)}; SELECT tidb_fdw_job_cancel(id) FROM tidb_fdw_jobs")
    assert last_job(db.local, wait=True).state == "cancelled"


def test_a_background_job_s_error_comes_back(copy, db):
    copy.create(target="id INT PRIMARY KEY, v SMALLINT", rows=4, values="n, n * 10000")
    db.sql(call(background=True))
    job = last_job(db.local, wait=True)
    assert (job.state, job.sqlstate) == ("failed", "22003")
    assert "out of range" in job.error and 'key is {"id": 4}' in job.error


def test_throttling_a_background_job(copy, db):
    copy.create(rows=2000)
    db.sql("SET tidb_fdw.max_rows_per_second = 20")
    started = time.monotonic()
    db.sql(call(background=True, range_rows=100))
    db.sql("RESET ALL")
    job = last_job(db.local)
    assert db.value(f"SELECT state FROM tidb_fdw_job_wait({job.id}, '1.5 s')") == "running"
    assert count(db.local) <= 100 + 20 * (time.monotonic() - started)
    db.sql(f"SELECT tidb_fdw_throttle({job.pid}, 0)")
    assert last_job(db.local, wait=True).inserted == 2000


def test_a_background_job_has_its_caller_s_settings(db):
    db.sql("CREATE VIEW src AS SELECT 1 AS id, timestamptz '2020-01-02 03:00Z'::text AS v;"
           "CREATE TABLE dst (id int PRIMARY KEY, v text); CREATE TEMP TABLE own (LIKE src);"
           "SET TimeZone = 'Asia/Tokyo'; SET DateStyle = 'German'")
    db.sql(call(background=True))
    last_job(db.connect(), wait=True)
    assert db.value("SELECT v FROM dst") == "02.01.2020 12:00:00 JST"
    with fails("0A000", "temporary"):
        db.sql(call("own", background=True))


@pytest.fixture
def user(pull, db):
    """A role that may copy `src` or `slow` to `dst`"""
    role, remote = db.create_role(), db.create_remote_user()
    db.sql(f"CREATE USER MAPPING FOR PUBLIC SERVER tidb OPTIONS (username '{remote.user}',"
           f" password '{remote.password}'); GRANT ALL ON src, slow, dst TO {role}")
    return role


@pytest.mark.parametrize("how", ["foreground", "background", "set role", "default role"])
def test_a_job_has_its_caller_s_rights(pull, db, user, how):
    """The caller's own operators and temporary tables must not reach the stores' SQL either."""
    db.sql(f"""CREATE TABLE seen (who name); GRANT ALL ON seen TO PUBLIC;
               CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN INSERT INTO seen VALUES (current_user); RETURN NULL; END';
               CREATE TRIGGER note AFTER INSERT ON dst EXECUTE FUNCTION note();
               ALTER TABLE dst ADD CHECK (id <> 3);
               CREATE SCHEMA own AUTHORIZATION {user}""")
    if how == "set role":
        db.sql(f"ALTER ROLE {user} NOLOGIN")
    elif how == "default role":
        db.sql(f"GRANT pg_monitor TO {user}; ALTER ROLE {user} SET role = pg_monitor")
    session = db.connect(None if how == "set role" else user)
    session.execute(f"""SET ROLE {user}; SET search_path = own, pg_catalog, public;
                        CREATE TEMP TABLE pg_class (); CREATE TEMP TABLE tidb_fdw_job_store ();
                        CREATE FUNCTION clock_timestamp() RETURNS timestamptz
                        RETURN (1 / 0)::text::timestamptz""")
    session.execute(call(background=how != "foreground", max_errors=1))
    job = last_job(session, wait=True)
    assert (job.state, job.owner, job.inserted, job.rejected) == ("succeeded", user, 39, 1)
    assert db.sql("SELECT DISTINCT who FROM seen") == [(user,)]

    db.sql(f"REVOKE DELETE ON dst FROM {user}; DELETE FROM src WHERE id = 1")
    session.execute(call(background=True))
    assert last_job(session, wait=True).sqlstate == "42501"


def test_others_jobs_are_out_of_reach(pull, db, user):
    stranger = db.connect(db.create_role())
    db.sql("ALTER TABLE dst ADD CHECK (id <> 40)")
    owner = db.connect(user)
    with held_in_background(db, owner) as job:
        assert last_job(stranger) is None and last_job(owner).id == job.id
        for statement, sqlstate in [
                (f"SELECT tidb_fdw_job_cancel({job.id})", "42704"),
                (f"SELECT tidb_fdw_job_wait({job.id})", "42704"),
                (f"SELECT tidb_fdw_throttle({job.pid}, 1)", "42501"),
                ("TABLE tidb_fdw_job_store", "42501"), ("TABLE tidb_fdw_reject_store", "42501"),
                ("SELECT tidb_fdw_verify('src', 'dst')", "42501"), (call(), "42501")]:
            with fails(sqlstate):
                stranger.execute(statement)
        with fails("42501"):
            owner.execute("UPDATE tidb_fdw_job_store SET owns_target = true")
    last_job(owner, wait=True)
    owner.execute(call("slow", max_errors=1))
    assert (count(owner, "tidb_fdw_rejects"), count(stranger, "tidb_fdw_rejects")) == (1, 0)
    with fails("55000", "already holds rows"):
        db.sql(call("slow"))


def test_row_security_applies(pull, db, user):
    db.sql("INSERT INTO dst VALUES (-1, 0); ALTER TABLE dst ENABLE ROW LEVEL SECURITY;"
           "CREATE POLICY own ON dst USING (id > 0)")
    session = db.connect(user)
    session.execute(call(background=True))
    assert last_job(session, wait=True).inserted == 40 and count(db.local) == 41


def test_a_job_ends_with_its_table(pull, db):
    db.sql("ALTER TABLE dst ADD CHECK (id <> 3)")
    pull.sync("slow", max_errors=1)
    db.sql("DROP VIEW slow; TRUNCATE dst; DELETE FROM src WHERE id = 3")
    assert last_job(db.local) is None
    pull.sync()
    assert [count(db.local, f"tidb_fdw_{name}_store") for name in ("job", "reject")] == [1, 0]


def test_jobs_survive_a_dump(copy, db, postgres):
    copy.create(target="id INT PRIMARY KEY, v SMALLINT", rows=5, values="n, 40000 / n")
    db.sql("CREATE TABLE gone (LIKE src); CREATE TEMP TABLE own (LIKE src)")
    for target in ("gone", "own"):
        db.sql(call(target=target, key="id"))
    copy.sync(watermark="id", max_errors=1)
    db.sql("DROP TABLE gone")
    with fresh_database(postgres, db.server, db.remote_name) as new, scratch_folder() as folder:
        new.sql("DROP EXTENSION tidb_fdw CASCADE")
        capture(["pg_dump", "-Fc", "-f", folder / "dump", db.name])
        capture(["pg_restore", "--exit-on-error", "-j2", "-d", new.name, folder / "dump"])
        assert last_job(new.local) == last_job(db.local)
        assert new.sql("TABLE tidb_fdw_rejects") == db.sql("TABLE tidb_fdw_rejects") != []
        new.sql("INSERT INTO src VALUES (6, 0)")
        assert Copy(new, copy.to_remote).sync(watermark="id") == Counts(inserted=1)
        assert count(new.local, "tidb_fdw_job_store") == 1


def test_pg_cron(remote):
    """Its schedules may have no unit below a minute, so this can take one."""
    installation = Installation()
    if not (installation.path("SHAREDIR") / "extension/pg_cron.control").exists():
        pytest.skip("needs pg_cron")
    settings = NO_DURABILITY | {"shared_preload_libraries": "pg_cron", "cron.host": "127.0.0.1"}
    with (scratch_postgres(installation, settings) as postgres,
          fresh_database(postgres, remote) as db, postgres.connect("postgres") as cron):
        copy = Copy(db, to_remote=False)
        copy.create(rows=30)
        db.sql("CREATE MATERIALIZED VIEW total AS SELECT sum(id) FROM src WITH NO DATA")
        cron.execute("CREATE EXTENSION pg_cron")
        # Together, or a minute could begin between them.
        with cron.transaction():
            for name, command in [("copy", call(range_rows=10)),
                                  ("total", "REFRESH MATERIALIZED VIEW total")]:
                cron.execute("SELECT cron.schedule_in_database(%s, '* * * * *', %s, %s)",
                             [name, command, db.name])
        ended = "SELECT jobid, status FROM cron.job_run_details WHERE end_time IS NOT NULL"
        wait_until(lambda: cron.execute(ended).rowcount >= 2, "pg_cron", 130)
        assert set(cron.execute(ended)) == {(1, "succeeded"), (2, "succeeded")}
        assert db.value("TABLE total") == 465
        assert last_job(db.local).inserted == 30
        copy.assert_equal()
