"""ALTER EXTENSION UPDATE keeps all that a database has, and ends where a new install does."""

import pytest

from harness import ROOT
from harness.copies import Copy, Counts
from harness.dumps import dump

# Each version that has an upgrade script leading from it
OLD_VERSIONS = sorted({path.name.split("--")[1] for path in ROOT.glob("sql/tidb_fdw--*--*.sql")})

CONTENTS = ["TABLE tidb_fdw_jobs", "TABLE tidb_fdw_rejects", "TABLE totals",
            "SELECT * FROM dst ORDER BY id", "SELECT last_value FROM tidb_fdw_job_store_id_seq"]


def install(db, version):
    db.sql(f"DROP EXTENSION tidb_fdw CASCADE; CREATE EXTENSION tidb_fdw VERSION '{version}'")


def members(db):
    """Each object of the extension, with its definition, comment and privileges"""
    return db.sql("""
        SELECT pg_describe_object(classid, objid, 0),
               obj_description(objid, classid::regclass::name),
               pg_get_functiondef(p.oid), p.proacl::text, pg_get_viewdef(c.oid), c.relacl::text,
               c.reloptions, e.extcondition[array_position(e.extconfig, c.oid)], e.extversion,
               ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attnotnull)::text
                     FROM pg_attribute WHERE attrelid = c.oid AND NOT attisdropped ORDER BY attnum),
               ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid
                     ORDER BY 1)
        FROM pg_extension e JOIN pg_depend ON refobjid = e.oid AND deptype = 'e'
        LEFT JOIN pg_proc p ON p.oid = objid LEFT JOIN pg_class c ON c.oid = objid
        WHERE extname = 'tidb_fdw' ORDER BY 1""")


@pytest.mark.parametrize("version", OLD_VERSIONS)
def test_an_upgrade(db, db_on, version):
    install(db, version)
    db.create_server("tidb", streams=2, zero_dates="null")
    copy = Copy(db, to_remote=False)
    copy.create(target="id INT PRIMARY KEY, v SMALLINT", rows=5, values="n, 40000 / n")
    db.sql("ALTER FOREIGN TABLE src OPTIONS (on_conflict 'update'), ALTER id OPTIONS (key 'true');"
           "CREATE VIEW totals AS SELECT sum(v), sum(tidb_fdw_hash(id, v)) AS hash FROM src;"
           "CREATE VIEW failures AS SELECT id, error FROM tidb_fdw_jobs")
    assert copy.sync(watermark="id", max_errors=1) == Counts(inserted=4, rejected=1)
    schema, contents = dump(db, "--schema-only"), [db.sql(each) for each in CONTENTS]
    fresh = members(db_on(db.server))
    assert members(db) != fresh

    db.sql("ALTER EXTENSION tidb_fdw UPDATE")

    assert members(db) == fresh
    assert dump(db, "--schema-only") == schema
    assert [db.sql(each) for each in CONTENTS] == contents
    # A job that had lost its mark would compare everything, and meet the refused row again.
    db.sql("INSERT INTO src VALUES (6, 0)")
    assert copy.sync(watermark="id") == Counts(inserted=1)


def test_an_upgrade_keeps_grants(db):
    install(db, OLD_VERSIONS[0])
    role = db.create_role()
    db.sql(f"GRANT EXECUTE ON FUNCTION tidb_fdw_query TO {role}; ALTER EXTENSION tidb_fdw UPDATE")
    assert db.value("SELECT proname FROM pg_proc WHERE proname ~ '^tidb_fdw_(query|execute)$'"
                    " AND has_function_privilege(%s, oid, 'EXECUTE')", [role]) == "tidb_fdw_query"
