"""Fixtures for test/test_*.py. The servers come from `test/run test` or `test/run shell`.

    def test_reads_a_row(db):
        db.remote_sql("CREATE TABLE t (id INT PRIMARY KEY)")
        db.remote_sql("INSERT INTO t VALUES (1)")
        db.import_tables()
        assert db.sql("SELECT * FROM t") == [(1,)]

A test marked `@pytest.mark.tidb_only` is skipped on MariaDB.
"""

import functools
import os
import shutil
from contextlib import ExitStack

import pytest

from harness.certificates import Certificates
from harness.copies import Copy
from harness.database import fresh_database
from harness.postgres import Postgres
from harness.process import scratch_folder, unwind_on_signals
from harness.relay import Relay
from harness.remote import Remote
from harness.remote_servers import default_program, scratch_remote
from harness.samples import LOCAL


def pytest_sessionstart():
    if not {"PGHOST", "PGPORT", "PGUSER", "TIDB_HOST"} <= os.environ.keys():
        raise pytest.UsageError("no servers: use `test/run test NAME` or `test/run shell pytest`")
    unwind_on_signals()


@pytest.fixture(scope="session")
def postgres():
    return Postgres.from_environment()


@pytest.fixture(scope="session")
def remote():
    """The run's remote server. It may be somebody's own, so leave its settings alone."""
    return Remote.from_environment()


@pytest.fixture(autouse=True)
def _skip_without_tidb(request, remote):
    if request.node.get_closest_marker("tidb_only") and not remote.is_tidb:
        pytest.skip("needs TiDB")


@pytest.fixture
def db_on(postgres):
    """db_on(server) gives a fresh harness.database.Database on that remote server."""
    with ExitStack() as cleanup:
        yield lambda server: cleanup.enter_context(fresh_database(postgres, server))


@pytest.fixture
def db(db_on, remote):
    """A fresh local and remote database, joined by the foreign server `tidb`."""
    return db_on(remote)


@pytest.fixture
def latin1(postgres, remote):
    """The same as `db`, with the local database in LATIN1."""
    with fresh_database(postgres, remote, locale="ENCODING LATIN1 LOCALE 'C'") as db:
        db.sql("SET client_encoding = UTF8")  # psycopg reads JSON in no other
        yield db


@pytest.fixture
def relay(db):
    """A harness.relay.Relay, through which the foreign server `tidb` of `db` now leads."""
    with Relay(db.server) as relay:
        db.sql(f"ALTER SERVER tidb OPTIONS (SET host '{relay.endpoint.host}',"
               f" SET port '{relay.endpoint.port}')")
        yield relay


@pytest.fixture(scope="session")
def certificates():
    """harness.certificates.Certificates, in files that the servers can read."""
    with scratch_folder() as folder:
        yield Certificates(folder)


@pytest.fixture(scope="module")
def extra_server():
    """extra_server(program=None, **settings) gives a further scratch server.

    program            TIDB, TIDB_WITH_SPLITS or MARIADB of harness.remote_servers; by default
                       TiDB where there is one. The test is skipped if it is not on PATH.
    tls                certificates.server or certificates.misnamed
    safe_point         False for a TiDB that refuses tidb_snapshot
    transaction_bytes  a TiDB's txn-total-size-limit

    Starting takes seconds, so a module's tests share the servers that they ask for alike.
    """
    with ExitStack() as cleanup:
        @functools.cache
        def start(program=None, **settings):
            program = program or default_program()
            if not shutil.which(program):
                pytest.skip(f"needs {program} on PATH")
            return cleanup.enter_context(scratch_remote(program, **settings))

        yield start


@pytest.fixture(params=[False, True], ids=["from_remote", "to_remote"])
def copy(request, db):
    """A harness.copies.Copy in each direction."""
    return Copy(db, to_remote=request.param)


@pytest.fixture(params=[5, 300], ids=["few", "many"])
def size(request):
    """A number of rows for each way of inserting: as INSERT, and as LOAD DATA."""
    return request.param


@pytest.fixture(params=["TRUE", LOCAL], ids=["direct", "batched"])
def path(request):
    """A condition that is always true, and decides how an UPDATE or DELETE runs."""
    return request.param
