"""sqlsmith's statements crash nothing. They cannot be replayed, so this runs only when asked to.

SQLSMITH_QUERIES  how many
"""

import os

import pytest

from harness.process import capture
from querygen.tables import create_remote

COUNT = int(os.environ.get("SQLSMITH_QUERIES", "0"))


@pytest.mark.skipif(not COUNT, reason="needs SQLSMITH_QUERIES, and sqlsmith on PATH")
def test_no_crash(db):
    create_remote(db, "1")
    db.import_tables()
    role, user = db.create_role(), db.create_remote_user()
    db.sql(f"CREATE USER MAPPING FOR {role} SERVER tidb"
           f" OPTIONS (username '{user.user}', password '{user.password}');"
           f" GRANT ALL ON ALL TABLES IN SCHEMA public TO {role}")
    capture(["sqlsmith", "--exclude-catalog", f"--max-queries={COUNT}",
             f"--target=dbname={db.name} user={role}"], timeout=60 + COUNT)

    # A crash of any backend would have ended this session too.
    assert db.value("SELECT count(*) FROM a") > 0
