"""TLS is enforced as asked, and no role or server gets more than it was given."""

from dataclasses import replace

import psycopg
import pytest
from psycopg import errors

from harness.plans import Pushed, how_pushed
from harness.process import LOOPBACK, scratch_folder, wait_until
from harness.relay import Relay
from test_snapshots import ROWS, TOTAL, create_accounts, log_in_as
from test_splits import parallel_scan, prefer_parallel

TLS, PLAIN, REFUSED = "tls", "plain", "refused"
MODES = [None, "disable", "allow", "prefer", "require", "verify-ca", "verify-full"]
COM_QUERY, COM_STMT_EXECUTE = b"\x03", b"\x17"


def add_way_in(db, through, mapping="", **options):
    """Make the foreign table `way_in` lead to the accounts through a server of its own."""
    db.sql("DROP SERVER IF EXISTS way_in CASCADE")
    db.create_server("way_in", through, **options)
    if mapping:
        db.sql(f"ALTER USER MAPPING FOR CURRENT_USER SERVER way_in OPTIONS ({mapping})")
    db.sql("CREATE FOREIGN TABLE way_in (id int) SERVER way_in OPTIONS (table_name 'accounts')")


def count_way_in(db):
    return db.value("SELECT count(*) FROM way_in")


def how_it_connects(db, user, **options):
    """Tell by what passes over the wire."""
    with Relay(db.server) as relay:
        relay.sent = bytearray()
        add_way_in(db, replace(user, port=relay.endpoint.port), **options)
        try:
            assert count_way_in(db) == ROWS
        except errors.SqlclientUnableToEstablishSqlconnection:
            wait_until(lambda: not relay.open_connections, "the connection to close")
            assert relay.connections > 0
            assert user.user.encode() not in relay.sent, "a login went out in plain text"
            return REFUSED
        return PLAIN if user.user.encode() in relay.sent else TLS


@pytest.fixture
def tls_db(extra_server, certificates, db_on):
    return create_accounts(db_on(extra_server(tls=certificates.server)))


# As in libpq, any mode that is given a CA holds the certificate against it.
@pytest.mark.parametrize("identity, ca, expected", [
    ("server", "ca", [TLS, PLAIN, PLAIN, TLS, TLS, TLS, TLS]),
    ("misnamed", "ca", [TLS, PLAIN, PLAIN, TLS, TLS, TLS, REFUSED]),
    ("server", "other_ca", [REFUSED, PLAIN, PLAIN, REFUSED, REFUSED, REFUSED, REFUSED]),
    ("server", None, [TLS, PLAIN, PLAIN, TLS, TLS, REFUSED, REFUSED]),
    (None, "ca", [PLAIN, PLAIN, PLAIN, PLAIN, REFUSED, REFUSED, REFUSED]),
    (None, None, [PLAIN, PLAIN, PLAIN, PLAIN, REFUSED, REFUSED, REFUSED]),
], ids=["good", "wrong_name", "wrong_ca", "system_cas", "no_tls", "no_tls_and_no_ca"])
def test_sslmode(extra_server, certificates, db_on, identity, ca, expected):
    db = create_accounts(db_on(extra_server(tls=identity and getattr(certificates, identity))))
    user = db.create_remote_user()
    sslrootcert = ca and getattr(certificates, ca)
    assert {mode: how_it_connects(db, user, sslmode=mode, sslrootcert=sslrootcert)
            for mode in MODES} == dict(zip(MODES, expected))


def test_the_default_verifies_any_host_not_known_to_be_local(tls_db, certificates):
    """127.1 reaches the loopback address, but is neither written as it nor certified."""
    user = tls_db.create_remote_user()
    options = {"host": "127.1", "sslrootcert": certificates.ca}
    assert how_it_connects(tls_db, user, **options) == REFUSED
    assert how_it_connects(tls_db, user, **options, sslmode="verify-ca") == TLS


def test_allow_turns_to_tls_where_the_server_insists(tls_db):
    user = tls_db.create_remote_user(require="SSL")
    add_way_in(tls_db, user, sslmode="allow")
    assert count_way_in(tls_db) == ROWS
    add_way_in(tls_db, user, sslmode="disable")
    with pytest.raises(errors.InvalidPassword):
        count_way_in(tls_db)


def test_client_certificate(tls_db, certificates):
    user = tls_db.create_remote_user(require="X509")
    options = {"sslmode": "verify-full", "sslrootcert": certificates.ca}
    add_way_in(tls_db, user, **options)
    with pytest.raises(errors.InvalidPassword):
        count_way_in(tls_db)
    add_way_in(tls_db, user, f"sslcert '{certificates.client.cert}',"
                             f" sslkey '{certificates.client.key}'", **options)
    assert count_way_in(tls_db) == ROWS


def test_unusable_client_certificates_are_refused(tls_db, certificates):
    user = tls_db.create_remote_user(require="X509")
    client, stranger = certificates.client, certificates.stranger
    for cert, key in [(stranger.cert, stranger.key), (client.cert, stranger.key),
                      (f"{client.cert}.missing", client.key)]:
        add_way_in(tls_db, user, f"sslcert '{cert}', sslkey '{key}'", sslmode="require")
        with pytest.raises(psycopg.OperationalError, match="could not connect"):
            count_way_in(tls_db)


def test_workers_present_the_client_certificate(tls_db, certificates):
    prefer_parallel(tls_db)
    log_in_as(tls_db, tls_db.create_remote_user(require="SUBJECT '/CN=client'"))
    tls_db.sql("ALTER USER MAPPING FOR CURRENT_USER SERVER tidb OPTIONS"
               f" (sslcert '{certificates.client.cert}', sslkey '{certificates.client.key}');"
               " SET parallel_leader_participation = off")
    parallel_scan(tls_db, TOTAL)
    assert tls_db.value(TOTAL) == ROWS


@pytest.mark.tidb_only
def test_caching_sha2_password(tls_db):
    user = tls_db.create_remote_user()
    tls_db.remote_sql(f"ALTER USER {user.user} IDENTIFIED WITH caching_sha2_password"
                      f" BY '{user.password}'")
    assert how_it_connects(tls_db, user, sslmode="require") == TLS
    add_way_in(tls_db, replace(user, password="wrong"), sslmode="require")
    with pytest.raises(errors.InvalidPassword):
        count_way_in(tls_db)


@pytest.mark.tidb_only
def test_caching_sha2_password_needs_tls(tls_db):
    """TiDB has no key with which a client could encrypt the password."""
    user = tls_db.create_remote_user()
    tls_db.remote_sql(f"ALTER USER {user.user} IDENTIFIED WITH caching_sha2_password"
                      f" BY '{user.password}'")
    with Relay(tls_db.server) as relay:
        relay.sent = bytearray()
        add_way_in(tls_db, replace(user, port=relay.endpoint.port), sslmode="disable")
        with pytest.raises(psycopg.OperationalError, match="could not connect"):
            count_way_in(tls_db)
        assert user.user.encode() in relay.sent and user.password.encode() not in relay.sent


def test_select_is_the_only_privilege_needed(db):
    create_accounts(db)
    prefer_parallel(db)
    expected = parallel_scan(db, TOTAL)
    log_in_as(db, db.create_remote_user("SELECT"))
    db.import_tables(into="again")
    db.sql("ANALYZE accounts; SET parallel_leader_participation = off")
    scan = parallel_scan(db, TOTAL)
    assert (scan["Split Source"], scan["Ranges"]) == (expected["Split Source"], expected["Ranges"])
    assert db.value("SELECT sum(amount) FROM again.accounts") == ROWS


@pytest.fixture
def reader(db):
    """The database, as seen by a remote user who may only SELECT."""
    create_accounts(db)
    log_in_as(db, db.create_remote_user("SELECT"))
    return db


@pytest.mark.tidb_only
@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_select_is_enough_for_whole_queries(reader, isolation):
    statement = "SELECT a.amount, count(*) FROM accounts a JOIN accounts b USING (id) GROUP BY 1"
    reader.sql(f"BEGIN ISOLATION LEVEL {isolation}")
    [explained] = reader.value(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {statement}")
    assert how_pushed(explained["Plan"]) is Pushed.WHOLLY
    assert reader.sql(statement) == [(1, ROWS)]


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ"])
def test_select_is_enough_for_key_joins(reader, isolation):
    statement = "SELECT sum(amount) FROM generate_series(1, 20) AS id JOIN accounts USING (id)"
    reader.sql(f"BEGIN ISOLATION LEVEL {isolation}")
    assert "TiDB Key Join" in reader.explain(statement)
    assert reader.value(statement) == 20


def test_select_is_not_enough_for_any_write(reader):
    for statement in ["INSERT INTO accounts VALUES (-1, 1)",
                      "INSERT INTO accounts SELECT -n, 1 FROM generate_series(1, 300) n",
                      "INSERT INTO accounts SELECT -1 - id, amount FROM accounts",
                      "UPDATE accounts SET amount = 2", "UPDATE accounts SET amount = amount # 3",
                      "DELETE FROM accounts", "TRUNCATE accounts",
                      "SELECT tidb_fdw_execute('tidb', 'DELETE FROM accounts')"]:
        with pytest.raises(errors.InsufficientPrivilege):
            reader.sql(statement)
    assert reader.value(TOTAL) == ROWS


@pytest.fixture
def role(db):
    """No superuser, but free to make servers and to read the accounts."""
    create_accounts(db)
    name = db.create_role()
    db.sql(f"GRANT USAGE ON FOREIGN DATA WRAPPER tidb_fdw TO {name};"
           f" GRANT USAGE ON FOREIGN SERVER tidb TO {name}; GRANT SELECT ON accounts TO {name}")
    return name


def map_role(db, role, user):
    db.sql(f"CREATE USER MAPPING FOR {role} SERVER tidb"
           f" OPTIONS (username '{user.user}', password '{user.password}')")


def create_passwordless_user(db):
    user = db.create_remote_user()
    db.remote_sql(f"ALTER USER {user.user} IDENTIFIED BY ''")
    return replace(user, password="")


def test_other_roles_need_a_password(db, role):
    map_role(db, role, create_passwordless_user(db))
    session = db.connect(role)
    with pytest.raises(errors.ProhibitedSqlStatementAttempted, match="password is required"):
        session.execute(TOTAL)
    waive = f"ALTER USER MAPPING FOR {role} SERVER tidb OPTIONS (password_required 'false')"
    with pytest.raises(errors.InsufficientPrivilege):
        session.execute(waive)
    db.sql(waive)
    assert session.execute(TOTAL).fetchall() == [(ROWS,)]


def test_other_roles_cannot_borrow_a_superusers_open_connection(db, role):
    map_role(db, "PUBLIC", create_passwordless_user(db))
    db.sql("DROP USER MAPPING FOR CURRENT_USER SERVER tidb")
    assert db.value(TOTAL) == ROWS
    db.sql(f"SET ROLE {role}")
    with pytest.raises(errors.ProhibitedSqlStatementAttempted):
        db.sql(TOTAL)


def test_other_roles_cannot_name_files_or_sockets(db, role):
    session = db.connect(role)
    server = "CREATE SERVER mine FOREIGN DATA WRAPPER tidb_fdw"
    mapping = "CREATE USER MAPPING FOR CURRENT_USER SERVER tidb"
    with scratch_folder() as folder:
        for statement, option in [(server, f"host '{folder}/socket'"),
                                  (server, f"host '{LOOPBACK},  {folder}/socket'"),
                                  (server, f"sslrootcert '{folder}/ca'"),
                                  (server, f"\"SSLRootCert\" '{folder}/ca'"),
                                  (mapping, f"sslcert '{folder}/cert'"),
                                  (mapping, f"sslkey '{folder}/key'")]:
            with pytest.raises(errors.InsufficientPrivilege, match="Only superusers may name"):
                session.execute(f"{statement} OPTIONS ({option})")

        # Nor can they use a socket that a superuser has named.
        map_role(db, role, db.create_remote_user())
        db.sql(f"ALTER SERVER tidb OPTIONS (SET host '{folder}/socket')")
        with pytest.raises(errors.ProhibitedSqlStatementAttempted, match="through a socket"):
            session.execute(TOTAL)


def test_split_bounds_are_shown_only_to_readers(db, role):
    map_role(db, role, db.create_remote_user())
    db.sql(f"REVOKE SELECT ON accounts FROM {role}")
    with pytest.raises(errors.InsufficientPrivilege):
        db.connect(role).execute("SELECT * FROM tidb_fdw_splits('accounts')")


@pytest.mark.parametrize("parallel", [False, True])
def test_a_view_reads_through_its_owners_mapping(db, role, parallel):
    reader = db.create_role()
    map_role(db, role, db.create_remote_user("SELECT"))
    map_role(db, reader, db.create_remote_user("INSERT"))
    db.sql(f"CREATE VIEW owned AS TABLE accounts; ALTER VIEW owned OWNER TO {role};"
           " CREATE VIEW invoked WITH (security_invoker) AS TABLE accounts;"
           f" GRANT SELECT ON accounts, owned, invoked TO {reader}")
    statement = "SELECT sum(amount # 0) FROM owned WHERE amount > 0"
    if parallel:
        prefer_parallel(db)
        db.sql("SET parallel_leader_participation = off")
        parallel_scan(db, statement)
    db.sql(f"SET ROLE {reader}")
    assert db.value(statement) == ROWS
    for relation in ("accounts", "invoked"):
        with pytest.raises(errors.InsufficientPrivilege, match="SELECT command denied"):
            db.sql(f"SELECT * FROM {relation}")


def test_host_cannot_smuggle_client_options(db):
    for host in [f"host={LOOPBACK};local_infile=1", f"{LOOPBACK};ssl=0", f"host={LOOPBACK}",
                 f"plugin://{LOOPBACK}", f"{LOOPBACK},local_infile=1", f"[{LOOPBACK};ssl=0]",
                 "[::1%;ssl=0]", f"{LOOPBACK}:1;ssl=0", f"{LOOPBACK}:65536", f"{LOOPBACK},", ""]:
        with pytest.raises(errors.InvalidParameterValue, match='option "host"'):
            db.sql(f"ALTER SERVER tidb OPTIONS (SET host '{host}')")


@pytest.mark.parametrize("command", [COM_QUERY, COM_STMT_EXECUTE], ids=["text", "prepared"])
def test_a_server_that_asks_for_a_file_gets_nothing(db, relay, command):
    create_accounts(db)
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable'); SET statement_timeout = '20s'")
    asked = []
    with scratch_folder() as folder:
        (folder / "private").write_text("the content of the file")

        def answer(payload):
            if payload.startswith(command):
                asked.append(payload)
                return b"\xfb" + bytes(folder / "private")
            # An empty packet ends the file, and is owed an OK.
            return b"\0\0\0\x02\0\0\0" if not payload else None

        relay.answer, relay.sent = answer, bytearray()
        with pytest.raises(psycopg.Error) as caught:
            db.sql(TOTAL)
    assert asked and caught.value.sqlstate not in (None, errors.QueryCanceled.sqlstate)
    assert b"the content" not in relay.sent


@pytest.mark.parametrize("method", ["mysql_clear_password", "dialog", "caching_sha2_password",
                                    "sha256_password"])
def test_a_server_that_asks_for_a_clear_password_gets_nothing(db, relay, method):
    create_accounts(db)
    user = log_in_as(db, db.create_remote_user())
    db.sql("ALTER SERVER tidb OPTIONS (sslmode 'disable'); SET statement_timeout = '20s'")
    replies = [b"\xfe" + method.encode() + b"\0" + b"\x04" * 20 + b"\0",  # switch to the method
               b"\x01\x04"]  # the hash will not do
    relay.answer = lambda _: replies.pop(0) if replies else b"\xff\x15\x04#28000Access denied"
    relay.sent = bytearray()
    with pytest.raises(psycopg.OperationalError, match="could not connect"):
        db.sql(TOTAL)
    assert user.user.encode() in relay.sent
    assert user.password.encode() not in relay.sent


def test_passwords_reach_no_message_or_plan(db, relay):
    create_accounts(db)
    prefer_parallel(db)
    user = log_in_as(db, db.create_remote_user())
    seen = []
    db.local.add_notice_handler(lambda notice: seen.append(
        f"{notice.message_primary} {notice.message_detail}"))
    db.sql("SET client_min_messages = debug5; SET debug_print_plan = on")
    seen.append(db.explain(TOTAL, "ANALYZE, VERBOSE, SETTINGS"))
    assert "Remote SQL" in seen[-1] and any("FOREIGNSCAN" in each for each in seen)

    def note_failure(statement):
        with pytest.raises(psycopg.Error) as caught:
            db.sql(statement)
        seen.append(str(caught.value))

    mapping = "ALTER USER MAPPING FOR CURRENT_USER SERVER tidb OPTIONS"
    note_failure(f"{mapping} (pasword '{user.password}')")
    note_failure(f"ALTER SERVER tidb OPTIONS (password '{user.password}')")
    note_failure(f"ALTER SERVER tidb OPTIONS (SET host 'mysql://me:{user.password}@{LOOPBACK}')")
    db.sql("SET max_parallel_workers_per_gather = 0; RESET min_parallel_table_scan_size;"
           " SET tidb_fdw.retry_timeout = 0")
    db.sql(TOTAL)  # so that the cut meets rows, and not the table's description
    relay.cut(after=5000)
    note_failure(TOTAL)
    db.sql(f"{mapping} (SET password '{user.password}, mistyped')")
    note_failure(TOTAL)
    assert [each for each in seen if user.password in each] == []
